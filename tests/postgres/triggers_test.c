/* The SQL that the bridge prints. */
#include "base/util.h"
#include "tests/postgres/rig.h"

#define ITEMS "--table", "items", "--topic", "t", "--column", "id"

static const char items_sql[] = "CREATE TABLE items (id bigint PRIMARY KEY, secret text)";

/* What the triggers have written since the last call, as "TOPIC JSON" lines. */
static const char *take_outbox(void)
{
    return pg_sql("WITH taken AS (DELETE FROM tierce.outbox RETURNING *)"
                  "SELECT string_agg(topic || ' ' || event || E'\\n', '' ORDER BY id) FROM taken");
}

START_TEST(each_kind_of_change_gives_its_keys_and_no_other_column)
{
    pg_sql(items_sql);
    assert_exit(pg_set_up(ITEMS), 0);
    pg_sql("INSERT INTO items VALUES (9007199254740993, 'hidden'), (2, 'hidden')");
    ck_assert_str_eq(take_outbox(), "t {\"id\" : 9007199254740993}\nt {\"id\" : 2}\n");
    pg_sql("UPDATE items SET secret = 'other' WHERE id = 2");
    ck_assert_str_eq(take_outbox(), "t {\"id\" : 2}\n");
    pg_sql("UPDATE items SET id = -9223372036854775807 WHERE id = 2");
    ck_assert_str_eq(take_outbox(), "t {\"id\" : 2}\nt {\"id\" : -9223372036854775807}\n");
    pg_sql("DELETE FROM items WHERE id > 0");
    ck_assert_str_eq(take_outbox(), "t {\"id\" : 9007199254740993}\n");
    pg_sql("BEGIN; DELETE FROM items; ROLLBACK");
    ck_assert_str_eq(take_outbox(), "");
    pg_sql("TRUNCATE items");
    ck_assert_str_eq(take_outbox(), "t {}\n");
}
END_TEST

START_TEST(a_second_run_replaces_the_triggers_of_its_topic_alone)
{
    pg_sql(items_sql);
    assert_exit(pg_set_up(ITEMS), 0);
    pg_sql("INSERT INTO items VALUES (1, 'a')");
    assert_exit(pg_set_up(ITEMS), 0);
    assert_exit(pg_set_up("--table", "items", "--topic", "u", "--column", "id"), 0);
    assert_exit(pg_set_up("--table", "public.items", "--topic", "t", "--column", "secret"), 0);
    pg_sql("INSERT INTO items VALUES (2, 'b')");
    ck_assert_str_eq(take_outbox(), "t {\"id\" : 1}\nt {\"secret\" : \"b\"}\nu {\"id\" : 2}\n");
}
END_TEST

START_TEST(names_and_topics_stay_text)
{
    pg_sql("CREATE SCHEMA \"My shop\";"
           "CREATE TABLE \"My shop\".\"a.\"\"b;$setup$\" (\"select\" int, \"it's \\ $trigger$ é\" "
           "text)");
    assert_exit(pg_set_up("--table", "My shop.a.\"b;$setup$", "--topic", "'); \\q :x %s",
                          "--column", "select", "--column", "it's \\ $trigger$ é"),
                0);
    pg_sql("INSERT INTO \"My shop\".\"a.\"\"b;$setup$\" VALUES (1, '\"')");
    ck_assert_str_eq(take_outbox(),
                     "'); \\q :x %s {\"select\" : 1, \"it's \\\\ $trigger$ é\" : \"\\\"\"}\n");
}
END_TEST

START_TEST(a_wrong_table_or_column_is_refused_and_changes_nothing)
{
    pg_sql(items_sql);
    assert_contains(assert_exit(pg_set_up(ITEMS, "--column", "sekret"), 3)->err.data, "sekret");
    ck_assert(pg_true("to_regclass('tierce.outbox') IS NULL"));
    const char *const wrong[][2] = {{"--column=id", "twice"},
                                    {"--column=", "1 to 63 bytes"},
                                    {"--topic=a\nb", "control characters"},
                                    {"--table=other", "one --table"}};
    for (size_t i = 0; i < BASE_COUNT(wrong); i++) {
        const struct command *refusal =
            run_tierce("bridge", "postgres", "--print-sql", ITEMS, wrong[i][0]);
        assert_contains(assert_exit(refusal, 2)->err.data, wrong[i][1]);
    }
    assert_contains(assert_exit(run_tierce("bridge", "postgres", ITEMS), 2)->err.data,
                    "--print-sql");
}
END_TEST

START_TEST(a_writer_needs_no_rights_on_the_outbox_and_gains_none)
{
    pg_sql(items_sql);
    assert_exit(pg_set_up(ITEMS), 0);
    pg_sql("CREATE ROLE writer; GRANT ALL ON items TO writer; GRANT ALL ON SCHEMA public TO writer;"
           "SET ROLE writer; SET search_path = public, pg_catalog;"
           "CREATE FUNCTION json_build_object(text, bigint) RETURNS json RETURN '[]'::json;"
           "INSERT INTO items VALUES (1); RESET ROLE");
    ck_assert_str_eq(take_outbox(), "t {\"id\" : 1}\n");
    ck_assert(pg_true("NOT has_table_privilege('writer', 'tierce.outbox', 'SELECT, INSERT')"));
    ck_assert(pg_true("NOT bool_or(has_function_privilege('writer', oid, 'EXECUTE')) "
                      "FROM pg_proc WHERE prosecdef"));
}
END_TEST

START_TEST(a_write_to_a_partition_is_published)
{
    pg_sql("CREATE TABLE items (id int) PARTITION BY RANGE (id)");
    assert_exit(pg_set_up(ITEMS), 0);
    pg_sql("CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);"
           "CREATE TABLE high PARTITION OF items DEFAULT;"
           "INSERT INTO low VALUES (1); UPDATE items SET id = 11");
    ck_assert_str_eq(take_outbox(), "t {\"id\" : 1}\nt {\"id\" : 1}\nt {\"id\" : 11}\n");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = pg_suite("triggers", &tests);
    tcase_add_test(tests, each_kind_of_change_gives_its_keys_and_no_other_column);
    tcase_add_test(tests, a_second_run_replaces_the_triggers_of_its_topic_alone);
    tcase_add_test(tests, names_and_topics_stay_text);
    tcase_add_test(tests, a_wrong_table_or_column_is_refused_and_changes_nothing);
    tcase_add_test(tests, a_writer_needs_no_rights_on_the_outbox_and_gains_none);
    tcase_add_test(tests, a_write_to_a_partition_is_published);
    return suite;
}
