/* Each operation of the API, on a cache with an L2 that holds a given number of entries. Run at two
 * sizes, it shows which costs grow with the cache.
 *
 *   config=FILE entries=N tierce=PROGRAM
 *   tags=N                       on each entry; the first is on all of them
 *   cascade=FILE hottest=FILE    the same cache, with warm_from_l2 and with warm_hottest */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "bench/client.h"

enum {
    BATCH = 100,
    MAX_TAGS = 10,
    GROUPS = 1000 /* values that each tag but the first takes */
};

static struct client client;
static size_t entries, tag_count;
static char tag_names[MAX_TAGS][GROUPS][16];

/* The entries that the next call works on: scattered, distinct, and new each time. */
static struct {
    struct client_key names[BATCH];
    tierce_key keys[BATCH];
    uint32_t data[BATCH][WORKLOAD_VALUE_SIZE / 4];
    const char *tags[BATCH][MAX_TAGS];
    tierce_put_options options[BATCH];
    tierce_change changes[BATCH];
    tierce_value values[BATCH];
    tierce_status statuses[BATCH];
} batch;

static const char *tag_of(size_t id, size_t index)
{
    return tag_names[index][index ? id / index % GROUPS : 0];
}

static tierce_status load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    for (size_t i = 0; i < tag_count; i++)
        tierce_reply_tag(reply, tag_of(workload_id(key), i));
    return client_load(arg, key, key_size, reply);
}

static tierce_status load_many(void *arg, const tierce_key *keys, tierce_reply *const *replies,
                               size_t count)
{
    for (size_t i = 0; i < count; i++)
        client_ok(load(arg, keys[i].data, keys[i].size, replies[i]));
    return TIERCE_OK;
}

static void choose_batch(void)
{
    static size_t turn;
    for (size_t i = 0; i < BATCH; i++) {
        size_t id = turn++ % entries * 2654435761 % entries;
        batch.names[i] = client_key(id);
        batch.keys[i] = (tierce_key){&batch.names[i], sizeof batch.names[i]};
        batch.data[i][0] = (uint32_t)id;
        for (size_t tag = 0; tag < tag_count; tag++)
            batch.tags[i][tag] = tag_of(id, tag);
        batch.options[i] = (tierce_put_options){.tags = batch.tags[i], .tag_count = tag_count};
        batch.changes[i] = (tierce_change){TIERCE_CHANGE_PUT, batch.keys[i], batch.data[i],
                                           WORKLOAD_VALUE_SIZE, &batch.options[i]};
    }
}

static tierce_stats stats(void)
{
    tierce_stats figures;
    client_ok(tierce_get_stats(client.cache, &figures));
    return figures;
}

/* ---- Operations on one key of the batch ---- */

#define KEY(i) batch.keys[i].data, batch.keys[i].size

static void get_from(tierce_tier tier, size_t i, const tierce_get_options *options)
{
    client_ok(tierce_get_with(client.cache, KEY(i), options, &client.value));
    player_require(client.value.tier == tier);
    player_require(memcmp(client.value.data, batch.data[i], sizeof batch.data[i][0]) == 0);
}

static void get(size_t i)
{
    get_from(TIERCE_TIER_L1, i, NULL);
}

static void peek(size_t i)
{
    get_from(TIERCE_TIER_L1, i, &(tierce_get_options){.peek = true});
}

static void get_with_loader(size_t i)
{
    get_from(TIERCE_TIER_ORIGIN, i, &(tierce_get_options){.load = load, .timeout_ms = 1000});
}

static void put(size_t i)
{
    client_ok(
        tierce_put(client.cache, KEY(i), batch.data[i], WORKLOAD_VALUE_SIZE, &batch.options[i]));
}

static void put_with_ticket(size_t i)
{
    player_require(tierce_get_with(client.cache, KEY(i), &(tierce_get_options){.peek = true},
                                   &client.value) == TIERCE_NOT_FOUND);
    batch.options[i].ticket = &client.value;
    put(i);
}

static void invalidate(size_t i)
{
    client_ok(tierce_invalidate(client.cache, KEY(i)));
}

static void expire(size_t i)
{
    client_ok(tierce_expire(client.cache, KEY(i)));
}

static tierce_status rewrite(void *key, const tierce_value *current, tierce_reply *reply)
{
    player_require(current);
    return load(NULL, key, WORKLOAD_KEY_SIZE, reply);
}

static void update(size_t i)
{
    client_ok(tierce_update(client.cache, KEY(i), rewrite, &batch.names[i], NULL));
}

static void explain(size_t i)
{
    client_ok(tierce_explain(client.cache, KEY(i), &client.value));
}

static void store_large(size_t i)
{
    static char large[WORKLOAD_MAX_VALUE_SIZE];
    if (i == 0)
        client_ok(tierce_put(client.cache, "large", strlen("large"), large, sizeof large, NULL));
}

static void borrow_large(size_t i)
{
    (void)i;
    client_ok(tierce_get_with(client.cache, "large", strlen("large"),
                              &(tierce_get_options){.borrow = true}, &client.value));
    player_require(client.value.size == WORKLOAD_MAX_VALUE_SIZE);
}

/* ---- Single calls. Each returns the number of keys or entries to divide its time by. ---- */

static size_t get_many(void)
{
    client_ok(tierce_get_many(client.cache, batch.keys, BATCH, batch.values, batch.statuses));
    for (size_t i = 0; i < BATCH; i++)
        player_require(batch.statuses[i] == TIERCE_OK &&
                       memcmp(batch.values[i].data, batch.data[i], sizeof batch.data[i][0]) == 0);
    return BATCH;
}

static size_t put_many(void)
{
    client_ok(tierce_apply(client.cache, batch.changes, BATCH));
    return BATCH;
}

static size_t invalidate_many(void)
{
    for (size_t i = 0; i < BATCH; i++)
        batch.changes[i] = (tierce_change){TIERCE_CHANGE_INVALIDATE, batch.keys[i]};
    return put_many();
}

static size_t prefetch(void)
{
    uint64_t start_ns = player_now_ns();
    client_ok(tierce_prefetch(client.cache, batch.keys, BATCH));
    for (size_t i = 0; i < BATCH; i++)
        while (!client_holds(&client, batch.data[i][0])) {
            player_require(player_now_ns() - start_ns < UINT64_C(10000000000));
            player_sleep_until(player_now_ns() + 10000);
        }
    return BATCH;
}

static size_t read_stats(void)
{
    player_require(stats().entries >= entries);
    return 1;
}

static size_t report(void)
{
    client_ok(
        tierce_report(client.handle, TIERCE_REPORT_PROMETHEUS | TIERCE_REPORT_HOST, &client.value));
    return 1;
}

static size_t add_cache(void)
{
    static unsigned added;
    char name[16];
    tierce_cache *cache;
    player_require(snprintf(name, sizeof name, "added%u", added++) > 0);
    client_ok(tierce_cache_add(client.handle, name, "{}", &cache));
    return 1;
}

/* Includes the child's exit. */
static size_t fork_and_get(void)
{
    pid_t child = player_fork();
    if (child == 0)
        _exit(!client_holds(&client, 0));
    player_join(child);
    return 1;
}

static size_t run_command(void)
{
    char key[WORKLOAD_KEY_SIZE + 1] = "";
    memcpy(key, KEY(0));
    const char *command[] = {
        player_option("tierce"), "get", "--config", player_option("config"), "bench", key, NULL};
    player_run(command, "/dev/null");
    return 1;
}

static bool count_entry(void *count, const tierce_entry *entry)
{
    *(size_t *)count += entry->size == WORKLOAD_VALUE_SIZE;
    return true;
}

static size_t iterate(void)
{
    size_t count = 0;
    client_ok(tierce_each(client.cache, false, count_entry, &count));
    player_require(count == entries);
    return count;
}

static size_t evict_expired(void)
{
    client_ok(tierce_evict_expired(client.cache, NULL));
    return entries;
}

static size_t shrink(void)
{
    size_t count;
    client_ok(tierce_shrink(client.cache, entries / 10 * 9, &count));
    player_require(count >= entries / 10);
    return count;
}

static size_t check_emptied(void)
{
    player_require(!client_holds(&client, 0));
    return 1;
}

static size_t invalidate_tag(void)
{
    client_ok(tierce_invalidate_tag(client.cache, tag_of(0, 0)));
    return check_emptied();
}

static size_t clear(void)
{
    client_ok(tierce_clear(client.cache));
    return check_emptied();
}

static size_t drop(void)
{
    client_ok(tierce_cache_drop(client.cache));
    return check_emptied() * entries;
}

static tierce_status load_all(void *arg, tierce_cache *cache)
{
    (void)arg;
    for (size_t done = 0; done < entries; done += BATCH) {
        choose_batch();
        client_ok(tierce_get_many(cache, batch.keys, BATCH, batch.values, batch.statuses));
    }
    return TIERCE_OK;
}

static size_t run_warmer(void)
{
    client_ok(tierce_set_warmer(client.cache, load_all, NULL));
    player_require(client_holds(&client, entries - 1));
    return entries;
}

/* Returns the number of entries that warming brought into L1. */
static size_t open_cache(const char *config)
{
    client = client_open(config);
    client_ok(tierce_set_origin(client.cache, load, NULL));
    client_ok(tierce_set_batch_origin(client.cache, load_many, NULL));
    return stats().entries;
}

static size_t open_cold(void)
{
    open_cache("config");
    player_require(client_holds(&client, 0));
    return 1;
}

/* The option is named like the round. */
static size_t open_warm(void)
{
    size_t warmed = open_cache(player_round());
    player_require(warmed > 0);
    return warmed;
}

static size_t close_cache(void)
{
    for (size_t i = 0; i < BATCH; i++)
        tierce_value_free(&batch.values[i]);
    client_close(&client);
    return 1;
}

/* The hottest keys are noted by a process that asks for them. */
static size_t run_with_hottest(void)
{
    close_cache();
    open_cache("hottest");
    load_all(NULL, client.cache);
    return close_cache();
}

/* ---- Timing ---- */

struct step {
    void (*each_key)(size_t i);
    size_t (*once)(void);
};

enum effect {
    REPEATS,       /* touches only the batch, which is then loaded again */
    RUNS_ONCE,     /* likewise, but once in a round */
    DISTURBS_CACHE /* the next round first loads everything */
};

static const struct operation {
    const char *name;
    struct step timed, before;
    enum effect effect;
} operations[] = {
    {"get", {get}},
    {"peek", {peek}},
    {"borrow", {borrow_large}, {store_large}},
    {"get-many", {.once = get_many}},
    {"load", {get_with_loader}, {invalidate}},
    {"load-many", {.once = get_many}, {invalidate}},
    {"prefetch", {.once = prefetch}, {invalidate}},
    {"ticket", {put_with_ticket}, {invalidate}},
    {"put", {put}},
    {"put-many", {.once = put_many}},
    {"update", {update}},
    {"invalidate", {invalidate}},
    {"invalidate-many", {.once = invalidate_many}},
    {"expire", {expire}},
    {"explain", {explain}},
    {"stats", {.once = read_stats}},
    {"report", {.once = report}},
    {"command", {.once = run_command}},
    {"fork", {.once = fork_and_get}},
    {"add", {.once = add_cache}, .effect = RUNS_ONCE},
    {"each", {.once = iterate}},
    {"evict-expired", {.once = evict_expired}, {expire}},
    {"shrink", {.once = shrink}, .effect = DISTURBS_CACHE},
    {"open", {.once = open_cold}, {.once = close_cache}, DISTURBS_CACHE},
    {"cascade", {.once = open_warm}, {.once = close_cache}, DISTURBS_CACHE},
    {"hottest", {.once = open_warm}, {.once = run_with_hottest}, DISTURBS_CACHE},
    {"tag", {.once = invalidate_tag}, .effect = DISTURBS_CACHE},
    {"clear", {.once = clear}, .effect = DISTURBS_CACHE},
    {"warmer", {.once = run_warmer}, {.once = clear}, RUNS_ONCE},
    {"drop", {.once = drop}, .effect = DISTURBS_CACHE},
};

static size_t take(struct step step)
{
    for (size_t i = 0; step.each_key && i < BATCH; i++)
        step.each_key(i);
    return step.once ? step.once() : BATCH;
}

static void time_operation(void)
{
    static bool full;
    const struct operation *operation = operations;
    while (strcmp(operation->name, player_round()) != 0)
        operation++;
    if (!full && operation->before.once != clear)
        load_all(NULL, client.cache);
    full = operation->effect != DISTURBS_CACHE;

    size_t units = 0;
    uint64_t elapsed_ns = 0, end_ns = player_now_ns() + player_round_ns();
    do {
        choose_batch();
        take(operation->before);
        uint64_t start_ns = player_now_ns();
        units += take(operation->timed);
        elapsed_ns += player_now_ns() - start_ns;
        if (full)
            get_many();
    } while (operation->effect == REPEATS && player_now_ns() < end_ns);
    player_figure("ns", (double)elapsed_ns / (double)units);
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    entries = player_number("entries");
    tag_count = base_min(player_number("tags"), MAX_TAGS);
    for (size_t i = 0; i < MAX_TAGS; i++)
        for (size_t group = 0; group < GROUPS; group++)
            player_require(snprintf(tag_names[i][group], 16, "tag%zu:%zu", i, group) > 0);
    open_cache("config");
    for (size_t i = 0; i < BASE_COUNT(operations); i++)
        player_offer(operations[i].name, time_operation);
    return player_serve();
}
