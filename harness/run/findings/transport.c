/* The time that senders lost to congestion control, and to sending packets again. */
#include "run/findings/inquiry.h"

/* A loss of less than this share of a message's time is not worth a sentence. */
#define NOTABLE_SHARE 0.05

/*
 * "the last message 30 us, and a message 12 us on average", or NULL if both are slight. The caller
 * frees it.
 */
static char *describe_cost(const struct inquiry *inquiry, time_ps last_ps, __uint128_t total_ps)
{
    const struct histogram *times = &inquiry->conductor->log.foreground.times;
    const struct finished_message *last = inquiry->last;
    time_ps mean_ps = times->count ? (time_ps)(total_ps / times->count) : 0;

    if (last && (double)last_ps > NOTABLE_SHARE * (double)(last->end - last->start))
        return text_format("the last message %s, and a message %s on average",
                           format_time(last_ps).text, format_time(mean_ps).text);
    if ((double)mean_ps > NOTABLE_SHARE * (double)histogram_mean(times))
        return text_format("a message %s on average", format_time(mean_ps).text);
    return NULL;
}

void inquire_rate_cuts(struct inquiry *inquiry)
{
    char *cost = describe_cost(inquiry, inquiry->last ? inquiry->last->throttled_ps : 0,
                               inquiry->conductor->log.foreground.throttled_ps);

    if (cost)
        inquiry_add(inquiry, "rate_cuts", NO_PORT, "Rate cuts by congestion control (%s) cost %s.",
                    inquiry->scenario->nic.congestion_control, cost);
    free(cost);
}

static void tell_of_drops(struct inquiry *inquiry)
{
    const uint64_t *drops = inquiry->totals->switches.drops;
    size_t commonest = 0;
    uint64_t total = 0;

    for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++) {
        total += drops[reason];
        commonest = drops[reason] > drops[commonest] ? reason : commonest;
    }
    if (total == 0)
        return;

    char *part = drops[commonest] == total
                     ? text_copy("")
                     : text_format(", %s of them", format_count(drops[commonest]).text);

    inquiry_add(inquiry, "drops", NO_PORT, "The fabric dropped %s packet%s%s because %s.",
                format_count(total).text, plural(total, "s"), part,
                drop_descriptions[commonest].cause);
    free(part);
}

/* Without a packet lost or cut, only reordering or a timeout makes a sender repeat itself. */
static const char *why_sent_again(const struct inquiry *inquiry)
{
    const struct switch_totals *switches = &inquiry->totals->switches;

    for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++)
        if (switches->drops[reason])
            return "";
    if (switches->trimmed)
        return ", after switches trimmed some";
    return inquiry->conductor->whole.ledger.reordered
               ? ", though none was lost: some arrived out of order"
               : ", though none was lost: acknowledgements came after the timeout";
}

void inquire_losses(struct inquiry *inquiry)
{
    uint64_t again = inquiry->conductor->whole.ledger.retransmitted;
    char *cost = describe_cost(inquiry, inquiry->last ? inquiry->last->recovering_ps : 0,
                               inquiry->conductor->log.foreground.recovering_ps);

    tell_of_drops(inquiry);
    if (again)
        inquiry_add(inquiry, "retransmission", NO_PORT, "Hosts sent %s packet%s again%s.%s%s%s",
                    format_count(again).text, plural(again, "s"), why_sent_again(inquiry),
                    cost ? " Recovery cost " : "", cost ? cost : "", cost ? "." : "");
    free(cost);
}

void inquire_timeouts(struct inquiry *inquiry)
{
    uint64_t timeouts = inquiry->conductor->whole.ledger.timeouts;
    const struct finished_message *message = &inquiry->conductor->log.timed_out;

    if (timeouts == 0)
        return;

    char *longest =
        message->timeouts == 0
            ? text_copy("")
            : text_format(" The longest message that waited for one, %s -> %s (%s), took %s.",
                          inquiry_name(inquiry, message->source),
                          inquiry_name(inquiry, message->destination),
                          format_size(message->bytes).text,
                          format_time(message->end - message->start).text);

    inquiry_add(inquiry, "timeout", NO_PORT,
                "Senders had %s retransmission timeout%s (nic.timeout is %s).%s",
                format_count(timeouts).text, plural(timeouts, "s"),
                format_time(inquiry->scenario->nic.timeout_ps).text, longest);
    free(longest);
}
