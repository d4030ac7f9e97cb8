/* A run's links: links.csv, and the totals over all of them. */
#pragma once

#include "run/conductor.h"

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
    struct map waits_for; /* from a port to the long-paused one that holds up its packets */
};

/* Queue depths are averaged over `duration`. The caller frees `waits_for`, also on failure. */
bool links_survey(const struct conductor *conductor, time_ps duration, struct fabric_totals *totals,
                  struct error *error);
