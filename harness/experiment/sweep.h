/*
 * An experiment under way: its runs are handed out in order to whatever threads and ranks there
 * are, and their results are put back in that order. Any thread may call these functions, but
 * reads the fields only while no other is at work.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "console/progress.h"
#include "experiment/combination.h"
#include "report/html_report.h"

struct task {
    size_t number; /* from 0 */
    const struct combination *combination;
    uint64_t seed;
    char *folder;      /* for its files; NULL when none are kept */
    bool is_under_way; /* it is through its set-up */
};

struct sweep {
    pthread_mutex_t lock; /* recursive */
    const struct experiment *experiment;
    struct combinations combinations;
    ARRAY(json_t *) results; /* by number, of each run begun; NULL until it has ended */
    size_t ended;
    size_t runs_in_set_up;
    size_t runs_under_way;
    json_t *runs;          /* those before the first that has not */
    _Atomic size_t failed; /* the first run that did, or SIZE_MAX; later ones stop */
    struct error failure;

    struct result_folder *folder; /* or NULL */
    char *partial_path;           /* where some of the runs have been put, or NULL */
    bool has_saved;
    size_t ended_when_saved;
    int64_t next_save_ns;

    struct html_report page;
    atomic_bool is_announced;
    struct progress progress;
    struct warnings warnings; /* all are printed, and listed at the top of the result */
    json_t *passed_on;        /* the set of the runs' own sentences that are among them */
    size_t warnings_printed;
};

void sweep_init(struct sweep *sweep, const struct experiment *experiment);
void sweep_free(struct sweep *sweep);
size_t sweep_planned_runs(const struct sweep *sweep);

/* False when there is no run left to begin. */
bool sweep_take(struct sweep *sweep, struct task *task);
/* Takes over `run`, which is NULL if the task failed with `error`. */
void sweep_give(struct sweep *sweep, struct task *task, json_t *run, const struct error *error);
/* Shows how far a task has got, and says whether it is to go on. */
bool sweep_report_progress(struct sweep *sweep, struct task *task, double done);
/* Prints those that are new. */
void sweep_print_warnings(struct sweep *sweep);
/* Each run that has ended, also beyond one that has not. Returns a new array. */
json_t *sweep_ended_runs(const struct sweep *sweep);

/* keep.c: the folder of -o. */
/* Puts the result in place, or beside an earlier one if some runs are missing from it. */
bool sweep_keep(struct sweep *sweep, json_t *result, bool is_whole, struct error *error);
/* A job's ranks may be killed at any moment, so what has ended is put in place as it goes. */
void sweep_save_so_far(struct sweep *sweep);
