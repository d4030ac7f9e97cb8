#include <argp.h>
#include <errno.h>

#include "base/units.h"
#include "daemon/daemon.h"

enum {
    OPTION_SOCKET = 256,
    OPTION_SEED,
    OPTION_HOSTS,
    OPTION_SET,
    OPTION_ONCE,
};

static const struct argp_option option_table[] = {
    {"socket", OPTION_SOCKET, "PATH", .doc = "The control socket of railfab-switch"},
    {"seed", OPTION_SEED, "N", .doc = "The seed of the switches' hashes and random streams (1)"},
    {"hosts", OPTION_HOSTS, "FILE",
     .doc = "Route the addresses in this CSV of address,host in place of the hosts' own"},
    {"set", OPTION_SET, "KEY=VALUE", .doc = "Override a scenario key; may be repeated"},
    {"once", OPTION_ONCE, .doc = "Install the programs and exit"},
    {0},
};

static const char help[] =
    "Compute the program of every switch in a scenario, and install them in a railfab-switch "
    "process.\v"
    "Without --once it stays: it programs the switch process again when that restarts, and reloads "
    "the "
    "scenario on SIGHUP.\n\n"
    "Example:\n"
    "  railfab-control configs/clos.yaml --socket switch.sock \\\n"
    "      --set routing.policy=flowlet\n\n"
    "Exit status: 0; 1 when the programs could not be installed; 2 for bad input.";

static void add_setting(struct argp_state *state, char *text)
{
    struct controller_options *options = state->input;
    char *equals = strchr(text, '=');

    if (!equals) {
        argp_error(state, "--set takes KEY=VALUE, such as routing.policy=flowlet");
        return;
    }
    *equals = '\0';
    ARRAY_PUSH(&options->settings, (struct setting){"--set", text, equals + 1});
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct controller_options *options = state->input;
    struct error error;

    switch (key) {
    case OPTION_SOCKET:
        options->socket_path = text;
        break;
    case OPTION_SEED:
        if (!parse_count(text, 0, UINT64_MAX, &options->seed, &error))
            argp_error(state, "--seed: %s", error.message);
        break;
    case OPTION_HOSTS:
        options->hosts_path = text;
        break;
    case OPTION_SET:
        add_setting(state, text);
        break;
    case OPTION_ONCE:
        options->once = true;
        break;
    case ARGP_KEY_ARG:
        if (options->scenario_path)
            argp_error(state, "give one scenario");
        options->scenario_path = text;
        break;
    case ARGP_KEY_END:
        if (!options->scenario_path || !options->socket_path || !*options->socket_path)
            argp_error(state, "give a scenario and --socket PATH");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

int main(int count, char **arguments)
{
    const struct argp parser = {option_table, parse_option, "SCENARIO --socket PATH", .doc = help};
    struct controller_options options = {.seed = 1};
    struct error error;

    argp_program_version = "railfab-control " RAILFAB_VERSION;
    argp_err_exit_status = ERROR_BAD_INPUT;
    argp_parse(&parser, count, arguments, 0, NULL, &options);

    bool is_done = daemon_run(&options, stderr, &error);

    if (!is_done)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.message);
    free(options.settings.items);
    return is_done ? 0 : (int)error.kind;
}
