/*
 * One switch's route table, gathered a destination at a time and then summarised.
 *
 * A route that leads downward or sideways covers only its own destinations, and the one summary
 * leads upward. So an address that no host has climbs until some switch has no route for it.
 */
#pragma once

#include "routing/destinations.h"
#include "routing/groups.h"
#include "routing/paths.h"

/* Destinations in a row that share a group. */
struct stretch {
    uint32_t first;
    uint32_t count;
    uint32_t group;
};

struct table {
    struct group_maker groups;
    ARRAY(struct stretch) stretches;
};

/* Notes where the switch sends the next destination, which `paths` has just searched for. */
void table_add(struct table *table, const struct paths *paths, uint32_t destination);
/* Writes the routes into the table's program. */
void routes_finish(struct table *table, const struct destinations *destinations);
void table_free(struct table *table);
