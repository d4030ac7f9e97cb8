#include "base/agenda.h"

#include <assert.h>

void agenda_add(struct agenda *agenda, struct appointment appointment)
{
    size_t at = agenda->heap.count;

    ARRAY_PUSH(&agenda->heap, appointment);

    struct appointment *heap = agenda->heap.items;

    for (; at > 0 && heap[(at - 1) / 2].time > appointment.time; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = appointment;
}

struct appointment agenda_take_from_heap(struct agenda *agenda)
{
    assert(agenda->heap.count > 0);

    struct appointment *heap = agenda->heap.items;
    size_t count = --agenda->heap.count;
    struct appointment first = heap[0];
    struct appointment last = heap[count];
    size_t at = 0;

    /* A child's sibling may be `last` itself, which then ends the descent. */
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += heap[child + 1].time < heap[child].time;
        if (heap[child].time >= last.time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

void agenda_grow_ring(struct agenda *agenda)
{
    uint32_t count = agenda->tail - agenda->head;
    uint32_t size = agenda->ring_size ? agenda->ring_size * 2 : 2;
    struct appointment *ring = memory_zeroed(size, sizeof(*ring));

    for (uint32_t i = 0; i < count; i++)
        ring[i] = agenda->ring[(agenda->head + i) & (agenda->ring_size - 1)];
    free(agenda->ring);
    agenda->ring = ring;
    agenda->ring_size = size;
    agenda->head = 0;
    agenda->tail = count;
}

void agenda_free(struct agenda *agenda)
{
    free(agenda->ring);
    free(agenda->heap.items);
    *agenda = (struct agenda){0};
}
