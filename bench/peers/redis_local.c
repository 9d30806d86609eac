/* Local copies under Redis client tracking, never stale because each read first polls the socket
 * that brings invalidations. The copies are indexed by id, which spares this peer a hash table. */
#include <stdlib.h>
#include <sys/socket.h>

#include "bench/local.h"
#include "bench/peers/redis.h"

static redisContext *redis, *listener;
static redisReply **copies;
static size_t copy_count;

void *local_open(const char *name, size_t capacity)
{
    (void)name;
    redis = redis_connect();
    listener = redis_track(redis, "NOLOOP");
    copy_count = capacity;
    copies = calloc(capacity, sizeof(redisReply *));
    player_require(copies);
    return NULL;
}

static void drop_copies(void)
{
    for (size_t id = 0; id < copy_count; id++) {
        freeReplyObject(copies[id]);
        copies[id] = NULL;
    }
}

static redisReply *fetch(const struct request *request, char *scratch)
{
    const char *key = request_key(request);
    size_t key_size = request_key_size(request);
    memcpy(scratch, &request->id, sizeof request->id);
    freeReplyObject(
        redis_command(redis, "SET %b %b NX", key, key_size, scratch, request_value_size(request)));
    return redis_command(redis, "GET %b", key, key_size);
}

size_t local_play(void *cache, const struct block *block, char *scratch)
{
    (void)cache;
    size_t misses = 0;
    const struct request *request = request_first(block);
    for (size_t left = block->count; left; left--, request = request_next(request)) {
        while (recv(listener->fd, scratch, WORKLOAD_MAX_VALUE_SIZE, MSG_DONTWAIT) > 0)
            drop_copies();
        redisReply *copy = copies[request->id];
        if (!copy) {
            copy = copies[request->id] = fetch(request, scratch);
            misses++;
        }
        memcpy(scratch, copy->str, copy->len);
        local_check(request, scratch, copy->len);
    }
    return misses;
}
