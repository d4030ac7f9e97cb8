/* What a controller may ask of a switch process. */
#pragma once

#include "live/crew.h"
#include "rpc/rpc.h"

/* The methods' context. */
struct service {
    struct crew *crew;
    struct link_watch *links;
    uint64_t instance; /* another at each start */
    uint64_t captures_started;
};

extern const struct rpc_method switch_methods[];
