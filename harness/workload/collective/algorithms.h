/*
 * The collectives' algorithms. Each has a file, and a row in collective.c. A buffer's size is that
 * of nccl-tests: the whole result of an all-gather, the whole input of a reduce-scatter, and all
 * that one rank holds for an all-to-all. A broadcast's root is rank 0.
 */
#pragma once

#include "workload/schedule.h"

extern const struct schedule ring_allreduce;
extern const struct schedule ring_allgather;
extern const struct schedule ring_reducescatter;
extern const struct schedule ring_broadcast;
extern const struct schedule tree_allreduce;
extern const struct schedule tree_broadcast;
extern const struct schedule halving_doubling_allreduce;
extern const struct schedule direct_alltoall;
extern const struct schedule pairwise_alltoall;

/* How many chunks to cut a buffer into, to keep a pipeline of `depth` hops busy. */
uint64_t pipeline_chunks(uint64_t bytes, uint32_t depth);
