/* The `routing` section of a scenario. */
#pragma once

#include <stdbool.h>

#include "base/time.h"

struct routing_spec {
    char *policy;
    time_ps flowlet_gap_ps;
    uint32_t flowlet_entries;
    uint32_t hash_function; /* an enum hash_function */
    bool shared_seed;
    time_ps detection_ps;
    time_ps controller_delay_ps;
};
