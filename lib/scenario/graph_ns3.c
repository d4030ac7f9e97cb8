/*
 * The topology.txt of the ns-3 RDMA forks: a line of counts, the switches' ids, and then
 * `a b rate delay error_rate` for each link. Whatever follows the counted links is commentary.
 */
#include <ctype.h>
#include <string.h>

#include "base/units.h"
#include "scenario/graph_file.h"

#define MAX_NODES (FABRIC_MAX_HOSTS + FABRIC_MAX_SWITCHES)
#define LINK_WORDS 5

struct ns3_file {
    struct word_lines *lines;
    uint64_t node_count;
    uint64_t switch_count;
    uint64_t link_count;
    bool *is_switch; /* by id */
    uint32_t *ends;  /* by id, as a struct graph_link has them */
};

static bool recognises(const struct word_lines *first)
{
    size_t count = first->words.count;

    return (count == 3 || count == 4 || count == 6) &&
           isdigit((unsigned char)first->words.items[0][0]);
}

/*
 * HPCC, ConWeave, ASTRA-sim: nodes switches links
 * PowerTCP:                  nodes switches tors links
 * Reverie:                   nodes switches tors links host_bps fabric_bps
 * SimAI:                     nodes gpus_per_server nvswitches switches links gpu_type
 */
static bool read_counts(struct ns3_file *file, struct error *error)
{
    char **words = file->lines->words.items;
    size_t count = file->lines->words.count;
    bool is_simai = count == 6 && !isdigit((unsigned char)words[5][0]);
    size_t links_at = count == 3 ? 2 : 3;

    if (is_simai && strcmp(words[2], "0") != 0)
        return BAD_INPUT(
            error,
            "this SimAI topology has %.20s NVSwitches, and scale-up networks are not modelled",
            words[2]);
    return parse_count(words[0], 2, MAX_NODES, &file->node_count, error) &&
           parse_count(words[is_simai ? 3 : 1], 1, file->node_count - 1, &file->switch_count,
                       error) &&
           parse_count(words[is_simai ? 4 : links_at], 1, FABRIC_MAX_LINKS, &file->link_count,
                       error);
}

static bool read_switch_ids(struct ns3_file *file, struct error *error)
{
    for (uint64_t found = 0, id = 0; found < file->switch_count;) {
        if (!word_lines_next(file->lines))
            return BAD_INPUT(error, "the file ends before the switches' ids do");
        found += file->lines->words.count;
        if (found > file->switch_count)
            return BAD_INPUT(error, "expected the ids of %s switches, as the first line says",
                             format_count(file->switch_count).text);
        for (size_t i = 0; i < file->lines->words.count; i++) {
            if (!parse_count(file->lines->words.items[i], 0, file->node_count - 1, &id, error))
                return false;
            if (file->is_switch[id])
                return BAD_INPUT(error, "switch %u is listed twice", (unsigned)id);
            file->is_switch[id] = true;
        }
    }
    return true;
}

static void number_nodes(struct ns3_file *file, struct graph_spec *graph)
{
    uint32_t hosts = 0;

    graph->host_count = (uint32_t)(file->node_count - file->switch_count);
    graph->host_file_ids = memory_zeroed(graph->host_count, sizeof(*graph->host_file_ids));
    for (uint32_t id = 0; id < file->node_count; id++)
        if (file->is_switch[id]) {
            file->ends[id] = graph->host_count + (uint32_t)graph->switches.count;
            ARRAY_PUSH(&graph->switches, (struct graph_switch){0});
        } else {
            graph->host_file_ids[hosts] = id;
            file->ends[id] = hosts++;
        }
}

/* To ns-3 a bare rate is in bits a second, and a bare time in seconds. */
static bool read_link_spec(const char *rate, const char *delay, struct link_spec *link,
                           struct error *error)
{
    char *full_rate =
        text_format("%s%s", rate, isalpha((unsigned char)rate[strlen(rate) - 1]) ? "" : "bps");
    char *full_delay =
        text_format("%s%s", delay, isalpha((unsigned char)delay[strlen(delay) - 1]) ? "" : "s");
    bool is_valid = parse_rate(full_rate, &link->rate_bps, error) &&
                    parse_time(full_delay, &link->delay_ps, error);

    free(full_rate);
    free(full_delay);
    return is_valid &&
           ((link->delay_ps >= LINK_MIN_DELAY_PS && link->delay_ps <= LINK_MAX_DELAY_PS) ||
            BAD_INPUT(error, "the delay \"%.60s\" is not between 1ns and 1s", delay));
}

static bool read_link(const struct ns3_file *file, struct graph_link *cable, struct error *error)
{
    char **words = file->lines->words.items;
    uint64_t ids[2] = {0};
    double error_rate = 0;

    if (file->lines->words.count != LINK_WORDS)
        return BAD_INPUT(error,
                         "expected a link, such as \"0 8 100Gbps 1us 0\"; the first line counts %s",
                         format_count(file->link_count).text);
    if (!parse_count(words[0], 0, file->node_count - 1, &ids[0], error) ||
        !parse_count(words[1], 0, file->node_count - 1, &ids[1], error) ||
        !read_link_spec(words[2], words[3], &cable->link, error) ||
        !parse_number(words[4], &error_rate, error))
        return false;
    if (error_rate > 0)
        return BAD_INPUT(
            error,
            "the error rate is %.60s, and links that lose packets are not modelled; make it 0",
            words[4]);
    if (ids[0] == ids[1] || !(file->is_switch[ids[0]] || file->is_switch[ids[1]]))
        return BAD_INPUT(error, "a link joins a switch to a host or to another switch");
    cable->ends[0] = file->ends[ids[0]];
    cable->ends[1] = file->ends[ids[1]];
    return true;
}

static bool read_links(struct ns3_file *file, struct graph_spec *graph, struct error *error)
{
    number_nodes(file, graph);
    while (graph->links.count < file->link_count) {
        struct graph_link cable;

        if (!word_lines_next(file->lines))
            return BAD_INPUT(error, "the file ends after %zu of its %s links", graph->links.count,
                             format_count(file->link_count).text);
        if (!read_link(file, &cable, error))
            return false;
        ARRAY_PUSH(&graph->links, cable);
    }
    return true;
}

static bool read_ns3(struct word_lines *lines, struct graph_spec *graph, struct error *error)
{
    struct ns3_file file = {.lines = lines};

    if (!read_counts(&file, error))
        return false;
    if (file.switch_count > FABRIC_MAX_SWITCHES ||
        file.node_count - file.switch_count > FABRIC_MAX_HOSTS)
        return BAD_INPUT(error, "a fabric may have at most %s hosts and %s switches",
                         format_count(FABRIC_MAX_HOSTS).text,
                         format_count(FABRIC_MAX_SWITCHES).text);
    file.is_switch = memory_zeroed(file.node_count, sizeof(*file.is_switch));
    file.ends = memory_zeroed(file.node_count, sizeof(*file.ends));

    bool is_valid = read_switch_ids(&file, error) && read_links(&file, graph, error);

    free(file.is_switch);
    free(file.ends);
    return is_valid;
}

const struct graph_format ns3_format = {recognises, read_ns3};
