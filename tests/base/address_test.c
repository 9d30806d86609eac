/* Endpoints. */
#include <string.h>

#include "base/address.h"
#include "base/util.h"
#include "tests/support/support.h"

START_TEST(endpoints_are_checked)
{
    struct base_address address;
    assert_ok(base_parse_endpoint("tcp://[::1]:7480", &address));
    ck_assert(strcmp(address.host, "::1") == 0 && address.port == 7480);
    assert_ok(base_parse_endpoint("ipc:///run/bus", &address));
    ck_assert_str_eq(address.path, "/run/bus");
    const char *wrong[] = {"",           "a:1",         "tcp://a",   "tcp://a:",      "tcp://:1",
                           "tcp://a:0",  "tcp://a:1x",  "tcp://[:1", "tcp://a:65536", "tcp://::1:1",
                           "tcp://[]:1", "tcp://a;b:1", "ipc://",    "inproc://a"};
    for (size_t i = 0; i < BASE_COUNT(wrong); i++)
        ck_assert_msg(base_parse_endpoint(wrong[i], &address) == TIERCE_INVALID, "%s", wrong[i]);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("address", &tests);
    tcase_add_test(tests, endpoints_are_checked);
    return suite;
}
