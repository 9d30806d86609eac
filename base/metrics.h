/* Prometheus text. Quote a label's value, which must be printable, with base_append_quoted. */
#pragma once

#include "base/buffer.h"

/* The lines that come before a metric's samples. */
static inline void base_metric_heading(struct base_buffer *text, const char *prefix,
                                       const char *name, const char *type, const char *help)
{
    base_buffer_printf(text, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, help, prefix, name,
                       type);
}
