/* RocksDB's HyperClockCache. It takes only 16-byte keys, so it is given each key's XXH3-128, and
 * the whole key is stored before the value and compared on a hit. */
#define XXH_INLINE_ALL
#define XXH_VECTOR XXH_SCALAR /* Only inputs longer than any key here use vectors. */
#include <rocksdb/cache.h>
#include <xxhash.h>

#include <cstdlib>
#include <cstring>

extern "C" {
#include "bench/local.h"
}

namespace
{

struct Entry {
    uint32_t key_size, value_size;

    char *key()
    {
        return reinterpret_cast<char *>(this + 1);
    }
};

bool get(rocksdb::Cache *cache, rocksdb::Slice hash, const request *request, char *out)
{
    rocksdb::Cache::Handle *handle = cache->Lookup(hash);
    if (!handle)
        return false;
    auto *entry = static_cast<Entry *>(cache->Value(handle));
    size_t size = entry->value_size;
    player_require(entry->key_size == request_key_size(request) &&
                   memcmp(entry->key(), request_key(request), entry->key_size) == 0);
    memcpy(out, entry->key() + entry->key_size, size);
    cache->Release(handle);
    local_check(request, out, size);
    return true;
}

void put(rocksdb::Cache *cache, rocksdb::Slice hash, const request *request, char *value)
{
    uint32_t key_size = request_key_size(request), value_size = request_value_size(request);
    auto *entry = static_cast<Entry *>(malloc(sizeof(Entry) + key_size + value_size));
    player_require(entry);
    *entry = {key_size, value_size};
    memcpy(value, &request->id, sizeof request->id);
    memcpy(entry->key(), request_key(request), key_size);
    memcpy(entry->key() + key_size, value, value_size);
    auto destroy = [](const rocksdb::Slice &, void *dead) { free(dead); };
    player_require(cache->Insert(hash, entry, 1, destroy).ok());
}

} // namespace

void *local_open(const char *, size_t capacity)
{
    int shard_bits = capacity < 100000 ? 2 : 4;
    static auto cache = rocksdb::HyperClockCacheOptions(capacity, 1, shard_bits, false, nullptr,
                                                        rocksdb::kDontChargeCacheMetadata)
                            .MakeSharedCache();
    return cache.get();
}

size_t local_play(void *opened, const block *block, char *scratch)
{
    auto *cache = static_cast<rocksdb::Cache *>(opened);
    size_t misses = 0;
    const request *request = request_first(block);
    for (size_t left = block->count; left; left--, request = request_next(request)) {
        XXH128_hash_t bits = XXH3_128bits(request_key(request), request_key_size(request));
        rocksdb::Slice hash(reinterpret_cast<const char *>(&bits), sizeof bits);
        if (!get(cache, hash, request, scratch)) {
            put(cache, hash, request, scratch);
            misses++;
        }
    }
    return misses;
}
