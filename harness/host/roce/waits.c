/* Whether an island can still move by itself, and if not, what it waits for. */
#include "base/units.h"
#include "host/roce/sender.h"

static const char *name_of(const struct island *island, uint32_t host)
{
    return island->setup->topology->nodes[host].name;
}

bool island_has_timer(const void *state)
{
    const struct island *island = state;

    for (size_t i = 0; i < island->streams.count; i++) {
        const struct running_stream *stream = &island->streams.items[i];

        if (stream->state == STREAM_SLEEPING && !island_job(island, stream->job)->background)
            return true;
    }
    for (size_t i = 0; i < island->senders.count; i++) {
        const struct sender *sender = island->senders.items[i];

        if (sender && (sender->model.flags & PACKET_FOREGROUND) &&
            (sender->state == SENDER_PACED || sender->timeout_at != TIME_NEVER))
            return true;
    }
    return island->crossings > 0;
}

static bool has_no_answer(const struct sender *sender)
{
    return sender->state == SENDER_FAILED || sender_is_in_outage(sender);
}

static void describe_sender(const struct island *island, const struct sender *sender,
                            struct warnings *waits)
{
    const char *source = name_of(island, sender->port->nic->host);

    if (has_no_answer(sender))
        warnings_add(waits, "%s gave up on %s: no acknowledgement after %u retries, %s apart",
                     source, name_of(island, sender->peer), sender->retries - 1,
                     format_time(island->spec->timeout_ps).text);
    else if (sender->oldest && (sender->port->link->pause.paused >> sender->model.priority & 1))
        warnings_add(waits, "%s has data for %s, but priority %u is paused", source,
                     name_of(island, sender->peer), sender->model.priority);
}

/* When a queue pair has given up, that is the cause and all other waiting follows from it. */
void island_describe_waits(const void *state, struct warnings *waits, size_t limit)
{
    const struct island *island = state;
    bool gave_up = island->ledger->gave_up;

    for (size_t i = 0; i < island->senders.count && waits->lines.count < limit; i++) {
        const struct sender *sender = island->senders.items[i];

        if (sender && (sender->model.flags & PACKET_FOREGROUND) &&
            (!gave_up || has_no_answer(sender)))
            describe_sender(island, sender, waits);
    }
    for (size_t i = 0; !gave_up && i < island->streams.count && waits->lines.count < limit; i++) {
        const struct running_stream *stream = &island->streams.items[i];

        if (stream->state == STREAM_RECEIVING && stream->step.peer != stream->nic->host)
            warnings_add(waits, "%s waits in %s for %s", name_of(island, stream->nic->host),
                         island_job(island, stream->job)->name, name_of(island, stream->step.peer));
        else if (stream->state == STREAM_RECEIVING)
            warnings_add(waits, "%s waits in %s for a trigger or another of its own streams",
                         name_of(island, stream->nic->host), island_job(island, stream->job)->name);
    }
}
