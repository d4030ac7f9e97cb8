#include "base/arrivals.h"

#include "base/random.h"

/* While sorting, an arrival's `time` is a key: offset in the window, hash, port. */
#define OFFSET_SHIFT 31
#define PORT_BITS 16
#define FEW 16
#define MAX_BUCKET_BITS 9

static void make_keys(struct timed_packet *arrivals, size_t count, time_ps start, uint64_t seed)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t time = (uint64_t)arrivals[i].time;
        uint64_t port = arrivals[i].packet->port;
        uint64_t hash = hash_mix((time << PORT_BITS | port) ^ seed) >> (64 - OFFSET_SHIFT);

        arrivals[i].time = (time_ps)((time - (uint64_t)start) << OFFSET_SHIFT |
                                     hash >> PORT_BITS << PORT_BITS | port);
    }
}

/* A stable counting sort by `bits` bits of the key. */
static void deal(const struct timed_packet *from, struct timed_packet *to, size_t count,
                 unsigned shift, unsigned bits)
{
    uint32_t places[1 << MAX_BUCKET_BITS];
    uint32_t mask = (1U << bits) - 1;
    uint32_t total = 0;

    memset(places, 0, sizeof(places[0]) << bits);
    for (size_t i = 0; i < count; i++)
        places[(from[i].time >> shift) & mask]++;
    for (uint32_t bucket = 0; bucket <= mask; bucket++) {
        total += places[bucket];
        places[bucket] = total - places[bucket];
    }
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].time >> shift) & mask]++] = from[i];
}

static void insertion_sort(struct timed_packet *arrivals, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct timed_packet arrival = arrivals[i];
        size_t at = i;

        for (; at > 0 && arrivals[at - 1].time > arrival.time; at--)
            arrivals[at] = arrivals[at - 1];
        arrivals[at] = arrival;
    }
}

/*
 * Three passes without a branch leave very little for the insertion sort, whether the arrivals are
 * spread over the window or, as when all hosts start together, come in large ties.
 */
static void nearly_sort(struct timed_packet *arrivals, struct timed_packet *scratch, size_t count,
                        time_ps span)
{
    unsigned count_bits = 64 - (unsigned)__builtin_clzll(count);
    unsigned bits = count_bits - 1 < MAX_BUCKET_BITS ? count_bits - 1 : MAX_BUCKET_BITS;
    unsigned span_bits = 64 - (unsigned)__builtin_clzll((uint64_t)(span - 1) | 1);
    unsigned top = OFFSET_SHIFT + (span_bits > 2 * bits ? span_bits : 2 * bits);

    deal(arrivals, scratch, count, OFFSET_SHIFT - bits, bits);
    deal(scratch, arrivals, count, top - 2 * bits, bits);
    deal(arrivals, scratch, count, top - bits, bits);
    memcpy(arrivals, scratch, count * sizeof(*arrivals));
}

void arrivals_sort(struct timed_packet *arrivals, struct timed_packet *scratch, size_t count,
                   time_ps start, time_ps span, uint64_t seed)
{
    make_keys(arrivals, count, start, seed);
    if (count > FEW)
        nearly_sort(arrivals, scratch, count, span);
    insertion_sort(arrivals, count);
    for (size_t i = 0; i < count; i++)
        arrivals[i].time = start + (arrivals[i].time >> OFFSET_SHIFT);
}
