/* The Internet checksum (RFC 1071) and RoCEv2's invariant CRC. */
#pragma once

#include <stddef.h>

#include "wire/headers.h"

/* Folds a sum of 16-bit words into 16 bits. */
static inline uint16_t checksum_fold(uint64_t sum)
{
    sum = (sum & 0xffffffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)(sum + (sum >> 16));
}

/* The sum of the bytes as big-endian words, added to `sum` and not yet folded. */
uint64_t checksum_add(uint64_t sum, const uint8_t *bytes, size_t length);

/* Computes and stores the checksum of an IPv4 header. */
void ipv4_set_checksum(uint8_t *ip);

/*
 * Computes and stores the ICRC of a whole RoCEv2 packet over IPv4 or IPv6. `length` runs from the
 * IP header to the end of the ICRC.
 */
void roce_set_icrc(uint8_t *ip, size_t length);
