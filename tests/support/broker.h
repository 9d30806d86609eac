/* A real broker on free loopback ports, and a proxy to put in front of it. Each is a process, which
 * is killed if the thread that started it ends first. */
#pragma once

#include "tests/support/command.h"

enum {
    TEST_ENDPOINT_SIZE = 40,
    TEST_BROKER_MAX_FLAGS = 12
};

/* The first of four loopback ports that no other test uses while this process lives. */
unsigned test_free_ports(void);

struct test_broker {
    pid_t pid; /* zero while it is down */
    unsigned port;
    char endpoint[TEST_ENDPOINT_SIZE], events_endpoint[TEST_ENDPOINT_SIZE];
    char http[TEST_ENDPOINT_SIZE]; /* "127.0.0.1:PORT" */
    const char *data;
    const char *flags[TEST_BROKER_MAX_FLAGS]; /* further arguments for each start */
    struct command command;                   /* its log is in command_read(&command)->err */
};

/* Chooses the ports and starts nothing. The data directory has an empty log, which spares the test
 * the second for which a broker without one holds confirmations. */
void test_broker_init(struct test_broker *broker);

/* Initialises it, starts it, and waits until it listens. */
void test_broker_start(struct test_broker *broker);

/* Starts it with the same ports and data, after killing it if it is running. */
void test_broker_restart(struct test_broker *broker);

/* With SIGTERM, from which it must exit cleanly, and with SIGKILL. Both wait for its end. */
void test_broker_stop(struct test_broker *broker);
void test_broker_kill(struct test_broker *broker);

/* With SIGSTOP, returning once it has stopped, and SIGCONT. */
void test_broker_pause(const struct test_broker *broker);
void test_broker_resume(const struct test_broker *broker);

/* Forwards both of a broker's ports. */
struct test_proxy {
    pid_t pid;
    char endpoint[TEST_ENDPOINT_SIZE];
    _Atomic bool *swallowing;
};

void test_proxy_start(struct test_proxy *proxy, const struct test_broker *broker);

/* From now on it discards what is sent either way, and passes on no close. */
void test_proxy_swallow(const struct test_proxy *proxy);

/* It forwards again. The bytes that it swallowed stay lost, even from the middle of a message. */
void test_proxy_heal(const struct test_proxy *proxy);
void test_proxy_stop(struct test_proxy *proxy);
