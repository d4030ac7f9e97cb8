#include "workload/recorded/trees.h"

#include <sys/param.h>

#include "workload/recorded/order.h"
#include "workload/recorded/rule.h"

#define DOUBLE 2
#define TREES_MAX 64 /* two for each channel */

/* Connections that touch one another, with as many messages of about one size. */
struct family {
    const struct graph *graph;
    struct tree_edge *edges;
    uint32_t number;
    ARRAY(uint32_t) connections;
    ARRAY(uint32_t) hosts;
    uint32_t *family_of_host; /* the last that each host was found in */
};

static const struct connection *connection_at(const struct family *family, uint32_t number)
{
    return &family->graph->traffic->connections.items[number];
}

static bool is_member(const struct family *family, uint32_t connection)
{
    return family->edges[connection].family == family->number;
}

static void add_host(struct family *family, uint32_t host)
{
    if (family->family_of_host[host] != family->number)
        ARRAY_PUSH(&family->hosts, host);
    family->family_of_host[host] = family->number;
}

static void add_if_alike(struct family *family, uint32_t number, const struct connection *model)
{
    const struct connection *connection = connection_at(family, number);

    if (family->edges[number].family || connection->message_count != model->message_count ||
        size_class(connection->bytes) != size_class(model->bytes))
        return;
    family->edges[number] =
        (struct tree_edge){family->number, 1, .reverse = NO_CONNECTION, .feeder = NO_CONNECTION};
    ARRAY_PUSH(&family->connections, number);
    add_host(family, connection->source);
    add_host(family, connection->destination);
}

static void gather(struct family *family, uint32_t first)
{
    const struct connection *model = connection_at(family, first);

    family->number++;
    family->connections.count = family->hosts.count = 0;
    add_if_alike(family, first, model);
    for (size_t next = 0; next < family->hosts.count; next++) {
        const struct graph_host *host = &family->graph->hosts[family->hosts.items[next]];

        for (size_t i = 0; i < host->sends.count; i++)
            add_if_alike(family, host->sends.items[i], model);
        for (size_t i = 0; i < host->receives.count; i++)
            add_if_alike(family, host->receives.items[i], model);
    }
}

/* The least time from a receive to the send of the same number, or -1 if one came too late. */
static int64_t lag_ns(const struct family *family, uint32_t in, uint32_t out)
{
    const struct graph *graph = family->graph;
    int64_t least_ns = INT64_MAX;

    for (uint32_t i = 0; i < connection_at(family, in)->message_count; i++) {
        uint32_t receive = connection_at(family, in)->first_message + i;
        uint32_t send = connection_at(family, out)->first_message + i;

        if (graph->traffic->messages.items[send].guessed)
            continue;
        if (!graph_precedes(graph, receive, send))
            return -1;
        least_ns = MIN(least_ns, graph->messages[send].posted_ns -
                                     graph->traffic->messages.items[receive].end_ns);
    }
    return least_ns;
}

static uint32_t first_position(const struct graph *graph, uint32_t connection)
{
    return graph->messages[graph->traffic->connections.items[connection].first_message].position;
}

static int compare_starts(const void *left, const void *right, void *context)
{
    const struct family *family = context;

    return ORDER(first_position(family->graph, *(const uint32_t *)left),
                 first_position(family->graph, *(const uint32_t *)right));
}

/* Pairs a connection with the last to begin of those that answer each of its messages. */
static void find_answer(struct family *family, uint32_t up, bool same_port)
{
    const struct connection *connection = connection_at(family, up);
    const struct graph_host *parent = &family->graph->hosts[connection->destination];
    struct tree_edge *edges = family->edges;

    for (size_t i = parent->sends.count; i-- > 0 && edges[up].reverse == NO_CONNECTION;) {
        uint32_t down = parent->sends.items[i];
        const struct connection *answer = connection_at(family, down);

        if (!is_member(family, down) || edges[down].reverse != NO_CONNECTION ||
            answer->destination != connection->source || lag_ns(family, up, down) < 0 ||
            (same_port && answer->source_port != connection->source_port))
            continue;
        edges[up].reverse = down;
        edges[up].upward = true;
        edges[down].reverse = up;
    }
}

/* Two hosts may be neighbours in both trees. The earliest of their connections goes up. */
static bool pair_connections(struct family *family)
{
    qsort_r(family->connections.items, family->connections.count, sizeof(uint32_t), compare_starts,
            family);
    for (size_t i = 0; i < family->connections.count; i++) {
        uint32_t connection = family->connections.items[i];

        find_answer(family, connection, true);
        find_answer(family, connection, false);
        if (family->edges[connection].reverse == NO_CONNECTION)
            return false;
    }
    return true;
}

static void unpair_connections(struct family *family)
{
    for (size_t i = 0; i < family->connections.count; i++) {
        family->edges[family->connections.items[i]].reverse = NO_CONNECTION;
        family->edges[family->connections.items[i]].upward = false;
    }
}

static bool has_parents_for(const struct family *family, size_t trees)
{
    for (size_t i = 0; i < family->hosts.count; i++) {
        const struct graph_host *host = &family->graph->hosts[family->hosts.items[i]];
        size_t parents = 0;

        for (size_t j = 0; j < host->receives.count; j++)
            parents += is_member(family, host->receives.items[j]) &&
                       !family->edges[host->receives.items[j]].upward;
        if (parents > trees)
            return false;
    }
    return true;
}

/* Whether some host only sends, as a broadcast's root does. */
static bool has_source(const struct family *family)
{
    struct map receivers = {0};

    for (size_t i = 0; i < family->connections.count; i++)
        map_slot(&receivers, connection_at(family, family->connections.items[i])->destination);

    bool found = receivers.count < family->hosts.count;

    map_free(&receivers);
    return found;
}

/* A child's parent hands down what it got from the host that it sent the child's sums to. */
static bool could_feed(const struct family *family, uint32_t in, uint32_t out)
{
    const struct tree_edge *edges = family->edges;

    return is_member(family, in) && !edges[in].upward && lag_ns(family, in, out) >= 0 &&
           (edges[out].reverse == NO_CONNECTION ||
            lag_ns(family, edges[out].reverse, edges[in].reverse) >= 0);
}

/*
 * Of two, the one that it follows closely. A host that was late for both of a broadcast's trees
 * takes the earlier, since its place with children is nearer the root than its place as a leaf.
 */
static uint32_t find_feeder(const struct family *family, uint32_t out)
{
    const struct graph_host *host = &family->graph->hosts[connection_at(family, out)->source];
    uint32_t found = NO_CONNECTION;

    for (size_t i = 0; i < host->receives.count; i++) {
        uint32_t in = host->receives.items[i];

        if (!could_feed(family, in, out))
            continue;

        int64_t this_ns = lag_ns(family, in, out);
        int64_t other_ns = found == NO_CONNECTION ? this_ns : lag_ns(family, found, out);
        bool late = family->edges[out].reverse == NO_CONNECTION &&
                    MIN(this_ns, other_ns) > llabs(this_ns - other_ns);

        if (found == NO_CONNECTION || (this_ns < other_ns) != late)
            found = in;
    }
    return found;
}

/* An iteration ends where every host has had all its answers before it sends again. */
static uint32_t count_iterations(const struct family *family)
{
    const struct graph_connection *nodes = family->graph->connections;
    struct lane_pair pair = {.graph = family->graph};
    uint32_t iterations = UINT32_MAX;

    for (size_t i = 0; i < family->connections.count; i++) {
        uint32_t up = family->connections.items[i];

        if (!family->edges[up].upward)
            continue;
        lane_pair_set(&pair, nodes[up].lanes.items, nodes[family->edges[up].reverse].lanes.items);
        iterations = MIN(iterations, rule_fit(&pair).periods);
    }
    free(pair.arrived.items);
    return iterations == UINT32_MAX ? 1 : iterations;
}

/* An all-reduce crosses each edge of its trees both ways, and a broadcast one way. */
static bool is_tree(struct family *family)
{
    size_t spanning = family->hosts.count - 1;
    size_t crossings = family->connections.count / spanning;

    if (spanning < 2 || family->connections.count % spanning != 0 || crossings % 2 != 0 ||
        crossings / 2 > TREES_MAX)
        return false;
    if (pair_connections(family) && has_parents_for(family, crossings / 2))
        return true;
    unpair_connections(family);
    return crossings == DOUBLE && has_parents_for(family, DOUBLE) && has_source(family);
}

static void settle(struct family *family)
{
    bool tree = is_tree(family);
    uint32_t iterations = tree ? count_iterations(family) : 0;

    for (size_t i = 0; i < family->connections.count; i++) {
        struct tree_edge *edge = &family->edges[family->connections.items[i]];

        edge->iterations = iterations;
        if (tree && !edge->upward)
            edge->feeder = find_feeder(family, family->connections.items[i]);
    }
}

struct tree_edge *trees_find(const struct graph *graph)
{
    size_t count = graph->traffic->connections.count;
    struct family family = {
        .graph = graph,
        .edges = memory_zeroed(count + 1, sizeof(*family.edges)),
        .family_of_host = memory_zeroed(graph->traffic->address_count + 1, sizeof(uint32_t)),
    };

    for (uint32_t i = 0; i < count; i++) {
        if (family.edges[i].family)
            continue;
        gather(&family, i);
        settle(&family);
    }
    for (size_t i = 0; i < count; i++)
        if (family.edges[i].iterations == 0)
            family.edges[i] = (struct tree_edge){0};
    free(family.connections.items);
    free(family.hosts.items);
    free(family.family_of_host);
    return family.edges;
}

bool trees_feed(const struct tree_edge *edges, uint32_t in, uint32_t out)
{
    if (!edges[in].upward)
        return !edges[out].upward && edges[out].feeder == in;

    /* What comes up from a child goes where the child's answers come from. */
    uint32_t above = edges[edges[in].reverse].feeder;

    if (edges[out].upward)
        return above == edges[out].reverse;
    return above == NO_CONNECTION && edges[out].feeder == NO_CONNECTION;
}
