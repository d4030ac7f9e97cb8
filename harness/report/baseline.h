/* The regression gate: a result against an earlier one. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* From a result.json, or the folder that holds one. The caller frees it. */
json_t *baseline_load(const char *path, struct error *error);
/* Whether it is the result.json of that folder, however the paths are spelled. */
bool baseline_is_in(const char *path, const char *folder);
/*
 * Checks that the baseline has a completed time for `combination`, which has a `policy` and
 * `settings`. A baseline of one combination stands for all.
 */
bool baseline_covers(const json_t *baseline, const json_t *combination, struct error *error);
/* Adds `versus_baseline` to the result's summary; true if any entry is slower than tolerated. */
bool baseline_compare(json_t *result, const json_t *baseline, double tolerance,
                      struct warnings *warnings);
