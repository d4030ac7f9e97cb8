#include "run/findings/findings.h"

#include <math.h>
#include <stdarg.h>

#include "base/json.h"
#include "run/findings/inquiry.h"

#define VICTIM_SLOWDOWN 1.5
#define EVENTS_NAMED 3
/* Recorded waits that take more than this share of a job hide what the fabric does. */
#define MOSTLY_GAPS 0.5

void inquiry_add(struct inquiry *inquiry, const char *kind, uint32_t port, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    json_t *finding = json_pack("{ss so}", "kind", kind, "text", json_vsprintf(format, arguments));

    va_end(arguments);
    if (port != NO_PORT)
        json_object_set_new(
            finding, "link",
            json_pack("[ss]", inquiry_near_end(inquiry, port), inquiry_far_end(inquiry, port)));
    json_array_append_new(inquiry->findings, finding);
}

int64_t inquiry_counter(const struct inquiry *inquiry, const char *name)
{
    const struct railfab_policy *policy = inquiry->conductor->setup->tables[0]->policy;

    for (size_t i = 0; i < RAILFAB_MAX_COUNTERS && policy->counters[i]; i++)
        if (strcmp(policy->counters[i], name) == 0)
            return (int64_t)inquiry->totals->switches.policy[i];
    return -1;
}

/* A run can end on time while a shorter workload beside the longest is held up. */
static bool inquire_victim(struct inquiry *inquiry)
{
    const struct run_setup *setup = inquiry->conductor->setup;
    const char *victim = NULL;
    double worst = VICTIM_SLOWDOWN;

    for (size_t job = 0; job < setup->workload.jobs.count; job++) {
        const struct message_totals *totals = &inquiry->conductor->log.jobs[job];
        double ratio = (double)(totals->last_end - totals->first_start) /
                       (double)time_max(setup->ideals[job].time_ps, 1);

        if (!setup->workload.jobs.items[job]->background && ratio > worst) {
            worst = ratio;
            victim = setup->workload.jobs.items[job]->name;
        }
    }
    if (victim)
        inquiry_add(inquiry, "slow_workload", NO_PORT,
                    "But the workload %s took %.1f times its own ideal.", victim, worst);
    return victim;
}

static void inquire_flowlets(struct inquiry *inquiry)
{
    struct quantity gap = format_time(inquiry->scenario->routing.flowlet_gap_ps);

    /* A sender that changes its source port moves without the policy, which sees a new flow. */
    if (inquiry_counter(inquiry, "flowlets") <= 0 ||
        inquiry_counter(inquiry, "flowlet_moves") != 0 ||
        inquiry->conductor->whole.ledger.changed_source_port)
        return;
    if (inquiry_counter(inquiry, "flowlet_gaps") == 0 ||
        inquiry->scenario->routing.flowlet_gap_ps > inquiry->duration)
        inquiry_add(inquiry, "no_flowlet_gap", NO_PORT,
                    "Flowlet routing never saw a gap of %s, so each flow kept its first path.",
                    gap.text);
    else
        inquiry_add(inquiry, "no_flowlet_move", NO_PORT,
                    "Flowlet routing moved no flow off its first path, which it can do only after "
                    "a gap of %s.",
                    gap.text);
}

static void inquire_events(struct inquiry *inquiry)
{
    json_t *events = event_log_to_json(&inquiry->conductor->events);

    for (size_t i = 0, named = 0; i < json_array_size(events) && named < EVENTS_NAMED; i++) {
        const json_t *event = json_array_get(events, i);
        double left = json_number_in(event, "bandwidth_left");
        char *share = left < 1
                          ? text_format(", which leaves %.3g%% of the bandwidth there", 100 * left)
                          : text_copy("");

        if (json_flag_in(event, "happened"))
            inquiry_add(inquiry, "event", NO_PORT, "At %s, %s%s.%s",
                        format_time(inquiry->scenario->events.items[i].at_ps).text,
                        json_text_in(event, "what"), share,
                        named++ ? "" : " The ideal is that of a fabric with no faults.");
        free(share);
    }
    json_decref(events);
}

static void inquire_recorded_gaps(struct inquiry *inquiry)
{
    time_ps gaps_ps = inquiry->conductor->setup->recorded_gaps_ps;

    if (gaps_ps == 0 || !inquiry->conductor->phases[0].ended)
        return;

    const struct message_totals *totals = &inquiry->conductor->log.jobs[0];
    time_ps job_ps = time_max(totals->last_end - totals->first_start, gaps_ps);
    double share = (double)gaps_ps / (double)job_ps;

    inquiry_add(inquiry, "recorded_gaps", NO_PORT,
                "The hosts' recorded waits are %.1f%% of the replayed job's %s, and the network "
                "adds %s.%s",
                floor(1000 * share) / 10, format_time(job_ps).text,
                format_time(job_ps - gaps_ps).text,
                share > MOSTLY_GAPS ? " To time the communication alone, use --gaps 0." : "");
    json_object_set_new(json_array_get(inquiry->findings, json_array_size(inquiry->findings) - 1),
                        "share", json_real(share));
}

/* Findings are of what was run, while the run's own time is scaled back. */
static const char *name_of_run(const struct workload *workload)
{
    for (size_t i = 0; i < workload->jobs.count; i++)
        if (workload->jobs.items[i]->shrink > 1)
            return "The shrunk run";
    return "The run";
}

/* Recorded frames are not sent again, so losing them is no way to be on time. */
static bool lost_frames(const struct inquiry *inquiry)
{
    uint64_t dropped = 0;

    for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++)
        dropped += inquiry->totals->switches.drops[reason];
    return dropped > 0 && request_plays_frames(inquiry->conductor->setup->request);
}

/* True when the run came near it. */
static bool inquire_ideal(struct inquiry *inquiry)
{
    if (inquiry->conductor->status != RUN_COMPLETED || inquiry->ideal <= 0 || lost_frames(inquiry))
        return false;

    double ratio = (double)inquiry->duration / (double)inquiry->ideal;
    const char *run = name_of_run(&inquiry->conductor->setup->workload);

    if (ratio <= NEAR_IDEAL)
        inquiry_add(inquiry, "near_ideal", NO_PORT, "%s came within %.0f%% of its ideal time, %s.",
                    run, fmax(1, ceil(100 * (ratio - 1))), format_time(inquiry->ideal).text);
    else
        inquiry_add(inquiry, "over_ideal", NO_PORT, "%s took %s, %.2f times its ideal of %s.", run,
                    format_time(inquiry->duration).text, ratio, format_time(inquiry->ideal).text);
    return ratio <= NEAR_IDEAL;
}

json_t *findings_build(const struct conductor *conductor, const struct fabric_totals *totals,
                       time_ps duration, time_ps ideal)
{
    struct inquiry inquiry = {
        .conductor = conductor,
        .topology = conductor->setup->topology,
        .scenario = conductor->setup->request->scenario,
        .totals = totals,
        .duration = duration,
        .ideal = ideal,
        .findings = json_array(),
    };

    inquire_recorded_gaps(&inquiry);
    inquire_scale_up(&inquiry);
    inquire_rails(&inquiry);
    if (inquire_ideal(&inquiry)) {
        if (inquire_victim(&inquiry))
            inquire_pauses(&inquiry);
        inquire_timeouts(&inquiry);
        return inquiry.findings;
    }
    inquire_events(&inquiry);
    inquire_timeouts(&inquiry);
    inquire_last_messages(&inquiry);
    inquire_busiest_link(&inquiry);
    inquire_placement(&inquiry);
    inquire_pauses(&inquiry);
    inquire_rate_cuts(&inquiry);
    inquire_losses(&inquiry);
    inquire_flowlets(&inquiry);
    return inquiry.findings;
}
