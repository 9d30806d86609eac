/* The relays that follow the broker: their leases, their replays and their feed.
 *
 * The feed goes out on the socket that answers pings, not on the PUB socket. There it stays in
 * order with the pongs, its queue can be bounded in bytes, and no stock subscriber can see it. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/util.h"
#include "bus/broker/state.h"

enum {
    REPLAY_BYTES = 256 << 10,
    SHORTEST_SWEEP_MS = 10,
    LONGEST_SWEEP_MS = 1000,
    LEASES_REMEMBERED = 3 /* A wait that starts within two leases of a ping ends within three. */
};

static const struct bus_frame prod = {BUS_FRAME_PROD};

static void log_host(const struct broker *broker, tierce_log_level level,
                     const struct broker_lease *lease, const char *what)
{
    if (lease->host)
        base_log(&broker->options.log, level, "host " BROKER_HOST_FORMAT " %s", lease->name,
                 lease->host, what);
}

static void sweep_in_time_for(struct broker *broker, const struct broker_lease *lease)
{
    uint64_t interval_ms = base_max(lease->length_ms / 4, SHORTEST_SWEEP_MS);
    broker->sweep_ms = base_min(broker->sweep_ms, broker->now_ms + interval_ms);
}

static struct broker_relay *add(struct broker *broker, const struct broker_lease *lease)
{
    sweep_in_time_for(broker, lease);
    struct broker_relay *relay = &broker->relays[broker->relay_count++];
    /* Until it pings, nothing says that it is older than any other relay of its host. */
    *relay = (struct broker_relay){*lease, broker->now_ms, broker->now_ms, .pinged_ns = UINT64_MAX};
    return relay;
}

/* Moves the last relay into its place. */
static void forget(struct broker *broker, struct broker_relay *relay)
{
    if (relay->lease.host)
        broker_log_drop_lease(&broker->log, relay->lease.relay);
    *relay = broker->relays[--broker->relay_count];
}

static struct broker_relay *find(struct broker *broker, uint64_t id)
{
    for (size_t i = 0; i < broker->relay_count; i++)
        if (broker->relays[i].lease.relay == id)
            return &broker->relays[i];
    return NULL;
}

void broker_load_relays(struct broker *broker)
{
    struct broker_lease lease = {0};
    while (broker->relay_count < BROKER_MAX_RELAYS && broker_log_next_lease(&broker->log, &lease))
        add(broker, &lease);
}

void broker_sweep_relays(struct broker *broker)
{
    /* A sweep this late means that the broker was stopped. That silence was not the hosts'. */
    uint64_t since_ms = broker->now_ms - broker->swept_ms;
    uint64_t deaf_ms = since_ms > 2 * (broker->sweep_ms - broker->swept_ms) ? since_ms : 0;
    broker->swept_ms = broker->now_ms;
    broker->sweep_ms = broker->now_ms + LONGEST_SWEEP_MS;
    for (size_t i = broker->relay_count; i-- > 0;) {
        struct broker_relay *relay = &broker->relays[i];
        relay->heard_ms = base_min(relay->heard_ms + deaf_ms, broker->now_ms);
        sweep_in_time_for(broker, &relay->lease);
        uint64_t kept_ms = LEASES_REMEMBERED * relay->lease.length_ms + BASE_CLOCK_LAG_MS;
        if (broker->now_ms <= relay->heard_ms + kept_ms)
            continue;
        log_host(broker, TIERCE_LOG_INFO, &relay->lease, "has a relay that fell silent");
        forget(broker, relay);
    }
}

/* ---- Leases ---- */

/* Whether it closed before the ping was sent, or died before the pinging relay took its place. */
static bool is_over(struct broker *broker, const struct broker_relay *relay,
                    const struct bus_ping *ping)
{
    return (relay->retired && relay->pinged_ns < ping->sent_ns) ||
           (relay->pinged_ns < ping->opened_ns &&
            !broker_send_frame(broker, &relay->route, &prod) && errno == EHOSTUNREACH);
}

/* Forgets the host's earlier relays, if the pinging one covers their lease or is giving it up. */
static void succeed_earlier_relays(struct broker *broker, const struct bus_ping *ping)
{
    for (size_t i = broker->relay_count; i-- > 0;) {
        struct broker_relay *relay = &broker->relays[i];
        if (relay->lease.host == ping->host && relay->lease.relay != ping->relay &&
            (ping->purpose == BUS_PING_LEAVE || relay->lease.length_ms <= ping->lease_ms) &&
            is_over(broker, relay, ping))
            forget(broker, relay);
    }
}

/* A host's relays share one cursor, so each speaks for all. */
static void note_cursor(struct broker *broker, const struct bus_ping *ping)
{
    if (!broker_log_knows(&broker->log, ping->cursor))
        return;
    uint64_t epoch = broker->log.history.epoch;
    for (size_t i = 0; i < broker->relay_count; i++) {
        struct broker_relay *relay = &broker->relays[i];
        if (relay->lease.host == ping->host &&
            (relay->cursor.epoch != epoch || bus_has_reached(ping->cursor, relay->cursor)))
            relay->cursor = ping->cursor;
    }
}

/* The lease is in the log before any pong tells the host that it has one. */
static tierce_status grant(struct broker *broker, const struct bus_frame *frame,
                           struct broker_relay **out)
{
    const struct bus_ping *ping = &frame->ping;
    struct broker_lease lease = {ping->relay, ping->host, base_min(ping->lease_ms, BASE_NEVER),
                                 "?"};
    struct broker_relay *relay = *out = find(broker, ping->relay);
    if (relay && relay->lease.length_ms == lease.length_ms)
        return TIERCE_OK;
    if (!relay && broker->relay_count == BROKER_MAX_RELAYS)
        return base_fail(TIERCE_UNAVAILABLE, "a host cannot join: %d relays is the limit",
                         BROKER_MAX_RELAYS);
    if (frame->payload_size < sizeof lease.name &&
        base_is_printable(frame->payload, frame->payload_size))
        memcpy(lease.name, frame->payload, frame->payload_size);
    tierce_status status = lease.host ? broker_log_put_lease(&broker->log, &lease) : TIERCE_OK;
    if (status != TIERCE_OK)
        return status;
    if (relay) {
        relay->lease = lease;
    } else {
        *out = add(broker, &lease);
        log_host(broker, TIERCE_LOG_DEBUG, &lease, "has a new relay");
    }
    return TIERCE_OK;
}

static void take_farewell(struct broker *broker, const struct bus_ping *ping)
{
    struct broker_relay *relay = find(broker, ping->relay);
    if (relay && ping->purpose == BUS_PING_LEAVE) {
        log_host(broker, TIERCE_LOG_DEBUG, &relay->lease, "has left");
        forget(broker, relay);
    } else if (relay) {
        relay->retired = true;
        relay->pinged_ns = ping->sent_ns;
        relay->fed = false;
    }
    if (ping->purpose == BUS_PING_LEAVE)
        succeed_earlier_relays(broker, ping);
}

/* ---- The feed ---- */

static bool has_room(const struct broker_relay *relay)
{
    return relay->sent - relay->received < BUS_FEED_WINDOW;
}

static void note_connection(struct broker_relay *relay, const struct broker_route *route,
                            const struct bus_ping *ping)
{
    if (relay->route.size != route->size ||
        memcmp(relay->route.parts, route->parts, route->size) != 0) {
        relay->route = *route;
        relay->fed = false;
        relay->sent = 0;
    }
    relay->received = ping->received;
    relay->sent = base_max(relay->sent, ping->received);
}

/* Fills in the pong with the next stretch after the cursor, or with the news that it is lost. */
static void replay(struct broker *broker, struct broker_relay *relay, struct bus_position cursor,
                   struct bus_frame *pong)
{
    struct bus_feed *feed = &pong->feed;
    struct base_buffer *messages = &broker->scratch;
    base_buffer_reset(messages);
    feed->from = cursor;
    tierce_status status = TIERCE_NOT_FOUND;
    if (broker_log_knows(&broker->log, cursor))
        status = broker_log_read(&broker->log, &cursor.sequence, has_room(relay) ? REPLAY_BYTES : 0,
                                 messages);
    if (status == TIERCE_NOT_FOUND) {
        feed->lost = true;
        if (cursor.epoch) {
            broker->counters.flushes++;
            log_host(broker, TIERCE_LOG_WARNING, &relay->lease,
                     "missed more than the log holds, and drops what it has cached");
        }
    } else {
        feed->to.sequence = cursor.sequence;
        pong->payload = messages->data;
        pong->payload_size = messages->size;
        broker->counters.replays += messages->size != 0;
    }
    relay->fed = feed->to.sequence == feed->newest;
}

tierce_status broker_take_ping(struct broker *broker, const struct broker_route *route,
                               const struct bus_frame *frame)
{
    const struct bus_ping *ping = &frame->ping;
    struct bus_position end = broker_log_end(&broker->log);
    struct bus_frame pong = {BUS_FRAME_PONG,
                             .feed = {end, end, .newest = end.sequence, .ping_ns = ping->sent_ns}};
    if (ping->relay == 0 || ping->purpose > BUS_PING_LEAVE)
        return base_fail(TIERCE_INVALID, "a ping is malformed");
    if (ping->purpose >= BUS_PING_RETIRE) {
        take_farewell(broker, ping);
        broker_send_frame(broker, route, &pong);
        return TIERCE_OK;
    }

    struct broker_relay *relay = NULL;
    tierce_status status = grant(broker, frame, &relay);
    if (status != TIERCE_OK)
        return status;
    relay->heard_ms = broker->now_ms;
    relay->pinged_ns = ping->sent_ns;
    note_connection(relay, route, ping);
    if (!relay->fed || ping->purpose == BUS_PING_REPLAY ||
        !broker_log_knows(&broker->log, ping->cursor))
        replay(broker, relay, ping->cursor, &pong);
    pong.feed.sent = relay->sent += bus_wire_cost(&pong);
    if (!broker_send_frame(broker, route, &pong))
        relay->fed = false;

    if (ping->host) {
        note_cursor(broker, ping);
        succeed_earlier_relays(broker, ping);
    }
    return TIERCE_OK;
}

void broker_feed_relays(struct broker *broker, struct bus_position before)
{
    if (broker->relay_count == 0)
        return;
    struct bus_frame frame = {BUS_FRAME_FEED, .feed = {before, broker_log_end(&broker->log)},
                              .payload = broker->batch.data, .payload_size = broker->batch.size};
    zmq_msg_t shared;
    bool encoded = bus_frame_to_part(&frame, &shared);
    for (size_t i = 0; i < broker->relay_count; i++) {
        struct broker_relay *relay = &broker->relays[i];
        if (!relay->fed)
            continue;
        relay->fed = encoded && has_room(relay) && broker_send_route(broker, &relay->route);
        if (relay->fed) {
            zmq_msg_t copy;
            zmq_msg_init(&copy);
            zmq_msg_copy(&copy, &shared);
            bus_send_message(broker->ports.requests, &copy, false);
            relay->sent += bus_wire_cost(&frame);
        } else {
            broker_send_frame(broker, &relay->route, &prod);
        }
    }
    if (encoded)
        zmq_msg_close(&shared);
}
