/* Turns events into records by the union of the rules that the host's processes have registered. */
#pragma once

#include "core/change.h"

/* A copy of the rules, never changed, and kept until its seat is freed. */
struct core_rulebook;

/* The rules as they are now, or NULL. For an event, call it after the event has arrived: a rule
 * registered later clears its cache, which covers the event. */
struct core_rulebook *core_rulebook(struct core_seat *seat);
void core_rulebook_free(struct core_rulebook *book);

/* Whether this process has every function that the rules name. */
bool core_rulebook_is_complete(const struct core_rulebook *book);

/* With no lock held. Without a book it clears every cache that a rule names. */
void core_apply_event(struct core_seat *seat, struct core_rulebook *book,
                      const struct core_source *source, const char *json, size_t size,
                      struct base_buffer *scratch);
