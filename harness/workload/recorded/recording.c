#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "workload/recorded/layout.h"

#define RECORDING_MAGIC UINT64_C(0x7261696c66616231)

static bool has_frames(const struct merge *merge, struct error *error)
{
    char *skipped = merge_skipped_text(merge);

    if (merge->counts.read == 0)
        error_set(error, ERROR_BAD_INPUT,
                  "%s: nothing to replay: the capture is empty, with no frames", merge->name);
    else if (merge->counts.kept == 0)
        error_set(error, ERROR_BAD_INPUT, "%s: nothing to replay: every frame was skipped (%s)",
                  merge->name, skipped);
    free(skipped);
    return merge->counts.kept > 0;
}

static bool fits_in_a_run(const struct merge *merge, struct error *error)
{
    const int64_t day_ns = NS_PER_S * 24 * 60 * 60;
    int64_t span_ns = merge->counts.last_ns - merge->counts.first_ns;

    return span_ns <= TIME_MAX / PS_PER_NS ||
           BAD_INPUT(error, "%s: the frames span %s days, and a replay can last at most %s",
                     merge->name, format_count(span_ns / day_ns).text,
                     format_count(TIME_MAX / PS_PER_NS / day_ns).text);
}

/* What the user chose to leave out is no surprise. */
static void warn_of_skipped(const struct merge *merge, struct warnings *warnings)
{
    uint64_t count = 0;

    for (enum skip_reason reason = SKIP_NONE; reason < SKIP_REASON_COUNT; reason++)
        count += merge->counts.skipped[reason];
    if (count == merge->counts.skipped[SKIP_FILTERED])
        return;

    char *skipped = merge_skipped_text(merge);

    warnings_add(warnings, "%s: skipped %s frame%s: %s", merge->name, format_count(count).text,
                 count == 1 ? "" : "s", skipped);
    free(skipped);
}

static void write_tables(const struct merge *merge, const struct extent *spools,
                         struct recording_facts facts, struct scratch *file)
{
    struct recording_trailer trailer = {RECORDING_MAGIC, facts, merge->counts.first_ns,
                                        file->bytes};

    trailer.facts.frames = merge->counts.kept;
    trailer.facts.bytes = merge->counts.kept_bytes;
    trailer.facts.duration_ps = (merge->counts.last_ns - merge->counts.first_ns) * PS_PER_NS;
    scratch_append(file, spools, facts.address_count * sizeof(*spools));
    scratch_append(file, merge->directory.addresses.items,
                   facts.address_count * sizeof(struct ip_address));
    scratch_append(file, &trailer, sizeof(trailer));
}

static bool write_recording(struct merge *merge, struct scratch *file, struct warnings *warnings,
                            struct error *error)
{
    struct recording_facts facts = {.mode = merge->options.mode,
                                    .address_count = merge->directory.addresses.count};
    struct extent *spools = memory_zeroed(facts.address_count + 1, sizeof(*spools));

    spools_write(merge, file, spools);

    bool good = scratch_flush(file, error) && merge_completed(merge, error) &&
                has_frames(merge, error) && fits_in_a_run(merge, error);

    if (good) {
        write_tables(merge, spools, facts, file);
        warn_of_skipped(merge, warnings);
    }
    free(spools);
    return good && scratch_flush(file, error);
}

struct recording *recording_read(char *const *paths, size_t count,
                                 const struct recording_options *options, struct warnings *warnings,
                                 struct error *error)
{
    struct merge *merge = merge_read(paths, count, options, warnings, error);
    struct scratch file = {0};

    if (!merge)
        return NULL;

    bool written = scratch_open(&file, error) && write_recording(merge, &file, warnings, error);

    merge_free(merge);
    if (written)
        return recording_open(scratch_release(&file), error);
    scratch_close(&file);
    return NULL;
}

static bool read_trailer(int fd, struct recording_trailer *trailer)
{
    struct stat status;

    return fstat(fd, &status) == 0 &&
           pread(fd, trailer, sizeof(*trailer), status.st_size - (off_t)sizeof(*trailer)) ==
               sizeof(*trailer) &&
           trailer->magic == RECORDING_MAGIC;
}

static void read_tables(struct recording *recording, uint64_t place)
{
    size_t count = recording->facts.address_count;

    recording->spools = memory_zeroed(count, sizeof(*recording->spools));
    recording->addresses = memory_zeroed(count, sizeof(*recording->addresses));
    recording->facts.addresses = recording->addresses;
    scratch_read(recording->fd, place, recording->spools, count * sizeof(*recording->spools));
    scratch_read(recording->fd, place + count * sizeof(*recording->spools), recording->addresses,
                 count * sizeof(*recording->addresses));
}

struct recording *recording_open(int fd, struct error *error)
{
    struct recording_trailer trailer;

    if (!read_trailer(fd, &trailer)) {
        error_set(error, ERROR_FAILED, "descriptor %d does not hold a recording", fd);
        close(fd);
        return NULL;
    }

    struct recording *recording = memory_zeroed(1, sizeof(*recording));

    *recording = (struct recording){.fd = fd, .facts = trailer.facts, .first_ns = trailer.first_ns};
    read_tables(recording, trailer.tables_place);
    return recording;
}

int recording_fd(const struct recording *recording)
{
    return recording->fd;
}

const struct recording_facts *recording_facts(const struct recording *recording)
{
    return &recording->facts;
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    close(recording->fd);
    free(recording->addresses);
    free(recording->spools);
    free(recording);
}
