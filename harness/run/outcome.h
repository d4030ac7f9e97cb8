/* A finished run as JSON. */
#pragma once

#include "run/links.h"

/* Closes the run's files, writes links.csv, and returns the run's result less its `cost`. */
json_t *outcome_build(struct conductor *conductor, struct error *error);
