/* Messages for the user's log callback. */
#pragma once

#include "tierce.h"

struct base_log {
    void (*write)(void *arg, tierce_log_level level, const char *message); /* or NULL */
    void *arg;
};

/* Control characters become '?', so that users' text in a message cannot forge a line. */
__attribute__((format(printf, 3, 4))) void
base_log(const struct base_log *log, tierce_log_level level, const char *format, ...);
