/* What a cache costs in resident memory, and that it gives it back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/l1/rig.h"

/* Two huge pages, and the free pages that puts leave for the next. */
static const int64_t slack = 8L * RIG_MIB;

static int64_t at_start;

static void start(void)
{
    at_start = support_status_bytes("VmRSS:");
}

static int64_t resident(void)
{
    return support_status_bytes("VmRSS:") - at_start;
}

static int64_t peak(void)
{
    return support_status_bytes("VmHWM:") - at_start;
}

START_TEST(empty_caches_are_small_whatever_their_limits)
{
    for (int i = 0; i < 1000; i++)
        rig_new(i % RIG_POLICIES, 100000000, UINT64_C(1) << 40);
    ck_assert_int_lt(resident(), 4L * RIG_MIB);
}
END_TEST

START_TEST(million_entries_cost_at_most_forty_bytes_each)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 1000000, 0);
    uint64_t key[3] = {0}, data[13] = {0};
    struct l1_item item = {key, data, 24, 100};
    for (; key[0] < 1000000; key[0]++)
        require(l1_put(l1, &item, NULL, NULL) == TIERCE_OK);
    ck_assert_int_le(resident() / 1000000 - 124, 40);
    ck_assert_int_le(resident(), (int64_t)rig_stats(l1).bytes);
}
END_TEST

static enum l1_cause keep_few(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)arg, (void)heat;
    return rig_key_of(item) % 50 ? L1_EXPIRED : L1_KEEP;
}

START_TEST(memory_goes_back_to_the_system)
{
    size_t size = _i < 4 ? 300 : 5000;
    uint32_t count = (uint32_t)(64UL * RIG_MIB / size);
    struct l1 *l1 = rig_new(BASE_POLICY_RANDOM, 0, 0); /* so that the survivors are scattered */
    rig_fill(l1, 0, count, size);
    ck_assert_int_gt(resident(), 64L * RIG_MIB);

    uint64_t cursor = 0;
    if (_i % 4 == 0)
        l1_clear(l1, L1_PRESSURE);
    else if (_i % 4 == 1)
        l1_shrink(l1, count / 50, L1_PRESSURE);
    else if (_i % 4 == 2)
        l1_set_limits(l1, 0, RIG_MIB, L1_PRESSURE);
    else
        l1_scan(l1, &cursor, SIZE_MAX, keep_few, NULL);
    rig_settle(l1);
    ck_assert_int_lt(resident(), slack);

    uint64_t found = 0;
    for (uint32_t key = 0; key < count; key++)
        found += rig_peek(l1, key);
    ck_assert_uint_eq(found, rig_stats(l1).entries);
}
END_TEST

/* One key in ten stays in use, and so would pin the pages of every earlier size. */
START_TEST(shifting_sizes_stay_within_the_limit_unaided)
{
    int64_t limit = 32L * RIG_MIB;
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, (uint64_t)limit);
    uint32_t end = 0;
    for (size_t size = 200; size < 1000; size += 130) {
        for (int part = 0; part < 8; part++) {
            uint32_t count = (uint32_t)(4UL * RIG_MIB / size);
            rig_fill(l1, end, end + count, size);
            end += count;
            for (uint32_t key = 0; key < end; key += 10)
                rig_get(l1, key);
        }
    }
    ck_assert_int_lt(peak(), limit + limit / 8 + slack);
}
END_TEST

START_TEST(churn_grows_nothing)
{
    struct l1 *l1 = rig_new(_i, 0, 0);
    for (uint32_t i = 1; i < 300000; i++) {
        rig_put(l1, i, 1, 8 + i % 400);
        rig_put(l1, 0, i, 8 + i % 2000);
        rig_get(l1, i);
        if (i > 100)
            rig_remove(l1, i - 100);
        if (i > 250000 && i % 5 == 0)
            l1_clear(l1, L1_INVALIDATED);
    }
    ck_assert_int_lt(peak(), slack);
}
END_TEST

static size_t large_size;

static void put_large_values(void *l1, unsigned number)
{
    static char data[4 * RIG_MIB];
    uint64_t seed = number;
    for (uint32_t i = 0; i < 40UL * RIG_MIB / large_size; i++) {
        uint32_t key[] = {number, i};
        struct l1_item item = {key, data, sizeof key,
                               large_size - rig_random(&seed) % large_size / 2};
        require(l1_put(l1, &item, NULL, NULL) == TIERCE_OK);
    }
}

START_TEST(crowd_of_large_puts_stays_within_the_limit)
{
    int64_t limit = 64L * RIG_MIB;
    large_size = 4UL * RIG_MIB >> 5 * _i;
    rig_threads(16, put_large_values, rig_new(BASE_POLICY_ADAPTIVE, 0, (uint64_t)limit));
    /* With values on their way in and out, and for the smaller size, malloc's holes. */
    ck_assert_int_lt(peak(), limit + (_i ? 4 : 2) * slack);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l1 memory", &tests);
    if (support_sanitized) {
        puts("Skipped: a sanitizer's own memory would be counted.");
        return suite;
    }
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, empty_caches_are_small_whatever_their_limits);
    tcase_add_test(tests, million_entries_cost_at_most_forty_bytes_each);
    tcase_add_loop_test(tests, memory_goes_back_to_the_system, 0, 8);
    tcase_add_test(tests, shifting_sizes_stay_within_the_limit_unaided);
    tcase_add_loop_test(tests, churn_grows_nothing, 0, RIG_POLICIES);
    tcase_add_loop_test(tests, crowd_of_large_puts_stays_within_the_limit, 0, 2);
    return suite;
}
