/* After an idle gap, a flow takes the least-loaded member. */
#include "policy/flowlet_table.h"
#include "policy/policies.h"

/* Ties are drawn at random, or every idle leaf would pick the same spine. */
static uint32_t least_loaded(void *context, struct railfab_switch *sw,
                             const struct railfab_packet *packet, const struct railfab_group *group)
{
    uint64_t least = UINT64_MAX;
    uint32_t chosen = 0;
    uint32_t ties = 0;

    (void)context;
    for (uint32_t member = 0; member < group->count; member++) {
        uint64_t load = railfab_load(sw, &group->members[member], packet->priority);

        if (load < least) {
            least = load;
            chosen = member;
            ties = 1;
        } else if (load == least && sw->random(sw, ++ties) == 0) {
            chosen = member;
        }
    }
    return chosen;
}

static uint32_t choose(void *state, struct railfab_switch *sw, const struct railfab_packet *packet,
                       const struct railfab_group *group, int64_t now_ps)
{
    return flowlet_table_choose(state, sw, packet, group, now_ps, least_loaded, NULL);
}

const struct railfab_policy policy_flowlet = {
    .version = RAILFAB_POLICY_VERSION,
    .name = "flowlet",
    .counters = {FLOWLET_COUNTER_NAMES},
    .init = flowlet_table_new,
    .choose = choose,
};
