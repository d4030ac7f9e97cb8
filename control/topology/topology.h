/*
 * A fabric as a graph: hosts, switches and the cables between their ports. Built once from a
 * scenario and then only read, by any thread.
 */
#pragma once

#include "scenario/scenario.h"

#define NO_NODE UINT32_MAX

struct topology_port {
    uint32_t peer;
    uint16_t peer_port;
    uint64_t rate_bps;
    time_ps delay_ps;
};

struct topology_node {
    char *name;
    uint32_t first_port; /* in the topology's `ports` */
    uint16_t port_count;
    uint8_t tier;       /* 0 for a host, 1 for a leaf, and so on upward */
    uint32_t address;   /* a host's own IPv4 address */
    time_ps latency_ps; /* a switch's; 0 for a host */
};

/* A node's id is its index. Hosts come first, so `host7` is node 7. */
struct topology {
    struct topology_node *nodes;
    uint32_t node_count;
    uint32_t host_count;
    struct topology_port *ports;
    uint32_t port_count;
};

struct topology *topology_build(const struct scenario *scenario, struct error *error);
void topology_free(struct topology *topology);

static inline const struct topology_port *topology_port(const struct topology *topology,
                                                        uint32_t node, uint32_t port)
{
    return &topology->ports[topology->nodes[node].first_port + port];
}

/* The node of that name, or NO_NODE. */
uint32_t topology_find(const struct topology *topology, const char *name);
/* The host whose own address this is, or NO_NODE. It takes constant time. */
uint32_t topology_host_at(const struct topology *topology, uint32_t address);
