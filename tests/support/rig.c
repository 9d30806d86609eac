#include "tests/support/rig.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct rig_row *row_of(struct rig *rig, const void *key, size_t size)
{
    for (struct rig_row *row = rig->rows; row < rig->rows + RIG_ROWS; row++)
        if (strlen(row->key) == size && memcmp(row->key, key, size) == 0)
            return row;
    return NULL;
}

static tierce_status load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    struct rig *rig = arg;
    const struct rig_row *found = key_size ? row_of(rig, key, key_size) : NULL;
    struct rig_row row = found ? *found : (struct rig_row){0};
    bool held = rig->holding && !rig->passing;
    rig->loads++;
    while (held && rig->holding)
        usleep(200);
    if (rig->failing)
        return tierce_reply_error(reply, "the origin is down");
    if (row.tag[0])
        tierce_reply_tag(reply, row.tag);
    return found ? tierce_reply_value(reply, row.value, strlen(row.value)) : TIERCE_NOT_FOUND;
}

static void count_warning(void *arg, tierce_log_level level, const char *message)
{
    (void)message;
    struct rig *rig = arg;
    rig->warnings += level >= TIERCE_LOG_WARNING;
}

__attribute__((format(printf, 1, 0))) static struct rig *plan(const char *format, va_list args)
{
    struct rig *rig = support_shared(sizeof *rig);
    ck_assert_int_lt(vsnprintf(rig->config, sizeof rig->config, format, args), sizeof rig->config);
    support_requote(rig->config);
    return rig;
}

struct rig *rig_plan(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct rig *rig = plan(format, args);
    va_end(args);
    return rig;
}

struct rig *rig_connect(struct rig *rig, struct rig *origin)
{
    tierce_options options = {.arg = origin, .on_log = count_warning};
    assert_ok(tierce_open_with(rig->config, &options, &rig->handle));
    rig->cache = tierce_cache_named(rig->handle, "c");
    assert_ok(tierce_set_origin(rig->cache, load, origin));
    return rig;
}

struct rig *rig_open_document(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct rig *rig = plan(format, args);
    va_end(args);
    return rig_connect(rig, rig);
}

struct rig *rig_open(enum rig_tiers tiers, const char *cache)
{
    if (tiers == RIG_L1)
        return rig_open_document("{'caches': {'c': %s}}", cache);
    return rig_open_document("{'l2': {'path': '%s', 'max_size': '32MiB'}, 'caches': {'c': %s}}",
                             support_directory(), cache);
}

struct rig *rig_open_sibling(const struct rig *rig)
{
    return rig_open_document("%s", rig->config);
}

void rig_close(struct rig *rig)
{
    tierce_value_free(&rig->value);
    tierce_close(rig->handle);
    munmap(rig, sizeof *rig);
}

void rig_origin_set(struct rig *rig, const char *key, const char *value, const char *tag)
{
    struct rig_row *row = row_of(rig, key, strlen(key));
    if (!row)
        row = row_of(rig, "", 0);
    ck_assert_ptr_nonnull(row);
    snprintf(row->key, RIG_TEXT, "%s", value ? key : "");
    snprintf(row->value, RIG_TEXT, "%s", value ? value : "");
    snprintf(row->tag, RIG_TEXT, "%s", tag ? tag : "");
}

static const char *describe(tierce_status status, const tierce_value *value)
{
    return status == TIERCE_OK          ? value->data
           : status == TIERCE_NOT_FOUND ? "(not found)"
                                        : "(failed)";
}

static const char *get(struct rig *rig, const char *key, bool peek)
{
    rig->status = tierce_get_with(rig->cache, key, strlen(key), &(tierce_get_options){.peek = peek},
                                  &rig->value);
    return describe(rig->status, &rig->value);
}

const char *rig_get(struct rig *rig, const char *key)
{
    return get(rig, key, false);
}

const char *rig_peek(struct rig *rig, const char *key)
{
    return get(rig, key, true);
}

void rig_put(struct rig *rig, const char *key, const char *value)
{
    assert_ok(tierce_put(rig->cache, key, strlen(key), value, strlen(value), NULL));
}

void rig_invalidate(struct rig *rig, const char *key)
{
    assert_ok(tierce_invalidate(rig->cache, key, strlen(key)));
}

static void *get_in_thread(void *arg)
{
    struct rig_thread *thread = arg;
    thread->status = tierce_get_with(thread->cache, thread->key, strlen(thread->key),
                                     &thread->options, &thread->value);
    thread->done = true;
    return NULL;
}

void rig_thread_get(struct rig_thread *thread, struct rig *rig, const char *key)
{
    thread->cache = rig->cache;
    snprintf(thread->key, sizeof thread->key, "%s", key);
    ck_assert_int_eq(pthread_create(&thread->thread, NULL, get_in_thread, thread), 0);
}

const char *rig_thread_join(struct rig_thread *thread)
{
    ck_assert_int_eq(pthread_join(thread->thread, NULL), 0);
    snprintf(thread->key, sizeof thread->key, "%s", describe(thread->status, &thread->value));
    tierce_value_free(&thread->value);
    return thread->key;
}

tierce_stats rig_stats(struct rig *rig)
{
    tierce_stats stats;
    assert_ok(tierce_get_stats(rig->cache, &stats));
    return stats;
}
