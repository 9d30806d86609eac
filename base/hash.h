/* Hashes, checksums and random numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* XXH3. Stored in files, so it must not change. */
uint64_t base_hash(const void *data, size_t size, uint64_t seed);

/* From the kernel, for ids and seeds. Never zero. */
uint64_t base_random(void);
