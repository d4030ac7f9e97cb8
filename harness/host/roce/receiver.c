/* The receiving half of a reliable connection: it takes packets in order, and answers. */
#include "host/roce/island.h"
#include "wire/roce.h"

/* Both ends of a connection have the same queue pair number, which its sender chose. */
static struct receiver *find_receiver(struct island *island, struct nic *nic,
                                      const struct packet *packet, uint64_t key)
{
    uint64_t *index = map_slot(&nic->receivers, key);

    if (*index == 0) {
        struct receiver *receiver = memory_zeroed(1, sizeof(*receiver));

        receiver->key = key;
        receiver->index = (uint32_t)island->receivers.count;
        receiver->reply_digest =
            flow_digest_v4(packet->destination, packet->source, IP_PROTOCOL_UDP,
                           packet->source_port, ROCE_UDP_PORT);
        ARRAY_PUSH(&island->receivers, receiver);
        *index = island->receivers.count;
    }
    return island->receivers.items[*index - 1];
}

static struct packet *make_reply(struct island *island, const struct receiver *receiver,
                                 const struct packet *packet)
{
    struct packet *reply = packet_new(&island->out->pool);

    *reply = (struct packet){
        .kind = PACKET_IPV4,
        .flags = packet->flags & PACKET_FOREGROUND,
        .ttl = INITIAL_TTL,
        .source = packet->destination,
        .destination = packet->source,
        .source_port = packet->source_port,
        .digest = receiver->reply_digest,
        .queue_pair = packet->queue_pair,
    };
    return reply;
}

static void send_reply(struct island *island, struct nic_port *port, struct packet *reply,
                       uint32_t dscp, time_ps now)
{
    reply->tos = (uint8_t)(dscp << 2);
    reply->priority = profile_priority(port->link->profile, reply);
    port_add_reply(island, port, reply, now);
}

static void acknowledge(struct island *island, struct nic_port *port,
                        const struct receiver *receiver, const struct packet *packet, bool nak,
                        time_ps now)
{
    struct packet *reply = make_reply(island, receiver, packet);

    reply->opcode = ROCE_ACKNOWLEDGE;
    reply->length = ROCE_ACK_FRAME_BYTES;
    reply->psn = (receiver->expected_psn - !nak) & PSN_MASK;
    reply->roce_flags = nak ? ROCE_NAK : 0;
    reply->messages_done = receiver->messages_done & PSN_MASK;
    reply->trail = receiver->trail;
    send_reply(island, port, reply, packet->tos >> 2, now);
}

void receiver_cnp_timer(struct island *island, struct receiver *receiver, time_ps now)
{
    struct packet *cnp = receiver->held_cnp;

    receiver->held_cnp = NULL;
    receiver->next_cnp_at = now + island->spec->dcqcn.cnp_interval_ps;
    send_reply(island, receiver->cnp_port, cnp, island->spec->cnp_dscp, now);
}

/* A mark that comes too soon after a CNP is answered when the interval ends. */
static void notify_congestion(struct island *island, struct nic_port *port,
                              struct receiver *receiver, const struct packet *packet, time_ps now)
{
    if (!island->congestion->notified || receiver->held_cnp)
        return;

    struct packet *reply = make_reply(island, receiver, packet);

    reply->opcode = ROCE_CNP;
    reply->length = ROCE_CNP_FRAME_BYTES;
    receiver->held_cnp = reply;
    receiver->cnp_port = port;
    if (now < receiver->next_cnp_at)
        island_add_timer(island, TIMER_CNP, receiver->index, receiver->next_cnp_at);
    else
        receiver_cnp_timer(island, receiver, now);
}

static inline void take_in_order(struct island *island, struct nic_port *port,
                                 struct receiver *receiver, const struct packet *packet)
{
    struct nic *nic = port->nic;

    receiver->expected_psn = (receiver->expected_psn + 1) & PSN_MASK;
    receiver->nak_sent = false;
    island->ledger->goodput_bytes += roce_payload_bytes(packet);
    if (roce_has_reth(packet->opcode)) {
        receiver->tag = packet->write.tag;
        receiver->job = packet->owner;
        receiver->parts = packet->parts;
        receiver->trail =
            trail_extend(packet->trail, (uint32_t)(port - nic->ports), nic->port_count);
    }
    if (!roce_ends_write(packet->opcode))
        return;
    receiver->messages_done++;
    if (receiver->tag != TAG_NONE)
        streams_take_write(island, nic, topology_host_at(island->setup->topology, packet->source),
                           receiver->job, receiver->tag, receiver->parts);
}

void receiver_take(struct island *island, struct nic_port *port, const struct packet *packet,
                   time_ps now)
{
    struct nic *nic = port->nic;
    uint64_t key = (uint64_t)packet->source << 24 | packet->queue_pair;

    if (!nic->last_receiver || nic->last_receiver->key != key)
        nic->last_receiver = find_receiver(island, nic, packet, key);

    struct receiver *receiver = nic->last_receiver;
    uint32_t ahead = (packet->psn - receiver->expected_psn) & PSN_MASK;

    island->ledger->reordered += was_overtaken(&receiver->highest_order, packet->order);
    if ((packet->tos & ECN_MASK) == ECN_CE)
        notify_congestion(island, port, receiver, packet, now);
    if (ahead > 0 && ahead <= PSN_MASK / 2) {
        if (!receiver->nak_sent)
            acknowledge(island, port, receiver, packet, true, now);
        receiver->nak_sent = true;
        return;
    }
    if (ahead == 0)
        take_in_order(island, port, receiver, packet);
    if (packet->roce_flags & ROCE_ACK_REQUEST)
        acknowledge(island, port, receiver, packet, false, now);
}
