#include "base/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define UTF8_BOM "\xef\xbb\xbf"
#define DOS_END_OF_FILE 0x1a
#define ESCAPE 0x1b

struct bytes {
    char *data;
    size_t count;
};

static bool too_large(size_t max_bytes, struct error *error)
{
    return BAD_INPUT(error, "the file is larger than the limit of %zu bytes", max_bytes);
}

/* A pipe has no size to ask for, so the limit is checked on the way too. */
static bool read_all(FILE *file, size_t max_bytes, struct bytes *bytes, struct error *error)
{
    struct stat status;

    if (fstat(fileno(file), &status) == 0 && (uint64_t)status.st_size > max_bytes)
        return too_large(max_bytes, error);
    for (size_t capacity = 4096;; capacity *= 2) {
        bytes->data = memory_resize(bytes->data, capacity, 1);
        bytes->count += fread(bytes->data + bytes->count, 1, capacity - bytes->count, file);
        if (ferror(file))
            return BAD_INPUT(error, "%s", strerror(errno));
        if (bytes->count > max_bytes)
            return too_large(max_bytes, error);
        if (bytes->count < capacity)
            return true;
    }
}

static bool starts_with(struct bytes bytes, const char *prefix, size_t length)
{
    return bytes.count >= length && memcmp(bytes.data, prefix, length) == 0;
}

/* Without a BOM, UTF-16 shows itself by the zero byte beside each ASCII letter. */
static const char *wide_encoding(struct bytes bytes)
{
    if (starts_with(bytes, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (starts_with(bytes, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    if (starts_with(bytes, "\xff\xfe", 2) || (bytes.count >= 2 && bytes.data[0] && !bytes.data[1]))
        return "UTF-16LE";
    if (starts_with(bytes, "\xfe\xff", 2) || (bytes.count >= 2 && !bytes.data[0] && bytes.data[1]))
        return "UTF-16BE";
    return NULL;
}

/* The bytes as UTF-8, with room for a terminator; no data if they are not in that encoding. */
static struct bytes convert(struct bytes bytes, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);

    if ((intptr_t)converter == -1)
        return (struct bytes){0};

    size_t room = bytes.count * 3;
    char *text = memory_resize(NULL, room + 1, 1);
    char *end = text;
    bool converted = iconv(converter, &bytes.data, &bytes.count, &end, &room) != (size_t)-1;

    iconv_close(converter);
    if (converted)
        return (struct bytes){text, (size_t)(end - text)};
    free(text);
    return (struct bytes){0};
}

static struct bytes decode(struct bytes bytes)
{
    const char *wide = wide_encoding(bytes);
    struct bytes text = convert(bytes, wide ? wide : "UTF-8");

    return text.data || wide ? text : convert(bytes, "WINDOWS-1252");
}

static bool is_binary(char byte)
{
    return (unsigned char)byte < ' ' && (byte < '\t' || byte > '\r') && byte != ESCAPE;
}

/* Drops BOMs, which joined files have in the middle too, and makes every line end an LF. */
static bool normalise(struct bytes text)
{
    const char *end = text.data + text.count;
    char *out = text.data;

    if (text.count && end[-1] == DOS_END_OF_FILE)
        end--;
    for (const char *in = text.data; in < end; in++) {
        if (is_binary(*in))
            return false;
        if (end - in >= 3 && memcmp(in, UTF8_BOM, 3) == 0)
            in += 2;
        else if (*in != '\r')
            *out++ = *in;
        else if (in + 1 == end || in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
    return true;
}

static char *text_of(struct bytes bytes, struct error *error)
{
    struct bytes text = decode(bytes);

    if (text.data && normalise(text))
        return text.data;
    free(text.data);
    error_set(error, ERROR_BAD_INPUT, "%s",
              starts_with(bytes, "PK\3\4", 4)
                  ? "this is a workbook or an archive, not text; save it as plain text or CSV"
                  : "this is not a text file");
    return NULL;
}

char *text_file_read(const char *path, size_t max_bytes, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    struct bytes bytes = {0};

    if (!file) {
        error_set(error, ERROR_BAD_INPUT, "%s: %s", path, strerror(errno));
        return NULL;
    }

    char *text = read_all(file, max_bytes, &bytes, error) ? text_of(bytes, error) : NULL;

    fclose(file);
    free(bytes.data);
    if (!text)
        error_prefix(error, "%s: ", path);
    return text;
}
