/* The file is a header and a key list, in the machine's byte order. It holds no values, so it
 * cannot make a read stale, and it outlives the host's other files and a reboot. */
#include "core/hottest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/set.h"
#include "core/entry.h"
#include "core/key_list.h"

enum {
    FORMAT_VERSION = 1,
    MAX_LIST_SIZE = 64 << 20,
    HEATS = L1_MAX_HEAT + 1
};

struct header {
    char magic[8];
    uint64_t version, checksum;
};

/* ---- The file ---- */

static struct header header_for(tierce_key keys)
{
    return (struct header){"TIERCEHK", FORMAT_VERSION, base_hash(keys.data, keys.size, 0)};
}

/* A cache's name may hold any character, so a hash stands for it. */
static bool path_of(const tierce_cache *cache, const char *suffix, char path[PATH_MAX])
{
    const char *directory = cache->handle->config.l2.path, *name = cache->config.name;
    return directory && snprintf(path, PATH_MAX, "%s/hottest-%016" PRIx64 "%s", directory,
                                 base_hash(name, strlen(name), 0), suffix) < PATH_MAX;
}

static bool is_sound(const struct base_buffer *file)
{
    if (file->size < sizeof(struct header))
        return false;
    struct header header =
        header_for((tierce_key){file->data + sizeof header, file->size - sizeof header});
    return memcmp(file->data, &header, sizeof header) == 0;
}

void core_hottest_read_file(const tierce_cache *cache, struct base_buffer *keys)
{
    char path[PATH_MAX];
    if (!path_of(cache, "", path))
        return;
    struct base_buffer file = {0};
    int error = base_buffer_read_file(&file, path, sizeof(struct header) + MAX_LIST_SIZE);
    if (!error && is_sound(&file)) {
        tierce_key rest = {file.data + sizeof(struct header), file.size - sizeof(struct header)};
        tierce_key key;
        for (uint64_t i = 0; i < cache->config.warm_hottest && core_key_list_next(&rest, &key); i++)
            core_key_list_add(keys, key);
    } else if (error != ENOENT) {
        base_log(&cache->handle->log, TIERCE_LOG_WARNING,
                 "cache %s: its hottest keys in %s are passed over: %s", cache->config.name, path,
                 error ? strerror(error) : "the file is damaged, or of another version");
    }
    base_buffer_free(&file);
}

static bool write_file(const char *path, char *temporary, tierce_key keys)
{
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return false;
    struct header header = header_for(keys);
    struct iovec parts[] = {{&header, sizeof header}, {(void *)keys.data, keys.size}};
    errno = ENOSPC; /* if the write is short */
    bool written = writev(fd, parts, BASE_COUNT(parts)) == (ssize_t)(sizeof header + keys.size) &&
                   rename(temporary, path) == 0;
    int error = errno;
    close(fd);
    if (!written)
        unlink(temporary);
    errno = error;
    return written;
}

void core_hottest_save(tierce_cache *cache)
{
    struct core_warming *warming = &cache->warming;
    char path[PATH_MAX], temporary[PATH_MAX];
    if (!warming->unsaved || !path_of(cache, "", path) || !path_of(cache, ".XXXXXX", temporary))
        return;
    bool saved = write_file(path, temporary, core_hottest_keys(cache));
    if (!saved && !warming->save_failed)
        base_log(&cache->handle->log, TIERCE_LOG_WARNING,
                 "cache %s: cannot save its hottest keys to %s: %s", cache->config.name, path,
                 strerror(errno));
    warming->unsaved = warming->save_failed = !saved;
}

void core_hottest_remove_file(const tierce_cache *cache)
{
    char path[PATH_MAX];
    if (path_of(cache, "", path))
        unlink(path);
}

/* ---- The list ---- */

static void free_list(struct base_buffer *list)
{
    if (list)
        base_buffer_free(list);
    free(list);
}

/* Takes the keys' memory. One pointer changes, so that a child forked meanwhile has a whole list.
 */
static void replace(tierce_cache *cache, struct base_buffer *keys)
{
    struct base_buffer *list = keys->failed ? NULL : malloc(sizeof *list);
    if (!list) {
        base_buffer_free(keys);
        return;
    }
    *list = *keys;
    free_list(atomic_exchange(&cache->warming.hottest, list));
}

void core_hottest_forget(tierce_cache *cache)
{
    free_list(atomic_exchange(&cache->warming.hottest, NULL));
    cache->warming.unsaved = false;
}

tierce_key core_hottest_keys(tierce_cache *cache)
{
    if (!cache->warming.hottest) {
        struct base_buffer keys = {0};
        core_hottest_read_file(cache, &keys);
        replace(cache, &keys);
    }
    const struct base_buffer *list = cache->warming.hottest;
    return list ? core_key_list_all(list) : (tierce_key){0};
}

struct survey {
    uint64_t wanted;
    struct base_buffer keys[HEATS];
    uint64_t at_least[HEATS]; /* how many of the keys are this hot or hotter */
};

static enum l1_cause sort_by_heat(void *arg, const struct l1_item *item, unsigned heat)
{
    struct survey *survey = arg;
    if (survey->at_least[heat] < survey->wanted && survey->keys[heat].size < MAX_LIST_SIZE &&
        !core_l1_is_absent(item)) {
        core_key_list_add(&survey->keys[heat], (tierce_key){item->key, item->key_size});
        for (unsigned i = 0; i <= heat; i++)
            survey->at_least[i]++;
    }
    return L1_KEEP;
}

static void take(struct base_buffer *keys, struct base_set *taken, uint64_t wanted, tierce_key rest)
{
    tierce_key key;
    while (taken->count < wanted && core_key_list_next(&rest, &key) &&
           keys->size + sizeof(uint16_t) + key.size <= MAX_LIST_SIZE)
        if (base_set_add_bytes(taken, key.data, key.size))
            core_key_list_add(keys, key);
}

static void take_hotter(struct base_buffer *keys, struct base_set *taken, uint64_t wanted,
                        const struct survey *survey, unsigned least_heat)
{
    for (unsigned heat = HEATS; heat-- > least_heat;)
        take(keys, taken, wanted, core_key_list_all(&survey->keys[heat]));
}

/* The older list comes before the keys that cannot have been read, so that a note just after a
 * flush, or by a process that has done little, loses little. */
void core_hottest_note(tierce_cache *cache)
{
    struct survey survey = {cache->config.warm_hottest};
    uint64_t cursor = 0;
    l1_scan(cache->l1, &cursor, SIZE_MAX, sort_by_heat, &survey);
    struct l1_stats stats;
    l1_get_stats(cache->l1, &stats);

    struct base_buffer keys = {0};
    struct base_set taken = {0};
    take_hotter(&keys, &taken, base_min(survey.wanted, stats.hits), &survey, 1);
    take(&keys, &taken, survey.wanted, core_hottest_keys(cache));
    take_hotter(&keys, &taken, survey.wanted, &survey, 0);
    keys.failed |= taken.failed;
    replace(cache, &keys);
    cache->warming.unsaved |= stats.entries > 0;

    base_set_free(&taken);
    for (unsigned heat = 0; heat < HEATS; heat++)
        base_buffer_free(&survey.keys[heat]);
}
