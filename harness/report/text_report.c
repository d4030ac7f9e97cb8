#include "report/text_report.h"

#include <math.h>
#include <string.h>

#include "base/units.h"
#include "report/notes.h"
#include "report/result.h"
#include "report/table.h"

/* Below this a change is printed as none, rather than as "-0.0%". */
#define SMALLEST_SHARE 1e-9

static struct quantity time_of(double time_us)
{
    return format_time(llround(time_us * (double)PS_PER_US));
}

static struct quantity mean_time(struct sample sample)
{
    return sample.count ? time_of(sample.mean) : (struct quantity){"-"};
}

/* A mean that is not whole is rounded up, so that one drop in ten runs is not shown as none. */
static struct quantity mean_count(const struct series *series, const char *path)
{
    return format_count((uint64_t)ceil(series_sample(series, path).mean));
}

static struct quantity change_of(double share)
{
    struct quantity change;

    share = fabs(share) < SMALLEST_SHARE ? 0 : share;
    snprintf(change.text, sizeof(change.text), "%+.*f%%", fabs(share) < 0.01 ? 2 : 1, share * 100);
    return change;
}

static struct quantity ratio_of(double value, double reference)
{
    struct quantity ratio = {"-"};

    if (value > 0 && reference > 0)
        snprintf(ratio.text, sizeof(ratio.text), "%.2fx", value / reference);
    return ratio;
}

/* Whether any entry of one of the result's lists has the field. */
static bool any_has(const json_t *result, const char *list, const char *path)
{
    const json_t *entries = result_field(result, list);

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *value = result_field(json_array_get(entries, i), path);

        if (value && !json_is_null(value))
            return true;
    }
    return false;
}

/* Starts a row with the policy and each swept value, under its key less the section. */
static void start_row(struct table *table, const struct series *series)
{
    json_t *settings = result_field(series->summary, "settings");

    table_row(table);
    table_text(table, "policy", "%s", result_text(series->summary, "policy"));
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at);
        const char *dot = strchr(key, '.');
        char *value = setting_text(json_object_iter_value(at));

        table_text(table, dot && strncmp(key, "workload", 8) != 0 ? dot + 1 : key, "%s", value);
        free(value);
    }
}

static void add_time(struct table *table, const json_t *result, const struct series *series)
{
    struct sample time = series_completed_sample(series, "completion_us");
    bool seeded = any_has(result, "summary", "completion_us.stdev");

    table_figure(table, seeded ? "mean time" : "time", "%s", mean_time(time).text);
    if (!seeded)
        return;
    if (time.count > 1 && time.mean > 0)
        table_figure(table, "spread", "%.1f%%", 100 * sample_deviation(&time) / time.mean);
    else
        table_figure(table, "spread", "-");
    table_figure(table, "worst", "%s", time.count ? time_of(time.max).text : "-");
}

static void add_baseline(struct table *table, const json_t *summary)
{
    const json_t *versus = result_field(summary, "versus_baseline");

    table_figure(table, "vs baseline", "%s",
                 versus ? change_of(result_number(versus, "slower_by")).text : "-");
    if (json_is_true(result_field(versus, "regressed")))
        table_colour(table, "red");
}

static void add_verdict(struct table *table, const char *heading, const struct series *series)
{
    const char *verdict = result_text(series->summary, "versus_fastest.verdict");
    const char *status = result_text(series->summary, "status");
    size_t unfinished = series->count - (size_t)result_number(series->summary, "completed");

    if (unfinished) {
        if (series->count > 1)
            table_text(table, heading, "%s (%zu of %zu)", status, unfinished, series->count);
        else
            table_text(table, heading, "%s", status);
        table_colour(table, "red");
    } else if (!*verdict || strcmp(verdict, "fastest") == 0 || strcmp(verdict, "tie") == 0) {
        table_text(table, heading, "%s", *verdict ? verdict : status);
        table_colour(table, "green");
    } else {
        table_text(table, heading, "%s%s",
                   change_of(result_number(series->summary, "versus_fastest.slower_by")).text,
                   strcmp(verdict, "noise") == 0 ? " (within noise)" : "");
    }
}

static void add_comparison_row(struct table *table, const json_t *result,
                               const struct series *series)
{
    const json_t *summary = series->summary;
    double tail_us = result_number(summary, "message_p99_us.mean");

    start_row(table, series);
    add_time(table, result, series);
    if (any_has(result, "summary", "message_p99_us"))
        table_figure(table, "p99 message", "%s", tail_us > 0 ? time_of(tail_us).text : "-");
    table_figure(table, "vs ideal", "%s", ratio_of(result_number(summary, "over_ideal"), 1).text);
    if (any_has(result, "summary", "versus_baseline"))
        add_baseline(table, summary);
    add_verdict(table, any_has(result, "summary", "versus_fastest") ? "vs fastest" : "status",
                series);
}

static void add_uplinks(struct table *table, const struct series *series)
{
    double count = series_sample(series, "uplinks.count").mean;
    double used = count - series_sample(series, "uplinks.idle").mean;

    table_figure(table, "uplinks used", "%.0f/%.0f", used, count);
    table_figure(table, "imbalance", "%s",
                 ratio_of(used > 0 ? series_sample(series, "uplinks.imbalance").mean : 0, 1).text);
}

static bool has_uplinks(const json_t *result)
{
    for (size_t i = 0; i < result_series_count(result); i++) {
        struct series series = result_series(result, i);

        if (series_sample(&series, "uplinks.count").max > 0)
            return true;
    }
    return false;
}

static void add_fabric_row(struct table *table, const json_t *result, const struct series *series)
{
    start_row(table, series);
    table_figure(table, "drops", "%s", mean_count(series, "packets.dropped").text);
    if (series_sample(series, "packets.dropped").max > 0)
        table_colour(table, "red");
    table_figure(table, "marks", "%s", mean_count(series, "packets.ecn_marked").text);
    table_figure(table, "pauses", "%s", mean_count(series, "pause_frames").text);
    table_figure(table, "reordered", "%s", mean_count(series, "packets.reordered").text);
    table_figure(table, "peak queue", "%s",
                 format_size((uint64_t)series_sample(series, "peak_queue_bytes").mean).text);
    if (has_uplinks(result))
        add_uplinks(table, series);
}

/* Writes "12 queue_full, 3 no_route" for the names that the object has in any of the runs. */
static void list_counters(FILE *out, const struct series *series, const char *object,
                          const char *prefix, bool zeros_too)
{
    json_t *names = json_object();

    for (size_t i = 0; i < series->count; i++)
        json_object_update(names, result_field(series_run(series, i), object));
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at);
        double total = 0;

        for (size_t i = 0; i < series->count; i++)
            total += json_number_value(
                json_object_get(result_field(series_run(series, i), object), name));
        if (total > 0 || zeros_too)
            fprintf(out, "%s%s %s%s", ftell(out) ? ", " : "",
                    format_count((uint64_t)ceil(total / (double)series->count)).text, prefix, name);
    }
    json_decref(names);
}

static void add_counters_row(struct table *table, const json_t *result, const struct series *series)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = memory_checked(open_memstream(&text, &length));

    (void)result;
    if (series_sample(series, "packets.retransmitted").max > 0)
        fprintf(out, "%s retransmitted", mean_count(series, "packets.retransmitted").text);
    list_counters(out, series, "drops", "dropped for ", false);
    list_counters(out, series, "policy_counters", "", true);
    fclose(out);
    if (length) {
        start_row(table, series);
        table_text(table, "also counted", "%s", text);
    }
    free(text);
}

/* A field of the runs' `list[index]`, over the runs that completed. */
static struct sample entry_sample(const struct series *series, const char *list, size_t index,
                                  const char *field)
{
    char path[80];

    snprintf(path, sizeof(path), "%s.%zu.%s", list, index, field);
    return series_completed_sample(series, path);
}

/* A list of the first run that completed, or NULL. */
static const json_t *completed_list(const struct series *series, const char *list)
{
    for (size_t i = 0; i < series->count; i++)
        if (run_is_completed(series_run(series, i)))
            return result_field(series_run(series, i), list);
    return NULL;
}

static void add_workload_rows(struct table *table, const json_t *result,
                              const struct series *series)
{
    const json_t *workloads = completed_list(series, "workloads");

    for (size_t i = 0; any_has(result, "runs", "workloads.1") && i < json_array_size(workloads);
         i++) {
        const json_t *entry = json_array_get(workloads, i);
        struct sample time = entry_sample(series, "workloads", i, "time_us");

        start_row(table, series);
        table_text(table, "workload", "%s", result_text(entry, "name"));
        table_figure(table, "time", "%s",
                     json_is_true(result_field(entry, "background")) ? "background"
                                                                     : mean_time(time).text);
        table_figure(
            table, "vs ideal", "%s",
            ratio_of(time.mean, entry_sample(series, "workloads", i, "ideal_us").mean).text);
        table_figure(
            table, "messages", "%s",
            format_count((uint64_t)entry_sample(series, "workloads", i, "messages").mean).text);
        table_figure(table, "mean message", "%s",
                     mean_time(entry_sample(series, "workloads", i, "message_time_us.mean")).text);
        table_figure(table, "p99 message", "%s",
                     mean_time(entry_sample(series, "workloads", i, "message_time_us.p99")).text);
    }
}

/* The columns and units of nccl-tests. Over several seeds, bandwidths are those of the mean time.
 */
static void add_collective_rows(struct table *table, const json_t *result,
                                const struct series *series)
{
    const json_t *collectives = completed_list(series, "collectives");

    (void)result;
    for (size_t i = 0; i < json_array_size(collectives); i++) {
        const json_t *entry = json_array_get(collectives, i);
        double time_us = entry_sample(series, "collectives", i, "time_us").mean;
        double scale = time_us > 0 ? result_number(entry, "time_us") / time_us : 0;

        start_row(table, series);
        table_text(table, "collective", "%s (%s)", result_text(entry, "name"),
                   result_text(entry, "algorithm"));
        table_figure(table, "ranks", "%.0f", result_number(entry, "ranks"));
        table_figure(table, "size (B)", "%.0f", result_number(entry, "size_bytes"));
        table_figure(table, "time (us)", "%.2f", time_us);
        table_figure(table, "algbw (GB/s)", "%.2f", scale * result_number(entry, "algbw_GBps"));
        table_figure(table, "busbw (GB/s)", "%.2f", scale * result_number(entry, "busbw_GBps"));
    }
}

/* Each table, as what adds a combination's rows to it. */
static void (*const tables[])(struct table *, const json_t *, const struct series *) = {
    add_comparison_row, add_workload_rows, add_collective_rows, add_fabric_row, add_counters_row,
};

void text_report_print(const json_t *result, FILE *out)
{
    for (size_t kind = 0; kind < COUNT_OF(tables); kind++) {
        struct table *table = table_new(out);

        for (size_t i = 0; i < result_series_count(result); i++) {
            struct series series = result_series(result, i);

            tables[kind](table, result, &series);
        }
        table_finish(table);
    }
    notes_print(result, out);
}
