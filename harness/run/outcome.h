/* A finished run as JSON. */
#pragma once

#include "run/links.h"

/*
 * Closes the run's files, writes links.csv, and returns the run's result less its `cost`. A run
 * that keeps files also gets a `picture`, which is for the report and no part of the result.
 */
json_t *outcome_build(struct conductor *conductor, struct error *error);
