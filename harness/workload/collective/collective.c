#include <string.h>

#include "workload/collective/algorithms.h"

#define CHUNK_MIN_BYTES (UINT64_C(32) << 10)
#define CHUNK_MAX_BYTES (UINT64_C(512) << 10)
/* Filling the pipeline then adds an eighth to the time. */
#define CHUNKS_PER_HOP 8

struct collective {
    const char *kind;
    const char *algorithm;
    const struct schedule *schedule;
    /* nccl-tests' busbw is algbw times this times (n - 1) / n; or algbw itself, for 0. */
    uint32_t bus_passes;
};

/* A kind's first algorithm is its default. */
static const struct collective collectives[] = {
    {"allreduce", "ring", &ring_allreduce, 2},
    {"allreduce", "tree", &tree_allreduce, 2},
    {"allreduce", "halving-doubling", &halving_doubling_allreduce, 2},
    {"allgather", "ring", &ring_allgather, 1},
    {"reducescatter", "ring", &ring_reducescatter, 1},
    {"alltoall", "direct", &direct_alltoall, 1},
    {"alltoall", "pairwise", &pairwise_alltoall, 1},
    {"broadcast", "ring", &ring_broadcast, 0},
    {"broadcast", "tree", &tree_broadcast, 0},
};

uint64_t pipeline_chunks(uint64_t bytes, uint32_t depth)
{
    uint64_t fewest = bytes ? (bytes - 1) / CHUNK_MAX_BYTES + 1 : 1;
    uint64_t most = bytes / CHUNK_MIN_BYTES;
    uint64_t wanted = (uint64_t)CHUNKS_PER_HOP * (depth - 1);

    if (wanted > most)
        wanted = most;
    return wanted > fewest ? wanted : fewest;
}

static const struct collective *find_collective(const struct workload_spec *spec,
                                                struct error *error)
{
    const char *separator = "";

    error_set(error, ERROR_BAD_INPUT, "%s has no algorithm \"%s\"; it has", spec->kind,
              spec->algorithm ? spec->algorithm : "");
    for (size_t i = 0; i < COUNT_OF(collectives); i++) {
        if (strcmp(collectives[i].kind, spec->kind) != 0)
            continue;
        if (!spec->algorithm || strcasecmp(collectives[i].algorithm, spec->algorithm) == 0)
            return &collectives[i];
        error_set(error, ERROR_BAD_INPUT, "%s%s %s", error->message, separator,
                  collectives[i].algorithm);
        separator = ",";
    }
    return NULL;
}

/* Turns the ring of ranks so that the root comes first. */
static bool put_root_first(struct rank_list *ranks, uint32_t root, struct error *error)
{
    uint32_t count = (uint32_t)ranks->hosts.count;
    uint32_t first = root == UINT32_MAX ? 0 : ranks_find(ranks, count, root);

    if (first == count)
        return BAD_INPUT(error, "the root, host %u, is not one of the ranks", root);

    uint32_t *written = memory_copy(ranks->hosts.items, count, sizeof(*written));

    for (uint32_t rank = 0; rank < count; rank++)
        ranks->hosts.items[rank] = written[(first + rank) % count];
    free(written);
    return true;
}

static bool list_ranks(struct rank_list *ranks, const struct workload_entry *entry,
                       struct error *error)
{
    ranks_append(ranks, &entry->spec->ranks, entry->topology);
    if (ranks->hosts.count < 2)
        return BAD_INPUT(error, "a collective needs at least 2 ranks");
    return put_root_first(ranks, entry->spec->root, error);
}

bool collective_build(struct job *job, const struct workload_entry *entry, struct error *error)
{
    const struct collective *collective = find_collective(entry->spec, error);
    struct rank_list ranks = {0};

    if (!collective || !list_ranks(&ranks, entry, error)) {
        free(ranks.hosts.items);
        return false;
    }

    uint32_t count = (uint32_t)ranks.hosts.count;

    job->takes_turns = collective->schedule == &pairwise_alltoall ||
                       collective->schedule == &halving_doubling_allreduce;
    job->collective.kind = collective->kind;
    job->collective.algorithm = collective->algorithm;
    job->collective.ranks = count;
    job->collective.bus_factor =
        collective->bus_passes ? collective->bus_passes * (count - 1.0) / count : 1;
    return schedule_job(job, entry, collective->schedule, ranks, count, error);
}
