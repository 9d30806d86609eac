/* L2 at its size limit. */
#include <sys/stat.h>

#include "base/util.h"
#include "tests/l2/rig.h"

/* Puts new 100-byte records until as many have been evicted as remain. Gives their number. */
static uint64_t overfill(const struct rig *rig, uint64_t cache, uint32_t flags)
{
    uint64_t count = 0;
    uint64_t before = rig_stats(rig).evictions;
    for (; rig_stats(rig).evictions - before <= rig_stats(rig).entries; count++) {
        struct l2_record record = rig_record(rig_id(cache, count), 1, 100);
        record.terms.flags = flags;
        require(rig_store(rig, rig_id(cache, count), record) == TIERCE_OK);
    }
    return count;
}

START_TEST(churn_never_fails_and_keeps_the_file_in_use)
{
    static const uint64_t sizes[] = {256 * KIB, MIB, 16 * MIB};
    struct rig rig = rig_create(sizes[_i]);
    for (uint64_t i = 1; i <= 6000; i++) {
        uint64_t id = rig_id(1 + rig_random(3), rig_random(2000));
        rig_put(&rig, id, i, rig_random_size(rig.max_bytes / (i % 200 ? 64 : 3)));
        require(rig_version(&rig, id) == i);
    }
    struct stat file;
    ck_assert_int_eq(stat(rig.data_path, &file), 0);
    ck_assert_int_le(file.st_size, (off_t)rig.max_bytes);
    ck_assert_uint_gt(rig_stats(&rig).bytes, rig.max_bytes / 4);
    rig_close(&rig, false);
    assert_ok(rig_open(&rig, L2_RESUME));
    rig_close(&rig, false);
}
END_TEST

START_TEST(keys_touched_once_an_era_outlive_a_flood)
{
    enum {
        HOT = 800
    };
    struct rig rig = rig_create(MIB);
    for (uint64_t i = 0; i < HOT; i++)
        rig_put(&rig, rig_id(1, i), 1, 100);
    uint64_t era = UINT64_MAX;
    for (uint64_t i = HOT; i < 60000; i++) {
        for (uint64_t hot = 0; hot < HOT && era != l2_era(rig.l2); hot++)
            l2_touch(rig.l2, rig_id(1, hot));
        era = l2_era(rig.l2);
        rig_put(&rig, rig_id(1 + (uint64_t)_i, i), 1, 100);
    }
    ck_assert_uint_eq(rig_count(&rig, 1, 0, HOT), HOT);
    ck_assert_uint_lt(rig_count(&rig, 1 + (uint64_t)_i, HOT, 50000), 10);
    rig_close(&rig, false);
}
END_TEST

START_TEST(fifo_records_go_in_order_however_often_they_are_read)
{
    struct rig rig = rig_create(2 * MIB);
    uint64_t count = 20000;
    for (uint64_t i = 0; i < count; i++) {
        struct l2_record record = rig_record(rig_id(1, i), 1, 100);
        record.terms.flags = L2_FIFO;
        require(rig_store(&rig, rig_id(1, i), record) == TIERCE_OK);
        l2_touch(rig.l2, rig_id(1, i % 100));
    }
    uint64_t held = rig_stats(&rig).entries;
    ck_assert_uint_eq(rig_count(&rig, 1, count - held * 3 / 4, count), held * 3 / 4);
    ck_assert_uint_eq(rig_count(&rig, 1, 0, count - held * 5 / 4), 0);
    rig_close(&rig, false);
}
END_TEST

START_TEST(idle_cache_gives_way_to_a_busy_one)
{
    struct rig rig = rig_create(MIB);
    uint64_t count = overfill(&rig, 200, 0);
    overfill(&rig, 3, L2_FIFO);
    ck_assert_uint_lt(rig_count(&rig, 200, 0, count), rig_stats(&rig).entries / 10);
    rig_close(&rig, false);
}
END_TEST

START_TEST(records_past_their_keep_go_before_older_ones)
{
    support_freeze_clock();
    struct rig rig = rig_create(4 * MIB);
    uint64_t count = 0;
    for (; !rig_stats(&rig).evictions; count++) {
        struct l2_record record = rig_record(rig_id(1, count), 1, 100);
        record.terms.expires_ms = base_now_ms() + 10;
        record.terms.keep_ms = count < 5000 ? UINT64_MAX : 10;
        require(rig_store(&rig, rig_id(1, count), record) == TIERCE_OK);
    }
    uint64_t kept = rig_count(&rig, 1, 0, 5000);
    support_advance_ms(20);
    for (uint64_t i = 0; i < 3000; i++)
        rig_put(&rig, rig_id(1, count + i), 1, 100);
    ck_assert_uint_eq(rig_count(&rig, 1, 0, 5000), kept);
    rig_close(&rig, false);
}
END_TEST

START_TEST(rank_follows_writing_and_use)
{
    struct rig rig = rig_create(MIB);
    struct l2_terms terms = {.expires_ms = BASE_NEVER};
    uint64_t first = rig_id(1, 1);
    uint64_t second = rig_id(1, 2);
    rig_put(&rig, first, 1, 10);
    rig_put(&rig, second, 1, 10);
    ck_assert_uint_lt(l2_rank(rig.l2, first, &terms), l2_rank(rig.l2, second, &terms));
    l2_touch(rig.l2, first);
    ck_assert_uint_gt(l2_rank(rig.l2, first, &terms), l2_rank(rig.l2, second, &terms));
    rig_close(&rig, false);
}
END_TEST

START_TEST(large_value_displaces_only_its_share_of_small_ones)
{
    struct rig rig = rig_create(4 * MIB);
    overfill(&rig, 1, 0);
    uint64_t held = rig_stats(&rig).entries;
    rig_put(&rig, rig_id(2, 0), 1, 512 * KIB);
    ck_assert_uint_gt(rig_stats(&rig).entries, held * 3 / 4);
    rig_close(&rig, false);
}
END_TEST

START_TEST(large_transaction_succeeds_on_a_full_file)
{
    static const struct {
        uint64_t count, size;
    } batches[] = {{3000, 100}, {200, 6000}, {6, 300 * KIB}};
    struct rig rig = rig_create(4 * MIB);
    overfill(&rig, 1, 0);
    uint64_t first = 1000000;
    uint64_t end = first + batches[_i].count;
    rig_lock(&rig);
    for (uint64_t i = first; i < end; i++) {
        struct l2_record record = rig_record(rig_id(1, i), 1, batches[_i].size);
        require(l2_put(rig.l2, rig_id(1, i), &record) == TIERCE_OK);
    }
    ck_assert_uint_eq(rig_count(&rig, 1, first, end), 0);
    rig_commit(&rig);
    ck_assert_uint_eq(rig_count(&rig, 1, first, end), batches[_i].count);
    rig_close(&rig, false);
}
END_TEST

START_TEST(thousands_of_deletes_succeed_on_a_full_file_and_evict_nothing)
{
    struct rig rig = rig_create(4 * MIB);
    uint64_t count = overfill(&rig, 1, 0);
    uint64_t evictions = rig_stats(&rig).evictions;
    rig_lock(&rig);
    for (uint64_t i = 0; i < count; i++)
        require(l2_delete(rig.l2, rig_id(1, i), 2) == TIERCE_OK);
    rig_commit(&rig);
    ck_assert_uint_eq(rig_stats(&rig).entries, 0);
    ck_assert_uint_eq(rig_stats(&rig).evictions, evictions);
    rig_close(&rig, false);
}
END_TEST

START_TEST(mixed_transactions_on_a_tiny_file_agree_with_a_model)
{
    enum {
        KEYS = 1500
    };
    static uint64_t versions[KEYS];
    struct rig rig = rig_create(256 * KIB);
    for (uint64_t version = 1; version <= 1500; version++) {
        rig_lock(&rig);
        for (uint64_t changes = rig_random(40); changes > 0; changes--) {
            uint64_t key = rig_random(KEYS);
            uint64_t id = rig_id(1, key);
            struct l2_record record =
                rig_record(id, version, rig_random_size(version % 9 ? 200 : 6000));
            versions[key] = rig_random(4) ? version : 0;
            require(
                !(versions[key] ? l2_put(rig.l2, id, &record) : l2_delete(rig.l2, id, UINT64_MAX)));
        }
        rig_commit(&rig);
        for (uint64_t key = version % 20; key < KEYS; key += 20) {
            uint64_t found = rig_version(&rig, rig_id(1, key));
            require(found == 0 || found == versions[key]);
        }
    }
    ck_assert_uint_gt(rig_stats(&rig).entries, 0);
    assert_ok(l2_check(rig.l2));
    rig_close(&rig, false);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l2 eviction", &tests);
    tcase_add_loop_test(tests, churn_never_fails_and_keeps_the_file_in_use, 0, 3);
    tcase_add_loop_test(tests, keys_touched_once_an_era_outlive_a_flood, 0, 2);
    tcase_add_test(tests, fifo_records_go_in_order_however_often_they_are_read);
    tcase_add_test(tests, idle_cache_gives_way_to_a_busy_one);
    tcase_add_test(tests, records_past_their_keep_go_before_older_ones);
    tcase_add_test(tests, rank_follows_writing_and_use);
    tcase_add_test(tests, large_value_displaces_only_its_share_of_small_ones);
    tcase_add_loop_test(tests, large_transaction_succeeds_on_a_full_file, 0, 3);
    tcase_add_test(tests, thousands_of_deletes_succeed_on_a_full_file_and_evict_nothing);
    tcase_add_test(tests, mixed_transactions_on_a_tiny_file_agree_with_a_model);
    return suite;
}
