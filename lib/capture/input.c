#include "capture/input.h"

#include <archive.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define BLOCK_BYTES ((size_t)128 * 1024)

/* Bytes that were read to tell the format, and are given out again first. */
struct lookahead {
    uint8_t bytes[INPUT_MAGIC_BYTES];
    size_t count;
    size_t given;
};

struct gzip_trailer {
    uint32_t crc;
    uint32_t length;
};

struct input {
    int fd;
    uint64_t file_bytes;
    bool file_ended;
    struct lookahead file_start;
    struct lookahead stream_start;
    struct archive *archive; /* NULL for a file that is not compressed */
    bool cut;
    char failure[256];
    struct gzip_trailer unpacked; /* what the trailer should say */
    uint8_t file_end[sizeof(struct gzip_trailer)];
    uint8_t packed[BLOCK_BYTES];
    char buffer[BLOCK_BYTES];
};

typedef size_t read_function(struct input *input, void *out, size_t size);

static void look_ahead(struct lookahead *ahead, struct input *input, read_function *read_more)
{
    uint8_t bytes[INPUT_MAGIC_BYTES];
    size_t count = 0;

    for (size_t got = 1; got > 0 && count < sizeof(bytes); count += got)
        got = read_more(input, bytes + count, sizeof(bytes) - count);
    memcpy(ahead->bytes, bytes, count);
    ahead->count = count;
}

static size_t give_again(struct lookahead *ahead, void *out, size_t size)
{
    size_t count = MIN(size, ahead->count - ahead->given);

    memcpy(out, ahead->bytes + ahead->given, count);
    ahead->given += count;
    return count;
}

static size_t read_file(struct input *input, void *out, size_t size)
{
    size_t again = give_again(&input->file_start, out, size);

    if (again > 0 || input->file_ended)
        return again;

    /* A signal ends the read too, so that Ctrl-C works while a pipe is silent. */
    ssize_t got = read(input->fd, out, size);

    if (got < 0)
        snprintf(input->failure, sizeof(input->failure), "cannot read it: %s", strerror(errno));
    input->file_ended = got <= 0;
    input->file_bytes += MAX(got, 0);
    return MAX(got, 0);
}

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **block)
{
    struct input *input = context;
    size_t got = read_file(input, input->packed, sizeof(input->packed));
    size_t fresh = MIN(got, sizeof(input->file_end));
    size_t kept = sizeof(input->file_end) - fresh;

    (void)archive;
    memmove(input->file_end, input->file_end + fresh, kept);
    memcpy(input->file_end + kept, input->packed + got - fresh, fresh);
    *block = input->packed;
    return (la_ssize_t)got;
}

static void note_archive_failure(struct input *input)
{
    const char *cause = archive_error_string(input->archive);

    if (input->failure[0])
        return;
    /* Each filter has words of its own for data that stops short; xz's are "No progress". */
    if (input->file_ended &&
        (!cause || strcasestr(cause, "truncated") || strstr(cause, "No progress")))
        input->cut = true;
    else
        snprintf(input->failure, sizeof(input->failure), "the compressed data is damaged (%s)",
                 cause ? cause : "it cannot be unpacked");
}

/* libarchive does not check gzip's CRC. A file of several members has another length there. */
static void check_gzip(struct input *input, const uint8_t *bytes, size_t count)
{
    struct gzip_trailer trailer;

    input->unpacked.crc = crc32_gzip_refl(input->unpacked.crc, bytes, count);
    input->unpacked.length += (uint32_t)count;
    memcpy(&trailer, input->file_end, sizeof(trailer));
    if (count == 0 && le32toh(trailer.length) == input->unpacked.length &&
        le32toh(trailer.crc) != input->unpacked.crc)
        snprintf(input->failure, sizeof(input->failure),
                 "the compressed data is damaged (its checksum is wrong)");
}

static size_t read_unpacked(struct input *input, void *out, size_t size)
{
    size_t again = give_again(&input->stream_start, out, size);

    if (again > 0 || input->cut || input->failure[0])
        return again;
    if (!input->archive)
        return read_file(input, out, size);

    la_ssize_t got = archive_read_data(input->archive, out, size);

    if (got < 0)
        note_archive_failure(input);
    else if (archive_filter_code(input->archive, 0) == ARCHIVE_FILTER_GZIP)
        check_gzip(input, out, got);
    return MAX(got, 0);
}

/* Plain captures go round libarchive, which would copy each byte once more. */
static bool is_plain_capture(const struct lookahead *start)
{
    const uint8_t *magic = start->bytes;

    return start->count < INPUT_MAGIC_BYTES || magic[0] == 0xa1 || magic[3] == 0xa1 ||
           memcmp(magic, "\n\r\r\n", INPUT_MAGIC_BYTES) == 0;
}

static void start_unpacking(struct input *input)
{
    struct archive_entry *entry;

    input->archive = memory_checked(archive_read_new());
    archive_read_support_filter_gzip(input->archive);
    archive_read_support_filter_xz(input->archive);
    archive_read_support_filter_zstd(input->archive);
    archive_read_support_filter_bzip2(input->archive);
    archive_read_support_filter_lz4(input->archive);
    archive_read_support_format_raw(input->archive);
    if (archive_read_open(input->archive, input, NULL, feed_archive, NULL) != ARCHIVE_OK ||
        archive_read_next_header(input->archive, &entry) != ARCHIVE_OK)
        note_archive_failure(input);
}

struct input *input_open(const char *path, struct error *error)
{
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || isatty(fd)) {
        error_set(error, ERROR_BAD_INPUT, "cannot read it: %s",
                  fd < 0 ? strerror(errno) : "it is a terminal; pipe a capture in");
        if (fd >= 0)
            close(fd);
        return NULL;
    }

    struct input *input = memory_zeroed(1, sizeof(*input));

    input->fd = fd;
    look_ahead(&input->file_start, input, read_file);
    if (!is_plain_capture(&input->file_start))
        start_unpacking(input);
    look_ahead(&input->stream_start, input, read_unpacked);
    return input;
}

size_t input_magic(const struct input *input, uint8_t magic[INPUT_MAGIC_BYTES])
{
    memcpy(magic, input->stream_start.bytes, INPUT_MAGIC_BYTES);
    return input->stream_start.count;
}

static ssize_t read_stream(void *input, char *out, size_t size)
{
    return (ssize_t)read_unpacked(input, out, size);
}

FILE *input_stream(struct input *input)
{
    FILE *stream =
        memory_checked(fopencookie(input, "r", (cookie_io_functions_t){.read = read_stream}));

    setvbuf(stream, input->buffer, _IOFBF, sizeof(input->buffer));
    __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}

const char *input_failure(const struct input *input)
{
    return input->failure[0] ? input->failure : NULL;
}

bool input_was_cut(const struct input *input)
{
    return input->cut;
}

uint64_t input_file_bytes(const struct input *input)
{
    return input->file_bytes;
}

void input_close(struct input *input)
{
    if (input->archive)
        archive_read_free(input->archive);
    close(input->fd);
    free(input);
}
