/* Calls to a lab's processes. Each takes over `params`, and returns a new reference or NULL. */
#pragma once

#include "live/lab/lab.h"

json_t *lab_call_control(const struct lab *lab, const char *method, json_t *params,
                         struct error *error);
/* One on this machine is called directly, so that it can be watched without the controller. */
json_t *lab_call_process(const struct lab *lab, const char *name, const char *method,
                         json_t *params, struct error *error);
