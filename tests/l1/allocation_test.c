/* Fails each allocation in turn. The linker sends L1's calls through the wrappers here. */
#include <sys/mman.h>

#include "tests/l1/rig.h"

static long allocations_left = -1;
static bool stays_failed, has_failed;

static bool fails(void)
{
    bool now = allocations_left-- == 0 || (has_failed && stays_failed);
    has_failed |= now;
    return now;
}

#define WRAP(name, failure, parameters, arguments)                                                 \
    void *real_##name parameters __asm__("__real_" #name);                                         \
    void *wrap_##name parameters __asm__("__wrap_" #name);                                         \
    void *wrap_##name parameters                                                                   \
    {                                                                                              \
        return fails() ? (failure) : real_##name arguments;                                        \
    }

WRAP(malloc, NULL, (size_t size), (size))
WRAP(calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(realloc, NULL, (void *block, size_t size), (block, size))
WRAP(mmap64, MAP_FAILED, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset))

static void use_cache(struct l1 *l1)
{
    for (uint32_t version = 1; version < 900; version++) {
        uint32_t key = version % 3 ? version : version % 20;
        tierce_status status = rig_put(l1, key, version, version % 150 ? 20 : version * 500);
        require(status == TIERCE_OK || (status == TIERCE_NO_MEMORY && has_failed));
        require(rig_get(l1, key) == (status == TIERCE_OK ? version : 0));
        require(rig_stats(l1).entries <= 200);
    }
    l1_shrink(l1, 10, L1_SIZE);
    rig_settle(l1);
}

START_TEST(failed_put_is_a_status_and_leaves_no_older_value)
{
    require(l1_read_begin());
    l1_read_end();
    long allowed = 0;
    stays_failed = _i >= RIG_POLICIES;
    do {
        has_failed = false;
        allocations_left = allowed++;
        struct l1 *l1 = NULL;
        tierce_status status = l1_create((enum base_policy)(_i % RIG_POLICIES), 200, 0, &l1);
        require(status == TIERCE_OK || (status == TIERCE_NO_MEMORY && has_failed));
        if (l1)
            use_cache(l1);
        l1_destroy(l1);
    } while (has_failed);
    allocations_left = -1;
    ck_assert_int_gt(allowed, 10);
}
END_TEST

static void remove_without_memory(void *l1, unsigned number)
{
    (void)number;
    allocations_left = 0;
    rig_remove(l1, 1);
    require(has_failed);
}

START_TEST(thread_with_no_memory_still_removes)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    rig_fill(l1, 0, 10, 20);
    rig_threads(1, remove_without_memory, l1);
    ck_assert_uint_eq(rig_get(l1, 1), 0);
    l1_destroy(l1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l1 allocation", &tests);
    tcase_add_loop_test(tests, failed_put_is_a_status_and_leaves_no_older_value, 0,
                        2 * RIG_POLICIES);
    tcase_add_test(tests, thread_with_no_memory_still_removes);
    return suite;
}
