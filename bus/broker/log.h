/* The broker's log: its messages, the epochs of its history, and the leases it has granted. One
 * thread. */
#pragma once

#include <lmdb.h>

#include "bus/broker/broker.h"
#include "bus/broker/seal.h"

enum {
    BROKER_MAX_EPOCHS = 200
};

struct broker_history {
    uint64_t version;
    uint64_t epoch;                              /* the present one */
    struct bus_position ends[BROKER_MAX_EPOCHS]; /* of earlier ones, latest first */
};

/* What a restarted broker must know of a relay. */
struct broker_lease {
    uint64_t relay, host;
    uint64_t length_ms;
    char name[BUS_HOST_NAME_SIZE];
};

struct broker_log {
    struct broker_seal seal;
    MDB_env *env;
    MDB_dbi table;
    uint64_t max_bytes, used_bytes;
    struct broker_history history;
    uint64_t trimmed, newest; /* It holds the sequences after the first, up to the second. */
    bool failing;             /* the last write did */
};

/* Starts a new epoch. *discarded says why there is no history, or is NULL. Close the log even if
 * this fails. */
tierce_status broker_log_open(struct broker_log *log, const char *directory, uint64_t max_bytes,
                              const char **discarded);
void broker_log_close(struct broker_log *log);

static inline struct bus_position broker_log_end(const struct broker_log *log)
{
    return (struct bus_position){log->history.epoch, log->newest};
}

/* Numbers and stores packed messages, all or none, and trims the oldest to make room. */
tierce_status broker_log_append(struct broker_log *log, const struct base_buffer *messages,
                                uint64_t count);

/* Whether the log can be written, found out afresh if the last write failed. */
bool broker_log_works(struct broker_log *log);

/* Whether the position lies in this history, trimmed or not. */
bool broker_log_knows(const struct broker_log *log, struct bus_position position);

/* Appends about `max_bytes` of the messages after *sequence, and moves it past them.
 * TIERCE_NOT_FOUND if the first of them is trimmed or damaged. */
tierce_status broker_log_read(struct broker_log *log, uint64_t *sequence, size_t max_bytes,
                              struct base_buffer *messages);

tierce_status broker_log_put_lease(struct broker_log *log, const struct broker_lease *lease);
void broker_log_drop_lease(struct broker_log *log, uint64_t relay);

/* Reads the lease that follows lease->relay. Start with {0}. */
bool broker_log_next_lease(struct broker_log *log, struct broker_lease *lease);
