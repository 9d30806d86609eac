/* Requests to the broker. Each borrows a line to itself, and gives it back only if every frame on
 * it was answered, so that no answer reaches the wrong request. The lock guards the idle lines and
 * is never held while waiting. */
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/util.h"
#include "bus/line.h"

enum {
    MAX_IDLE_LINES = 8,
    MAX_IDLE_MS = 30000, /* after which a firewall may have forgotten the connection */
    FRAMES_IN_FLIGHT = 16,
    WAIT_SLICE_MS = 1000, /* the longest that the broker holds one CONFIRM */
    SILENCE_MS = 2000     /* after which a question that is safe to repeat goes on a new line */
};

struct bus {
    struct bus_dialer dialer;

    pthread_mutex_t lock;
    struct {
        struct bus_line line;
        uint64_t since_ms;
    } idle[MAX_IDLE_LINES];
    size_t idle_count;
};

struct request {
    struct bus *bus;
    struct bus_line line;
    uint64_t timeout_ms, deadline_ms;
    struct bus_frame answer;
};

tierce_status bus_open(const struct base_bus_config *config, struct bus **out)
{
    struct bus *bus = calloc(1, sizeof *bus);
    if (!bus)
        return base_no_memory();
    tierce_status status = bus_dialer_init(&bus->dialer, config);
    if (status != TIERCE_OK) {
        free(bus);
        return status;
    }
    pthread_mutex_init(&bus->lock, NULL);
    *out = bus;
    return TIERCE_OK;
}

void bus_close(struct bus *bus)
{
    if (!bus)
        return;
    while (bus->idle_count)
        bus_line_drop(&bus->idle[--bus->idle_count].line, NULL);
    bus_context_close(bus->dialer.context);
    pthread_mutex_destroy(&bus->lock);
    free(bus);
}

const struct bus_dialer *bus_dialer_of(const struct bus *bus)
{
    return &bus->dialer;
}

static void begin(struct request *request, struct bus *bus, uint64_t timeout_ms)
{
    uint64_t now_ms = base_real_ms();
    *request = (struct request){
        .bus = bus, .timeout_ms = timeout_ms, .deadline_ms = base_after(now_ms, timeout_ms)};
    uint64_t since_ms = now_ms;
    pthread_mutex_lock(&bus->lock);
    if (bus->idle_count) {
        request->line = bus->idle[--bus->idle_count].line;
        since_ms = bus->idle[bus->idle_count].since_ms;
    }
    pthread_mutex_unlock(&bus->lock);
    if (since_ms + MAX_IDLE_MS < now_ms)
        bus_line_drop(&request->line, NULL);
}

static tierce_status finish(struct request *request, tierce_status status)
{
    struct bus *bus = request->bus;
    pthread_mutex_lock(&bus->lock);
    bool keep = status == TIERCE_OK && request->line.socket && bus->idle_count < MAX_IDLE_LINES;
    if (keep) {
        /* A message moves between owners only through libzmq's calls, so it stays behind. */
        zmq_msg_close(&request->line.received);
        zmq_msg_init(&request->line.received);
        bus->idle[bus->idle_count].line = request->line;
        bus->idle[bus->idle_count++].since_ms = base_real_ms();
    }
    pthread_mutex_unlock(&bus->lock);
    if (!keep)
        bus_line_drop(&request->line, NULL);
    return status;
}

static tierce_status timed_out(const struct request *request)
{
    const char *endpoint = request->bus->dialer.config->broker;
    if (request->line.trouble)
        return base_fail(TIERCE_UNAVAILABLE, "cannot reach the broker at %s: %s", endpoint,
                         request->line.trouble);
    return base_fail(TIERCE_TIMEOUT, "the broker at %s did not answer within %" PRIu64 " ms",
                     endpoint, request->timeout_ms);
}

static tierce_status refused(const struct bus_frame *frame)
{
    tierce_status status = TIERCE_UNAVAILABLE;
    if (frame->refusal.status == TIERCE_INVALID || frame->refusal.status == TIERCE_TOO_LARGE)
        status = (tierce_status)frame->refusal.status;
    return base_fail(status, "the broker refused: %.*s", (int)frame->payload_size, frame->payload);
}

/* Waits for an answer of this type. TIERCE_NOT_FOUND means that there is a new line instead, on
 * which whatever was unanswered must be sent again. */
static tierce_status await(struct request *request, enum bus_frame_type type, uint64_t silent_ms)
{
    struct bus_line *line = &request->line;
    while (!bus_line_dial(line, &request->bus->dialer)) {
        bus_line_wait(line, -1, base_min(request->deadline_ms, silent_ms));
        if (bus_line_receive(line, &request->answer)) {
            if (request->answer.type == type)
                return TIERCE_OK;
            if (request->answer.type == BUS_FRAME_REFUSAL)
                return refused(&request->answer);
        }
        uint64_t now_ms = base_real_ms();
        if (now_ms >= request->deadline_ms)
            return timed_out(request);
        if (now_ms >= silent_ms) {
            bus_line_drop(line, NULL);
            silent_ms = BASE_NEVER;
        }
    }
    return TIERCE_NOT_FOUND;
}

/* Sends one frame's worth from messages[*next] on, and moves *next past them. */
static bool send_some(struct bus_line *line, const struct bus_message *messages, size_t count,
                      size_t *next, struct base_buffer *payload)
{
    base_buffer_reset(payload);
    while (*next < count && payload->size < BUS_BATCH_SIZE)
        if (!bus_wire_pack(payload, &messages[(*next)++]))
            return false;
    bus_line_send(line, &(struct bus_frame){BUS_FRAME_SEND, .payload = payload->data,
                                            .payload_size = payload->size});
    return true;
}

static tierce_status send_all(struct request *request, const struct bus_message *messages,
                              size_t count, struct base_buffer *payload)
{
    size_t ends[FRAMES_IN_FLIGHT]; /* a ring: where each unanswered frame's messages end */
    size_t frames_sent = 0, frames_answered = 0, next = 0, acknowledged = 0;
    while (acknowledged < count) {
        while (request->line.socket && next < count &&
               frames_sent - frames_answered < FRAMES_IN_FLIGHT) {
            if (!send_some(&request->line, messages, count, &next, payload))
                return base_no_memory();
            ends[frames_sent++ % FRAMES_IN_FLIGHT] = next;
        }
        tierce_status status = await(request, BUS_FRAME_ACK, BASE_NEVER);
        if (status == TIERCE_NOT_FOUND) {
            frames_sent = frames_answered;
            next = acknowledged;
        } else if (status != TIERCE_OK) {
            return status;
        } else if (frames_answered < frames_sent) {
            acknowledged = ends[frames_answered++ % FRAMES_IN_FLIGHT];
        }
    }
    return TIERCE_OK;
}

tierce_status bus_send(struct bus *bus, const struct bus_message *messages, size_t count,
                       uint64_t timeout_ms, struct bus_position *last)
{
    for (size_t i = 0; i < count; i++) {
        tierce_status status = bus_wire_check_message(&messages[i]);
        if (status != TIERCE_OK)
            return status;
    }
    struct request request;
    begin(&request, bus, timeout_ms);
    struct base_buffer payload = {0};
    tierce_status status = send_all(&request, messages, count, &payload);
    base_buffer_free(&payload);
    if (status == TIERCE_OK && last)
        *last = request.answer.ack;
    return finish(&request, status);
}

/* Asks a question that is safe to repeat, on as many lines as it takes. */
static tierce_status ask(struct request *request, struct bus_frame *question,
                         enum bus_frame_type answer_type)
{
    tierce_status status = TIERCE_NOT_FOUND;
    while (status == TIERCE_NOT_FOUND) {
        uint64_t now_ms = base_real_ms();
        if (question->type == BUS_FRAME_CONFIRM) {
            /* Half of what is left, so that a verdict with names arrives before the deadline. */
            uint64_t left_ms = base_max(request->deadline_ms, now_ms) - now_ms;
            question->wait.patience_ms = base_min(left_ms / 2 + 1, WAIT_SLICE_MS);
        }
        bus_line_send(&request->line, question);
        status = await(request, answer_type, now_ms + SILENCE_MS);
    }
    return status;
}

static tierce_status keep_answer(const struct request *request, struct base_buffer *text)
{
    base_buffer_reset(text);
    return base_buffer_append(text, request->answer.payload, request->answer.payload_size)
               ? TIERCE_OK
               : base_no_memory();
}

tierce_status bus_confirm(struct bus *bus, uint64_t timeout_ms, struct base_buffer *unconfirmed)
{
    struct request request;
    begin(&request, bus, timeout_ms);
    base_buffer_reset(unconfirmed);
    struct bus_frame question = {BUS_FRAME_CONFIRM};
    tierce_status status = TIERCE_OK;
    while (status == TIERCE_OK && !question.wait.done) {
        status = ask(&request, &question, BUS_FRAME_VERDICT);
        if (status == TIERCE_OK) {
            question.wait = request.answer.wait;
            status = keep_answer(&request, unconfirmed);
        }
        if (status == TIERCE_OK && !question.wait.done && base_real_ms() >= request.deadline_ms)
            status = TIERCE_TIMEOUT;
    }
    if (status == TIERCE_TIMEOUT && question.wait.target.epoch)
        base_set_error("not confirmed within %" PRIu64 " ms%s%s", timeout_ms,
                       unconfirmed->size ? " by " : ": a new broker waits for hosts to call in",
                       unconfirmed->data);
    return finish(&request, status);
}

tierce_status bus_status(struct bus *bus, uint64_t timeout_ms, struct base_buffer *json)
{
    struct request request;
    begin(&request, bus, timeout_ms);
    tierce_status status = ask(&request, &(struct bus_frame){BUS_FRAME_STATUS}, BUS_FRAME_STATUS);
    if (status == TIERCE_OK)
        status = keep_answer(&request, json);
    return finish(&request, status);
}
