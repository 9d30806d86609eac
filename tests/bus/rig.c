/* A stand-in for a host. */
#include "tests/bus/rig.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "bus/wire.h"

static struct bus_position cursor(void *arg)
{
    return ((struct rig_host *)arg)->cursor;
}

static void apply(void *arg, struct bus_position from, const struct bus_message *messages,
                  size_t count, struct bus_position to)
{
    struct rig_host *host = arg;
    bool in_order = bus_same_position(from, host->cursor) && to.sequence == from.sequence + count;
    for (size_t i = 0; i < count; i++)
        in_order &= messages[i].sequence == from.sequence + 1 + i;
    ck_assert(in_order);
    host->apply_calls++;
    if (host->stuck)
        return;
    if (count) {
        const struct bus_message *last = &messages[count - 1];
        base_buffer_reset(&host->last);
        base_buffer_printf(&host->last, "%d %" PRIu64 " %.*s %.*s", last->kind, last->host,
                           (int)last->name_size, last->name, (int)last->body_size, last->body);
    }
    host->applied += count;
    host->cursor = to;
}

static void lost(void *arg, struct bus_position from, struct bus_position to)
{
    struct rig_host *host = arg;
    ck_assert(bus_same_position(from, host->cursor));
    host->losses++;
    if (!host->stuck)
        host->cursor = to;
}

static void synced(void *arg, uint64_t asked_ms)
{
    struct rig_host *host = arg;
    host->syncs++;
    host->synced_ms = asked_ms;
}

static void collect(void *arg, struct bus_batch *batch)
{
    struct rig_host *host = arg;
    if (host->outbox)
        ck_assert(bus_batch_add(batch, host->outbox));
}

static void delivered(void *arg)
{
    struct rig_host *host = arg;
    host->outbox = NULL;
    host->deliveries++;
}

static void note(void *arg, enum bus_note what, uint64_t value)
{
    (void)value;
    ((struct rig_host *)arg)->notes[what]++;
}

void rig_connect(struct rig_host *host, const char *endpoint, const char *name,
                 uint64_t staleness_ms)
{
    *host = (struct rig_host){{(char *)endpoint, (char *)name, staleness_ms}};
    assert_ok(bus_open(&host->config, &host->bus));
}

void rig_follow(struct rig_host *host, uint64_t id)
{
    static const struct bus_link_hooks hooks = {cursor,  apply,     lost, synced,
                                                collect, delivered, note};
    assert_ok(bus_link_open(host->bus, id, &hooks, host, &host->link));
}

void rig_join(struct rig_host *host, const char *endpoint, const char *name, uint64_t id,
              uint64_t staleness_ms)
{
    rig_connect(host, endpoint, name, staleness_ms);
    rig_follow(host, id);
    step_until(host, host->syncs);
}

void rig_close(struct rig_host *host, bool leave)
{
    bus_link_close(host->link, leave);
    bus_close(host->bus);
    base_buffer_free(&host->last);
}

void rig_step(struct rig_host *host)
{
    bus_link_step(host->link, -1, 5);
}

struct bus_position rig_publish(struct rig_host *host, size_t count, size_t size)
{
    struct base_buffer json = {0};
    base_buffer_printf(&json, "{%*s}", (int)size, "");
    struct bus_message *messages = calloc(count, sizeof *messages);
    ck_assert_ptr_nonnull(messages);
    for (size_t i = 0; i < count; i++)
        messages[i] = (struct bus_message){BUS_EVENT, 0, 0, "t", json.data, 1, json.size};
    struct bus_position last;
    assert_ok(bus_send(host->bus, messages, count, 30000, &last));
    free(messages);
    base_buffer_free(&json);
    return last;
}
