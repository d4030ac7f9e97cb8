/* What the findings are drawn from. Each `inquire_` function adds what it can show, or nothing. */
#pragma once

#include "base/units.h"
#include "run/links.h"

#define NO_PORT UINT32_MAX
/* What takes at most this many times its ideal needs no explaining. */
#define NEAR_IDEAL 1.1

struct inquiry {
    const struct conductor *conductor;
    const struct topology *topology;
    const struct scenario *scenario;
    const struct fabric_totals *totals;
    time_ps duration;
    time_ps ideal;
    const struct finished_message *last; /* to finish, in a run that completed; or NULL */
    json_t *findings;
};

/* `port` is the link that the sentence is about, or NO_PORT. */
void inquiry_add(struct inquiry *inquiry, const char *kind, uint32_t port, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* One of the policy's counters, or -1 if it has none of that name. */
int64_t inquiry_counter(const struct inquiry *inquiry, const char *name);

static inline const char *inquiry_name(const struct inquiry *inquiry, uint32_t node)
{
    return inquiry->topology->nodes[node].name;
}

static inline const char *inquiry_near_end(const struct inquiry *inquiry, uint32_t port)
{
    return inquiry_name(inquiry, topology_port_owner(inquiry->topology, port));
}

static inline const char *inquiry_far_end(const struct inquiry *inquiry, uint32_t port)
{
    return inquiry_name(inquiry, inquiry->topology->ports[port].peer);
}

static inline const char *plural(uint64_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

static inline time_ps messages_overlap(const struct finished_message *message,
                                       const struct finished_message *other)
{
    return time_min(message->end, other->end) - time_max(message->start, other->start);
}

/* Sets `last`. */
void inquire_last_messages(struct inquiry *inquiry);
void inquire_sharing(struct inquiry *inquiry, const struct finished_message *message);
/* That, for a message that never touched Ethernet. */
void inquire_domain(struct inquiry *inquiry, const struct finished_message *message);
void inquire_busiest_link(struct inquiry *inquiry);
/* Traffic that the scale-up network took off its recorded path, or relayed. */
void inquire_scale_up(struct inquiry *inquiry);
/* Traffic that crossed the spines because of rails, or for want of them. */
void inquire_rails(struct inquiry *inquiry);
/* A replay's placement, if the spines held its traffic up. */
void inquire_placement(struct inquiry *inquiry);
void inquire_pauses(struct inquiry *inquiry);
void inquire_rate_cuts(struct inquiry *inquiry);
void inquire_losses(struct inquiry *inquiry);
void inquire_timeouts(struct inquiry *inquiry);
