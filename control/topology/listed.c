/* A fabric whose cables the scenario, or a file that it names, has listed already. */
#include "topology/shape.h"

static bool hosts_have_one_link(const struct graph_spec *graph, struct error *error)
{
    uint32_t *links = memory_zeroed(graph->host_count + graph->switches.count, sizeof(*links));
    uint32_t host = 0;

    for (size_t i = 0; i < graph->links.count; i++) {
        links[graph->links.items[i].ends[0]]++;
        links[graph->links.items[i].ends[1]]++;
    }
    while (host < graph->host_count && links[host] == 1)
        host++;
    if (host < graph->host_count)
        error_set(error, ERROR_BAD_INPUT, "%s%u has %u links, and a host must have one",
                  graph->host_file_ids ? "the file's node " : "host",
                  graph->host_file_ids ? graph->host_file_ids[host] : host, links[host]);
    free(links);
    return host == graph->host_count;
}

struct topology *listed_build(const struct scenario *scenario, struct error *error)
{
    const struct fabric_spec *fabric = &scenario->fabric;

    if (hosts_have_one_link(&fabric->graph, error))
        return topology_from_graph(scenario, &fabric->graph, error);
    scenario_blame(scenario, fabric->path ? "fabric.path" : "fabric.links", error);
    return NULL;
}
