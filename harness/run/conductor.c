#include "run/conductor.h"

static time_ps longest_watchdog(const struct run_setup *setup)
{
    time_ps longest = 0;

    for (uint32_t i = 0; i < setup->switch_count; i++) {
        const struct program *program = setup->tables[i]->program;

        for (size_t profile = 0; profile < program->profiles.count; profile++)
            longest = time_max(longest, program->profiles.items[profile].watchdog_ps);
    }
    return longest;
}

/*
 * Where nothing moves for two whole pauses of the slowest link, nothing is about to. Background
 * traffic can hold a queue up for longer, so with it the run waits as long as a NIC would.
 */
static time_ps quiet_time(const struct run_setup *setup)
{
    const struct topology *topology = setup->topology;
    const struct nic_spec *nic = &setup->request->scenario->nic;
    uint64_t slowest_bps = RATE_MAX_BPS;
    time_ps quiet = 0;

    for (uint32_t i = 0; i < topology->port_count; i++) {
        if (topology->ports[i].rate_bps < slowest_bps)
            slowest_bps = topology->ports[i].rate_bps;
        quiet = time_max(quiet, 2 * topology->ports[i].delay_ps);
    }
    for (size_t i = 0; i < setup->timeline.changes.count; i++)
        if (setup->timeline.changes.items[i].rate_bps < slowest_bps)
            slowest_bps = setup->timeline.changes.items[i].rate_bps;
    for (uint32_t node = topology->host_count; node < topology->node_count; node++)
        quiet = time_max(quiet, 2 * topology->nodes[node].latency_ps);
    quiet += time_for_bytes((uint64_t)2 * PFC_MAX_QUANTA * PFC_QUANTUM_BYTES, slowest_bps);
    for (size_t job = 0; job < setup->workload.jobs.count; job++)
        if (setup->workload.jobs.items[job]->background)
            quiet = time_max(quiet, time_min(nic->timeout_ps, TIME_MAX / 8) * 8);
    return time_min(quiet + longest_watchdog(setup), TIME_MAX);
}

/* Until then, something may yet happen that sets a stuck run going. */
static time_ps last_scripted_time(const struct run_setup *setup)
{
    const struct routing_spec *routing = &setup->request->scenario->routing;
    size_t count = setup->timeline.changes.count;

    return count ? setup->timeline.changes.items[count - 1].at_ps + routing->detection_ps +
                       routing->controller_delay_ps
                 : 0;
}

bool conductor_start(struct conductor *conductor, const struct run_setup *setup,
                     const struct parts *parts, struct error *error)
{
    const struct run_request *request = setup->request;

    *conductor = (struct conductor){.setup = setup, .quiet_ps = quiet_time(setup)};
    conductor->next_stall_check = last_scripted_time(setup) + conductor->quiet_ps;
    samples_start(&conductor->samples, setup);
    event_log_start(&conductor->events, setup);
    whole_open(&conductor->whole, setup, parts);
    whole_run(&conductor->whole, 0);
    conductor->phases = memory_zeroed(setup->workload.jobs.count, sizeof(*conductor->phases));
    for (size_t i = 0; i < setup->workload.jobs.count; i++) {
        const struct job *job = setup->workload.jobs.items[i];

        conductor->phases[i].observed = job->observer ? job->observer->start(job) : NULL;
    }
    conductor->total_work =
        request_plays_frames(request)
            ? (double)recording_facts(request->recording)->frames * request->replay.loops
            : (double)setup->ideal.bytes;
    return message_log_open(&conductor->log, setup, error) &&
           taps_open(&conductor->taps, setup, error);
}

static void show_marks(struct conductor *conductor)
{
    struct ledger *ledger = &conductor->whole.ledger;

    for (size_t i = 0; i < ledger->marks.count; i++) {
        const struct mark *mark = &ledger->marks.items[i];

        message_log_mark(&conductor->log, mark);
        conductor->setup->workload.jobs.items[mark->job]->observer->mark(
            conductor->phases[mark->job].observed, mark);
    }
    ledger->marks.count = 0;
}

static void end_phases(struct conductor *conductor)
{
    struct ledger *ledger = &conductor->whole.ledger;

    ledger->phase_ended = false;
    whole_count_jobs(&conductor->whole);
    for (uint32_t index = 0; index < conductor->setup->workload.jobs.count; index++) {
        const struct job_ledger *job = &ledger->jobs[index];
        struct job_phases *phases = &conductor->phases[index];

        if (job->running > 0 || phases->ended ||
            conductor->setup->workload.jobs.items[index]->streams.count == 0)
            continue;
        ARRAY_PUSH(&phases->times, job->last_halt - time_min(job->first_send, job->last_halt));
        phases->ended = job->at_barrier == 0;
        if (!phases->ended)
            whole_release(&conductor->whole, index);
    }
}

static bool has_lasting_storm(const struct scenario *scenario)
{
    for (size_t i = 0; i < scenario->events.count; i++)
        if (scenario->events.items[i].state == EVENT_STORM &&
            scenario->events.items[i].duration_ps == TIME_NEVER)
            return true;
    return false;
}

/*
 * Senders would go on trying for `give_up_after`. But once the last event is over, and no data has
 * got through to any host for as many timeouts as a NIC's retry count allows, nothing will.
 */
static bool is_cut_for_good(const struct conductor *conductor)
{
    const struct scenario *scenario = conductor->setup->request->scenario;
    const struct nic_spec *nic = &scenario->nic;
    const struct ledger *ledger = &conductor->whole.ledger;

    if (nic->give_up_after_ps == 0 || ledger->last_in_outage == 0)
        return false;

    /* A host in a pause storm can still send, but it never gets its acknowledgements. */
    time_ps heard_at = has_lasting_storm(scenario) ? ledger->last_progress : ledger->last_arrival;
    time_ps silence_ps = ledger->last_in_outage - nic->base_rtt_ps -
                         time_max(heard_at, last_scripted_time(conductor->setup));

    return silence_ps / nic->timeout_ps > VERBS_MAX_RETRIES;
}

static bool has_stalled(struct conductor *conductor, time_ps next)
{
    time_ps now = conductor->whole.now;

    if (next == TIME_NEVER || conductor->whole.ledger.gave_up || is_cut_for_good(conductor))
        return true;
    if (now < conductor->last_move + conductor->quiet_ps || now < conductor->next_stall_check)
        return false;
    conductor->next_stall_check = now + conductor->quiet_ps;
    return !whole_has_timer(&conductor->whole);
}

static time_ps time_limit(const struct conductor *conductor)
{
    return time_min(conductor->setup->request->scenario->time_limit_ps, TIME_MAX);
}

bool conductor_report_progress(const struct conductor *conductor)
{
    const struct run_request *request = conductor->setup->request;
    time_ps now = conductor->whole.now;
    double by_time = (double)now / (double)time_limit(conductor);
    double by_work = conductor->total_work > 0
                         ? (double)conductor->whole.ledger.work_done / conductor->total_work
                         : 0;
    double done = by_work > by_time ? by_work : by_time;

    return !request->progress || request->progress(request->context, done < 1 ? done : 1, now);
}

static enum run_status judge(struct conductor *conductor, int64_t unfinished, time_ps next,
                             time_ps limit)
{
    /* The run does not wait for duplicates and CNPs, or its counters would outlast its time. */
    bool work_is_done = request_plays_frames(conductor->setup->request)
                            ? unfinished == 0
                            : conductor->whole.ledger.streams_left == 0;

    conductor->is_drained = unfinished == 0;
    if (work_is_done && (!conductor->setup->endless || next >= limit))
        return RUN_COMPLETED;
    if (!work_is_done && has_stalled(conductor, next)) {
        conductor->whole.ledger.gave_up |= is_cut_for_good(conductor);
        return RUN_STALLED;
    }
    if (next >= limit)
        return RUN_TIME_LIMIT;
    return conductor_report_progress(conductor) ? RUN_GOING : RUN_INTERRUPTED;
}

/* A window is cut short where a look is due, which changes nothing in the run. */
static bool look_at_fabric(struct conductor *conductor)
{
    time_ps now = conductor->whole.now;

    if (now == conductor->samples.next_at) {
        struct fabric_sample sample = fabric_sample_now(&conductor->whole);

        samples_add(&conductor->samples, sample);
        event_log_watch(&conductor->events, &sample);
    }
    return now != event_log_next(&conductor->events) ||
           event_log_turn(&conductor->events, &conductor->whole, &conductor->samples,
                          &conductor->failure);
}

/* A faulty switch says what is wrong when its counters are read. */
static bool policies_are_sound(struct conductor *conductor)
{
    const uint64_t turns_between_checks = 256;
    const struct topology *topology = conductor->setup->topology;
    struct switch_gauge gauge = {0};

    if (++conductor->turns % turns_between_checks == 0)
        gauge = whole_gauge(&conductor->whole);
    for (uint32_t node = topology->host_count; gauge.faults && node < topology->node_count;
         node++) {
        struct switch_counters counters;

        if (!whole_read(&conductor->whole, node, &counters, &conductor->failure))
            return false;
        free(counters.ports);
    }
    return true;
}

static void end_window(struct conductor *conductor, struct outlook elsewhere)
{
    struct ledger *ledger = &conductor->whole.ledger;
    time_ps window_ps = conductor->setup->window_ps;
    time_ps limit = time_limit(conductor);

    message_log_add(&conductor->log, ledger->finished.items, ledger->finished.count);
    ledger->finished.count = 0;
    show_marks(conductor);
    if (ledger->phase_ended)
        end_phases(conductor);

    struct outlook all = conductor->whole.outlook;

    outlook_add(&all, elsewhere);
    conductor->status = judge(conductor, all.unfinished, all.next, limit);
    /* Windows lie on a grid, which is the same however the nodes are split. */
    if (conductor->status == RUN_GOING)
        conductor->window_end = time_min((all.next / window_ps + 1) * window_ps, limit);
}

time_ps conductor_next(struct conductor *conductor, struct outlook elsewhere)
{
    conductor->last_move = time_max(conductor->whole.outlook.last_move, elsewhere.last_move);
    if (!whole_check(&conductor->whole, &conductor->failure) || !look_at_fabric(conductor) ||
        !policies_are_sound(conductor))
        conductor->status = RUN_FAILED;
    else if (conductor->whole.now >= conductor->window_end)
        end_window(conductor, elsewhere);
    if (conductor->status != RUN_GOING)
        return TIME_NEVER;
    return time_min(conductor->window_end,
                    time_min(conductor->samples.next_at, event_log_next(&conductor->events)));
}

time_ps conductor_end_time(const struct conductor *conductor)
{
    if (conductor->status == RUN_INTERRUPTED || conductor->status == RUN_STALLED)
        return conductor->whole.now;
    if (conductor->status == RUN_TIME_LIMIT || conductor->setup->endless)
        return time_limit(conductor);
    return time_max(conductor->whole.ledger.last_delivery, conductor->log.foreground.last_end);
}

/* Whether links may be busy or paused before the foreground starts, and after it ends. */
static bool has_background(const struct run_setup *setup)
{
    const struct scenario *scenario = setup->request->scenario;

    for (size_t job = 0; job < setup->workload.jobs.count; job++)
        if (setup->workload.jobs.items[job]->background)
            return true;
    for (size_t i = 0; i < scenario->events.count; i++)
        if (scenario->events.items[i].state == EVENT_STORM)
            return true;
    return false;
}

/* A run stops at the end of a window, and only an idle fabric counts nothing in the rest of that.
 */
static time_ps counted_until(const struct conductor *conductor)
{
    bool is_idle = conductor->is_drained && !has_background(conductor->setup);

    return time_max(conductor_end_time(conductor),
                    is_idle ? conductor->last_move : conductor->whole.now);
}

time_ps conductor_counted_time(const struct conductor *conductor)
{
    time_ps until = counted_until(conductor);

    return has_background(conductor->setup)
               ? until
               : until - time_min(conductor->whole.ledger.first_send, until);
}

bool conductor_finish(struct conductor *conductor, struct error *error)
{
    if (conductor->status == RUN_FAILED) {
        *error = conductor->failure;
        return false;
    }
    whole_count_jobs(&conductor->whole);
    if (conductor->status == RUN_STALLED)
        event_log_stall(&conductor->events);
    if (conductor->samples.next_at != TIME_NEVER)
        samples_end(&conductor->samples, fabric_sample_now(&conductor->whole),
                    counted_until(conductor));
    return event_log_turn(&conductor->events, &conductor->whole, NULL, error) &&
           samples_write(&conductor->samples, conductor->setup->request->folder, error) &&
           table_file_close(&conductor->log.table, error) && taps_close(&conductor->taps, error);
}

void conductor_free(struct conductor *conductor)
{
    struct error ignored;

    for (size_t job = 0; job < conductor->setup->workload.jobs.count; job++) {
        const struct observer *observer = conductor->setup->workload.jobs.items[job]->observer;

        if (observer)
            observer->free(conductor->phases[job].observed);
        free(conductor->phases[job].times.items);
    }
    free(conductor->phases);
    free(conductor->samples.kept.items);
    event_log_free(&conductor->events);
    taps_close(&conductor->taps, &ignored);
    message_log_free(&conductor->log);
    whole_close(&conductor->whole);
}
