/*
 * The bounded table behind the flowlet policies. An entry carries its flow's digest, so two flows
 * never share a port by sharing a slot, and names a port, so it outlives a change of program. A
 * flow that finds its set full of live flowlets takes its ECMP member until there is room: evicting
 * a live one would move it without a gap. The table is a policy's state, and free() releases it.
 */
#pragma once

#include "policy/railfab_policy.h"

/* The first counters of each policy that uses the table. */
enum {
    FLOWLET_NEW,
    FLOWLET_MOVES,
    FLOWLET_OVERFLOWS
};
#define FLOWLET_COUNTER_NAMES "flowlets", "flowlet_moves", "flowlet_overflows"

#define FLOWLET_WAYS 4

struct flowlet {
    int64_t ends_ps; /* if no more of it comes; 0 in an entry never used */
    uint32_t flow;
    uint16_t port;
    uint16_t member; /* where the port was in its group: a hint */
};

struct flowlet_table {
    int64_t gap_ps;
    uint32_t set_count;
    _Alignas(64) struct flowlet sets[][FLOWLET_WAYS];
};

/* Chooses the member for a new flowlet. */
typedef uint32_t flowlet_pick(void *context, struct railfab_switch *sw,
                              const struct railfab_packet *packet,
                              const struct railfab_group *group);

/* A policy's `init`, from the parameters flowlet_gap and flowlet_entries. */
void *flowlet_table_new(struct railfab_switch *sw, int64_t now_ps);
/* The member of the packet's flowlet, which `pick` chooses if the flowlet is new. */
uint32_t flowlet_table_choose(struct flowlet_table *table, struct railfab_switch *sw,
                              const struct railfab_packet *packet,
                              const struct railfab_group *group, int64_t now_ps, flowlet_pick *pick,
                              void *context);
