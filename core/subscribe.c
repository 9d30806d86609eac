#include "core/subscribe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/json.h"
#include "base/status.h"
#include "core/seat.h"
#include "host/relay.h"

enum {
    QUEUE_BYTES = 8 << 20,
    QUEUE_PATIENCE_MS = 3000
};

/* Never changed once it is in the list, but for `next`. */
struct core_subscription {
    _Atomic(struct core_subscription *) next;
    void (*receive)(void *arg, const char *topic, const char *json);
    void *arg;
    struct bus_position after; /* where the events stood when it was made */
    char pattern[BASE_MAX_TOPIC_SIZE + 1];
};

static bool is_wanted(const tierce *t, const char *topic, size_t size)
{
    for (const struct core_subscription *one = t->subscribers.first; one; one = one->next)
        if (base_topic_matches(one->pattern, topic, size))
            return true;
    return false;
}

static void deliver(tierce *t, struct bus_position at, const char *topic, const char *json)
{
    for (const struct core_subscription *one = t->subscribers.first;
         one && !t->subscribers.stopping; one = one->next)
        if ((at.epoch != one->after.epoch || at.sequence > one->after.sequence) &&
            base_topic_matches(one->pattern, topic, strlen(topic)))
            one->receive(one->arg, topic, json);
}

/* Adds both, or neither. */
static bool append_event(struct base_buffer *buffer, const char *topic, size_t topic_size,
                         const char *json, size_t json_size)
{
    char *at = base_buffer_extend(buffer, topic_size + json_size + 2);
    if (!at) {
        buffer->failed = false;
        return false;
    }
    at = mempcpy(at, topic, topic_size);
    *at++ = '\0';
    *(char *)mempcpy(at, json, json_size) = '\0';
    return true;
}

/* ---- From the bus ---- */

static struct bus_position get_cursor(void *arg)
{
    tierce *t = arg;
    pthread_mutex_lock(&t->lock);
    struct bus_position cursor = t->subscribers.cursor;
    pthread_mutex_unlock(&t->lock);
    return cursor;
}

static void set_cursor(tierce *t, struct bus_position cursor)
{
    pthread_mutex_lock(&t->lock);
    t->subscribers.cursor = cursor;
    pthread_mutex_unlock(&t->lock);
}

/* So that a callback which reads the cache does not find what its event evicts: waits until the
 * relay has applied the events, or the lease has run out for want of them. */
static void await_relay(tierce *t, struct bus_position to)
{
    uint64_t arrived_ms = base_now_ms(), until_ms = base_real_ms() + t->config.bus.max_staleness_ms;
    for (unsigned pause_us = 0; !t->subscribers.stopping && base_real_ms() < until_ms;
         base_back_off(&pause_us)) {
        struct core_seat *seat;
        if (core_seat(t, base_now_ms(), &seat) != TIERCE_OK)
            return;
        struct host_cursor cursor = host_get_cursor(&seat->host);
        if ((cursor.epoch == to.epoch && cursor.sequence >= to.sequence) ||
            seat->host.control->synced_ms > arrived_ms)
            return;
    }
}

/* The cursor moves first, so that a child forked meanwhile does not get these events too. Short of
 * memory it moves back, and the link asks again. */
static void apply(void *arg, struct bus_position from, const struct bus_message *messages,
                  size_t count, struct bus_position to)
{
    (void)from;
    tierce *t = arg;
    set_cursor(t, to);
    struct base_buffer text = {0};
    for (const struct bus_message *event = messages; event < messages + count; event++) {
        if (event->kind != BUS_EVENT || !is_wanted(t, event->name, event->name_size))
            continue;
        if (!text.data)
            await_relay(t, to);
        base_buffer_reset(&text);
        if (!append_event(&text, event->name, event->name_size, event->body, event->body_size)) {
            set_cursor(t, (struct bus_position){to.epoch, event->sequence - 1});
            break;
        }
        deliver(t, (struct bus_position){to.epoch, event->sequence}, text.data,
                text.data + event->name_size + 1);
    }
    base_buffer_free(&text);
}

static void lost(void *arg, struct bus_position from, struct bus_position to)
{
    (void)from;
    tierce *t = arg;
    set_cursor(t, to);
    base_log(&t->log, TIERCE_LOG_WARNING,
             "this process's subscribers may have missed events that the broker no longer has");
}

static tierce_status ask_position(tierce *t, struct bus_position *position)
{
    struct base_buffer json = {0};
    tierce_status status = bus_status(t->bus, t->config.bus.timeout_ms, &json);
    if (status == TIERCE_OK) {
        bool sound = base_json_check(json.data, json.size, &(struct base_json_error){0}) &&
                     *base_json_root(json.data) == '{';
        const char *epoch = sound ? base_json_member(base_json_root(json.data), "epoch") : NULL;
        const char *last = sound ? base_json_member(base_json_root(json.data), "sequence") : NULL;
        if (epoch && last)
            *position = (struct bus_position){strtoull(epoch, NULL, 10), strtoull(last, NULL, 10)};
        else
            status = base_fail(TIERCE_UNAVAILABLE, "the broker's status cannot be read");
    }
    base_buffer_free(&json);
    return status;
}

/* ---- Without a bus ---- */

static tierce_status try_to_queue(tierce *t, const char *topic, const char *json)
{
    struct core_subscribers *subscribers = &t->subscribers;
    if (subscribers->stopping)
        return TIERCE_OK;
    if (subscribers->queue.size >= QUEUE_BYTES)
        return TIERCE_TIMEOUT;
    if (!subscribers->queue.size)
        eventfd_write(subscribers->wake_fd, 1);
    if (!append_event(&subscribers->queue, topic, strlen(topic), json, strlen(json)))
        return base_no_memory();
    subscribers->queued++;
    subscribers->cursor.sequence++;
    return TIERCE_OK;
}

tierce_status core_subscribers_queue(tierce *t, const char *topic, const char *json)
{
    if (!is_wanted(t, topic, strlen(topic)))
        return TIERCE_OK;
    for (uint64_t until_ms = base_real_ms() + QUEUE_PATIENCE_MS; base_real_ms() < until_ms;
         usleep(1000)) {
        pthread_mutex_lock(&t->lock);
        tierce_status status = try_to_queue(t, topic, json);
        pthread_mutex_unlock(&t->lock);
        if (status != TIERCE_TIMEOUT)
            return status;
    }
    return base_fail(TIERCE_TIMEOUT,
                     "the event was applied, but not delivered: subscribers are %d MiB behind",
                     QUEUE_BYTES >> 20);
}

static void deliver_queue(tierce *t)
{
    pthread_mutex_lock(&t->lock);
    struct base_buffer events = t->subscribers.queue;
    struct bus_position at = {0, t->subscribers.cursor.sequence - t->subscribers.queued};
    t->subscribers.queue = (struct base_buffer){0};
    t->subscribers.queued = 0;
    pthread_mutex_unlock(&t->lock);
    for (size_t done = 0; done < events.size;) {
        const char *topic = events.data + done, *json = topic + strlen(topic) + 1;
        done += (size_t)(json - topic) + strlen(json) + 1;
        at.sequence++;
        deliver(t, at, topic, json);
    }
    base_buffer_free(&events);
}

/* ---- The thread ---- */

static void *listen_for_events(void *handle)
{
    tierce *t = handle;
    struct core_subscribers *subscribers = &t->subscribers;
    while (!subscribers->stopping) {
        if (subscribers->link)
            bus_link_step(subscribers->link, subscribers->wake_fd, BASE_NEVER);
        else if (eventfd_read(subscribers->wake_fd, &(eventfd_t){0}) == 0)
            deliver_queue(t);
    }
    return NULL;
}

static void release(struct core_subscribers *subscribers)
{
    bus_link_close(subscribers->link, false);
    subscribers->link = NULL;
    close(subscribers->wake_fd);
}

static tierce_status start(tierce *t)
{
    static const struct bus_link_hooks hooks = {get_cursor, apply, lost};
    struct core_subscribers *subscribers = &t->subscribers;
    if (subscribers->running)
        return TIERCE_OK;
    subscribers->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (subscribers->wake_fd < 0)
        return base_fail(TIERCE_UNAVAILABLE, "cannot make an eventfd: %s", strerror(errno));
    tierce_status status =
        t->bus ? bus_link_open(t->bus, 0, &hooks, t, &subscribers->link) : TIERCE_OK;
    if (status == TIERCE_OK)
        status = base_thread_start(&subscribers->thread, "tierce-events", listen_for_events, t);
    subscribers->running = status == TIERCE_OK;
    if (!subscribers->running)
        release(subscribers);
    return status;
}

tierce_status core_subscribers_resume(tierce *t)
{
    return t->subscribers.first && !t->subscribers.stopping ? start(t) : TIERCE_OK;
}

void core_subscribers_abandon(struct core_subscribers *subscribers)
{
    if (subscribers->running)
        close(subscribers->wake_fd);
    subscribers->running = false;
    subscribers->link = NULL;
    base_buffer_reset(&subscribers->queue);
    subscribers->queued = 0;
}

void core_subscribers_stop(tierce *t)
{
    struct core_subscribers *subscribers = &t->subscribers;
    pthread_mutex_lock(&t->lock);
    subscribers->stopping = true;
    pthread_mutex_unlock(&t->lock);
    if (!subscribers->running)
        return;
    eventfd_write(subscribers->wake_fd, 1);
    pthread_join(subscribers->thread, NULL);
    pthread_mutex_lock(&t->lock);
    release(subscribers);
    subscribers->running = false;
    pthread_mutex_unlock(&t->lock);
}

void core_subscribers_free(struct core_subscribers *subscribers)
{
    for (struct core_subscription *one = subscribers->first, *next; one; one = next) {
        next = one->next;
        free(one);
    }
    base_buffer_free(&subscribers->queue);
}

/* ---- The call ---- */

static tierce_status add_locked(tierce *t, struct core_subscription *subscription)
{
    struct core_subscribers *subscribers = &t->subscribers;
    if (subscribers->stopping)
        return base_fail(TIERCE_UNAVAILABLE, "the handle is closing");
    if (!t->bus)
        subscription->after = subscribers->cursor;
    else if (!subscribers->first)
        subscribers->cursor = subscription->after;
    tierce_status status = start(t);
    if (status != TIERCE_OK)
        return status;
    _Atomic(struct core_subscription *) *end = &subscribers->first;
    while (*end)
        end = &(*end)->next;
    *end = subscription;
    return TIERCE_OK;
}

tierce_status tierce_subscribe(tierce *t, const char *topic,
                               void (*receive)(void *arg, const char *topic, const char *json),
                               void *arg)
{
    if (!t || !topic || !receive)
        return base_fail(TIERCE_INVALID, "an argument of tierce_subscribe is NULL");
    struct bus_position after = {0};
    tierce_status status = base_topic_check(topic, strlen(topic));
    if (status == TIERCE_OK && strcspn(topic, "*") + 1 < strlen(topic))
        status = base_fail(TIERCE_INVALID, "topic %s: \"*\" can only come last", topic);
    if (status == TIERCE_OK)
        status = core_seat(t, base_now_ms(), &(struct core_seat *){0});
    if (status == TIERCE_OK && t->bus)
        status = ask_position(t, &after);
    if (status != TIERCE_OK)
        return status;

    struct core_subscription *subscription = malloc(sizeof *subscription);
    if (!subscription)
        return base_no_memory();
    *subscription = (struct core_subscription){.receive = receive, .arg = arg, .after = after};
    memcpy(subscription->pattern, topic, strlen(topic));
    pthread_mutex_lock(&t->lock);
    status = add_locked(t, subscription);
    pthread_mutex_unlock(&t->lock);
    if (status != TIERCE_OK)
        free(subscription);
    return status;
}
