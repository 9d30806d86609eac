/* Readers, writers and upkeep at once; threads that come and go; and fork. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "l1/lane.h"
#include "tests/l1/rig.h"

enum {
    WRITERS = 3,
    READERS = 2,
    KEYS = 9000
};

struct storm {
    struct l1 *l1;
    bool lossless;                 /* nothing is evicted, so a key that was put must be found */
    _Atomic uint32_t floors[KEYS]; /* a read that starts now may see nothing older */
    _Atomic unsigned writers_done;
    _Atomic uint64_t hits;
};

/* A cache with several lanes, however the threads happen to be scheduled. */
static struct l1 *crowded_cache(int policy, uint64_t max_entries, uint64_t max_bytes)
{
    struct l1 *l1 = rig_new(policy, max_entries, max_bytes);
    l1->crowded = true;
    return l1;
}

static void write_keys(struct storm *storm, unsigned number)
{
    uint64_t seed = number;
    for (uint32_t version = 2; version < (support_sanitized ? 15000 : 60000); version++) {
        uint32_t key = rig_random(&seed) % (KEYS / WRITERS) * WRITERS + number;
        size_t size = version % 40 ? 8 + version / 2000 * 56 % 700 : 1500;
        if (storm->lossless || version % 8)
            require(rig_put(storm->l1, key, version, size) == TIERCE_OK);
        else
            rig_remove(storm->l1, key);
        storm->floors[key] = version;

        /* Passing keys make the table grow and shrink. */
        uint32_t passing = KEYS + version % 10000 * WRITERS + number;
        if (storm->lossless && version / 10000 % 2)
            rig_remove(storm->l1, passing);
        else if (storm->lossless)
            rig_put(storm->l1, passing, 1, 8);
    }
    storm->writers_done++;
}

static void read_keys(struct storm *storm, uint64_t seed)
{
    uint64_t hits = 0;
    while (storm->writers_done < WRITERS) {
        uint32_t key = rig_random(&seed) % KEYS, floor = storm->floors[key];
        uint32_t version = rig_get(storm->l1, key);
        require(version >= floor || (!version && !storm->lossless));
        hits += version != 0;
        if (key < 8) /* now and then, so that the writers finish soon on a busy machine */
            sched_yield();
    }
    storm->hits += hits;
}

static enum l1_cause evict_some(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)heat;
    const struct storm *storm = arg;
    return rig_version_of(item) % 16 || storm->lossless ? L1_KEEP : L1_EXPIRED;
}

static void keep_up(struct storm *storm)
{
    uint64_t cursor = 0;
    for (unsigned round = 1; storm->writers_done < WRITERS; round++) {
        l1_scan(storm->l1, &cursor, 50, evict_some, storm);
        l1_maintain(storm->l1);
        if (round % 16 == 0)
            sched_yield();
        if (storm->lossless)
            continue;
        struct l1_stats stats = rig_stats(storm->l1);
        require(stats.entries <= 5000 && stats.bytes <= 2UL * RIG_MIB);
        if (round % 1000 == 0)
            l1_clear(storm->l1, L1_INVALIDATED);
        else if (round % 700 == 0)
            l1_shrink(storm->l1, 1000, L1_PRESSURE);
        else if (round % 300 == 0)
            l1_set_limits(storm->l1, round % 900 ? 5000 : 2, 2UL * RIG_MIB, L1_PRESSURE);
    }
}

static void take_part(void *arg, unsigned number)
{
    if (number < WRITERS)
        write_keys(arg, number);
    else if (number < WRITERS + READERS)
        read_keys(arg, number);
    else
        keep_up(arg);
}

static void run_storm(struct l1 *l1, bool lossless)
{
    static struct storm storm;
    storm = (struct storm){l1, lossless};
    rig_fill(l1, 0, KEYS, 8);
    rig_threads(WRITERS + READERS + 1, take_part, &storm);
    ck_assert_uint_eq(rig_stats(l1).hits, storm.hits);
    l1_shrink(l1, 0, L1_SIZE);
    ck_assert_uint_eq(rig_stats(l1).bytes, 0);
    for (uint32_t key = 0; key < KEYS; key++)
        require(!rig_peek(l1, key));
    l1_destroy(l1);
}

START_TEST(readers_see_no_old_or_torn_value)
{
    run_storm(crowded_cache(_i, 5000, 2UL * RIG_MIB), false);
}
END_TEST

static bool barrier_refused;

/* The linker sends L1's one call of syscall here. */
long real_syscall(long number, long a, long b, long c) __asm__("__real_syscall");
long wrap_syscall(long number, long a, long b, long c) __asm__("__wrap_syscall");
long wrap_syscall(long number, long a, long b, long c)
{
    return barrier_refused ? -1 : real_syscall(number, a, b, c);
}

START_TEST(readers_miss_nothing_through_resizes_and_moves)
{
    rig_vectors = _i;
    barrier_refused = !_i;
    run_storm(crowded_cache(BASE_POLICY_ADAPTIVE, 0, 0), true);
}
END_TEST

static void fill_same_keys(void *l1, unsigned number)
{
    (void)number;
    rig_fill(l1, 0, 20000, 8);
}

START_TEST(lanes_hold_exactly_the_limit)
{
    struct l1 *l1 = crowded_cache(BASE_POLICY_ADAPTIVE, 20000, 0);
    rig_threads(4, fill_same_keys, l1);
    ck_assert(l1->lane_count > 1);
    ck_assert_uint_eq(rig_stats(l1).entries, 20000);
    ck_assert_uint_eq(rig_stats(l1).evicted[L1_SIZE], 0);
    rig_fill(l1, 20000, 30000, 8);
    ck_assert_uint_le(rig_stats(l1).entries, 20000);
    ck_assert_uint_ge(rig_stats(l1).entries, 19900);

    /* One entry may take nearly everything, from every lane. */
    l1_set_limits(l1, 0, RIG_MIB, L1_SIZE);
    assert_ok(rig_put(l1, 1, 2, RIG_MIB - 1000));
    ck_assert_uint_eq(rig_get(l1, 1), 2);
    l1_destroy(l1);
}
END_TEST

struct race {
    struct l1 *l1;
    _Atomic bool admitted, changed;
    int how;
};

/* Agrees, and then gives the other thread every chance to finish first. */
static bool admit_slowly(void *arg)
{
    struct race *race = arg;
    race->admitted = true;
    for (uint64_t deadline_ms = base_real_ms() + 30; !race->changed && support_pause(deadline_ms);)
        ;
    return true;
}

static enum l1_cause evict_all(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)arg, (void)item, (void)heat;
    return L1_INVALIDATED;
}

static void put_or_change(void *arg, unsigned number)
{
    struct race *race = arg;
    if (number == 0) {
        struct l1_item item = {"key", "", 3, .expires_ms = BASE_NEVER};
        assert_ok(l1_put(race->l1, &item, admit_slowly, race));
        return;
    }
    assert_eventually(race->admitted);
    uint64_t cursor = 0;
    if (race->how == 0)
        l1_remove(race->l1, "key", 3, L1_INVALIDATED);
    else if (race->how == 1)
        l1_clear(race->l1, L1_INVALIDATED);
    else
        l1_scan(race->l1, &cursor, SIZE_MAX, evict_all, NULL);
    race->changed = true;
}

START_TEST(removal_waits_for_an_admitted_put)
{
    struct race race = {crowded_cache(BASE_POLICY_ADAPTIVE, 0, 0), .how = _i};
    rig_fill(race.l1, 0, 5000, 8);
    for (uint32_t key = 0; key < 5000; key++)
        rig_remove(race.l1, key);
    rig_threads(2, put_or_change, &race);
    ck_assert_uint_eq(rig_stats(race.l1).entries, 0);
    l1_destroy(race.l1);
}
END_TEST

static void clear_and_refill(void *l1, unsigned number)
{
    (void)number;
    l1_clear(l1, L1_INVALIDATED);
    for (int i = 0; i < 10; i++)
        l1_maintain(l1);
    rig_fill(l1, 100, 600, 16);
}

START_TEST(entry_outlasts_its_removal_while_it_is_read)
{
    struct l1 *l1 = rig_new(_i, 0, 0);
    uint32_t key = 0;
    struct l1_item item;
    rig_fill(l1, 0, 1, 16);
    ck_assert(l1_read_begin());
    struct l1_entry *entry = l1_find(l1, &key, sizeof key, &item);
    rig_threads(1, clear_and_refill, l1);
    ck_assert_uint_eq(rig_key_of(&item), 0);
    ck_assert_uint_eq(rig_version_of(&item), 1);
    l1_touch(l1, entry, 0);
    l1_read_end();
    ck_assert_uint_eq(l1_shrink(l1, 0, L1_SIZE), 500);
    l1_destroy(l1);
}
END_TEST

static struct l1_thread *last_record;

static void read_once(void *l1, unsigned number)
{
    (void)number;
    require(rig_get(l1, 0) == 1 && (!last_record || last_record == l1_self));
    last_record = l1_self;
}

START_TEST(ended_threads_leave_their_hits_and_their_record)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    rig_fill(l1, 0, 1, 8);
    for (int i = 0; i < 100; i++)
        rig_threads(1, read_once, l1);
    ck_assert_uint_eq(rig_stats(l1).hits, 100);
    l1_destroy(l1);
}
END_TEST

static void read_or_fork(void *arg, unsigned number)
{
    pthread_barrier_t *barrier = arg;
    if (number == 0) {
        require(l1_read_begin());
        pthread_barrier_wait(barrier);
        pthread_barrier_wait(barrier);
        l1_read_end();
        return;
    }
    pthread_barrier_wait(barrier);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        l1_after_fork();
        struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 100, RIG_MIB);
        rig_fill(l1, 0, 20000, 100);
        rig_settle(l1);
        _exit(rig_get(l1, 19999) != 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    pthread_barrier_wait(barrier);
    ck_assert_int_eq(status, 0);
}

START_TEST(child_does_not_wait_for_its_parents_readers)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    rig_fill(l1, 0, 1000, 100);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    rig_threads(2, read_or_fork, &barrier);
    l1_destroy(l1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l1 threads", &tests);
    tcase_add_loop_test(tests, readers_see_no_old_or_torn_value, 0, RIG_POLICIES);
    tcase_add_loop_test(tests, readers_miss_nothing_through_resizes_and_moves, 0, RIG_VECTORS);
    tcase_add_test(tests, lanes_hold_exactly_the_limit);
    tcase_add_loop_test(tests, removal_waits_for_an_admitted_put, 0, 3);
    tcase_add_loop_test(tests, entry_outlasts_its_removal_while_it_is_read, 0, RIG_POLICIES);
    tcase_add_test(tests, ended_threads_leave_their_hits_and_their_record);
    tcase_add_test(tests, child_does_not_wait_for_its_parents_readers);
    return suite;
}
