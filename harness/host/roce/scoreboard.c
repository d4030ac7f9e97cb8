#include "host/roce/scoreboard.h"

#include "base/memory.h"

#define FIRST_RING_SIZE 4

static void grow(struct scoreboard *board, uint64_t first_psn, uint64_t end_psn)
{
    uint32_t size = board->ring_size ? 2 * board->ring_size : FIRST_RING_SIZE;
    struct sent_packet *ring = memory_resize(NULL, size, sizeof(*ring));

    for (uint64_t psn = first_psn; psn < end_psn; psn++)
        ring[psn & (size - 1)] = *scoreboard_at(board, psn);
    free(board->ring);
    board->ring = ring;
    board->ring_size = size;
}

static void join_list(struct scoreboard *board, uint32_t psn)
{
    struct sent_packet *packet = scoreboard_at(board, psn);
    struct sent_list *list = &board->lists[packet->fate];

    if (list->count++ == 0)
        list->first = psn;
    else
        scoreboard_at(board, list->last)->next = psn;
    packet->previous = list->last;
    list->last = psn;
    board->in_flight_bytes += packet->fate == FATE_IN_FLIGHT ? packet->bytes : 0;
}

static void leave_list(struct scoreboard *board, uint32_t psn)
{
    const struct sent_packet *packet = scoreboard_at(board, psn);
    struct sent_list *list = &board->lists[packet->fate];
    bool first = list->first == psn;
    bool last = list->last == psn;

    if (first)
        list->first = packet->next;
    else
        scoreboard_at(board, packet->previous)->next = packet->next;
    if (last)
        list->last = packet->previous;
    else
        scoreboard_at(board, packet->next)->previous = packet->previous;
    list->count--;
    board->in_flight_bytes -= packet->fate == FATE_IN_FLIGHT ? packet->bytes : 0;
}

void scoreboard_add(struct scoreboard *board, uint64_t acknowledged_psn, uint64_t psn,
                    struct sent_packet packet)
{
    if (psn - acknowledged_psn == board->ring_size)
        grow(board, acknowledged_psn, psn);
    packet.fate = FATE_IN_FLIGHT;
    *scoreboard_at(board, psn) = packet;
    join_list(board, (uint32_t)psn);
}

void scoreboard_set_fate(struct scoreboard *board, uint64_t psn, enum fate fate)
{
    leave_list(board, (uint32_t)psn);
    scoreboard_at(board, psn)->fate = (uint8_t)fate;
    if (fate != FATE_ARRIVED)
        join_list(board, (uint32_t)psn);
}

void scoreboard_free(struct scoreboard *board)
{
    if (board)
        free(board->ring);
    free(board);
}
