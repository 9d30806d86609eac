/* Tierce as a shared cache.
 *
 *   config=FILE */
#include <string.h>

#include "bench/client.h"
#include "bench/store.h"

enum {
    QUIET_NS = 300000000 /* longer than the library's upkeep sleeps */
};

static struct client client;
static store_load_fn *load_value;

static tierce_status origin(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg;
    (void)key_size;
    struct store_value value = load_value(workload_id(key));
    return tierce_reply_value(reply, &value, sizeof value);
}

void store_open(store_load_fn *load)
{
    load_value = load;
    client = client_open("config");
    client_ok(tierce_set_origin(client.cache, origin, NULL));
}

struct store_value store_get(const struct request *request)
{
    struct store_value value;
    client_ok(
        tierce_get(client.cache, request_key(request), request_key_size(request), &client.value));
    player_require(client.value.size == sizeof value);
    memcpy(&value, client.value.data, sizeof value);
    return value;
}

void store_put(const struct request *request, const struct store_value *value)
{
    client_ok(tierce_put(client.cache, request_key(request), request_key_size(request), value,
                         sizeof *value, NULL));
}

void store_invalidate(const struct request *request)
{
    client_ok(tierce_invalidate(client.cache, request_key(request), request_key_size(request)));
}

/* The time to send the changes, then all the CPU time until the process falls quiet. */
uint64_t store_deferred_ns(void)
{
    uint64_t start_ns = player_now_ns();
    client_ok(tierce_sync(client.handle, 10000));
    uint64_t total_ns = player_now_ns() - start_ns, busy_ns;
    do {
        uint64_t before_ns = player_cpu_ns(0);
        player_sleep_until(player_now_ns() + QUIET_NS);
        busy_ns = player_cpu_ns(0) - before_ns;
        total_ns += busy_ns;
    } while (busy_ns > QUIET_NS / 100);
    return total_ns;
}
