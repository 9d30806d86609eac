/* Chooses a cache's hash. No locks. */
#include "l1/hash.h"

bool l1_wide_allowed = true;

#ifdef __x86_64__
static bool processor_is_wide(void)
{
    /* Every processor with VBMI2 has VAES, and runs 512-bit code at its usual clock. */
    return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("vpclmulqdq") &&
           __builtin_cpu_supports("aes") && __builtin_cpu_supports("bmi2");
}

L1_WIDE static uint64_t hash_wide(const struct l1_hasher *hasher, const void *key, size_t key_size)
{
    return l1_hash_vector(hasher, _mm512_maskz_loadu_epi8(l1_first_bytes(key_size), key), key_size);
}
#endif

void l1_hasher_init(struct l1_hasher *hasher)
{
    uint64_t seed = base_random();
    for (size_t i = 0; i < BASE_COUNT(hasher->secret); i++)
        hasher->secret[i] = base_hash(&i, sizeof i, seed);
#ifdef __x86_64__
    hasher->wide = l1_wide_allowed && processor_is_wide();
#endif
}

uint64_t l1_hash(const struct l1_hasher *hasher, const void *key, size_t key_size)
{
#ifdef __x86_64__
    if (hasher->wide && key_size <= L1_VECTOR_SIZE)
        return hash_wide(hasher, key, key_size);
#endif
    return base_hash(key, key_size, hasher->secret[0]);
}
