/* Cache-aside on memcached, through libmemcached.
 *
 *   memcached=PATH */
#include <libmemcached/memcached.h>
#include <stdlib.h>
#include <string.h>

#include "bench/store.h"

static memcached_st *server;
static store_load_fn *load_value;

static void check(memcached_return_t status)
{
    if (status != MEMCACHED_SUCCESS)
        player_fail("memcached: %s", memcached_strerror(server, status));
}

void store_open(store_load_fn *load)
{
    load_value = load;
    server = memcached_create(NULL);
    check(memcached_server_add_unix_socket(server, player_option("memcached")));
}

struct store_value store_get(const struct request *request)
{
    struct store_value value;
    size_t size;
    memcached_return_t status;
    char *data = memcached_get(server, request_key(request), request_key_size(request), &size, NULL,
                               &status);
    if (status == MEMCACHED_NOTFOUND) {
        value = load_value(request->id);
        store_put(request, &value);
    } else {
        check(status);
        player_require(size == sizeof value);
        memcpy(&value, data, sizeof value);
    }
    free(data);
    return value;
}

void store_put(const struct request *request, const struct store_value *value)
{
    check(memcached_set(server, request_key(request), request_key_size(request),
                        (const char *)value, sizeof *value, 3600, 0));
}

void store_invalidate(const struct request *request)
{
    check(memcached_delete(server, request_key(request), request_key_size(request), 0));
}

uint64_t store_deferred_ns(void)
{
    return 0;
}
