/* A host's side of the bus: requests to the broker, and the link over which a relay follows it. */
#pragma once

#include "base/buffer.h"
#include "base/config.h"
#include "tierce.h"

/* Sequences rise by one within a broker's history. {0, 0} is no position. */
struct bus_position {
    uint64_t epoch, sequence;
};

enum bus_kind {
    BUS_EVENT,
    BUS_KEY,
    BUS_TAG,
    BUS_EXPIRE,
    BUS_CLEAR
};

struct bus_message {
    enum bus_kind kind;
    uint64_t sequence;
    uint64_t host;    /* the id of the host that sent it, or zero */
    const char *name; /* an event's topic, else the cache; not terminated */
    const char *body; /* an event's JSON, else the key or tag; not terminated */
    size_t name_size, body_size;
};

/* ---- Requests. Thread-safe. ---- */

struct bus;

/* Checks the endpoint and reads the keys, but starts no thread and connects only when used. Keeps
 * `config`. A forked child abandons an inherited bus and its links, and opens another. */
tierce_status bus_open(const struct base_bus_config *config, struct bus **out);
void bus_close(struct bus *bus);

/* Sends the messages, in order, and waits until all are acknowledged. *last gets the last one's
 * position. Some arrive twice if the connection drops meanwhile. */
tierce_status bus_send(struct bus *bus, const struct bus_message *messages, size_t count,
                       uint64_t timeout_ms, struct bus_position *last);

/* Waits until every host with a lease has applied all that the broker has acknowledged, or can no
 * longer serve what that covers. Names those that did not confirm, on success or on timeout. */
tierce_status bus_confirm(struct bus *bus, uint64_t timeout_ms, struct base_buffer *unconfirmed);

/* The broker's status: itself, its log and its hosts. */
tierce_status bus_status(struct bus *bus, uint64_t timeout_ms, struct base_buffer *json);

/* ---- The link. One thread. ---- */

struct bus_link;
struct bus_batch;

/* False, with nothing added, once the batch is full. */
bool bus_batch_add(struct bus_batch *batch, const struct bus_message *message);

enum bus_note {
    BUS_NOTE_GAP,         /* messages were missed */
    BUS_NOTE_REPLAY,      /* a replay was answered */
    BUS_NOTE_NEWEST,      /* value: the broker's newest sequence */
    BUS_NOTE_UNREACHABLE, /* once for each silence */
    BUS_NOTE_REACHABLE
};

/* The cursor lives with the owner, and another link may move it at any time. */
struct bus_link_hooks {
    struct bus_position (*cursor)(void *arg);

    /* The messages that follow `from` with no gap, up to `to`; none if only the epoch changed. The
     * owner applies them, then moves the cursor if it is still `from`. */
    void (*apply)(void *arg, struct bus_position from, const struct bus_message *messages,
                  size_t count, struct bus_position to);

    /* What followed `from` cannot be known. The owner drops everything, then moves as above. */
    void (*lost)(void *arg, struct bus_position from, struct bus_position to);

    /* The cursor has passed all that was acknowledged before `asked_ms`, on the cache's clock, and
     * the broker knows of this host's lease. */
    void (*synced)(void *arg, uint64_t asked_ms);

    /* The outbox, if any. Each step with no batch in flight calls `collect`. A batch that is not
     * empty is sent until it is acknowledged, and then `delivered` is called. */
    void (*collect)(void *arg, struct bus_batch *batch);
    void (*delivered)(void *arg);

    void (*note)(void *arg, enum bus_note note, uint64_t value);
};

/* With `host` zero the link only listens: it holds no lease and nobody waits for it. */
tierce_status bus_link_open(struct bus *bus, uint64_t host, const struct bus_link_hooks *hooks,
                            void *arg, struct bus_link **out);

/* The least and the greatest max_staleness among the host's processes: the first paces the pings,
 * and the second is the lease's length. Both start as the configuration's. */
void bus_link_set_staleness(struct bus_link *link, uint64_t least_ms, uint64_t greatest_ms);

/* Does what is due, waits up to `timeout_ms` for traffic or for `wake_fd` (unless -1) to be
 * readable, and handles a bounded amount of what came. True if wake_fd is readable. */
bool bus_link_step(struct bus_link *link, int wake_fd, uint64_t timeout_ms);

/* Why the broker is unreachable, for a message. */
const char *bus_link_trouble(const struct bus_link *link);

/* With `leave`, tells the broker that the host gives up its lease. Waits briefly at most. */
void bus_link_close(struct bus_link *link, bool leave);
