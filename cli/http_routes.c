/* POST /publish/TOPIC, and GET /healthz, /metrics and /status. */
#include "cli/http_routes.h"

#include <inttypes.h>
#include <string.h>

#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/connect.h"
#include "cli/input.h"

enum {
    LONGEST_WAIT_MS = 600000
};

static const char json_type[] = "application/json";

struct query {
    bool wait;
    uint64_t timeout_ms;
    tierce_status status;
};

static void write_string(struct base_buffer *json, const char *name, const char *value)
{
    base_buffer_printf(json, "\"%s\":", name);
    base_append_quoted(json, value, strlen(value));
}

void cli_http_fail(struct cli_http_exchange *exchange, unsigned status)
{
    exchange->status = status;
    exchange->type = json_type;
    base_buffer_printf(&exchange->answer, "{");
    write_string(&exchange->answer, "error", tierce_last_error());
    base_buffer_printf(&exchange->answer, "}\n");
}

static void answer_published(struct cli_http_exchange *exchange, const char *unconfirmed)
{
    exchange->type = json_type;
    base_buffer_printf(&exchange->answer,
                       "{\"epoch\":%" PRIu64 ",\"sequence\":%" PRIu64 ",\"events\":%zu%s",
                       exchange->last.epoch, exchange->last.sequence, exchange->event_count,
                       unconfirmed ? "," : "");
    if (unconfirmed)
        write_string(&exchange->answer, "unconfirmed", unconfirmed);
    if (exchange->status != MHD_HTTP_OK)
        base_buffer_printf(&exchange->answer,
                           ",\"error\":\"published, but not confirmed in time\"");
    base_buffer_printf(&exchange->answer, "}\n");
}

static void take_verdict(void *arg, const struct bus_wait *wait, const char *unconfirmed)
{
    struct cli_http_exchange *exchange = arg;
    exchange->status = wait->done ? MHD_HTTP_OK : MHD_HTTP_GATEWAY_TIMEOUT;
    answer_published(exchange, unconfirmed);
    exchange->waiting = false;
    *exchange->resumed = true;
    MHD_resume_connection(exchange->connection);
}

static bool is(const char *text, const char *word)
{
    return text && strcmp(text, word) == 0;
}

/* A mistyped "wait" must not pass for a confirmed publish. */
static enum MHD_Result take_argument(void *arg, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    struct query *query = arg;
    if (is(name, "wait") && (is(value, "1") || is(value, "true")))
        query->wait = true;
    else if (is(name, "wait") && (is(value, "0") || is(value, "false")))
        query->wait = false;
    else if (!is(name, "timeout") || !value ||
             base_quantity_parse(BASE_DURATION, value, &query->timeout_ms) != TIERCE_OK ||
             query->timeout_ms > LONGEST_WAIT_MS)
        query->status = base_fail(
            TIERCE_INVALID, "the query may hold wait=1, and timeout=DURATION up to 10m, as in 30s");
    return MHD_YES;
}

/* Checks every line or, given a broker, adds every line. */
static tierce_status take_lines(struct cli_http_exchange *exchange, struct bus_message event,
                                struct broker *broker)
{
    struct cli_lines lines = {fmemopen(exchange->body.data, exchange->body.size, "r")};
    if (!lines.file)
        return base_no_memory();
    tierce_status status;
    for (exchange->event_count = 0;
         (status = cli_lines_next(&lines, BASE_MAX_EVENT_SIZE)) == TIERCE_OK;
         exchange->event_count++) {
        event.body = lines.line.data;
        event.body_size = lines.line.size;
        status = broker
                     ? broker_add(broker, &event)
                     : base_event_check(event.name, event.name_size, event.body, event.body_size);
        if (status != TIERCE_OK) {
            base_set_error("line %zu: %s", lines.number, tierce_last_error());
            break;
        }
    }
    fclose(lines.file);
    base_buffer_free(&lines.line);
    return status == TIERCE_NOT_FOUND ? TIERCE_OK : status;
}

/* The body is one event, however it is laid out, or else one on each line. */
static tierce_status add_events(struct broker *broker, struct cli_http_exchange *exchange,
                                const char *topic)
{
    const struct base_buffer *body = &exchange->body;
    size_t bom_size = base_bom_size(body->data, body->size);
    struct bus_message whole = {BUS_EVENT, .name = topic, .name_size = strlen(topic),
                                .body = body->size ? body->data + bom_size : "",
                                .body_size = body->size - bom_size};
    while (whole.body_size &&
           (whole.body[whole.body_size - 1] == '\n' || whole.body[whole.body_size - 1] == '\r'))
        whole.body_size--;
    if (base_event_check(topic, whole.name_size, whole.body, whole.body_size) == TIERCE_OK) {
        exchange->event_count = 1;
        return broker_add(broker, &whole);
    }
    tierce_status status = body->size ? take_lines(exchange, whole, NULL) : TIERCE_OK;
    if (exchange->event_count == 0)
        return base_event_check(topic, whole.name_size, whole.body, whole.body_size);
    return status == TIERCE_OK ? take_lines(exchange, whole, broker) : status;
}

static void publish(struct broker *broker, struct cli_http_exchange *exchange, const char *topic)
{
    struct query query = {.timeout_ms = CLI_DEFAULT_WAIT_MS};
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, take_argument, &query);
    tierce_status status = query.status;
    if (status == TIERCE_OK)
        status = add_events(broker, exchange, topic);
    if (status == TIERCE_OK)
        status = broker_commit(broker, &exchange->last);
    if (status == TIERCE_OK && query.wait)
        status = broker_confirm(broker, query.timeout_ms, take_verdict, exchange);

    if (status == TIERCE_INVALID || status == TIERCE_TOO_LARGE) {
        broker_note_refusal(broker);
        cli_http_fail(exchange,
                      status == TIERCE_INVALID ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_CONTENT_TOO_LARGE);
    } else if (status != TIERCE_OK) {
        cli_http_fail(exchange, MHD_HTTP_SERVICE_UNAVAILABLE);
    } else if (query.wait) {
        exchange->waiting = true;
        MHD_suspend_connection(exchange->connection);
    } else {
        exchange->status = MHD_HTTP_OK;
        answer_published(exchange, NULL);
    }
}

void cli_http_route(struct broker *broker, struct cli_http_exchange *exchange, const char *method,
                    const char *path)
{
    static const char prefix[] = "/publish/";
    bool publishing = strncmp(path, prefix, strlen(prefix)) == 0;
    if (publishing && is(method, "POST")) {
        publish(broker, exchange, path + strlen(prefix));
        return;
    }
    exchange->status = MHD_HTTP_OK;
    if (!publishing && !is(path, "/healthz") && !is(path, "/metrics") && !is(path, "/status")) {
        base_set_error("the paths are /publish/TOPIC, /healthz, /metrics and /status");
        cli_http_fail(exchange, MHD_HTTP_NOT_FOUND);
    } else if (publishing || !(is(method, "GET") || is(method, "HEAD"))) {
        base_set_error("use POST for /publish/TOPIC, and GET for the rest");
        cli_http_fail(exchange, MHD_HTTP_METHOD_NOT_ALLOWED);
    } else if (is(path, "/status")) {
        exchange->type = json_type;
        broker_write_status(broker, &exchange->answer);
        base_buffer_printf(&exchange->answer, "\n");
    } else if (is(path, "/metrics")) {
        exchange->type = "text/plain; version=0.0.4; charset=utf-8";
        broker_write_metrics(broker, &exchange->answer);
    } else if (broker_is_healthy(broker)) {
        exchange->type = "text/plain";
        base_buffer_printf(&exchange->answer, "ok\n");
    } else {
        base_set_error("the log cannot be written");
        cli_http_fail(exchange, MHD_HTTP_SERVICE_UNAVAILABLE);
    }
}
