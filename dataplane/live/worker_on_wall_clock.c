/*
 * An lcore that keeps the wall clock's time, and serves devices. A stall of the machine must not
 * pass for an event in the fabric: fabric time then slips rather than leaps, so that no shaper
 * saves up credit, and frames stay in their device while a lossless port has no room for them.
 */
#include <rte_cycles.h>

#include "base/clock.h"
#include "live/worker.h"

/* The most wall time for which overdue work is made up at once. */
#define CATCH_UP_NS 250000
/* Frames that a device may refuse for now before further ones are dropped. */
#define MAX_UNSENT_FRAMES 1024
#define IDLE_BEFORE_SLEEP_NS 200000
#define MAX_SLEEP_NS 1000000

struct wall_clock {
    uint64_t start_cycles;
    double ps_per_cycle;
    double ps_per_ns; /* fabric time for wall time */
    time_ps slipped;
    time_ps catch_up_ps;
    time_ps last_busy;
};

/* The span of fabric time in which this poll's frames came. */
struct poll {
    time_ps start;
    time_ps end;
};

static void send_to_device(struct worker *worker, const struct live_port *port,
                           struct packet *packet)
{
    struct device *device = &worker->devices[port->index];

    /* A pause frame has no tag, unless that is the only way to tell whose it is. */
    if (packet->kind == PACKET_PAUSE && port->header.vlan && device->ports.count > 1)
        packet->flags |= PACKET_TAGGED;

    struct rte_mbuf *mbuf =
        mbuf_from_packet(packet, &port->header, &worker->engine.out.pool, worker->crew->pool);

    if (mbuf && (device->tx.frames.count < MAX_UNSENT_FRAMES || tx_queue_flush(&device->tx) > 0)) {
        ARRAY_PUSH(&device->tx.frames, mbuf);
    } else {
        device->counters.tx_refused++;
        rte_pktmbuf_free(mbuf);
    }
}

static void export_packets(void *context, uint32_t node, const struct timed_packet *packets,
                           size_t count)
{
    struct worker *worker = context;
    const struct hosted_switch *hosted = &worker->switches.items[node];

    for (size_t i = 0; i < count; i++) {
        struct packet *packet = packets[i].packet;
        const struct live_port *port = &hosted->ports[packet->port];

        if (port->outlet == OUTLET_DEVICE)
            send_to_device(worker, port, packet);
        else if (port->outlet == OUTLET_LCORE)
            worker_send_across(worker, port, &hosted->links[packet->port], packet,
                               time_max(packets[i].time - worker->engine.now, 0));
        else
            packet_free(&worker->engine.out.pool, packet);
    }
}

/* Asks the switch for room only once it has seen all that came before. */
static bool renew_credit(struct worker *worker, struct live_port *port, uint32_t bytes)
{
    if (port->last_arrival >= worker->engine.now)
        return false;
    port->credit_bytes = switch_ingress_room(worker->switches.items[port->node].sw, port->number);
    return port->credit_bytes >= bytes;
}

/* Books a frame in at about `time`, after the port's last one. False if it has to wait. */
static inline bool admit(struct worker *worker, struct live_port *port, uint32_t length,
                         time_ps *time)
{
    uint32_t bytes =
        RTE_MIN(RTE_MAX(length, (uint32_t)FRAME_MIN_BYTES), (uint32_t)FRAME_MAX_BYTES) + FCS_BYTES;

    if (port->credit_bytes < bytes && !renew_credit(worker, port, bytes))
        return false;
    port->credit_bytes -= bytes;
    port->last_arrival = time_max(*time + port->latency_ps, port->last_arrival + 1);
    *time = port->last_arrival - port->latency_ps;
    return true;
}

static struct live_port *port_by_vlan(const struct device *device, const struct rte_mbuf *mbuf)
{
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    bool tagged = mbuf->data_len >= ETHERNET_BYTES + VLAN_TAG_BYTES &&
                  load_be16(frame + 12) == ETHERTYPE_8021Q;
    const uint64_t *index = tagged ? map_find(&device->vlans, load_be16(frame + 14) & 0xfff) : NULL;

    if (index)
        return device->ports.items[*index];
    return !tagged && device->ports.count == 1 ? device->ports.items[0] : device->untagged;
}

/* A device gives no times, so a burst is spread evenly over the time since the last poll. */
static bool poll_device(struct worker *worker, struct device *device, const struct poll *poll)
{
    if (device->held_count == 0) {
        device->held_first = 0;
        device->held_count = rte_eth_rx_burst(device->tx.ethdev, 0, device->held, BURST_FRAMES);
        if (device->held_count == 0)
            return false;
    }

    struct rte_mbuf **mbufs = device->held + device->held_first;
    uint16_t count = device->held_count;
    time_ps gap = (poll->end - poll->start) / count;
    uint16_t taken = 0;

    for (; taken < count; taken++) {
        struct rte_mbuf *mbuf = mbufs[taken];
        struct live_port *port =
            device->vlans.count ? port_by_vlan(device, mbuf) : device->untagged;
        time_ps time = poll->start + gap * taken;

        if (!port) {
            device->counters.rx_unbound++;
            rte_pktmbuf_free(mbuf);
            continue;
        }
        if (!admit(worker, port, mbuf->pkt_len, &time))
            break;

        struct packet *packet = mbuf_to_packet(mbuf, &worker->engine.out.pool, &worker->gauge);

        packet->port = port->number;
        engine_post(&worker->engine, port->node, packet, time);
    }
    device->held_first += taken;
    device->held_count -= taken;
    return true;
}

static bool poll_lcore(struct worker *worker, struct crossing_pair *pair, const struct poll *poll)
{
    const struct crossing *crossing = NULL;
    unsigned taken = 0;

    for (; taken < 4 * BURST_FRAMES && (crossing = crossing_peek(pair)); taken++) {
        time_ps time = poll->start + crossing->time;

        /* The sender may have had a new switch's program a moment sooner than this lcore. */
        if (!engine_holds(&worker->engine, crossing->node) ||
            !admit(worker, &worker->switches.items[crossing->node].ports[crossing->packet.port],
                   crossing->packet.length, &time))
            return true;
        worker_take_across(worker, pair, time);
    }
    return taken > 0;
}

static time_ps read_clock(struct wall_clock *clock, struct worker *worker, time_ps next)
{
    double cycles = (double)(int64_t)(rte_rdtsc() - clock->start_cycles);
    time_ps now = (time_ps)(cycles * clock->ps_per_cycle) - clock->slipped;
    time_ps overdue = now - time_min(next, now);
    int64_t late_ns = (int64_t)((double)overdue / clock->ps_per_ns);

    worker->max_late_ns = RTE_MAX(worker->max_late_ns, late_ns);
    if (overdue > clock->catch_up_ps) {
        clock->slipped += overdue - clock->catch_up_ps;
        now -= overdue - clock->catch_up_ps;
    }
    return time_max(now, worker->engine.now);
}

/* Takes frames in, unless another lcore has yet to take those that were sent to it. */
static bool take_in(struct worker *worker, const struct poll *poll)
{
    bool busy = false;
    bool backed_up = false;

    for (uint32_t other = 0; other < worker->crew->lcore_count; other++) {
        busy |= other != worker->index && poll_lcore(worker, &worker->lcores[other], poll);
        backed_up |= worker->lcores[other].unsent.count > 0;
    }
    for (size_t i = 0; !backed_up && i < worker->polled.count; i++)
        busy |= poll_device(worker, worker->polled.items[i], poll);
    return busy;
}

static bool send_out(struct worker *worker)
{
    bool busy = false;

    for (size_t i = 0; i < worker->polled.count; i++)
        busy |= tx_queue_flush(&worker->polled.items[i]->tx) > 0;
    for (uint32_t other = 0; other < worker->crew->lcore_count; other++)
        busy |= crossing_flush(&worker->lcores[other]);
    return busy;
}

/* The longer that nothing has come, the longer it sleeps, but never past its next event. */
static void back_off(const struct wall_clock *clock, time_ps now, time_ps next)
{
    double idle_ns = (double)(now - clock->last_busy) / clock->ps_per_ns;
    double free_ns = (double)(next - now) / clock->ps_per_ns - IDLE_BEFORE_SLEEP_NS;

    if (idle_ns > IDLE_BEFORE_SLEEP_NS && free_ns > 0)
        clock_sleep_ns((int64_t)RTE_MIN(RTE_MIN(idle_ns / 8, free_ns), (double)MAX_SLEEP_NS));
}

void worker_follow_wall_clock(struct worker *worker)
{
    struct engine *engine = &worker->engine;
    double ps_per_ns = PS_PER_NS / worker->crew->options.slowdown;
    struct wall_clock clock = {
        .start_cycles = rte_rdtsc(),
        .ps_per_cycle = ps_per_ns * NS_PER_S / (double)rte_get_tsc_hz(),
        .ps_per_ns = ps_per_ns,
        .catch_up_ps = (time_ps)(CATCH_UP_NS * ps_per_ns) + 1,
    };

    engine->hooks.export = export_packets;
    for (time_ps next = TIME_NEVER; worker_obey(worker);) {
        struct poll poll = {.end = read_clock(&clock, worker, next)};

        poll.start = time_max(engine->now, poll.end - clock.catch_up_ps);

        bool busy = take_in(worker, &poll);

        next = engine_run(engine, poll.end);
        if (send_out(worker) || busy)
            clock.last_busy = poll.end;
        else
            back_off(&clock, poll.end, next);
    }
}
