#include "base/hash.h"

#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t base_hash(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

uint64_t base_random(void)
{
    uint64_t number = 0;
    while (getrandom(&number, sizeof number, 0) != sizeof number || number == 0)
        ;
    return number;
}
