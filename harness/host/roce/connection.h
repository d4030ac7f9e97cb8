/* What can be known of a connection's queue pairs without running it. */
#pragma once

#include "base/random.h"

/* A message's `parts` field: how many WRITEs make it up, and which message of its connection. */
static inline uint16_t parts_field(uint32_t count, uint64_t serial)
{
    return (uint16_t)((serial & 0xff) << 8 | (count - 1));
}

static inline uint32_t parts_count(uint16_t field)
{
    return (field & 0xffU) + 1;
}

/* From the dynamic range; `place` counts a job's queue pairs to that peer, so they all differ. */
static inline uint16_t connection_source_port(uint32_t source, uint32_t destination, uint32_t job,
                                              uint64_t place)
{
    uint64_t first = hash_pair((uint64_t)source << 32 | destination, job);

    return (uint16_t)(0xc000 | ((first + place) & 0x3fff));
}
