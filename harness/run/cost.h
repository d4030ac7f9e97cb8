/* What a run takes of the machine. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

struct cost {
    double cpu_s;
    int64_t peak_rss_bytes; /* of the largest process */
};

/* So far, of RUSAGE_THREAD or RUSAGE_CHILDREN. */
struct cost cost_of(int who);

static inline struct cost cost_sum(struct cost first, struct cost second)
{
    return (struct cost){first.cpu_s + second.cpu_s, first.peak_rss_bytes > second.peak_rss_bytes
                                                         ? first.peak_rss_bytes
                                                         : second.peak_rss_bytes};
}
