/* Putting a sweep's result, or the part of it that there is, in the folder of -o. */
#include <string.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/json.h"
#include "experiment/sweep.h"
#include "report/result.h"
#include "report/result_folder.h"

/* Saving as it goes takes at most one part in so many of a sweep's time. */
#define SAVING_SHARE 10

/* Part of a result never takes the place of a whole one: it goes beside it. */
static const char *place_for_part(struct sweep *sweep)
{
    const char *path = sweep->experiment->options->folder;
    int length = (int)strlen(path);

    while (length > 1 && path[length - 1] == '/')
        length--;
    if (!sweep->partial_path)
        sweep->partial_path = result_folder_is_taken(path)
                                  ? text_format("%.*s.partial", length, path)
                                  : text_copy(path);
    return sweep->partial_path;
}

static bool write_documents(struct sweep *sweep, json_t *result, const char *draft,
                            struct error *error)
{
    FILE *file = result_file_create(draft, "result.json", error);

    if (!file)
        return false;
    json_object_set_new(result, "warnings", json_warnings(&sweep->warnings));
    result_write(result, file);
    if (!result_file_finish(file, "result.json", error))
        return false;
    file = result_file_create(draft, "report.html", error);
    if (!file)
        return false;
    html_report_write(&sweep->page, result, basename(sweep->experiment->scenario_name), file);
    return result_file_finish(file, "report.html", error);
}

/* The runs that have ended are numbered afresh, as they are listed. */
static bool link_ended_runs(const struct sweep *sweep, struct result_folder *copy,
                            struct error *error)
{
    const char *draft = result_folder_draft(sweep->folder);
    bool linked = folder_link_files(draft, result_folder_draft(copy), error);

    for (size_t i = 0, listed = 0; linked && i < sweep->results.count; i++) {
        if (!sweep->results.items[i])
            continue;

        char *from = text_format("%s/runs/%zu", draft, i + 1);
        char *to = result_folder_add_run(copy, ++listed, error);

        linked = to && folder_link_files(from, to, error);
        free(from);
        free(to);
    }
    return linked;
}

/* It leaves the draft as it is, for the runs that are still under way. */
static bool keep_copy(struct sweep *sweep, json_t *result, struct error *error)
{
    const char *path = place_for_part(sweep);
    struct result_folder *copy = result_folder_open(path, error);
    bool kept = copy && link_ended_runs(sweep, copy, error) &&
                write_documents(sweep, result, result_folder_draft(copy), error) &&
                result_folder_commit(copy, path, error);

    result_folder_close(copy);
    return kept;
}

bool sweep_keep(struct sweep *sweep, json_t *result, bool is_whole, struct error *error)
{
    const char *own_path = sweep->experiment->options->folder;
    const char *path = is_whole ? own_path : place_for_part(sweep);
    bool went_beside = sweep->partial_path && strcmp(sweep->partial_path, own_path) != 0;
    bool kept = sweep->ended < sweep->results.count
                    ? keep_copy(sweep, result, error)
                    : write_documents(sweep, result, result_folder_draft(sweep->folder), error) &&
                          result_folder_commit(sweep->folder, path, error);

    if (kept && went_beside && is_whole && sweep->has_saved)
        folder_remove(sweep->partial_path);
    else if (kept && went_beside && !is_whole)
        warnings_add(&sweep->warnings, "%s keeps its earlier result; this one is in %s", own_path,
                     path);
    return kept;
}

void sweep_save_so_far(struct sweep *sweep)
{
    int64_t start_ns = clock_now_ns();
    struct error error;

    pthread_mutex_lock(&sweep->lock);
    if (sweep->folder && sweep->ended > sweep->ended_when_saved &&
        sweep->ended < sweep_planned_runs(sweep) && start_ns >= sweep->next_save_ns) {
        json_t *result = result_new(sweep_ended_runs(sweep));

        result_note_planned_runs(result, sweep_planned_runs(sweep));
        if (keep_copy(sweep, result, &error))
            sweep->has_saved = true;
        else
            warnings_add(&sweep->warnings, "runs could not be saved as they ended: %s",
                         error.message);
        json_decref(result);
        sweep->ended_when_saved = sweep->ended;
        sweep->next_save_ns = start_ns + (clock_now_ns() - start_ns) * SAVING_SHARE;
    }
    pthread_mutex_unlock(&sweep->lock);
}
