#include "tests/torture/network.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/torture/world.h"

#define BROKER_ADDRESS "10.77.9.1"

static bool in_namespaces;
static const char *broker_endpoint;
static int namespace_fds[HOSTS];
static struct test_proxy proxies[HOSTS];
static enum link_state states[HOSTS];

/* Runs ip or nft on a script. */
__attribute__((format(printf, 2, 3))) static void run(const char *const *argv, const char *format,
                                                      ...)
{
    char script[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(script, sizeof script, format, arguments);
    va_end(arguments);
    assert_exit(command_run(script, argv), 0);
}

static const char *const ip[] = {"ip", "-batch", "-", NULL};
static const char *const nft[] = {"nft", "-f", "-", NULL};

bool network_can_make_namespaces(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(unshare(CLONE_NEWNET) != 0);
    int status;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

static void enter(int namespace_fd)
{
    if (setns(namespace_fd, CLONE_NEWNET) != 0)
        world_fail("cannot enter a network namespace: %m");
}

/* Its name goes at once, so that it ends with the run however that ends. */
static int make_namespace(void)
{
    char path[64];
    snprintf(path, sizeof path, "/run/netns/tierce-torture-%d", getpid());
    run(ip, "netns add tierce-torture-%d\n", getpid());
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    run(ip, "netns delete tierce-torture-%d\n", getpid());
    ck_assert_int_ge(fd, 0);
    return fd;
}

static void make_namespaces(void)
{
    int hub = make_namespace();
    enter(hub);
    run(ip, "link set lo up\naddress add " BROKER_ADDRESS " dev lo\n");
    run(nft, "add table ip faults\n"
             "add chain ip faults in { type filter hook input priority 0; }\n"
             "add chain ip faults out { type filter hook output priority 0; }\n");
    for (unsigned host = 0; host < HOSTS; host++) {
        namespace_fds[host] = make_namespace();
        run(ip,
            "link add host%u type veth peer name uplink netns /proc/%d/fd/%d\n"
            "address add 10.77.%u.1/24 dev host%u\nlink set host%u up\n",
            host, getpid(), namespace_fds[host], host, host, host);
        run(nft,
            "add chain ip faults host%u\n"
            "add rule ip faults in iifname host%u jump host%u\n"
            "add rule ip faults out oifname host%u jump host%u\n",
            host, host, host, host, host);
        enter(namespace_fds[host]);
        run(ip,
            "address add 10.77.%u.2/24 dev uplink\nlink set uplink up\n"
            "route add default via 10.77.%u.1\n",
            host, host);
        enter(hub);
    }
    close(hub);
}

void network_create(struct test_broker *broker, bool namespaces)
{
    in_namespaces = namespaces;
    if (namespaces)
        make_namespaces();
    test_broker_init(broker);
    broker_endpoint = broker->endpoint;
    if (namespaces) {
        snprintf(broker->endpoint, sizeof broker->endpoint, "tcp://" BROKER_ADDRESS ":%u",
                 broker->port);
        broker->flags[0] = "--insecure"; /* only this run's namespaces can reach the address */
        return;
    }
    for (unsigned host = 0; host < HOSTS; host++)
        test_proxy_start(&proxies[host], broker);
}

const char *network_enter(unsigned host)
{
    if (!in_namespaces)
        return proxies[host].endpoint;
    enter(namespace_fds[host]);
    return broker_endpoint;
}

void network_set(unsigned host, enum link_state state)
{
    static const char *const rules[] = {[LINK_WHOLE] = "accept",
                                        [LINK_LOSSY] = "numgen random mod 4 == 0 drop",
                                        [LINK_CUT] = "drop"};
    states[host] = state;
    if (in_namespaces)
        run(nft, "flush chain ip faults host%u\nadd rule ip faults host%u %s\n", host, host,
            rules[state]);
    network_tick();
}

void network_tick(void)
{
    for (unsigned host = 0; host < HOSTS && !in_namespaces; host++)
        if (states[host] == LINK_CUT || (states[host] == LINK_LOSSY && world_ms() % 32 < 8))
            test_proxy_swallow(&proxies[host]);
        else
            test_proxy_heal(&proxies[host]);
}
