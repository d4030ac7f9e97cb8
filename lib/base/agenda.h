/*
 * One node's own timers, earliest first. Most are set in the order in which they fall due, as when
 * equal frames leave equal ports: those wait in a ring, and only the rest pay for a heap. Ties
 * depend on nothing but the node's own history. All zeros is an empty agenda.
 */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/time.h"

struct appointment {
    time_ps time;
    union {
        uint64_t token;
        void *subject;
    };
};

struct agenda {
    struct appointment *ring;
    uint32_t ring_size; /* a power of two, or 0 */
    uint32_t head;
    uint32_t tail;
    ARRAY(struct appointment) heap;
};

/* For a time that may be far off, which would hold up the ring. */
void agenda_add(struct agenda *agenda, struct appointment appointment);
void agenda_grow_ring(struct agenda *agenda);
struct appointment agenda_take_from_heap(struct agenda *agenda);
void agenda_free(struct agenda *agenda);

/* For a time that is near, and probably no earlier than the last one added this way. */
static inline void agenda_add_soon(struct agenda *agenda, struct appointment appointment)
{
    if (agenda->tail - agenda->head == agenda->ring_size)
        agenda_grow_ring(agenda);

    uint32_t mask = agenda->ring_size - 1;

    if (agenda->head != agenda->tail &&
        agenda->ring[(agenda->tail - 1) & mask].time > appointment.time)
        agenda_add(agenda, appointment);
    else
        agenda->ring[agenda->tail++ & mask] = appointment;
}

static inline time_ps agenda_next_in_ring(const struct agenda *agenda)
{
    if (agenda->head == agenda->tail)
        return TIME_NEVER;
    return agenda->ring[agenda->head & (agenda->ring_size - 1)].time;
}

static inline time_ps agenda_next_in_heap(const struct agenda *agenda)
{
    return agenda->heap.count ? agenda->heap.items[0].time : TIME_NEVER;
}

static inline time_ps agenda_next(const struct agenda *agenda)
{
    return time_min(agenda_next_in_ring(agenda), agenda_next_in_heap(agenda));
}

/* Removes the earliest appointment of an agenda that has one. */
static inline struct appointment agenda_take(struct agenda *agenda)
{
    if (agenda_next_in_heap(agenda) <= agenda_next_in_ring(agenda))
        return agenda_take_from_heap(agenda);
    return agenda->ring[agenda->head++ & (agenda->ring_size - 1)];
}
