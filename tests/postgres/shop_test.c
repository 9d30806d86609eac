/* Two hosts of examples/shop.c, with its own table and configuration. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/postgres/rig.h"

struct host {
    struct command shop;
    char port[8];
};

static struct host hosts[2];
static struct command bridge;

/* The whole response. */
static const char *get(const struct host *host, const char *id)
{
    char url[128];
    snprintf(url, sizeof url, "http://127.0.0.1:%s/products/%s", host->port, id);
    return command_run(NULL, (const char *[]){"curl", "-qsi", "--noproxy", "*", url, NULL})
        ->out.data;
}

static bool has_cached(const struct host *host, const char *id, const char *part)
{
    const char *response = get(host, id);
    return strstr(response, "X-Tier: l") && strstr(response, part);
}

static void assert_both_cache(const char *id, const char *part)
{
    assert_eventually(has_cached(&hosts[0], id, part));
    assert_eventually(has_cached(&hosts[1], id, part));
}

/* The lease is long, so that only an event can remove an entry. */
static void start_host(struct host *host)
{
    char script[512];
    snprintf(script, sizeof script,
             "s|/var/tmp/tierce-shop|%s|; s|\"tcp:[^\"]*\"|\"%s\", \"max_staleness\": \"1h\"|",
             support_directory(), rig.broker.endpoint);
    const char *config =
        command_run(NULL, (const char *[]){"sed", script, EXAMPLES "/shop.json", NULL})->out.data;
    snprintf(host->port, sizeof host->port, "%u", test_free_ports());
    command_start(&host->shop, NULL,
                  (const char *[]){SHOP_EXE, command_file("shop.json", config), "127.0.0.1",
                                   host->port, NULL});
}

static void start_all(void)
{
    assert_exit(pg_psql("\\i '" EXAMPLES "/shop.sql'"), 0);
    assert_exit(pg_set_up("--table=products", "--column=id", "--topic=product:changed"), 0);
    pg_start_bridge(&bridge, NULL);
    start_host(&hosts[0]);
    start_host(&hosts[1]);
    assert_both_cache("1", "{\"id\":1,\"name\":\"kettle\",\"price\":30}");
}

static void stop_all(void)
{
    pg_terminate(&hosts[0].shop);
    pg_terminate(&hosts[1].shop);
    pg_terminate(&bridge);
}

START_TEST(what_is_typed_in_psql_shows_on_both_hosts)
{
    start_all();
    assert_both_cache("2", "teapot");
    assert_exit(pg_psql("UPDATE products SET price = 25 WHERE id = 1;"), 0);
    assert_both_cache("1", "\"price\":25");
    ck_assert(has_cached(&hosts[0], "2", "teapot") && has_cached(&hosts[1], "2", "teapot"));

    assert_both_cache("9007199254740993", "404 Not Found");
    assert_exit(pg_psql("UPDATE products SET id = 9007199254740993 WHERE id = 2;"), 0);
    assert_both_cache("9007199254740993", "teapot");
    assert_both_cache("2", "404 Not Found");

    assert_exit(pg_psql("TRUNCATE products;"), 0);
    assert_both_cache("1", "404 Not Found");
    assert_contains(get(&hosts[0], "01"), "400 Bad Request");
    stop_all();
}
END_TEST

START_TEST(a_host_outlasts_its_database)
{
    start_all();
    pg_stop(SIGINT);
    ck_assert(has_cached(&hosts[0], "1", "kettle"));
    assert_contains(get(&hosts[0], "3"), "503 Service Unavailable");
    pg_start();
    assert_contains(get(&hosts[0], "3"), "cup");
    assert_contains(get(&hosts[1], "3"), "cup");
    stop_all();
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = pg_suite("shop", &tests);
    tcase_add_test(tests, what_is_typed_in_psql_shows_on_both_hosts);
    tcase_add_test(tests, a_host_outlasts_its_database);
    return suite;
}
