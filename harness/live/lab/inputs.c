#include "live/lab/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/random.h"

#define DRAFT_FOLDER "input.new"
#define CHUNK_BYTES 65536

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = hash_pair(hash, (uint8_t)bytes[i]);
    return hash;
}

static bool copy_bytes(int from, const char *to, uint64_t *hash)
{
    FILE *out = fopen(to, "wbxe");
    char chunk[CHUNK_BYTES];
    ssize_t length = 0;

    if (!out)
        return false;
    while ((length = read(from, chunk, sizeof(chunk))) > 0 &&
           fwrite(chunk, 1, (size_t)length, out) == (size_t)length)
        *hash = hash_bytes(*hash, chunk, (size_t)length);
    return fclose(out) == 0 && length == 0;
}

static bool copy_into(const char *folder, const char *path, uint64_t *hash, struct error *error)
{
    const char *name = base_name(path);
    char *copy = text_format("%s/%s", folder, name);
    int from = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    bool is_copied = false;

    *hash = hash_bytes(*hash, name, strlen(name) + 1);
    if (from < 0 || fstat(from, &status) != 0)
        error_set(error, ERROR_BAD_INPUT, "%.800s: %s", path, strerror(errno));
    else if (!S_ISREG(status.st_mode))
        error_set(error, ERROR_BAD_INPUT, "%.800s: this is not a regular file", path);
    else
        is_copied = copy_bytes(from, copy, hash) ||
                    FAILED(error, "%.800s: cannot copy it into the lab: %s", path, strerror(errno));
    if (from >= 0)
        close(from);
    free(copy);
    return is_copied;
}

char *lab_inputs_copy(const struct lab *lab, const char *const *paths, struct error *error)
{
    char *draft = lab_path(lab, DRAFT_FOLDER);
    uint64_t hash = 0;

    folder_remove(draft);

    bool is_copied = mkdir(draft, 0700) == 0 || FAILED(error, "%s: %s", draft, strerror(errno));

    for (; is_copied && *paths; paths++)
        is_copied = copy_into(draft, *paths, &hash, error);

    char *name = text_format("input-%016" PRIx64, hash);
    char *folder = lab_path(lab, name);

    is_copied = is_copied && (access(folder, F_OK) == 0 || rename(draft, folder) == 0 ||
                              FAILED(error, "%s: %s", folder, strerror(errno)));
    folder_remove(draft);
    free(folder);
    free(draft);
    if (is_copied)
        return name;
    free(name);
    return NULL;
}

char *lab_inputs_copy_file(const struct lab *lab, const char *path, struct error *error)
{
    char *folder = lab_inputs_copy(lab, (const char *const[]){path, NULL}, error);
    char *copy = folder ? text_format("%s/%s", folder, base_name(path)) : NULL;

    free(folder);
    return copy;
}
