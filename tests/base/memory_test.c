/* Reading the memory in use, from files laid out as the kernel's are. */
#include "tests/support/fixture.h"

static void set_up(void)
{
    base_memory_root = support_directory();
    fixture_machine(1000, 400);
}

static void write_in(const char *directory, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "sys/fs/cgroup/%s/%s", directory, name);
    fixture_write(path, "%s\n", text);
}

/* Each has 300 bytes of page cache. */
static void v1(const char *directory, const char *limit, const char *usage)
{
    write_in(directory, "memory.limit_in_bytes", limit);
    write_in(directory, "memory.usage_in_bytes", usage);
    write_in(directory, "memory.stat",
             "cache 1\ninactive_file 2\nactive_file 3\ntotal_shmem 50\n"
             "total_inactive_file 200\ntotal_active_file 100");
}

static void v2(const char *directory, const char *limit, const char *usage)
{
    write_in(directory, "memory.max", limit);
    write_in(directory, "memory.high", "max");
    write_in(directory, "memory.current", usage);
    write_in(directory, "memory.stat", "file 350\nshmem 50\ninactive_file 200\nactive_file 100");
}

static void assert_reads(uint64_t used_bytes, uint64_t limit_bytes)
{
    struct base_memory memory;
    ck_assert(base_memory_read(&memory));
    ck_assert_uint_eq(memory.used_bytes, used_bytes);
    ck_assert_uint_eq(memory.limit_bytes, limit_bytes);
}

static void assert_reads_the_machine(void)
{
    assert_reads(400 << 20, 1000 << 20);
}

START_TEST(without_a_limit_it_reads_the_machine)
{
    assert_reads_the_machine();
    fixture_write("proc/self/cgroup", "0::/shop\n");
    v2("shop", "max", "900");
    assert_reads_the_machine();
    fixture_write("proc/self/cgroup", "4:memory:/shop\n0::/\n");
    v1("memory/shop", "9223372036854771712", "900");
    assert_reads_the_machine();
}
END_TEST

START_TEST(version_1_is_read_without_its_page_cache)
{
    fixture_write("proc/self/cgroup", "5:pids:/other\n4:%s:/shop\n0::/other\n",
                  _i ? "cpu,memory" : "memory");
    v1("memory/shop", "1000", "900");
    v2("other", "1000", "1000");
    assert_reads(600, 1000);
}
END_TEST

START_TEST(version_2_is_read_against_the_lower_of_its_limits)
{
    fixture_write("proc/self/cgroup", "0::/shop\n");
    v2("shop", "1000", "900");
    assert_reads(600, 1000);
    write_in("shop", "memory.high", "800");
    assert_reads(600, 800);
}
END_TEST

START_TEST(the_tightest_limit_up_the_hierarchy_counts)
{
    fixture_write("proc/self/cgroup", "0::/pod/shop/worker\n");
    v2("pod/shop/worker", "max", "400");
    v2("pod/shop", "1000", "800");
    v2("pod", "10000", "1300");
    assert_reads(500, 1000);
    v2("pod", "10000", "9300");
    assert_reads(9000, 10000);
}
END_TEST

START_TEST(a_container_sees_its_cgroup_at_the_mount)
{
    fixture_write("proc/self/cgroup", "4:memory:/docker/0123\n");
    v1("memory", "1000", "900");
    assert_reads(600, 1000);
}
END_TEST

START_TEST(figures_that_make_no_sense_are_passed_over)
{
    fixture_write("proc/self/cgroup", "0::/shop\n");
    v2("shop", "1000", "100");
    assert_reads(0, 1000);
    v2("shop", "0", "900");
    assert_reads_the_machine();
    v2("shop", "1000", "many");
    assert_reads_the_machine();
    fixture_write("proc/meminfo", "MemTotal: 0 kB\n");
    ck_assert(!base_memory_read(&(struct base_memory){0}));
}
END_TEST

START_TEST(the_real_files_can_be_read)
{
    base_memory_root = "";
    struct base_memory memory;
    ck_assert(base_memory_read(&memory));
    ck_assert_uint_gt(memory.used_bytes, 0);
    ck_assert_uint_gt(memory.limit_bytes, 1 << 20);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("memory", &tests);
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, without_a_limit_it_reads_the_machine);
    tcase_add_loop_test(tests, version_1_is_read_without_its_page_cache, 0, 2);
    tcase_add_test(tests, version_2_is_read_against_the_lower_of_its_limits);
    tcase_add_test(tests, the_tightest_limit_up_the_hierarchy_counts);
    tcase_add_test(tests, a_container_sees_its_cgroup_at_the_mount);
    tcase_add_test(tests, figures_that_make_no_sense_are_passed_over);
    tcase_add_test(tests, the_real_files_can_be_read);
    return suite;
}
