#include "core/relay.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/status.h"
#include "bus/bus.h"
#include "core/rules.h"
#include "host/outbox.h"
#include "host/registry.h"
#include "host/relay.h"

enum {
    TICKS_PER_STALENESS = 20,
    TICKS_PER_TERM = 4,
    LONGEST_TICK_MS = 250,
    MESSAGES_PER_PACE = 16
};

struct relay {
    struct core_seat *seat;
    struct bus_link *link; /* while it holds the office */
    struct base_buffer scratch;

    /* What the batch in flight covers. */
    uint64_t sending_until;
    uint64_t sending_clears[BASE_MAX_CACHES + 1];
};

static struct host_control *control_of(const struct relay *relay)
{
    return relay->seat->host.control;
}

/* ---- From the bus ---- */

static struct bus_position get_cursor(void *arg)
{
    struct relay *relay = arg;
    struct host_cursor cursor = host_get_cursor(&relay->seat->host);
    return (struct bus_position){cursor.epoch, cursor.sequence};
}

static void move_cursor(struct relay *relay, struct bus_position from, struct bus_position to)
{
    host_move_cursor(&relay->seat->host, (struct host_cursor){from.epoch, from.sequence},
                     (struct host_cursor){to.epoch, to.sequence});
}

static void apply_change(struct core_seat *seat, const struct bus_message *message,
                         const struct core_source *source)
{
    unsigned cache = host_find_cache(&seat->host, message->name, message->name_size);
    if (!cache || !seat->host.control->caches[cache].fleet)
        return;
    tierce_key key = {message->body, message->body_size};
    if (message->kind == BUS_CLEAR || key.size > TIERCE_MAX_KEY_SIZE)
        core_clear(seat, cache, source);
    else if (message->kind == BUS_EXPIRE)
        core_record_expiry(seat, cache, key, source);
    else
        core_record(seat, cache, message->kind == BUS_TAG ? HOST_RECORD_TAG : HOST_RECORD_KEY, key,
                    source);
}

static void apply(void *arg, struct bus_position from, const struct bus_message *messages,
                  size_t count, struct bus_position to)
{
    struct relay *relay = arg;
    struct core_seat *seat = relay->seat;
    struct core_rulebook *book = core_rulebook(seat);
    for (size_t i = 0; i < count; i++) {
        const struct bus_message *message = &messages[i];
        struct core_source source = {HOST_RECORD_REMOTE, message->sequence};
        if (message->host == control_of(relay)->identity.id)
            continue;
        if (message->kind == BUS_EVENT) {
            source.topic = message->name;
            source.topic_size = message->name_size;
            core_apply_event(seat, book, &source, message->body, message->body_size,
                             &relay->scratch);
        } else {
            apply_change(seat, message, &source);
        }
        if (i % MESSAGES_PER_PACE == MESSAGES_PER_PACE - 1)
            core_pace(seat);
    }
    host_pulse(&seat->host);
    control_of(relay)->bus_events += count;
    move_cursor(relay, from, to);
    core_pace(seat);
}

static void lost(void *arg, struct bus_position from, struct bus_position to)
{
    struct relay *relay = arg;
    struct host_control *control = control_of(relay);
    for (unsigned cache = 1; cache <= control->cache_count; cache++)
        if (control->caches[cache].fleet || control->caches[cache].ruled)
            host_clear_cache(&relay->seat->host, cache,
                             from.epoch ? "a gap that the broker could not replay"
                                        : "the host's first contact with the broker");
    move_cursor(relay, from, to);
    if (from.epoch) {
        control->bus_flushes++;
        base_log(&relay->seat->handle->log, TIERCE_LOG_WARNING,
                 "caches cleared on this host: the broker no longer has the events that it missed");
    }
}

static void synced(void *arg, uint64_t asked_ms)
{
    struct host_control *control = control_of(arg);
    base_raise(&control->synced_ms, asked_ms);
    control->syncs++;
}

static void note(void *arg, enum bus_note what, uint64_t value)
{
    struct relay *relay = arg;
    struct host_control *control = control_of(relay);
    const tierce *t = relay->seat->handle;
    if (what == BUS_NOTE_GAP)
        control->bus_gaps++;
    else if (what == BUS_NOTE_REPLAY)
        control->bus_replays++;
    else if (what == BUS_NOTE_NEWEST)
        control->bus_newest = value;
    else if (what == BUS_NOTE_UNREACHABLE && !atomic_exchange(&control->broker_silent, true))
        base_log(
            &t->log, TIERCE_LOG_WARNING,
            "the broker at %s is out of reach (%s); meanwhile entries last at most max_staleness",
            t->config.bus.broker, bus_link_trouble(relay->link));
    else if (what == BUS_NOTE_REACHABLE && atomic_exchange(&control->broker_silent, false))
        base_log(&t->log, TIERCE_LOG_INFO, "the broker at %s answers again", t->config.bus.broker);
}

/* ---- To the bus ---- */

static bool add(struct relay *relay, struct bus_batch *batch, enum bus_kind kind, unsigned cache,
                const void *key, size_t key_size)
{
    struct host_control *control = control_of(relay);
    const char *name = control->caches[cache].name;
    struct bus_message message = {kind, 0, control->identity.id, name, key, strlen(name), key_size};
    return bus_batch_add(batch, &message);
}

/* True if it added any. */
static bool collect_records(struct relay *relay, struct bus_batch *batch)
{
    struct host *host = &relay->seat->host;
    /* `sent` last: a writer that finds the outbox empty first moves it up to its own record. */
    uint64_t until = base_min(host_head(host), host->control->outgoing_end);
    uint64_t position = relay->sending_until = host->control->sent;
    struct host_record record;
    struct host_record_text text;
    bool any = false;
    while (position < until) {
        if (!host_read(host, &position, &record, &text)) {
            host_write_off_outbox(host);
            break;
        }
        const struct host_record_head *change = &record.head;
        if (change->flags & HOST_RECORD_OUTGOING) {
            enum bus_kind kind = change->kind == HOST_RECORD_TAG      ? BUS_TAG
                                 : change->kind == HOST_RECORD_EXPIRE ? BUS_EXPIRE
                                                                      : BUS_KEY;
            if (!add(relay, batch, kind, change->cache, record.key, change->key_size))
                break;
            any = true;
        }
        relay->sending_until = position;
    }
    return any;
}

static void collect(void *arg, struct bus_batch *batch)
{
    struct relay *relay = arg;
    struct host_control *control = control_of(relay);
    host_relay_will_sleep(&relay->seat->host);
    if (!collect_records(relay, batch))
        base_raise(&control->sent, relay->sending_until);
    for (unsigned cache = 1; cache <= control->cache_count; cache++) {
        uint64_t owed = control->caches[cache].clears_owed;
        bool paying =
            owed > control->caches[cache].clears_paid && add(relay, batch, BUS_CLEAR, cache, "", 0);
        relay->sending_clears[cache] = paying ? owed : 0;
    }
}

static void delivered(void *arg)
{
    struct relay *relay = arg;
    struct host_control *control = control_of(relay);
    base_raise(&control->sent, relay->sending_until);
    for (unsigned cache = 1; cache <= control->cache_count; cache++)
        base_raise(&control->caches[cache].clears_paid, relay->sending_clears[cache]);
}

tierce_status core_drain_outbox(tierce *t, uint64_t until_ms, bool impatient)
{
    struct host_outbox_goal goal;
    for (uint64_t host = 0;; usleep(100)) {
        struct core_seat *seat;
        tierce_status status = core_seat(t, base_now_ms(), &seat);
        if (status != TIERCE_OK)
            return status;
        if (seat->host.control->identity.id != host)
            host_outbox_set_goal(&seat->host, &goal);
        host = seat->host.control->identity.id;
        /* A retired host's outbox empties by moving to the next. */
        if (host_outbox_reached(&seat->host, &goal) && !core_is_retired(seat))
            return TIERCE_OK;
        if (base_real_ms() >= until_ms || (impatient && seat->host.control->broker_silent))
            return base_fail(TIERCE_TIMEOUT,
                             "the broker at %s has not acknowledged this host's changes; they stay "
                             "in its outbox",
                             t->config.bus.broker);
    }
}

/* ---- The office ---- */

static const struct bus_link_hooks hooks = {get_cursor, apply,     lost, synced,
                                            collect,    delivered, note};

static void step_down(struct relay *relay, bool leave)
{
    if (relay->link)
        bus_link_close(relay->link, leave);
    relay->link = NULL;
}

static bool open_link(struct relay *relay)
{
    memset(relay->sending_clears, 0, sizeof relay->sending_clears);
    control_of(relay)->broker_silent = false;
    return bus_link_open(relay->seat->handle->bus, control_of(relay)->identity.id, &hooks, relay,
                         &relay->link) == TIERCE_OK;
}

/* One turn as the relay, or as its understudy. */
static void take_turn(struct relay *relay)
{
    struct host *host = &relay->seat->host;
    struct host_control *control = host->control;
    uint32_t heard = control->bell;
    uint64_t tick_ms =
        base_min(base_max(control->least_staleness_ms / TICKS_PER_STALENESS, 5), LONGEST_TICK_MS);
    bool able = core_rulebook_is_complete(core_rulebook(relay->seat));
    if (host_hold_office(host, able, TICKS_PER_TERM * tick_ms) &&
        (relay->link || open_link(relay))) {
        bus_link_set_staleness(relay->link, control->least_staleness_ms,
                               control->greatest_staleness_ms);
        if (bus_link_step(relay->link, host->wake_fds[0], tick_ms))
            host_drain_wakes(host);
        return;
    }
    step_down(relay, false);
    host_resign_office(host);
    if (!relay->seat->handle->closing && !control->retired)
        host_doze(host, heard, tick_ms);
}

void *core_relay(void *handle)
{
    tierce *t = handle;
    struct relay relay = {t->seat};
    while (!t->closing) {
        struct core_seat *seat;
        if (core_seat(t, base_now_ms(), &seat) != TIERCE_OK) {
            usleep(LONGEST_TICK_MS * 1000);
            continue;
        }
        if (seat != relay.seat)
            step_down(&relay, true); /* nobody is served from a retired host */
        relay.seat = seat;
        take_turn(&relay);
    }
    step_down(&relay, false);
    host_resign_office(&relay.seat->host);
    base_buffer_free(&relay.scratch);
    return NULL;
}

void core_relay_leave(struct core_seat *seat)
{
    struct relay relay = {seat};
    if (!seat->host.control->broker_silent && open_link(&relay))
        step_down(&relay, true);
    base_buffer_free(&relay.scratch);
}
