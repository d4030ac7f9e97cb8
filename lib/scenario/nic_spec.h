/* The `nic` section of a scenario. */
#pragma once

#include <stdbool.h>

#include "base/time.h"

struct dcqcn_spec {
    char *preset; /* gives the defaults of the other keys */
    double gain;  /* g, the weight of a new sample in alpha */
    double initial_alpha;
    time_ps alpha_timer_ps;  /* alpha decays once in each such time without a CNP */
    time_ps rate_timer_ps;   /* the rate rises once in each such time without a cut */
    uint64_t byte_counter;   /* and once for each so many bytes; 0 turns that off */
    time_ps cnp_interval_ps; /* a receiver sends a flow at most one CNP in this time */
    time_ps cut_interval_ps; /* a sender cuts its rate at most once in this time */
    uint32_t fast_recovery_rounds;
    uint64_t additive_step_bps;
    uint64_t hyper_step_bps;
    uint64_t min_rate_bps;
    bool clamp_target; /* each cut sets the target; otherwise only one after a rise */
};

struct nic_spec {
    uint32_t mtu; /* RoCE payload per packet: a multiple of 4 whose frame fits FRAME_MAX_BYTES */
    char *congestion_control;
    struct dcqcn_spec dcqcn;
    char *recovery;
    uint32_t queue_pairs; /* per peer, from 1 to 256 */
    uint32_t ack_every;
    time_ps timeout_ps;
    uint32_t retries;
    uint64_t window_bytes; /* unacknowledged payload per queue pair; 0 for no window */
    uint32_t cnp_dscp;
};
