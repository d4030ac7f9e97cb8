/* RoCE hosts as nodes: making them, and handing each arrival and timer to its owner. */
#include "host/roce/island.h"

#include <assert.h>

#include "engine/prefetch.h"
#include "wire/roce.h"

static void run_timer(struct island *island, struct appointment due)
{
    uint64_t index = due.token >> TIMER_BITS;

    switch ((enum island_timer)(due.token & ((1U << TIMER_BITS) - 1))) {
    case TIMER_PORT_FREE:
        port_transmit(island, &island->ports[index], due.time);
        break;
    case TIMER_PAUSE_ENDS:
        if (island->ports[index].pause_timer_at == due.time)
            island->ports[index].pause_timer_at = TIME_NEVER;
        port_follow_pauses(island, &island->ports[index], due.time);
        break;
    case TIMER_PACE:
        if (island->senders.items[index])
            sender_pace_timer(island, island->senders.items[index], due.time);
        break;
    case TIMER_RETRY:
        if (island->senders.items[index])
            sender_retry_timer(island, island->senders.items[index], due.time);
        break;
    case TIMER_CNP:
        receiver_cnp_timer(island, island->receivers.items[index], due.time);
        break;
    case TIMER_SENDER_RECOVERY:
        if (island->senders.items[index])
            island->recovery->sender_timer(island, island->senders.items[index], due.time);
        break;
    case TIMER_RECEIVER_RECOVERY:
        if (island->receivers.items[index])
            island->recovery->receiver_timer(island, island->receivers.items[index], due.time);
        break;
    case TIMER_DOMAIN:
        domain_timer(island, (uint32_t)index, due.time);
        break;
    case TIMER_PLANES:
        planes_timer(island, index, due.time);
        break;
    default:
        stream_make_ready(island, &island->streams.items[index]);
        streams_run(island, due.time);
    }
}

static inline void run_timers(struct island *island, time_ps until)
{
    while (island->next_due < until) {
        run_timer(island, agenda_take(&island->agenda));
        island->next_due = agenda_next(&island->agenda);
    }
}

static inline void receive(struct island *island, const struct packet *packet, time_ps now)
{
    struct nic_port *port = &island->ports[packet->port];

    if (packet->kind == PACKET_PAUSE) {
        pause_obey(&port->link->pause, packet, UINT8_MAX, port->link->pace, now);
        port_follow_pauses(island, port, now);
    } else if (packet->kind == PACKET_IPV4) {
        island->ledger->delivered++;
        if ((packet->flags & (PACKET_FOREGROUND | PACKET_DATA | PACKET_TRIMMED)) ==
            (PACKET_FOREGROUND | PACKET_DATA))
            island->ledger->last_arrival = time_max(island->ledger->last_arrival, now);
        if (packet->flags & PACKET_DATA)
            receiver_take(island, port, packet, now);
        else if (roce_is_probe(packet))
            receiver_take_probe(island, port, packet, now);
        else
            sender_take_reply(island, port->nic, packet, now);
        if (island->first_ready)
            streams_run(island, now);
    }
}

static time_ps step(void *state, const struct timed_packet *arrivals, size_t count, time_ps until)
{
    struct island *island = state;

    for (size_t i = 0; i < count; i++) {
        prefetch_ahead(arrivals, i, count);
        run_timers(island, arrivals[i].time + 1);
        receive(island, arrivals[i].packet, arrivals[i].time);
        outbox_consume(island->out, arrivals[i].packet);
    }
    run_timers(island, until);
    return island->next_due;
}

static void make_nics(struct island *island, struct hosts *hosts, const struct host_node *node)
{
    const struct topology *topology = hosts->setup->topology;

    for (uint32_t port = 0; port < node->port_count;) {
        uint32_t host = hosts->port_hosts[node->first_port_index + port];
        struct nic nic = {
            .ports = island->ports + port,
            .port_count = topology->nodes[host].port_count,
            .host = host,
            .address = topology->nodes[host].address,
            .is_reducer = topology_is_reducer(topology, host),
        };

        ARRAY_PUSH(&island->nics, nic);
        port += nic.port_count;
    }
    for (struct nic *nic = island->nics.items; nic < island->nics.items + island->nics.count; nic++)
        for (uint32_t port = 0; port < nic->port_count; port++)
            nic->ports[port] = (struct nic_port){
                .link = &hosts->ports[hosts->first_port_index[nic->host] + port],
                .nic = nic,
                .pause_timer_at = TIME_NEVER,
            };
}

/* What all islands have in common. */
static struct island model_island(struct hosts *hosts)
{
    const struct nic_spec *spec = &hosts->setup->scenario->nic;
    struct error error;
    struct island model = {
        .next_due = TIME_NEVER,
        .out = &hosts->engine->out,
        .ledger = &hosts->ledger,
        .setup = hosts->setup,
        .spec = spec,
        .congestion = congestion_find(spec->congestion_control, &error),
        .recovery = recovery_for(hosts->setup->scenario, &error),
        .lossless = hosts->setup->lossless,
    };

    assert(model.congestion && model.recovery);
    return model;
}

static struct island *make_island(struct hosts *hosts, const struct host_node *node,
                                  const struct island *model)
{
    struct island *island = memory_copy(model, 1, sizeof(*model));

    island->port_count = node->port_count;
    island->ports = memory_zeroed(node->port_count, sizeof(*island->ports));
    /* Most islands have one of each, and room for more would double a host's memory. */
    island->nics.items = memory_zeroed(island->nics.capacity = 1, sizeof(struct nic));
    island->streams.items =
        memory_zeroed(island->streams.capacity = 1, sizeof(struct running_stream));
    make_nics(island, hosts, node);
    domains_make(island);
    planes_watch(island);
    return island;
}

static void add_stream(struct island *island, uint32_t job, const struct stream *stream)
{
    bool foreground = !island_job(island, job)->background;

    island_add_timer(island, TIMER_STREAM, island->streams.count, 0);
    ARRAY_PUSH(&island->streams, (struct running_stream){
                                     .stream = *stream,
                                     .nic = island_nic(island, stream->host),
                                     .job = job,
                                     .state = STREAM_SLEEPING,
                                 });
    island->ledger->jobs[job].running++;
    island->ledger->streams_left += foreground;
    island->out->unfinished += foreground;
}

static void create(struct hosts *hosts)
{
    const struct host_setup *setup = hosts->setup;
    struct island model = model_island(hosts);

    for (struct host_node *node = hosts->nodes.items;
         node < hosts->nodes.items + hosts->nodes.count; node++)
        node->state = make_island(hosts, node, &model);
    for (uint32_t index = 0; index < setup->workload->jobs.count; index++) {
        const struct job *job = setup->workload->jobs.items[index];

        for (size_t i = 0; i < job->streams.count; i++) {
            struct island *island = hosts_state_of(hosts, job->streams.items[i].host);

            if (island)
                add_stream(island, index, &job->streams.items[i]);
        }
    }
}

static void destroy(void *state)
{
    struct island *island = state;

    for (struct nic_port *port = island->ports; port < island->ports + island->port_count; port++)
        for (unsigned priority = 0; priority < PRIORITY_COUNT; priority++)
            while (port->priorities[priority].replies.head)
                packet_free(&island->out->pool,
                            packet_queue_pop(&port->priorities[priority].replies));
    for (size_t i = 0; i < island->senders.count; i++)
        if (island->senders.items[i])
            sender_free(island, island->senders.items[i]);
    for (size_t i = 0; i < island->receivers.count; i++) {
        if (island->receivers.items[i] && island->recovery->free_receiver)
            island->recovery->free_receiver(island->receivers.items[i]);
        free(island->receivers.items[i]);
    }
    for (size_t i = 0; i < island->nics.count; i++) {
        map_free(&island->nics.items[i].receivers);
        map_free(&island->nics.items[i].senders);
        map_free(&island->nics.items[i].mailbox);
        map_free(&island->nics.items[i].waiters);
        free(island->nics.items[i].queue_pairs.items);
    }
    domains_free(island);
    agenda_free(&island->agenda);
    free(island->senders.items);
    free(island->receivers.items);
    free(island->streams.items);
    free(island->nics.items);
    free(island->ports);
    free(island);
}

static bool release(void *state, uint32_t job, time_ps now)
{
    struct island *island = state;
    bool any = false;

    for (size_t i = 0; i < island->streams.count; i++) {
        struct running_stream *stream = &island->streams.items[i];

        if (stream->job == job && stream->state == STREAM_AT_BARRIER) {
            stream->state = STREAM_SLEEPING;
            island->ledger->jobs[job].at_barrier--;
            island->ledger->jobs[job].running++;
            island_add_timer(island, TIMER_STREAM, i, now);
            any = true;
        }
    }
    return any;
}

const struct host_kind roce_hosts = {
    .create = create,
    .step = step,
    .warm = island_warm,
    .destroy = destroy,
    .has_timer = island_has_timer,
    .describe_waits = island_describe_waits,
    .release = release,
};
