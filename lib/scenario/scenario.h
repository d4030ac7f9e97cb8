/*
 * A scenario: a fabric, its settings and its workload, read from YAML and checked, with every
 * default filled in. It owns all that it points to and is not changed after loading, so any thread
 * may read it.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/time.h"
#include "wire/headers.h"

struct link_spec {
    uint64_t rate_bps;
    time_ps delay_ps;
};

struct fabric_spec {
    char *topology;
    struct link_spec link;
};

struct routing_spec {
    char *policy;
    time_ps flowlet_gap_ps;
};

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

/* Hosts by number, in the order written. Empty when the key was left out. */
struct rank_list {
    ARRAY(uint32_t) hosts;
};

/* One size has `first` equal to `last`; a range goes up by `factor`, as in nccl-tests. */
struct size_range {
    uint64_t first_bytes;
    uint64_t last_bytes;
    uint32_t factor;
};

/* A rank that starts each iteration late. */
struct straggler {
    uint32_t host;
    time_ps delay_ps;
};

/* One entry of `workload`. Each kind accepts only the keys that it uses. */
struct workload_spec {
    char *place; /* "lab.yaml:12:5: workload[0]", for errors found later */
    char *kind;
    char *name;
    char *algorithm;
    char *path; /* absolute */
    struct size_range size;
    struct rank_list ranks;
    struct rank_list from;
    struct rank_list to;
    uint32_t root; /* a host's number; UINT32_MAX for the first rank */
    uint32_t iterations;
    uint32_t channels;
    uint32_t dscp;
    time_ps start_ps;
    time_ps compute_ps; /* between iterations */
    time_ps skew_ps;    /* each rank starts each iteration up to this late, at random */
    ARRAY(struct straggler) stragglers;
    double load; /* Poisson traffic, as a share of each sender's link rate */
};

#define SCENARIO_MAX_WORKLOADS 4096

struct scenario {
    char *name; /* the file's, as the user gave it */
    struct fabric_spec fabric;
    struct routing_spec routing;
    struct nic_spec nic;
    ARRAY(struct workload_spec) workloads;
    time_ps time_limit_ps; /* TIME_NEVER when there is none */
};

/* Overrides one key, by its dotted path. Later settings win. */
struct setting {
    const char *option; /* "--set" or "--sweep", say: the place that an error names */
    const char *key;
    const char *value; /* YAML */
};

struct scenario *scenario_load(const char *path, const struct setting *settings, size_t count,
                               struct error *error);
/* The same from memory; `name` stands for the file in errors. */
struct scenario *scenario_parse(const char *name, const char *text, const struct setting *settings,
                                size_t count, struct error *error);
/* Writes YAML, every default filled in, that loads as exactly this scenario. */
void scenario_write(const struct scenario *scenario, FILE *out);
void scenario_free(struct scenario *scenario);

/* The priority that a host's NIC gives to frames of this DSCP: that of the switches' own map. */
uint8_t scenario_priority(const struct scenario *scenario, uint32_t dscp);
