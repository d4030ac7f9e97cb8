/* One lcore's share of a switch process: its switches, its engine and its ends of their links. */
#pragma once

#include "base/engine.h"
#include "live/crew.h"
#include "live/crossing.h"
#include "live/mbufs.h"
#include "live/trunk.h"

enum outlet {
    OUTLET_NONE, /* the port is down, or its link stays inside the engine */
    OUTLET_DEVICE,
    OUTLET_LCORE,
    OUTLET_TRUNK,
};

struct live_port {
    struct link_header header; /* on the way out */
    uint8_t outlet;
    uint16_t index; /* of the ethdev or the lcore */
    uint16_t number;
    uint32_t node;
    /* On the wall clock: how much more may come in before the switch must be asked for room. */
    uint64_t credit_bytes;
    time_ps last_arrival; /* at the switch, so with its latency */
    time_ps latency_ps;
};

struct hosted_switch {
    struct fabric_switch *sw;
    const struct switch_tables *tables;
    struct live_port *ports;
    struct link_end *links;
};

struct device {
    struct tx_queue tx;
    struct live_port *untagged; /* the port with no VLAN, or else the only one; may be NULL */
    struct map vlans;           /* to an index in `ports` */
    ARRAY(struct live_port *) ports;
    /* Received, and held back until their port has room. */
    struct rte_mbuf *held[BURST_FRAMES];
    uint16_t held_first;
    uint16_t held_count;
    struct device_counters counters;
};

struct worker {
    struct engine engine;
    struct crew *crew;
    uint32_t index;
    uint64_t serial; /* of the last orders carried out */
    const struct lineup *lineup;
    ARRAY(struct hosted_switch) switches; /* by node id; `sw` is NULL for those not here */
    struct device devices[RTE_MAX_ETHPORTS];
    ARRAY(struct device *) polled;
    struct crossing_pair *lcores;
    struct trunk trunk;
    struct pool_gauge gauge;
    time_ps next_elsewhere;
    int64_t max_late_ns;
};

void worker_init(struct worker *worker, struct crew *crew, uint32_t index);
void worker_free(struct worker *worker);
/* Carries out any new orders, between polls. False once they are to stop. */
bool worker_obey(struct worker *worker);

/* The two ways to keep time. Each returns when ordered to stop. */
void worker_follow_wall_clock(struct worker *worker);
void worker_follow_grants(struct worker *worker);

/* Takes a packet that leaves for another lcore. */
void worker_send_across(struct worker *worker, const struct live_port *port,
                        const struct link_end *link, struct packet *packet, time_ps time);
/* Hands the first packet from another lcore to its switch. */
void worker_take_across(struct worker *worker, struct crossing_pair *pair, time_ps time);
