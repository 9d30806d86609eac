/* The processes that use Tierce. Each is a child of the director, and dies with it. */
#pragma once

#include "tests/torture/world.h"

enum {
    L2_BYTES = 8 << 20
};

/* In a new process, which has set own_host and own_place. */
_Noreturn void worker_run(const char *directory, const char *broker);

/* Likewise: publishes events as a service with no cache would. */
_Noreturn void outsider_run(const char *broker);
