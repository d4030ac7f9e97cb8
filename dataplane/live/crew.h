/*
 * The lcores of a switch process, and the one way to reach them: orders, published through a
 * pointer that they read between polls. Nothing ever stops them. All but crew_work() belongs to
 * the agent's thread.
 */
#pragma once

#include <rte_rcu_qsbr.h>

#include "live/alarm.h"
#include "live/doorbell.h"
#include "live/lineup.h"

struct worker;

/* What each lcore is to do between two polls. They all do it at once. */
typedef void crew_errand(struct worker *worker, void *context);

struct orders {
    uint64_t serial;
    const struct lineup *lineup; /* NULL to stop */
    crew_errand *errand;         /* or NULL */
    void *context;
};

struct crew_options {
    double slowdown;
    time_ps lifetime_ps;        /* on the wall clock: when fabric time starts again from 0 */
    uint16_t trunk;             /* the ethdev to run in step with, or NO_ETHDEV */
    struct doorbell *bells;     /* in step */
    const struct map *mirrored; /* in step: the nodes whose arrivals the player is shown */
};

struct crew {
    struct crew_options options;
    struct rte_mempool *pool;
    uint32_t lcore_count;
    struct rte_ring **rings; /* from each lcore to each other: [from * lcore_count + to] */
    struct rte_rcu_qsbr *readers;
    _Atomic(const struct orders *) published;
    struct orders orders[2]; /* the one published, and the one before */
    struct lineup *lineup;
    struct devices devices;
    struct alarm *alarms; /* by lcore */
};

/* Free the crew also when this fails. */
bool crew_init(struct crew *crew, const struct crew_options *options, struct rte_mempool *pool,
               struct error *error);
/* After the lcores have returned. */
void crew_free(struct crew *crew);
/* What each lcore runs, until crew_stop(). */
int crew_work(void *crew);

/* Takes over the lineup, and returns once every lcore runs it. */
void crew_install(struct crew *crew, struct lineup *lineup);
/* Returns once every lcore has done the errand. */
void crew_visit(struct crew *crew, crew_errand *errand, void *context);
void crew_stop(struct crew *crew);
