#include "cli/experiment.h"
#include "cli/interrupt.h"

struct run_arguments {
    struct run_options options;
    const char *scenario;
};

static error_t parse_argument(int key, char *text, struct argp_state *state)
{
    struct run_arguments *arguments = state->input;

    if (key != ARGP_KEY_INIT)
        return command_take_scenario(key, text, state, &arguments->scenario);
    state->child_inputs[0] = &arguments->options;
    return 0;
}

static const struct argp run_argp = {
    .parser = parse_argument,
    .args_doc = "SCENARIO",
    .doc = "Run a scenario's workload, once for each policy, swept value and seed.\v"
           "Examples:\n"
           "  railfab run lab.yaml --policy ecmp,flowlet --seeds 5 -o results\n"
           "  railfab run lab.yaml --sweep nic.queue_pairs=1,4 --set nic.mtu=1024\n"
           "  railfab run lab.yaml --baseline results --tolerance 2%",
    .children = (const struct argp_child[]){{&run_options_argp, 0, NULL, 0}, {0}},
};

int run_command(int argc, char **argv)
{
    struct run_arguments arguments = {0};

    command_parse(&run_argp, argc, argv, &arguments);
    interrupt_exits();

    int status = experiment_run(&(struct experiment){
        .options = &arguments.options,
        .scenario_name = arguments.scenario,
    });

    run_options_free(&arguments.options);
    return status;
}
