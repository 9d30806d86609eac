/* What the subcommands that run until they are stopped share. No state. */
#include "cli/service.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <time.h>

#include "base/status.h"

void cli_service_log(void *verbose, tierce_log_level level, const char *message)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level == TIERCE_LOG_DEBUG && !(verbose && *(const bool *)verbose))
        return;
    char stamp[32];
    struct tm parts;
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    fprintf(stderr, "%s %s: %s\n", stamp, names[level], message);
}

tierce_status cli_service_watch_signals(int *stop_fd)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    *stop_fd = signalfd(-1, &stops, SFD_CLOEXEC);
    return *stop_fd < 0 ? base_fail(TIERCE_UNAVAILABLE, "cannot watch for signals: %m") : TIERCE_OK;
}
