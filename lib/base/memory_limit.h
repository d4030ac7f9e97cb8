/* The most memory that this process can hope to have, and what sets that. */
#pragma once

#include <stdint.h>

struct memory_limit {
    uint64_t bytes;
    const char *source; /* such as "this machine has", to stand before the size in a sentence */
};

/* The least of the machine's memory and swap, the process's rlimits and its cgroups' limits. */
struct memory_limit memory_limit_find(void);

/*
 * The least limit of the cgroups, of version 1 or 2, that `list_path` names and of their ancestors;
 * UINT64_MAX if none has one. The usual paths are /proc/self/cgroup and /sys/fs/cgroup.
 */
uint64_t memory_limit_of_cgroups(const char *list_path, const char *mount_path);
