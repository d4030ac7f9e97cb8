/*
 * From messages to WRITEs. A connection's queue pairs are made on its first message, and each
 * message is split evenly over them in whole packets, as NCCL does with several queue pairs.
 */
#include <assert.h>

#include "host/roce/island.h"

/* A longer part goes as several WRITEs, since one holds at most 2 GiB. */
#define WRITE_MAX_BYTES (UINT64_C(1) << 31)

static struct packet make_model(const struct island *island, const struct running_stream *stream,
                                const struct step *step, uint16_t source_port)
{
    const struct job *job = island->setup->workload->jobs.items[stream->job];
    struct packet model =
        connection_packet(stream->nic->address, island->setup->topology->nodes[step->peer].address,
                          source_port, step->recorded ? step->dscp : job->dscp);

    assert(FIRST_QUEUE_PAIR + island->senders.count <= PSN_MASK);
    model.flags |= job->background ? 0 : PACKET_FOREGROUND;
    model.queue_pair = (FIRST_QUEUE_PAIR + island->senders.count) & PSN_MASK;
    model.owner = (uint16_t)stream->job;
    return model;
}

static void add_sender(struct island *island, const struct running_stream *stream,
                       const struct step *step, uint64_t place)
{
    const struct nic *nic = stream->nic;
    struct sender *sender =
        memory_zeroed(1, offsetof(struct sender, congestion) + island->congestion->state_bytes);
    uint16_t source_port = step->recorded
                               ? step->source_port
                               : connection_source_port(nic->host, step->peer, stream->job, place);

    sender->model = make_model(island, stream, step, source_port);
    sender->port = &nic->ports[connection_port(source_port, nic->port_count)];
    sender->model.priority = profile_priority(sender->port->link->profile, &sender->model);
    sender->peer = step->peer;
    sender->index = (uint32_t)island->senders.count;
    sender->timeout_at = TIME_NEVER;
    sender->congestion.nic = island->spec;
    sender->congestion.line_rate_bps = sender->port->link->rate_bps;
    if (island->congestion->start)
        island->congestion->start(&sender->congestion);
    ARRAY_PUSH(&island->senders, sender);
}

struct connection {
    struct sender **senders;
    uint32_t width;
    uint64_t serial; /* how many messages it had before this one */
};

/* The map's value is the first sender's index, from 1, under a count of messages. */
static struct connection open_connection(struct island *island, const struct running_stream *stream,
                                         const struct step *step)
{
    uint32_t width = step->recorded ? 1 : island->spec->queue_pairs;
    uint64_t key = hash_pair((uint64_t)stream->job << 32 | step->peer, step->connection) >> 1;
    uint64_t *entry = map_slot(&stream->nic->senders, key);

    if (*entry == 0) {
        *entry = island->senders.count + 1;
        for (uint32_t i = 0; i < width; i++)
            add_sender(island, stream, step, (uint64_t)step->connection * width + i);
    }

    struct connection connection = {island->senders.items + (uint32_t)*entry - 1, width,
                                    *entry >> 32};

    *entry += UINT64_C(1) << 32;
    return connection;
}

static uint64_t packets_in(uint64_t bytes, uint32_t mtu)
{
    return bytes ? (bytes + mtu - 1) / mtu : 1;
}

static void append_write(struct sender *sender, struct write model, uint32_t mtu)
{
    struct write *write = memory_copy(&model, 1, sizeof(model));

    write->first_psn = sender->posted_psn;
    write->end_psn = sender->posted_psn += packets_in(write->bytes, mtu);
    write->message->writes_left++;
    if (sender->oldest)
        sender->newest->next = write;
    else
        sender->oldest = write;
    sender->newest = write;
    if (!sender->current)
        sender->current = write;
}

/* Only a part's last WRITE has the tag; those before it on the queue pair are in by then. */
static void post_part(struct sender *sender, struct write model, uint64_t bytes, uint32_t mtu)
{
    uint32_t longest = (uint32_t)(WRITE_MAX_BYTES / mtu * mtu);

    for (; bytes > longest; bytes -= longest) {
        append_write(
            sender,
            (struct write){.message = model.message, .bytes = longest, .leads = model.leads}, mtu);
        model.leads = false;
    }
    model.bytes = (uint32_t)bytes;
    append_write(sender, model, mtu);
}

void nic_post(struct island *island, struct running_stream *stream, const struct step *step,
              time_ps now)
{
    struct connection connection = open_connection(island, stream, step);
    struct message *message = memory_zeroed(1, sizeof(*message));
    uint32_t mtu = island->spec->mtu;
    uint64_t packets = packets_in(step->bytes, mtu);
    uint32_t parts = packets < connection.width ? (uint32_t)packets : connection.width;
    uint64_t left = step->bytes;

    message->stream = stream;
    message->record = (struct finished_message){
        .start = now,
        .bytes = step->bytes,
        .sequence = stream->nic->messages_posted++,
        .source = stream->nic->host,
        .destination = step->peer,
        .job = stream->job,
    };
    assert(parts > 0);
    for (uint32_t part = 0; part < parts; part++) {
        struct sender *sender = connection.senders[(connection.serial + part) % connection.width];
        uint64_t share = (packets / parts + (part < packets % parts)) * mtu;
        struct write model = {.message = message,
                              .tag = step->tag,
                              .parts = parts_field(parts, connection.serial),
                              .leads = part == 0};

        share = share < left ? share : left;
        left -= share;
        post_part(sender, model, share, mtu);
        sender_wake(island, sender, now);
    }
}

/* The queue pair that ends a message is its slowest, and what that one lost is what counts. */
static void charge_lost_time(struct finished_message *record, struct sender *sender, time_ps now)
{
    record->recovering_ps = time_min(sender->recovering_ps, now - record->start);
    record->throttled_ps =
        time_min(sender->throttled_ps, now - record->start - record->recovering_ps);
    sender->throttled_ps = sender->recovering_ps = 0;
}

void nic_complete_write(struct island *island, struct sender *sender, uint64_t trail, time_ps now)
{
    struct write *write = sender->oldest;
    struct message *message = write->message;

    sender->oldest = write->next;
    if (write->leads && !message->record.trail)
        message->record.trail = trail;
    if (!write->next || write->next->message != message)
        charge_lost_time(&message->record, sender, now);
    free(write);
    if (--message->writes_left > 0)
        return;
    message->record.end = now;
    ARRAY_PUSH(&island->ledger->finished, message->record);
    stream_message_acknowledged(island, message->stream);
    free(message);
}

void sender_free(const struct island *island, struct sender *sender)
{
    if (island->recovery->free_sender)
        island->recovery->free_sender(sender);
    for (struct write *write = sender->oldest, *next; write; write = next) {
        next = write->next;
        if (--write->message->writes_left == 0)
            free(write->message);
        free(write);
    }
    free(sender);
}
