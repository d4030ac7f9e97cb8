/* The table that says which combination is fastest, and how sure that is. */
#include <math.h>
#include <string.h>

#include "report/rows.h"

/* Below this a change is printed as none, rather than as "-0.0%". */
#define SMALLEST_SHARE 1e-9

static struct quantity change_of(double share)
{
    struct quantity change;

    share = fabs(share) < SMALLEST_SHARE ? 0 : share;
    snprintf(change.text, sizeof(change.text), "%+.*f%%", fabs(share) < 0.01 ? 2 : 1, share * 100);
    return change;
}

static void add_time(struct table *table, const json_t *result, const struct series *series)
{
    struct sample time = series_completed_sample(series, "completion_us");
    bool seeded = result_any_has(result, "summary", "completion_us.stdev");

    table_figure(table, seeded ? "mean time" : "time", "%s", cell_time(time.mean).text);
    if (!seeded)
        return;
    if (time.count > 1 && time.mean > 0)
        table_figure(table, "spread", "%.1f%%", 100 * sample_deviation(&time) / time.mean);
    else
        table_figure(table, "spread", "-");
    table_figure(table, "worst", "%s", cell_time(time.max).text);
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

void add_comparison_row(struct table *table, const json_t *result, const struct series *series)
{
    const json_t *summary = series->summary;
    double tail_us = result_number(summary, "message_p99_us.mean");

    row_start(table, series);
    add_time(table, result, series);
    if (result_any_has(result, "summary", "network_us"))
        table_figure(table, "network", "%s",
                     cell_time(result_number(summary, "network_us.mean")).text);
    if (result_any_has(result, "summary", "message_p99_us"))
        table_figure(table, "p99 message", "%s", cell_time(tail_us).text);
    table_figure(table, "vs ideal", "%s", cell_ratio(result_number(summary, "over_ideal"), 1).text);
    if (result_any_has(result, "summary", "versus_baseline"))
        add_baseline(table, summary);
    add_verdict(table,
                result_any_has(result, "summary", "versus_fastest") ? "vs fastest" : "status",
                series);
}
