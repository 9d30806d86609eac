/* The oracle. Callers tell it of each change and each read, and it ends the run at the first read
 * that breaks a promise. judge.c has the reasoning. */
#pragma once

#include "tests/torture/world.h"

/* ---- Changes ---- */

/* Before the call. Returns the first of `count` versions, each to be given to judge_describe. */
uint64_t judge_begin(unsigned count);
void judge_describe(uint64_t version, enum change_kind kind, unsigned cache, unsigned subject);

/* After the call that made this thread's changes, and for an event, once it is acknowledged. */
void judge_returned(void);
void judge_acknowledged(void);

/* Whether one of the process's threads is inside a put, an invalidation or an expiry. */
bool judge_is_changing(const struct place *place);

/* Once a killed process is gone: its puts, which never returned, can go no further. */
void judge_bury(struct place *place);

/* What a wait for confirmation covers. */
struct debt {
    uint64_t versions[CACHES][SUBJECTS][FORCES];
};

/* Before the wait, and after one that succeeded. */
void judge_list_debt(struct debt *debt);
void judge_confirmed(const struct debt *debt);

/* After a waiting publish of this thread's event has succeeded. */
void judge_event_confirmed(void);

/* ---- Reads ---- */

/* No later than the start of the reads that it is used for. */
struct moment {
    uint64_t version;
    uint32_t ms, synced_ms;
};

struct moment judge_moment(void);

struct reading {
    const char *call;
    unsigned cache, key;
    bool peeks; /* "not found" then says nothing of the origin */
    struct moment start;
    uint64_t floors[FORCES];
};

/* Just before the call, and with its result. */
struct reading judge_expect(const char *call, unsigned cache, unsigned key, struct moment start);
void judge_read(const struct reading *reading, tierce_status status, const tierce_value *value);
