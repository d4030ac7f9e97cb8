#include "workload/recorded/layout.h"

struct job *recording_job(const struct recording *recording, const struct replay_options *options,
                          const struct topology *topology, const struct placement *placement,
                          struct error *error)
{
    (void)recording, (void)options, (void)topology, (void)placement;
    error_set(error, ERROR_BAD_INPUT, "this recording holds frames, not messages");
    return NULL;
}
