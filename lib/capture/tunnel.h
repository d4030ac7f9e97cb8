/* Steps over the headers of tunnels and of switches' remote mirrors, for dissect(). */
#pragma once

#include "capture/link.h"

/* Whether the packet is a tunnel's or a mirror's; `layer` is then what it carries. */
bool tunnel_enter(struct dissection *packet, struct layer *layer);
