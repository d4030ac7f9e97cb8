#include "experiment/combination.h"

#include <string.h>

#include "experiment/stage.h"
#include "report/result.h"
#include "run/recorded_frames.h"
#include "run/setup.h"

/* Sets the first run up, so that all bad input is found before any run starts. */
static bool check_setup(const struct stage *stage, const struct experiment *experiment,
                        struct error *error)
{
    struct run_request request = stage_request(stage, experiment, experiment->options->first_seed);
    struct run_setup setup;
    bool good = setup_build(&setup, &request, error);

    setup_free(&setup);
    return good;
}

/* A lone combination in this process finds its bad input as soon by running, and sets up once. */
static bool needs_trial(const struct experiment *experiment)
{
    const struct run_options *options = experiment->options;

    return options->live || experiment->ranks || options->sweeps.count ||
           options->policies.words.count > 1;
}

static void warn_of_replay(struct combination *combination, const struct stage *stage,
                           const struct experiment *experiment)
{
    struct run_request request = stage_request(stage, experiment, experiment->options->first_seed);

    if (experiment_replays_frames(experiment) && combination->scenario->workloads.count)
        warnings_add(&combination->warnings,
                     "the workload of %s is left out: it runs only beside --mode messages",
                     combination->scenario->name);
    recorded_frames_check_class(&request, &combination->warnings);
}

/* It also notes the fabric's size, and the warnings about the inputs. */
static bool check_combination(struct combination *combination, const struct experiment *experiment,
                              struct error *error)
{
    struct stage stage;

    warnings_add_all(&combination->warnings, &experiment->warnings);

    bool good = stage_build(&stage, experiment, combination->scenario, error) &&
                scenario_suits_run(combination->scenario, &combination->warnings, error) &&
                (!needs_trial(experiment) || check_setup(&stage, experiment, error));

    if (good && experiment->recording)
        warn_of_replay(combination, &stage, experiment);
    if (good) {
        combination->gpu_count = topology_gpus(stage.topology);
        combination->switch_count = stage.topology->node_count - stage.topology->host_count;
        combination->port_count = stage.topology->port_count;
    }
    stage_free(&stage);
    return good;
}

/* The value that sweep `which` has in combination number `index`. */
static const char *swept_value(const struct run_options *options, size_t which, size_t index)
{
    const struct word_list *values = &options->sweeps.items[which].values;

    for (size_t later = which + 1; later < options->sweeps.count; later++)
        index /= options->sweeps.items[later].values.words.count;
    return values->words.items[index % values->words.count];
}

/* NULL for the scenario's own. */
static const char *policy_at(const struct run_options *options, struct combination_place place)
{
    return options->policies.words.count ? options->policies.words.items[place.policy] : NULL;
}

struct scenario *combination_load(const struct experiment *experiment,
                                  struct combination_place place, struct error *error)
{
    const struct run_options *options = experiment->options;
    const char *policy = policy_at(options, place);
    ARRAY(struct setting) settings = {0};

    for (size_t i = 0; i < options->scenario.settings.count; i++)
        ARRAY_PUSH(&settings, options->scenario.settings.items[i]);
    for (size_t i = 0; i < options->sweeps.count; i++)
        ARRAY_PUSH(&settings, (struct setting){"--sweep", options->sweeps.items[i].key,
                                               swept_value(options, i, place.values)});
    if (policy)
        ARRAY_PUSH(&settings, (struct setting){"--policy", "routing.policy", policy});

    struct scenario *scenario = scenario_parse(experiment->scenario_name, experiment->scenario_text,
                                               settings.items, settings.count, error);

    free(settings.items);
    return scenario;
}

/* Numbers and booleans are themselves in a result; all else is the text that was typed. */
static json_t *value_to_json(const char *text)
{
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);

    if (json_is_number(value) || json_is_boolean(value))
        return value;
    json_decref(value);
    return json_string(text);
}

static json_t *identity_of(const struct run_options *options, const char *policy, size_t index)
{
    json_t *settings = json_object();

    for (size_t i = 0; i < options->sweeps.count; i++)
        json_object_set_new(settings, options->sweeps.items[i].key,
                            value_to_json(swept_value(options, i, index)));
    return json_pack("{so* so}", "policy", json_string(policy), "settings", settings);
}

static void warn_of_skip(const struct run_options *options, struct combination_place place,
                         const struct error *cause, struct warnings *warnings)
{
    json_t *identity = identity_of(options, policy_at(options, place), place.values);
    char *label = combination_label(identity);

    warnings_add(warnings, "skipped %s: %s", label, cause->message);
    free(label);
    json_decref(identity);
}

static bool add_combination(struct combinations *combinations, const struct experiment *experiment,
                            struct combination_place place, struct warnings *warnings,
                            struct error *error)
{
    struct scenario *scenario = combination_load(experiment, place, error);
    struct combination made = {.place = place, .scenario = scenario};
    const char *policy = policy_at(experiment->options, place);

    if (!scenario || !check_combination(&made, experiment, error)) {
        warnings_free(&made.warnings);
        scenario_free(scenario);
        return false;
    }

    /* A plugin is known by its path as typed, which is shorter and the same on every machine. */
    const char *name =
        policy && strchr(scenario->routing.policy, '/') ? policy : scenario->routing.policy;

    made.identity = identity_of(experiment->options, name, place.values);
    warnings_add_all(warnings, &made.warnings);
    ARRAY_PUSH(&combinations->valid, made);
    return true;
}

static bool add_policy(struct combinations *combinations, const struct experiment *experiment,
                       size_t policy, struct warnings *warnings, struct error *error)
{
    size_t before = combinations->valid.count;
    struct error first = {0};

    for (size_t index = 0; index < run_options_sweep_count(experiment->options); index++) {
        struct combination_place place = {policy, index};

        if (add_combination(combinations, experiment, place, warnings, error))
            continue;
        warn_of_skip(experiment->options, place, error, warnings);
        if (index == 0)
            first = *error;
    }
    if (combinations->valid.count > before)
        return true;
    /* The same error for all is not the sweep's fault. */
    if (strcmp(first.message, error->message) != 0)
        error_prefix(&first, "no combination of the sweep is valid; the first: ");
    *error = first;
    return false;
}

bool combinations_build(struct combinations *combinations, const struct experiment *experiment,
                        struct warnings *warnings, struct error *error)
{
    const struct word_list *policies = &experiment->options->policies;
    size_t i = 0;

    do {
        if (!add_policy(combinations, experiment, i, warnings, error))
            return false;
    } while (++i < policies->words.count);
    return true;
}

void combinations_free(struct combinations *combinations)
{
    for (size_t i = 0; i < combinations->valid.count; i++) {
        scenario_free(combinations->valid.items[i].scenario);
        json_decref(combinations->valid.items[i].identity);
        warnings_free(&combinations->valid.items[i].warnings);
    }
    free(combinations->valid.items);
}
