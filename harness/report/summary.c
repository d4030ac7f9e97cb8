#include "report/summary.h"

#include <math.h>
#include <string.h>

#include "report/result.h"

static void add_entries(json_t *result)
{
    const json_t *runs = result_field(result, "runs");

    for (size_t first = 0, end = 0; first < json_array_size(runs); first = end) {
        const json_t *run = json_array_get(runs, first);

        end = first + 1;
        while (same_combination(run, json_array_get(runs, end)))
            end++;
        json_array_append_new(result_field(result, "summary"),
                              json_pack("{sO sO sI sI}", "policy", result_field(run, "policy"),
                                        "settings", result_field(run, "settings"), "first_run",
                                        (json_int_t)first + 1, "seeds", (json_int_t)(end - first)));
    }
}

static json_t *sample_to_json(struct sample sample)
{
    if (sample.count == 0)
        return json_null();
    return json_pack("{sf so sf sf}", "mean", sample.mean, "stdev",
                     sample.count > 1 ? json_real(sample_deviation(&sample)) : json_null(), "min",
                     sample.min, "max", sample.max);
}

/* That of the first run that did not complete. */
static const char *status_of(const struct series *series)
{
    for (size_t i = 0; i < series->count; i++)
        if (!run_is_completed(series_run(series, i)))
            return result_text(series_run(series, i), "status");
    return "completed";
}

static void describe(const struct series *series)
{
    struct sample time = series_completed_sample(series, "completion_us");
    struct sample ideal = series_completed_sample(series, "ideal_us");
    struct sample tail = series_completed_sample(series, "messages.time_us.p99");

    json_object_update_new(
        series->summary,
        json_pack("{sI ss so so so so}", "completed", (json_int_t)time.count, "status",
                  status_of(series), "completion_us", sample_to_json(time), "message_p99_us",
                  tail.max > 0 ? sample_to_json(tail) : json_null(), "ideal_us",
                  ideal.mean > 0 ? json_real(ideal.mean) : json_null(), "over_ideal",
                  ideal.mean > 0 ? json_real(time.mean / ideal.mean) : json_null()));
    if (result_field(series_run(series, 0), "network_us"))
        json_object_set_new(series->summary, "network_us",
                            sample_to_json(series_completed_sample(series, "network_us")));
}

bool summary_has_several_policies(const json_t *result)
{
    const json_t *summary = result_field(result, "summary");
    const json_t *last = json_array_get(summary, json_array_size(summary) - 1);

    /* Fabrics that each bring their own policy are compared as fabrics. */
    bool has_fabrics = result_field(last, "settings.fabric");

    for (size_t i = 0; i < json_array_size(summary); i++) {
        const json_t *entry = json_array_get(summary, i);

        if (strcmp(result_text(entry, "policy"), result_text(last, "policy")) != 0 &&
            (!has_fabrics || json_equal(result_field(entry, "settings.fabric"),
                                        result_field(last, "settings.fabric"))))
            return true;
    }
    return false;
}

/* The mean of the seeds that got through would flatter a combination that stalls on others. */
static bool can_be_ranked(const json_t *entry)
{
    const char *status = result_text(entry, "status");

    return result_number(entry, "completion_us.mean") > 0 &&
           (strcmp(status, "completed") == 0 || strcmp(status, "interrupted") == 0);
}

struct race {
    size_t rivals;
    size_t winners; /* that share the least mean time */
    struct series fastest;
};

/* Policies race each other at equal settings; with one policy, the settings race. */
static struct race race_of(const json_t *result, const json_t *entry, bool by_policy)
{
    struct race race = {0};
    double least_us = INFINITY;

    for (size_t i = 0; i < result_series_count(result); i++) {
        struct series other = result_series(result, i);
        double time_us = result_number(other.summary, "completion_us.mean");

        if (!can_be_ranked(other.summary) ||
            (by_policy &&
             !json_equal(result_field(other.summary, "settings"), result_field(entry, "settings"))))
            continue;
        if (time_us < least_us)
            race = (struct race){.rivals = race.rivals, .fastest = other};
        least_us = fmin(least_us, time_us);
        race.winners += time_us == least_us;
        race.rivals++;
    }
    return race;
}

static const char *verdict_on(const struct sample *differences)
{
    if (differences->min == 0 && differences->max == 0)
        return "tie";
    if (differences->count < 2)
        return "untested";
    return sample_p_value(differences) < NOISE_P_VALUE ? "significant" : "noise";
}

static void compare(const struct series *series, const struct race *race)
{
    struct pairing pairing = series_pair(series, &race->fastest);
    bool itself = series->first == race->fastest.first && race->winners == 1;

    if (pairing.reference.mean <= 0)
        return;
    json_object_set_new(series->summary, "versus_fastest",
                        json_pack("{sf so ss}", "slower_by",
                                  pairing.differences.mean / pairing.reference.mean, "p_value",
                                  !itself && pairing.differences.count > 1
                                      ? json_real(sample_p_value(&pairing.differences))
                                      : json_null(),
                                  "verdict",
                                  itself ? "fastest" : verdict_on(&pairing.differences)));
}

void summary_fill(json_t *result)
{
    add_entries(result);
    for (size_t i = 0; i < result_series_count(result); i++) {
        struct series series = result_series(result, i);

        describe(&series);
    }

    bool by_policy = summary_has_several_policies(result);

    for (size_t i = 0; i < result_series_count(result); i++) {
        struct series series = result_series(result, i);
        struct race race = race_of(result, series.summary, by_policy);

        if (can_be_ranked(series.summary) && race.rivals > 1)
            compare(&series, &race);
    }
}
