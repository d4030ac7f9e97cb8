#include "run/run.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "host/congestion/congestion.h"
#include "host/roce/recovery.h"
#include "live/launcher.h"
#include "policy/policies.h"
#include "virtual/virtual_run.h"

static bool blame(const struct scenario *scenario, const char *key, struct error *error)
{
    scenario_blame(scenario, key, error);
    return false;
}

static bool check_nic(const struct scenario *scenario, struct error *error)
{
    const struct congestion_control *congestion =
        congestion_find(scenario->nic.congestion_control, error);

    if (!congestion)
        return blame(scenario, "nic.congestion_control", error);

    const struct recovery *recovery = recovery_find(scenario->nic.recovery, error);

    if (!recovery)
        return blame(scenario, "nic.recovery", error);
    if (!congestion->acknowledged || recovery->measures_delay)
        return true;
    error_set(error, ERROR_BAD_INPUT,
              "%s needs the delays and marks that selective acknowledgements report, and %s has "
              "none; choose selective",
              congestion->name, recovery->name);
    return blame(scenario, "nic.recovery", error);
}

bool run_check(const struct scenario *scenario, struct error *error)
{
    if (!policy_find(scenario->routing.policy, error))
        return blame(scenario, "routing.policy", error);
    return check_nic(scenario, error);
}

struct cost {
    double cpu_s;
    double wall_s;
    long peak_rss_kib; /* of the largest process */
};

static struct cost cost_so_far(bool with_children)
{
    struct cost cost = {.wall_s = (double)clock_now_ns() / 1e9};

    for (int children = 0; children <= with_children; children++) {
        struct rusage usage;

        getrusage(children ? RUSAGE_CHILDREN : RUSAGE_SELF, &usage);
        cost.cpu_s += (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                      (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
        cost.peak_rss_kib =
            usage.ru_maxrss > cost.peak_rss_kib ? usage.ru_maxrss : cost.peak_rss_kib;
    }
    return cost;
}

json_t *run_execute(const struct run_request *request, struct error *error)
{
    struct cost before = cost_so_far(request->live);
    json_t *run = request->live ? live_run(request, error) : virtual_run(request, error);
    struct cost after = cost_so_far(request->live);

    if (!run)
        return NULL;

    json_t *cost = json_pack("{sf sf sI}", "cpu_s", after.cpu_s - before.cpu_s, "wall_s",
                             after.wall_s - before.wall_s, "peak_rss_bytes",
                             (json_int_t)after.peak_rss_kib * 1024);

    json_object_update(cost, json_object_get(run, "cost"));
    json_object_set_new(run, "cost", cost);
    return run;
}
