/* Pods of leaves and spines, fully joined. Spine s of every pod has the same share of the cores. */
#include "topology/shape.h"

static bool can_be_joined(const struct scenario *scenario, struct error *error)
{
    const struct fabric_spec *fabric = &scenario->fabric;

    if (fabric->spines == 0 && (fabric->leaves > 1 || fabric->pods > 1 || fabric->cores > 0))
        return BAD_SHAPE(scenario, "fabric.spines", error,
                         "only a single switch can do without spines");
    if (fabric->pods > 1 && fabric->cores == 0)
        return BAD_SHAPE(scenario, "fabric.cores", error, "%u pods need cores to join them",
                         fabric->pods);
    if (fabric->cores > 0 && fabric->cores % fabric->spines != 0)
        return BAD_SHAPE(scenario, "fabric.cores", error,
                         "%u cores cannot be shared evenly among a pod's %u spines", fabric->cores,
                         fabric->spines);
    return true;
}

static void wire(const struct fabric_spec *fabric, struct graph_spec *graph)
{
    uint32_t first_spine = fabric->pods * fabric->leaves;
    uint32_t first_core = first_spine + fabric->pods * fabric->spines;
    uint32_t share = fabric->spines ? fabric->cores / fabric->spines : 0;

    for (uint32_t host = 0; host < graph->host_count; host++)
        shape_add_host_link(graph, fabric, host, host / fabric->hosts_per_leaf);
    for (uint32_t leaf = 0; leaf < first_spine; leaf++)
        for (uint32_t i = 0; i < fabric->spines; i++)
            shape_add_uplinks(graph, fabric, leaf,
                              first_spine + leaf / fabric->leaves * fabric->spines + i);
    for (uint32_t spine = 0; spine < fabric->pods * fabric->spines; spine++)
        for (uint32_t i = 0; i < share; i++)
            shape_add_uplinks(graph, fabric, first_spine + spine,
                              first_core + spine % fabric->spines * share + i);
}

struct topology *clos_build(const struct scenario *scenario, struct error *error)
{
    const struct fabric_spec *fabric = &scenario->fabric;
    uint64_t pods = fabric->pods;
    uint64_t leaves = pods * fabric->leaves;
    uint64_t hosts = leaves * fabric->hosts_per_leaf;
    uint64_t switches = leaves + pods * fabric->spines + fabric->cores;
    uint64_t uplinks = (leaves * fabric->spines + pods * fabric->cores) * fabric->uplink_count;
    struct graph_spec graph;

    if (!can_be_joined(scenario, error) ||
        !shape_begin(scenario, hosts, switches, hosts + uplinks, &graph, error))
        return NULL;
    wire(fabric, &graph);
    return shape_finish(scenario, &graph, error);
}
