/* What the subcommands that run until they are stopped share. */
#pragma once

#include "tierce.h"

/* A base_log's `write`, to standard error. Debug messages show if `verbose` points to true. */
void cli_service_log(void *verbose, tierce_log_level level, const char *message);

/* Call it before any thread starts. *stop_fd is readable once SIGTERM or SIGINT has come. */
tierce_status cli_service_watch_signals(int *stop_fd);
