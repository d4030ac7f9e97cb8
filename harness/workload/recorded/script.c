#include "workload/recorded/script.h"

struct stream_header {
    uint64_t address;
    uint64_t step_count;
};

void script_warn(const struct script *script, const struct traffic *traffic, const char *name,
                 struct warnings *warnings)
{
    /* With one message a connection, there is nothing that a send could have waited for. */
    if (2 * script->free_sends > traffic->messages.count &&
        traffic->messages.count > traffic->connections.count)
        warnings_add(warnings,
                     "%s: no dependency was found for %.0f%% of the sends, so the fabric will not "
                     "hold them back as it would in a job that waits for its messages",
                     name, 100 * (double)script->free_sends / (double)traffic->messages.count);
}

uint64_t script_write(const struct script *script, struct scratch *file)
{
    uint64_t place = file->bytes;
    uint64_t count = script->streams.count;

    scratch_append(file, &count, sizeof(count));
    for (size_t i = 0; i < count; i++) {
        const struct script_stream *stream = &script->streams.items[i];
        struct stream_header header = {stream->address, stream->steps.count};

        scratch_append(file, &header, sizeof(header));
        scratch_append(file, stream->steps.items, stream->steps.count * sizeof(struct script_step));
    }
    return place;
}

static void read_next(int fd, uint64_t *place, void *out, size_t bytes)
{
    scratch_read(fd, *place, out, bytes);
    *place += bytes;
}

void script_read(struct script *script, int fd, uint64_t place)
{
    uint64_t count;

    *script = (struct script){0};
    read_next(fd, &place, &count, sizeof(count));
    while (script->streams.count < count) {
        struct stream_header header;

        read_next(fd, &place, &header, sizeof(header));

        struct script_step *steps = memory_zeroed(header.step_count, sizeof(*steps));

        read_next(fd, &place, steps, header.step_count * sizeof(*steps));
        ARRAY_PUSH(&script->streams,
                   (struct script_stream){(uint32_t)header.address,
                                          {steps, header.step_count, header.step_count}});
    }
}

void script_free(struct script *script)
{
    for (size_t i = 0; i < script->streams.count; i++)
        free(script->streams.items[i].steps.items);
    free(script->streams.items);
    *script = (struct script){0};
}
