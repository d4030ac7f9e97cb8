/* An lcore that keeps time by the player's grants. */
#include "live/worker.h"

struct stepper {
    struct worker *worker;
    time_ps granted; /* TIME_NEVER while there is no grant to run */
    bool report_due;
    bool gauge_wanted;
    bool parting;
};

static void export_packet(struct worker *worker, uint32_t node, struct packet *packet, time_ps time)
{
    const struct live_port *port = &worker->switches.items[node].ports[packet->port];
    const struct link_end *link = &worker->switches.items[node].links[packet->port];

    if (port->outlet == OUTLET_LCORE) {
        worker->next_elsewhere = time_min(worker->next_elsewhere, time);
        worker_send_across(worker, port, link, packet, time);
        return;
    }

    struct trunk_prefix prefix = trunk_prefix_of(packet, link->node, link->port, time);

    trunk_send(&worker->trunk, &prefix,
               memory_checked(mbuf_from_packet(packet, &port->header, &worker->engine.out.pool,
                                               worker->crew->pool)));
}

static void export_packets(void *context, uint32_t node, const struct timed_packet *packets,
                           size_t count)
{
    for (size_t i = 0; i < count; i++)
        export_packet(context, node, packets[i].packet, packets[i].time);
}

static void mirror(void *context, uint32_t node, const struct packet *packet, time_ps time)
{
    struct worker *worker = context;
    const struct program *program = worker->switches.items[node].tables->program;
    struct link_header header = port_header_in(&program->ports.items[packet->port]);

    trunk_send(&worker->trunk,
               &(struct trunk_prefix){.kind = TRUNK_MIRROR, .node = node, .time = time},
               memory_checked(mbuf_copy_of_packet(packet, &header, worker->crew->pool)));
}

static bool is_for_a_port_here(const struct worker *worker, const struct trunk_prefix *prefix)
{
    return engine_holds(&worker->engine, prefix->node) && prefix->time >= worker->engine.now &&
           prefix->port < worker->switches.items[prefix->node].tables->program->ports.count;
}

static void receive(void *context, const struct trunk_prefix *prefix, struct rte_mbuf *mbuf)
{
    struct stepper *stepper = context;
    struct worker *worker = stepper->worker;

    if (prefix->kind == TRUNK_FRAME && is_for_a_port_here(worker, prefix)) {
        struct packet *packet = mbuf_to_packet(mbuf, &worker->engine.out.pool, &worker->gauge);

        trunk_prefix_apply(prefix, packet);
        engine_post(&worker->engine, prefix->node, packet, prefix->time);
        return;
    }
    if (prefix->kind == TRUNK_GRANT || prefix->kind == TRUNK_GAUGE || prefix->kind == TRUNK_GOODBYE)
        stepper->granted = prefix->time;
    stepper->gauge_wanted = prefix->kind == TRUNK_GAUGE;
    stepper->parting |= prefix->kind == TRUNK_GOODBYE;
    rte_pktmbuf_free(mbuf);
}

/* Moves packets to and from the other lcores, and says whether any moved. */
static bool cross(struct worker *worker, bool *flushed)
{
    bool any = false;

    *flushed = true;
    for (uint32_t other = 0; other < worker->crew->lcore_count; other++) {
        struct crossing_pair *pair = &worker->lcores[other];
        bool moved = crossing_flush(pair);

        for (; crossing_peek(pair); moved = true)
            worker_take_across(worker, pair, pair->first.time);
        if (moved)
            doorbell_ring(&worker->crew->options.bells[other]);
        any |= moved;
        *flushed &= pair->unsent.count == 0;
    }
    return any;
}

static void report(struct worker *worker, bool with_gauge)
{
    struct rte_mbuf *mbuf = trunk_new_mbuf(&worker->trunk);
    struct trunk_report report = {
        .next = engine_next(&worker->engine),
        .next_elsewhere = worker->next_elsewhere,
        .last_move = worker->engine.last_move,
        .unfinished = worker->engine.out.unfinished,
    };

    for (size_t node = 0; with_gauge && node < worker->switches.count; node++) {
        if (worker->switches.items[node].sw) {
            struct switch_gauge gauge = switch_read_gauge(worker->switches.items[node].sw);

            switch_gauge_add(&report.gauge, &gauge);
        }
    }
    worker->next_elsewhere = TIME_NEVER;
    memcpy(rte_pktmbuf_append(mbuf, sizeof(report)), &report, sizeof(report));
    trunk_send(&worker->trunk, &(struct trunk_prefix){.kind = TRUNK_REPORT}, mbuf);
}

/*
 * The rings are emptied after the grant has come, so they hold all that any lcore sent before it
 * reported. This lcore in turn reports only when all that it sent is in the rings.
 */
static bool take_turn(struct stepper *stepper)
{
    struct worker *worker = stepper->worker;
    bool gone = stepper->parting && !stepper->report_due && trunk_is_flushed(&worker->trunk);
    bool flushed = false;

    if (gone)
        return false;

    bool moved = trunk_poll(&worker->trunk);

    moved |= cross(worker, &flushed);
    if (stepper->granted != TIME_NEVER) {
        engine_run(&worker->engine, stepper->granted);
        stepper->granted = TIME_NEVER;
        stepper->report_due = moved = true;
        cross(worker, &flushed);
    }
    if (stepper->report_due && flushed) {
        report(worker, stepper->gauge_wanted);
        stepper->report_due = false;
        moved = true;
    }
    return moved;
}

void worker_follow_grants(struct worker *worker)
{
    struct doorbell *bells = worker->crew->options.bells;
    struct stepper stepper = {.worker = worker, .granted = TIME_NEVER};

    worker->engine.hooks.export = export_packets;
    worker->engine.hooks.tap = mirror;
    worker->trunk = (struct trunk){
        .tx = {.ethdev = worker->crew->options.trunk, .queue = (uint16_t)worker->index},
        .pool = worker->crew->pool,
        .far_bell = &bells[DOORBELL_OF_PLAYER],
        .receive = receive,
        .context = &stepper,
    };
    for (;;) {
        unsigned rings = doorbell_rings(&bells[worker->index]);

        if (!worker_obey(worker))
            break;
        if (!take_turn(&stepper))
            doorbell_wait(&bells[worker->index], rings);
    }
    worker->trunk.context = NULL;
}
