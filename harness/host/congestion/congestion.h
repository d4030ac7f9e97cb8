/*
 * Congestion control: what limits how fast one queue pair sends. An algorithm is told what
 * happens and keeps the limits up to date. It has no timers; it catches up when next called.
 */
#pragma once

#include "scenario/scenario.h"

/* The start of each algorithm's state. */
struct congestion {
    const struct nic_spec *nic;
    uint64_t line_rate_bps;
    byte_time pace; /* the least time per byte on the wire; 0 for as fast as the link goes */
};

struct congestion_control {
    const char *name;
    size_t state_bytes;
    /* Each of these may be NULL. Receivers send CNPs only if there is a `notified`. */
    void (*start)(struct congestion *state);
    /* A packet is about to leave, and `pace` sets the gap after it. */
    void (*sending)(struct congestion *state, uint32_t wire_bytes, time_ps now);
    void (*notified)(struct congestion *state, time_ps now);
};

extern const struct congestion_control congestion_dcqcn;

/* The algorithm of that name, or NULL with an error that lists the names. */
const struct congestion_control *congestion_find(const char *name, struct error *error);
