/* A bare ZeroMQ proxy in a process of its own, between a PUB socket and a subscriber's thread. It
 * delivers the events that Tierce's broker does, with no numbering, log or acknowledgement.
 *
 *   front=ENDPOINT back=ENDPOINT */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <zmq.h>

#include "bench/client.h"
#include "bench/latency.h"

static void *publisher;
static _Atomic size_t delivered;

static void run_proxy(void)
{
    void *context = zmq_ctx_new();
    void *front = zmq_socket(context, ZMQ_XSUB), *back = zmq_socket(context, ZMQ_XPUB);
    player_require(zmq_bind(front, player_option("front")) == 0);
    player_require(zmq_bind(back, player_option("back")) == 0);
    player_require(zmq_proxy(front, back, NULL) == 0);
}

static void *subscribe(void *arg)
{
    void *subscriber = client_socket(ZMQ_SUB);
    zmq_setsockopt(subscriber, ZMQ_SUBSCRIBE, "", 0);
    player_require(zmq_connect(subscriber, player_option("back")) == 0);
    for (char frame[64];;)
        if (zmq_recv(subscriber, frame, sizeof frame, 0) > 0 && frame[0] == '{')
            delivered++;
    return arg;
}

static void send_event(size_t id)
{
    struct client_event event = client_event(id);
    zmq_send(publisher, CLIENT_TOPIC, strlen(CLIENT_TOPIC), ZMQ_SNDMORE);
    player_require(zmq_send(publisher, event.json, sizeof event.json - 1, 0) > 0);
}

static bool is_delivered(size_t id)
{
    return delivered > id;
}

static void time_delivery(void)
{
    delivered = 0;
    latency_time(send_event, is_delivered);
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    if (player_fork() == 0)
        run_proxy();
    pthread_t thread;
    player_require(pthread_create(&thread, NULL, subscribe, NULL) == 0);
    publisher = client_socket(ZMQ_PUB);
    player_require(zmq_connect(publisher, player_option("front")) == 0);
    while (!delivered) { /* Events are dropped until the subscription has come through. */
        send_event(0);
        player_sleep_until(player_now_ns() + 200000000);
    }
    player_offer("socket", time_delivery);
    return player_serve();
}
