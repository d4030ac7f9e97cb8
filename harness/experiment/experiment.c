#include "experiment/experiment.h"

#include "base/json.h"
#include "console/interrupt.h"
#include "experiment/deal.h"
#include "experiment/errand.h"
#include "experiment/lookout.h"
#include "experiment/stage.h"
#include "report/baseline.h"
#include "report/result.h"
#include "report/result_folder.h"
#include "report/text_report.h"

static bool load_baseline(const struct sweep *sweep, json_t **baseline, struct error *error)
{
    if (!sweep->experiment->options->baseline)
        return true;
    *baseline = baseline_load(sweep->experiment->options->baseline, error);
    for (size_t i = 0; *baseline && i < sweep->combinations.valid.count; i++)
        if (!baseline_covers(*baseline, sweep->combinations.valid.items[i].identity, error))
            return false;
    return *baseline != NULL;
}

/* The first run's inputs stand at its top. */
static bool open_folder(struct sweep *sweep, struct error *error)
{
    struct stage stage = {0};

    sweep->folder = result_folder_open(sweep->experiment->options->folder, error);

    bool opened = sweep->folder &&
                  stage_build(&stage, sweep->experiment,
                              sweep->combinations.valid.items[0].scenario, error) &&
                  stage_write(&stage, result_folder_draft(sweep->folder), error);

    stage_free(&stage);
    return opened;
}

static bool prepare(struct sweep *sweep, json_t **baseline, struct error *error)
{
    const struct experiment *experiment = sweep->experiment;
    const char *path = experiment->options->folder;

    sweep_print_warnings(sweep);
    if (!combinations_build(&sweep->combinations, experiment, &sweep->warnings, error) ||
        !load_baseline(sweep, baseline, error) || (path && !result_folder_check(path, error)))
        return false;
    for (size_t i = 0; experiment->ranks && i < sweep->combinations.valid.count; i++)
        sweep->combinations.valid.items[i].digest =
            errand_digest(sweep->combinations.valid.items[i].scenario);
    sweep_print_warnings(sweep);
    interrupt_defer();
    return !path || open_folder(sweep, error);
}

static bool all_completed(const json_t *runs)
{
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (!run_is_completed(json_array_get(runs, i)))
            return false;
    return true;
}

/* Keeps and prints the runs that there are, and returns the exit status that they earn. */
static int report(struct sweep *sweep, const json_t *baseline, bool interrupted)
{
    const struct run_options *options = sweep->experiment->options;
    json_t *result = result_new(interrupted ? sweep_ended_runs(sweep) : json_incref(sweep->runs));
    bool regressed =
        baseline && baseline_compare(result, baseline, options->tolerance, &sweep->warnings);
    bool completed = all_completed(json_object_get(result, "runs"));
    struct error error;

    result_note_planned_runs(result, sweep_planned_runs(sweep));

    bool kept = !sweep->folder || (sweep->failed != SIZE_MAX && !interrupted) ||
                sweep_keep(sweep, result, !interrupted, &error);

    /* Before printing, which a closed pipe may cut short. */
    result_folder_close(sweep->folder);
    sweep->folder = NULL;
    sweep_print_warnings(sweep);
    json_object_set_new(result, "warnings", json_warnings(&sweep->warnings));
    if (options->scenario.json)
        result_write(result, stdout);
    else
        text_report_print(result, stdout);
    json_decref(result);
    if (!kept)
        return command_fail(&error);
    if (!completed)
        return ERROR_FAILED;
    return regressed ? EXIT_REGRESSION : EXIT_SUCCESS;
}

static int finish(struct sweep *sweep, const json_t *baseline)
{
    bool interrupted = interrupt_pending();
    bool has_runs = interrupted ? sweep->ended > 0 : json_array_size(sweep->runs) > 0;
    int status = has_runs ? report(sweep, baseline, interrupted) : EXIT_SUCCESS;

    if (!interrupted)
        return sweep->failed == SIZE_MAX ? status : command_fail(&sweep->failure);
    fflush(stdout);
    fprintf(stderr, "railfab: interrupted%s\n",
            sweep->experiment->ranks ? ", or another rank was lost" : "");
    return EXIT_INTERRUPTED;
}

struct ending {
    struct sweep *sweep;
    const json_t *baseline;
};

static int finish_early(void *context)
{
    const struct ending *ending = context;

    return finish(ending->sweep, ending->baseline);
}

/* The launcher of MPI ranks ends them itself. */
static void run_all(struct sweep *sweep, const json_t *baseline)
{
    struct ending ending = {sweep, baseline};
    struct lookout *lookout =
        sweep->experiment->ranks ? NULL : lookout_start(sweep, finish_early, &ending);

    sweep_deal(sweep);
    lookout_stop(lookout);
}

int experiment_run(const struct experiment *experiment)
{
    struct sweep sweep;
    json_t *baseline = NULL;

    sweep_init(&sweep, experiment);
    if (prepare(&sweep, &baseline, &sweep.failure))
        run_all(&sweep, baseline);
    else
        sweep.failed = 0;

    int status = finish(&sweep, baseline);

    json_decref(baseline);
    sweep_free(&sweep);
    return status;
}
