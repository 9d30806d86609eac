/* The policies on real traces, against the misses in the traces' reference.tsv. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "l1/lane.h"
#include "tests/l1/rig.h"
#include "tests/support/command.h"

/* The columns after the trace's name. */
enum {
    REQUESTS,
    CAPACITY = 2,
    LRU,
    FIFO,
    LFU,
    ARC,
    S3FIFO = 8,
    CAFFEINE = 13,
    COLUMNS,

    MAX_ROWS = 64
};

static struct row {
    char trace[32];
    uint64_t columns[COLUMNS];
    uint32_t *keys;
} rows[MAX_ROWS];
static size_t row_count;
static char folder[PATH_MAX];

static FILE *open_reference(void)
{
    const char *given = getenv("TIERCE_TRACES");
    snprintf(folder, sizeof folder, given ? "%s" : "%s/../shared/traces",
             given ? given : command_source_root);
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/reference.tsv", folder);
    return fopen(path, "re");
}

static uint32_t *read_trace(const struct row *row)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.txt.zst", folder, row->trace);
    char *text =
        assert_exit(command_run(NULL, (const char *[]){"zstd", "-dc", path, NULL}), 0)->out.data;
    uint32_t *keys = calloc(row->columns[REQUESTS], sizeof *keys);
    for (size_t i = 0; i < row->columns[REQUESTS]; i++, text++)
        for (; *text >= '0'; text++)
            keys[i] = keys[i] * 10 + (uint32_t)(*text - '0');
    return keys;
}

static void read_rows(void)
{
    FILE *file = open_reference();
    char line[512];
    require(fgets(line, sizeof line, file));
    while (row_count < MAX_ROWS && fgets(line, sizeof line, file)) {
        struct row *row = &rows[row_count];
        char *rest = line + strcspn(line, "\t");
        snprintf(row->trace, sizeof row->trace, "%.*s", (int)(rest - line), line);
        for (size_t i = 0; i < COLUMNS; i++)
            row->columns[i] = strtoull(rest, &rest, 10);
        if (support_sanitized && row->columns[REQUESTS] > 50000)
            continue;
        bool same = row_count++ && strcmp(row[-1].trace, row->trace) == 0;
        row->keys = same ? row[-1].keys : read_trace(row);
    }
    fclose(file);
    ck_assert_uint_gt(row_count, 0);
}

/* Destroys the cache. */
static uint64_t misses_of(struct l1 *l1, const struct row *row)
{
    uint64_t misses = 0;
    char nothing[1];
    tierce_value value = {.data = nothing, .capacity = sizeof nothing};
    for (size_t i = 0; i < row->columns[REQUESTS]; i++) {
        struct l1_item item = {&row->keys[i], NULL, sizeof *row->keys, .expires_ms = BASE_NEVER};
        if (l1_hit(l1, item.key, item.key_size, 0, &value) != L1_HIT)
            misses += l1_put(l1, &item, NULL, NULL) == TIERCE_OK;
    }
    l1_destroy(l1);
    return misses;
}

START_TEST(exact_policies_give_the_reference_counts)
{
    static const int columns[] = {[BASE_POLICY_LRU] = LRU,
                                  [BASE_POLICY_FIFO] = FIFO,
                                  [BASE_POLICY_LFU] = LFU,
                                  [BASE_POLICY_ARC] = ARC};
    read_rows();
    for (const struct row *row = rows; row < rows + row_count; row++)
        for (int policy = 0; policy < RIG_POLICIES; policy++)
            if (columns[policy])
                ck_assert_uint_eq(misses_of(rig_new(policy, row->columns[CAPACITY], 0), row),
                                  row->columns[columns[policy]]);
}
END_TEST

static uint64_t bytes_of_one_entry(void)
{
    struct l1 *l1 = rig_new(BASE_POLICY_ADAPTIVE, 0, 0);
    assert_ok(l1_put(l1, &(struct l1_item){"four", NULL, 4}, NULL, NULL));
    uint64_t bytes = rig_stats(l1).bytes;
    l1_destroy(l1);
    return bytes;
}

/* Under a limit in entries, under one in bytes, and in several lanes. */
START_TEST(adaptive_beats_the_other_policies)
{
    read_rows();
    double lru = 0, s3fifo = 0, caffeine = 0, count = (double)row_count;
    for (const struct row *row = rows; row < rows + row_count; row++) {
        uint64_t capacity = row->columns[CAPACITY];
        struct l1 *l1 = _i == 1 ? rig_new(BASE_POLICY_ADAPTIVE, 0, capacity * bytes_of_one_entry())
                                : rig_new(BASE_POLICY_ADAPTIVE, capacity, 0);
        l1->crowded = _i == 2;
        double misses = (double)misses_of(l1, row);
        lru += (1 - misses / (double)row->columns[LRU]) / count;
        s3fifo += (1 - misses / (double)row->columns[S3FIFO]) / count;
        caffeine += (1 - misses / (double)row->columns[CAFFEINE]) / count;
    }
    printf("Fewer misses than LRU: %.1f%%, S3-FIFO: %.1f%%, Caffeine: %.1f%%\n", 100 * lru,
           100 * s3fifo, 100 * caffeine);
    fflush(stdout);
    ck_assert(lru >= 0.13 && s3fifo >= 0.05 && caffeine >= 0.05);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l1 traces", &tests);
    FILE *reference = open_reference();
    if (!reference) {
        printf("Skipped: there are no traces in %s. Set TIERCE_TRACES.\n", folder);
        return suite;
    }
    fclose(reference);
    tcase_add_test(tests, exact_policies_give_the_reference_counts);
    if (!support_sanitized) /* The averages are over every trace. */
        tcase_add_loop_test(tests, adaptive_beats_the_other_policies, 0, 3);
    return suite;
}
