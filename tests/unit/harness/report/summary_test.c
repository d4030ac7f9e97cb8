#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "report/baseline.h"
#include "report/result.h"

/* A run for each time, with seeds from 1. A time of 0 is a stall. */
static json_t *with_runs(json_t *runs, const char *policy, int mtu, size_t count,
                         const double *times_us)
{
    for (size_t i = 0; i < count; i++)
        json_array_append_new(runs, json_pack("{ss s{si} si ss sf sf}", "policy", policy,
                                              "settings", "mtu", mtu, "seed", (int)i + 1, "status",
                                              times_us[i] > 0 ? "completed" : "stalled",
                                              "completion_us", times_us[i], "ideal_us", 50.0));
    return runs;
}

static json_t *race(size_t count, const double *first_us, const double *second_us)
{
    return result_new(
        with_runs(with_runs(json_array(), "a", 1, count, first_us), "b", 1, count, second_us));
}

static void assert_verdicts(json_t *result, const char *first, const char *second)
{
    assert_string_equal(result_text(result, "summary.0.versus_fastest.verdict"), first);
    assert_string_equal(result_text(result, "summary.1.versus_fastest.verdict"), second);
    json_decref(result);
}

static void p_values_match_the_tables_of_students_t(void **state)
{
    static const double rows[][3] = {
        {1, 12.706, 0.05}, {2, 4.303, 0.05},  {3, 3.182, 0.05},  {4, 4.604, 0.01},
        {9, 2.262, 0.05},  {10, 0.700, 0.50}, {30, 2.750, 0.01},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        /* With a standard error of 1, the mean is t. */
        struct sample sample = {.count = (size_t)rows[i][0] + 1,
                                .mean = rows[i][1],
                                .squares = rows[i][0] * (rows[i][0] + 1)};

        assert_float_equal(sample_p_value(&sample), rows[i][2], 0.0002);
    }
}

static void a_summary_has_the_mean_spread_and_distance_from_the_ideal(void **state)
{
    json_t *result = result_new(with_runs(json_array(), "a", 1, 4, (double[]){90, 110, 0, 100}));

    (void)state;
    assert_float_equal(result_number(result, "summary.0.completion_us.mean"), 100, 1e-6);
    assert_float_equal(result_number(result, "summary.0.completion_us.stdev"), 10, 1e-6);
    assert_float_equal(result_number(result, "summary.0.completion_us.max"), 110, 1e-6);
    assert_float_equal(result_number(result, "summary.0.over_ideal"), 2, 1e-6);
    assert_string_equal(result_text(result, "summary.0.status"), "stalled");
    json_decref(result);
}

static void a_small_difference_on_every_seed_is_real_and_a_large_erratic_one_is_noise(void **state)
{
    const double base_us[] = {100, 200, 300};

    (void)state;
    assert_verdicts(race(3, (double[]){105, 206, 305}, base_us), "significant", "fastest");
    assert_verdicts(race(3, base_us, (double[]){190, 180, 330}), "fastest", "noise");
    assert_verdicts(race(3, base_us, base_us), "tie", "tie");
    assert_verdicts(race(1, base_us, (double[]){900}), "fastest", "untested");
}

static void a_policy_that_stalls_on_some_seed_does_not_win(void **state)
{
    (void)state;
    assert_verdicts(race(2, (double[]){10, 0}, (double[]){100, 100}), "", "");
}

static void policies_are_compared_at_equal_settings(void **state)
{
    json_t *runs = json_array();

    (void)state;
    with_runs(runs, "a", 1, 1, (double[]){10});
    with_runs(runs, "a", 2, 1, (double[]){150});
    with_runs(runs, "b", 1, 1, (double[]){20});
    with_runs(runs, "b", 2, 1, (double[]){100});

    json_t *result = result_new(runs);

    assert_float_equal(result_number(result, "summary.1.versus_fastest.slower_by"), 0.5, 1e-6);
    assert_float_equal(result_number(result, "summary.2.versus_fastest.slower_by"), 1, 1e-6);
    json_decref(result);
}

static void a_baseline_is_compared_on_the_seeds_that_both_have(void **state)
{
    json_t *baseline = result_new(with_runs(json_array(), "a", 1, 2, (double[]){100, 900}));
    json_t *result = result_new(with_runs(json_array(), "a", 1, 1, (double[]){103}));
    struct warnings warnings = {0};

    (void)state;
    assert_false(baseline_compare(result, baseline, 0.03, &warnings));
    assert_true(baseline_compare(result, baseline, 0.029, &warnings));
    assert_int_equal(warnings.lines.count, 0);
    json_decref(result);
    json_decref(baseline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(p_values_match_the_tables_of_students_t),
        cmocka_unit_test(a_summary_has_the_mean_spread_and_distance_from_the_ideal),
        cmocka_unit_test(a_small_difference_on_every_seed_is_real_and_a_large_erratic_one_is_noise),
        cmocka_unit_test(a_policy_that_stalls_on_some_seed_does_not_win),
        cmocka_unit_test(policies_are_compared_at_equal_settings),
        cmocka_unit_test(a_baseline_is_compared_on_the_seeds_that_both_have),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
