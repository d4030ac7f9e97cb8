#include "report/text_report.h"

#include "report/notes.h"
#include "report/rows.h"

static rows_function *const tables[] = {
    add_comparison_row, add_workload_rows, add_collective_rows, add_fabric_row, add_counters_row,
};

void text_report_print(const json_t *result, FILE *out)
{
    for (size_t kind = 0; kind < COUNT_OF(tables); kind++) {
        struct table *table = table_new(out);

        for (size_t i = 0; i < result_series_count(result); i++) {
            struct series series = result_series(result, i);

            tables[kind](table, result, &series);
        }
        table_finish(table);
    }
    notes_print(result, out);
}
