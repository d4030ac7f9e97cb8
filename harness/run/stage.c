#include "run/stage.h"

#include "host/frame_host.h"
#include "routing/routing.h"

static bool build_tables(struct stage *stage, struct error *error)
{
    const struct run_request *request = stage->request;
    struct routing_input input = {
        .scenario = request->scenario,
        .topology = request->topology,
        .seed = request->seed,
        .placement = request_plays_frames(request) ? request->placement : NULL,
    };
    struct program_set programs;
    bool built = true;

    if (!routing_compute(&input, &programs, error))
        return false;
    stage->switch_count = programs.count;
    stage->tables = memory_zeroed(programs.count, sizeof(struct switch_tables *));
    for (uint32_t i = 0; i < programs.count && built; i++) {
        stage->tables[i] = switch_tables_build(programs.items[i], error);
        programs.items[i] = NULL;
        built = stage->tables[i];
    }
    program_set_free(&programs);
    return built;
}

static bool has_foreground(const struct workload *workload)
{
    for (size_t i = 0; i < workload->jobs.count; i++)
        if (!workload->jobs.items[i]->background)
            return true;
    return false;
}

static bool build_jobs(struct stage *stage, struct error *error)
{
    const struct run_request *request = stage->request;
    const struct scenario *scenario = request->scenario;

    if (request->recording) {
        struct job *job = recording_job(request->recording, &request->replay, request->topology,
                                        request->placement, error);

        if (!job)
            return false;
        ARRAY_PUSH(&stage->workload.jobs, job);
    }
    if (!workload_build(&stage->workload, scenario, request->topology, request->seed,
                        &stage->warnings, error))
        return false;
    stage->endless = !has_foreground(&stage->workload);
    if (stage->endless && scenario->time_limit_ps == TIME_NEVER)
        return BAD_INPUT(error,
                         "%s: the workload has nothing that ends; add an entry such as "
                         "{kind: allreduce, size: 128MB}, or a time_limit",
                         scenario->name);
    stage->ideals = memory_zeroed(stage->workload.jobs.count, sizeof(*stage->ideals));
    stage->ideal = workload_ideal(&stage->workload, scenario, request->topology, stage->ideals);
    return true;
}

static bool check_frame_times(const struct run_request *request, struct error *error)
{
    if (frame_host_span_ps(request->recording, &request->replay) < (long double)TIME_MAX)
        return true;
    return BAD_INPUT(error, "the replay would last more than 26 days of fabric time; raise "
                            "--multiplier, lower --loop, or use --topspeed");
}

static time_ps shortest_window(const struct topology *topology)
{
    time_ps window = TIME_NEVER;

    for (uint32_t i = 0; i < topology->port_count; i++)
        window = time_min(window,
                          engine_window_of(topology->ports[i].rate_bps, topology->ports[i].delay_ps));
    return window;
}

bool stage_build(struct stage *stage, const struct run_request *request, struct error *error)
{
    const struct topology *topology = request->topology;
    bool frames = request_plays_frames(request);

    *stage = (struct stage){.request = request, .topology = topology};
    if (!run_check(request->scenario, error) ||
        !(frames ? check_frame_times(request, error) : build_jobs(stage, error)) ||
        !build_tables(stage, error))
        return false;
    stage->seats = hosts_seat(topology, &stage->workload, error);
    stage->window_ps = shortest_window(topology);
    stage->tapped = memory_zeroed(topology->node_count, sizeof(*stage->tapped));
    for (size_t i = 0; request->folder && i < request->captured_count; i++)
        stage->tapped[request->captured_nodes[i]] = true;
    stage->hosts = (struct host_setup){
        .scenario = request->scenario,
        .topology = topology,
        .tables = stage->tables,
        .workload = &stage->workload,
        .seats = stage->seats,
        .tapped = stage->tapped,
        .recording = frames ? request->recording : NULL,
        .placement = request->placement,
        .replay = request->replay,
    };
    return stage->seats;
}

void stage_free(struct stage *stage)
{
    for (uint32_t i = 0; i < stage->switch_count; i++)
        switch_tables_free(stage->tables[i]);
    free(stage->tables);
    workload_free(&stage->workload);
    free(stage->ideals);
    free(stage->seats);
    free(stage->tapped);
    warnings_free(&stage->warnings);
}

struct link_end stage_link(const struct stage *stage, uint32_t node, uint32_t port)
{
    const struct topology_port *link = topology_port(stage->topology, node, port);

    if (link->peer >= stage->topology->host_count)
        return (struct link_end){link->delay_ps, link->peer, link->peer_port};

    struct host_seat seat = stage->seats[link->peer];

    return (struct link_end){link->delay_ps, seat.node,
                             (uint16_t)(seat.first_port + link->peer_port)};
}

const uint8_t *stage_frame(const struct stage *stage, const struct packet *packet,
                           const struct link_header *header, uint8_t room[FRAME_ROOM_BYTES])
{
    uint8_t *frame = room + VLAN_TAG_BYTES;

    if (!(packet->flags & PACKET_SPOOLED)) {
        frame_render(frame, packet, header);
        return frame;
    }
    spool_fetch(stage->request->recording, packet->place, frame);
    return packet->kind <= PACKET_IPV6 ? frame_edit(frame, packet, header) : frame;
}
