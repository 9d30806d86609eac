/* What the players of Tierce share. They use its public API alone. Entries are named by id, with
 * the workload's fixed sizes. */
#pragma once

#include "bench/player.h"
#include "bench/workload.h"
#include "tierce.h"

#define client_ok(call)                                                                            \
    ((call) == TIERCE_OK ? (void)0 : player_fail("%s: %s", #call, tierce_last_error()))

struct client {
    tierce *handle;
    tierce_cache *cache; /* the one called "bench" */
    tierce_value value;  /* of the latest get */
};

struct client_key {
    char bytes[WORKLOAD_KEY_SIZE];
};

/* Opens the configuration file that the option names. */
struct client client_open(const char *option);
void client_close(struct client *client);

struct client_key client_key(size_t id);

/* An origin that knows every id. */
tierce_status client_load(void *arg, const void *key, size_t key_size, tierce_reply *reply);

/* Gets an entry, through client_load if need be, checks its value and says who answered. */
tierce_tier client_get(struct client *client, size_t id);
bool client_holds(struct client *client, size_t id);

/* Each of these takes `count` ids from `first`. */
void client_fill(struct client *client, size_t first, size_t count);
size_t client_count_held(struct client *client, size_t first, size_t count);

/* ---- Another service, publishing from a stock DEALER socket. One thread at a time. ---- */

#define CLIENT_TOPIC "user:changed"

/* The event that evicts an entry. */
struct client_event {
    char json[sizeof "{\"key\":\"\"}" + WORKLOAD_KEY_SIZE];
};

struct client_event client_event(size_t id);

/* A ZeroMQ socket with no high-water marks, and a time limit on receiving. */
void *client_socket(int type);

/* Connected to the broker that the option `broker` names. */
void *client_publisher(void);
void client_publish(void *publisher, size_t id);
void client_await_acks(void *publisher, size_t count);
