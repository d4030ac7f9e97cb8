#include "report/baseline.h"

#include <sys/stat.h>

#include "report/result.h"

/* A time changes by less than this on its way through a file. */
#define ROUNDING 1e-12

static char *result_path(const char *path)
{
    struct stat status;
    bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);

    return text_format("%s%s", path, is_folder ? "/result.json" : "");
}

bool baseline_is_in(const char *path, const char *folder)
{
    char *file = result_path(path);
    char *other = result_path(folder);
    struct stat first;
    struct stat second;
    bool is_same = stat(file, &first) == 0 && stat(other, &second) == 0 &&
                   first.st_dev == second.st_dev && first.st_ino == second.st_ino;

    free(file);
    free(other);
    return is_same;
}

json_t *baseline_load(const char *path, struct error *error)
{
    char *file = result_path(path);
    json_t *baseline = result_load(file, error);

    free(file);
    if (!baseline)
        error_prefix(error, "--baseline: ");
    return baseline;
}

static bool find_earlier(const json_t *baseline, const json_t *combination, struct series *earlier)
{
    size_t count = result_series_count(baseline);

    for (size_t i = 0; i < count; i++) {
        *earlier = result_series(baseline, i);
        if (count == 1 || same_combination(earlier->summary, combination))
            return result_number(earlier->summary, "completion_us.mean") > 0;
    }
    return false;
}

bool baseline_covers(const json_t *baseline, const json_t *combination, struct error *error)
{
    struct series earlier;

    if (find_earlier(baseline, combination, &earlier))
        return true;

    char *label = combination_label(combination);

    error_set(error, ERROR_BAD_INPUT, "--baseline has no completed run of %s to compare with",
              label);
    free(label);
    return false;
}

static void warn_if_unlike(const struct series *series, const struct series *earlier,
                           struct warnings *warnings)
{
    double bytes = result_number(series_run(series, 0), "workloads.0.bytes");
    double earlier_bytes = result_number(series_run(earlier, 0), "workloads.0.bytes");
    bool background = json_is_true(result_field(series_run(series, 0), "workloads.0.background"));

    if (bytes != earlier_bytes && !background)
        warnings_add(warnings, "the baseline's workload moved %.0f bytes, and this one %.0f",
                     earlier_bytes, bytes);
}

/* Like with like: on the seeds that both have, or on the means if they share none. */
static bool compare(const struct series *series, const struct series *earlier, double tolerance,
                    struct warnings *warnings)
{
    struct pairing pairing = series_pair(series, earlier);
    double earlier_us = pairing.reference.mean;
    double change_us = pairing.differences.mean;

    if (earlier_us <= 0) {
        earlier_us = result_number(earlier->summary, "completion_us.mean");
        change_us = result_number(series->summary, "completion_us.mean") - earlier_us;
        warnings_add(warnings, "the baseline used other seeds, so part of any change is chance");
    }

    bool regressed = change_us / earlier_us > tolerance + ROUNDING;

    json_object_set_new(series->summary, "versus_baseline",
                        json_pack("{sf sf sf sb}", "baseline_us", earlier_us, "slower_by",
                                  change_us / earlier_us, "tolerance", tolerance, "regressed",
                                  regressed));
    return regressed;
}

bool baseline_compare(json_t *result, const json_t *baseline, double tolerance,
                      struct warnings *warnings)
{
    bool regressed = false;

    for (size_t i = 0; i < result_series_count(result); i++) {
        struct series series = result_series(result, i);
        struct series earlier;

        if (result_number(series.summary, "completed") == 0 ||
            !find_earlier(baseline, series.summary, &earlier))
            continue;
        warn_if_unlike(&series, &earlier, warnings);
        regressed |= compare(&series, &earlier, tolerance, warnings);
    }
    return regressed;
}
