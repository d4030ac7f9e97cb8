/* Which host stands for each address of a capture. The caller frees a placement. */
#pragma once

#include "topology/topology.h"
#include "wire/address.h"

struct placed_address {
    struct ip_address address;
    uint32_t host;
};

/* In the order of ip_address_compare(). One host may have several addresses. */
struct placement {
    ARRAY(struct placed_address) addresses;
};

/* The text of a scenario whose 400G Clos has room for this many hosts. The caller frees it. */
char *placement_default_fabric(size_t host_count);

/* `rule` is "packed", "spread" or an IP plan such as "10.{rail}.0.{domain}". */
bool placement_by_rule(struct placement *placement, const struct topology *topology,
                       const struct ip_address *addresses, size_t count, const char *rule,
                       struct error *error);
/*
 * From a CSV of `address,host`. Each of `addresses` must be in it, and only those are kept; when
 * `addresses` is NULL every row is kept.
 */
bool placement_from_file(struct placement *placement, const struct topology *topology,
                         const struct ip_address *addresses, size_t count, const char *path,
                         struct error *error);
void placement_write(const struct placement *placement, const struct topology *topology, FILE *out);
void placement_free(struct placement *placement);
