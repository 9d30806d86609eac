/* The calls that talk to the broker themselves. */
#include <string.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/status.h"
#include "bus/bus.h"
#include "core/relay.h"
#include "core/rules.h"

tierce_status tierce_publish(tierce *t, const char *topic, const char *json)
{
    if (!t || !topic || !json)
        return base_fail(TIERCE_INVALID, "an argument of tierce_publish is NULL");
    struct bus_message event = {.kind = BUS_EVENT,
                                .name = topic,
                                .name_size = strlen(topic),
                                .body = json,
                                .body_size = strlen(json)};
    tierce_status status = base_event_check(topic, event.name_size, json, event.body_size);
    if (status != TIERCE_OK)
        return status;

    /* Here first, so that it holds on this host whatever becomes of the broker. The relay will know
     * the echo by the host's id. */
    struct core_source source = {.topic = topic, .topic_size = event.name_size};
    struct base_buffer scratch = {0};
    struct core_seat *seat;
    while ((status = core_seat_for_change(t, &seat)) == TIERCE_OK) {
        core_apply_event(seat, core_rulebook(seat), &source, json, event.body_size, &scratch);
        if (core_announce(seat, &source))
            break;
    }
    base_buffer_free(&scratch);
    if (status != TIERCE_OK)
        return status;
    core_pace(seat);
    if (!t->bus)
        return core_subscribers_queue(t, topic, json);

    event.host = seat->host.control->identity.id;
    struct bus_position position;
    return bus_send(t->bus, &event, 1, t->config.bus.timeout_ms, &position);
}

tierce_status tierce_sync(tierce *t, unsigned timeout_ms)
{
    if (!t)
        return base_fail(TIERCE_INVALID, "the handle is NULL");
    base_set_error("%s", "");
    if (!t->config.bus.broker)
        return TIERCE_OK;
    uint64_t until_ms = base_real_ms() + timeout_ms;
    tierce_status status = core_drain_outbox(t, until_ms, false);
    if (status != TIERCE_OK)
        return status;

    struct base_buffer hosts = {0};
    status =
        bus_confirm(t->bus, base_max(until_ms - base_min(until_ms, base_real_ms()), 1), &hosts);
    if (hosts.size)
        base_set_error(status == TIERCE_OK ? "the lease ran out before a confirmation from %s"
                                           : "timed out with no confirmation from %s",
                       hosts.data);
    else if (status == TIERCE_OK)
        base_set_error("%s", "");
    base_buffer_free(&hosts);
    return status;
}
