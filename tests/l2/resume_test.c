/* Files that earlier processes left behind, sound or damaged. */
#include <fcntl.h>
#include <lmdb.h>
#include <string.h>
#include <unistd.h>

#include "base/lmdb_verify.h"
#include "tests/l2/rig.h"

enum {
    PAGE = 4096,
    FILE_SIZE = 128 * PAGE,
    KEYS = 400
};

static char image[FILE_SIZE], older[FILE_SIZE];
static uint64_t versions[KEYS];

static void save(const struct rig *rig, char *bytes)
{
    int fd = open(rig->data_path, O_RDONLY);
    require(fd >= 0 && read(fd, bytes, FILE_SIZE) == FILE_SIZE && close(fd) == 0);
}

static void overwrite(const char *path, const void *bytes, size_t size, size_t offset)
{
    int fd = open(path, O_WRONLY);
    require(fd >= 0 && pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size && close(fd) == 0);
}

static void churn(const struct rig *rig, int changes)
{
    static uint64_t version;
    for (int i = 0; i < changes; i++) {
        uint64_t key = rig_random(KEYS);
        versions[key] = rig_random(5) ? ++version : 0;
        if (versions[key]) {
            rig_put(rig, rig_id(1, key), version, key % 16 ? 100 : rig_random_size(20000));
        } else {
            rig_lock(rig);
            require(l2_delete(rig->l2, rig_id(1, key), UINT64_MAX) == TIERCE_OK);
            rig_commit(rig);
        }
    }
}

static void require_nothing_wrong(const struct rig *rig)
{
    for (uint64_t key = 0; key < KEYS; key++) {
        uint64_t found = rig_version(rig, rig_id(1, key));
        require(found == 0 || found == versions[key]);
    }
}

START_TEST(records_outlast_a_restart_sealed_or_not)
{
    struct rig rig = rig_create(FILE_SIZE);
    churn(&rig, 2000);
    struct l2_stats before = rig_stats(&rig);
    rig_close(&rig, _i);
    ck_assert_int_eq(truncate(rig.lock_path, 100), 0);
    assert_ok(rig_open(&rig, L2_RESUME));
    ck_assert_uint_eq(rig_count(&rig, 1, 0, KEYS), before.entries);
    ck_assert_uint_eq(rig_stats(&rig).bytes, before.bytes);
    require_nothing_wrong(&rig);
    rig_close(&rig, false);
}
END_TEST

START_TEST(sealed_file_written_at_once_is_refused)
{
    struct rig rig = rig_create(FILE_SIZE);
    for (int i = 0; i < 20; i++) {
        rig_close(&rig, true);
        overwrite(rig.data_path, "x", 1, FILE_SIZE - 1);
        ck_assert_int_eq(rig_open(&rig, L2_RESUME), TIERCE_INVALID);
        assert_ok(rig_open(&rig, L2_CREATE));
    }
    rig_close(&rig, false);
}
END_TEST

START_TEST(short_or_missing_file_is_refused)
{
    struct rig rig = rig_create(FILE_SIZE);
    churn(&rig, 500);
    rig_close(&rig, _i);
    for (off_t size = FILE_SIZE / 2; size > 0; size /= 8) {
        uint64_t txn_id;
        ck_assert_int_eq(truncate(rig.data_path, size / 8), 0);
        ck_assert_int_eq(rig_open(&rig, L2_RESUME), TIERCE_INVALID);
        ck_assert_int_eq(base_lmdb_verify(rig.data_path, &txn_id), TIERCE_INVALID);
    }
    ck_assert_int_eq(unlink(rig.data_path), 0);
    ck_assert_int_eq(rig_open(&rig, L2_RESUME), TIERCE_INVALID);
}
END_TEST

START_TEST(file_that_went_back_a_transaction_is_refused)
{
    struct rig rig = rig_create(FILE_SIZE);
    rig_put(&rig, rig_id(1, 0), 1, 100);
    save(&rig, older);
    rig_put(&rig, rig_id(1, 0), 2, 100);
    rig_close(&rig, false);
    overwrite(rig.data_path, older, FILE_SIZE, 0);
    ck_assert_int_eq(rig_open(&rig, L2_RESUME), TIERCE_INVALID);
}
END_TEST

START_TEST(no_older_copy_of_a_page_brings_a_value_back)
{
    struct rig rig = rig_create(FILE_SIZE);
    for (uint64_t version = 1; version <= 40; version++) {
        rig_put(&rig, rig_id(1, 0), versions[0] = version, 100);
        if (version == 20)
            save(&rig, older);
    }
    rig_close(&rig, false);
    save(&rig, image);
    for (size_t at = 0; at < 16 * (size_t)PAGE; at += PAGE) {
        overwrite(rig.data_path, older + at, PAGE, at);
        if (rig_open(&rig, L2_RESUME) == TIERCE_OK) {
            require_nothing_wrong(&rig);
            rig_close(&rig, false);
        }
        overwrite(rig.data_path, image + at, PAGE, at);
    }
}
END_TEST

START_TEST(damaged_value_is_not_found_even_after_its_terms_change)
{
    struct rig rig = rig_create(FILE_SIZE);
    uint64_t id = rig_id(1, 0);
    rig_put(&rig, id, 1, _i ? 20000 : 100);
    rig_close(&rig, false);
    save(&rig, image);
    const char *value = memmem(image, FILE_SIZE, "vvvvvvvv", 8);
    ck_assert_ptr_nonnull(value);
    overwrite(rig.data_path, "x", 1, (size_t)(value - image));

    assert_ok(rig_open(&rig, L2_RESUME));
    rig_lock(&rig);
    l2_set_terms(rig.l2, id, &(struct l2_terms){.position = 1, .expires_ms = BASE_NEVER});
    rig_commit(&rig);
    ck_assert_uint_eq(rig_version(&rig, id), 0);
    ck_assert_uint_gt(rig_stats(&rig).damaged_records, 0);
    rig_close(&rig, false);
}
END_TEST

static void scribble(char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)rig_random(256);
}

static void damage(const struct rig *rig)
{
    save(rig, image);
    size_t at = rig_random(rig_random(8) ? FILE_SIZE / PAGE : 2) * PAGE;
    char *page = image + at;
    size_t shared_size = l2_shared_size(FILE_SIZE);
    switch (rig_random(8)) {
    case 0:
        scribble(page, PAGE);
        break;
    case 1:
        memset(page, 0, PAGE);
        break;
    case 2:
        memcpy(page, older + at, PAGE);
        break;
    case 3:
        scribble(page + rig_random(PAGE - 16), 16);
        break;
    case 4:
        scribble((char *)rig->shared + rig_random(shared_size / 8) * rig_random(8), 64);
        break;
    default: /* A page's structure is thickest at its two ends. */
        page += rig_random(2) ? rig_random(160) : PAGE - 1 - rig_random(256);
        *page = (char)(*page ^ 1 << rig_random(8));
    }
    overwrite(rig->data_path, image + at, PAGE, at);
}

START_TEST(random_damage_never_crashes_or_gives_a_wrong_record)
{
    struct rig rig = rig_create(FILE_SIZE);
    int kept = 0;
    int trials = 600;
    churn(&rig, 600);
    for (int trial = 0; trial < trials; trial++) {
        save(&rig, older);
        churn(&rig, 30);
        rig_close(&rig, false);
        damage(&rig);
        tierce_status status = rig_open(&rig, L2_RESUME);
        if (status == TIERCE_OK) {
            kept++;
        } else {
            require(status == TIERCE_INVALID && rig_open(&rig, L2_CREATE) == TIERCE_OK);
            churn(&rig, 600);
        }
        require_nothing_wrong(&rig);
    }
    ck_assert(kept > trials / 10 && kept < trials * 9 / 10);
    rig_close(&rig, false);
}
END_TEST

START_TEST(garbage_in_shared_memory_is_refused)
{
    struct rig rig = rig_create(FILE_SIZE);
    rig_close(&rig, _i);
    scribble(rig.shared, l2_shared_size(FILE_SIZE));
    ck_assert_int_eq(rig_open(&rig, L2_RESUME), TIERCE_INVALID);
}
END_TEST

static void change_named(MDB_txn *txn, const char *name, unsigned flags)
{
    MDB_dbi dbi;
    size_t number = rig_random(500);
    MDB_val key = {sizeof number, &number};
    MDB_val data = {rig_random_size(20000), image};
    require(mdb_dbi_open(txn, name, MDB_CREATE | flags, &dbi) == 0);
    if (rig_random(3))
        require(mdb_put(txn, dbi, &key, &data, 0) == 0);
    else
        mdb_del(txn, dbi, &key, NULL);
}

START_TEST(verifier_walks_named_databases)
{
    struct rig rig = rig_create(FILE_SIZE);
    rig_close(&rig, false);
    ck_assert_int_eq(unlink(rig.data_path), 0);
    MDB_env *env;
    require(!mdb_env_create(&env) && !mdb_env_set_maxdbs(env, 2) &&
            !mdb_env_set_mapsize(env, 64 * MIB) &&
            !mdb_env_open(env, rig.directory, MDB_NOSYNC, 0600));
    uint64_t txn_id;
    for (uint64_t commits = 0; commits < 200; commits++) {
        require(base_lmdb_verify(rig.data_path, &txn_id) == TIERCE_OK && txn_id == commits);
        MDB_txn *txn;
        require(mdb_txn_begin(env, NULL, 0, &txn) == 0);
        for (int i = 0; i < 10; i++) {
            change_named(txn, "bytes", 0);
            change_named(txn, "integers", MDB_INTEGERKEY);
        }
        require(mdb_txn_commit(txn) == 0);
    }
    mdb_env_close(env);
    overwrite(rig.data_path, older, 8 * (size_t)PAGE, 100 * (size_t)PAGE);
    ck_assert_int_eq(base_lmdb_verify(rig.data_path, &txn_id), TIERCE_INVALID);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l2 resume", &tests);
    tcase_add_loop_test(tests, records_outlast_a_restart_sealed_or_not, 0, 2);
    tcase_add_test(tests, sealed_file_written_at_once_is_refused);
    tcase_add_loop_test(tests, short_or_missing_file_is_refused, 0, 2);
    tcase_add_test(tests, file_that_went_back_a_transaction_is_refused);
    tcase_add_test(tests, no_older_copy_of_a_page_brings_a_value_back);
    tcase_add_loop_test(tests, damaged_value_is_not_found_even_after_its_terms_change, 0, 2);
    tcase_add_test(tests, random_damage_never_crashes_or_gives_a_wrong_record);
    tcase_add_loop_test(tests, garbage_in_shared_memory_is_refused, 0, 2);
    tcase_add_test(tests, verifier_walks_named_databases);
    return suite;
}
