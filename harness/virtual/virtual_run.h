/* A run in virtual time: one engine steps every switch and host, as fast as it can. */
#pragma once

#include "run/run.h"

/* The run's result, less its cost, or NULL. */
json_t *virtual_run(const struct run_request *request, struct error *error);
