/* Between a frame's bytes and its packet: parsed once on the way in, edited once on the way out. */
#pragma once

#include "base/packet.h"
#include "base/random.h"
#include "wire/address.h"

/* IEEE 802's first type for local experiments; it carries a policy's feedback. */
#define ETHERTYPE_FEEDBACK 0x88b5

/* Room for any frame while it is edited, if it starts VLAN_TAG_BYTES in. */
#define FRAME_ROOM_BYTES (FRAME_MAX_BYTES + 2 * VLAN_TAG_BYTES)

/* How frames look on one direction of a link. */
struct link_header {
    struct mac_address destination;
    struct mac_address source;
    uint16_t vlan; /* 0 keeps a tagged frame's own */
};

/* The digest of a 5-tuple, given its two addresses in one word. */
static inline uint32_t flow_digest(uint64_t addresses, uint8_t protocol, uint16_t source_port,
                                   uint16_t destination_port)
{
    uint64_t rest = (uint64_t)protocol << 32 | (uint32_t)source_port << 16 | destination_port;

    return (uint32_t)(hash_mix(addresses + rest * HASH_GOLDEN_RATIO) >> 32);
}

static inline uint32_t flow_digest_v4(uint32_t source, uint32_t destination, uint8_t protocol,
                                      uint16_t source_port, uint16_t destination_port)
{
    return flow_digest((uint64_t)source << 32 | destination, protocol, source_port,
                       destination_port);
}

/*
 * Fills in all of a packet from a frame of `length` bytes, of which the first `captured` are at
 * hand. Any bytes are safe: the packet's kind says if they cannot be forwarded.
 */
void frame_parse(struct packet *packet, const uint8_t *frame, uint32_t captured, uint32_t length);

/*
 * Brings the frame that an IP packet was parsed from up to date with it: addresses, tag, TTL, TOS
 * and checksum. Returns where the frame now starts, which may be VLAN_TAG_BYTES earlier or later.
 */
uint8_t *frame_edit(uint8_t *frame, const struct packet *packet, const struct link_header *header);

/* Writes the `length` bytes of a packet that is nothing but its fields. */
void frame_render(uint8_t *frame, const struct packet *packet, const struct link_header *header);
