/* Sizes, offsets and code points of the wire formats, and access to their big-endian fields. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum {
    MAC_BYTES = 6,
    ETHERNET_BYTES = 14,
    VLAN_TAG_BYTES = 4,
    FCS_BYTES = 4,
    /* What a frame costs on the wire besides itself: FCS, preamble and the gap after it. */
    WIRE_OVERHEAD_BYTES = FCS_BYTES + 20,
    /* Frame lengths leave out the FCS. */
    FRAME_MIN_BYTES = 60,
    FRAME_MAX_BYTES = 9216,
    IPV4_BYTES = 20,
    IPV6_BYTES = 40,
    UDP_BYTES = 8,
    TCP_BYTES = 20,
    BTH_BYTES = 12,
    RETH_BYTES = 16,
    AETH_BYTES = 4,
    IMMEDIATE_BYTES = 4,
    ICRC_BYTES = 4,
    /* What every RoCEv2 frame over IPv4 holds besides its payload and extended headers. */
    ROCE_OVERHEAD_BYTES = ETHERNET_BYTES + IPV4_BYTES + UDP_BYTES + BTH_BYTES + ICRC_BYTES,
    PRIORITY_COUNT = 8,
    DSCP_COUNT = 64,
};

enum {
    ETHERTYPE_IPV4 = 0x0800,
    ETHERTYPE_8021Q = 0x8100,
    ETHERTYPE_IP6 = 0x86dd,
    ETHERTYPE_MAC_CONTROL = 0x8808,
    PFC_OPCODE = 0x0101,
    PFC_QUANTUM_BYTES = 64,
    PFC_MAX_QUANTA = 0xffff,
    IP_PROTOCOL_TCP = 6,
    IP_PROTOCOL_UDP = 17,
    ROCE_UDP_PORT = 4791,
    PSN_BITS = 24,
    PSN_MASK = 0xffffff,
};

/* The low two bits of the IPv4 TOS or the IPv6 traffic class (RFC 3168). */
enum {
    ECN_NOT_CAPABLE = 0,
    ECN_ECT1 = 1,
    ECN_ECT0 = 2,
    ECN_CE = 3,
    ECN_MASK = 3,
};

/* The opcodes of a reliable connection that the modelled NIC sends. */
enum {
    ROCE_WRITE_FIRST = 6,
    ROCE_WRITE_MIDDLE = 7,
    ROCE_WRITE_LAST = 8,
    ROCE_WRITE_ONLY = 10,
    ROCE_ACKNOWLEDGE = 17,
    ROCE_CNP = 0x81,
};

static inline uint16_t load_be16(const uint8_t *bytes)
{
    uint16_t value;

    memcpy(&value, bytes, sizeof(value));
    return be16toh(value);
}

static inline uint32_t load_be32(const uint8_t *bytes)
{
    uint32_t value;

    memcpy(&value, bytes, sizeof(value));
    return be32toh(value);
}

static inline uint64_t load_be64(const uint8_t *bytes)
{
    uint64_t value;

    memcpy(&value, bytes, sizeof(value));
    return be64toh(value);
}

static inline void store_be16(uint8_t *bytes, uint16_t value)
{
    value = htobe16(value);
    memcpy(bytes, &value, sizeof(value));
}

static inline void store_be32(uint8_t *bytes, uint32_t value)
{
    value = htobe32(value);
    memcpy(bytes, &value, sizeof(value));
}
