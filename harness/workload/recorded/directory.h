/*
 * Numbers the addresses of a capture, and the ordered pairs of them, as they first appear. All
 * zeros is an empty directory.
 */
#pragma once

#include "base/map.h"
#include "workload/recorded/sighting.h"

/* Far more than any fabric has hosts; a scan or a flood of forged sources passes it. */
#define DIRECTORY_MAX_ADDRESSES (1U << 20)

struct address_pair {
    uint32_t source;
    uint32_t destination;
    uint64_t sightings;
    uint64_t id_changes; /* how often the IP id differed from the last */
    uint64_t last_vantage;
    uint32_t vantages;
    uint16_t last_id;
    uint8_t last_vantage_number;
};

struct directory {
    ARRAY(struct ip_address) addresses;
    ARRAY(struct address_pair) pairs;
    /* Each holds a number plus one. */
    struct map address_numbers;
    struct map pair_numbers;
    struct map vantage_numbers;
};

/* Fills in the sighting's source, pair and vantage. Its clock must be set. */
void directory_enter(struct directory *directory, const struct dissection *packet,
                     struct sighting *sighting);
/*
 * Puts the addresses in the order of ip_address_compare(), and renumbers those of the pairs. Enter
 * nothing afterwards.
 */
void directory_sort(struct directory *directory);
void directory_free(struct directory *directory);
