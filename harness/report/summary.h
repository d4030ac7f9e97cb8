/* A result's summary: each combination's mean, spread and tail, and how it ranks. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Fills the result's empty `summary` from its `runs`. */
void summary_fill(json_t *result);
/* Whether policies are ranked within each set of swept values. Beside --fabric, all rows compete.
 */
bool summary_compares_policies(const json_t *result);
