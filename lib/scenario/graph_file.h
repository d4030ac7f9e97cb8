/* What the readers of other tools' topology files share. */
#pragma once

#include "scenario/scenario.h"

/* A file's text, taken a line at a time as words. Blank lines and `#` comments are passed over. */
struct word_lines {
    char *rest; /* cut up as it is read */
    uint32_t number;
    ARRAY(char *) words;
};

/* False at the end of the file. */
bool word_lines_next(struct word_lines *lines);

/* A reader starts at the first line. The place of the line that it stops at is added to its error.
 */
struct graph_format {
    bool (*recognises)(const struct word_lines *first);
    bool (*read)(struct word_lines *lines, struct graph_spec *graph, struct error *error);
};

extern const struct graph_format htsim_format;
extern const struct graph_format ns3_format;
