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

/* What a combination's runs take place on. It can be large, so there is one at a time. */
struct stage {
    struct scenario scenario; /* the combination's, borrowed; without a workload for frames */
    struct topology *topology;
    struct placement placement;
    ARRAY(uint32_t) captured;
};

/* Free the stage whether or not this succeeds. */
bool stage_build(struct stage *stage, const struct experiment *experiment,
                 const struct scenario *scenario, struct error *error);
void stage_free(struct stage *stage);
