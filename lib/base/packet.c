#include "base/packet.h"

#define BLOCK_PACKETS 1024

void packet_pool_grow(struct packet_pool *pool)
{
    struct packet *block = memory_aligned(BLOCK_PACKETS, sizeof(*block));

    ARRAY_PUSH(&pool->blocks, block);
    for (size_t i = 0; i + 1 < BLOCK_PACKETS; i++)
        block[i].next = &block[i + 1];
    block[BLOCK_PACKETS - 1].next = pool->spare;
    pool->spare = block;
}

void packet_pool_free(struct packet_pool *pool)
{
    for (size_t i = 0; i < pool->blocks.count; i++)
        free(pool->blocks.items[i]);
    free(pool->blocks.items);
    *pool = (struct packet_pool){0};
}

size_t packet_pool_in_use(const struct packet_pool *pool)
{
    size_t count = pool->blocks.count * BLOCK_PACKETS;

    for (const struct packet *spare = pool->spare; spare; spare = spare->next)
        count--;
    return count;
}
