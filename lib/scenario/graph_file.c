#include "scenario/graph_file.h"

#include <string.h>

#include "base/text_file.h"
#include "scenario/graph.h"

#define MAX_FILE_BYTES (128 << 20)

static const struct graph_format *const formats[] = {&htsim_format, &ns3_format};

bool word_lines_next(struct word_lines *lines)
{
    lines->words.count = 0;
    while (lines->words.count == 0 && lines->rest && *lines->rest) {
        char *line = strsep(&lines->rest, "\n");

        lines->number++;
        line[strcspn(line, "#")] = '\0';
        for (char *word; (word = strsep(&line, " \t"));)
            if (*word)
                ARRAY_PUSH(&lines->words, word);
    }
    return lines->words.count > 0;
}

static bool read_any_format(struct word_lines *lines, struct graph_spec *graph, struct error *error)
{
    if (word_lines_next(lines))
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            if (formats[i]->recognises(lines))
                return formats[i]->read(lines, graph, error);
    return BAD_INPUT(error, "this is neither an htsim .topo, which starts with \"Nodes\", nor an "
                            "ns-3 topology, which starts with counts of nodes, switches and links");
}

static struct link_spec fastest_host_link(const struct graph_spec *graph)
{
    struct link_spec fastest = {RATE_MIN_BPS, LINK_MIN_DELAY_PS};

    for (size_t i = 0; i < graph->links.count; i++) {
        const struct graph_link *cable = &graph->links.items[i];

        if ((cable->ends[0] < graph->host_count || cable->ends[1] < graph->host_count) &&
            cable->link.rate_bps > fastest.rate_bps)
            fastest = cable->link;
    }
    return fastest;
}

bool graph_file_read(struct fabric_spec *fabric, struct error *error)
{
    char *text = text_file_read(fabric->path, MAX_FILE_BYTES, error);
    struct word_lines lines = {.rest = text};
    bool is_valid = text && read_any_format(&lines, &fabric->graph, error);

    if (text && !is_valid && lines.words.count)
        error_prefix(error, "%s:%u: ", fabric->path, lines.number);
    else if (text && !is_valid)
        error_prefix(error, "%s: ", fabric->path);
    fabric->link = fabric->uplink = fastest_host_link(&fabric->graph);
    fabric->uplink_count = 1;
    free(lines.words.items);
    free(text);
    return is_valid;
}
