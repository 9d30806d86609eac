/* Files that stand in for the kernel's figures of memory. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "tests/support/support.h"

/* Replaces a file under base_memory_root in one step, making its directories. */
__attribute__((format(printf, 2, 3))) static inline void fixture_write(const char *name,
                                                                       const char *format, ...)
{
    char path[512], temporary[512];
    snprintf(path, sizeof path, "%s/%s", base_memory_root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    snprintf(temporary, sizeof temporary, "%s/new", base_memory_root);
    FILE *file = fopen(temporary, "we");
    ck_assert_ptr_nonnull(file);
    va_list args;
    va_start(args, format);
    vfprintf(file, format, args);
    va_end(args);
    ck_assert_int_eq(fclose(file), 0);
    ck_assert_int_eq(rename(temporary, path), 0);
}

static inline void fixture_machine(unsigned total_mib, unsigned used_mib)
{
    fixture_write("proc/meminfo", "MemTotal: %u kB\nMemFree: 4 kB\nMemAvailable:   %u kB\n",
                  total_mib * 1024, (total_mib - used_mib) * 1024);
}
