#include "live/methods.h"

#include "live/crew.h"

static json_t *install(void *context, const json_t *params, struct error *error)
{
    struct crew *crew = context;
    const json_t *programs = json_object_get(params, "programs");

    if (!json_is_array(programs)) {
        error_set(error, ERROR_BAD_INPUT, "\"programs\" must be a list of programs");
        return NULL;
    }

    struct lineup *lineup =
        lineup_with(crew->lineup, programs, crew->lcore_count, crew->options.trunk, error);

    if (!lineup)
        return NULL;
    crew_install(crew, lineup);
    return json_pack("{sI}", "installed", (json_int_t)json_array_size(programs));
}

static json_t *switch_json(const struct seat *seat, const struct switch_reading *reading)
{
    const struct switch_tables *tables = seat->tables;
    json_t *json = json_pack("{ss si si ss ss*}", "name", tables->program->name, "node",
                             (int)tables->program->node, "lcore", (int)seat->lcore, "policy",
                             tables->program->policy, "fault", reading->fault);

    json_object_update_new(json, switch_counters_to_json(&reading->counters, tables->policy));
    return json;
}

static json_t *device_json(uint16_t ethdev, const struct device_counters *counters)
{
    char name[RTE_ETH_NAME_MAX_LEN] = "";
    struct rte_eth_stats stats = {0};

    rte_eth_dev_get_name_by_port(ethdev, name);
    if (rte_eth_stats_get(ethdev, &stats) != 0)
        stats = (struct rte_eth_stats){0};
    return json_pack(
        "{ss sb sI sI sI sI sI}", "name", name, "up", ethdev_is_up(ethdev), "rx_packets",
        (json_int_t)stats.ipackets, "tx_packets", (json_int_t)stats.opackets, "rx_missed",
        (json_int_t)(stats.imissed + stats.ierrors), "rx_unbound", (json_int_t)counters->rx_unbound,
        "tx_refused", (json_int_t)counters->tx_refused);
}

static json_t *readout_json(const struct crew *crew, const struct readout *readout)
{
    json_t *switches = json_array();
    json_t *devices = json_array();
    int64_t late_ns = 0;
    for (size_t i = 0; i < crew->lineup->seats.count; i++)
        if (readout->switches[i].counters.ports)
            json_array_append_new(
                switches, switch_json(&crew->lineup->seats.items[i], &readout->switches[i]));
    for (uint16_t ethdev = ethdev_from(0); ethdev != NO_ETHDEV; ethdev = ethdev_from(ethdev + 1)) {
        json_array_append_new(devices, device_json(ethdev, &readout->devices[ethdev]));
    }
    for (uint32_t lcore = 0; lcore < crew->lcore_count; lcore++)
        late_ns = RTE_MAX(late_ns, readout->max_late_ns[lcore]);
    return json_pack("{so so sf}", "switches", switches, "devices", devices, "max_late_us",
                     (double)late_ns / 1000);
}

static json_t *get_counters(void *context, const json_t *params, struct error *error)
{
    struct crew *crew = context;
    const json_t *node = json_object_get(params, "node");
    json_int_t id = json_integer_value(node);
    struct readout readout = {.node = node ? (uint32_t)id : UINT32_MAX, .with_ports = true};

    if (node && (!json_is_integer(node) || id != readout.node ||
                 !lineup_find(crew->lineup, readout.node))) {
        error_set(error, ERROR_BAD_INPUT, "\"node\" is not the id of a switch in this process");
        return NULL;
    }
    crew_read(crew, &readout);

    json_t *json = readout_json(crew, &readout);

    readout_free(&readout, crew);
    return json;
}

const struct rpc_method switch_methods[] = {
    {"program.install", install},
    {"counters.get", get_counters},
    {0},
};
