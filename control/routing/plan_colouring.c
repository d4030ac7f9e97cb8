/*
 * Paths in a Clos, as the edge colouring of a bipartite graph: the switches that flows leave, those
 * that they reach, an edge for each flow, and a colour for each switch above. A flow that finds no
 * colour with room at both its ends makes room by swapping two colours along a chain of other
 * flows. In a whole fabric that always works (Konig's theorem), so no link gets more than its
 * share. Then both ends climb a tier, and the same is done there.
 */
#include <math.h>

#include "routing/planner.h"

#define NO_WAY UINT16_MAX
/* Only broken links can make a swap fail, and then another pair of colours may do. */
#define MAX_SWAP_TRIES 64
#define RELIEF_PASSES 32
/* A whole plan stops looking for relief after so many swaps, since there may be none. */
#define MAX_RELIEF_SWAPS 20000

enum {
    UP,
    DOWN
};

/* The bundle that a colour takes up from a switch, or down to it. */
static uint32_t bundle_at(const struct planner *planner, uint16_t index, unsigned side,
                          uint16_t colour)
{
    uint32_t up = planner->switches[index].ups.items[colour];

    return side == UP ? up : planner->bundles[up].reverse;
}

static struct bundle_use *use_of(const struct planner *planner, const struct journey *journey,
                                 unsigned side, uint16_t colour)
{
    return &planner->bundles[bundle_at(planner, journey->ends[side], side, colour)];
}

static uint16_t above(const struct planner *planner, uint16_t index, uint16_t colour)
{
    return planner->paths.bundles.items[bundle_at(planner, index, UP, colour)].peer;
}

static uint16_t colour_count(const struct planner *planner, const uint16_t ends[2])
{
    size_t count = planner->switches[ends[UP]].ups.count;

    return count == planner->switches[ends[DOWN]].ups.count ? (uint16_t)count : 0;
}

static bool is_alive(const struct planner *planner, uint16_t index, uint16_t colour)
{
    return planner->paths.bundles.items[bundle_at(planner, index, UP, colour)].now_bps > 0;
}

/* How many climbs bring two ends together if the first is by this colour; or NO_WAY. */
/* NOLINTNEXTLINE(misc-no-recursion): each call is a tier higher. */
static uint16_t climbs_by(struct planner *planner, const uint16_t ends[2], uint16_t colour)
{
    if (!is_alive(planner, ends[UP], colour) || !is_alive(planner, ends[DOWN], colour))
        return NO_WAY;

    uint16_t next[2] = {above(planner, ends[UP], colour), above(planner, ends[DOWN], colour)};

    if (next[UP] == next[DOWN])
        return 1;

    uint64_t key = (uint64_t)next[UP] << 16 | next[DOWN];
    const uint64_t *known = map_find(&planner->climbs, key);
    uint16_t fewest = NO_WAY;

    if (known)
        return (uint16_t)*known;
    for (uint16_t other = 0; other < colour_count(planner, next); other++) {
        uint16_t climbs = climbs_by(planner, next, other);

        fewest = climbs < fewest - 1 ? (uint16_t)(climbs + 1) : fewest;
    }
    *map_slot(&planner->climbs, key) = fewest;
    return fewest;
}

static bool is_open(struct planner *planner, const struct journey *journey, uint16_t colour)
{
    return climbs_by(planner, journey->ends, colour) == journey->climbs_left;
}

bool plan_can_colour(struct planner *planner, struct journey *journey)
{
    const struct topology *topology = planner->input->topology;
    uint32_t host = journey->flow->destination;
    const struct reach *reaches = planner_reaches(planner, host);
    uint16_t entry = planner_entry(planner, journey->flow);
    uint16_t distance = reaches[entry].distance;
    uint32_t ways = 0;

    journey->ends[UP] = entry;
    journey->ends[DOWN] = (uint16_t)(topology_port(topology, host, 0)->peer - topology->host_count);
    journey->climbs_left = distance / 2;
    if (topology->nodes[host].port_count > 1 || distance == 0 || distance % 2 ||
        distance > 2 * PLAN_MAX_CLIMB)
        return false;
    for (uint32_t at = planner->paths.first_bundle[entry];
         at < planner->paths.first_bundle[entry + 1]; at++)
        ways += planner_leads_on(planner, reaches, at);
    for (uint16_t colour = 0; colour < colour_count(planner, journey->ends); colour++)
        ways -= is_open(planner, journey, colour);
    return ways == 0;
}

/* Deals the switch's waiting flows out as if nothing at their far ends mattered. */
static double least_crowding(struct planner *planner, uint16_t index, unsigned side)
{
    const struct switch_use *here = &planner->switches[index];
    double least = 0;

    for (uint32_t flow = 0; flow < here->waiting[side]; flow++) {
        struct bundle_use *best = NULL;

        least = INFINITY;
        for (uint16_t colour = 0; colour < (uint16_t)here->ups.count; colour++) {
            uint32_t bundle = bundle_at(planner, index, side, colour);
            double crowding =
                is_alive(planner, index, colour)
                    ? planner_crowding(planner, bundle, planner->bundles[bundle].limit + 1)
                    : INFINITY;

            best = crowding < least ? &planner->bundles[bundle] : best;
            least = fmin(crowding, least);
        }
        if (best)
            best->limit++;
    }
    return least;
}

/* No bundle of a switch may be more crowded than the worst has to be. */
static void set_limits(struct planner *planner, uint16_t index, unsigned side)
{
    struct switch_use *here = &planner->switches[index];

    if (here->waiting[side] == 0)
        return;
    for (uint16_t colour = 0; colour < (uint16_t)here->ups.count; colour++)
        planner->bundles[bundle_at(planner, index, side, colour)].limit = 0;

    double crowding = least_crowding(planner, index, side);

    for (uint16_t colour = 0; colour < (uint16_t)here->ups.count; colour++) {
        uint32_t bundle = bundle_at(planner, index, side, colour);

        planner->bundles[bundle].limit =
            (uint32_t)(crowding * (double)planner->paths.bundles.items[bundle].now_bps + 1e-3);
    }
    here->waiting[side] = 0;
}

/* Counts a journey in, or out, at the switch that it will climb on from. */
static void announce(struct planner *planner, const struct journey *journey, unsigned side,
                     bool comes)
{
    struct switch_use *next =
        &planner->switches[above(planner, journey->ends[side], journey->colour)];

    if (journey->climbs_left == 1)
        return;
    if (comes)
        planner->excess += ++next->arriving[side] > next->up_cables;
    else
        planner->excess -= next->arriving[side]-- > next->up_cables;
}

static void paint(struct planner *planner, struct journey *journey, uint16_t colour)
{
    journey->colour = colour;
    for (unsigned side = UP; side <= DOWN; side++) {
        struct bundle_use *use = use_of(planner, journey, side, colour);

        use->load++;
        ARRAY_PUSH(&use->journeys, journey);
        announce(planner, journey, side, true);
    }
}

static void strip(struct planner *planner, struct journey *journey)
{
    for (unsigned side = UP; side <= DOWN; side++) {
        struct bundle_use *use = use_of(planner, journey, side, journey->colour);
        size_t at = --use->journeys.count;

        while (use->journeys.items[at] != journey)
            at--;
        use->journeys.items[at] = use->journeys.items[use->journeys.count];
        use->load--;
        announce(planner, journey, side, false);
    }
    journey->colour = NO_COLOUR;
}

static bool has_room(const struct planner *planner, const struct journey *journey, unsigned side,
                     uint16_t colour)
{
    const struct bundle_use *use = use_of(planner, journey, side, colour);

    return use->load < use->limit;
}

static bool fits(struct planner *planner, const struct journey *journey, uint16_t colour)
{
    return has_room(planner, journey, UP, colour) && has_room(planner, journey, DOWN, colour) &&
           is_open(planner, journey, colour);
}

/* How crowded a colour's links are, with those of the next climb; then how much used at all. */
static double cost_of(const struct planner *planner, const struct journey *journey, uint16_t colour)
{
    double cost = 0;

    for (unsigned side = UP; side <= DOWN; side++) {
        uint32_t bundle = bundle_at(planner, journey->ends[side], side, colour);
        const struct switch_use *next =
            &planner->switches[above(planner, journey->ends[side], colour)];
        double crowding = planner_crowding(planner, bundle, 1);

        if (journey->climbs_left > 1)
            crowding = fmax(crowding, (next->arriving[side] + 1) / next->up_bps) + crowding / 64;
        cost += crowding * crowding * (1 + planner->bundles[bundle].ever * 1e-9);
    }
    return cost;
}

static uint16_t cheapest(struct planner *planner, const struct journey *journey,
                         bool (*allowed)(struct planner *, const struct journey *, uint16_t))
{
    uint16_t best = NO_COLOUR;
    double least = INFINITY;

    for (uint16_t colour = 0; colour < colour_count(planner, journey->ends); colour++) {
        double cost =
            allowed(planner, journey, colour) ? cost_of(planner, journey, colour) : INFINITY;

        best = cost < least ? colour : best;
        least = fmin(cost, least);
    }
    return best;
}

/* One that can leave the bundle for the other colour; for choice, one that climbs no further. */
static struct journey *find_movable(struct planner *planner, const struct bundle_use *use,
                                    uint16_t other)
{
    struct journey *found = NULL;

    for (size_t at = use->journeys.count; at-- > 0 && !(found && found->climbs_left == 1);) {
        struct journey *journey = use->journeys.items[at];

        if (journey->moved_in != planner->serial && is_open(planner, journey, other))
            found = journey;
    }
    return found;
}

static void swap_colour(struct planner *planner, struct journey *journey, uint16_t first,
                        uint16_t second)
{
    uint16_t other = journey->colour == first ? second : first;

    strip(planner, journey);
    paint(planner, journey, other);
}

static void start_swap(struct planner *planner, struct journey *journey)
{
    journey->moved_in = ++planner->serial;
    planner->moved.count = 0;
}

/* Moves others out of the journey's way at one end, and others out of theirs; false if it sticks.
 */
static bool make_room(struct planner *planner, struct journey *journey, unsigned side,
                      uint16_t first, uint16_t second)
{
    for (;; side = !side) {
        const struct bundle_use *use = use_of(planner, journey, side, journey->colour);
        uint16_t other = journey->colour == first ? second : first;

        if (use->load <= use->limit)
            return true;
        journey =
            has_room(planner, journey, side, other) ? find_movable(planner, use, other) : NULL;
        if (!journey)
            return false;
        journey->moved_in = planner->serial;
        swap_colour(planner, journey, first, second);
        ARRAY_PUSH(&planner->moved, journey);
    }
}

static void undo_moves(struct planner *planner, uint16_t first, uint16_t second)
{
    for (size_t i = 0; i < planner->moved.count; i++)
        swap_colour(planner, planner->moved.items[i], first, second);
}

/* `first` has room on the way up, and `second` on the way down. */
static bool paint_by_swap(struct planner *planner, struct journey *journey, uint16_t first,
                          uint16_t second)
{
    start_swap(planner, journey);
    paint(planner, journey, first);
    if (make_room(planner, journey, DOWN, first, second))
        return true;
    undo_moves(planner, first, second);
    strip(planner, journey);
    return false;
}

/* Where twice as many flows as cables meet, there is no freeing them of each other. */
static bool will_just_collide(const struct planner *planner, const struct journey *journey)
{
    for (unsigned side = UP; journey->climbs_left > 1 && side <= DOWN; side++) {
        const struct switch_use *next =
            &planner->switches[above(planner, journey->ends[side], journey->colour)];

        if (next->arriving[side] > next->up_cables && next->arriving[side] <= 2 * next->up_cables)
            return true;
    }
    return false;
}

/* Takes any swap that leaves no more flows without a cable above: an even one may open a better. */
static void relieve(struct planner *planner, struct journey *journey)
{
    uint16_t old = journey->colour;
    int64_t excess = planner->excess;
    uint16_t count = colour_count(planner, journey->ends);
    uint64_t first = hash_mix(planner->serial) >> 1;

    for (uint16_t step = 0; step < count; step++) {
        uint16_t new = (uint16_t)((first + step) % count);

        if (new == old || !is_open(planner, journey, new))
            continue;
        planner->relief_swaps++;
        start_swap(planner, journey);
        swap_colour(planner, journey, old, new);
        ARRAY_PUSH(&planner->moved, journey);
        if (make_room(planner, journey, DOWN, old, new) &&
            make_room(planner, journey, UP, old, new) && planner->excess <= excess)
            return;
        undo_moves(planner, old, new);
    }
}

static bool paint_by_any_swap(struct planner *planner, struct journey *journey)
{
    uint16_t count = colour_count(planner, journey->ends);
    unsigned tries = 0;

    for (uint16_t first = 0; first < count; first++) {
        if (!has_room(planner, journey, UP, first) || !is_open(planner, journey, first))
            continue;
        for (uint16_t second = 0; second < count && tries < MAX_SWAP_TRIES; second++) {
            if (!has_room(planner, journey, DOWN, second))
                continue;
            if (paint_by_swap(planner, journey, first, second))
                return true;
            tries++;
        }
    }
    return false;
}

static void paint_best(struct planner *planner, struct journey *journey)
{
    uint16_t colour = cheapest(planner, journey, fits);

    if (colour != NO_COLOUR)
        paint(planner, journey, colour);
    else if (!paint_by_any_swap(planner, journey))
        paint(planner, journey, cheapest(planner, journey, is_open));
}

/* After a failure, a flow whose path is still good keeps it: moving it would reorder its packets.
 */
static void paint_as_before(struct planner *planner, struct journey *journey, unsigned climb)
{
    uint16_t habit = journey->habits[climb];

    journey->colour = NO_COLOUR;
    if (habit < colour_count(planner, journey->ends) && fits(planner, journey, habit))
        paint(planner, journey, habit);
}

static void climb_on(struct planner *planner, struct journey *journey, unsigned climb)
{
    for (unsigned side = UP; side <= DOWN; side++) {
        uint32_t bundle = bundle_at(planner, journey->ends[side], side, journey->colour);

        planner->bundles[bundle].journeys.count = 0;
        planner_take(planner, journey->flow, bundle);
        journey->ends[side] = above(planner, journey->ends[side], journey->colour);
        planner->switches[journey->ends[side]].arriving[side] = 0;
    }
    journey->habits[climb] = journey->colour;
    journey->climbs_left--;
}

static int by_climbs_left(const void *first, const void *second)
{
    const struct journey *a = first;
    const struct journey *b = second;

    return a->climbs_left != b->climbs_left ? b->climbs_left - a->climbs_left
                                            : (a->flow > b->flow) - (a->flow < b->flow);
}

static void colour_one_climb(struct planner *planner, struct journey *journeys, size_t count,
                             unsigned climb)
{
    for (size_t i = 0; i < 2 * count; i++)
        planner->switches[journeys[i / 2].ends[i % 2]].waiting[i % 2]++;
    for (size_t i = 0; i < 2 * count; i++)
        set_limits(planner, journeys[i / 2].ends[i % 2], i % 2);
    for (size_t i = 0; i < count; i++)
        paint_as_before(planner, &journeys[i], climb);
    for (size_t i = 0; i < count; i++)
        if (journeys[i].colour == NO_COLOUR)
            paint_best(planner, &journeys[i]);
    for (size_t i = 0; i < RELIEF_PASSES * count && planner->relief_swaps < MAX_RELIEF_SWAPS; i++)
        if (will_just_collide(planner, &journeys[i % count]))
            relieve(planner, &journeys[i % count]);
    for (size_t i = 0; i < count; i++)
        climb_on(planner, &journeys[i], climb);
}

/* Those that climb highest choose first, since they have the links above to think of too. */
void plan_colour(struct planner *planner, struct journey *journeys, size_t count)
{
    qsort(journeys, count, sizeof(*journeys), by_climbs_left);
    for (unsigned climb = 0; count > 0; climb++) {
        colour_one_climb(planner, journeys, count, climb);
        while (count > 0 && journeys[count - 1].climbs_left == 0)
            count--;
    }
}
