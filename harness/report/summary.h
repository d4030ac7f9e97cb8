/* A result's summary: each combination's mean, spread and tail, and how it ranks. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A difference is within the noise when chance would give it at least this often. */
#define NOISE_P_VALUE 0.05

/* Fills the result's empty `summary` from its `runs`. */
void summary_fill(json_t *result);
bool summary_has_several_policies(const json_t *result);
