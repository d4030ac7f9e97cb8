/*
 * The bounded table behind the flowlet policies. An entry carries its flow's digest, so two flows
 * never share a port by sharing a slot, and names a port, so it outlives a change of program. A
 * flow that finds its set full of live flowlets takes its ECMP member, and keeps it when it gets an
 * entry: anything else would move a flow without a gap. The table is a policy's state, and free()
 * releases it.
 */
#pragma once

#include "base/random.h"
#include "policy/railfab_policy.h"

/* The first counters of each policy that uses the table. */
enum {
    FLOWLET_NEW,
    FLOWLET_MOVES,
    FLOWLET_GAPS,
    FLOWLET_OVERFLOWS
};
#define FLOWLET_COUNTER_NAMES "flowlets", "flowlet_moves", "flowlet_gaps", "flowlet_overflows"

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
    int64_t *overflow_ends_ps; /* by set: until when a flow that it turned away may be sending */
    _Alignas(64) struct flowlet sets[][FLOWLET_WAYS];
};

/* Chooses the member for a new flowlet. */
typedef uint32_t flowlet_pick(void *context, struct railfab_switch *sw,
                              const struct railfab_packet *packet,
                              const struct railfab_group *group);

/* A policy's `init`, from the parameters flowlet_gap and flowlet_entries. */
void *flowlet_table_new(struct railfab_switch *sw, int64_t now_ps);
/* Empties the set's entry that has been idle longest; NULL if all of them are live. */
struct flowlet *flowlet_table_claim(struct flowlet *set, int64_t now_ps);
/* Mends the hint, and says whether the flowlet's port is still in the group. */
bool flowlet_find_member(struct flowlet *flowlet, const struct railfab_group *group);

static inline struct flowlet *flowlet_table_find(struct flowlet_table *table, uint32_t flow,
                                                 int64_t now_ps)
{
    struct flowlet *set = table->sets[hash_below(flow, table->set_count)];
    /* Which way matches is a coin toss, so the search has no branch. */
    unsigned way = (set[1].flow == flow) | (set[2].flow == flow) * 2U | (set[3].flow == flow) * 3U;

    return set[way].flow == flow ? &set[way] : flowlet_table_claim(set, now_ps);
}

static inline bool flowlet_goes_on(struct flowlet *flowlet, const struct railfab_group *group,
                                   int64_t now_ps)
{
    if (now_ps >= flowlet->ends_ps)
        return false;
    return (flowlet->member < group->count &&
            group->members[flowlet->member].port == flowlet->port) ||
           flowlet_find_member(flowlet, group);
}

/* The member of the packet's flowlet, which `pick` chooses if the flowlet is new. */
static inline uint32_t flowlet_table_choose(struct flowlet_table *table, struct railfab_switch *sw,
                                            const struct railfab_packet *packet,
                                            const struct railfab_group *group, int64_t now_ps,
                                            flowlet_pick *pick, void *context)
{
    struct flowlet *flowlet = flowlet_table_find(table, packet->flow, now_ps);
    int64_t *overflow_ends_ps =
        &table->overflow_ends_ps[hash_below(packet->flow, table->set_count)];

    if (!flowlet) {
        *overflow_ends_ps = now_ps + table->gap_ps;
        sw->counters[FLOWLET_OVERFLOWS]++;
        return sw->hash(sw, group, packet->flow);
    }
    if (!flowlet_goes_on(flowlet, group, now_ps)) {
        bool may_be_sending = flowlet->ends_ps == 0 && now_ps < *overflow_ends_ps;
        uint32_t member =
            may_be_sending ? sw->hash(sw, group, packet->flow) : pick(context, sw, packet, group);
        uint16_t port = group->members[member].port;

        sw->counters[FLOWLET_NEW]++;
        sw->counters[FLOWLET_MOVES] += (flowlet->ends_ps != 0) & (port != flowlet->port);
        sw->counters[FLOWLET_GAPS] += (flowlet->ends_ps != 0) & (now_ps >= flowlet->ends_ps);
        flowlet->flow = packet->flow;
        flowlet->port = port;
        flowlet->member = (uint16_t)member;
    }
    flowlet->ends_ps = now_ps + table->gap_ps;
    return flowlet->member;
}
