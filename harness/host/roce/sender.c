#include "host/roce/sender.h"

static void ring_at(struct island *island, struct sender *sender, time_ps time)
{
    sender->timeout_at = time;
    if (!sender->timer_set) {
        sender->timer_set = true;
        island_add_timer(island, TIMER_RETRY, sender->index, time);
    }
}

/*
 * After a retry the timer runs up to a quarter longer. Exact timers would keep senders that lost
 * packets together in step, to meet and lose them again for ever.
 */
void sender_start_timer(struct island *island, struct sender *sender, time_ps now)
{
    uint64_t timeout = (uint64_t)island->spec->timeout_ps;
    uint64_t late =
        sender->retries ? hash_pair(sender->model.digest, (uint64_t)now) % (timeout / 4 + 1) : 0;

    ring_at(island, sender, now + (time_ps)(timeout + late));
}

/*
 * An acknowledgement's trail is that of the last WRITE that it reaches into. An earlier one has
 * had its own, unless all of its acknowledgements were lost or overtaken.
 */
void sender_advance(struct island *island, struct sender *sender, uint64_t psn, uint64_t trail,
                    time_ps now)
{
    if (sender->model.flags & PACKET_FOREGROUND) {
        island->ledger->work_done += (psn - sender->acknowledged_psn) * island->spec->mtu;
        island->ledger->last_progress = time_max(island->ledger->last_progress, now);
    }
    sender->acknowledged_psn = psn;
    while (sender->oldest && sender->oldest->end_psn <= psn)
        nic_complete_write(island, sender, trail, now);
    if (sender->oldest && sender->oldest->leads && sender->oldest->first_psn < psn)
        sender->oldest->message->record.trail = trail;
}

void sender_move(const struct island *island, struct sender *sender)
{
    if (island->spec->entropy != ENTROPY_CONGESTION)
        return;
    sender->moved_psn = sender->sent_psn;
    sender_change_source_port(island, sender);
}

void sender_move_from(const struct island *island, struct sender *sender, uint64_t psn)
{
    if (psn >= sender->moved_psn)
        sender_move(island, sender);
}

/* A CNP names no packet, so it is of the present path once a packet sent on that is through. */
static void take_cnp(const struct island *island, struct sender *sender, time_ps now)
{
    island->congestion->notified(&sender->congestion, now);
    if (sender->moved_psn == 0 || sender->acknowledged_psn > sender->moved_psn)
        sender_move(island, sender);
}

void sender_take_reply(struct island *island, const struct nic *nic, const struct packet *reply,
                       time_ps now)
{
    uint32_t place = reply->queue_pair - FIRST_QUEUE_PAIR;
    struct sender *sender =
        island->senders.items[island->nics.count == 1 ? place : nic->queue_pairs.items[place]];

    if (!sender || sender->state == SENDER_FAILED)
        return;
    if (reply->opcode == ROCE_CNP) {
        take_cnp(island, sender, now);
        return;
    }
    island->recovery->take_acknowledgement(island, sender, reply, now);
    sender_wake(island, sender, now);
    sender_retire(island, sender);
}

/* The rate may have risen in the middle of a gap, and then the rest of the gap is shorter. */
void sender_pace_timer(struct island *island, struct sender *sender, time_ps now)
{
    if (sender->state != SENDER_PACED)
        return;
    if (now >= sender->ready_at) {
        port_add_sender(island, sender, now);
        return;
    }
    island->congestion->timer(&sender->congestion, now);
    if (sender->congestion.pace < sender->gap_pace) {
        __uint128_t left_ps = (uint64_t)(sender->ready_at - now);

        sender->ready_at = now + (time_ps)(left_ps * sender->congestion.pace / sender->gap_pace);
        sender->gap_pace = sender->congestion.pace;
    }
    sender->state = SENDER_IDLE;
    sender_wake(island, sender, now);
}

void sender_retry_timer(struct island *island, struct sender *sender, time_ps now)
{
    sender->timer_set = false;
    if (sender->timeout_at == TIME_NEVER)
        return;
    if (sender->timeout_at > now) {
        ring_at(island, sender, sender->timeout_at);
        return;
    }
    sender->timeout_at = TIME_NEVER;
    island->ledger->timeouts++;
    sender->oldest->message->record.timeouts++;
    island->recovery->time_out(island, sender, now);
    sender_move(island, sender);
    planes_try_next(island, sender, now);
    if (sender->retries >= VERBS_MAX_RETRIES && (sender->model.flags & PACKET_FOREGROUND))
        island->ledger->last_in_outage = now;
    if (sender->retries++ < island->spec->retries) {
        sender_wake(island, sender, now);
    } else {
        sender->state = SENDER_FAILED;
        sender->timeout_at = TIME_NEVER;
        island->ledger->gave_up |= (sender->model.flags & PACKET_FOREGROUND) != 0;
    }
}
