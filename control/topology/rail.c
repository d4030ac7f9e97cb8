/*
 * Rail-optimized: a leaf holds the same GPU of many domains, and spines join all the leaves. The
 * first leaves are one for each rail; when those are full, the next domains get another such row.
 */
#include "topology/shape.h"

static bool can_be_joined(const struct scenario *scenario, uint64_t leaves, struct error *error)
{
    const struct fabric_spec *fabric = &scenario->fabric;

    if (fabric->gpus_per_domain % fabric->rails != 0)
        return BAD_SHAPE(scenario, "fabric.rails", error,
                         "a domain's %u GPUs cannot be shared evenly among %u rails",
                         fabric->gpus_per_domain, fabric->rails);
    return fabric->spines > 0 || leaves == 1 ||
           BAD_SHAPE(scenario, "fabric.spines", error,
                     "only a single switch can do without spines");
}

static void wire(const struct fabric_spec *fabric, uint32_t leaves, struct graph_spec *graph)
{
    for (uint32_t host = 0; host < graph->host_count; host++) {
        uint32_t row = host / fabric->rails / fabric->hosts_per_leaf;

        shape_add_host_link(graph, fabric, host, row * fabric->rails + host % fabric->rails);
    }
    for (uint32_t leaf = 0; leaf < leaves; leaf++)
        for (uint32_t spine = 0; spine < fabric->spines; spine++)
            shape_add_uplinks(graph, fabric, leaf, leaves + spine);
}

struct topology *rail_build(const struct scenario *scenario, struct error *error)
{
    const struct fabric_spec *fabric = &scenario->fabric;
    uint64_t hosts = (uint64_t)fabric->domains * fabric->gpus_per_domain;
    uint64_t rows = (hosts / fabric->rails + fabric->hosts_per_leaf - 1) / fabric->hosts_per_leaf;
    uint64_t leaves = rows * fabric->rails;
    uint64_t uplinks = leaves * fabric->spines * fabric->uplink_count;
    struct graph_spec graph;

    if (!can_be_joined(scenario, leaves, error) ||
        !shape_begin(scenario, hosts, leaves + fabric->spines, hosts + uplinks, &graph, error))
        return NULL;
    wire(fabric, (uint32_t)leaves, &graph);
    return shape_finish(scenario, &graph, error);
}
