/* The link that had more to carry than fits in the ideal time, and whether others could have
 * helped. */
#include <math.h>

#include "run/findings/inquiry.h"

/* Links side by side are evenly loaded when their mean is at least this share of the busiest. */
#define EVEN_SHARE 0.9

static time_ps busy_time(const struct inquiry *inquiry, uint32_t port)
{
    return link_busy_time(&inquiry->totals->links[port], inquiry->topology->ports[port].rate_bps);
}

/* A frame counts whole as it starts to leave, so the last one may reach past the end. */
static double percent_of_run(const struct inquiry *inquiry, double busy_ps)
{
    return fmin(100, 100 * busy_ps / (double)inquiry->totals->counted_ps);
}

static uint8_t tier_reached(const struct topology *topology, uint32_t port)
{
    return topology->nodes[topology->ports[port].peer].tier;
}

/* Whether an event took the link down or slowed it, so that its idle time means little. */
static bool was_impaired(const struct inquiry *inquiry, uint32_t port)
{
    const struct timeline *timeline = &inquiry->conductor->setup->timeline;

    for (size_t i = 0; i < timeline->changes.count; i++) {
        const struct port_change *change = &timeline->changes.items[i];

        if (port_change_index(change, inquiry->topology) == port &&
            change->at_ps < inquiry->conductor->whole.now &&
            (!change->carrier || change->rate_bps < inquiry->topology->ports[port].rate_bps))
            return true;
    }
    return false;
}

/*
 * Beside a link are its lower end's others to the same tier, in the same direction. The caller
 * frees the sentence, which is empty for a link that has no alternative.
 */
static char *compare_with_neighbours(const struct inquiry *inquiry, uint32_t port)
{
    const struct topology *topology = inquiry->topology;
    uint32_t back = topology_far_port(topology, port);
    bool upward = tier_reached(topology, port) >= tier_reached(topology, back);
    uint32_t up = upward ? port : back;
    const struct topology_node *lower = &topology->nodes[topology_port_owner(topology, up)];
    double total = 0;
    uint32_t count = 0;
    bool any_impaired = false;

    for (uint32_t i = lower->first_port; i < lower->first_port + lower->port_count; i++) {
        if (i == up || tier_reached(topology, i) != tier_reached(topology, up))
            continue;
        if (was_impaired(inquiry, i)) {
            any_impaired = true;
        } else {
            total += (double)busy_time(inquiry, upward ? i : topology_far_port(topology, i));
            count++;
        }
    }
    if (count == 0)
        return text_copy("");
    return text_format(" The %u other %slink%s %s %s %s busy for %.0f%%%s%s.", count,
                       any_impaired ? "sound " : "", plural(count, "s"),
                       upward ? "out of" : "down to", lower->name, count == 1 ? "was" : "were",
                       percent_of_run(inquiry, total / count), count == 1 ? "" : " on average",
                       total / count >= EVEN_SHARE * (double)busy_time(inquiry, port)
                           ? ", so a better balance among them would gain little"
                           : "");
}

void inquire_busiest_link(struct inquiry *inquiry)
{
    uint32_t busiest = 0;
    time_ps longest = 0;

    for (uint32_t port = 0; port < inquiry->topology->port_count; port++) {
        if (busy_time(inquiry, port) > longest) {
            longest = busy_time(inquiry, port);
            busiest = port;
        }
    }
    if ((double)longest <= NEAR_IDEAL * (double)inquiry->ideal || inquiry->totals->counted_ps <= 0)
        return;

    char *beside = compare_with_neighbours(inquiry, busiest);

    inquiry_add(
        inquiry, "busiest_link", busiest,
        "The busiest link, %s -> %s, carried %s, which takes %s at %s: %.0f%% of the run.%s",
        inquiry_near_end(inquiry, busiest), inquiry_far_end(inquiry, busiest),
        format_size(inquiry->totals->links[busiest].sent.tx_bytes).text, format_time(longest).text,
        format_rate(inquiry->topology->ports[busiest].rate_bps).text,
        percent_of_run(inquiry, (double)longest), beside);
    free(beside);
}
