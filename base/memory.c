/* Reads the kernel's files afresh each time, since a process can be moved and a limit changed. */
#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/util.h"

enum {
    MAX_FILE_SIZE = 64 << 10
};

#define NO_FIGURE UINT64_MAX

struct layout {
    const char *mount;
    const char *limit, *soft_limit, *usage;  /* files */
    const char *active_file, *inactive_file; /* lines of memory.stat */
};

static const struct layout v1 = {.mount = "/sys/fs/cgroup/memory",
                                 .limit = "memory.limit_in_bytes",
                                 .usage = "memory.usage_in_bytes",
                                 .active_file = "total_active_file ",
                                 .inactive_file = "total_inactive_file "};

static const struct layout v2 = {.mount = "/sys/fs/cgroup",
                                 .limit = "memory.max",
                                 .soft_limit = "memory.high",
                                 .usage = "memory.current",
                                 .active_file = "active_file ",
                                 .inactive_file = "inactive_file "};

const char *base_memory_root = "";

/* Empty if it cannot be read. Valid until `text` is next used. */
static const char *read_text(struct base_buffer *text, const char *directory, const char *name)
{
    char path[PATH_MAX];
    base_buffer_reset(text);
    bool read =
        snprintf(path, sizeof path, "%s%s/%s", base_memory_root, directory, name) < PATH_MAX &&
        base_buffer_read_file(text, path, MAX_FILE_SIZE) == 0;
    return read && text->size ? text->data : "";
}

/* The number that follows `label` at the start of a line. */
static uint64_t figure(const char *text, const char *label)
{
    size_t size = strlen(label);
    while (strncmp(text, label, size) != 0) {
        if (!(text = strchr(text, '\n')))
            return NO_FIGURE;
        text++;
    }
    char *end;
    uint64_t value = strtoull(text + size, &end, 10);
    return end == text + size ? NO_FIGURE : value;
}

static bool read_machine(struct base_buffer *text, struct base_memory *memory)
{
    const char *info = read_text(text, "/proc", "meminfo");
    uint64_t total_kib = figure(info, "MemTotal:"), available_kib = figure(info, "MemAvailable:");
    if (!total_kib || total_kib > NO_FIGURE / 1024 || available_kib > total_kib)
        return false;
    *memory = (struct base_memory){(total_kib - available_kib) * 1024, total_kib * 1024};
    return true;
}

/* A limit of the machine's size or more is none: that is how version 1 says so. */
static bool read_cgroup(struct base_buffer *text, const struct layout *layout,
                        const char *directory, uint64_t machine_bytes, struct base_memory *memory)
{
    uint64_t limit = figure(read_text(text, directory, layout->limit), "");
    if (layout->soft_limit)
        limit = base_min(limit, figure(read_text(text, directory, layout->soft_limit), ""));
    if (!limit || limit >= machine_bytes)
        return false;
    uint64_t usage = figure(read_text(text, directory, layout->usage), "");
    const char *stat = read_text(text, directory, "memory.stat");
    uint64_t active = figure(stat, layout->active_file);
    uint64_t inactive = figure(stat, layout->inactive_file);
    if (usage == NO_FIGURE || active == NO_FIGURE || inactive == NO_FIGURE)
        return false;
    *memory = (struct base_memory){usage - base_min(usage, active + inactive), limit};
    return true;
}

/* From lines of "ID:CONTROLLERS:PATH". Version 2 names no controller, and manages memory only if
 * version 1 does not. */
static const struct layout *find_cgroup(const char *lines, char directory[PATH_MAX])
{
    static const char *const marks[] = {":memory:", ":memory,", ",memory:", ",memory,", "0::"};
    for (size_t i = 0; i < BASE_COUNT(marks); i++) {
        const char *mark = strstr(lines, marks[i]), *path = mark ? strchr(mark, '/') : NULL;
        if (!path)
            continue;
        const struct layout *layout = i + 1 < BASE_COUNT(marks) ? &v1 : &v2;
        snprintf(directory, PATH_MAX, "%s%.*s", layout->mount, (int)strcspn(path, "\n"), path);
        return layout;
    }
    return NULL;
}

static bool is_fuller(struct base_memory a, struct base_memory b)
{
    return (__uint128_t)a.used_bytes * b.limit_bytes > (__uint128_t)b.used_bytes * a.limit_bytes;
}

bool base_memory_read(struct base_memory *memory)
{
    struct base_buffer text = {0};
    bool has_machine = read_machine(&text, memory), limited = false;
    uint64_t machine_bytes = has_machine ? memory->limit_bytes : UINT64_C(1) << 62;

    /* In a container the path may lead nowhere, but the mount itself is then its cgroup. */
    char directory[PATH_MAX];
    const struct layout *layout = find_cgroup(read_text(&text, "/proc/self", "cgroup"), directory);
    for (; layout && strlen(directory) >= strlen(layout->mount); *strrchr(directory, '/') = '\0') {
        struct base_memory level;
        if (read_cgroup(&text, layout, directory, machine_bytes, &level) &&
            (!limited || is_fuller(level, *memory))) {
            *memory = level;
            limited = true;
        }
    }
    base_buffer_free(&text);
    return has_machine || limited;
}
