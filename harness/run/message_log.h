/* Finished messages: their statistics, and their rows, which stream to messages.csv. */
#pragma once

#include "base/histogram.h"
#include "run/setup.h"
#include "run/table_file.h"

struct message_totals {
    struct histogram times;
    uint64_t bytes;
    time_ps first_start;
    time_ps last_end;
};

struct message_log {
    const struct run_setup *setup;
    struct message_totals foreground;
    struct message_totals *jobs;
    struct table_file table;
};

/* The log is to be freed also when this fails. */
bool message_log_open(struct message_log *log, const struct run_setup *setup, struct error *error);
/* Takes one window's messages, in any order; it sorts them. */
void message_log_add(struct message_log *log, struct finished_message *messages, size_t count);
void message_log_free(struct message_log *log);
