/* One connection to the broker: a DEALER socket, and a monitor that tells when it has ended. ZMTP
 * heartbeats stay off, because libzmq aborts if they expire on a socket whose queue is full. */
#include "bus/line.h"

#include <limits.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/util.h"

enum {
    FIRST_PAUSE_MS = 4,
    LONGEST_PAUSE_MS = 200, /* well within the time that a new broker holds confirmations */
    NEVER_MS = INT_MAX / 2,
    MAX_SOCKETS = 8192,
    REFUSED_EVENTS = ZMQ_EVENT_HANDSHAKE_FAILED_AUTH,
    MISMATCH_EVENTS = ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL,
    ENDED_EVENTS = ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED
};

static tierce_status read_keys(struct bus_dialer *dialer)
{
    const struct base_bus_config *config = dialer->config;
    tierce_status status =
        bus_key_read(config->broker_key_file, BUS_PUBLIC_LABEL, dialer->broker_key);
    if (status == TIERCE_OK)
        status = bus_key_read(config->key_file, BUS_SECRET_LABEL, dialer->secret_key);
    if (status != TIERCE_OK)
        return status;
    char secret[BUS_KEY_TEXT_SIZE + 1];
    zmq_z85_encode(secret, dialer->secret_key, BUS_KEY_SIZE);
    if (zmq_curve_public(dialer->public_key, secret) != 0)
        return base_fail(TIERCE_INVALID, "%s: this libzmq lacks CURVE", config->key_file);
    return TIERCE_OK;
}

tierce_status bus_dialer_init(struct bus_dialer *dialer, const struct base_bus_config *config)
{
    dialer->config = config;
    struct base_address address;
    tierce_status status = base_parse_endpoint(config->broker, &address);
    if (status == TIERCE_OK && config->key_file)
        status = read_keys(dialer);
    if (status != TIERCE_OK)
        return status;
    dialer->context = bus_context_open();
    if (!dialer->context)
        return TIERCE_UNAVAILABLE;
    zmq_ctx_set(dialer->context, ZMQ_MAX_SOCKETS, MAX_SOCKETS);
    return TIERCE_OK;
}

bool bus_line_dial(struct bus_line *line, const struct bus_dialer *dialer)
{
    if (line->socket || base_real_ms() < line->redial_ms)
        return false;
    const char *endpoint = dialer->config->broker;
    line->ended = false;
    zmq_msg_init(&line->received);
    line->socket = bus_socket_open(dialer->context, ZMQ_DEALER, endpoint);
    if (line->socket) {
        bus_socket_set(line->socket, ZMQ_RECONNECT_IVL, NEVER_MS);
        if (dialer->config->key_file) {
            zmq_setsockopt(line->socket, ZMQ_CURVE_SERVERKEY, dialer->broker_key, BUS_KEY_SIZE);
            zmq_setsockopt(line->socket, ZMQ_CURVE_SECRETKEY, dialer->secret_key, BUS_KEY_SIZE);
            zmq_setsockopt(line->socket, ZMQ_CURVE_PUBLICKEY, dialer->public_key,
                           sizeof dialer->public_key);
        }
        line->monitor = bus_monitor_open(dialer->context, line->socket,
                                         REFUSED_EVENTS | MISMATCH_EVENTS | ENDED_EVENTS);
    }
    if (line->monitor && zmq_connect(line->socket, endpoint) == 0)
        return true;
    bus_line_drop(line, "no socket could be made for it");
    return false;
}

void bus_line_drop(struct bus_line *line, const char *trouble)
{
    if (line->socket)
        zmq_msg_close(&line->received);
    bus_socket_close(line->socket, line->monitor);
    line->socket = line->monitor = NULL;
    line->trouble = trouble;
    line->redial_ms = base_real_ms() + line->pause_ms;
    line->pause_ms = base_min(base_max(2 * line->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
}

void bus_line_send(struct bus_line *line, const struct bus_frame *frame)
{
    if (!line->socket)
        return;
    zmq_msg_t part;
    if (!bus_frame_to_part(frame, &part) || !bus_send_message(line->socket, &part, false))
        bus_line_drop(line, "the connection failed");
}

static void note_end(struct bus_line *line)
{
    int value = 0;
    int event = bus_monitor_next(line->monitor, &value);
    if (!event || line->ended)
        return;
    line->ended = true;
    if (event & REFUSED_EVENTS)
        line->trouble = "it does not allow this key; add the public key to its --allow-file";
    else if (event & MISMATCH_EVENTS)
        line->trouble = "the handshake failed; check that this is a broker's port, and that both "
                        "ends use the same keys or none";
    else
        line->trouble = "the connection was refused or closed; is \"tierce broker\" running there?";
}

bool bus_line_wait(struct bus_line *line, int wake_fd, uint64_t until_ms)
{
    /* libzmq and poll both pass over a descriptor of -1. */
    zmq_pollitem_t items[] = {{NULL, wake_fd, ZMQ_POLLIN},
                              {line->socket, -1, ZMQ_POLLIN},
                              {line->monitor, -1, ZMQ_POLLIN}};
    if (!line->socket || line->ended)
        until_ms = base_min(until_ms, line->redial_ms);
    uint64_t now_ms = base_real_ms();
    uint64_t timeout_ms = until_ms > now_ms ? base_min(until_ms - now_ms, NEVER_MS) : 0;
    if (zmq_poll(items, BASE_COUNT(items), (long)timeout_ms) <= 0)
        return false;
    if (items[2].revents)
        note_end(line);
    return items[0].revents != 0;
}

bool bus_line_receive(struct bus_line *line, struct bus_frame *frame)
{
    if (!line->socket)
        return false;
    size_t count = bus_receive_parts(line->socket, &line->received, 1);
    if (count == 0) {
        if (line->ended)
            bus_line_drop(line, line->trouble);
        return false;
    }
    if (count > 1 || bus_wire_decode(zmq_msg_data(&line->received), zmq_msg_size(&line->received),
                                     frame) != TIERCE_OK) {
        bus_line_drop(line, "its answer cannot be read; is it a broker of this version?");
        return false;
    }
    line->pause_ms = 0;
    line->trouble = NULL;
    return true;
}
