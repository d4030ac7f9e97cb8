#include "live/worker.h"

void worker_init(struct worker *worker, struct crew *crew, uint32_t index)
{
    uint32_t count = crew->lcore_count;

    *worker = (struct worker){.crew = crew, .index = index, .next_elsewhere = TIME_NEVER};
    engine_init(&worker->engine, 0, &(struct engine_hooks){.context = worker});
    worker->engine.out.pool.free_buffer = mbuf_release;
    worker->gauge.pool = crew->pool;
    worker->lcores = memory_zeroed(count, sizeof(*worker->lcores));
    for (uint32_t other = 0; other < count; other++) {
        worker->lcores[other].out = crew->rings[index * count + other];
        worker->lcores[other].in = crew->rings[other * count + index];
    }
    for (uint16_t ethdev = 0; ethdev < RTE_MAX_ETHPORTS; ethdev++)
        worker->devices[ethdev].tx.ethdev = ethdev;
}

void worker_free(struct worker *worker)
{
    for (size_t node = 0; node < worker->switches.count; node++) {
        switch_free(worker->switches.items[node].sw);
        free(worker->switches.items[node].ports);
        free(worker->switches.items[node].links);
    }
    for (struct device *device = worker->devices; device < worker->devices + RTE_MAX_ETHPORTS;
         device++) {
        rte_pktmbuf_free_bulk(device->held + device->held_first, device->held_count);
        tx_queue_free(&device->tx);
        map_free(&device->vlans);
        free(device->ports.items);
    }
    for (uint32_t other = 0; other < worker->crew->lcore_count; other++)
        crossing_pair_free(&worker->lcores[other]);
    trunk_free(&worker->trunk);
    engine_free(&worker->engine);
    free(worker->switches.items);
    free(worker->polled.items);
    free(worker->lcores);
}

static void bind_device(struct worker *worker, struct live_port *port)
{
    struct device *device = &worker->devices[port->index];

    if (device->ports.count == 0)
        ARRAY_PUSH(&worker->polled, device);
    if (port->header.vlan)
        *map_slot(&device->vlans, port->header.vlan) = device->ports.count;
    else
        device->untagged = port;
    ARRAY_PUSH(&device->ports, port);
}

/* Says where a port leads, and whether that is anywhere. */
static bool wire_port(struct worker *worker, const struct seat *seat, struct live_port *port,
                      struct link_end *link)
{
    const struct program_port *wanted = &seat->tables->program->ports.items[port->number];
    const struct seat *peer = lineup_find(worker->lineup, wanted->peer_node);

    port->header = port_header_out(wanted);
    port->latency_ps = seat->tables->program->latency_ps;
    port->credit_bytes = 0;
    port->outlet = OUTLET_NONE;
    *link = (struct link_end){wanted->delay_ps, wanted->peer_node, wanted->peer_port};
    if (seat->ethdevs[port->number] != NO_ETHDEV) {
        port->outlet = OUTLET_DEVICE;
        port->index = seat->ethdevs[port->number];
        link->node = NODE_OUTSIDE;
        bind_device(worker, port);
    } else if (peer && peer->lcore == worker->index) {
        worker->engine.window_ps = time_min(worker->engine.window_ps,
                                            engine_window_of(wanted->rate_bps, wanted->delay_ps));
    } else if (peer) {
        port->outlet = OUTLET_LCORE;
        port->index = (uint16_t)peer->lcore;
    } else if (worker->crew->options.trunk != NO_ETHDEV) {
        port->outlet = OUTLET_TRUNK;
    }
    return peer || port->outlet != OUTLET_NONE;
}

static struct hosted_switch *host_switch(struct worker *worker, const struct switch_tables *tables)
{
    const struct program *program = tables->program;

    while (worker->switches.count <= program->node)
        ARRAY_PUSH(&worker->switches, (struct hosted_switch){0});

    struct hosted_switch *hosted = &worker->switches.items[program->node];

    if (!hosted->sw) {
        hosted->sw = switch_new(tables, worker->engine.now, &worker->engine.out);
        hosted->links = memory_zeroed(program->ports.count, sizeof(*hosted->links));
        hosted->ports = memory_zeroed(program->ports.count, sizeof(*hosted->ports));
        for (size_t port = 0; port < program->ports.count; port++)
            hosted->ports[port] = (struct live_port){
                .node = program->node, .number = (uint16_t)port, .last_arrival = -1};
    } else if (hosted->tables != tables) {
        switch_take(hosted->sw, tables, worker->engine.now);
    }
    hosted->tables = tables;
    return hosted;
}

static void take_seat(struct worker *worker, const struct seat *seat)
{
    const struct program *program = seat->tables->program;
    const struct map *mirrored = worker->crew->options.mirrored;
    struct hosted_switch *hosted = host_switch(worker, seat->tables);

    for (size_t port = 0; port < program->ports.count; port++)
        switch_set_link(hosted->sw, (uint16_t)port,
                        wire_port(worker, seat, &hosted->ports[port], &hosted->links[port]),
                        worker->engine.now);
    worker->engine.seed = program->seed;
    engine_attach(&worker->engine, program->node,
                  &(struct engine_node){
                      .step = switch_step,
                      .state = hosted->sw,
                      .links = hosted->links,
                      .latency_ps = program->latency_ps,
                      .tapped = mirrored && map_find(mirrored, program->node),
                  });
}

static void take_lineup(struct worker *worker, const struct lineup *lineup)
{
    for (size_t i = 0; i < worker->polled.count; i++) {
        worker->polled.items[i]->ports.count = 0;
        worker->polled.items[i]->untagged = NULL;
        map_free(&worker->polled.items[i]->vlans);
    }
    worker->polled.count = 0;
    worker->lineup = lineup;
    worker->engine.window_ps = WINDOW_MAX_PS;
    for (size_t i = 0; i < lineup->seats.count; i++)
        if (lineup->seats.items[i].lcore == worker->index)
            take_seat(worker, &lineup->seats.items[i]);
}

static void read_out(const struct worker *worker, struct readout *readout)
{
    for (size_t i = 0; i < worker->lineup->seats.count; i++) {
        const struct seat *seat = &worker->lineup->seats.items[i];
        uint32_t node = seat->tables->program->node;

        if (seat->lcore != worker->index || (readout->node != UINT32_MAX && readout->node != node))
            continue;

        const struct fabric_switch *sw = worker->switches.items[node].sw;

        readout->switches[i].fault = switch_fault(sw);
        readout->switches[i].counters.totals = *switch_totals(sw);
        if (readout->with_ports)
            switch_read_counters(sw, worker->engine.now, &readout->switches[i].counters);
    }
    for (size_t i = 0; i < worker->polled.count; i++)
        readout->devices[worker->polled.items[i]->tx.ethdev] = worker->polled.items[i]->counters;
    readout->max_late_ns[worker->index] = worker->max_late_ns;
}

bool worker_obey(struct worker *worker)
{
    const struct orders *orders =
        atomic_load_explicit(&worker->crew->published, memory_order_acquire);

    if (orders->serial != worker->serial) {
        worker->serial = orders->serial;
        if (!orders->lineup)
            return false;
        if (!orders->readout || !worker->lineup)
            take_lineup(worker, orders->lineup);
        if (orders->readout)
            read_out(worker, orders->readout);
    }
    rte_rcu_qsbr_quiescent(worker->crew->readers, worker->index);
    return true;
}

void worker_send_across(struct worker *worker, const struct live_port *port,
                        const struct link_end *link, struct packet *packet, time_ps time)
{
    packet->port = link->port;
    ARRAY_PUSH(&worker->lcores[port->index].unsent, (struct crossing){*packet, time, link->node});
    packet->flags = 0; /* its buffer has gone with the copy */
    packet_free(&worker->engine.out.pool, packet);
}

void worker_take_across(struct worker *worker, struct crossing_pair *pair, time_ps time)
{
    struct packet *packet = packet_new(&worker->engine.out.pool);

    *packet = pair->first.packet;
    pair->has_first = false;
    engine_post(&worker->engine, pair->first.node, packet, time);
}
