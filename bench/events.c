/* The rows of the bus. This process is a host; events reach it through a real broker, and count as
 * applied when a get no longer finds their keys.
 *
 *   config=FILE broker=ENDPOINT count=N  and, for the rounds that need them:
 *   other=FILE                           the configuration of a second host
 *   tierce=PROGRAM scratch=FILE http=PORT tap=ENDPOINT */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <zmq.h>

#include "bench/client.h"
#include "bench/latency.h"

static struct client host;
static void *publisher;
static size_t count;

static bool is_evicted(size_t id)
{
    return !client_holds(&host, id);
}

/* ---- One event at a time ---- */

static struct client *other_host(void)
{
    static struct client other;
    if (!other.handle)
        other = client_open("other");
    return &other;
}

static void send_from_socket(size_t id)
{
    client_publish(publisher, id);
}

static void send_by_publishing(size_t id)
{
    client_ok(tierce_publish(other_host()->handle, CLIENT_TOPIC, client_event(id).json));
}

static void send_by_invalidating(size_t id)
{
    struct client_key key = client_key(id);
    client_ok(tierce_invalidate(other_host()->cache, &key, sizeof key));
}

static void time_socket(void)
{
    client_fill(&host, 0, LATENCY_SAMPLES);
    latency_time(send_from_socket, is_evicted);
    client_await_acks(publisher, LATENCY_SAMPLES);
}

static void time_other_host(void)
{
    client_ok(tierce_sync(other_host()->handle, 10000));
    client_fill(&host, 0, LATENCY_SAMPLES);
    bool publish = strcmp(player_round(), "publish") == 0;
    latency_time(publish ? send_by_publishing : send_by_invalidating, is_evicted);
}

static _Atomic size_t received;

static void receive(void *arg, const char *topic, const char *json)
{
    (void)arg;
    (void)topic;
    (void)json;
    received++;
}

static bool is_received(size_t id)
{
    return received > id;
}

static void time_subscription(void)
{
    if (!received)
        client_ok(tierce_subscribe(host.handle, CLIENT_TOPIC, receive, NULL));
    received = 0;
    latency_time(send_from_socket, is_received);
    client_await_acks(publisher, LATENCY_SAMPLES);
}

/* ---- Pipelined ---- */

/* Events apply in order, so the last one's effect ends the time. Napping leaves the CPUs free. */
static uint64_t await_last_eviction(uint64_t start_ns)
{
    while (!is_evicted(count - 1)) {
        player_require(player_now_ns() - start_ns < UINT64_C(20000000000));
        player_sleep_until(player_now_ns() + 50000);
    }
    uint64_t elapsed_ns = player_now_ns() - start_ns;
    player_require(client_count_held(&host, 0, count) == 0);
    return elapsed_ns;
}

static void time_pipeline(void (*publish_all)(void))
{
    client_fill(&host, 0, count);
    uint64_t start_ns = player_now_ns();
    publish_all();
    player_figure("rate", (double)count * 1e9 / (double)await_last_eviction(start_ns));
}

static void publish_from_socket(void)
{
    for (size_t id = 0; id < count; id++)
        client_publish(publisher, id);
    client_await_acks(publisher, count);
}

static void time_dealer(void)
{
    time_pipeline(publish_from_socket);
}

/* Every event, as JSON Lines. */
static char *lines;
static const size_t LINE_SIZE = sizeof(struct client_event);

static void publish_by_command(void)
{
    const char *command[] = {player_option("tierce"),
                             "publish",
                             "--broker",
                             player_option("broker"),
                             CLIENT_TOPIC,
                             "-",
                             NULL};
    player_run(command, player_option("scratch"));
}

static void time_command(void)
{
    FILE *file = fopen(player_option("scratch"), "we");
    player_require(file && fwrite(lines, LINE_SIZE, count, file) == count && fclose(file) == 0);
    time_pipeline(publish_by_command);
}

/* Posts `size` bytes of lines on a connection that is kept, and reads the answer. */
static void post(FILE *server, const char *body, size_t size)
{
    char *request, line[256];
    int request_size = asprintf(&request,
                                "POST /publish/" CLIENT_TOPIC " HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                                "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%.*s",
                                size, (int)size, body);
    player_require(request_size > 0);
    player_require(send(fileno(server), request, (size_t)request_size, 0) == request_size);
    free(request);

    player_require(fgets(line, sizeof line, server));
    if (!strstr(line, " 200 "))
        player_fail("the broker answered %s", line);
    size_t answer_size = 0;
    while (fgets(line, sizeof line, server) && line[0] != '\r')
        if (strncasecmp(line, "Content-Length:", strlen("Content-Length:")) == 0)
            answer_size = strtoul(line + strlen("Content-Length:"), NULL, 10);
    while (answer_size--)
        player_require(getc(server) != EOF);
}

static void publish_by_http(void)
{
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)player_number("http")), {htonl(INADDR_LOOPBACK)}};
    FILE *server = fdopen(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "r");
    player_require(server);
    player_require(connect(fileno(server), (struct sockaddr *)&address, sizeof address) == 0);
    size_t per_post = strcmp(player_round(), "http") == 0 ? 1 : 1000;
    for (size_t id = 0; id < count; id += per_post)
        post(server, lines + id * LINE_SIZE, per_post * LINE_SIZE);
    player_require(fclose(server) == 0);
}

static void time_http(void)
{
    time_pipeline(publish_by_http);
}

/* ---- Many hosts: each holds an entry, one publishes and waits, and all must have lost it ---- */

static void hold(void)
{
    client_get(&host, 0);
}

static void time_confirmation(void)
{
    uint64_t start_ns = player_now_ns();
    client_ok(tierce_publish(host.handle, CLIENT_TOPIC, client_event(0).json));
    client_ok(tierce_sync(host.handle, 20000));
    player_figure("ns", (double)(player_now_ns() - start_ns));
}

static void check_evicted(void)
{
    player_require(is_evicted(0));
}

/* ---- A gap: the host's one connection runs through a tap, which can drop what it is sent ---- */

static _Atomic bool dropping;

static void *run_tap(void *arg)
{
    void *to_host = client_socket(ZMQ_DEALER), *to_broker = client_publisher();
    player_require(zmq_bind(to_host, player_option("tap")) == 0);
    zmq_pollitem_t items[] = {{to_host, .events = ZMQ_POLLIN}, {to_broker, .events = ZMQ_POLLIN}};
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (zmq_poll(items, 2, -1) > 0) {
        if (items[0].revents && zmq_msg_recv(&frame, to_host, 0) >= 0)
            zmq_msg_send(&frame, to_broker, 0);
        if (items[1].revents && zmq_msg_recv(&frame, to_broker, 0) >= 0 && !dropping)
            zmq_msg_send(&frame, to_host, ZMQ_DONTWAIT);
    }
    return arg;
}

/* From the event that reveals the gap until the replay is applied. */
static void time_recovery(void)
{
    client_fill(&host, 0, 2 * count);
    dropping = true;
    publish_from_socket();
    player_sleep_until(player_now_ns() + 100000000);
    player_require(!is_evicted(0));
    dropping = false;

    uint64_t start_ns = player_now_ns();
    client_publish(publisher, 2 * count);
    player_figure("ns", (double)await_last_eviction(start_ns));
    client_await_acks(publisher, 1);

    size_t kept = 0;
    for (size_t id = count; id < 2 * count; id++)
        kept += client_get(&host, id) == TIERCE_TIER_L1;
    player_figure("kept", (double)kept / (double)count);
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    count = player_number("count");
    lines = malloc(count * LINE_SIZE);
    player_require(lines);
    for (size_t id = 0; id < count; id++) {
        memcpy(lines + id * LINE_SIZE, client_event(id).json, LINE_SIZE);
        lines[(id + 1) * LINE_SIZE - 1] = '\n';
    }
    pthread_t tap;
    if (*player_option("tap"))
        player_require(pthread_create(&tap, NULL, run_tap, NULL) == 0);
    host = client_open("config");
    publisher = client_publisher();

    player_offer("socket", time_socket);
    player_offer("publish", time_other_host);
    player_offer("invalidate", time_other_host);
    player_offer("subscribe", time_subscription);
    player_offer("dealer", time_dealer);
    player_offer("command", time_command);
    player_offer("http", time_http);
    player_offer("http-lines", time_http);
    player_offer("hold", hold);
    player_offer("confirm", time_confirmation);
    player_offer("evicted", check_evicted);
    player_offer("recover", time_recovery);
    return player_serve();
}
