#include "policy/policies.h"

#include <string.h>

static const struct railfab_policy *const policies[] = {
    &policy_ecmp,    &policy_ecmp_qp, &policy_flowlet,
    &policy_letflow, &policy_spray,   &policy_adaptive,
};

const struct railfab_policy *policy_find(const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        if (strcmp(policies[i]->name, name) == 0)
            return policies[i];
    error_set(error, ERROR_BAD_INPUT, "\"%.200s\" is no policy; choose from", name);
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        error_set(error, ERROR_BAD_INPUT, "%s%s %s", error->message, i ? "," : "",
                  policies[i]->name);
    return NULL;
}
