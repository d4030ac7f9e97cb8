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
    uint64_t last_network;
    uint32_t networks;
    uint16_t last_id;
    uint8_t last_network_number;
    uint8_t last_vantage_number;
};

struct directory {
    ARRAY(struct ip_address) addresses;
    ARRAY(struct address_pair) pairs;
    /* Each holds a number plus one. */
    struct map address_numbers;
    struct map pair_numbers;
    struct map vantage_numbers;
    struct map network_numbers;
    struct map network_senders; /* for each pair's VLAN or tunnel, the first TTL and source MAC */
};

/* Fills in the sighting's source, pair, vantage and network. Its clock must be set. */
void directory_enter(struct directory *directory, const struct dissection *packet,
                     struct sighting *sighting);
/*
 * Whether like frames in two of a pair's networks were sent separately. Between two VLANs, a router
 * would have lowered the TTL, and a bridge would have kept the source MAC. A router that adds or
 * removes a label or a tunnel's header may keep the TTL, but not the MAC.
 */
bool directory_senders_differ(const struct directory *directory, uint32_t pair, uint8_t network,
                              uint8_t other_network);
/*
 * Puts the addresses in the order of ip_address_compare(), and renumbers those of the pairs. Enter
 * nothing afterwards.
 */
void directory_sort(struct directory *directory);
void directory_free(struct directory *directory);
