/* The broker: it checks, numbers and logs messages, acknowledges them, and passes them on to hosts
 * and subscribers. One thread. */
#pragma once

#include "base/log.h"
#include "bus/wire.h"

enum {
    BROKER_MIN_LOG_BYTES = 16 << 20,
    BROKER_MAX_OTHER_FDS = 2
};

#define BROKER_MAX_LOG_BYTES (UINT64_C(64) << 30)

struct broker_options {
    const char *data_path;
    uint64_t log_bytes;
    const char *listen;
    const char *pub_listen;            /* for plain PUB publishers, or NULL */
    const char *key_file, *allow_file; /* CURVE; both or neither */
    bool insecure;                     /* listen beyond loopback without CURVE */
    struct base_log log;
};

struct broker;

/* Keeps the options' strings. */
tierce_status broker_open(const struct broker_options *options, struct broker **out);

/* Syncs the log, so that its history outlasts a reboot. */
void broker_close(struct broker *broker);

/* Waits up to `timeout_ms` for traffic or for one of `fds`, and does a bounded amount of work.
 * Bit i of the result is set if fds[i] is readable. */
unsigned broker_step(struct broker *broker, const int *fds, size_t count, uint64_t timeout_ms);

/* Takes an event that has passed base_event_check. It counts once a broker_commit has succeeded; a
 * failure of either call drops the events that are not yet committed. */
tierce_status broker_add(struct broker *broker, const struct bus_message *event);
tierce_status broker_commit(struct broker *broker, struct bus_position *newest);

/* Counts and logs a publisher's mistake, which tierce_last_error describes. */
void broker_note_refusal(struct broker *broker);

/* `wait->done` tells success from a timeout; `unconfirmed` names hosts in either case. */
typedef void (*broker_verdict_fn)(void *arg, const struct bus_wait *wait, const char *unconfirmed);

/* Waits for hosts to confirm all that is committed, and calls `verdict` in a later step. */
tierce_status broker_confirm(struct broker *broker, uint64_t timeout_ms, broker_verdict_fn verdict,
                             void *arg);

/* Times out every wait now. */
void broker_end_waits(struct broker *broker);

/* False from a failed write to the log until one succeeds. */
bool broker_is_healthy(struct broker *broker);

/* As JSON, and as Prometheus text. */
void broker_write_status(const struct broker *broker, struct base_buffer *text);
void broker_write_metrics(const struct broker *broker, struct base_buffer *text);
