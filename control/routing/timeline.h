/* A scenario's events, as what becomes of each port and when. The caller frees a timeline. */
#pragma once

#include "topology/topology.h"

/* A port's whole condition from `at_ps` on. Both ends of a link change together. */
struct port_change {
    time_ps at_ps;
    uint32_t event; /* the scenario's, by index */
    uint32_t node;
    uint16_t port;
    bool carrier;
    bool node_is_down;
    bool storm; /* the port's own host sends one */
    uint64_t rate_bps;
    double loss;
};

/* In time order. */
struct timeline {
    ARRAY(struct port_change) changes;
};

/* The timeline is to be freed also when this fails. */
bool timeline_build(struct timeline *timeline, const struct scenario *scenario,
                    const struct topology *topology, struct error *error);
void timeline_free(struct timeline *timeline);

static inline uint32_t port_change_index(const struct port_change *change,
                                         const struct topology *topology)
{
    return topology->nodes[change->node].first_port + change->port;
}
