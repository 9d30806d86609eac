/* The rows of the shared tier: get, put and invalidate, for whichever store is linked in. Every
 * key that a round touches is present.
 *
 *   keys=FILE requests=FILE */
#include "bench/store.h"

static struct workload keys, requests;
static size_t loads;

static struct store_value load(uint32_t id)
{
    loads++;
    return (struct store_value){.id = id};
}

static void get(const struct request *request)
{
    player_require(store_get(request).id == request->id);
}

static void put(const struct request *request)
{
    store_put(request, &(struct store_value){.id = request->id});
}

static size_t apply(void (*operation)(const struct request *), const struct block *block)
{
    const struct request *request = request_first(block);
    for (size_t i = 0; i < block->count; i++, request = request_next(request))
        operation(request);
    return block->count;
}

static void time_gets(void)
{
    static size_t next_block;
    size_t count = 0;
    loads = 0;
    uint64_t start_ns = player_now_ns();
    do
        count += apply(get, &requests.blocks[next_block++ % requests.count]);
    while (player_has_time());
    player_figure("ns", (double)(player_now_ns() - start_ns) / (double)count);
    player_require(loads == 0);
}

/* Changes each key at most once, then reads those keys back. Returns the share that was loaded. */
static double time_changes(void (*change)(const struct request *))
{
    size_t count = 0, blocks = 0;
    uint64_t start_ns = player_now_ns();
    do
        count += apply(change, &keys.blocks[blocks++]);
    while (blocks < keys.count && player_has_time());
    uint64_t elapsed_ns = player_now_ns() - start_ns;
    player_figure("ns", (double)(elapsed_ns + store_deferred_ns()) / (double)count);

    loads = 0;
    for (size_t i = 0; i < blocks; i++)
        apply(get, &keys.blocks[i]);
    return (double)loads / (double)count;
}

static void time_puts(void)
{
    player_require(time_changes(put) == 0);
}

static void time_invalidations(void)
{
    player_require(time_changes(store_invalidate) == 1);
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    keys = workload_map("keys");
    requests = workload_map("requests");
    store_open(load);
    for (size_t i = 0; i < keys.count; i++)
        apply(get, &keys.blocks[i]);

    player_offer("get", time_gets);
    player_offer("put", time_puts);
    player_offer("invalidate", time_invalidations);
    return player_serve();
}
