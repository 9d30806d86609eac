/* What each call does, from one thread. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "l1/hit.h"
#include "tests/l1/rig.h"

static struct l1_item text_item(const char *key, const char *data)
{
    return (struct l1_item){.key = key,
                            .key_size = strlen(key),
                            .data = data,
                            .size = strlen(data),
                            .born_ms = 100,
                            .expires_ms = 200,
                            .stamp = 7};
}

static bool hits(struct l1 *l1, const char *key, uint64_t now_ms, size_t capacity)
{
    char data[16];
    tierce_value value = {.data = data, .capacity = capacity};
    return rig_hit(l1, key, strlen(key), now_ms, &value);
}

START_TEST(hit_needs_the_stamp_the_time_and_the_room)
{
    rig_vectors = _i;
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    struct l1_item item = text_item("key", "value");
    assert_ok(l1_put(l1, &item, NULL, NULL));

    ck_assert(!hits(l1, "key", 199, 6));
    l1_set_plain(l1, 7, 0);
    ck_assert(hits(l1, "key", 199, 6));
    ck_assert(!hits(l1, "key", 200, 6));
    ck_assert(!hits(l1, "key", 199, 5));
    ck_assert(!hits(l1, "ke", 199, 6));
    ck_assert_uint_eq(rig_stats(l1).hits, 1);

    char data[16];
    tierce_value value = {.data = data, .capacity = sizeof data};
    ck_assert(rig_hit(l1, "key", 3, 150, &value));
    ck_assert_uint_eq(value.age_ms, 50);
    ck_assert(rig_hit(l1, "key", 3, 99, &value));
    ck_assert_uint_eq(value.age_ms, 0);

    l1_expire(l1, "key", 3, 150);
    l1_expire(l1, "key", 3, 190);
    ck_assert(hits(l1, "key", 149, 6));
    ck_assert(!hits(l1, "key", 150, 6));

    ck_assert(l1_read_begin());
    struct l1_entry *entry = l1_find(l1, "key", 3, &item);
    l1_set_expiry(entry, BASE_NEVER);
    l1_touch(l1, entry, 8);
    l1_read_end();
    l1_set_plain(l1, 8, 0);
    ck_assert(hits(l1, "key", BASE_NEVER - 1, 6));
    l1_destroy(l1);
}
END_TEST

START_TEST(entry_with_extra_words_is_a_hit_only_from_the_floor_up)
{
    rig_vectors = _i;
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    _Atomic uint64_t extra[] = {50, 0};
    struct l1_item item = text_item("key", "value");
    item.extra = extra;
    item.extra_count = BASE_COUNT(extra);
    assert_ok(l1_put(l1, &item, NULL, NULL));

    l1_set_plain(l1, 7, 50);
    ck_assert(hits(l1, "key", 150, 6));
    l1_set_plain(l1, 7, 51);
    ck_assert(!hits(l1, "key", 150, 6));
    l1_destroy(l1);
}
END_TEST

START_TEST(floor_that_falls_during_a_read_revives_nothing)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    _Atomic uint64_t extra[] = {50};
    struct l1_item item = text_item("key", "value");
    item.extra = extra;
    item.extra_count = BASE_COUNT(extra);
    assert_ok(l1_put(l1, &item, NULL, NULL));
    l1_set_plain(l1, 7, 51);

    ck_assert(l1_read_begin());
    struct l1_node *node = (struct l1_node *)l1_find(l1, "key", 3, &item);
    l1_clear(l1, L1_INVALIDATED);
    l1_set_plain(l1, 7, 0);
    char data[16];
    tierce_value value = {.data = data, .capacity = sizeof data};
    ck_assert_int_eq(l1_look(l1, "key", 3, 150, &value, node), L1_PASSED_OVER);
    l1_read_end();
    l1_destroy(l1);
}
END_TEST

START_TEST(no_stored_key_is_lacking_and_most_others_are)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    const uint32_t count = 100000;
    for (uint32_t key = 0; key < count; key++) {
        struct l1_item item = {&key, "", sizeof key, .hash = l1_prepare_put(l1, &key, sizeof key)};
        require(l1_put(l1, &item, NULL, NULL) == TIERCE_OK);
    }
    uint32_t lacking[2] = {0};
    for (uint32_t key = 0; key < 2 * count; key++)
        lacking[key / count] += l1_lacks(l1, l1_prepare_put(l1, &key, sizeof key));
    ck_assert_uint_eq(lacking[0], 0);
    ck_assert_uint_gt(lacking[1], count / 10 * 9);
    l1_destroy(l1);
}
END_TEST

/* The last `size` bytes before a page that cannot be touched. */
static char *before_guard(char **page, size_t size)
{
    size_t span = 1 << 16;
    if (!*page) {
        *page = mmap(NULL, 2 * span, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(*page != MAP_FAILED && mprotect(*page + span, span, PROT_NONE) == 0);
    }
    return *page + span - size;
}

START_TEST(every_small_length_round_trips_within_its_buffers)
{
    rig_vectors = _i / 2;
    bool roomy = _i % 2;
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    char data[1100], *key_page = NULL, *value_page = NULL;
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i * 7 + 1);
    /* Keys of zeros differ only in their length. */
    for (size_t size = 0; size < sizeof data; size += size < 270 ? 1 : 13) {
        for (size_t key_size = 0; key_size < 270; key_size += key_size < 70 ? 1 : 31) {
            struct l1_item item = {before_guard(&key_page, key_size), data, key_size, size, 0, 9};
            size_t capacity = size + 1 + (roomy ? (size + key_size) % 200 : 0);
            tierce_value value = {.data = before_guard(&value_page, capacity),
                                  .capacity = capacity};
            memset(value.data, 'x', capacity);
            require(l1_put(l1, &item, NULL, NULL) == TIERCE_OK);
            require(rig_hit(l1, item.key, key_size, 1, &value));
            require(value.size == size && !memcmp(value.data, data, size) && !value.data[size]);
        }
    }
    ck_assert_uint_eq(rig_stats(l1).entries, 77);
    l1_destroy(l1);
}
END_TEST

/* Slots of 64 bytes fill their pages, so some of these end where a chunk does. */
START_TEST(hit_leaves_nothing_of_other_entries_in_the_buffer)
{
    rig_vectors = _i;
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    const uint32_t count = 3 * L1_CHUNK_SIZE / 64;
    const char expected[L1_ROUND] = "thirty-two bytes of it, exactly.";
    for (uint32_t key = 0; key < count; key++) {
        struct l1_item item = {&key, expected, sizeof key, strlen(expected), 0, 9};
        require(l1_put(l1, &item, NULL, NULL) == TIERCE_OK);
    }
    for (uint32_t key = 0; key < count; key++) {
        char data[L1_ROUND] = {0};
        tierce_value value = {.data = data, .capacity = sizeof data};
        require(rig_hit(l1, &key, sizeof key, 1, &value) && !memcmp(data, expected, sizeof data));
    }
    l1_destroy(l1);
}
END_TEST

START_TEST(key_that_differs_in_any_one_byte_is_another_key)
{
    rig_vectors = _i;
    char key[L1_SHORT_KEY_SIZE] = {0}, data[8];
    tierce_value value = {.data = data, .capacity = sizeof data};
    for (size_t size = 1; size <= sizeof key; size++) {
        struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
        l1->index.hasher.secret[9] = -size; /* gives all keys of this size one hash */
        require(l1_put(l1, &(struct l1_item){key, "", size, 0, 0, 9}, NULL, NULL) == TIERCE_OK);
        for (size_t at = 0; at < size; at++) {
            key[at] = 1;
            require(l1_hash(&l1->index.hasher, key, size) == 0);
            require(!rig_hit(l1, key, size, 1, &value));
            key[at] = 0;
        }
        ck_assert(rig_hit(l1, key, size, 1, &value));
        l1_destroy(l1);
    }
}
END_TEST

START_TEST(largest_entry_is_stored_and_a_loan_outlasts_it)
{
    static _Atomic uint64_t extra[1040] = {[1039] = 5};
    char *bytes = calloc(1, TIERCE_MAX_VALUE_SIZE);
    bytes[TIERCE_MAX_VALUE_SIZE - 1] = 'z';
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    struct l1_item found, item = {bytes,
                                  bytes,
                                  TIERCE_MAX_KEY_SIZE,
                                  TIERCE_MAX_VALUE_SIZE,
                                  .extra = extra,
                                  .extra_count = BASE_COUNT(extra)};
    assert_ok(l1_put(l1, &item, NULL, NULL));

    ck_assert(l1_read_begin());
    struct l1_entry *entry = l1_find(l1, bytes, TIERCE_MAX_KEY_SIZE, &found);
    ck_assert(entry && l1_lend(entry));
    ck_assert_uint_eq(found.extra_count, BASE_COUNT(extra));
    ck_assert(found.extra[1039] == 5);
    l1_read_end();

    l1_clear(l1, L1_INVALIDATED);
    rig_settle(l1);
    ck_assert_uint_eq(found.size, TIERCE_MAX_VALUE_SIZE);
    ck_assert_str_eq((const char *)found.data + found.size - 1, "z");
    l1_return(entry);
    l1_destroy(l1);
    free(bytes);
}
END_TEST

static bool refuse(void *arg)
{
    (void)arg;
    return false;
}

START_TEST(refused_put_changes_nothing)
{
    struct l1 *l1 = rig_new(_i, 1, 0);
    l1_set_plain(l1, 7, 0);
    struct l1_item first = text_item("a", "1"), longer = text_item("a", "22");
    struct l1_item other = text_item("b", "3");
    assert_ok(l1_put(l1, &first, NULL, NULL));
    ck_assert_int_eq(l1_put(l1, &longer, refuse, NULL), TIERCE_OVERTAKEN);
    ck_assert_int_eq(l1_put(l1, &other, refuse, NULL), TIERCE_OVERTAKEN);
    ck_assert(hits(l1, "a", 100, 2));
    ck_assert(!hits(l1, "b", 100, 2));
    l1_destroy(l1);
}
END_TEST

START_TEST(entry_that_cannot_fit_takes_only_its_older_value)
{
    struct l1 *l1 = rig_new(_i, 0, 10000);
    rig_fill(l1, 0, 10, 100);
    ck_assert_int_eq(rig_put(l1, 3, 2, 10000), TIERCE_TOO_LARGE);
    assert_contains(tierce_last_error(), "max_size");
    ck_assert_uint_eq(rig_get(l1, 3), 0);
    ck_assert_uint_eq(rig_stats(l1).entries, 9);

    assert_ok(rig_put(l1, 4, 2, 9800));
    ck_assert_uint_eq(rig_get(l1, 4), 2);
    ck_assert_uint_eq(rig_stats(l1).entries, 1);
    l1_destroy(l1);
}
END_TEST

START_TEST(limit_in_entries_is_exact)
{
    static const uint32_t limits[] = {1, 2, 3, 10, 97, 5000};
    for (size_t i = 0; i < BASE_COUNT(limits); i++) {
        struct l1 *l1 = rig_new(_i, limits[i], 0);
        rig_fill(l1, 0, limits[i], 20);
        for (uint32_t key = 0; key < limits[i]; key++)
            require(rig_get(l1, key));
        for (uint32_t key = limits[i]; key < 3 * limits[i]; key++) {
            rig_fill(l1, key, key + 1, 20);
            require(rig_get(l1, key) && rig_stats(l1).entries == limits[i]);
        }
        ck_assert_uint_eq(rig_stats(l1).evicted[L1_SIZE], 2UL * limits[i]);
        l1_destroy(l1);
    }
}
END_TEST

START_TEST(changes_during_a_resize_are_kept)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    uint32_t count = 40000;
    for (uint32_t key = 0; key < count; key++) {
        rig_fill(l1, key, key + 1, 8);
        if (key % 8 == 0)
            rig_remove(l1, key / 2);
        else if (key % 8 == 2)
            rig_put(l1, key / 2, 2, 8);
    }
    for (uint32_t key = 0; key < count; key++)
        require(rig_get(l1, key) == (key >= count / 2 || key % 4 > 1 ? 1 : key % 4 * 2));
    l1_destroy(l1);
}
END_TEST

START_TEST(shrinking_keeps_what_was_used)
{
    static const int policies[] = {BASE_POLICY_ADAPTIVE, BASE_POLICY_LRU, BASE_POLICY_LFU,
                                   BASE_POLICY_ARC};
    struct l1 *l1 = rig_new(policies[_i / 2], _i % 2 ? 0 : 1000, 0);
    rig_fill(l1, 0, 1000, 20);
    for (uint32_t i = 0; i < 300; i++)
        rig_get(l1, i % 100 * 10);
    ck_assert_uint_eq(l1_shrink(l1, 500, L1_PRESSURE), 500);
    l1_set_limits(l1, 200, 0, L1_SIZE);
    ck_assert_uint_eq(rig_stats(l1).evicted[L1_PRESSURE], 500);
    ck_assert_uint_eq(rig_stats(l1).evicted[L1_SIZE], 300);
    for (uint32_t key = 0; key < 1000; key += 10)
        require(rig_peek(l1, key));
    l1_destroy(l1);
}
END_TEST

START_TEST(random_eviction_ignores_age)
{
    struct l1 *l1 = rig_new(BASE_POLICY_RANDOM, 4000, 0);
    rig_fill(l1, 0, 8000, 20);
    unsigned left[2] = {0};
    for (uint32_t key = 0; key < 4000; key++)
        left[key / 2000] += rig_peek(l1, key);
    /* Each survives with a chance of 1/e: 736 of 2000, give or take 22. */
    for (size_t half = 0; half < 2; half++)
        ck_assert_msg(left[half] > 550 && left[half] < 920, "%u are left", left[half]);
    l1_destroy(l1);
}
END_TEST

static enum l1_cause evict_odd(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)heat;
    uint32_t key = rig_key_of(item);
    if (key >= 1000)
        return L1_KEEP;
    ((unsigned *)arg)[key]++;
    return key % 2 ? L1_EXPIRED : L1_KEEP;
}

START_TEST(scan_shows_each_entry_once_through_resizes)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    rig_fill(l1, 0, 1000, 20);
    unsigned shown[1000] = {0}, steps = 0;
    uint64_t cursor = 0;
    size_t evicted = 0;
    do {
        evicted += l1_scan(l1, &cursor, 100, evict_odd, shown);
        if (++steps % 8 == 1)
            rig_fill(l1, 1000, 9000, 20);
        for (uint32_t key = 1000; steps % 8 == 5 && key < 9000; key++)
            rig_remove(l1, key);
        rig_settle(l1);
    } while (cursor);
    ck_assert_uint_gt(steps, 8);
    ck_assert_uint_eq(evicted, 500);
    for (uint32_t key = 0; key < 1000; key++)
        require(shown[key] == 1 && rig_peek(l1, key) == (key % 2 == 0));
    l1_destroy(l1);
}
END_TEST

static enum l1_cause note_heat(void *arg, const struct l1_item *item, unsigned heat)
{
    ((unsigned *)arg)[rig_key_of(item)] = heat;
    return L1_KEEP;
}

START_TEST(heat_rises_with_use)
{
    struct l1 *l1 = rig_new(_i, 0, 0);
    rig_fill(l1, 0, 4, 20);
    for (int i = 0; i < 40; i++)
        rig_get(l1, i ? 3 : 2);
    unsigned heat[4];
    l1_scan(l1, &(uint64_t){0}, SIZE_MAX, note_heat, heat);
    ck_assert(heat[1] < heat[2] && heat[2] < heat[3]);
    l1_destroy(l1);
}
END_TEST

START_TEST(new_cache_starts_with_no_hits)
{
    for (int round = 0; round < 2; round++) {
        struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
        rig_fill(l1, 0, 1, 20);
        rig_get(l1, 0);
        rig_peek(l1, 0);
        ck_assert_uint_eq(rig_stats(l1).hits, 1);
        l1_destroy(l1);
    }
}
END_TEST

/* Keys that differ in two bytes, wherever those are, must spread over buckets and tags. */
START_TEST(hash_spreads_similar_keys)
{
    struct l1_hasher hasher = {0}, other = {0};
    l1_hasher_init(&hasher);
    l1_hasher_init(&other);
    ck_assert_uint_ne(l1_hash(&hasher, "key", 3), l1_hash(&other, "key", 3));
    for (size_t place = 0; place < 64; place++) {
        unsigned counts[4][256] = {0};
        uint8_t key[64] = {0};
        for (unsigned i = 0; i < 4096; i++) {
            key[place] = i % 64;
            key[(place * 17 + 16 + place % 4 / 3) % 64] = (uint8_t)(i / 64);
            uint64_t hash = l1_hash(&hasher, key, sizeof key);
            for (size_t byte = 0; byte < 4; byte++)
                require(++counts[byte][(uint8_t)(hash >> (16 + 8 * byte))] < 64); /* of 16 */
        }
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l1 entries", &tests);
    tcase_add_loop_test(tests, hit_needs_the_stamp_the_time_and_the_room, 0, RIG_VECTORS);
    tcase_add_loop_test(tests, every_small_length_round_trips_within_its_buffers, 0,
                        2 * RIG_VECTORS);
    tcase_add_loop_test(tests, hit_leaves_nothing_of_other_entries_in_the_buffer, 0, RIG_VECTORS);
    tcase_add_loop_test(tests, key_that_differs_in_any_one_byte_is_another_key, 0, RIG_VECTORS);
    tcase_add_loop_test(tests, entry_with_extra_words_is_a_hit_only_from_the_floor_up, 0,
                        RIG_VECTORS);
    tcase_add_test(tests, floor_that_falls_during_a_read_revives_nothing);
    tcase_add_test(tests, no_stored_key_is_lacking_and_most_others_are);
    tcase_add_test(tests, largest_entry_is_stored_and_a_loan_outlasts_it);
    tcase_add_loop_test(tests, refused_put_changes_nothing, 0, RIG_POLICIES);
    tcase_add_loop_test(tests, entry_that_cannot_fit_takes_only_its_older_value, 0, RIG_POLICIES);
    tcase_add_loop_test(tests, limit_in_entries_is_exact, 0, RIG_POLICIES);
    tcase_add_loop_test(tests, shrinking_keeps_what_was_used, 0, 8);
    tcase_add_test(tests, changes_during_a_resize_are_kept);
    tcase_add_test(tests, random_eviction_ignores_age);
    tcase_add_test(tests, scan_shows_each_entry_once_through_resizes);
    tcase_add_test(tests, new_cache_starts_with_no_hits);
    tcase_add_test(tests, hash_spreads_similar_keys);
    tcase_add_loop_test(tests, heat_rises_with_use, 0, RIG_POLICIES);
    return suite;
}
