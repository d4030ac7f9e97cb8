#include "run/message_log.h"

#include <inttypes.h>

#include "base/csv.h"
#include "run/path.h"

bool message_log_open(struct message_log *log, const struct run_setup *setup, struct error *error)
{
    *log = (struct message_log){.setup = setup};
    log->jobs = memory_zeroed(setup->workload.jobs.count, sizeof(*log->jobs));
    return table_file_open(&log->table, setup->request->folder, "messages.csv",
                           "src,dst,bytes,start_us,time_us,ideal_us,path,workload", error);
}

static void count_message(struct message_totals *totals, const struct finished_message *message)
{
    totals->first_start =
        totals->times.count ? time_min(totals->first_start, message->start) : message->start;
    totals->last_end = time_max(totals->last_end, message->end);
    totals->bytes += message->bytes;
    histogram_add(&totals->times, message->end - message->start);
}

static int compare_messages(const void *left, const void *right)
{
    const struct finished_message *a = left;
    const struct finished_message *b = right;

    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    if (a->source != b->source)
        return a->source < b->source ? -1 : 1;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static void write_row(const struct message_log *log, const struct finished_message *message)
{
    const struct run_setup *setup = log->setup;
    const struct topology_node *nodes = setup->topology->nodes;
    FILE *out = log->table.out;
    struct path path;

    csv_write_text(out, nodes[message->source].name);
    fputc(',', out);
    csv_write_text(out, nodes[message->destination].name);
    fprintf(out, ",%" PRIu64 ",%.3f,%.3f,", message->bytes, time_to_us(message->start),
            time_to_us(message->end - message->start));
    if (path_from_trail(&path, setup->topology, message->destination, message->trail)) {
        char *names = path_text(&path, setup->topology);

        fprintf(out, "%.3f,",
                time_to_us(path_message_time(&path, setup->topology, message->bytes,
                                             setup->request->scenario->nic.mtu)));
        csv_write_text(out, names);
        free(names);
    } else {
        fputc(',', out);
    }
    fputc(',', out);
    csv_write_text(out, setup->workload.jobs.items[message->job]->name);
    fputc('\n', out);
}

void message_log_add(struct message_log *log, struct finished_message *messages, size_t count)
{
    if (log->table.out && count > 1)
        qsort(messages, count, sizeof(*messages), compare_messages);
    for (size_t i = 0; i < count; i++) {
        count_message(&log->jobs[messages[i].job], &messages[i]);
        if (!log->setup->workload.jobs.items[messages[i].job]->background)
            count_message(&log->foreground, &messages[i]);
        if (log->table.out)
            write_row(log, &messages[i]);
    }
}

void message_log_free(struct message_log *log)
{
    struct error ignored;

    table_file_close(&log->table, &ignored);
    for (size_t job = 0; log->jobs && job < log->setup->workload.jobs.count; job++)
        histogram_free(&log->jobs[job].times);
    histogram_free(&log->foreground.times);
    free(log->jobs);
}
