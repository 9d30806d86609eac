/* The gate, between real processes. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/gate.h"
#include "tests/support/support.h"

enum {
    PROCESSES = 3,
    TURNS = 20000,
    FOREVER_MS = 3600000 /* A wait this long fails the test by its time limit. */
};

static struct {
    struct base_gate gate;
    volatile unsigned count;
} * shared;

static void map_gate(void)
{
    shared = support_shared(sizeof *shared);
    base_gate_init(&shared->gate);
}

/* A process that has stopped inside the gate, and leaves it if continued. */
static pid_t stop_a_holder(void)
{
    pid_t holder = fork();
    if (holder == 0) {
        base_gate_enter(&shared->gate, 0);
        raise(SIGSTOP);
        base_gate_leave(&shared->gate);
        _exit(0);
    }
    ck_assert_int_eq(waitpid(holder, NULL, WUNTRACED), holder);
    return holder;
}

static void end_holder(pid_t holder, int signal)
{
    ck_assert_int_eq(kill(holder, signal), 0);
    ck_assert_int_eq(waitpid(holder, NULL, 0), holder);
}

START_TEST(one_process_is_inside_at_a_time)
{
    for (int i = 0; i < PROCESSES; i++) {
        if (fork() != 0)
            continue;
        for (int turn = 0; turn < TURNS; turn++) {
            if (base_gate_enter(&shared->gate, FOREVER_MS) != BASE_GATE_ENTERED)
                _exit(1);
            unsigned count = shared->count;
            if (turn % 1000 == 0)
                usleep(1); /* lets another run, even on one core */
            shared->count = count + 1;
            base_gate_leave(&shared->gate);
        }
        _exit(0);
    }
    for (int i = 0, status = 0; i < PROCESSES; i++)
        ck_assert(wait(&status) > 0 && status == 0);
    ck_assert_int_eq(shared->count, PROCESSES * TURNS);
}
END_TEST

START_TEST(the_next_after_a_killed_holder_is_told_so_once)
{
    end_holder(stop_a_holder(), SIGKILL);
    ck_assert_int_eq(base_gate_enter(&shared->gate, 0), BASE_GATE_INHERITED);
    base_gate_leave(&shared->gate);
    ck_assert_int_eq(base_gate_enter(&shared->gate, 0), BASE_GATE_ENTERED);
    base_gate_leave(&shared->gate);
}
END_TEST

START_TEST(a_stopped_holder_costs_one_wait_and_no_more)
{
    pid_t holder = stop_a_holder();
    ck_assert_int_eq(base_gate_enter(&shared->gate, 0), BASE_GATE_BLOCKED);
    ck_assert_uint_eq(base_gate_stuck_ms(&shared->gate), 0);

    uint64_t start_ms = base_real_ms();
    ck_assert_int_eq(base_gate_enter(&shared->gate, 20), BASE_GATE_BLOCKED);
    ck_assert_uint_ge(base_real_ms() - start_ms, 20);
    ck_assert_int_eq(base_gate_enter(&shared->gate, FOREVER_MS), BASE_GATE_BLOCKED);
    assert_eventually(base_gate_stuck_ms(&shared->gate) > 0);

    int ending = _i ? SIGKILL : SIGCONT;
    end_holder(holder, ending);
    ck_assert_int_eq(base_gate_enter(&shared->gate, 0),
                     ending == SIGKILL ? BASE_GATE_INHERITED : BASE_GATE_ENTERED);
    ck_assert_uint_eq(base_gate_stuck_ms(&shared->gate), 0);
    base_gate_leave(&shared->gate);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("gate", &tests);
    tcase_add_checked_fixture(tests, map_gate, NULL);
    tcase_add_test(tests, one_process_is_inside_at_a_time);
    tcase_add_test(tests, the_next_after_a_killed_holder_is_told_so_once);
    tcase_add_loop_test(tests, a_stopped_holder_costs_one_wait_and_no_more, 0, 2);
    return suite;
}
