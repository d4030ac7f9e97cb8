/* A run's links: links.csv, and the totals over all of them. */
#pragma once

#include "run/conductor.h"

/* A port that was paused, with packets waiting, as the run ended. */
struct blocked_port {
    uint32_t node;
    uint32_t port;
};

struct fabric_totals {
    struct switch_totals switches;
    uint32_t first_lossless_drop[DROP_REASON_COUNT]; /* the first switch that had one */
    uint64_t ecn_marked;
    uint64_t pause_frames;
    uint64_t peak_queue_bytes;
    uint32_t uplinks;
    uint32_t idle_uplinks;
    double busiest_uplink_bytes; /* summed over the leaves */
    double mean_uplink_bytes;
    ARRAY(struct blocked_port) blocked;
};

/* Queue depths are averaged over `duration`. The caller frees `blocked`, also on failure. */
bool links_survey(const struct conductor *conductor, time_ps duration, struct fabric_totals *totals,
                  struct error *error);
