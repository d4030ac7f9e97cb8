#include <math.h>

#include "topology/topology.h"

struct tier_totals {
    uint32_t nodes;
    double down_gbps;
    double up_gbps;
    double level_gbps;
};

static void add_node(const struct topology *topology, uint32_t id, struct tier_totals *tier)
{
    const struct topology_node *node = &topology->nodes[id];

    tier->nodes++;
    for (uint32_t i = 0; i < node->port_count; i++) {
        const struct topology_port *port = topology_port(topology, id, i);
        uint8_t peer_tier = topology->nodes[port->peer].tier;
        double *total = peer_tier > node->tier   ? &tier->up_gbps
                        : peer_tier < node->tier ? &tier->down_gbps
                                                 : &tier->level_gbps;

        *total += (double)port->rate_bps / 1e9;
    }
}

/* Visits the node and all that are below it, and counts the hosts among those not yet visited. */
static uint32_t hosts_below(const struct topology *topology, uint32_t id, bool *visited)
{
    uint32_t hosts = id < topology->host_count;

    visited[id] = true;
    for (uint32_t i = 0; i < topology->nodes[id].port_count; i++) {
        uint32_t peer = topology_port(topology, id, i)->peer;

        if (!visited[peer] && topology->nodes[peer].tier < topology->nodes[id].tier)
            hosts += hosts_below(topology, peer, visited);
    }
    return hosts;
}

/* Whether this tier's first switch has every host below it, so that no traffic need go higher. */
static bool joins_all_hosts(const struct topology *topology, unsigned tier)
{
    bool *visited = memory_zeroed(topology->node_count, sizeof(*visited));
    uint32_t id = 0;

    while (topology->nodes[id].tier != tier)
        id++;

    uint32_t hosts = hosts_below(topology, id, visited);

    free(visited);
    return hosts == topology->host_count;
}

/* The least capacity between two tiers that traffic has to cross; 0 for a graph not in tiers. */
static double narrowest_gbps(const struct topology *topology, const struct tier_totals *tiers)
{
    double narrowest = INFINITY;

    for (unsigned tier = 1; tier < UINT8_MAX && tiers[tier].nodes && tiers[tier].level_gbps == 0;
         tier++) {
        if (joins_all_hosts(topology, tier))
            return tier == 1 ? tiers[0].up_gbps : narrowest;
        narrowest = fmin(narrowest, tiers[tier].up_gbps);
    }
    return 0;
}

static json_t *number(double value)
{
    return value == floor(value) ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *describe_tiers(const struct tier_totals *tiers)
{
    json_t *list = json_array();

    for (unsigned tier = 1; tier <= UINT8_MAX && tiers[tier].nodes; tier++)
        json_array_append_new(list, json_pack("{ss sI so so}", "name", topology_tier_name(tier),
                                              "switches", (json_int_t)tiers[tier].nodes,
                                              "down_gbps", number(tiers[tier].down_gbps), "up_gbps",
                                              number(tiers[tier].up_gbps)));
    return list;
}

json_t *topology_describe(const struct topology *topology)
{
    struct tier_totals tiers[UINT8_MAX + 1] = {0};

    for (uint32_t id = 0; id < topology->node_count; id++)
        add_node(topology, id, &tiers[topology->nodes[id].tier]);

    double hosts_gbps = tiers[0].up_gbps;
    double narrowest = narrowest_gbps(topology, tiers);

    return memory_checked(
        json_pack("{ss sI sI sI so so so}", "topology", topology->shape, "hosts",
                  (json_int_t)topology->host_count, "switches",
                  (json_int_t)(topology->node_count - topology->host_count), "links",
                  (json_int_t)(topology->port_count / 2), "oversubscription",
                  narrowest > 0 ? number(hosts_gbps / narrowest) : json_null(), "bisection_gbps",
                  narrowest > 0 ? number(fmin(hosts_gbps, narrowest) / 2) : json_null(), "tiers",
                  describe_tiers(tiers)));
}
