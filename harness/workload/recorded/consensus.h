/*
 * A late host seems to wait for messages that it merely had already. Where hosts have the same
 * role they run the same program, so one that did not wait shows that none does. All zeros is a new
 * consensus.
 */
#pragma once

#include "workload/recorded/rule.h"

struct consensus {
    ARRAY(struct verdict) verdicts;
    struct map numbers; /* each plus one */
};

/* Hears each host's pairs, one host after another. */
void consensus_hear(struct consensus *consensus, const struct lane_pair *pair);
/* The pair's rule, once all have been heard. */
struct rule consensus_rule(const struct consensus *consensus, const struct lane_pair *pair);
void consensus_free(struct consensus *consensus);
