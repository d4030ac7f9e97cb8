#include "live/crew.h"

#include "base/clock.h"
#include "live/crossing.h"
#include "live/worker.h"

#define GRACE_POLL_NS 20000

static bool make_alarms(struct crew *crew, struct error *error)
{
    bool made = true;

    crew->alarms = memory_aligned(crew->lcore_count, sizeof(*crew->alarms));
    for (uint32_t lcore = 0; lcore < crew->lcore_count; lcore++)
        made &= alarm_init(&crew->alarms[lcore], error);
    return made;
}

bool crew_init(struct crew *crew, const struct crew_options *options, struct rte_mempool *pool,
               struct error *error)
{
    uint32_t count = rte_lcore_count();

    *crew = (struct crew){.options = *options, .pool = pool, .lcore_count = count};
    crew->lineup = memory_zeroed(1, sizeof(*crew->lineup));
    crew->orders[0].lineup = crew->lineup;
    crew->published = &crew->orders[0];
    crew->readers = memory_aligned(1, rte_rcu_qsbr_get_memsize(count));
    rte_rcu_qsbr_init(crew->readers, count);
    crew->rings = memory_zeroed((size_t)count * count, sizeof(struct rte_ring *));
    for (uint32_t lcore = 0; lcore < count; lcore++) {
        /* Online from the start, so that orders wait for an lcore that has yet to launch. */
        rte_rcu_qsbr_thread_register(crew->readers, lcore);
        rte_rcu_qsbr_thread_online(crew->readers, lcore);
        for (uint32_t to = 0; to < count; to++)
            crew->rings[lcore * count + to] = to == lcore ? NULL : crossing_ring_new(lcore, to);
    }
    devices_init(&crew->devices, pool);
    return make_alarms(crew, error);
}

void crew_free(struct crew *crew)
{
    for (uint32_t i = 0; i < crew->lcore_count * crew->lcore_count; i++)
        if (crew->rings[i])
            crossing_ring_free(crew->rings[i]);
    lineup_free(crew->lineup, NULL);
    for (uint32_t lcore = 0; lcore < crew->lcore_count; lcore++)
        alarm_free(&crew->alarms[lcore]);
    devices_free(&crew->devices);
    free(crew->alarms);
    free(crew->rings);
    free(crew->readers);
}

int crew_work(void *crew)
{
    struct worker worker;

    worker_init(&worker, crew, (uint32_t)rte_lcore_index((int)rte_lcore_id()));
    if (worker.crew->options.trunk == NO_ETHDEV)
        worker_follow_wall_clock(&worker);
    else
        worker_follow_grants(&worker);
    worker_free(&worker);
    rte_rcu_qsbr_thread_offline(worker.crew->readers, worker.index);
    return 0;
}

static void await_grace(struct crew *crew)
{
    uint64_t token = rte_rcu_qsbr_start(crew->readers);

    for (uint32_t lcore = 0; lcore < crew->lcore_count; lcore++) {
        if (crew->options.bells)
            doorbell_ring(&crew->options.bells[lcore]);
        else
            alarm_ring(&crew->alarms[lcore]);
    }
    while (!rte_rcu_qsbr_check(crew->readers, token, false))
        clock_sleep_ns(GRACE_POLL_NS);
}

/*
 * An lcore may read the old orders just before they are replaced, and then report a quiescent
 * state. So it is the second grace period that shows it has carried out the new ones.
 */
static void give_orders(struct crew *crew, const struct lineup *lineup, crew_errand *errand,
                        void *context)
{
    uint64_t serial = atomic_load(&crew->published)->serial + 1;

    crew->orders[serial % 2] = (struct orders){serial, lineup, errand, context};
    atomic_store(&crew->published, &crew->orders[serial % 2]);
    await_grace(crew);
    await_grace(crew);
}

void crew_install(struct crew *crew, struct lineup *lineup)
{
    give_orders(crew, lineup, NULL, NULL);
    lineup_free(crew->lineup, lineup);
    crew->lineup = lineup;
}

void crew_visit(struct crew *crew, crew_errand *errand, void *context)
{
    give_orders(crew, crew->lineup, errand, context);
}

void crew_stop(struct crew *crew)
{
    give_orders(crew, NULL, NULL, NULL);
}
