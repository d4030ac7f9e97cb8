/* A flow keeps its member for `hold`, then moves if another is less loaded by `margin`. */
#include <railfab_policy.h>
#include <stdlib.h>

#define SLOTS 1024

struct sticky {
    double hold_ps, margin_bytes;
    struct slot {
        int64_t until_ps;
        uint32_t member;
    } slots[SLOTS];
};

static void *init(struct railfab_switch *sw, int64_t now_ps)
{
    struct sticky *sticky = calloc(1, sizeof(*sticky));

    if (sticky) {
        sticky->hold_ps = sw->parameter(sw, "hold", 100e6);
        sticky->margin_bytes = sw->parameter(sw, "margin", 600e3);
    }
    return sticky;
}

static uint32_t choose(void *state, struct railfab_switch *sw, const struct railfab_packet *packet,
                       const struct railfab_group *group, int64_t now_ps)
{
    struct sticky *sticky = state;
    struct slot *slot = &sticky->slots[packet->flow % SLOTS];

    if (slot->until_ps == 0 || slot->member >= group->count)
        slot->member = sw->hash(sw, group, packet->flow);
    if (now_ps < slot->until_ps)
        return slot->member;

    uint32_t other = sw->random(sw, group->count);

    if (railfab_load(sw, &group->members[other], packet->priority) + sticky->margin_bytes <
        railfab_load(sw, &group->members[slot->member], packet->priority)) {
        slot->member = other;
        sw->counters[0]++;
    }
    slot->until_ps = now_ps + (int64_t)sticky->hold_ps;
    return slot->member;
}

const struct railfab_policy railfab_plugin = {
    RAILFAB_POLICY_VERSION, "sticky", .counters = {"moves"}, .init = init, .choose = choose};
