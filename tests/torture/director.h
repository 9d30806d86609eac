/* The one process that is never harmed. It starts the others, does them harm, and undoes each harm
 * when its time is up. One thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void director_start(bool namespaces);

/* Sleeps a moment, reaps, and mends what is due. Fails the run if a process has died unasked. */
void director_tick(void);

/* Draws a fault, which may find no victim. */
void director_strike(void);
uint64_t director_fault_count(void);
void director_list_faults(void);

/* Once the world is calm: whether every thread has seen its hit ratio recover. */
bool director_sees_recovery(void);

/* Has every worker close its handle and leave, and stops the broker. */
void director_finish(void);
