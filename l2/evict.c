/* Eviction. Everything here needs the write gate.
 *
 * Ids are random, so a run of neighbouring entries is a fair sample of a cache, and it lies on few
 * pages. A hand goes round each cache, and takes the lowest eighth of each run. The cache to sweep
 * is the one whose last run left the lowest rank behind: its offer. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "l2/internal.h"

enum {
    RUN_LENGTH = 128,
    VICTIM_SHARE = 8,
    MAX_VICTIMS = RUN_LENGTH / VICTIM_SHARE,
    SWEEPS_PER_VISIT = 16,
    MAX_SLACK_PAGES = 64
};

struct candidate {
    uint64_t id, rank;
    size_t size;
    bool evicted;
};

struct run {
    struct candidate items[RUN_LENGTH];
    size_t count;
    struct candidate *lowest[MAX_VICTIMS + 1]; /* in order */
};

struct limits {
    uint64_t weight, pages;
};

static bool is_over(const struct l2 *l2, struct limits limits, uint64_t slack_pages)
{
    return l2->writer.ledger.weight + slack_pages * l2->page_size > limits.weight ||
           l2_store_pages(l2) + slack_pages > limits.pages;
}

static void add_candidate(const struct l2 *l2, struct run *run, uint64_t id, const MDB_val *data,
                          uint64_t now_ms)
{
    struct l2_entry entry;
    struct candidate *item = &run->items[run->count];
    *item = (struct candidate){.id = id, .size = data->mv_size};
    /* A time of writing that is yet to come is damage, and must not keep the record for ever. */
    if (l2_entry_parse(data->mv_data, data->mv_size, &entry) &&
        entry.written <= l2->writer.ledger.clock)
        item->rank = l2_recency_rank(l2, id, &entry.terms, entry.written, now_ms);

    size_t at = base_min(run->count++, BASE_COUNT(run->lowest));
    for (; at > 0 && item->rank < run->lowest[at - 1]->rank; at--)
        if (at < BASE_COUNT(run->lowest))
            run->lowest[at] = run->lowest[at - 1];
    if (at < BASE_COUNT(run->lowest))
        run->lowest[at] = item;
}

static int survey(struct l2 *l2, uint64_t first, uint64_t last, struct run *run)
{
    uint64_t now_ms = base_now_ms();
    uint64_t id = first;
    for (MDB_cursor_op op = MDB_SET_RANGE; run->count < RUN_LENGTH; op = MDB_NEXT) {
        MDB_val data;
        int error = l2_seek(l2->writer.cursor, &id, &data, op);
        if (error || id > last)
            return error == MDB_NOTFOUND ? 0 : error;
        add_candidate(l2, run, id, &data, now_ms);
    }
    return 0;
}

/* Reads from the cache's hand, wrapping round, and moves the hand on. */
static int read_run(struct l2 *l2, uint64_t cache, struct run *run)
{
    uint64_t first = cache << L2_CACHE_SHIFT;
    uint64_t hand = first + l2->shared->hands[cache] % L2_FIRST_ID;
    run->count = 0;
    int error = survey(l2, hand, first + (L2_FIRST_ID - 1), run);
    if (!error)
        error = survey(l2, first, hand - 1, run);
    if (run->count)
        l2->shared->hands[cache] = run->items[run->count - 1].id + 1;
    return error;
}

struct moved {
    uint64_t id;
    MDB_val data;
};

static int take_out(struct l2 *l2, struct moved *moved, char *copy)
{
    int error = l2_seek(l2->writer.cursor, &moved->id, &moved->data, MDB_SET);
    if (error)
        return error;
    moved->data.mv_data = memcpy(copy, moved->data.mv_data, moved->data.mv_size);
    return mdb_cursor_del(l2->writer.cursor, 0);
}

/* Entries put back in order would fill their leaves by half. So three in five go first, and the
 * others then bring those leaves to five sixths. */
static int put_back(struct l2 *l2, struct moved *moved, size_t count)
{
    int error = 0;
    for (size_t pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < count && !error; i++)
            if (i % 5 % 2 == pass)
                error =
                    mdb_cursor_put(l2->writer.cursor, &(MDB_val){sizeof moved->id, &moved[i].id},
                                   &moved[i].data, 0);
    return error;
}

/* LMDB merges leaves only when they are three quarters empty, so thinning them frees no page.
 * Taking the survivors out and putting them back does. */
static int repack(struct l2 *l2, const struct run *run)
{
    size_t capacity = l2->step_pages / 2 * l2->page_size;
    char *copies = malloc(capacity);
    int error = copies ? 0 : ENOMEM;
    for (size_t next = 0; next < run->count && !error;) {
        struct moved moved[RUN_LENGTH];
        size_t count = 0;
        size_t used = 0;
        error = l2_store_step(l2);
        for (; next < run->count && !error && used + run->items[next].size <= capacity; next++) {
            const struct candidate *item = &run->items[next];
            if (item->evicted || !l2_lives_in_leaf(l2, item->size))
                continue;
            moved[count].id = item->id;
            error = take_out(l2, &moved[count++], copies + used);
            used += item->size;
        }
        if (!error)
            error = put_back(l2, moved, count);
        l2->writer.churn += count ? 2 + 2 * used / l2->page_size : 0;
    }
    free(copies);
    return error;
}

static int evict(struct l2 *l2, struct candidate *item)
{
    item->evicted = true;
    int error = l2_store_remove(l2, item->id);
    l2->writer.ledger.evictions++;
    return error;
}

/* The cache, other than `except`, with the lowest offer. Cache 0 stands for none. */
static uint64_t lowest_offer(const struct l2 *l2, uint64_t except, uint64_t *offer)
{
    uint64_t lowest = 0;
    *offer = UINT64_MAX;
    for (uint64_t cache = 1; cache < L2_CACHES; cache++) {
        if (l2->shared->offers[cache] < *offer && cache != except) {
            *offer = l2->shared->offers[cache];
            lowest = cache;
        }
    }
    return lowest;
}

static int sweep(struct l2 *l2, uint64_t cache, struct limits limits)
{
    struct run run;
    int error = read_run(l2, cache, &run);
    size_t evicted = 0;
    for (size_t i = 0; i < run.count && !error; i++) {
        if (run.items[i].rank == 0) {
            error = evict(l2, &run.items[i]);
            evicted++;
        }
    }
    size_t quota = (run.count + VICTIM_SHARE - 1) / VICTIM_SHARE;
    bool mostly_dead = run.count && evicted >= quota;

    /* Going a little past the limits spreads the cost of a run over several puts. */
    uint64_t slack_pages = base_min(l2->max_pages / 64, MAX_SLACK_PAGES);
    uint64_t rival;
    lowest_offer(l2, cache, &rival);
    for (; evicted < quota && !error && is_over(l2, limits, slack_pages); evicted++) {
        struct candidate *item = run.lowest[evicted];
        if (item->rank > rival && item->rank - rival > l2->era_weight / 2)
            break;
        error = evict(l2, item);
    }

    uint64_t *offer = &l2->shared->offers[cache];
    if (mostly_dead)
        *offer = 0;
    else
        *offer = evicted < run.count ? run.lowest[evicted]->rank : UINT64_MAX;
    if (!error && evicted && l2_store_pages(l2) > limits.pages)
        error = repack(l2, &run);
    return error;
}

/* The caches that hold anything, in turn. */
static int visit(struct l2 *l2, uint64_t *cache)
{
    MDB_val data;
    uint64_t id = (l2->shared->last_visited % (L2_CACHES - 1) + 1) << L2_CACHE_SHIFT;
    int error = l2_seek(l2->writer.cursor, &id, &data, MDB_SET_RANGE);
    if (error == MDB_NOTFOUND) {
        id = L2_FIRST_ID;
        error = l2_seek(l2->writer.cursor, &id, &data, MDB_SET_RANGE);
    }
    *cache = l2->shared->last_visited = id >> L2_CACHE_SHIFT;
    return error;
}

int l2_evict(struct l2 *l2, uint64_t max_weight, uint64_t max_pages)
{
    struct limits limits = {max_weight, max_pages};
    int error = 0;
    while (!error && is_over(l2, limits, 0) && l2->writer.ledger.entries) {
        uint64_t offer;
        uint64_t cache = lowest_offer(l2, 0, &offer);
        /* An offer does not foresee expiry, so every cache is looked at now and then. */
        if (!cache || ++l2->shared->sweeps % SWEEPS_PER_VISIT == 0)
            error = visit(l2, &cache);
        if (!error)
            error = sweep(l2, cache, limits);
    }
    return error == MDB_NOTFOUND ? MDB_CORRUPTED : error;
}
