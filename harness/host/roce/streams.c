/* Taking streams through their steps, and matching what arrives with those that wait for it. */
#include "host/roce/island.h"
#include "topology/domains.h"
#include "workload/collective/tree_failures.h"

static uint64_t mail_key(uint32_t source, uint32_t job, uint32_t tag)
{
    return hash_pair((uint64_t)source << 32 | job, tag) >> 1;
}

static uint64_t index_of(const struct island *island, const struct running_stream *stream)
{
    return (uint64_t)(stream - island->streams.items);
}

void stream_make_ready(struct island *island, struct running_stream *stream)
{
    stream->next = NULL;
    if (island->first_ready)
        island->last_ready->next = stream;
    else
        island->first_ready = stream;
    island->last_ready = stream;
}

/* Those that wait for one key form a ring, and the map names the newest. */
static void join_waiters(struct island *island, struct running_stream *stream, uint64_t key)
{
    uint64_t *newest = map_slot(&stream->nic->waiters, key);

    stream->next = stream;
    if (*newest) {
        stream->next = island->streams.items[*newest - 1].next;
        island->streams.items[*newest - 1].next = stream;
    }
    *newest = index_of(island, stream) + 1;
}

static void deliver(struct island *island, struct nic *nic, uint64_t key)
{
    const uint64_t *index = map_find(&nic->waiters, key);

    if (!index) {
        ++*map_slot(&nic->mailbox, key);
        return;
    }

    struct running_stream *newest = &island->streams.items[*index - 1];
    struct running_stream *oldest = newest->next;

    newest->next = oldest->next;
    if (oldest == newest)
        map_remove(&nic->waiters, key);
    stream_make_ready(island, oldest);
}

void streams_take_write(struct island *island, struct nic *nic, uint32_t source, uint32_t job,
                        uint32_t tag, uint16_t parts)
{
    uint64_t key = mail_key(source, job, tag);

    if (parts_count(parts) > 1) {
        uint64_t partial = hash_pair(key, parts) >> 1;

        if (++*map_slot(&nic->mailbox, partial) < parts_count(parts))
            return;
        map_remove(&nic->mailbox, partial);
    }
    deliver(island, nic, key);
}

/* What is relayed comes from the relay's address. A signal is keyed as a message would be. */
static uint64_t arrival_key(const struct island *island, uint32_t origin, uint32_t destination,
                            uint32_t job, uint32_t tag)
{
    uint32_t exit = domain_exit(island->setup->topology, origin, destination);

    return exit == NO_NODE ? mail_key(origin, job, tag)
                           : mail_key(exit, job, relayed_tag(tag, origin, exit));
}

static enum stream_state receive(struct island *island, struct running_stream *stream)
{
    uint64_t key =
        arrival_key(island, stream->step.peer, stream->nic->host, stream->job, stream->step.tag);
    uint64_t *unclaimed = map_find(&stream->nic->mailbox, key);

    if (!unclaimed) {
        join_waiters(island, stream, key);
        return STREAM_RECEIVING;
    }
    if (--*unclaimed == 0)
        map_remove(&stream->nic->mailbox, key);
    return STREAM_READY;
}

static void note_start(const struct island *island, uint32_t job, time_ps now)
{
    struct ledger *ledger = island->ledger;

    ledger->jobs[job].first_send = time_min(ledger->jobs[job].first_send, now);
    if (!island_job(island, job)->background)
        ledger->first_send = time_min(ledger->first_send, now);
}

static void send_message(struct island *island, struct running_stream *stream, time_ps now)
{
    uint32_t exit = domain_exit(island->setup->topology, stream->nic->host, stream->step.peer);

    note_start(island, stream->job, now);
    stream->unacknowledged++;
    if (exit == stream->nic->host) {
        struct message message = message_begin(stream, &stream->step, now);

        nic_post(island, stream->nic, memory_copy(&message, 1, sizeof(message)), &stream->step,
                 (struct piece_place){true, true}, now);
    } else {
        domain_post(island, stream, &stream->step, exit, now);
    }
}

static enum stream_state sleep_until(struct island *island, struct running_stream *stream,
                                     time_ps time, time_ps now)
{
    if (time <= now)
        return STREAM_READY;
    island_add_timer(island, TIMER_STREAM, index_of(island, stream), time);
    return STREAM_SLEEPING;
}

/* What a flush was for happens once it is over: nothing more, a barrier, or the stream's end. */
static enum stream_state flush(struct island *island, struct running_stream *stream, time_ps now)
{
    struct job_ledger *job = &island->ledger->jobs[stream->job];

    if (stream->unacknowledged > 0)
        return STREAM_FLUSHING;
    if (!stream->last_step_taken && stream->step.kind == STEP_FLUSH)
        return STREAM_READY;
    job->last_halt = time_max(job->last_halt, now);
    island->ledger->phase_ended |= --job->running == 0;
    if (!stream->last_step_taken) {
        job->at_barrier++;
        return STREAM_AT_BARRIER;
    }
    if (!island_job(island, stream->job)->background) {
        island->ledger->streams_left--;
        island->out->unfinished--;
    }
    return STREAM_ENDED;
}

/* When the job's reducers can go on, if one of its trees is being rebuilt now. */
static time_ps trees_rebuilt_at(const struct island *island, const struct job *job, time_ps now)
{
    time_ps rebuilt_at = now;

    for (size_t i = 0; i < job->tree_breaks.times.count; i++)
        if (job->tree_breaks.times.items[i] <= now)
            rebuilt_at = time_max(rebuilt_at, job->tree_breaks.times.items[i] +
                                                  tree_rebuild_time(island->setup->scenario));
    return rebuilt_at;
}

static enum stream_state take_step(struct island *island, struct running_stream *stream,
                                   time_ps now)
{
    const struct job *job = island_job(island, stream->job);
    struct step *step = &stream->step;

    if (stream->nic->is_reducer && trees_rebuilt_at(island, job, now) > now)
        return sleep_until(island, stream, trees_rebuilt_at(island, job, now), now);
    *step = (struct step){0};
    stream->last_step_taken = !job->next(job, &stream->stream, step);
    switch (stream->last_step_taken ? STEP_FLUSH : step->kind) {
    case STEP_SEND:
        send_message(island, stream, now);
        return STREAM_READY;
    case STEP_RECEIVE:
        return receive(island, stream);
    case STEP_SIGNAL:
        deliver(island, island_nic(island, step->peer),
                arrival_key(island, stream->nic->host, step->peer, stream->job, step->tag));
        return STREAM_READY;
    case STEP_MARK:
        note_start(island, stream->job, now);
        ARRAY_PUSH(&island->ledger->marks, (struct mark){now, stream->job, stream->stream.rank,
                                                         stream->stream.lane, step->tag});
        return STREAM_READY;
    case STEP_WAIT:
        return sleep_until(island, stream, now + time_min(step->time_ps, TIME_MAX), now);
    case STEP_WAIT_UNTIL:
        return sleep_until(island, stream, step->time_ps, now);
    default:
        return flush(island, stream, now);
    }
}

void streams_run(struct island *island, time_ps now)
{
    while (island->first_ready) {
        struct running_stream *stream = island->first_ready;

        island->first_ready = stream->next;
        stream->state =
            stream->state == STREAM_FLUSHING ? flush(island, stream, now) : STREAM_READY;
        while (stream->state == STREAM_READY)
            stream->state = take_step(island, stream, now);
    }
}

void stream_message_acknowledged(struct island *island, struct running_stream *stream)
{
    if (--stream->unacknowledged == 0 && stream->state == STREAM_FLUSHING)
        stream_make_ready(island, stream);
}
