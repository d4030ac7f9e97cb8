/* The sending half of a reliable connection: packets, pacing, acknowledgements and go-back-N. */
#include "host/roce/island.h"

/* PSNs on the wire have 24 bits, so no more than this may be unacknowledged. */
#define MAX_OUTSTANDING_PACKETS (UINT64_C(1) << 22)

/* The window counts whole packets, and always allows one. */
static inline bool window_is_open(const struct island *island, const struct sender *sender)
{
    uint64_t outstanding = sender->next_psn - sender->acknowledged_psn;
    uint64_t window = island->spec->window_bytes;

    return outstanding == 0 || (outstanding < MAX_OUTSTANDING_PACKETS &&
                                (!window || (outstanding + 1) * island->spec->mtu <= window));
}

void sender_wake(struct island *island, struct sender *sender, time_ps now)
{
    if (sender->state != SENDER_IDLE || !sender->current || !window_is_open(island, sender))
        return;
    if (sender->ready_at <= time_max(now, sender->port->link->free_at)) {
        port_add_sender(island, sender, now);
    } else {
        sender->state = SENDER_PACED;
        island_add_timer(island, TIMER_PACE, sender->index, sender->ready_at);
    }
}

static void start_timer(struct island *island, struct sender *sender, time_ps now)
{
    sender->timeout_at = now + island->spec->timeout_ps;
    if (!sender->timer_set) {
        sender->timer_set = true;
        island_add_timer(island, TIMER_RETRY, sender->index, sender->timeout_at);
    }
}

static inline void fill_packet(struct packet *packet, const struct write *write, uint64_t psn,
                               uint32_t mtu)
{
    static const uint8_t opcodes[2][2] = {{ROCE_WRITE_MIDDLE, ROCE_WRITE_LAST},
                                          {ROCE_WRITE_FIRST, ROCE_WRITE_ONLY}};
    bool first = psn == write->first_psn;
    bool last = psn + 1 == write->end_psn;
    uint32_t payload = last ? write->bytes - (uint32_t)(psn - write->first_psn) * mtu : mtu;
    uint32_t pad = -payload & ROCE_PAD_MASK;

    packet->opcode = opcodes[first][last];
    packet->psn = psn & PSN_MASK;
    packet->roce_flags = (uint8_t)pad;
    packet->length = (uint16_t)(ROCE_OVERHEAD_BYTES + payload + pad);
    if (first) {
        packet->length += RETH_BYTES;
        packet->write.tag = write->tag;
        packet->write.bytes = write->bytes;
        packet->parts = write->parts;
        packet->flags |= PACKET_TRACED;
        packet->trail = 1;
    }
}

/* The timer runs only once an acknowledgement has been asked for, as the standard has it. */
static void request_acknowledgement(struct island *island, struct sender *sender,
                                    struct packet *packet, time_ps now)
{
    packet->roce_flags |= ROCE_ACK_REQUEST;
    sender->requested_psn = sender->next_psn;
    if (sender->timeout_at == TIME_NEVER)
        start_timer(island, sender, now);
}

static inline void pace(struct island *island, struct sender *sender, const struct packet *packet,
                        time_ps now)
{
    uint32_t bytes = packet_wire_bytes(packet);

    if (island->congestion->sending)
        island->congestion->sending(&sender->congestion, bytes, now);

    /* Up to one gap spent waiting for the port is made up, so the rate is what it says. */
    time_ps gap = byte_time_for(sender->congestion.pace, bytes);

    sender->ready_at = (now - sender->ready_at < gap ? sender->ready_at : now) + gap;
}

struct packet *sender_next_packet(struct island *island, struct sender *sender, time_ps now)
{
    const struct write *write = sender->current;

    if (!write)
        return NULL;

    struct packet *packet = packet_new(&island->out->pool);
    uint64_t psn = sender->next_psn++;
    bool last = sender->next_psn == write->end_psn;

    *packet = sender->model;
    packet->order = sender->packets_sent++;
    fill_packet(packet, write, psn, island->spec->mtu);
    if (psn < sender->sent_psn)
        island->ledger->retransmitted++;
    else
        sender->sent_psn = sender->next_psn;
    if (last)
        sender->current = write->next;
    if (last || sender->next_psn - sender->requested_psn >= island->spec->ack_every ||
        !window_is_open(island, sender))
        request_acknowledgement(island, sender, packet, now);
    pace(island, sender, packet, now);
    return packet;
}

/* Goes on from the first packet that is not acknowledged. */
static void go_back(struct sender *sender)
{
    sender->next_psn = sender->requested_psn = sender->acknowledged_psn;
    sender->current = sender->oldest;
    sender->timeout_at = TIME_NEVER;
}

static void acknowledge(struct island *island, struct sender *sender, uint64_t psn, uint64_t trail,
                        time_ps now)
{
    if (sender->model.flags & PACKET_FOREGROUND)
        island->ledger->work_done += (psn - sender->acknowledged_psn) * island->spec->mtu;
    sender->acknowledged_psn = psn;
    sender->retries = 0;
    while (sender->oldest && sender->oldest->end_psn <= psn)
        nic_complete_write(island, sender, trail, now);
    if (sender->next_psn < psn)
        go_back(sender);
    sender->timeout_at = TIME_NEVER;
    if (sender->requested_psn > psn)
        start_timer(island, sender, now);
}

void sender_take_reply(struct island *island, const struct packet *reply, time_ps now)
{
    struct sender *sender = island->senders.items[reply->queue_pair - FIRST_QUEUE_PAIR];

    if (sender->state == SENDER_FAILED)
        return;
    if (reply->opcode == ROCE_CNP) {
        island->congestion->notified(&sender->congestion, now);
        return;
    }

    /* An ACK names the last packet taken, and a NAK the first that is missing. */
    bool nak = reply->roce_flags & ROCE_NAK;
    uint64_t advance = (reply->psn + !nak - sender->acknowledged_psn) & PSN_MASK;

    if (advance > sender->sent_psn - sender->acknowledged_psn)
        return; /* overtaken by a later one */
    if (advance > 0)
        acknowledge(island, sender, sender->acknowledged_psn + advance, reply->trail, now);
    if (nak)
        go_back(sender);
    sender_wake(island, sender, now);
}

void sender_retry_timer(struct island *island, struct sender *sender, time_ps now)
{
    sender->timer_set = false;
    if (sender->timeout_at == TIME_NEVER)
        return;
    if (sender->timeout_at > now) {
        start_timer(island, sender, sender->timeout_at - island->spec->timeout_ps);
        return;
    }
    go_back(sender);
    if (sender->retries++ < island->spec->retries) {
        sender_wake(island, sender, now);
    } else {
        sender->state = SENDER_FAILED;
        island->ledger->gave_up |= (sender->model.flags & PACKET_FOREGROUND) != 0;
    }
}
