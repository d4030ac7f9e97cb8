#include "workload/recorded/transit.h"

#include <sys/param.h>

/* Of each connection, the first few: the quickest of them met no queue. */
#define MESSAGES_SAMPLED 16
#define ACKS_SAMPLED 64
/* A longer delay is a slow responder's, and no fabric's. */
#define TRANSIT_MAX_NS 1000000

struct transit_sample {
    uint32_t connection;
    uint32_t psn;
    int64_t time_ns;
    int64_t serial_ns; /* what the frame's size added on the way; -1 if it has crossed no router */
};

/* The two ends have QP numbers of their own, but as a rule they share the UDP source port. */
static uint64_t channel_key(uint32_t sender, uint32_t receiver, uint32_t channel)
{
    return hash_pair((uint64_t)sender << 32 | receiver, channel) >> 1;
}

static uint32_t port_channel(uint16_t port)
{
    return (PSN_MASK + 1U) | port;
}

static void note_ack(struct transit *transit, uint64_t channel, const struct sighting *sighting)
{
    uint64_t *time_ns = map_slot(&transit->acks, hash_pair(channel, sighting->sequence) >> 1);

    if (*time_ns == 0)
        *time_ns = sighting->time_ns;
}

void transit_note_ack(struct transit *transit, const struct address_pair *pair,
                      const struct sighting *sighting)
{
    uint64_t by_number = channel_key(pair->destination, pair->source, sighting->channel);

    if (++*map_slot(&transit->ack_counts, by_number) > ACKS_SAMPLED)
        return;
    note_ack(transit, by_number, sighting);
    note_ack(transit,
             channel_key(pair->destination, pair->source, port_channel(sighting->source_port)),
             sighting);
}

/* Senders start from a TTL of 64, 128 or 255. */
static int64_t routers_crossed(uint8_t ttl)
{
    const int most = 16;
    int initial = ttl <= 64 ? 64 : MIN(roundup(ttl, 128), 255);

    return initial - ttl <= most ? initial - ttl : 0;
}

void transit_note_flow(struct transit *transit, const struct flow *flow, uint32_t connection)
{
    int64_t routers = routers_crossed(flow->ttl);
    int64_t spacing_ns = flow->spacing_ns == INT64_MAX ? 0 : flow->spacing_ns;
    size_t sampled = 0;

    for (size_t i = 0; i < flow->marks.count && sampled < MESSAGES_SAMPLED; i++) {
        const struct mark *mark = &flow->marks.items[i];

        if (!mark->last || mark->kind != MARK_NEW)
            continue;
        /* Each store-and-forward link takes a frame's time once more. */
        ARRAY_PUSH(&transit->samples,
                   (struct transit_sample){connection, mark->sequence & PSN_MASK, mark->time_ns,
                                           routers ? (routers + 1) * spacing_ns : -1});
        sampled++;
    }
}

static int64_t ack_delay_ns(const struct transit *transit, const struct connection *connection,
                            const struct transit_sample *sample)
{
    uint32_t channels[] = {connection->channel, port_channel(connection->source_port)};

    for (size_t i = 0; i < COUNT_OF(channels); i++) {
        uint64_t key = channel_key(connection->source, connection->destination, channels[i]);
        const uint64_t *time_ns = map_find(&transit->acks, hash_pair(key, sample->psn) >> 1);

        if (time_ns)
            return (int64_t)*time_ns - sample->time_ns;
    }
    return 0;
}

void transit_finish(struct transit *transit, struct traffic *traffic)
{
    for (size_t i = 0; i < transit->samples.count; i++) {
        const struct transit_sample *sample = &transit->samples.items[i];
        struct connection *connection = &traffic->connections.items[sample->connection];
        int64_t delay_ns = ack_delay_ns(transit, connection, sample);

        if (delay_ns <= 0 || (connection->ack_ns > 0 && delay_ns >= connection->ack_ns))
            continue;
        connection->ack_ns = delay_ns;
        if (sample->serial_ns >= 0 && delay_ns + sample->serial_ns <= TRANSIT_MAX_NS)
            connection->transit_ns = delay_ns + sample->serial_ns;
    }
    free(transit->samples.items);
    map_free(&transit->acks);
    map_free(&transit->ack_counts);
}
