#include "workload/recorded/duplicates.h"

#include "base/units.h"

/* How far apart the copies of one frame can be: at two places, and at what looks like one. */
#define COPY_WINDOW_NS NS_PER_S
#define ECHO_WINDOW_NS (NS_PER_S / 1000)

#define WAYS 8
#define BUCKETS_MAX (1U << 16)
#define ECHOES 4096

struct seen_frame {
    uint64_t fingerprint;
    int64_t time_ns;
    uint64_t vantages; /* a bit for each that has seen it; 0 in an empty entry */
    uint64_t source : 20;
    uint64_t vantage : 8; /* of the first sighting */
    uint64_t clock : 20;
    uint64_t network : 16;
};

struct echo {
    uint64_t key;
    int64_t time_ns;
};

struct duplicates {
    const struct directory *directory;
    const struct clocks *clocks;
    struct seen_frame (*buckets)[WAYS];
    size_t bucket_count;
    uint64_t alike_on_trunk;
    struct echo echoes[ECHOES];
};

struct duplicates *duplicates_create(const struct directory *directory, const struct clocks *clocks)
{
    struct duplicates *duplicates = memory_zeroed(1, sizeof(*duplicates));
    uint64_t in_doubt = 0;

    for (size_t i = 0; i < directory->pairs.count; i++)
        if (directory->pairs.items[i].vantages > 1)
            in_doubt += directory->pairs.items[i].sightings;
    duplicates->directory = directory;
    duplicates->clocks = clocks;
    duplicates->bucket_count = 1;
    while (duplicates->bucket_count < in_doubt && duplicates->bucket_count < BUCKETS_MAX)
        duplicates->bucket_count *= 2;
    duplicates->buckets = memory_zeroed(duplicates->bucket_count, sizeof(*duplicates->buckets));
    return duplicates;
}

static bool numbers_its_packets(const struct address_pair *pair)
{
    return pair->id_changes > pair->sightings / 4;
}

/* As from a bond and its member in one cooked capture, or from two mirrored ports of a switch. */
static bool is_echo(struct duplicates *duplicates, const struct sighting *sighting)
{
    uint64_t detail = (uint64_t)sighting->network << 24 | sighting->ip_id << 8 | sighting->vantage;
    uint64_t key = sighting->fingerprint + detail * HASH_GOLDEN_RATIO;
    struct echo *echo = &duplicates->echoes[key % ECHOES];

    if (echo->key == key && sighting->time_ns - echo->time_ns <= ECHO_WINDOW_NS)
        return true;
    *echo = (struct echo){key, sighting->time_ns};
    return false;
}

/* Rotated files make more places than there are bits. The first has one to itself. */
static uint64_t vantage_bit(const struct seen_frame *seen, const struct sighting *sighting)
{
    bool first = seen->clock == sighting->clock && seen->vantage == sighting->vantage;

    return first ? 1 : UINT64_C(2) << sighting->vantage % 63;
}

static bool could_be(const struct duplicates *duplicates, const struct seen_frame *seen,
                     const struct sighting *sighting)
{
    return seen->fingerprint == sighting->fingerprint &&
           !(seen->vantages & vantage_bit(seen, sighting)) &&
           sighting->time_ns - seen->time_ns <= COPY_WINDOW_NS &&
           clocks_overlap(duplicates->clocks, seen->clock, sighting->clock);
}

/* An empty entry, or one of a source that is done, is older than any other. */
static int64_t age_rank(const struct seen_frame *seen, const struct sighting *sighting)
{
    return seen->vantages && seen->source == sighting->source ? seen->time_ns : INT64_MIN;
}

static bool was_seen_elsewhere(struct duplicates *duplicates, const struct sighting *sighting)
{
    struct seen_frame *bucket =
        duplicates->buckets[sighting->fingerprint >> 32 & (duplicates->bucket_count - 1)];
    struct seen_frame *oldest = bucket;
    struct seen_frame *original = NULL;
    bool alike_on_trunk = false;

    for (struct seen_frame *seen = bucket; seen < bucket + WAYS; seen++) {
        enum network_relation relation =
            could_be(duplicates, seen, sighting)
                ? directory_relate_networks(duplicates->directory, sighting->pair, seen->network,
                                            sighting->network)
                : NETWORKS_SEPARATE;

        alike_on_trunk |= relation == NETWORKS_ON_TRUNK;
        if ((relation == NETWORKS_ALIKE || relation == NETWORKS_ROUTED) &&
            (!original || seen->time_ns < original->time_ns))
            original = seen;
        if (age_rank(seen, sighting) < age_rank(oldest, sighting))
            oldest = seen;
    }
    if (original)
        original->vantages |= vantage_bit(original, sighting);
    else
        *oldest = (struct seen_frame){.fingerprint = sighting->fingerprint,
                                      .time_ns = sighting->time_ns,
                                      .vantages = 1,
                                      .source = sighting->source & 0xfffff,
                                      .vantage = sighting->vantage,
                                      .clock = sighting->clock & 0xfffff,
                                      .network = sighting->network};
    duplicates->alike_on_trunk += alike_on_trunk && !original;
    return original != NULL;
}

bool duplicates_is_copy(struct duplicates *duplicates, const struct sighting *sighting)
{
    const struct address_pair *pair = &duplicates->directory->pairs.items[sighting->pair];

    if (sighting->ip_id != 0 && numbers_its_packets(pair) && is_echo(duplicates, sighting))
        return true;
    return pair->vantages > 1 && was_seen_elsewhere(duplicates, sighting);
}

void duplicates_warn(const struct duplicates *duplicates, const char *name,
                     struct warnings *warnings)
{
    uint64_t count = duplicates->alike_on_trunk;

    if (count > 0)
        warnings_add(warnings,
                     "%s: %s frame%s only in the VLAN id from another, and both count; if a "
                     "bridge joins those VLANs, choose one with --filter 'vlan ID'",
                     name, format_count(count).text, count == 1 ? " differs" : "s differ");
}

void duplicates_free(struct duplicates *duplicates)
{
    free(duplicates->buckets);
    free(duplicates);
}
