/*
 * A scenario: a fabric, its settings and its workload, read from YAML and checked, with every
 * default filled in. It owns all that it points to and is not changed after loading, so any thread
 * may read it.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/time.h"
#include "scenario/lab_spec.h"
#include "scenario/nic_spec.h"
#include "scenario/routing_spec.h"
#include "wire/headers.h"

struct link_spec {
    uint64_t rate_bps;
    time_ps delay_ps;
};

#define FABRIC_MAX_HOSTS 262144
#define FABRIC_MAX_SWITCHES 16384
#define FABRIC_MAX_LINKS 2097152
#define LINK_MIN_DELAY_PS PS_PER_NS
#define LINK_MAX_DELAY_PS PS_PER_S

struct graph_switch {
    char *name;         /* NULL to name it after its tier */
    time_ps latency_ps; /* a topology file's, on top of the scenario's own */
};

struct graph_link {
    uint32_t ends[2]; /* hosts by number, then the switches */
    struct link_spec link;
};

/* A fabric given cable by cable, in the scenario or in another tool's file. */
struct graph_spec {
    uint32_t host_count;
    ARRAY(struct graph_switch) switches;
    ARRAY(struct graph_link) links;
    uint32_t *host_file_ids; /* each host's id in the file, ascending; NULL if that is its number */
    bool up_then_down;       /* the file describes a fat tree */
};

struct fabric_spec {
    char *topology;
    struct link_spec link; /* for a topology file, that of its fastest host */
    struct link_spec uplink;
    uint32_t uplink_count;
    uint32_t leaves; /* per pod, as are the spines */
    uint32_t hosts_per_leaf;
    uint32_t spines;
    uint32_t pods;
    uint32_t cores;
    uint32_t domains;
    uint32_t gpus_per_domain;
    uint32_t rails;
    char *path; /* absolute */
    struct graph_spec graph;
};

/* A size that was left to the controller, which derives it for each port. */
#define BYTES_DERIVED UINT64_MAX

struct pfc_spec {
    bool enabled;
    uint64_t headroom_bytes; /* or BYTES_DERIVED */
    uint8_t priorities;      /* a bit for each */
    int8_t alpha_shift;
    time_ps watchdog_ps;         /* TIME_NEVER for none */
    time_ps watchdog_restore_ps; /* TIME_NEVER for the same */
};

struct ecn_spec {
    bool enabled;
    uint64_t min_bytes; /* either may be BYTES_DERIVED */
    uint64_t max_bytes;
    double probability;
};

enum trust {
    TRUST_DSCP,
    TRUST_PCP,
};

/* Holds no pointer, so that an override can be laid over a copy. */
struct switch_spec {
    time_ps latency_ps;
    uint64_t buffer_bytes;
    struct pfc_spec pfc;
    struct ecn_spec ecn;
    int8_t lossy_alpha_shift;
    bool trimming;
    uint32_t trust; /* an enum trust */
    uint8_t dscp_priority[DSCP_COUNT];
    uint8_t strict; /* a bit for each priority */
    uint8_t weights[PRIORITY_COUNT];
    uint32_t vlan;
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
    char *algorithm; /* NULL for the kind's usual one */
    char *path;      /* absolute, or NULL */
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
    double load;         /* Poisson traffic, as a share of each sender's link rate */
    time_ps duration_ps; /* for which flows are drawn from a file of sizes; 0, like `load`, if not
                            given */
};

enum event_state {
    EVENT_DOWN,
    EVENT_UP,
    EVENT_FLAP,
    EVENT_STORM,
    EVENT_NO_STATE, /* it sets a rate or a loss */
};

#define EVENT_ALL_CABLES UINT32_MAX

/* One entry of `events`. It has one of `link`, `switch_name` and `host`. */
struct event_spec {
    time_ps at_ps;
    time_ps duration_ps; /* TIME_NEVER for good */
    time_ps period_ps;
    char *link[2];
    char *switch_name;
    char *host;
    uint32_t cable;
    uint32_t state;    /* an enum event_state */
    uint64_t rate_bps; /* or 0 */
    double loss;       /* or -1 */
};

#define SCENARIO_MAX_EVENTS 1024
#define SCENARIO_MAX_WORKLOADS 4096

struct scenario {
    char *name; /* the file's, as the user gave it */
    struct fabric_spec fabric;
    struct switch_spec switches; /* before any override */
    struct routing_spec routing;
    struct nic_spec nic;
    ARRAY(struct workload_spec) workloads;
    ARRAY(struct event_spec) events;
    struct lab_spec lab;
    time_ps time_limit_ps;     /* TIME_NEVER when there is none */
    struct document *document; /* what was written, and where */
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

/* Each refuses what only the other can do, and notes what it will leave aside. */
bool scenario_suits_run(const struct scenario *scenario, struct warnings *warnings,
                        struct error *error);
bool scenario_suits_lab(const struct scenario *scenario, struct warnings *warnings,
                        struct error *error);

/* The priority that a host's NIC gives to frames of this DSCP: that of the switches' own map. */
uint8_t scenario_priority(const struct scenario *scenario, uint32_t dscp);

/*
 * Puts the key's place before the message: "lab.yaml:9:11: routing.policy: ", or the option that
 * set it. The key is a dotted path, such as "workload[2].algorithm".
 */
void scenario_blame(const struct scenario *scenario, const char *key, struct error *error);

enum port_side {
    SIDE_NONE, /* the switch as a whole, or a port to a switch of the same tier */
    SIDE_DOWN,
    SIDE_UP,
    SIDE_COUNT,
};

/* The settings of one side of a switch, with the overrides for its tier and then its name. */
struct switch_spec scenario_switch(const struct scenario *scenario, const char *tier,
                                   const char *name, enum port_side side);
/* The tier or switch that an override names; NULL past the last one. */
const char *scenario_override_name(const struct scenario *scenario, size_t index);

/* Writes a Markdown table of the keys of each section. */
void scenario_write_reference(FILE *out);
