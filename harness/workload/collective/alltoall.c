/* All-to-all. A rank starts with the one after it, so that no rank is everyone's first. */
#include "workload/collective/algorithms.h"

static struct transfer send_ahead(const struct role *role, uint64_t distance)
{
    uint32_t peer = (uint32_t)(role->rank + distance) % role->ranks;

    return (struct transfer){TRANSFER_SEND, peer, span_piece(role_buffer(role), role->ranks, peer),
                             0};
}

static struct transfer receive_from_behind(const struct role *role, uint64_t distance)
{
    return (struct transfer){.kind = TRANSFER_RECEIVE,
                             .peer = (uint32_t)(role->rank + role->ranks - distance) % role->ranks};
}

static uint64_t length_of(const struct role *role)
{
    return 2 * (uint64_t)(role->ranks - 1);
}

static struct transfer direct_at(const struct role *role, uint64_t position)
{
    uint32_t peers = role->ranks - 1;

    return position < peers ? send_ahead(role, position + 1)
                            : receive_from_behind(role, position - peers + 1);
}

static struct transfer pairwise_at(const struct role *role, uint64_t position)
{
    return position % 2 ? receive_from_behind(role, position / 2 + 1)
                        : send_ahead(role, position / 2 + 1);
}

const struct schedule direct_alltoall = {1, length_of, direct_at};
const struct schedule pairwise_alltoall = {1, length_of, pairwise_at};
