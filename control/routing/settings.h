/* All of a switch's program that is not its routes: ports, classes, thresholds and policy. */
#pragma once

#include "routing/routing.h"

struct program *program_without_routes(const struct routing_input *input, uint32_t node,
                                       struct error *error);
