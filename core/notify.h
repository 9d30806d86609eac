/* The on_event callback. It is fed from the growth of the counters, so that gets pay nothing. */
#pragma once

#include "core/handle.h"

/* For the keeper, with no lock held. */
void core_notify(tierce *t);

/* Waits for a callback under way, tells of what is left, and lets no other follow. */
void core_notify_last(tierce *t);
