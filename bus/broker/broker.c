/* The broker's loop, and the commit. Whatever has arrived is logged as one group, and only then
 * passed on and acknowledged, so nobody ever learns of a position that the log lacks. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/util.h"
#include "bus/broker/state.h"

enum {
    /* Hosts of a lost predecessor ping each second by default, and then redial at once. */
    HOLD_MS = 1250,

    COMPLAINT_INTERVAL_MS = 1000,
    LONGEST_STEP_MS = 60000
};

static void announce(const struct broker *broker, const char *discarded)
{
    const struct base_log *log = &broker->options.log;
    if (discarded)
        base_log(log, TIERCE_LOG_WARNING,
                 "starting without history, so hosts will drop what they have cached: %s",
                 discarded);
    base_log(log, TIERCE_LOG_INFO,
             "listening on %s, events on %s%s; epoch %" PRIu64 ", sequence %" PRIu64,
             broker->options.listen, broker->ports.events_endpoint,
             broker->ports.keeper ? ", with CURVE" : "", broker->log.history.epoch,
             broker->log.newest);
    if (broker->ports.plain)
        base_log(log, TIERCE_LOG_INFO, "plain publishers on %s", broker->options.pub_listen);
}

tierce_status broker_open(const struct broker_options *options, struct broker **out)
{
    struct broker *broker = calloc(1, sizeof *broker);
    if (!broker)
        return base_no_memory();
    broker->options = *options;
    tierce_status status = broker_ports_prepare(&broker->ports, options);
    if (status != TIERCE_OK) {
        broker_ports_close(&broker->ports);
        free(broker);
        return status;
    }
    const char *discarded = NULL;
    status = broker_log_open(&broker->log, options->data_path, options->log_bytes, &discarded);
    if (status == TIERCE_OK)
        status = broker_ports_bind(&broker->ports, options);
    if (status != TIERCE_OK) {
        broker_close(broker);
        return status;
    }
    broker->now_ms = broker->started_ms = broker->committed_ms = base_real_ms();
    if (!broker->log.seal.file->settled)
        broker->hold_until_ms = broker->now_ms + HOLD_MS;
    broker_load_relays(broker);
    announce(broker, discarded);
    *out = broker;
    return TIERCE_OK;
}

void broker_close(struct broker *broker)
{
    broker_ports_close(&broker->ports);
    broker_log_close(&broker->log);
    base_buffer_free(&broker->scratch);
    base_buffer_free(&broker->batch);
    base_buffer_free(&broker->subscribers);
    free(broker);
}

/* At most one a second, so that a flood of mistakes cannot fill a disk. */
static void complain(struct broker *broker, tierce_log_level level, const char *what)
{
    if (broker->now_ms < broker->complained_ms + COMPLAINT_INTERVAL_MS)
        return;
    broker->complained_ms = broker->now_ms;
    base_log(&broker->options.log, level, "%s: %s", what, tierce_last_error());
}

void broker_note_refusal(struct broker *broker)
{
    broker->counters.refusals++;
    complain(broker, TIERCE_LOG_WARNING, "refused");
}

static void end_batch(struct broker *broker, tierce_status status, struct bus_position before)
{
    broker_answer_pending(broker, status, before);
    if (status == TIERCE_OK && broker->batch_events)
        broker_feed_subscribers(broker, before);
    base_buffer_reset(&broker->batch);
    broker->batch_count = broker->batch_events = 0;
}

tierce_status broker_commit(struct broker *broker, struct bus_position *newest)
{
    struct bus_position before = broker_log_end(&broker->log);
    tierce_status status = TIERCE_OK;
    if (broker->batch_count)
        status = broker_log_append(&broker->log, &broker->batch, broker->batch_count);
    if (status != TIERCE_OK) {
        broker->counters.log_failures++;
        complain(broker, TIERCE_LOG_ERROR, "refusing events");
    } else if (broker->batch_count) {
        broker_feed_relays(broker, before);
        broker->counters.commits++;
        broker->counters.events += broker->batch_events;
        broker->counters.changes += broker->batch_count - broker->batch_events;
    }
    end_batch(broker, status, before);
    if (broker->log.newest != before.sequence)
        broker->committed_ms = base_real_ms();
    if (newest)
        *newest = broker_log_end(&broker->log);
    return status;
}

tierce_status broker_add(struct broker *broker, const struct bus_message *event)
{
    tierce_status status =
        broker->batch.size < BUS_BATCH_SIZE ? TIERCE_OK : broker_commit(broker, NULL);
    if (status != TIERCE_OK)
        return status;
    if (!bus_wire_pack(&broker->batch, event)) {
        end_batch(broker, base_no_memory(), broker_log_end(&broker->log));
        return TIERCE_NO_MEMORY;
    }
    broker->batch_count++;
    broker->batch_events++;
    return TIERCE_OK;
}

bool broker_is_healthy(struct broker *broker)
{
    return broker_log_works(&broker->log);
}

static void end_hold_if_due(struct broker *broker)
{
    if (broker->hold_until_ms && broker->now_ms >= broker->hold_until_ms) {
        broker->hold_until_ms = 0;
        broker->log.seal.file->settled = true;
    }
}

static long sleep_ms(const struct broker *broker, uint64_t timeout_ms)
{
    uint64_t now_ms = base_real_ms();
    uint64_t due_ms = now_ms + base_min(timeout_ms, LONGEST_STEP_MS);
    if (broker->waiter_count)
        due_ms = base_min(due_ms, broker->waiters_due_ms);
    if (broker->relay_count)
        due_ms = base_min(due_ms, broker->sweep_ms);
    if (broker->hold_until_ms)
        due_ms = base_min(due_ms, broker->hold_until_ms);
    return (long)(base_max(due_ms, now_ms) - now_ms);
}

unsigned broker_step(struct broker *broker, const int *fds, size_t count, uint64_t timeout_ms)
{
    enum {
        REQUESTS,
        PLAIN,
        KEEPER,
        MONITOR,
        EVENTS, /* never readable, but libzmq frees a gone subscriber only when it is polled */
        OTHERS
    };
    struct broker_ports *ports = &broker->ports;
    zmq_pollitem_t items[OTHERS + BROKER_MAX_OTHER_FDS] = {
        [REQUESTS] = {ports->requests, -1, ZMQ_POLLIN},
        [PLAIN] = {ports->plain, -1, ZMQ_POLLIN},
        [KEEPER] = {ports->keeper, -1, ZMQ_POLLIN},
        [MONITOR] = {ports->events_monitor, -1, ZMQ_POLLIN},
        [EVENTS] = {ports->events, -1, ZMQ_POLLIN}};
    for (size_t i = 0; i < count; i++)
        items[OTHERS + i] = (zmq_pollitem_t){NULL, fds[i], ZMQ_POLLIN};
    zmq_poll(items, (int)(OTHERS + count), sleep_ms(broker, timeout_ms));
    broker->now_ms = base_real_ms();

    if (broker->now_ms >= broker->sweep_ms)
        broker_sweep_relays(broker);
    if (items[MONITOR].revents)
        broker_track_subscribers(broker);
    if (items[KEEPER].revents && !broker_ports_admit(ports))
        broker_note_refusal(broker);
    if (items[REQUESTS].revents)
        broker_take_requests(broker);
    if (items[PLAIN].revents)
        broker_take_plain_events(broker);
    broker_commit(broker, NULL);
    broker_judge_waiters(broker);
    end_hold_if_due(broker);

    unsigned readable = 0;
    for (size_t i = 0; i < count; i++)
        readable |= items[OTHERS + i].revents ? 1U << i : 0;
    return readable;
}
