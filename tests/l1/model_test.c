/* Seeded random operations, compared with a plain array. */
#include <string.h>

#include "tests/l1/rig.h"

enum {
    KEYS = 6000
};

struct model {
    struct l1 *l1;
    uint64_t seed, max_entries, max_bytes;
    uint32_t versions[KEYS]; /* the latest, or zero if the key was removed */
    bool shown[KEYS];
    uint64_t added;   /* new keys */
    size_t base_size; /* drifts, so that the heap has to follow */
};

static enum l1_cause note(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)heat;
    struct model *model = arg;
    uint32_t key = rig_key_of(item);
    require(!model->shown[key] && rig_version_of(item) == model->versions[key]);
    model->shown[key] = true;
    return L1_KEEP;
}

static void compare_all(struct model *model)
{
    uint64_t cursor = 0, count = 0;
    memset(model->shown, 0, sizeof model->shown);
    do
        l1_scan(model->l1, &cursor, 500, note, model);
    while (cursor);
    for (uint32_t key = 0; key < KEYS; key++) {
        require(model->shown[key] == (rig_peek(model->l1, key) != 0));
        count += model->shown[key];
    }
    require(count == rig_stats(model->l1).entries);
}

static void put(struct model *model, uint32_t key, uint32_t version)
{
    uint32_t draw = rig_random(&model->seed);
    size_t size = draw % 50 ? model->base_size + draw % 24 : 8 + draw % 5000;
    bool is_new = !rig_peek(model->l1, key);
    struct l1_stats before = rig_stats(model->l1);
    require(rig_put(model->l1, key, version, size) == TIERCE_OK);
    require(rig_peek(model->l1, key) == version);
    model->versions[key] = version;
    model->added += is_new;

    /* Nothing goes while there is room. */
    if ((!model->max_entries || before.entries + is_new <= model->max_entries) &&
        (!model->max_bytes || before.bytes + size + 500 <= model->max_bytes))
        require(rig_stats(model->l1).entries == before.entries + is_new);
}

static void upset(struct model *model)
{
    uint32_t draw = rig_random(&model->seed);
    compare_all(model);
    model->base_size = 8 + rig_random(&model->seed) % 900;
    if (draw % 8 == 0) {
        l1_clear(model->l1, L1_INVALIDATED);
        memset(model->versions, 0, sizeof model->versions);
    } else if (draw % 8 == 1) {
        l1_shrink(model->l1, draw / 8 % 300, L1_PRESSURE);
        require(rig_stats(model->l1).entries <= draw / 8 % 300);
    } else if (draw % 8 < 5) {
        model->max_entries = draw / 8 % 2 ? 0 : 1 + (draw / 64 % KEYS >> draw % 11);
        model->max_bytes = draw / 16 % 2 ? 0 : 6000 + draw / 64 % (2 * RIG_MIB);
        l1_set_limits(model->l1, model->max_entries, model->max_bytes, L1_PRESSURE);
    }
}

static void step(struct model *model, uint32_t number)
{
    uint32_t choice = rig_random(&model->seed) % 100;
    uint32_t key = rig_random(&model->seed) % KEYS >> rig_random(&model->seed) % 3 * 3;
    if (number % 3000 == 0) {
        upset(model);
    } else if (choice < 50) {
        put(model, key, number);
    } else if (choice < 88) {
        uint32_t version = rig_get(model->l1, key);
        require(!version || version == model->versions[key]);
    } else if (choice < 98) {
        bool present = rig_peek(model->l1, key);
        require(rig_remove(model->l1, key) == present);
        model->versions[key] = 0;
    } else {
        l1_maintain(model->l1);
    }

    struct l1_stats stats = rig_stats(model->l1);
    uint64_t gone = 0;
    for (size_t cause = 0; cause < L1_CAUSES; cause++)
        gone += stats.evicted[cause];
    require(stats.entries == model->added - gone);
    require(!model->max_entries || stats.entries <= model->max_entries);
    require(!model->max_bytes || stats.bytes <= model->max_bytes);
    require(stats.entries || !stats.bytes);
}

START_TEST(random_operations_agree_with_an_array)
{
    rig_vectors = _i / RIG_POLICIES;
    static struct model model;
    model = (struct model){rig_new(_i % RIG_POLICIES, 0, 0), .seed = (uint64_t)_i, .base_size = 8};
    for (uint32_t number = 1; number <= (support_sanitized ? 30000 : 300000); number++)
        step(&model, number);
    compare_all(&model);
    l1_destroy(model.l1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l1 model", &tests);
    tcase_add_loop_test(tests, random_operations_agree_with_an_array, 0,
                        RIG_VECTORS * RIG_POLICIES);
    return suite;
}
