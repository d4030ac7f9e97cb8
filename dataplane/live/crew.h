/*
 * The lcores of a switch process, and the one way to reach them: orders, published through a
 * pointer that they read between polls. Nothing ever stops them. All but crew_work() belongs to
 * the agent's thread.
 */
#pragma once

#include <rte_rcu_qsbr.h>

#include "live/doorbell.h"
#include "live/eal.h"
#include "live/lineup.h"

/* What happened to frames at a device, outside any switch. */
struct device_counters {
    uint64_t rx_unbound; /* came on a VLAN that no port has */
    uint64_t tx_refused; /* the device would not take them */
};

/* Where the lcores put what they are asked for. Each writes only its own parts. */
struct readout {
    uint32_t node; /* the one switch to read, or UINT32_MAX for all */
    bool with_ports;
    struct switch_reading {
        struct switch_counters counters;
        const char *fault;
    } * switches; /* by seat */
    struct device_counters devices[RTE_MAX_ETHPORTS];
    int64_t max_late_ns[DOORBELL_MAX_LCORES];
};

struct orders {
    uint64_t serial;
    const struct lineup *lineup; /* NULL to stop */
    struct readout *readout;     /* or NULL */
};

struct crew_options {
    double slowdown;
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
};

void crew_init(struct crew *crew, const struct crew_options *options, struct rte_mempool *pool);
/* After the lcores have returned. */
void crew_free(struct crew *crew);
/* What each lcore runs, until crew_stop(). */
int crew_work(void *crew);

/* Takes over the lineup, and returns once every lcore runs it. */
void crew_install(struct crew *crew, struct lineup *lineup);
/* Fills in `readout`. The caller frees it with readout_free(). */
void crew_read(struct crew *crew, struct readout *readout);
void readout_free(struct readout *readout, const struct crew *crew);
void crew_stop(struct crew *crew);
