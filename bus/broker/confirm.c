/* Waits for hosts to confirm a position. A waiter keeps no list of hosts: each is judged afresh
 * from the relays as they are, so one that joins meanwhile is waited for too. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/util.h"
#include "bus/broker/state.h"

enum {
    MAX_NAMES_SIZE = 600
};

/* Whether its host has yet to confirm, and could have been serving when the wait began. */
static bool owes(const struct broker_relay *relay, const struct bus_wait *wait)
{
    return relay->lease.host && !bus_has_reached(relay->cursor, wait->target) &&
           relay->heard_ms + 2 * relay->lease.length_ms > wait->started_ms;
}

/* From then on its host serves nothing that the target covers, whether or not it has applied it. */
static uint64_t lapse_ms(const struct broker_relay *relay, const struct bus_wait *wait)
{
    return base_max(wait->acknowledged_ms, relay->joined_ms) + relay->lease.length_ms +
           BASE_CLOCK_LAG_MS;
}

tierce_status broker_add_waiter(struct broker *broker, const struct broker_waiter *waiter)
{
    if (broker->waiter_count == BROKER_MAX_WAITS)
        return base_fail(TIERCE_UNAVAILABLE, "%d confirmations are waiting already; try later",
                         BROKER_MAX_WAITS);
    struct broker_waiter *added = &broker->waiters[broker->waiter_count++];
    *added = *waiter;
    struct bus_wait *wait = &added->wait;
    added->deadline_ms = base_after(broker->now_ms, wait->patience_ms);
    broker->waiters_due_ms = 0;
    /* After a restart the new log's end stands in: it covers the old target, or hosts flush. */
    if (wait->target.epoch != broker->log.history.epoch) {
        wait->target = broker_log_end(&broker->log);
        wait->acknowledged_ms = broker->committed_ms;
        wait->started_ms = broker->now_ms;
    }
    for (size_t i = 0; i < broker->relay_count; i++) {
        struct broker_relay *relay = &broker->relays[i];
        if (owes(relay, wait) && relay->prodded_for <= wait->target.sequence &&
            broker_send_frame(broker, &relay->route, &(struct bus_frame){BUS_FRAME_PROD}))
            relay->prodded_for = wait->target.sequence + 1;
    }
    return TIERCE_OK;
}

tierce_status broker_confirm(struct broker *broker, uint64_t timeout_ms, broker_verdict_fn verdict,
                             void *arg)
{
    return broker_add_waiter(broker,
                             &(struct broker_waiter){{timeout_ms}, .verdict = verdict, .arg = arg});
}

/* A time before which the wait cannot succeed unless a host speaks, or zero if it has succeeded. */
static uint64_t blocked_until_ms(const struct broker *broker, const struct bus_wait *wait)
{
    if (broker->now_ms < broker->hold_until_ms)
        return broker->hold_until_ms;
    for (size_t i = 0; i < broker->relay_count; i++) {
        const struct broker_relay *relay = &broker->relays[i];
        if (owes(relay, wait) && broker->now_ms < lapse_ms(relay, wait))
            return lapse_ms(relay, wait);
    }
    return 0;
}

static void name_hosts(const struct broker *broker, const struct bus_wait *wait,
                       struct base_buffer *names)
{
    base_buffer_reset(names);
    for (size_t i = 0; i < broker->relay_count; i++) {
        const struct broker_relay *relay = &broker->relays[i];
        bool unnamed = owes(relay, wait);
        for (size_t earlier = 0; unnamed && earlier < i; earlier++)
            unnamed = broker->relays[earlier].lease.host != relay->lease.host ||
                      !owes(&broker->relays[earlier], wait);
        if (!unnamed)
            continue;
        if (names->size > MAX_NAMES_SIZE) {
            base_buffer_printf(names, " and others");
            return;
        }
        base_buffer_printf(names, "%s" BROKER_HOST_FORMAT, names->size ? ", " : "",
                           relay->lease.name, relay->lease.host);
    }
}

/* Moves the last waiter into its place. */
static void give_verdict(struct broker *broker, struct broker_waiter *waiter, bool done)
{
    struct base_buffer *names = &broker->scratch;
    name_hosts(broker, &waiter->wait, names);
    waiter->wait.done = done;
    broker->counters.confirmations += done;
    broker->counters.lapses += done && names->size;
    if (waiter->verdict)
        waiter->verdict(waiter->arg, &waiter->wait, names->size ? names->data : "");
    else
        broker_send_frame(broker, &waiter->route,
                          &(struct bus_frame){BUS_FRAME_VERDICT, .wait = waiter->wait,
                                              .payload = names->data, .payload_size = names->size});
    *waiter = broker->waiters[--broker->waiter_count];
}

void broker_judge_waiters(struct broker *broker)
{
    broker->waiters_due_ms = BASE_NEVER;
    for (size_t i = broker->waiter_count; i-- > 0;) {
        struct broker_waiter *waiter = &broker->waiters[i];
        uint64_t blocked_ms = blocked_until_ms(broker, &waiter->wait);
        uint64_t due_ms = base_min(blocked_ms, waiter->deadline_ms);
        if (broker->now_ms >= due_ms)
            give_verdict(broker, waiter, blocked_ms == 0);
        else
            broker->waiters_due_ms = base_min(broker->waiters_due_ms, due_ms);
    }
}

void broker_end_waits(struct broker *broker)
{
    while (broker->waiter_count)
        give_verdict(broker, &broker->waiters[0], false);
}
