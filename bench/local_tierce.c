/* Tierce in the in-process rows, with the rounds that only it plays: many keys at once, and hits
 * while a second thread brings invalidations.
 *
 *   config=FILE broker=ENDPOINT */
#include <pthread.h>

#include "base/util.h"
#include "bench/client.h"
#include "bench/local.h"

enum {
    BATCH = 32,
    BURST = 10, /* invalidations in each millisecond */
    FIRST_VICTIM = 90000000
};

static struct client client;

/* What the origin needs to make a value as cheaply as the peers do. */
static _Thread_local const struct request *wanted;
static _Thread_local char *origin_scratch;

static tierce_status load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg;
    (void)key;
    (void)key_size;
    memcpy(origin_scratch, &wanted->id, sizeof wanted->id);
    return tierce_reply_value(reply, origin_scratch, request_value_size(wanted));
}

size_t local_play(void *cache, const struct block *block, char *scratch)
{
    tierce_value value = {0};
    size_t misses = 0;
    origin_scratch = scratch;
    const struct request *request = request_first(block);
    for (size_t left = block->count; left; left--, request = request_next(request)) {
        wanted = request;
        client_ok(tierce_get(cache, request_key(request), request_key_size(request), &value));
        local_check(request, value.data, value.size);
        misses += value.tier != TIERCE_TIER_L1;
    }
    tierce_value_free(&value);
    return misses;
}

static size_t play_batches(void *cache, const struct block *block, char *scratch)
{
    static tierce_value values[BATCH];
    tierce_status statuses[BATCH];
    tierce_key keys[BATCH];
    size_t misses = 0;
    origin_scratch = scratch;
    const struct request *next = wanted = request_first(block);
    for (size_t left = block->count, count; left; left -= count) {
        count = base_min(left, BATCH);
        for (size_t i = 0; i < count; i++, next = request_next(next))
            keys[i] = (tierce_key){request_key(next), request_key_size(next)};
        client_ok(tierce_get_many(cache, keys, count, values, statuses));
        for (size_t i = 0; i < count; i++) {
            local_check((const struct request *)keys[i].data - 1, values[i].data, values[i].size);
            misses += values[i].tier != TIERCE_TIER_L1;
        }
    }
    return misses;
}

static void many_keys(void)
{
    local_time(play_batches, 1);
}

/* Entries of the same cache that the reader does not ask for, so that all its gets still hit. */
static size_t victim_count(void)
{
    return player_round_ns() / 1000000 * BURST;
}

static void *invalidate_steadily(void *publisher)
{
    player_pin(1);
    uint64_t start_ns = player_now_ns();
    for (size_t i = 0; i < victim_count(); i++) {
        if (i % BURST == 0)
            player_sleep_until(start_ns + i / BURST * 1000000);
        struct client_key key = client_key(FIRST_VICTIM + i);
        if (publisher)
            client_publish(publisher, FIRST_VICTIM + i);
        else
            client_ok(tierce_invalidate(client.cache, &key, sizeof key));
    }
    return NULL;
}

static void read_under_invalidations(void *publisher)
{
    client_fill(&client, FIRST_VICTIM, victim_count());
    pthread_t thread;
    player_require(pthread_create(&thread, NULL, invalidate_steadily, publisher) == 0);
    local_time(local_play, 1);
    size_t missed = client_count_held(&client, FIRST_VICTIM, victim_count());
    player_figure("applied", (double)(victim_count() - missed) * 1e9 / (double)player_round_ns());
    pthread_join(thread, NULL);
    if (publisher)
        client_await_acks(publisher, victim_count());
    client_ok(tierce_sync(client.handle, 10000));
    player_require(client_count_held(&client, FIRST_VICTIM, victim_count()) == 0);
}

static void under_events(void)
{
    static void *publisher;
    if (!publisher)
        publisher = client_publisher();
    read_under_invalidations(publisher);
}

static void under_calls(void)
{
    read_under_invalidations(NULL);
}

void *local_open(const char *name, size_t capacity)
{
    (void)name;
    (void)capacity;
    client = client_open("config");
    client_ok(tierce_set_origin(client.cache, load, NULL));
    player_offer("many", many_keys);
    player_offer("events", under_events);
    player_offer("calls", under_calls);
    return client.cache;
}
