/* Our own flow file: CSV with the columns src, dst, bytes, start_ns and perhaps via. */
#include "base/csv.h"
#include "base/units.h"
#include "routing/flows.h"
#include "workload/file/flows.h"

enum {
    SOURCE,
    DESTINATION,
    BYTES,
    START,
    VIA,
    COLUMN_COUNT,
};

static const struct csv_column columns[COLUMN_COUNT] = {
    {"src", false}, {"dst", false}, {"bytes", false}, {"start_ns", false}, {"via", true},
};

static bool recognise(const char *text)
{
    struct error ignored;
    struct csv_reader *reader = csv_open_text("", text, columns, COLUMN_COUNT, &ignored);
    bool found = reader != NULL;

    csv_close(reader);
    return found;
}

/* The column at fault, or COLUMN_COUNT. */
static size_t add_row(struct flow_list *list, const char **fields, const struct topology *topology,
                      struct error *error)
{
    struct flow flow = {0};

    if (!flows_parse_host(fields[SOURCE], topology, &flow.source, error))
        return SOURCE;
    if (!flows_parse_host(fields[DESTINATION], topology, &flow.destination, error))
        return DESTINATION;
    if (!parse_size(fields[BYTES], &flow.bytes, error))
        return BYTES;
    if (!flows_parse_start(fields[START], PS_PER_NS, &flow.start_ps, error))
        return START;
    if (!known_flows_parse_via(fields[VIA], topology, &flow.via, error))
        return VIA;
    return flows_add(list, flow, error) ? COLUMN_COUNT : DESTINATION;
}

static bool read_flows(struct flow_list *list, const char *text, const struct workload_entry *entry,
                       struct error *error)
{
    struct csv_reader *reader =
        csv_open_text(entry->spec->path, text, columns, COLUMN_COUNT, error);
    const char *fields[COLUMN_COUNT];
    enum csv_status status = CSV_ERROR;

    while (reader && (status = csv_next(reader, fields, error)) == CSV_ROW) {
        size_t at_fault = add_row(list, fields, entry->topology, error);

        if (at_fault != COLUMN_COUNT) {
            csv_blame(reader, at_fault, error);
            break;
        }
    }
    csv_close(reader);
    return status == CSV_END;
}

const struct flow_format csv_flow_format = {recognise, read_flows};
