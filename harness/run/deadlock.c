#include "run/deadlock.h"

#include "base/map.h"

/* Repeatedly sets aside each port whose far end has no blocked port left: it is in no cycle. */
static void prune(const struct topology *topology, const struct fabric_totals *totals, bool *pruned,
                  uint32_t *blocked_at)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < totals->blocked.count; i++) {
            struct blocked_port port = totals->blocked.items[i];

            if (!pruned[i] &&
                blocked_at[topology_port(topology, port.node, port.port)->peer] == 0) {
                pruned[i] = changed = true;
                blocked_at[port.node]--;
            }
        }
    }
}

/* `ways` gives each node a blocked port that leads to another such node. */
static char *follow(const struct topology *topology, const struct map *ways, uint32_t node)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = memory_checked(open_memstream(&text, &length));

    /* After as many steps as there are nodes, the walk is on the cycle. */
    for (size_t i = 0; i < ways->count; i++)
        node = topology_port(topology, node, (uint32_t)*map_find(ways, node))->peer;

    uint32_t first = node;

    do {
        uint32_t port = (uint32_t)*map_find(ways, node);

        fprintf(out, "%s port %u -> ", topology->nodes[node].name, port);
        node = topology_port(topology, node, port)->peer;
    } while (node != first);
    fputs(topology->nodes[first].name, out);
    fclose(out);
    return memory_checked(text);
}

char *deadlock_cycle(const struct topology *topology, const struct fabric_totals *totals)
{
    bool *pruned = memory_zeroed(totals->blocked.count, sizeof(*pruned));
    uint32_t *blocked_at = memory_zeroed(topology->node_count, sizeof(*blocked_at));
    struct map ways = {0};
    uint32_t start = NO_NODE;

    for (size_t i = 0; i < totals->blocked.count; i++)
        blocked_at[totals->blocked.items[i].node]++;
    prune(topology, totals, pruned, blocked_at);
    for (size_t i = 0; i < totals->blocked.count; i++) {
        if (!pruned[i]) {
            start = totals->blocked.items[i].node;
            *map_slot(&ways, start) = totals->blocked.items[i].port;
        }
    }

    char *cycle = start == NO_NODE ? NULL : follow(topology, &ways, start);

    map_free(&ways);
    free(blocked_at);
    free(pruned);
    return cycle;
}
