/* An experiment's combinations of policy and swept values, each checked before any is run. */
#pragma once

#include "cli/experiment.h"

struct combination {
    struct scenario *scenario;
    json_t *identity; /* its `policy` and `settings`, as in a result */
};

/* In the order of --policy, then of the sweeps, the last changing fastest. */
struct combinations {
    ARRAY(struct combination) valid;
};

/* Invalid combinations of a sweep are skipped with a warning, unless that leaves a policy none. */
bool combinations_build(struct combinations *combinations, const struct experiment *experiment,
                        struct warnings *warnings, struct error *error);
void combinations_free(struct combinations *combinations);
