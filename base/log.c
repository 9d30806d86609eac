#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/status.h"

void base_log(const struct base_log *log, tierce_log_level level, const char *format, ...)
{
    if (!log->write)
        return;
    char message[BASE_ERROR_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    for (char *c = message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    log->write(log->arg, level, message);
}
