/* Tierce as an application uses it, and as a service that only publishes does. */
#include "bench/client.h"

#include <string.h>
#include <zmq.h>

struct client client_open(const char *option)
{
    struct client client = {0};
    client_ok(tierce_open_file(player_option(option), NULL, &client.handle));
    client.cache = tierce_cache_named(client.handle, "bench");
    player_require(client.cache);
    return client;
}

void client_close(struct client *client)
{
    tierce_value_free(&client->value);
    tierce_close(client->handle);
}

struct client_key client_key(size_t id)
{
    struct client_key key;
    workload_key(key.bytes, sizeof key, (uint32_t)id);
    return key;
}

tierce_status client_load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg;
    (void)key_size;
    uint32_t value[WORKLOAD_VALUE_SIZE / 4] = {workload_id(key)};
    return tierce_reply_value(reply, value, sizeof value);
}

static void check_value(const tierce_value *value, uint32_t id)
{
    if (value->size != WORKLOAD_VALUE_SIZE || memcmp(value->data, &id, sizeof id) != 0)
        player_fail("a wrong value for key %u", id);
}

tierce_tier client_get(struct client *client, size_t id)
{
    static const tierce_get_options options = {.load = client_load};
    struct client_key key = client_key(id);
    client_ok(tierce_get_with(client->cache, &key, sizeof key, &options, &client->value));
    check_value(&client->value, (uint32_t)id);
    return client->value.tier;
}

bool client_holds(struct client *client, size_t id)
{
    static const tierce_get_options options = {.peek = true};
    struct client_key key = client_key(id);
    tierce_status peek = tierce_get_with(client->cache, &key, sizeof key, &options, &client->value);
    if (peek == TIERCE_NOT_FOUND)
        return false;
    client_ok(peek);
    check_value(&client->value, (uint32_t)id);
    return true;
}

void client_fill(struct client *client, size_t first, size_t count)
{
    for (size_t id = first; id < first + count; id++)
        client_get(client, id);
}

size_t client_count_held(struct client *client, size_t first, size_t count)
{
    size_t held = 0;
    for (size_t id = first; id < first + count; id++)
        held += client_holds(client, id);
    return held;
}

struct client_event client_event(size_t id)
{
    struct client_event event = {"{\"key\":\"user:0000000000000000:pr\"}"};
    workload_key(event.json + strlen("{\"key\":\""), WORKLOAD_KEY_SIZE, (uint32_t)id);
    return event;
}

void *client_socket(int type)
{
    static const int unlimited = 0, timeout_ms = 20000;
    void *socket = zmq_socket(zmq_ctx_new(), type);
    player_require(socket);
    zmq_setsockopt(socket, ZMQ_SNDHWM, &unlimited, sizeof unlimited);
    zmq_setsockopt(socket, ZMQ_RCVHWM, &unlimited, sizeof unlimited);
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &timeout_ms, sizeof timeout_ms);
    return socket;
}

void *client_publisher(void)
{
    void *publisher = client_socket(ZMQ_DEALER);
    player_require(zmq_connect(publisher, player_option("broker")) == 0);
    return publisher;
}

void client_publish(void *publisher, size_t id)
{
    struct client_event event = client_event(id);
    zmq_send(publisher, "publish", strlen("publish"), ZMQ_SNDMORE);
    zmq_send(publisher, CLIENT_TOPIC, strlen(CLIENT_TOPIC), ZMQ_SNDMORE);
    player_require(zmq_send(publisher, event.json, sizeof event.json - 1, 0) > 0);
}

void client_await_acks(void *publisher, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char verdict[8], detail[256];
        int verdict_size = zmq_recv(publisher, verdict, sizeof verdict, 0);
        player_require(verdict_size > 0);
        int detail_size = zmq_recv(publisher, detail, sizeof detail, 0);
        if (verdict_size != 2 || memcmp(verdict, "ok", 2) != 0)
            player_fail("the broker refused an event: %.*s", detail_size & 255, detail);
    }
}
