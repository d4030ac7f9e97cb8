#include "policy/flowlet_table.h"

#include "base/memory.h"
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
        memory_aligned(1, sizeof(*table) + set_count * (sizeof(table->sets[0]) + sizeof(int64_t)));

    table->gap_ps = (int64_t)clamp(sw->parameter(sw, "flowlet_gap", 0), 1, (double)TIME_MAX);
    table->set_count = set_count;
    table->overflow_ends_ps = (int64_t *)(table->sets + set_count);
    return table;
}

struct flowlet *flowlet_table_claim(struct flowlet *set, int64_t now_ps)
{
    struct flowlet *oldest = set;

    for (unsigned way = 1; way < FLOWLET_WAYS; way++)
        oldest = set[way].ends_ps < oldest->ends_ps ? &set[way] : oldest;
    if (now_ps < oldest->ends_ps)
        return NULL;
    oldest->ends_ps = 0;
    return oldest;
}

bool flowlet_find_member(struct flowlet *flowlet, const struct railfab_group *group)
{
    for (flowlet->member = 0; flowlet->member < group->count; flowlet->member++)
        if (group->members[flowlet->member].port == flowlet->port)
            return true;
    return false;
}
