#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[BASE_ERROR_SIZE];

void base_set_error(const char *format, ...)
{
    char text[BASE_ERROR_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memcpy(last_error, text, strlen(text) + 1);
}

const char *tierce_last_error(void)
{
    return last_error;
}
