#include "unit/support/captures.h"
#include "workload/recorded/sorter.h"

#define SIGHTINGS 5000

static void add_at_random(struct sorter *sorter, int64_t *times_ns)
{
    struct random random = random_stream(1, 0);
    struct error error;

    for (uint32_t i = 0; i < SIGHTINGS; i++) {
        struct sighting sighting = {.source = random_below(&random, 9),
                                    .time_ns = 1000 + random_below(&random, 50),
                                    .clock = i / (SIGHTINGS / 2),
                                    .place = i};

        times_ns[i] = sighting.time_ns - (sighting.clock ? 20 : 0);
        assert_true(sorter_add(sorter, &sighting, &error));
    }
}

static void many_runs_merge_by_source_then_corrected_time_then_place(void **state)
{
    struct clocks clocks = {0};
    struct error error;
    struct sorter *sorter = sorter_create(37, &error);
    int64_t times_ns[SIGHTINGS];
    struct sighting sighting;
    uint64_t last_key = 0;
    size_t count = 0;

    (void)state;
    clocks_add(&clocks, 0);
    clocks_add(&clocks, 1);
    clocks.clocks.items[1].correction.shift_ns = -20;
    add_at_random(sorter, times_ns);
    assert_true(sorter_finish(sorter, &clocks, &error));
    for (; sorter_next(sorter, &sighting); count++) {
        uint64_t key = (uint64_t)sighting.source << 40 | sighting.time_ns << 20 | sighting.place;

        assert_int_equal(sighting.time_ns, times_ns[sighting.place]);
        assert_true(key > last_key);
        last_key = key;
    }
    assert_int_equal(count, SIGHTINGS);
    sorter_free(sorter);
    clocks_free(&clocks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_runs_merge_by_source_then_corrected_time_then_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
