/* A lock in memory that processes share. A killed holder frees it, and a stopped one costs the
 * others one short wait between them, not one each. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/util.h"

struct base_gate {
    pthread_mutex_t mutex;
    _Atomic uint64_t turns;          /* rises with each entry, and with progress */
    _Atomic uint64_t stuck_since_ms; /* real time; zero unless a wait on this holder ran out */
    _Atomic uint64_t promised_until_ms;
};

enum base_gate_result {
    BASE_GATE_BLOCKED,
    BASE_GATE_ENTERED,
    BASE_GATE_INHERITED /* entered, after a holder that died inside */
};

/* Only while no other process can be using it. */
void base_gate_init(struct base_gate *gate);

/* Gives up once a single holder has kept it for `patience_ms`, or after ten times that in all. */
enum base_gate_result base_gate_enter(struct base_gate *gate, uint64_t patience_ms);
void base_gate_leave(struct base_gate *gate);

/* For the holder: tells those who wait that it is at work. */
static inline void base_gate_note_progress(struct base_gate *gate)
{
    base_poke(&gate->turns, base_peek(&gate->turns) + 1);
    base_poke(&gate->stuck_since_ms, 0);
}

/* How long the present holder has been known to block others. */
uint64_t base_gate_stuck_ms(const struct base_gate *gate);
