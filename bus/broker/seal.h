/* The lock on the broker's directory, and the seal: a small file beside the log that tells the next
 * broker whether the log is whole. With it the log needs no fsync for each write. One thread. */
#pragma once

#include <limits.h>

#include "tierce.h"

/* Mapped, so a store survives a killed process and costs no system call. */
struct broker_seal_file {
    uint64_t version;
    uint64_t boot;                /* in which the log was last open */
    uint64_t synced;              /* it was then closed and synced, so any boot may trust it */
    uint64_t inode;               /* a copy has another */
    uint64_t written_until_ns;    /* wall time; a later change to the log was not the broker's */
    uint64_t transaction, newest; /* the log has come at least this far */
    uint64_t settled;             /* every host with a lease is in the log */
};

struct broker_seal {
    int directory_fd; /* holds the lock */
    struct broker_seal_file *file;
    char log_path[PATH_MAX];
};

/* Makes and locks the directory. Close the seal even if this fails. */
tierce_status broker_seal_open(struct broker_seal *seal, const char *directory);

/* Why the log's end may be missing, or NULL if it is whole. Does not open the log. */
const char *broker_seal_doubt(const struct broker_seal *seal);

/* Before a log is discarded. */
void broker_seal_void(struct broker_seal *seal);

/* Durably marks the log, which exists, as in use in this boot. */
tierce_status broker_seal_claim(struct broker_seal *seal);

/* Around every write to the log. */
void broker_seal_before_write(struct broker_seal *seal);
void broker_seal_after_write(struct broker_seal *seal, uint64_t transaction, uint64_t newest);

void broker_seal_close(struct broker_seal *seal, bool log_synced);
