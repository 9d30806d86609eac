#include "tests/l2/rig.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"

static _Thread_local struct base_buffer made, head, value;

struct rig rig_create(uint64_t max_bytes)
{
    struct rig rig = {.directory = support_directory(), .max_bytes = max_bytes};
    snprintf(rig.data_path, sizeof rig.data_path, "%s/data.mdb", rig.directory);
    snprintf(rig.lock_path, sizeof rig.lock_path, "%s/lock.mdb", rig.directory);
    rig.shared = support_shared(l2_shared_size(max_bytes));
    assert_ok(rig_open(&rig, L2_CREATE));
    return rig;
}

tierce_status rig_open(struct rig *rig, enum l2_start start)
{
    if (start == L2_CREATE)
        memset(rig->shared, 0, l2_shared_size(rig->max_bytes));
    return l2_open(rig->directory, rig->max_bytes, rig->shared, start, &rig->l2);
}

void rig_close(struct rig *rig, bool last)
{
    l2_shut(rig->l2, last);
    l2_free(rig->l2);
    rig->l2 = NULL;
}

struct l2_stats rig_stats(const struct rig *rig)
{
    struct l2_stats stats;
    l2_get_stats(rig->l2, &stats);
    return stats;
}

uint64_t rig_id(uint64_t cache, uint64_t number)
{
    return cache << L2_CACHE_SHIFT | base_hash(&number, sizeof number, cache) >> 8;
}

uint64_t rig_random(uint64_t bound)
{
    static _Thread_local uint64_t calls;
    calls++;
    return base_hash(&calls, sizeof calls, 0) % bound;
}

size_t rig_random_size(size_t max)
{
    return 10 + rig_random(max >> rig_random((uint64_t)(60 - __builtin_clzll(max))));
}

/* A word in every 256 bytes tells the id, the version and the place. */
struct l2_record rig_record(uint64_t id, uint64_t version, size_t size)
{
    base_buffer_reset(&made);
    char *data = base_buffer_extend(&made, size);
    require(data);
    memset(data, 'v', size);
    for (size_t at = 0; at < size; at += 256) {
        uint64_t word = id + (version << 32) + at;
        memcpy(data + at, &word, base_min(sizeof word, size - at));
    }
    return (struct l2_record){.terms = {.position = version, .expires_ms = BASE_NEVER},
                              .key = "key",
                              .key_size = 3,
                              .tags = "tag",
                              .tags_size = 4,
                              .data = data,
                              .size = size};
}

void rig_lock(const struct rig *rig)
{
    bool inherited;
    require(l2_lock(rig->l2, &inherited) == TIERCE_OK);
}

void rig_commit(const struct rig *rig)
{
    require(l2_commit(rig->l2) == TIERCE_OK);
    l2_unlock(rig->l2);
}

tierce_status rig_store(const struct rig *rig, uint64_t id, struct l2_record record)
{
    bool inherited;
    tierce_status status = l2_lock(rig->l2, &inherited);
    if (status)
        return status;
    status = l2_put(rig->l2, id, &record);
    tierce_status committed = l2_commit(rig->l2);
    l2_unlock(rig->l2);
    return status ? status : committed;
}

void rig_put(const struct rig *rig, uint64_t id, uint64_t version, size_t size)
{
    require(rig_store(rig, id, rig_record(id, version, size)) == TIERCE_OK);
}

uint64_t rig_version(const struct rig *rig, uint64_t id)
{
    struct l2_record record;
    tierce_status status = l2_get(rig->l2, id, &record, &head, &value);
    if (status == TIERCE_NOT_FOUND)
        return 0;
    require(status == TIERCE_OK);
    struct l2_record expected = rig_record(id, record.terms.position, record.size);
    require(record.key_size == 3 && memcmp(record.key, "key", 3) == 0);
    require(record.tags_size == 4 && memcmp(record.tags, "tag", 4) == 0);
    require(memcmp(record.data, expected.data, record.size) == 0);
    return record.terms.position;
}

uint64_t rig_count(const struct rig *rig, uint64_t cache, uint64_t first, uint64_t end)
{
    uint64_t count = 0;
    for (uint64_t number = first; number < end; number++)
        count += rig_version(rig, rig_id(cache, number)) != 0;
    return count;
}

void rig_end_thread(void)
{
    base_buffer_free(&made);
    base_buffer_free(&head);
    base_buffer_free(&value);
}

pid_t rig_child(struct rig *rig, void (*work)(struct rig *rig))
{
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        l2_after_fork();
        if (rig_open(rig, L2_JOIN))
            _exit(1);
        work(rig);
        _exit(0);
    }
    int status;
    require(waitpid(child, &status, WUNTRACED) == child);
    require(WIFSTOPPED(status) || status == 0);
    return child;
}

void rig_kill(pid_t child)
{
    int status;
    require(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
    require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}
