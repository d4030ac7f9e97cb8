/* Whether two runs did the same work, by the `work` that each lists (see run/work.h). */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* With `any_batch`, training entries may differ in their global batch. */
bool work_is_same(const json_t *work, const json_t *other, bool any_batch);
/*
 * The first difference, as in "workload[1] has ranks 8 against 16"; NULL if there is none.
 * With `is_partial`, `other` is from work_infer(), and what it lacks is no difference. The caller
 * frees it.
 */
char *work_difference(const json_t *work, const json_t *other, bool is_partial);
/* What the figures of a completed run of 0.1.0, which has no `work`, show. The caller frees it. */
json_t *work_infer(const json_t *run);
