/* tierce_report: the figures of every cache, as JSON or as Prometheus text. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/status.h"
#include "base/text.h"
#include "core/stats.h"
#include "core/text.h"
#include "host/figures.h"

/* ---- The figures ---- */

struct figure {
    const char *name, *type, *help;
    size_t offset; /* in tierce_stats */
};

#define COUNTER(name, help) {#name, "counter", help, offsetof(tierce_stats, name)},
#define GAUGE(name, help) {#name, "gauge", help, offsetof(tierce_stats, name)},

/* clang-format off */
static const struct figure cache_figures[] = {
    BASE_COUNTERS(COUNTER)
    COUNTER(loads, "Keys asked of the origin.")
    GAUGE(entries, "Entries in L1.")
    GAUGE(bytes, "Memory that L1 takes, overhead included.")
    {0}
};

static const struct figure host_figures[] = {
    COUNTER(bus_events, "Messages received from the broker.")
    GAUGE(bus_lag, "Messages that the broker is known to have and this host has yet to apply.")
    COUNTER(bus_gaps, "Times that this host found it had missed messages.")
    COUNTER(bus_replays, "Stretches of missed messages that the broker sent again.")
    COUNTER(bus_flushes, "Gaps that could not be replayed, so that caches were cleared.")
    GAUGE(outbox_age_ms, "How long this host's oldest unsent change has waited.")
    GAUGE(lease_left_ms, "How much longer the broker's last answer vouches for older entries.")
    GAUGE(l2_entries, "Records in L2, void ones included until they are deleted.")
    GAUGE(l2_bytes, "Space that those records take.")
    GAUGE(l2_max_bytes, "The part of l2.max_size that the control file leaves to L2.")
    COUNTER(l2_evictions, "Records deleted from L2 to make room.")
    COUNTER(l2_faults, "Times that L2 was bypassed or replaced.")
    COUNTER(l2_damaged_records, "Records in L2 that failed their checksum.")
    GAUGE(pressure, "Memory pressure: 0 normal, 1 high, 2 critical.")
    {0}
};
/* clang-format on */

static uint64_t value_of(const struct figure *figure, const tierce_stats *stats)
{
    return *(const uint64_t *)((const char *)stats + figure->offset);
}

/* ---- Gathering ---- */

struct report {
    tierce_stats host;
    unsigned count;
    struct row {
        const char *name;
        uint64_t processes;
        struct core_figures figures;
        tierce_stats stats;
    } rows[BASE_MAX_CACHES];
};

static tierce_status gather_process(tierce *t, struct report *report)
{
    for (; report->count < t->cache_count; report->count++) {
        tierce_cache *cache = t->caches[report->count];
        struct row *row = &report->rows[report->count];
        struct core_view view;
        tierce_status status = core_see(cache, &view);
        if (status != TIERCE_OK)
            return status;
        row->name = cache->config.name;
        row->processes = 1;
        core_read_figures(cache, &row->figures);
    }
    return TIERCE_OK;
}

static void gather_host(struct core_seat *seat, struct report *report)
{
    core_share_figures(seat);
    struct host_gauges gauges[BASE_MAX_CACHES + 1] = {{0}};
    host_sum_gauges(&seat->host, gauges);
    report->count = seat->host.control->cache_count;
    for (unsigned number = 1; number <= report->count; number++) {
        const struct host_cache *cache = &seat->host.control->caches[number];
        struct row *row = &report->rows[number - 1];
        row->name = cache->name;
        row->processes = gauges[number].processes;
        row->figures.entries = gauges[number].entries;
        row->figures.bytes = gauges[number].bytes;
        for (int i = 0; i < BASE_COUNTER_COUNT; i++)
            row->figures.counts[i] = cache->totals[i];
        report->host.pressure = base_max(report->host.pressure, gauges[number].pressure);
    }
}

static tierce_status gather(tierce *t, bool whole_host, struct report *report)
{
    struct core_seat *seat;
    tierce_status status = gather_process(t, report);
    if (status == TIERCE_OK)
        status = core_seat(t, base_now_ms(), &seat);
    if (status != TIERCE_OK)
        return status;
    core_host_stats(seat, &report->host);
    if (whole_host && seat->host.directory)
        gather_host(seat, report);
    for (struct row *row = report->rows; row < report->rows + report->count; row++)
        core_cache_stats(&row->figures, &row->stats);
    return TIERCE_OK;
}

/* ---- Numbers ---- */

/* Without %f, whose decimal point follows the application's locale. */
static void write_millionths(struct base_buffer *text, uint64_t millionths)
{
    unsigned fraction = (unsigned)(millionths % 1000000);
    int digits = 6;
    for (; fraction && fraction % 10 == 0; digits--)
        fraction /= 10;
    base_buffer_printf(text, "%" PRIu64, millionths / 1000000);
    if (fraction)
        base_buffer_printf(text, ".%0*u", digits, fraction);
}

static uint64_t bucket_bound_us(int bucket)
{
    return (uint64_t)BASE_FIRST_BUCKET_US << 2 * bucket;
}

/* ---- JSON ---- */

static void write_members(struct base_buffer *text, const struct figure *figures,
                          const tierce_stats *stats)
{
    for (const struct figure *figure = figures; figure->name; figure++)
        base_buffer_printf(text, "\"%s\":%" PRIu64 ",", figure->name, value_of(figure, stats));
}

static void write_cache(struct base_buffer *text, const struct row *row)
{
    base_append_quoted(text, row->name, strlen(row->name));
    base_buffer_printf(text, ":{\"processes\":%" PRIu64 ",", row->processes);
    write_members(text, cache_figures, &row->stats);
    base_buffer_printf(text, "\"hit_rate\":");
    write_millionths(text, (uint64_t)(row->stats.hit_rate * 1e6));
    base_buffer_printf(text, ",\"loads_by_time_us\":{");
    const uint64_t *loads = &row->figures.counts[BASE_COUNTER_load_bucket];
    for (int i = 0; i < BASE_LOAD_BUCKETS - 1; i++)
        base_buffer_printf(text, "\"%" PRIu64 "\":%" PRIu64 ",", bucket_bound_us(i), loads[i]);
    base_buffer_printf(text, "\"more\":%" PRIu64 "}}", loads[BASE_LOAD_BUCKETS - 1]);
}

static void write_json(struct base_buffer *text, const struct report *report)
{
    base_buffer_printf(text, "{\"version\":\"" TIERCE_VERSION "\",");
    write_members(text, host_figures, &report->host);
    base_buffer_printf(text, "\"caches\":{");
    for (unsigned i = 0; i < report->count; i++) {
        base_buffer_printf(text, "%s", i ? "," : "");
        write_cache(text, &report->rows[i]);
    }
    base_buffer_printf(text, "}}\n");
}

/* ---- Prometheus ---- */

/* Leaves the braces open for another label. */
static void begin_sample(struct base_buffer *text, const char *metric, const struct row *row)
{
    base_buffer_printf(text, "tierce_%s{cache=", metric);
    base_append_quoted(text, row->name, strlen(row->name));
}

static void write_sample(struct base_buffer *text, const char *metric, const struct row *row,
                         uint64_t value)
{
    begin_sample(text, metric, row);
    base_buffer_printf(text, "} %" PRIu64 "\n", value);
}

static const char *suffix_of(const struct figure *figure)
{
    return strcmp(figure->type, "counter") == 0 ? "_total" : "";
}

static void write_cache_metric(struct base_buffer *text, const struct figure *figure,
                               const struct report *report)
{
    char metric[64];
    snprintf(metric, sizeof metric, "%s%s", figure->name, suffix_of(figure));
    base_metric_heading(text, "tierce_", metric, figure->type, figure->help);
    for (const struct row *row = report->rows; row < report->rows + report->count; row++)
        write_sample(text, metric, row, value_of(figure, &row->stats));
}

static void write_histogram(struct base_buffer *text, const struct row *row)
{
    uint64_t loads = 0;
    for (int bucket = 0; bucket < BASE_LOAD_BUCKETS; bucket++) {
        loads += row->figures.counts[BASE_COUNTER_load_bucket + bucket];
        begin_sample(text, "load_seconds_bucket", row);
        base_buffer_printf(text, ",le=\"");
        if (bucket < BASE_LOAD_BUCKETS - 1)
            write_millionths(text, bucket_bound_us(bucket));
        else
            base_buffer_printf(text, "+Inf");
        base_buffer_printf(text, "\"} %" PRIu64 "\n", loads);
    }
    begin_sample(text, "load_seconds_sum", row);
    base_buffer_printf(text, "} ");
    write_millionths(text, row->stats.load_time_us);
    base_buffer_printf(text, "\n");
    write_sample(text, "load_seconds_count", row, loads);
}

/* Prometheus wants seconds. */
static void write_host_metric(struct base_buffer *text, const struct figure *figure, uint64_t value)
{
    const char *unit = strstr(figure->name, "_ms");
    char metric[64];
    snprintf(metric, sizeof metric, "%.*s%s", unit ? (int)(unit - figure->name) : -1, figure->name,
             unit ? "_seconds" : suffix_of(figure));
    base_metric_heading(text, "tierce_", metric, figure->type, figure->help);
    base_buffer_printf(text, "tierce_%s ", metric);
    if (unit)
        write_millionths(text, value * 1000);
    else
        base_buffer_printf(text, "%" PRIu64, value);
    base_buffer_printf(text, "\n");
}

static void write_prometheus(struct base_buffer *text, const struct report *report)
{
    for (const struct figure *figure = cache_figures; figure->name; figure++)
        if (figure->offset != offsetof(tierce_stats, load_time_us)) /* the histogram's sum */
            write_cache_metric(text, figure, report);
    base_metric_heading(text, "tierce_", "processes", "gauge", "Processes that have the cache.");
    for (unsigned i = 0; i < report->count; i++)
        write_sample(text, "processes", &report->rows[i], report->rows[i].processes);
    base_metric_heading(text, "tierce_", "load_seconds", "histogram", "Time taken by each load.");
    for (unsigned i = 0; i < report->count; i++)
        write_histogram(text, &report->rows[i]);
    for (const struct figure *figure = host_figures; figure->name; figure++)
        write_host_metric(text, figure, value_of(figure, &report->host));
}

tierce_status tierce_report(tierce *t, unsigned flags, tierce_value *text)
{
    if (!t || !text)
        return base_fail(TIERCE_INVALID, "the %s is NULL", t ? "place for the text" : "handle");
    if (flags & ~(unsigned)(TIERCE_REPORT_PROMETHEUS | TIERCE_REPORT_HOST))
        return base_fail(TIERCE_INVALID, "%#x is not made of tierce_report_flags", flags);
    struct report *report = calloc(1, sizeof *report);
    if (!report)
        return base_no_memory();
    tierce_status status = gather(t, flags & TIERCE_REPORT_HOST, report);
    if (status == TIERCE_OK) {
        struct base_buffer buffer = core_begin_text(text);
        (flags & TIERCE_REPORT_PROMETHEUS ? write_prometheus : write_json)(&buffer, report);
        status = core_end_text(text, &buffer);
    }
    free(report);
    return status;
}
