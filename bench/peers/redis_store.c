/* Cache-aside on Redis: GET, SET and DEL. */
#include <string.h>

#include "bench/peers/redis.h"
#include "bench/store.h"

static redisContext *redis;
static store_load_fn *load_value;

void store_open(store_load_fn *load)
{
    load_value = load;
    redis = redis_connect();
}

struct store_value store_get(const struct request *request)
{
    struct store_value value;
    redisReply *reply =
        redis_command(redis, "GET %b", request_key(request), request_key_size(request));
    if (reply->type == REDIS_REPLY_NIL) {
        value = load_value(request->id);
        store_put(request, &value);
    } else {
        player_require(reply->len == sizeof value);
        memcpy(&value, reply->str, sizeof value);
    }
    freeReplyObject(reply);
    return value;
}

void store_put(const struct request *request, const struct store_value *value)
{
    freeReplyObject(redis_command(redis, "SET %b %b EX 3600", request_key(request),
                                  request_key_size(request), value, sizeof *value));
}

void store_invalidate(const struct request *request)
{
    freeReplyObject(
        redis_command(redis, "DEL %b", request_key(request), request_key_size(request)));
}

uint64_t store_deferred_ns(void)
{
    return 0;
}
