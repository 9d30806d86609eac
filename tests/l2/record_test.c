/* Records and transactions, in one process. */
#include <stdlib.h>
#include <string.h>

#include "l2/record.h"
#include "tests/l2/rig.h"

static struct base_buffer head, value;

START_TEST(values_of_every_size_come_back)
{
    struct rig rig = rig_create(128 * MIB);
    uint64_t id = rig_id(1, 0);
    for (size_t size = 0; size < 3 * (size_t)L2_PIECE_SIZE; size++) {
        rig_put(&rig, id, size + 1, size);
        require(rig_version(&rig, id) == size + 1);
    }
    rig_put(&rig, id, 1, TIERCE_MAX_VALUE_SIZE);
    ck_assert_uint_eq(rig_version(&rig, id), 1);
    rig_put(&rig, id, 2, 10);
    ck_assert_uint_eq(rig_stats(&rig).entries, 1);
    ck_assert_uint_le(rig_stats(&rig).bytes, 32 * KIB);
    rig_close(&rig, false);
}
END_TEST

START_TEST(longest_key_and_tags_come_back_without_the_value)
{
    struct rig rig = rig_create(8 * MIB);
    uint64_t id = rig_id(255, 0);
    struct l2_record in = rig_record(id, 1, 2 * MIB);
    in.terms = (struct l2_terms){1, 2, 3, 4, 5, 6, 7, 8, L2_ABSENT};
    in.key = in.data;
    in.key_size = TIERCE_MAX_KEY_SIZE;
    in.tags = (const char *)in.data + 1;
    in.tags_size = (size_t)TIERCE_MAX_TAGS * (TIERCE_MAX_TAG_SIZE + 1);
    assert_ok(rig_store(&rig, id, in));

    struct l2_record out;
    assert_ok(l2_get(rig.l2, id, &out, &head, NULL));
    ck_assert_mem_eq(&out.terms, &in.terms, sizeof in.terms);
    ck_assert(out.key_size == in.key_size && out.tags_size == in.tags_size && out.size == in.size);
    ck_assert(!memcmp(out.key, in.key, in.key_size) && !memcmp(out.tags, in.tags, in.tags_size));
    rig_close(&rig, false);
}
END_TEST

START_TEST(scan_goes_cache_by_cache_and_shows_only_records)
{
    struct rig rig = rig_create(4 * MIB);
    for (uint64_t i = 0; i < 90; i++)
        rig_put(&rig, rig_id(1 + i % 3 * 127, i), 1, i * 200);
    struct l2_record record;
    uint64_t count = 0;
    for (uint64_t id = 0; l2_next(rig.l2, &id, &record, &head, &value) == TIERCE_OK; id++)
        ck_assert_uint_eq(id >> L2_CACHE_SHIFT, 1 + count++ / 30 * 127);
    ck_assert_uint_eq(count, 90);
    rig_close(&rig, false);
}
END_TEST

START_TEST(delete_spares_a_record_at_or_after_its_position)
{
    struct rig rig = rig_create(MIB);
    for (uint64_t i = 1; i <= 3; i++)
        rig_put(&rig, rig_id(1, i), i, 9000);
    rig_lock(&rig);
    for (uint64_t i = 0; i <= 3; i++)
        assert_ok(l2_delete(rig.l2, rig_id(1, i), 2));
    rig_commit(&rig);
    ck_assert_uint_eq(rig_version(&rig, rig_id(1, 1)), 0);
    ck_assert_uint_eq(rig_count(&rig, 1, 2, 4), 2);
    rig_close(&rig, false);
}
END_TEST

START_TEST(terms_of_a_value_that_fills_the_file_can_change)
{
    struct rig rig = rig_create(4 * MIB);
    uint64_t id = rig_id(1, 0);
    rig_put(&rig, id, 1, 2400 * KIB);
    struct l2_terms terms;
    rig_lock(&rig);
    assert_ok(l2_get_terms(rig.l2, id, &terms));
    terms.idle_ttl_ms = 77;
    assert_ok(l2_set_terms(rig.l2, id, &terms));
    ck_assert_int_eq(l2_set_terms(rig.l2, id + 1, &terms), TIERCE_NOT_FOUND);
    rig_commit(&rig);

    struct l2_record record;
    assert_ok(l2_get(rig.l2, id, &record, &head, NULL));
    ck_assert_uint_eq(record.terms.idle_ttl_ms, 77);
    ck_assert_uint_eq(rig_version(&rig, id), 1);
    rig_close(&rig, false);
}
END_TEST

START_TEST(record_that_could_never_fit_spoils_nothing)
{
    struct rig rig = rig_create(256 * KIB);
    struct l2_record small = rig_record(rig_id(1, 0), 1, 10);
    rig_lock(&rig);
    assert_ok(l2_put(rig.l2, rig_id(1, 0), &small));
    struct l2_record large = rig_record(rig_id(1, 1), 1, 256 * KIB);
    ck_assert_int_eq(l2_put(rig.l2, rig_id(1, 1), &large), TIERCE_TOO_LARGE);
    rig_commit(&rig);
    ck_assert_uint_eq(rig_count(&rig, 1, 0, 2), 1);
    rig_close(&rig, false);
}
END_TEST

START_TEST(transaction_larger_than_the_file_stores_nothing)
{
    struct rig rig = rig_create(256 * KIB);
    rig_lock(&rig);
    for (uint64_t i = 0; i < 100; i++) {
        struct l2_record record = rig_record(rig_id(1, i), 1, 5000);
        l2_put(rig.l2, rig_id(1, i), &record);
    }
    ck_assert_int_eq(l2_commit(rig.l2), TIERCE_UNAVAILABLE);
    l2_unlock(rig.l2);
    ck_assert_uint_eq(rig_count(&rig, 1, 0, 100), 0);
    rig_put(&rig, rig_id(1, 0), 1, 5000);
    assert_ok(l2_check(rig.l2));
    rig_close(&rig, false);
}
END_TEST

START_TEST(decoder_refuses_every_flipped_bit_and_every_prefix)
{
    struct l2_record record = rig_record(7, 1, _i ? 9000 : 50);
    struct l2_entry entry;
    char bytes[L2_PIECE_SIZE];
    ck_assert(l2_entry_plan(&record, &entry));
    l2_entry_encode(7, &entry, bytes);
    size_t size = entry.size;
    ck_assert(l2_entry_decode(7, bytes, size, &entry));
    ck_assert(!l2_entry_decode(8, bytes, size, &entry));
    for (size_t bit = 0; bit < size * 8; bit++) {
        unsigned char *copy = malloc(size);
        require(copy);
        memcpy(copy, bytes, size);
        require(!l2_entry_decode(7, copy, bit / 8, &entry));
        copy[bit / 8] ^= 1U << bit % 8;
        require(!l2_entry_decode(7, copy, size, &entry));
        free(copy);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l2 records", &tests);
    tcase_add_test(tests, values_of_every_size_come_back);
    tcase_add_test(tests, longest_key_and_tags_come_back_without_the_value);
    tcase_add_test(tests, scan_goes_cache_by_cache_and_shows_only_records);
    tcase_add_test(tests, delete_spares_a_record_at_or_after_its_position);
    tcase_add_test(tests, terms_of_a_value_that_fills_the_file_can_change);
    tcase_add_test(tests, record_that_could_never_fit_spoils_nothing);
    tcase_add_test(tests, transaction_larger_than_the_file_stores_nothing);
    tcase_add_loop_test(tests, decoder_refuses_every_flipped_bit_and_every_prefix, 0, 2);
    return suite;
}
