/* A scenario read for a lab, with what follows from it. All zeros holds nothing. */
#pragma once

#include "lab/layout.h"

struct blueprint {
    char *text; /* as its user wrote it, since a lab has its own defaults for what is left out */
    const struct setting *settings;
    size_t setting_count;
    struct scenario *scenario;
    struct topology *topology;
    struct lab_layout *layout;
};

/* The settings must outlive it. Free it also when this fails. */
bool blueprint_load(struct blueprint *blueprint, const char *path, const struct setting *settings,
                    size_t count, struct warnings *warnings, struct error *error);
void blueprint_free(struct blueprint *blueprint);

/* "KEY=VALUE" for each setting, and for each path, so that a copy of the text means the same. */
json_t *blueprint_settings(const struct blueprint *blueprint);
