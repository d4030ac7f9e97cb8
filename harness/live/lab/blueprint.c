#include "live/lab/blueprint.h"

#include <string.h>

#include "base/text_file.h"
#include "base/units.h"
#include "lab/design.h"
#include "live/lab/inputs.h"
#include "rpc/tls.h"
#include "run/policy_params.h"
#include "run/run.h"

#define SCENARIO_MAX_BYTES (16 << 20)
/* What one core moves between kernel interfaces, in round figures. */
#define CARRIED_FRAMES_PER_S UINT64_C(100000)
#define CARRIED_BPS UINT64_C(4000000000)

/* UINT64_MAX with a NIC, where there is no telling. */
static uint64_t carried_bps(const struct lab_layout *layout)
{
    uint64_t bps = CARRIED_BPS;

    for (size_t i = 0; i < layout->devices.count; i++) {
        const struct lab_device *device = &layout->devices.items[i];
        uint64_t device_bps = CARRIED_FRAMES_PER_S * 8 * device->mtu;

        if (device->kind == LAB_DEVICE_PCI)
            return UINT64_MAX;
        bps = device_bps < bps ? device_bps : bps;
    }
    return bps;
}

static void warn_of_rates(const struct blueprint *blueprint, struct warnings *warnings)
{
    const struct topology *topology = blueprint->topology;
    uint64_t limit_bps = carried_bps(blueprint->layout);
    uint64_t fastest_bps = 0;

    for (uint32_t i = 0; i < topology->port_count; i++)
        if (topology->ports[i].rate_bps != RATE_UNLIMITED &&
            topology->ports[i].rate_bps > fastest_bps)
            fastest_bps = topology->ports[i].rate_bps;
    if (fastest_bps > limit_bps)
        warnings_add(warnings,
                     "a link has the rate %s, but a lab on kernel interfaces carries about %s in "
                     "all, so no queue will form there; lower the rate, or write rate: unlimited",
                     format_rate(fastest_bps).text, format_rate(limit_bps).text);
}

bool blueprint_load(struct blueprint *blueprint, const char *path, const struct setting *settings,
                    size_t count, struct warnings *warnings, struct error *error)
{
    *blueprint = (struct blueprint){.settings = settings, .setting_count = count};
    blueprint->text = text_file_read(path, SCENARIO_MAX_BYTES, error);
    if (!blueprint->text)
        return false;
    blueprint->scenario = scenario_parse(path, blueprint->text, settings, count, error);
    if (!blueprint->scenario || !scenario_suits_lab(blueprint->scenario, warnings, error) ||
        !run_check(blueprint->scenario, error))
        return false;
    blueprint->topology = lab_topology_build(blueprint->scenario, error);
    if (!blueprint->topology ||
        !policy_params_check_own(blueprint->scenario, blueprint->topology, error))
        return false;
    blueprint->layout = lab_layout_build(blueprint->scenario, blueprint->topology, error);
    if (blueprint->layout)
        warn_of_rates(blueprint, warnings);
    return blueprint->layout;
}

void blueprint_free(struct blueprint *blueprint)
{
    if (blueprint->layout)
        lab_layout_free(blueprint->layout);
    if (blueprint->topology)
        topology_free(blueprint->topology);
    if (blueprint->scenario)
        scenario_free(blueprint->scenario);
    free(blueprint->text);
    free(blueprint->topology_copy);
    free(blueprint->certificates_copy);
    free(blueprint->plugin_copy);
    json_decref(blueprint->profile_copies);
}

bool blueprint_copy_topology(struct blueprint *blueprint, const struct lab *lab,
                             struct error *error)
{
    const char *path = blueprint->scenario->fabric.path;

    if (path)
        blueprint->topology_copy = lab_inputs_copy_file(lab, path, error);
    return !path || blueprint->topology_copy;
}

bool blueprint_copy_profiles(struct blueprint *blueprint, const struct lab *lab,
                             struct error *error)
{
    const struct hardware_spec *hardware = &blueprint->scenario->hardware;

    blueprint->profile_copies = json_array();
    for (size_t i = 1; i < hardware->profiles.count; i++) {
        const struct hardware_profile *profile = &hardware->profiles.items[i];
        char *name = profile->is_file ? lab_inputs_copy_file(lab, profile->name, error)
                                      : text_copy(profile->name);

        if (!name)
            return false;
        json_array_append_new(blueprint->profile_copies, json_any_text(name));
        free(name);
    }
    return true;
}

static bool has_other_servers(const struct lab_layout *layout)
{
    for (size_t i = 0; i < layout->processes.count; i++)
        if (layout->processes.items[i].control)
            return true;
    return false;
}

/* The originals are checked first, so that an error names the user's file and sees its mode. */
bool blueprint_copy_certificates(struct blueprint *blueprint, const struct lab *lab,
                                 struct error *error)
{
    const char *folder = blueprint->scenario->lab.certificates;

    if (!folder || !has_other_servers(blueprint->layout))
        return true;

    char *paths[] = {text_format("%s/" RPC_AUTHORITY ".pem", folder),
                     text_format("%s/" RPC_CONTROLLER ".pem", folder),
                     text_format("%s/" RPC_CONTROLLER ".key", folder), NULL};

    if (tls_identity_is_usable(&(struct rpc_identity){folder, RPC_CONTROLLER}, error))
        blueprint->certificates_copy = lab_inputs_copy(lab, (const char *const *)paths, error);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        free(paths[i]);
    return blueprint->certificates_copy;
}

bool blueprint_copy_plugin(struct blueprint *blueprint, const struct lab *lab, struct error *error)
{
    const char *policy = blueprint->scenario->routing.policy;

    if (!strchr(policy, '/') || has_other_servers(blueprint->layout))
        return true;
    blueprint->plugin_copy = lab_inputs_copy_file(lab, policy, error);
    return blueprint->plugin_copy;
}

static void add_path(json_t *settings, const char *key, const char *original, const char *copy)
{
    const char *path = copy ? copy : original;
    json_t *text = path ? json_string(path) : NULL;
    char *quoted = json_dumps(text, JSON_ENCODE_ANY);

    if (quoted)
        json_array_append_new(settings, json_sprintf("%s=%s", key, quoted));
    free(quoted);
    json_decref(text);
}

json_t *blueprint_settings(const struct blueprint *blueprint)
{
    const struct scenario *scenario = blueprint->scenario;
    json_t *settings = json_array();

    for (size_t i = 0; i < blueprint->setting_count; i++)
        json_array_append_new(settings, json_sprintf("%s=%s", blueprint->settings[i].key,
                                                     blueprint->settings[i].value));
    if (blueprint->profile_copies) {
        char *list = json_dumps(blueprint->profile_copies, 0);

        json_array_append_new(settings, json_sprintf("hardware=%s", list));
        free(list);
    }
    add_path(settings, "fabric.path", scenario->fabric.path, blueprint->topology_copy);
    add_path(settings, "lab.certificates", scenario->lab.certificates,
             blueprint->certificates_copy);
    if (strchr(scenario->routing.policy, '/'))
        add_path(settings, "routing.policy", scenario->routing.policy, blueprint->plugin_copy);
    return settings;
}
