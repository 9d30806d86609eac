/* Runs brokers and proxies for tests. */
#include "tests/support/broker.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "bus/broker/log.h"

enum {
    FIRST_PORT = 20000, /* The range ends below the ports that the kernel hands out. */
    PORT_BLOCKS = 3000,
    BLOCK_SIZE = 4,
    PROXIED_PORTS = 2,
    MAX_ENDS = 512,
    ORPHAN_CHECK_MS = 10
};

static int tcp_socket(unsigned port, bool listening)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (listening ? bind(fd, (void *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0
                  : connect(fd, (void *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

/* An abstract socket's name keeps the block for this process, even while its broker is down. */
static bool claim_ports(unsigned first)
{
    struct sockaddr_un name = {AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "tierce-test-%u", first);
    int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_ge(claim, 0);
    bool available = bind(claim, (void *)&name, sizeof name) == 0;
    for (unsigned port = first; available && port < first + BLOCK_SIZE; port++) {
        int fd = tcp_socket(port, true);
        available = fd >= 0 && close(fd) == 0;
    }
    if (!available)
        close(claim);
    return available;
}

unsigned test_free_ports(void)
{
    for (;;) {
        unsigned first = FIRST_PORT + BLOCK_SIZE * (unsigned)(base_random() % PORT_BLOCKS);
        if (claim_ports(first))
            return first;
    }
}

void test_broker_init(struct test_broker *broker)
{
    *broker = (struct test_broker){.port = test_free_ports(), .data = support_directory()};
    snprintf(broker->endpoint, TEST_ENDPOINT_SIZE, "tcp://127.0.0.1:%u", broker->port);
    snprintf(broker->events_endpoint, TEST_ENDPOINT_SIZE, "tcp://127.0.0.1:%u", broker->port + 1);
    snprintf(broker->http, TEST_ENDPOINT_SIZE, "127.0.0.1:%u", broker->port + 3);

    struct broker_log log;
    const char *discarded = NULL;
    assert_ok(broker_log_open(&log, broker->data, BROKER_MIN_LOG_BYTES, &discarded));
    log.seal.file->settled = true;
    broker_log_close(&log);
}

void test_broker_start(struct test_broker *broker)
{
    test_broker_init(broker);
    test_broker_restart(broker);
}

static bool is_ready(struct test_broker *broker)
{
    bool running = waitpid(broker->pid, NULL, WNOHANG) == 0;
    const char *log = command_read(&broker->command)->err.data;
    ck_assert_msg(running, "the broker did not start: %.2000s", log);
    return strstr(log, "info: ready") != NULL;
}

void test_broker_restart(struct test_broker *broker)
{
    test_broker_kill(broker);
    const char *argv[9 + TEST_BROKER_MAX_FLAGS] = {command_tierce, "broker",    "--data",
                                                   broker->data,   "--listen",  broker->endpoint,
                                                   "--http",       broker->http};
    memcpy(argv + 8, broker->flags, sizeof broker->flags);
    command_start(&broker->command, NULL, argv);
    broker->pid = broker->command.pid;
    assert_eventually(is_ready(broker));
}

static void end(struct test_broker *broker, int signal, int expected_status)
{
    if (!broker->pid)
        return;
    kill(broker->pid, signal);
    kill(broker->pid, SIGCONT);
    command_wait(&broker->command);
    assert_exit(&broker->command, expected_status);
    command_free(&broker->command);
    broker->pid = 0;
}

void test_broker_stop(struct test_broker *broker)
{
    end(broker, SIGTERM, 0);
}

void test_broker_kill(struct test_broker *broker)
{
    end(broker, SIGKILL, 128 + SIGKILL);
}

void test_broker_pause(const struct test_broker *broker)
{
    ck_assert(broker->pid && kill(broker->pid, SIGSTOP) == 0);
    ck_assert_int_eq(waitpid(broker->pid, NULL, WUNTRACED), broker->pid);
}

void test_broker_resume(const struct test_broker *broker)
{
    ck_assert(broker->pid && kill(broker->pid, SIGCONT) == 0);
}

/* ---- The proxy's process. polls[i] and polls[i ^ 1] are the two ends of a connection. ---- */

struct forwarder {
    struct pollfd polls[MAX_ENDS]; /* the listeners first */
    struct {
        size_t start, end;
        char data[16384];
    } unsent[MAX_ENDS]; /* for each end */
};

static void close_end(struct forwarder *forwarder, size_t i)
{
    close(forwarder->polls[i].fd);
    forwarder->polls[i] = (struct pollfd){-1};
    forwarder->unsent[i].start = forwarder->unsent[i].end = 0;
}

static void accept_client(struct forwarder *forwarder, size_t listener, unsigned broker_port)
{
    struct pollfd *polls = forwarder->polls;
    int client = accept(polls[listener].fd, NULL, NULL);
    size_t i = PROXIED_PORTS;
    while (i < MAX_ENDS && (polls[i].fd >= 0 || polls[i + 1].fd >= 0))
        i += 2;
    if (i == MAX_ENDS || client < 0) {
        close(client);
        return;
    }
    polls[i].fd = client;
    polls[i + 1].fd = tcp_socket(broker_port + (unsigned)listener, false);
}

/* Moves bytes from end i towards the other. */
static void forward(struct forwarder *forwarder, size_t i, const _Atomic bool *swallowing)
{
    __typeof__(forwarder->unsent[0]) *unsent = &forwarder->unsent[i ^ 1];
    int to = forwarder->polls[i ^ 1].fd;
    if (unsent->start == unsent->end && (forwarder->polls[i].revents & ~POLLOUT)) {
        ssize_t size = recv(forwarder->polls[i].fd, unsent->data, sizeof unsent->data, 0);
        if (size <= 0) {
            close_end(forwarder, i);
            return;
        }
        unsent->start = 0;
        unsent->end = *swallowing || to < 0 ? 0 : (size_t)size;
    }
    if (unsent->start < unsent->end) {
        ssize_t size = send(to, unsent->data + unsent->start, unsent->end - unsent->start,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size >= 0)
            unsent->start += (size_t)size;
        else if (errno != EAGAIN)
            close_end(forwarder, i ^ 1);
    }
}

static _Noreturn void run_proxy(unsigned broker_port, const int *listeners,
                                const _Atomic bool *swallowing)
{
    static struct forwarder forwarder;
    struct pollfd *polls = forwarder.polls;
    for (size_t i = 0; i < MAX_ENDS; i++)
        polls[i] = (struct pollfd){i < PROXIED_PORTS ? dup2(listeners[i], (int)i) : -1, POLLIN};
    close_range(STDERR_FILENO + 1, ~0U, 0);
    for (;;) {
        int timeout_ms = -1;
        for (size_t i = PROXIED_PORTS; i < MAX_ENDS; i++) {
            bool orphan = polls[i].fd >= 0 && polls[i ^ 1].fd < 0;
            if (orphan && !*swallowing)
                close_end(&forwarder, i);
            else if (orphan)
                timeout_ms = ORPHAN_CHECK_MS;
            bool full = forwarder.unsent[i ^ 1].start < forwarder.unsent[i ^ 1].end;
            bool owed = forwarder.unsent[i].start < forwarder.unsent[i].end;
            polls[i].events = (short)((full ? 0 : POLLIN) | (owed ? POLLOUT : 0));
        }
        poll(polls, MAX_ENDS, timeout_ms);
        for (size_t i = PROXIED_PORTS; i < MAX_ENDS; i++)
            if (polls[i].fd >= 0)
                forward(&forwarder, i, swallowing);
        for (size_t i = 0; i < PROXIED_PORTS; i++)
            if (polls[i].revents)
                accept_client(&forwarder, i, broker_port);
    }
}

void test_proxy_start(struct test_proxy *proxy, const struct test_broker *broker)
{
    unsigned port = test_free_ports();
    snprintf(proxy->endpoint, TEST_ENDPOINT_SIZE, "tcp://127.0.0.1:%u", port);
    proxy->swallowing = support_shared(1);
    int listeners[PROXIED_PORTS] = {tcp_socket(port, true), tcp_socket(port + 1, true)};
    ck_assert(listeners[0] >= 0 && listeners[1] >= 0);
    proxy->pid = fork();
    if (proxy->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_proxy(broker->port, listeners, proxy->swallowing);
    }
    ck_assert_int_gt(proxy->pid, 0);
    close(listeners[0]);
    close(listeners[1]);
}

void test_proxy_swallow(const struct test_proxy *proxy)
{
    *proxy->swallowing = true;
}

void test_proxy_heal(const struct test_proxy *proxy)
{
    *proxy->swallowing = false;
}

void test_proxy_stop(struct test_proxy *proxy)
{
    kill(proxy->pid, SIGKILL);
    waitpid(proxy->pid, NULL, 0);
    munmap((void *)proxy->swallowing, 1);
}
