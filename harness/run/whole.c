#include "run/whole.h"

#include "run/ranks.h"

/* Counters are fetched for this many ports at a time: few round trips, in a buffer that stays warm.
 */
#define PORTS_READ_TOGETHER 512

/* Returns how many answers there are. */
static uint32_t ask(struct whole *whole, struct order order)
{
    whole->read_end = 0;
    whole->is_broken = whole->is_broken || !whole->parts.ask(whole->parts.context, &order);
    return whole->is_broken ? 0 : whole->parts.count;
}

static struct bytes *answer_of(const struct whole *whole, uint32_t part)
{
    return whole->parts.answer(whole->parts.context, part);
}

void whole_open(struct whole *whole, const struct run_setup *setup, const struct parts *parts)
{
    *whole = (struct whole){.setup = setup, .parts = *parts};
    whole->ledger.jobs = memory_zeroed(setup->workload.jobs.count, sizeof(struct job_ledger));
}

void whole_close(struct whole *whole)
{
    free(whole->ledger.jobs);
    free(whole->ledger.finished.items);
    free(whole->ledger.marks.items);
}

static void add_ledger(struct ledger *sum, const struct ledger *more)
{
    sum->sent += more->sent;
    sum->delivered += more->delivered;
    sum->reordered += more->reordered;
    sum->retransmitted += more->retransmitted;
    sum->timeouts += more->timeouts;
    sum->cnps += more->cnps;
    sum->pause_frames += more->pause_frames;
    sum->goodput_bytes += more->goodput_bytes;
    sum->work_done += more->work_done;
    sum->streams_left += more->streams_left;
    sum->first_send = time_min(sum->first_send, more->first_send);
    sum->last_delivery = time_max(sum->last_delivery, more->last_delivery);
    sum->last_arrival = time_max(sum->last_arrival, more->last_arrival);
    sum->last_progress = time_max(sum->last_progress, more->last_progress);
    sum->last_in_outage = time_max(sum->last_in_outage, more->last_in_outage);
    sum->frames_ideal = time_max(sum->frames_ideal, more->frames_ideal);
    sum->gave_up |= more->gave_up;
    sum->changed_source_port |= more->changed_source_port;
    sum->phase_ended |= more->phase_ended;
}

static void take_report(struct whole *whole, struct bytes *answer)
{
    struct window_report report;
    struct finished_message message;
    struct mark mark;

    bytes_take(answer, &report, sizeof(report));
    outlook_add(&whole->outlook, report.outlook);
    add_ledger(&whole->ledger, &report.ledger);
    for (size_t i = 0; i < report.ledger.finished.count; i++) {
        bytes_take(answer, &message, sizeof(message));
        ARRAY_PUSH(&whole->ledger.finished, message);
    }
    for (size_t i = 0; i < report.ledger.marks.count; i++) {
        bytes_take(answer, &mark, sizeof(mark));
        ARRAY_PUSH(&whole->ledger.marks, mark);
    }
}

void whole_run(struct whole *whole, time_ps until)
{
    uint32_t count = ask(whole, (struct order){ORDER_RUN, .until = until});
    struct ledger *ledger = &whole->ledger;

    whole->now = until;
    whole->outlook = (struct outlook){.next = TIME_NEVER};
    *ledger = (struct ledger){.first_send = TIME_NEVER,
                              .phase_ended = ledger->phase_ended,
                              .jobs = ledger->jobs,
                              .finished = ledger->finished,
                              .marks = ledger->marks};
    for (uint32_t part = 0; part < count; part++)
        take_report(whole, answer_of(whole, part));
}

void whole_count_jobs(struct whole *whole)
{
    uint32_t count = ask(whole, (struct order){.kind = ORDER_JOBS});

    for (size_t job = 0; job < whole->setup->workload.jobs.count; job++) {
        struct job_ledger sum = {.first_send = TIME_NEVER};
        struct job_ledger more;

        for (uint32_t part = 0; part < count; part++) {
            bytes_take(answer_of(whole, part), &more, sizeof(more));
            sum.first_send = time_min(sum.first_send, more.first_send);
            sum.last_halt = time_max(sum.last_halt, more.last_halt);
            sum.running += more.running;
            sum.at_barrier += more.at_barrier;
        }
        whole->ledger.jobs[job] = sum;
    }
}

void whole_release(struct whole *whole, uint32_t job)
{
    ask(whole, (struct order){ORDER_RELEASE, .first = job});
    whole->outlook.next = whole->now;
}

struct switch_gauge whole_gauge(struct whole *whole)
{
    uint32_t count = ask(whole, (struct order){.kind = ORDER_GAUGE});
    struct switch_gauge sum = {0};
    struct switch_gauge more;

    for (uint32_t part = 0; part < count; part++) {
        bytes_take(answer_of(whole, part), &more, sizeof(more));
        switch_gauge_add(&sum, &more);
    }
    return sum;
}

static void fetch_counters(struct whole *whole, uint32_t first)
{
    const struct topology *topology = whole->setup->topology;
    uint32_t end = first;

    for (size_t ports = 0;
         end < topology->node_count && ports < (size_t)PORTS_READ_TOGETHER * whole->parts.count;
         end++)
        ports += topology->nodes[end].port_count;
    ask(whole, (struct order){ORDER_READ, .first = first, .end = end});
    whole->read_end = end;
}

bool whole_read(struct whole *whole, uint32_t node, struct switch_counters *counters,
                struct error *error)
{
    bool is_read = false;

    if (node != whole->read_next || node >= whole->read_end)
        fetch_counters(whole, node);
    if (!whole_check(whole, error))
        return false;

    struct bytes *answer = answer_of(whole, part_of(&whole->setup->hosts, node));

    whole->read_next = node + 1;
    bytes_take(answer, &is_read, sizeof(is_read));
    if (!is_read) {
        bytes_take(answer, error, sizeof(*error));
        return false;
    }
    bytes_take(answer, counters, sizeof(*counters));
    counters->ports = memory_resize(NULL, counters->port_count, sizeof(*counters->ports));
    bytes_take(answer, counters->ports, counters->port_count * sizeof(*counters->ports));
    return true;
}

bool whole_has_timer(struct whole *whole)
{
    uint32_t count = ask(whole, (struct order){.kind = ORDER_TIMERS});
    bool has_timer = false;

    for (uint32_t part = 0; part < count && !has_timer; part++)
        bytes_take(answer_of(whole, part), &has_timer, sizeof(has_timer));
    return has_timer;
}

/* The answer whose next sentence is of the lowest node, or NULL when all are used up. */
static struct bytes *first_waiter(const struct whole *whole, uint32_t answers)
{
    struct bytes *first = NULL;
    uint32_t lowest = NO_NODE;

    for (uint32_t part = 0; part < answers; part++) {
        struct bytes ahead = *answer_of(whole, part);
        uint32_t node = NO_NODE;

        if (bytes_are_left(&ahead))
            bytes_take(&ahead, &node, sizeof(node));
        if (node < lowest) {
            lowest = node;
            first = answer_of(whole, part);
        }
    }
    return first;
}

void whole_describe_waits(struct whole *whole, struct warnings *waits, uint32_t count)
{
    uint32_t answers =
        ask(whole, (struct order){ORDER_WAITS, .end = count, .gave_up = whole->ledger.gave_up});

    for (struct bytes *answer; count > 0 && (answer = first_waiter(whole, answers)); count--) {
        answer->taken += sizeof(uint32_t);
        warnings_add(waits, "%s", bytes_take_text(answer));
    }
}

bool whole_check(const struct whole *whole, struct error *error)
{
    return !whole->is_broken || FAILED(error, RANKS_ENDED);
}
