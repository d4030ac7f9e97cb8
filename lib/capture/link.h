/* Steps over link headers, tags and tunnel headers, for dissect(). */
#pragma once

#include "capture/dissect.h"

/* What is left of a frame, and the EtherType of what it starts with. */
struct layer {
    const uint8_t *bytes;
    uint32_t captured;
    uint32_t length;
    uint16_t type;
    bool broadcast; /* by the link's own word */
};

/* Finds the first IP header, and notes the MACs, the tag and the vantage on the way. */
enum skip_reason link_enter_frame(const struct captured_frame *frame, struct layer *layer,
                                  struct dissection *packet);
/* Whether the packet is a tunnel's or a mirror's; `layer` is then what it carries. */
bool link_find_tunnel(struct dissection *packet, struct layer *layer);
/* Goes on from that to its IP header. */
enum skip_reason link_enter(struct layer *layer, struct dissection *packet);
