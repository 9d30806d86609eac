/* What the broker's files share. One thread; only `queued_bytes` is touched by libzmq's. */
#pragma once

#include <stdatomic.h>

#include "bus/broker/log.h"
#include "bus/broker/ports.h"

enum {
    BROKER_MAX_RELAYS = 4096,
    BROKER_MAX_WAITS = 4096,
    BROKER_POSITION_SIZE = 64,
    BROKER_MAX_PENDING = 1024 /* requests in one commit */
};

/* A host's name and id, as messages give them. */
#define BROKER_HOST_FORMAT "%s (%016" PRIx64 ")"

#define BROKER_COUNTERS(X)                                                                         \
    X(events, "Events logged.")                                                                    \
    X(changes, "Hosts' changes to keys, tags and caches logged.")                                  \
    X(commits, "Groups of messages written to the log.")                                           \
    X(log_failures, "Groups that could not be written, and were refused.")                         \
    X(refusals, "Requests refused as malformed, too large or not allowed.")                        \
    X(replays, "Stretches of the log replayed to hosts.")                                          \
    X(flushes, "Times a host was told that what it missed is no longer known.")                    \
    X(confirmations, "Waits for confirmation that succeeded.")                                     \
    X(lapses, "Confirmations that succeeded only once a silent host's lease had run out.")         \
    X(subscribers_cut, "Subscribers disconnected for not reading large events.")                   \
    X(events_withheld, "Large events not sent to subscribers, whose queues were full.")

/* The way back to a peer: the parts that came before its request, each after its size. */
struct broker_route {
    size_t size; /* zero if there is none */
    char parts[288];
};

/* A link of some host. A host has several while its relay changes, and holds its lease for as long
 * as any of them does. */
struct broker_relay {
    struct broker_lease lease; /* a listener's host is zero */
    uint64_t joined_ms, heard_ms;
    uint64_t pinged_ns;         /* on its host's clock */
    struct bus_position cursor; /* the furthest that any relay of the host has reported */
    bool retired;               /* it has closed, and its host has not left */

    struct broker_route route;
    bool fed;                /* it has been sent the whole log, so it gets each commit */
    uint64_t sent, received; /* see BUS_FEED_WINDOW */
    uint64_t prodded_for;    /* one more than the last sequence that it was asked to confirm */
};

struct broker_waiter {
    struct bus_wait wait;
    uint64_t deadline_ms;
    broker_verdict_fn verdict; /* or NULL, for a frame to `route` */
    void *arg;
    struct broker_route route;
};

/* A request that the next commit answers. */
struct broker_pending {
    struct broker_route route;
    bool stock;     /* answer in text, not with a frame */
    uint64_t count; /* of the batch's messages, up to its last */
};

struct broker {
    struct broker_options options;
    struct broker_log log;
    struct broker_ports ports;
    uint64_t now_ms; /* as of this step */
    uint64_t started_ms, committed_ms, complained_ms;
    uint64_t hold_until_ms; /* no confirmation succeeds before this */
    struct base_buffer scratch;

    struct {
#define X(name, help) uint64_t name;
        BROKER_COUNTERS(X)
#undef X
    } counters;

    struct base_buffer batch; /* packed messages for the next commit */
    uint64_t batch_count, batch_events;
    struct broker_pending pending[BROKER_MAX_PENDING];
    size_t pending_count;

    struct broker_relay relays[BROKER_MAX_RELAYS];
    size_t relay_count;
    uint64_t swept_ms, sweep_ms; /* the last sweep, and the next */

    struct broker_waiter waiters[BROKER_MAX_WAITS];
    size_t waiter_count;
    uint64_t waiters_due_ms;

    struct base_buffer subscribers; /* an array, private to subscribers.c */
    size_t subscriber_count;
    _Atomic uint64_t queued_bytes; /* of large events that some subscriber has yet to take */
};

/* ---- requests.c ---- */

/* Each reads a bounded number of requests, and leaves the last of them to be committed. */
void broker_take_requests(struct broker *broker);
void broker_take_plain_events(struct broker *broker);

/* Answers the pending requests. `before` is where the log ended before their commit. */
void broker_answer_pending(struct broker *broker, tierce_status status, struct bus_position before);

/* Starts a message to the peer. False, with errno EHOSTUNREACH if it is gone. */
bool broker_send_route(struct broker *broker, const struct broker_route *route);
bool broker_send_frame(struct broker *broker, const struct broker_route *route,
                       const struct bus_frame *frame);

/* ---- relays.c ---- */

void broker_load_relays(struct broker *broker);
tierce_status broker_take_ping(struct broker *broker, const struct broker_route *route,
                               const struct bus_frame *frame);
void broker_feed_relays(struct broker *broker, struct bus_position before);

/* Forgets relays that have long been silent, and sets the time of the next sweep. */
void broker_sweep_relays(struct broker *broker);

/* ---- confirm.c ---- */

/* The waiter's `wait` is a new one with its patience alone, or the last verdict. */
tierce_status broker_add_waiter(struct broker *broker, const struct broker_waiter *waiter);
void broker_judge_waiters(struct broker *broker);

/* ---- report.c ---- */

void broker_format_position(struct bus_position position, char json[BROKER_POSITION_SIZE]);

/* ---- subscribers.c ---- */

void broker_track_subscribers(struct broker *broker);
void broker_feed_subscribers(struct broker *broker, struct bus_position before);
