/* How much memory this process's cgroup, or else the machine, is using. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct base_memory {
    uint64_t used_bytes; /* without the page cache that the kernel can reclaim */
    uint64_t limit_bytes;
};

/* Where proc/ and sys/ are: "", unless a test replaces it before it opens anything. */
extern const char *base_memory_root;

/* Of the cgroups from this process's up that have a limit, the one nearest to it; without any, the
 * machine. False if neither can be read. */
bool base_memory_read(struct base_memory *memory);
