#include "live/trunk.h"

#include "live/mbufs.h"

#define MAX_WAITING_MBUFS ((size_t)4 * BURST_FRAMES)

struct rte_mbuf *trunk_new_mbuf(struct trunk *trunk)
{
    return memory_checked(rte_pktmbuf_alloc(trunk->pool));
}

static void take_back_spilled(struct trunk *trunk)
{
    while (trunk->spilled_sent < trunk->spilled.count &&
           trunk->tx.frames.count < MAX_WAITING_MBUFS) {
        struct rte_mbuf *stand_in = trunk->spilled.items[trunk->spilled_sent++];
        struct rte_mbuf *mbuf = trunk_new_mbuf(trunk);

        memcpy(rte_pktmbuf_append(mbuf, stand_in->data_len), stand_in->buf_addr,
               stand_in->data_len);
        mbuf_release(stand_in);
        ARRAY_PUSH(&trunk->tx.frames, mbuf);
    }
    if (trunk->spilled_sent == trunk->spilled.count)
        trunk->spilled_sent = trunk->spilled.count = 0;
}

static bool flush(struct trunk *trunk)
{
    take_back_spilled(trunk);
    return trunk->tx.frames.count > 0 && tx_queue_flush(&trunk->tx) > 0;
}

void trunk_send(struct trunk *trunk, const struct trunk_prefix *prefix, struct rte_mbuf *mbuf)
{
    memcpy(rte_pktmbuf_prepend(mbuf, sizeof(*prefix)), prefix, sizeof(*prefix));
    if (trunk->tx.frames.count >= BURST_FRAMES && flush(trunk))
        doorbell_ring(trunk->far_bell);
    if (trunk->spilled.count > 0 || trunk->tx.frames.count >= MAX_WAITING_MBUFS)
        ARRAY_PUSH(&trunk->spilled, mbuf_spill(mbuf));
    else
        ARRAY_PUSH(&trunk->tx.frames, mbuf);
}

bool trunk_poll(struct trunk *trunk)
{
    struct rte_mbuf *mbufs[BURST_FRAMES];
    bool sent = flush(trunk);
    uint16_t count = rte_eth_rx_burst(trunk->tx.ethdev, trunk->tx.queue, mbufs, BURST_FRAMES);

    /* After a full burst, the far end may be waiting for room. */
    if (sent || count == BURST_FRAMES)
        doorbell_ring(trunk->far_bell);
    for (uint16_t i = 0; i < count; i++) {
        struct trunk_prefix prefix;

        memcpy(&prefix, rte_pktmbuf_mtod(mbufs[i], const void *), sizeof(prefix));
        if (rte_pktmbuf_adj(mbufs[i], sizeof(prefix)))
            trunk->receive(trunk->context, &prefix, mbufs[i]);
        else
            rte_pktmbuf_free(mbufs[i]);
    }
    return sent || count > 0;
}

bool trunk_is_flushed(const struct trunk *trunk)
{
    return trunk->tx.frames.count == 0 && trunk->spilled.count == 0;
}

void trunk_free(struct trunk *trunk)
{
    for (size_t i = trunk->spilled_sent; i < trunk->spilled.count; i++)
        mbuf_release(trunk->spilled.items[i]);
    free(trunk->spilled.items);
    tx_queue_free(&trunk->tx);
}
