#include "report/notes.h"

#include <string.h>

#include "report/rows.h"
#include "report/summary.h"

/* A replay is paced by its recording when the fabric adds less than this to the recorded span. */
#define PACED_WITHIN 1.05

static struct series all_runs(const json_t *result)
{
    const json_t *runs = result_field(result, "runs");

    return (struct series){.runs = runs, .count = json_array_size(runs)};
}

static bool any_verdict_is(const json_t *result, const char *verdict)
{
    for (size_t i = 0; i < result_series_count(result); i++)
        if (!strcmp(result_text(result_series(result, i).summary, "versus_fastest.verdict"),
                    verdict))
            return true;
    return false;
}

static bool had_no_choice(const struct series *runs)
{
    struct sample choices = series_completed_sample(runs, "path_choices");

    return choices.count > 1 && choices.max == 0;
}

static bool is_paced_by_recording(const struct series *runs)
{
    struct sample recorded = series_completed_sample(runs, "recorded_us");

    return recorded.count &&
           series_completed_sample(runs, "completion_us").max <= recorded.min * PACED_WITHIN;
}

static void note_ties(const json_t *result, struct warnings *notes)
{
    struct series runs = all_runs(result);
    bool policies = summary_has_several_policies(result);

    if (policies && had_no_choice(&runs))
        warnings_add(notes, "The policies tie because no traffic had a choice of path. Put the "
                            "hosts on different leaves (in a replay, --placement spread), with "
                            "more than one way between them.");
    if (is_paced_by_recording(&runs))
        warnings_add(notes,
                     "%s recorded times set the pace, not the fabric. To load the fabric, add "
                     "--topspeed, a larger --multiplier, or --mode messages.",
                     policies ? "The policies tie because the" : "The");
}

static void note_noise(const json_t *result, struct warnings *notes)
{
    struct series runs = all_runs(result);

    if (any_verdict_is(result, "noise"))
        warnings_add(notes,
                     "Where a row is within the noise, a t-test paired by seed cannot tell its "
                     "difference from chance at 95%% confidence. More --seeds may settle it.");
    if (any_verdict_is(result, "untested") && !is_paced_by_recording(&runs))
        warnings_add(notes, "One seed cannot tell a real difference from a lucky hash. Add "
                            "--seeds 5 to see the spread.");
}

static void note_lost_frames(const json_t *result, struct warnings *notes)
{
    struct series runs = all_runs(result);

    if (series_sample(&runs, "packets.dropped").max > 0 &&
        !result_any_has(result, "runs", "workloads.0"))
        warnings_add(notes, "Dropped frames are not sent again, so a run that lost some can look "
                            "fast. With --mode messages the hosts recover them.");
}

static void note_lateness(const json_t *result, struct warnings *notes)
{
    struct series runs = all_runs(result);
    struct sample late = series_sample(&runs, "cost.max_late_us");

    if (late.count)
        warnings_add(notes,
                     "On the wall clock the fabric ran up to %s late. A larger --slowdown "
                     "makes that matter less.",
                     late.max > 0 ? cell_time(late.max).text : "0 us");
}

/* The tables give an unfinished run no time, so this says how far the first of them got. */
static void note_unfinished(const json_t *result, struct warnings *notes)
{
    struct series runs = all_runs(result);
    size_t index = 0;

    while (index < runs.count && run_is_completed(series_run(&runs, index)))
        index++;
    if (index == runs.count)
        return;

    const json_t *run = series_run(&runs, index);
    char *label = combination_label(run);
    bool has_messages = result_number(run, "messages.count") > 0;

    warnings_add(
        notes, "Run %zu (%s) did not complete: %s of %s %s.", index + 1, label,
        cell_count(result_number(run, has_messages ? "messages.completed" : "packets.delivered"))
            .text,
        cell_count(result_number(run, has_messages ? "messages.count" : "packets.sent")).text,
        has_messages ? "messages were done" : "frames sent were delivered");
    free(label);
}

static void note_regressions(const json_t *result, struct warnings *notes)
{
    for (size_t i = 0; i < result_series_count(result); i++) {
        const json_t *summary = result_series(result, i).summary;
        const json_t *versus = result_field(summary, "versus_baseline");
        char *label = combination_label(summary);

        if (json_is_true(result_field(versus, "regressed")))
            warnings_add(
                notes, "Regression: %s is %.2f%% slower than the baseline; %g%% is allowed.", label,
                100 * result_number(versus, "slower_by"), 100 * result_number(versus, "tolerance"));
        free(label);
    }
}

static void note_shrinking(const json_t *result, struct warnings *notes)
{
    struct series runs = all_runs(result);

    for (size_t i = 0; i < runs.count; i++) {
        const json_t *jobs = result_field(series_run(&runs, i), "training");

        for (size_t job = 0; job < json_array_size(jobs); job++)
            if (result_number(json_array_get(jobs, job), "shrink") > 1)
                warnings_add(
                    notes,
                    "The training job was shrunk. Its own figures and the run's time are scaled "
                    "back to the full step. All others are of the smaller one that was run.");
    }
}

/* The default batch follows the layout, so a sweep of layouts easily sweeps the work too. */
static void note_unequal_steps(const json_t *result, struct warnings *notes)
{
    struct series runs = all_runs(result);

    for (size_t i = 1; i < runs.count; i++) {
        double batch = result_number(series_run(&runs, i), "training.0.global_batch");
        double before = result_number(series_run(&runs, i - 1), "training.0.global_batch");

        if (batch > 0 && before > 0 && batch != before)
            warnings_add(notes,
                         "These steps have different batches, so the shortest need not train "
                         "fastest. Compare their tokens/s, or give them one global_batch.");
    }
}

void notes_collect(const json_t *result, struct warnings *notes)
{
    note_placements(result, notes);
    note_unfinished(result, notes);
    note_ties(result, notes);
    note_noise(result, notes);
    note_lost_frames(result, notes);
    note_lateness(result, notes);
    note_shrinking(result, notes);
    note_unequal_steps(result, notes);
    note_regressions(result, notes);
}
