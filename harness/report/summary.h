/* A result's summary: each combination's mean, spread and tail, and how it ranks. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Fills the result's empty `summary` from its `runs`. */
void summary_fill(json_t *result);
/* Whether two entries differ only in policy. Fabrics that each bring their own policy do not. */
bool summary_compares_policies(const json_t *result);
