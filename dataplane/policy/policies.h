/* The policies that are built in. */
#pragma once

#include "base/error.h"
#include "policy/railfab_policy.h"

extern const struct railfab_policy policy_ecmp;
extern const struct railfab_policy policy_ecmp_qp;
extern const struct railfab_policy policy_flowlet;
extern const struct railfab_policy policy_letflow;
extern const struct railfab_policy policy_spray;
extern const struct railfab_policy policy_adaptive;

/* The policy of that name, or NULL with an error that lists the names. */
const struct railfab_policy *policy_find(const char *name, struct error *error);
