#include "virtual/virtual_run.h"

#include "run/outcome.h"
#include "switch/switch.h"

struct virtual_fabric {
    struct run_setup setup;
    struct conductor conductor;
    struct fabric_switch **switches;
    struct link_end *links; /* by port of the topology */
};

static void tap(void *context, uint32_t node, const struct packet *packet, time_ps time)
{
    struct virtual_fabric *fabric = context;
    uint32_t port = packet->port;

    if (node < fabric->setup.topology->host_count) {
        node = hosts_at_port(fabric->conductor.hosts, node, packet->port);
        port -= fabric->setup.seats[node].first_port;
    }
    taps_write_packet(&fabric->conductor.taps, node, port, packet, time);
}

static void add_switches(struct virtual_fabric *fabric)
{
    const struct run_setup *setup = &fabric->setup;
    const struct topology *topology = setup->topology;
    struct engine *engine = &fabric->conductor.engine;

    fabric->switches = memory_zeroed(setup->switch_count, sizeof(struct fabric_switch *));
    fabric->links = memory_zeroed(topology->port_count, sizeof(*fabric->links));
    for (uint32_t i = 0; i < setup->switch_count; i++) {
        uint32_t node = topology->host_count + i;
        struct link_end *links = fabric->links + topology->nodes[node].first_port;

        for (uint32_t port = 0; port < topology->nodes[node].port_count; port++)
            links[port] = setup_link(setup, node, port);
        fabric->switches[i] = switch_new(setup->tables[i], 0, &engine->out);
        engine_attach(engine, node,
                      &(struct engine_node){
                          .step = switch_step,
                          .state = fabric->switches[i],
                          .links = links,
                          .latency_ps = setup->tables[i]->program->latency_ps,
                          .tapped = setup->tapped[node],
                      });
    }
}

static bool read_counters(void *context, uint32_t node, struct switch_counters *counters,
                          struct error *error)
{
    const struct virtual_fabric *fabric = context;
    const struct fabric_switch *sw = fabric->switches[node - fabric->setup.topology->host_count];

    if (switch_fault(sw))
        return BAD_INPUT(error, "%s", switch_fault(sw));
    switch_read_counters(sw, fabric->conductor.engine.now, counters);
    return true;
}

static void read_gauges(void *context, struct switch_gauge *sum)
{
    const struct virtual_fabric *fabric = context;

    for (uint32_t i = 0; i < fabric->setup.switch_count; i++) {
        struct switch_gauge gauge = switch_read_gauge(fabric->switches[i]);

        switch_gauge_add(sum, &gauge);
    }
}

static json_t *run_fabric(struct virtual_fabric *fabric, struct error *error)
{
    const struct elsewhere nothing = {.next = TIME_NEVER};
    struct conductor *conductor = &fabric->conductor;

    add_switches(fabric);
    for (time_ps until; (until = conductor_next(conductor, nothing)) != TIME_NEVER;)
        engine_run(&conductor->engine, until);

    json_t *run = outcome_build(conductor, error);

    for (uint32_t i = 0; i < fabric->setup.switch_count; i++)
        switch_free(fabric->switches[i]);
    free(fabric->switches);
    free(fabric->links);
    return run;
}

json_t *virtual_run(const struct run_request *request, struct error *error)
{
    struct virtual_fabric fabric = {0};
    struct engine_hooks hooks = {.context = &fabric, .tap = tap};
    struct probe probe = {&fabric, read_gauges, read_counters};
    json_t *run = NULL;

    if (setup_build(&fabric.setup, request, error)) {
        if (conductor_start(&fabric.conductor, &fabric.setup, &hooks, &probe, error))
            run = run_fabric(&fabric, error);
        conductor_free(&fabric.conductor);
    }
    setup_free(&fabric.setup);
    return run;
}
