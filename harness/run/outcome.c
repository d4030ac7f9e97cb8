#include "run/outcome.h"

#include <math.h>

#include "base/json.h"
#include "base/units.h"
#include "host/frame_host.h"
#include "policy/flowlet_table.h"
#include "policy/policies.h"
#include "run/deadlock.h"
#include "run/findings/findings.h"
#include "run/picture.h"
#include "run/work.h"

#define MAX_WAITS_NAMED 5

static json_t *json_us(time_ps time)
{
    return json_real(time_to_us(time));
}

static json_t *times_json(const struct histogram *times)
{
    return json_pack("{so so so so so}", "min", json_us(times->min), "mean",
                     json_us(histogram_mean(times)), "p50",
                     json_us(histogram_percentile(times, 0.5)), "p99",
                     json_us(histogram_percentile(times, 0.99)), "max", json_us(times->max));
}

static time_ps completion_time(const struct conductor *conductor)
{
    time_ps end = conductor_end_time(conductor);

    return conductor->setup->endless ? end
                                     : end - time_min(conductor->whole.ledger.first_send, end);
}

static time_ps ideal_time(const struct conductor *conductor)
{
    return request_plays_frames(conductor->setup->request) ? conductor->whole.ledger.frames_ideal
                                                           : conductor->setup->ideal.time_ps;
}

/*
 * A shrunk job counts at its full size, so that runs are ranked and compared by the same time
 * whether or not they took the shortcut.
 */
static void scale_back_times(json_t *run, const struct conductor *conductor)
{
    const struct run_setup *setup = conductor->setup;
    json_t *completion = json_object_get(run, "completion_us");
    json_t *ideal = json_object_get(run, "ideal_us");

    for (size_t i = 0; i < setup->workload.jobs.count; i++) {
        const struct job *job = setup->workload.jobs.items[i];
        const struct message_totals *span = &conductor->log.jobs[i];
        double start_us = time_to_us(span->first_start - conductor->whole.ledger.first_send);

        if (job->shrink <= 1 || !conductor->phases[i].ended)
            continue;
        json_real_set(completion,
                      fmax(json_real_value(completion),
                           start_us + job_full_size_us(job, span->last_end - span->first_start)));
        json_real_set(ideal, fmax(json_real_value(ideal),
                                  start_us + job_full_size_us(job, setup->ideals[i].time_ps)));
    }
}

static json_t *workload_json(const struct conductor *conductor, size_t index)
{
    const struct job *job = conductor->setup->workload.jobs.items[index];
    const struct message_totals *totals = &conductor->log.jobs[index];
    bool finished = conductor->phases[index].ended || job->streams.count == 0;
    time_ps end = finished || job->background ? totals->last_end : conductor_end_time(conductor);
    time_ps start = totals->has_span
                        ? totals->first_start
                        : time_min(conductor->whole.ledger.jobs[index].first_send, end);

    return json_pack("{ss sf sf sb sb so so so}", "name", job->name, "time_us",
                     job_full_size_us(job, end - start), "ideal_us",
                     job_full_size_us(job, conductor->setup->ideals[index].time_ps), "background",
                     job->background, "completed", finished, "messages",
                     json_count(totals->times.count), "bytes", json_count(totals->bytes),
                     "message_time_us", times_json(&totals->times));
}

static void add_collectives(json_t *list, const struct job *job, const struct job_phases *ended)
{
    for (size_t i = 0; i < job->collective.phases.count && i < ended->times.count; i++) {
        const struct collective_phase *phase = &job->collective.phases.items[i];
        double time_us = time_to_us(ended->times.items[i] - phase->compute_ps) / phase->iterations;
        double algbw = time_us > 0 ? (double)phase->size_bytes / time_us / 1000 : 0;

        json_array_append_new(
            list,
            json_pack("{ss ss ss? so so so sf sf sf}", "name", job->name, "kind",
                      job->collective.kind, "algorithm", job->collective.algorithm, "size_bytes",
                      json_count(phase->size_bytes), "ranks", json_count(job->collective.ranks),
                      "iterations", json_count(phase->iterations), "time_us", time_us, "algbw_GBps",
                      algbw, "busbw_GBps", algbw * job->collective.bus_factor));
    }
}

static void add_observations(json_t *run, const struct observer *observer,
                             const struct job_phases *phases)
{
    json_t *report = observer->report(phases->observed, phases->ended);

    if (report && !json_object_get(run, observer->list))
        json_object_set_new(run, observer->list, json_array());
    if (json_is_array(report)) { /* several rows */
        json_array_extend(json_object_get(run, observer->list), report);
        json_decref(report);
    } else if (report)
        json_array_append_new(json_object_get(run, observer->list), report);
}

static void add_work(json_t *run, const struct conductor *conductor)
{
    const struct run_setup *setup = conductor->setup;
    const struct message_totals *totals = &conductor->log.foreground;
    json_t *workloads = json_array();
    json_t *collectives = json_array();

    for (size_t index = 0; index < setup->workload.jobs.count; index++) {
        json_array_append_new(workloads, workload_json(conductor, index));
        if (setup->workload.jobs.items[index]->collective.kind)
            add_collectives(collectives, setup->workload.jobs.items[index],
                            &conductor->phases[index]);
    }
    json_object_set_new(run, "workloads", workloads);
    json_object_set_new(run, "messages",
                        json_pack("{so so so so so}", "count", json_count(setup->ideal.messages),
                                  "completed", json_count(totals->times.count), "bytes",
                                  json_count(totals->bytes), "scale_out_bytes",
                                  json_count(totals->scale_out_bytes), "time_us",
                                  times_json(&totals->times)));
    json_object_set_new(run, "collectives", collectives);
    for (size_t index = 0; index < setup->workload.jobs.count; index++)
        if (setup->workload.jobs.items[index]->observer)
            add_observations(run, setup->workload.jobs.items[index]->observer,
                             &conductor->phases[index]);
}

static void add_network_time(json_t *run, const struct conductor *conductor)
{
    const struct message_totals *totals = &conductor->log.jobs[0];
    time_ps time = totals->last_end - totals->first_start;

    json_object_set_new(run, "network_us",
                        conductor->phases[0].ended
                            ? json_us(time - time_min(conductor->setup->recorded_gaps_ps, time))
                            : json_null());
}

static void add_packets(json_t *run, const struct ledger *ledger,
                        const struct fabric_totals *totals)
{
    uint64_t dropped = 0;

    for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++)
        dropped += totals->switches.drops[reason];
    json_object_set_new(run, "packets",
                        json_pack("{so so so so so so so}", "sent", json_count(ledger->sent),
                                  "delivered", json_count(ledger->delivered), "dropped",
                                  json_count(dropped), "ecn_marked", json_count(totals->ecn_marked),
                                  "reordered", json_count(ledger->reordered), "retransmitted",
                                  json_count(ledger->retransmitted), "data_hops",
                                  json_count(totals->switches.data_hops)));
    json_object_set_new(json_object_get(run, "packets"), "trimmed",
                        json_count(totals->switches.trimmed));
    json_object_set_new(json_object_get(run, "packets"), "detoured",
                        json_count(totals->switches.detours));
    json_object_set_new(json_object_get(run, "packets"), "timeouts", json_count(ledger->timeouts));
    json_object_set_new(run, "paused_us", json_real(totals->paused_us));
    json_object_set_new(run, "drops", drops_to_json(totals->switches.drops));
    json_object_set_new(run, "peak_queue_bytes", json_count(totals->peak_queue_bytes));
    json_object_set_new(run, "pause_frames", json_count(totals->pause_frames));
    json_object_set_new(run, "cnps", json_count(ledger->cnps));
}

static void add_routing(json_t *run, const struct run_setup *setup,
                        const struct fabric_totals *totals)
{
    double mean = totals->mean_uplink_bytes;

    json_object_set_new(run, "path_choices", json_count(totals->switches.path_choices));
    json_object_set_new(run, "policy_counters",
                        policy_counters_to_json(totals->switches.policy, setup->tables[0]->policy));
    json_object_set_new(run, "uplinks",
                        json_pack("{so so sf}", "count", json_count(totals->uplinks), "idle",
                                  json_count(totals->idle_uplinks), "imbalance",
                                  mean > 0 ? totals->busiest_uplink_bytes / mean : 1));
}

static void warn_of_lossless_drops(struct warnings *warnings, const struct topology *topology,
                                   const struct fabric_totals *totals)
{
    for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++)
        if (totals->switches.lossless_drops[reason])
            warnings_add(warnings,
                         "%s packets of a lossless class were dropped (%s), at %s for one, "
                         "because %s",
                         format_count(totals->switches.lossless_drops[reason]).text,
                         drop_descriptions[reason].name,
                         topology->nodes[totals->first_lossless_drop[reason]].name,
                         drop_descriptions[reason].cause);
}

static void warn_of_flowlet_overflows(struct warnings *warnings, const struct scenario *scenario,
                                      const struct fabric_totals *totals)
{
    if (policy_granularity(scenario->routing.policy) == PER_FLOWLET &&
        totals->switches.policy[FLOWLET_OVERFLOWS] > 0)
        warnings_add(
            warnings,
            "policy %s hashed %s of its %s choices as ECMP does, because the flowlet table "
            "had no room; routing.flowlet_entries is %u",
            scenario->routing.policy, format_count(totals->switches.policy[FLOWLET_OVERFLOWS]).text,
            format_count(totals->switches.path_choices).text, scenario->routing.flowlet_entries);
}

static json_t *warnings_json(struct conductor *conductor, const struct fabric_totals *totals,
                             const char *cycle)
{
    struct warnings warnings = {0};

    warnings_add_all(&warnings, &conductor->setup->warnings);
    warn_of_lossless_drops(&warnings, conductor->setup->topology, totals);
    warn_of_flowlet_overflows(&warnings, conductor->setup->request->scenario, totals);
    if (cycle)
        warnings_add(&warnings, "%s: %s", deadlock_title(conductor->setup->request->scenario),
                     cycle);
    if (conductor->status == RUN_STALLED)
        whole_describe_waits(&conductor->whole, &warnings, MAX_WAITS_NAMED);

    json_t *list = json_warnings(&warnings);

    warnings_free(&warnings);
    return list;
}

static json_t *make_run(struct conductor *conductor, const struct fabric_totals *totals)
{
    static const char *const statuses[] = {
        [RUN_COMPLETED] = "completed",
        [RUN_STALLED] = "stalled",
        [RUN_TIME_LIMIT] = "time_limit",
        [RUN_INTERRUPTED] = "interrupted",
    };
    const struct run_setup *setup = conductor->setup;
    const struct run_request *request = setup->request;
    const struct ledger *ledger = &conductor->whole.ledger;
    bool frames = request_plays_frames(request);
    char *cycle = conductor->status == RUN_STALLED ? deadlock_cycle(setup->topology, totals) : NULL;
    json_t *run =
        json_pack("{ss so ss ss so so}", "policy", request->scenario->routing.policy, "seed",
                  json_count(request->seed), "clock", request->live ? "live" : "virtual", "status",
                  cycle ? "deadlocked" : statuses[conductor->status], "completion_us",
                  json_us(completion_time(conductor)), "ideal_us", json_us(ideal_time(conductor)));

    if (frames && !request->replay.topspeed)
        json_object_set_new(
            run, "recorded_us",
            json_us((time_ps)frame_host_span_ps(request->recording, &request->replay)));
    else if (work_last_flow_start(setup) > ledger->first_send)
        json_object_set_new(run, "recorded_us",
                            json_us(work_last_flow_start(setup) - ledger->first_send));
    json_object_set_new(run, "work", work_describe(setup));
    if (request_plays_messages(request))
        add_network_time(run, conductor);
    if (conductor->status == RUN_COMPLETED)
        scale_back_times(run, conductor);
    add_packets(run, ledger, totals);
    add_routing(run, setup, totals);
    add_work(run, conductor);
    json_object_set_new(run, "locality", locality_to_json(&conductor->log.locality));
    json_object_set_new(run, "events", event_log_to_json(&conductor->events));
    json_object_set_new(run, "warnings", warnings_json(conductor, totals, cycle));
    free(cycle);
    return run;
}

static void explain(json_t *run, const struct conductor *conductor,
                    const struct fabric_totals *totals)
{
    time_ps duration = completion_time(conductor);

    json_object_set_new(run, "findings",
                        findings_build(conductor, totals, duration, ideal_time(conductor)));
    if (conductor->setup->request->folder)
        json_object_set_new(run, "picture", picture_build(conductor, totals));
}

json_t *outcome_build(struct conductor *conductor, struct error *error)
{
    struct fabric_totals totals = {0};
    json_t *run = NULL;

    if (conductor_finish(conductor, error) && links_survey(conductor, &totals, error))
        run = make_run(conductor, &totals);
    if (run)
        explain(run, conductor, &totals);
    fabric_totals_free(&totals);
    if (whole_check(&conductor->whole, error))
        return run;
    json_decref(run);
    return NULL;
}
