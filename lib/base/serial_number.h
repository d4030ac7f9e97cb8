/* Arithmetic on numbers that wrap, such as PSNs and TCP's sequence numbers (RFC 1982). */
#pragma once

#include <stdint.h>

/* How far `to` is past `from` in their low bits, the short way round. Half way is behind. */
static inline int64_t serial_number_distance(uint32_t from, uint32_t to, int bits)
{
    uint64_t half = UINT64_C(1) << (bits - 1);

    return (int64_t)((to - from + half) & (2 * half - 1)) - (int64_t)half;
}
