#include "live/lineup.h"

#include "live/trunk.h"

static void free_seat(struct seat *seat)
{
    switch_tables_free(seat->tables);
    free(seat->ethdevs);
}

/* A seat keeps its index, so two lineups can share only those at the same one. */
static bool is_shared(const struct lineup *lineup, const struct lineup *other, size_t index)
{
    return other && index < other->seats.count &&
           other->seats.items[index].tables == lineup->seats.items[index].tables;
}

void lineup_free(struct lineup *lineup, const struct lineup *kept)
{
    for (size_t i = 0; i < lineup->seats.count; i++)
        if (!is_shared(lineup, kept, i))
            free_seat(&lineup->seats.items[i]);
    free(lineup->seats.items);
    map_free(&lineup->by_node);
    free(lineup);
}

static bool find_devices(struct seat *seat, uint16_t trunk, struct error *error)
{
    const struct program *program = seat->tables->program;

    seat->ethdevs = memory_zeroed(program->ports.count, sizeof(*seat->ethdevs));
    for (size_t port = 0; port < program->ports.count; port++) {
        const char *device = program->ports.items[port].device;

        seat->ethdevs[port] = NO_ETHDEV;
        if (device && trunk != NO_ETHDEV)
            return BAD_INPUT(error, "port %zu: a process that runs in step binds no device", port);
        if (device && !ethdev_find(device, &seat->ethdevs[port], error)) {
            error_prefix(error, "port %zu: ", port);
            return false;
        }
    }
    return true;
}

static const struct seat *seat_sharing_a_device(const struct lineup *lineup,
                                                const struct seat *seat)
{
    for (size_t port = 0; port < seat->tables->program->ports.count; port++) {
        for (size_t i = 0; seat->ethdevs[port] != NO_ETHDEV && i < lineup->seats.count; i++) {
            const struct seat *other = &lineup->seats.items[i];

            for (size_t theirs = 0; theirs < other->tables->program->ports.count; theirs++)
                if (other->ethdevs[theirs] == seat->ethdevs[port])
                    return other;
        }
    }
    return NULL;
}

static bool take_seat(struct lineup *lineup, const struct lineup *old, struct seat seat,
                      uint32_t lcore_count, struct error *error)
{
    const struct program *program = seat.tables->program;
    const uint64_t *index = map_find(&lineup->by_node, program->node);

    if (program->node > LINEUP_MAX_NODE_ID)
        return BAD_INPUT(error, "node %u is above the highest id, %u", program->node,
                         LINEUP_MAX_NODE_ID);
    if (!index) {
        const struct seat *partner = seat_sharing_a_device(lineup, &seat);

        seat.lcore = partner ? partner->lcore : trunk_lcore_of(program->node, lcore_count);
        *map_slot(&lineup->by_node, program->node) = lineup->seats.count;
        ARRAY_PUSH(&lineup->seats, seat);
        return true;
    }

    struct seat *present = &lineup->seats.items[*index];

    if (!is_shared(lineup, old, *index))
        return BAD_INPUT(error, "node %u has two programs in one request", program->node);
    if (present->tables->program->ports.count != program->ports.count)
        return BAD_INPUT(error, "the switch has %zu ports, and cannot change to %zu while it runs",
                         present->tables->program->ports.count, program->ports.count);
    seat.lcore = present->lcore;
    *present = seat;
    return true;
}

static bool add_program(struct lineup *lineup, const struct lineup *old, const json_t *json,
                        uint32_t lcore_count, uint16_t trunk, struct error *error)
{
    struct program *program = program_from_json(json, error);
    struct seat seat = {.tables = program ? switch_tables_build_with(program, old->plugins, error)
                                          : NULL};

    if (seat.tables && find_devices(&seat, trunk, error) &&
        take_seat(lineup, old, seat, lcore_count, error))
        return true;
    free_seat(&seat);
    return false;
}

/* `uses` has a key for each VLAN of a device that is taken, and one for the device's lcore. */
static bool check_device(struct map *uses, const struct seat *seat, size_t port,
                         struct error *error)
{
    const struct program_port *bound = &seat->tables->program->ports.items[port];
    uint64_t device = (uint64_t)seat->ethdevs[port] << 32;
    uint64_t *lcore = map_slot(uses, device | UINT32_MAX);

    if (*lcore && *lcore != seat->lcore + 1U)
        return BAD_INPUT(error, "device %s is in use on another lcore", bound->device);
    *lcore = seat->lcore + 1U;
    if (++*map_slot(uses, device | bound->vlan) > 1)
        return BAD_INPUT(error, "device %s has another port with the same VLAN", bound->device);
    return true;
}

static bool check_link(const struct lineup *lineup, const struct program_port *port,
                       struct error *error)
{
    const struct seat *peer = lineup_find(lineup, port->peer_node);

    if (!peer || port->peer_port < peer->tables->program->ports.count)
        return true;
    return BAD_INPUT(error, "it leads to port %u of %s, which has %zu ports", port->peer_port,
                     peer->tables->program->name, peer->tables->program->ports.count);
}

static bool check_wiring(const struct lineup *lineup, struct error *error)
{
    struct map uses = {0};
    bool sound = true;

    for (size_t i = 0; sound && i < lineup->seats.count; i++) {
        const struct seat *seat = &lineup->seats.items[i];
        const struct program *program = seat->tables->program;

        for (size_t port = 0; sound && port < program->ports.count; port++) {
            sound = seat->ethdevs[port] == NO_ETHDEV
                        ? check_link(lineup, &program->ports.items[port], error)
                        : check_device(&uses, seat, port, error);
            if (!sound)
                error_prefix(error, "%s: port %zu: ", program->name, port);
        }
    }
    map_free(&uses);
    return sound;
}

struct lineup *lineup_with(const struct lineup *old, const json_t *programs, uint32_t lcore_count,
                           uint16_t trunk, struct error *error)
{
    struct lineup *lineup = memory_zeroed(1, sizeof(*lineup));
    bool sound = true;

    lineup->plugins = old->plugins;
    for (size_t i = 0; i < old->seats.count; i++) {
        *map_slot(&lineup->by_node, old->seats.items[i].tables->program->node) = i;
        ARRAY_PUSH(&lineup->seats, old->seats.items[i]);
    }
    for (size_t i = 0; sound && i < json_array_size(programs); i++) {
        sound = add_program(lineup, old, json_array_get(programs, i), lcore_count, trunk, error);
        if (!sound)
            error_prefix(error, "programs[%zu]: ", i);
    }
    if (sound && check_wiring(lineup, error))
        return lineup;
    lineup_free(lineup, old);
    return NULL;
}
