#include "policy/flowlet_table.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/time.h"

#define MAX_ENTRIES (1 << 24)

static double clamp(double value, double low, double high)
{
    if (value > high)
        return high;
    return value > low ? value : low;
}

void *flowlet_table_new(struct railfab_switch *sw, int64_t now_ps)
{
    (void)now_ps;

    double entries = clamp(sw->parameter(sw, "flowlet_entries", 0), FLOWLET_WAYS, MAX_ENTRIES);
    uint32_t set_count = (uint32_t)entries / FLOWLET_WAYS;
    struct flowlet_table *table =
        memory_aligned(1, sizeof(*table) + set_count * sizeof(table->sets[0]));

    table->gap_ps = (int64_t)clamp(sw->parameter(sw, "flowlet_gap", 0), 1, (double)TIME_MAX);
    table->set_count = set_count;
    return table;
}

/* The flow's entry, or else the one that has been idle longest. */
static inline struct flowlet *find_entry(struct flowlet_table *table, uint32_t flow)
{
    struct flowlet *set = table->sets[hash_below(flow, table->set_count)];
    unsigned matches = 0;
    unsigned oldest = 0;

    /* Which way matches is a coin toss, so the search has no branch. */
    for (unsigned way = 0; way < FLOWLET_WAYS; way++)
        matches |= (unsigned)(set[way].flow == flow) << way;
    if (matches)
        return &set[__builtin_ctz(matches)];
    for (unsigned way = 1; way < FLOWLET_WAYS; way++)
        oldest = set[way].ends_ps < set[oldest].ends_ps ? way : oldest;
    return &set[oldest];
}

/* Whether the flowlet's port is still a way to go. It mends the hint. */
static inline bool find_member(struct flowlet *flowlet, const struct railfab_group *group)
{
    if (flowlet->member < group->count && group->members[flowlet->member].port == flowlet->port)
        return true;
    for (flowlet->member = 0; flowlet->member < group->count; flowlet->member++)
        if (group->members[flowlet->member].port == flowlet->port)
            return true;
    return false;
}

uint32_t flowlet_table_choose(struct flowlet_table *table, struct railfab_switch *sw,
                              const struct railfab_packet *packet,
                              const struct railfab_group *group, int64_t now_ps, flowlet_pick *pick,
                              void *context)
{
    struct flowlet *flowlet = find_entry(table, packet->flow);
    bool known = flowlet->flow == packet->flow && flowlet->ends_ps != 0;
    bool alive = now_ps < flowlet->ends_ps;

    if (alive && !known) {
        sw->counters[FLOWLET_OVERFLOWS]++;
        return sw->hash(sw, group, packet->flow);
    }
    if (!alive || !find_member(flowlet, group)) {
        uint32_t member = pick(context, sw, packet, group);
        uint16_t port = group->members[member].port;

        sw->counters[FLOWLET_NEW]++;
        sw->counters[FLOWLET_MOVES] += known && port != flowlet->port;
        *flowlet = (struct flowlet){.flow = packet->flow, .port = port, .member = (uint16_t)member};
    }
    flowlet->ends_ps = now_ps + table->gap_ps;
    return flowlet->member;
}
