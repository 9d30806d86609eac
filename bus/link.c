/* Follows the broker for a relay. One thread.
 *
 * Everything travels on one line, in order. The link pings with its owner's cursor, one ping at a
 * time. The pong replays a stretch of what follows the cursor; once a replay has reached the log's
 * end, the broker feeds each new batch unasked. The link keeps no cursor of its own: it compares
 * every frame with the owner's, and whenever the two do not join up, it asks for a replay. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/status.h"
#include "base/util.h"
#include "bus/line.h"

enum {
    PINGS_PER_LEASE = 5,
    SHORTEST_INTERVAL_MS = 5,
    SHORTEST_SILENCE_MS = 500,
    LONGEST_SILENCE_MS = 2500,
    RETRY_MS = 50, /* after a refusal, or an owner that could not move its cursor */
    FAREWELL_MS = 200,
    STEP_COST = 512 << 10
};

struct bus_batch {
    struct base_buffer payload;
};

struct bus_link {
    const struct bus_dialer *dialer;
    struct bus_link_hooks hooks;
    void *arg;
    char name[BUS_HOST_NAME_SIZE];
    uint64_t interval_ms, silence_ms;

    struct bus_line line;
    bool unreachable;
    uint64_t received;

    struct bus_ping ping; /* the last one sent */
    bool ping_in_flight;
    uint64_t asked_ms;    /* when it was sent, on the cache's clock */
    uint64_t ping_due_ms; /* real time, like the rest */
    uint64_t rest_until_ms;
    bool behind, gap_noted;

    /* The oldest pong that the cursor has yet to reach, if its epoch is not zero. */
    struct bus_position goal;
    uint64_t goal_asked_ms;

    struct bus_batch outbox;
    uint64_t outbox_sent_ms; /* zero unless it is in flight on this line */

    struct base_buffer messages; /* a frame's, as an array */
};

tierce_status bus_link_open(struct bus *bus, uint64_t host, const struct bus_link_hooks *hooks,
                            void *arg, struct bus_link **out)
{
    struct bus_link *link = malloc(sizeof *link);
    if (!link)
        return base_no_memory();
    *link = (struct bus_link){
        .dialer = bus_dialer_of(bus),
        .hooks = *hooks,
        .arg = arg,
        .ping = {.relay = base_random(), .host = host, .opened_ns = base_real_ns()}};
    const struct base_bus_config *config = link->dialer->config;
    if (config->host_name)
        memcpy(link->name, config->host_name, strnlen(config->host_name, sizeof link->name - 1));
    else
        gethostname(link->name, sizeof link->name - 1);
    bus_link_set_staleness(link, config->max_staleness_ms, config->max_staleness_ms);
    *out = link;
    return TIERCE_OK;
}

void bus_link_set_staleness(struct bus_link *link, uint64_t least_ms, uint64_t greatest_ms)
{
    uint64_t interval_ms = base_max(least_ms / PINGS_PER_LEASE, SHORTEST_INTERVAL_MS);
    if (interval_ms < link->interval_ms || greatest_ms != link->ping.lease_ms)
        link->ping_due_ms = 0;
    link->interval_ms = interval_ms;
    link->silence_ms = base_min(base_max(least_ms / 2, SHORTEST_SILENCE_MS), LONGEST_SILENCE_MS);
    link->ping.lease_ms = greatest_ms;
}

bool bus_batch_add(struct bus_batch *batch, const struct bus_message *message)
{
    return batch->payload.size < BUS_BATCH_SIZE && bus_wire_pack(&batch->payload, message);
}

static void note(const struct bus_link *link, enum bus_note what, uint64_t value)
{
    if (link->hooks.note)
        link->hooks.note(link->arg, what, value);
}

static void set_unreachable(struct bus_link *link, bool unreachable)
{
    if (link->unreachable != unreachable)
        note(link, unreachable ? BUS_NOTE_UNREACHABLE : BUS_NOTE_REACHABLE, 0);
    link->unreachable = unreachable;
}

const char *bus_link_trouble(const struct bus_link *link)
{
    return link->line.trouble ? link->line.trouble : "it does not answer";
}

/* ---- Sending ---- */

static void send_ping(struct bus_link *link, enum bus_ping_purpose purpose)
{
    link->asked_ms = base_now_ms();
    link->ping.sent_ns = base_real_ns();
    link->ping.purpose = purpose;
    link->ping.received = link->received;
    link->ping_in_flight = true;
    link->ping_due_ms = base_after(link->ping.sent_ns / 1000000, link->interval_ms);
    bus_line_send(&link->line,
                  &(struct bus_frame){BUS_FRAME_PING, .ping = link->ping, .payload = link->name,
                                      .payload_size = strlen(link->name)});
}

static void ping_if_due(struct bus_link *link, uint64_t now_ms)
{
    if (!link->line.socket || link->ping_in_flight ||
        now_ms < base_max(link->ping_due_ms, link->rest_until_ms))
        return;
    link->ping.cursor = link->hooks.cursor(link->arg);
    send_ping(link, link->behind ? BUS_PING_REPLAY : BUS_PING_FOLLOW);
}

static void send_outbox(struct bus_link *link, uint64_t now_ms)
{
    const struct base_buffer *payload = &link->outbox.payload;
    if (!payload->size && link->hooks.collect)
        link->hooks.collect(link->arg, &link->outbox);
    if (!payload->size || !link->line.socket || link->outbox_sent_ms ||
        now_ms < link->rest_until_ms)
        return;
    link->outbox_sent_ms = now_ms;
    bus_line_send(&link->line, &(struct bus_frame){BUS_FRAME_SEND, .payload = payload->data,
                                                   .payload_size = payload->size});
}

/* ---- Receiving ---- */

/* Another link may have moved the cursor into the feed's stretch. In an older epoch only the
 * position that the broker checked is known to belong to its history. */
static bool continues(const struct bus_feed *feed, struct bus_position cursor)
{
    if (feed->lost || feed->from.epoch != feed->to.epoch)
        return bus_same_position(cursor, feed->from);
    return bus_has_reached(cursor, feed->from) && cursor.sequence < feed->to.sequence;
}

static void apply(struct bus_link *link, const struct bus_frame *frame, struct bus_position cursor)
{
    const struct bus_feed *feed = &frame->feed;
    uint64_t count = feed->to.sequence - feed->from.sequence;
    if (count > frame->payload_size / BUS_MESSAGE_OVERHEAD)
        return;
    base_buffer_reset(&link->messages);
    struct bus_message *messages =
        (void *)base_buffer_extend(&link->messages, count * sizeof *messages);
    if (!messages)
        return;
    const char *at = frame->payload, *end = at + frame->payload_size;
    for (uint64_t i = 0; i < count; i++) {
        if (!bus_wire_unpack(&at, end, &messages[i]))
            return;
        messages[i].sequence = feed->from.sequence + 1 + i;
    }
    uint64_t seen = cursor.sequence - feed->from.sequence;
    link->hooks.apply(link->arg, cursor, messages + seen, count - seen, feed->to);
}

/* Hands the owner what it lacks of a FEED or a PONG, and updates *cursor. False if the owner
 * could not take it. */
static bool follow(struct bus_link *link, const struct bus_frame *frame,
                   struct bus_position *cursor)
{
    struct bus_position from = *cursor = link->hooks.cursor(link->arg);
    if (!continues(&frame->feed, from))
        return true;
    if (frame->feed.lost)
        link->hooks.lost(link->arg, from, frame->feed.to);
    else
        apply(link, frame, from);
    *cursor = link->hooks.cursor(link->arg);
    if (!bus_same_position(*cursor, from))
        return true;
    link->rest_until_ms = base_real_ms() + RETRY_MS;
    return false;
}

static void take_feed(struct bus_link *link, const struct bus_frame *frame)
{
    link->received += bus_wire_cost(frame);
    note(link, BUS_NOTE_NEWEST, frame->feed.to.sequence);
    struct bus_position cursor;
    link->behind = !follow(link, frame, &cursor) || !bus_has_reached(cursor, frame->feed.to);
    if (link->behind || link->received - link->ping.received > BUS_FEED_WINDOW / 8)
        link->ping_due_ms = 0;
}

/* A pong vouches for the time its ping was sent, once the cursor has reached its newest. During a
 * replay that chases a growing log the latest pong is always ahead, so an older one is kept. */
static void vouch(struct bus_link *link, struct bus_position cursor, struct bus_position newest)
{
    if (bus_has_reached(cursor, newest)) {
        link->goal.epoch = 0;
        link->hooks.synced(link->arg, link->asked_ms);
        return;
    }
    if (link->goal.epoch == newest.epoch) {
        if (!bus_has_reached(cursor, link->goal))
            return;
        link->hooks.synced(link->arg, link->goal_asked_ms);
    }
    link->goal = newest;
    link->goal_asked_ms = link->asked_ms;
}

static void take_pong(struct bus_link *link, const struct bus_frame *frame)
{
    const struct bus_feed *feed = &frame->feed;
    if (!link->ping_in_flight || feed->ping_ns != link->ping.sent_ns)
        return;
    link->ping_in_flight = false;
    link->received = feed->sent;
    set_unreachable(link, false);
    note(link, BUS_NOTE_NEWEST, feed->newest);

    bool missed = feed->lost ? feed->from.epoch != 0 : frame->payload_size != 0;
    if (missed && !link->gap_noted)
        note(link, BUS_NOTE_GAP, 0);
    if (frame->payload_size)
        note(link, BUS_NOTE_REPLAY, feed->to.sequence - feed->from.sequence);

    struct bus_position cursor, newest = {feed->to.epoch, feed->newest};
    bool taken = follow(link, frame, &cursor);
    link->behind = !taken || !bus_has_reached(cursor, newest);
    link->gap_noted = link->behind && (missed || link->gap_noted);
    /* After a replay too, since a confirmation may be waiting to hear of the new cursor. */
    if (link->behind || !bus_same_position(feed->from, feed->to))
        link->ping_due_ms = 0;
    if (taken && link->hooks.synced)
        vouch(link, cursor, newest);
}

static void take_refusal(struct bus_link *link, const struct bus_refusal *refusal)
{
    link->rest_until_ms = base_real_ms() + RETRY_MS;
    if (refusal->request == BUS_FRAME_SEND) {
        link->outbox_sent_ms = 0;
        return;
    }
    bus_line_drop(&link->line, "it refused this host; its log says why");
}

static void take(struct bus_link *link, const struct bus_frame *frame)
{
    if (frame->type == BUS_FRAME_FEED) {
        take_feed(link, frame);
    } else if (frame->type == BUS_FRAME_PONG) {
        take_pong(link, frame);
    } else if (frame->type == BUS_FRAME_PROD) {
        link->ping_due_ms = 0;
    } else if (frame->type == BUS_FRAME_REFUSAL) {
        take_refusal(link, &frame->refusal);
    } else if (frame->type == BUS_FRAME_ACK && link->outbox_sent_ms) {
        link->outbox_sent_ms = 0;
        base_buffer_reset(&link->outbox.payload);
        link->hooks.delivered(link->arg);
    }
}

/* ---- Stepping ---- */

/* When the oldest unanswered request will have waited too long. */
static uint64_t silent_at_ms(const struct bus_link *link)
{
    uint64_t sent_ms = link->ping_in_flight ? link->ping.sent_ns / 1000000 : BASE_NEVER;
    if (link->outbox_sent_ms)
        sent_ms = base_min(sent_ms, link->outbox_sent_ms);
    return base_after(sent_ms, link->silence_ms);
}

static uint64_t next_due_ms(const struct bus_link *link, uint64_t now_ms)
{
    if (!link->line.socket)
        return link->unreachable ? BASE_NEVER : now_ms;
    uint64_t due_ms = silent_at_ms(link);
    if (now_ms < link->rest_until_ms)
        return base_min(due_ms, link->rest_until_ms);
    return link->ping_in_flight ? due_ms : base_min(due_ms, link->ping_due_ms);
}

bool bus_link_step(struct bus_link *link, int wake_fd, uint64_t timeout_ms)
{
    if (bus_line_dial(&link->line, link->dialer)) {
        link->ping_in_flight = false;
        link->received = link->ping_due_ms = link->outbox_sent_ms = 0;
    }
    uint64_t now_ms = base_real_ms();
    ping_if_due(link, now_ms);
    send_outbox(link, now_ms);

    uint64_t until_ms = base_min(base_after(now_ms, timeout_ms), next_due_ms(link, now_ms));
    bool woken = bus_line_wait(&link->line, wake_fd, until_ms);
    uint64_t cost = 0;
    for (struct bus_frame frame; cost < STEP_COST && bus_line_receive(&link->line, &frame);) {
        cost += bus_wire_cost(&frame);
        take(link, &frame);
    }

    now_ms = base_real_ms();
    if (link->line.socket && cost == 0 && now_ms >= silent_at_ms(link))
        bus_line_drop(&link->line, NULL);
    if (!link->line.socket)
        set_unreachable(link, true);
    ping_if_due(link, now_ms);
    return woken;
}

/* Waits for the answer, because closing a connection can destroy what it has yet to deliver. */
static void say_farewell(struct bus_link *link, bool leave)
{
    bus_line_dial(&link->line, link->dialer);
    send_ping(link, leave ? BUS_PING_LEAVE : BUS_PING_RETIRE);
    uint64_t deadline_ms = base_real_ms() + FAREWELL_MS;
    while (link->line.socket && base_real_ms() < deadline_ms) {
        bus_line_wait(&link->line, -1, deadline_ms);
        struct bus_frame frame;
        if (bus_line_receive(&link->line, &frame) && frame.type == BUS_FRAME_PONG &&
            frame.feed.ping_ns == link->ping.sent_ns)
            return;
    }
}

void bus_link_close(struct bus_link *link, bool leave)
{
    if (!link)
        return;
    if (link->ping.host && !link->unreachable)
        say_farewell(link, leave);
    bus_line_drop(&link->line, NULL);
    base_buffer_free(&link->outbox.payload);
    base_buffer_free(&link->messages);
    free(link);
}
