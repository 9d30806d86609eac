/* A line is one connection to the broker. It never reconnects by itself: when it drops, its owner
 * knows just which requests went unanswered, and dials another. One thread at a time. */
#pragma once

#include "bus/keys.h"
#include "bus/socket.h"

/* What it takes to reach the broker. Constant once made, so threads share it. */
struct bus_dialer {
    const struct base_bus_config *config;
    void *context;
    uint8_t broker_key[BUS_KEY_SIZE], secret_key[BUS_KEY_SIZE];
    char public_key[BUS_KEY_TEXT_SIZE + 1];
};

/* On success, the context is the caller's to close. */
tierce_status bus_dialer_init(struct bus_dialer *dialer, const struct base_bus_config *config);
const struct bus_dialer *bus_dialer_of(const struct bus *bus);

/* Starts as {0}, which is down. */
struct bus_line {
    void *socket, *monitor; /* NULL while down */
    zmq_msg_t received;     /* holds the payload of the last frame */
    bool ended;             /* the connection has; frames from before that may be unread */
    const char *trouble;    /* why it last dropped, or NULL */
    uint64_t pause_ms, redial_ms;
};

/* Dials if the line is down and its pause is over. True if it did. */
bool bus_line_dial(struct bus_line *line, const struct bus_dialer *dialer);

/* Each drop with no frame since the one before doubles the pause, up to a limit. */
void bus_line_drop(struct bus_line *line, const char *trouble);

/* A frame that cannot be queued drops the line. */
void bus_line_send(struct bus_line *line, const struct bus_frame *frame);

/* Waits for a frame, a drop, the time to redial or `wake_fd` (unless -1), until a time on the real
 * clock at the latest. True if wake_fd is readable. */
bool bus_line_wait(struct bus_line *line, int wake_fd, uint64_t until_ms);

/* Takes a frame, if one is waiting. Its payload lasts until the next call on the line. */
bool bus_line_receive(struct bus_line *line, struct bus_frame *frame);
