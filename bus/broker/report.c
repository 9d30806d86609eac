/* The broker's status as JSON, and its metrics as Prometheus text. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/text.h"
#include "base/util.h"
#include "bus/broker/state.h"

struct host {
    const struct broker_lease *lease;
    uint64_t lag; /* as of its last ping */
    uint64_t silent_ms, lease_left_ms;
};

void broker_format_position(struct bus_position position, char json[BROKER_POSITION_SIZE])
{
    snprintf(json, BROKER_POSITION_SIZE, "{\"epoch\":%" PRIu64 ",\"sequence\":%" PRIu64 "}",
             position.epoch, position.sequence);
}

/* Sums up the host of relays[first]. False for a listener, or if an earlier relay has that host. */
static bool sum_up(const struct broker *broker, size_t first, struct host *host)
{
    uint64_t id = broker->relays[first].lease.host, now_ms = broker->now_ms;
    *host = (struct host){&broker->relays[first].lease, UINT64_MAX, UINT64_MAX};
    for (size_t i = 0; id && i < broker->relay_count; i++) {
        const struct broker_relay *relay = &broker->relays[i];
        if (relay->lease.host != id)
            continue;
        if (i < first)
            return false;
        uint64_t end_ms = base_max(relay->heard_ms + relay->lease.length_ms, now_ms);
        host->lease_left_ms = base_max(host->lease_left_ms, end_ms - now_ms);
        host->silent_ms = base_min(host->silent_ms, now_ms - relay->heard_ms);
        host->lag = base_min(host->lag, broker->log.newest - relay->cursor.sequence);
        if (relay->lease.length_ms > host->lease->length_ms)
            host->lease = &relay->lease;
    }
    return id != 0;
}

void broker_write_status(const struct broker *broker, struct base_buffer *text)
{
    const struct broker_log *log = &broker->log;
    base_buffer_printf(text,
                       "{\"version\":\"" TIERCE_VERSION "\",\"healthy\":%s,\"uptime_ms\":%" PRIu64
                       ",\"epoch\":%" PRIu64 ",\"sequence\":%" PRIu64 ",\"subscribers\":%zu,"
                       "\"log\":{\"messages\":%" PRIu64 ",\"bytes\":%" PRIu64
                       ",\"max_bytes\":%" PRIu64 "},",
                       log->failing ? "false" : "true", broker->now_ms - broker->started_ms,
                       log->history.epoch, log->newest, broker->subscriber_count,
                       log->newest - log->trimmed, log->used_bytes, log->max_bytes);
#define X(name, help) base_buffer_printf(text, "\"" #name "\":%" PRIu64 ",", broker->counters.name);
    BROKER_COUNTERS(X)
#undef X
    base_buffer_printf(text, "\"hosts\":[");
    const char *separator = "";
    for (size_t i = 0; i < broker->relay_count; i++) {
        struct host host;
        if (!sum_up(broker, i, &host))
            continue;
        base_buffer_printf(text, "%s{\"name\":", separator);
        base_append_quoted(text, host.lease->name, strlen(host.lease->name));
        base_buffer_printf(text,
                           ",\"id\":\"%016" PRIx64 "\",\"lag\":%" PRIu64 ",\"silent_ms\":%" PRIu64
                           ",\"lease_ms\":%" PRIu64 ",\"lease_left_ms\":%" PRIu64 "}",
                           host.lease->host, host.lag, host.silent_ms, host.lease->length_ms,
                           host.lease_left_ms);
        separator = ",";
    }
    base_buffer_printf(text, "]}");
}

static void write_metric(struct base_buffer *text, const char *name, const char *type,
                         const char *help, uint64_t value)
{
    base_metric_heading(text, "tierce_broker_", name, type, help);
    base_buffer_printf(text, "tierce_broker_%s %" PRIu64 "\n", name, value);
}

static double lag_of(const struct host *host)
{
    return (double)host->lag;
}

static double lease_seconds_of(const struct host *host)
{
    return (double)host->lease_left_ms / 1000;
}

/* Returns the number of hosts. */
static size_t write_host_metric(const struct broker *broker, struct base_buffer *text,
                                const char *name, const char *help,
                                double (*value_of)(const struct host *host))
{
    base_metric_heading(text, "tierce_broker_", name, "gauge", help);
    size_t count = 0;
    for (size_t i = 0; i < broker->relay_count; i++) {
        struct host host;
        if (!sum_up(broker, i, &host))
            continue;
        base_buffer_printf(text, "tierce_broker_%s{host=", name);
        base_append_quoted(text, host.lease->name, strlen(host.lease->name));
        base_buffer_printf(text, ",id=\"%016" PRIx64 "\"} %.15g\n", host.lease->host,
                           value_of(&host));
        count++;
    }
    return count;
}

void broker_write_metrics(const struct broker *broker, struct base_buffer *text)
{
#define X(name, help) write_metric(text, #name "_total", "counter", help, broker->counters.name);
    BROKER_COUNTERS(X)
#undef X
    const struct broker_log *log = &broker->log;
    write_metric(text, "sequence", "gauge", "The newest message's sequence.", log->newest);
    write_metric(text, "log_messages", "gauge", "Messages that can still be replayed.",
                 log->newest - log->trimmed);
    write_metric(text, "log_bytes", "gauge", "What they take on disk.", log->used_bytes);
    write_metric(text, "subscribers", "gauge", "Connections to the events port.",
                 broker->subscriber_count);
    write_metric(text, "waits", "gauge", "Confirmations under way.", broker->waiter_count);
    write_host_metric(broker, text, "host_lag_messages",
                      "Messages that the host has not yet reported as applied.", lag_of);
    size_t hosts = write_host_metric(broker, text, "host_lease_seconds",
                                     "What is left of the host's lease.", lease_seconds_of);
    write_metric(text, "hosts", "gauge", "Hosts that hold a lease, or lately did.", hosts);
}
