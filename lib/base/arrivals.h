/*
 * The order in which a node sees one window's arrivals. It depends on their times, their ports and
 * the seed, and never on the order in which they were posted, so any split of the nodes among
 * threads or processes gives the same run.
 */
#pragma once

#include "base/packet.h"

/*
 * Sorts arrivals that lie in [start, start + span) by time, and simultaneous ones by a hash of
 * `seed`, time and port: the port's number alone would favour the same sender throughout an incast.
 * The span is at most 2^32, and `scratch` has room for as many.
 */
void arrivals_sort(struct timed_packet *arrivals, struct timed_packet *scratch, size_t count,
                   time_ps start, time_ps span, uint64_t seed);
