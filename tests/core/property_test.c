/* Random operations from two members of a host, compared with a plain map. Where nothing is evicted
 * the two must agree exactly; in a small cache a miss is allowed too. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/rig.h"

enum {
    KEYS = 300,
    TAGS = 8,
    STEPS = 40000,
    LONGEST_VALUE = 6000
};

static const char *const tag_names[TAGS] = {"a", "b", "c", "d", "e", "f", "g", "h"};
static const char *const policies[] = {"adaptive", "lru", "lfu", "fifo", "random", "arc"};

static struct row {
    bool present;
    int version, tag; /* TAGS for none */
    uint64_t expires_ms;
} map[KEYS];

static unsigned seed;

static int draw(int bound)
{
    return rand_r(&seed) % bound;
}

static size_t value_of(int version, char *bytes)
{
    size_t size = version % 16 ? (size_t)version % 90 : (size_t)version % LONGEST_VALUE;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(version >> i % 3 * 8);
    return size;
}

static struct row new_row(int version, uint64_t *ttl_ms)
{
    *ttl_ms = draw(2) ? 1 + (uint64_t)draw(2000) : TIERCE_FOREVER;
    return (struct row){true, version, draw(TAGS + 1),
                        *ttl_ms == TIERCE_FOREVER ? BASE_NEVER : base_now_ms() + *ttl_ms};
}

static tierce_status load(void *version, const void *key, size_t key_size, tierce_reply *reply)
{
    int index;
    memcpy(&index, key, key_size);
    uint64_t ttl_ms;
    struct row *row = &map[index];
    *row = new_row(*(int *)version, &ttl_ms);
    tierce_reply_ttl(reply, ttl_ms);
    if (row->tag < TAGS)
        tierce_reply_tag(reply, tag_names[row->tag]);
    char bytes[LONGEST_VALUE];
    return tierce_reply_value(reply, bytes, value_of(row->version, bytes));
}

static void put(struct rig *rig, int key, int version)
{
    tierce_put_options options = {0};
    map[key] = new_row(version, &options.ttl_ms);
    options.tags = &tag_names[map[key].tag];
    options.tag_count = map[key].tag < TAGS;
    char bytes[LONGEST_VALUE];
    assert_ok(tierce_put(rig->cache, &key, sizeof key, bytes, value_of(version, bytes), &options));
}

static void get(struct rig *rig, int key, int step, bool exact)
{
    bool cached = map[key].present && base_now_ms() < map[key].expires_ms;
    tierce_get_options options = {.load = load, .arg = &step, .peek = draw(2)};
    tierce_status status = tierce_get_with(rig->cache, &key, sizeof key, &options, &rig->value);
    bool hit = status == TIERCE_OK && rig->value.tier != TIERCE_TIER_ORIGIN;
    char bytes[LONGEST_VALUE];
    size_t size = value_of(map[key].version, bytes);
    bool right = status == TIERCE_OK
                     ? rig->value.size == size && memcmp(rig->value.data, bytes, size) == 0
                     : status == TIERCE_NOT_FOUND && options.peek;
    if (!right || (hit && !cached) || (exact && cached && !hit))
        ck_abort_msg("step %d, key %d: status %d from tier %d, and the map %s it", step, key,
                     status, rig->value.tier, cached ? "has" : "lacks");
}

static void invalidate_tag(struct rig *rig, int tag)
{
    assert_ok(tierce_invalidate_tag(rig->cache, tag_names[tag]));
    for (int key = 0; key < KEYS; key++)
        map[key].present &= map[key].tag != tag;
}

static void run(struct rig **rigs, int count, bool exact)
{
    for (int step = 0; step < STEPS; step++) {
        struct rig *rig = rigs[draw(count)];
        int key = draw(KEYS), what = draw(1000);
        if (what < 700) {
            get(rig, key, step, exact);
        } else if (what < 850) {
            put(rig, key, step);
        } else if (what < 940) {
            assert_ok((what % 2 ? tierce_invalidate : tierce_expire)(rig->cache, &key, sizeof key));
            map[key].present = false;
        } else if (what < 950) {
            invalidate_tag(rig, key % TAGS);
        } else if (what < 999) {
            support_advance_ms((uint64_t)key % 50);
        } else {
            assert_ok(tierce_clear(rig->cache));
            memset(map, 0, sizeof map);
        }
    }
    for (int i = 0; i < count; i++)
        rig_close(rigs[i]);
}

START_TEST(one_process_agrees_with_a_map)
{
    seed = (unsigned)_i;
    struct rig *rig = rig_open_document(
        "{'memory': {'watch': false}, 'caches': {'c': {'policy': '%s', 'max_entries': %d}}}",
        policies[_i / 2], _i % 2 ? KEYS / 4 : KEYS);
    run(&rig, 1, _i % 2 == 0);
}
END_TEST

START_TEST(two_members_of_a_host_agree_with_a_map)
{
    seed = (unsigned)_i + 100;
    struct rig *rigs[2];
    rigs[0] = rig_open_document(
        "{'memory': {'watch': false}, 'l2': {'path': '%s'}, 'caches': {'c': {'max_entries': %d}}}",
        support_directory(), _i ? KEYS / 4 : KEYS);
    rigs[1] = rig_open_sibling(rigs[0]);
    run(rigs, 2, true);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("property", &tests);
    tcase_add_checked_fixture(tests, support_freeze_clock, NULL);
    tcase_add_loop_test(tests, one_process_agrees_with_a_map, 0, 12);
    tcase_add_loop_test(tests, two_members_of_a_host_agree_with_a_map, 0, 2);
    return suite;
}
