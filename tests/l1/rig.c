#include "tests/l1/rig.h"

#include <pthread.h>
#include <string.h>

#include "l1/hit.h"

enum {
    KEY_SIZE = 300,
    HIT_SIZE = 2048,
    MAX_THREADS = 32
};

int rig_vectors = L1_WIDE_VECTORS;

L1_NARROW static enum l1_finding hit_narrow(struct l1 *l1, const void *key, size_t key_size,
                                            uint64_t now_ms, tierce_value *value)
{
    return l1_hit_narrow(l1, key, key_size, now_ms, value);
}

L1_WIDE static enum l1_finding hit_wide(struct l1 *l1, const void *key, size_t key_size,
                                        uint64_t now_ms, tierce_value *value)
{
    return l1_hit_wide(l1, key, key_size, now_ms, value);
}

bool rig_hit(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms, tierce_value *value)
{
    __typeof__(l1_hit) *const hits[RIG_VECTORS] = {l1_hit, hit_narrow, hit_wide};
    size_t vectors = base_min((size_t)rig_vectors, base_peek(&l1_vectors));
    return hits[vectors](l1, key, key_size, now_ms, value) == L1_HIT;
}

struct l1 *rig_new(int policy, uint64_t max_entries, uint64_t max_bytes)
{
    struct l1 *l1 = NULL;
    assert_ok(l1_create((enum base_policy)policy, max_entries, max_bytes, &l1));
    return l1;
}

static size_t write_key(char *text, uint32_t key)
{
    size_t size = key % 97 == 96 ? KEY_SIZE - key % 230 : sizeof key + key % 61;
    memset(text, 'k', size);
    memcpy(text + size - sizeof key, &key, sizeof key);
    return size;
}

uint32_t rig_key_of(const struct l1_item *item)
{
    uint32_t key;
    memcpy(&key, (const char *)item->key + item->key_size - sizeof key, sizeof key);
    return key;
}

static size_t extra_count(uint32_t key)
{
    return key % 11 == 10 ? 1 + key % 2 : 0;
}

tierce_status rig_put(struct l1 *l1, uint32_t key, uint32_t version, size_t size)
{
    static char large[RIG_MIB];
    char text[KEY_SIZE], small[HIT_SIZE], *data = size > sizeof small ? large : small;
    require(size <= sizeof large);
    memset(data, (char)(key + version), size);
    memcpy(data, (uint32_t[]){key, version}, 2 * sizeof key);
    _Atomic uint64_t extra[] = {version, version};
    struct l1_item item = {.key = text,
                           .key_size = write_key(text, key),
                           .data = data,
                           .size = size,
                           .expires_ms = BASE_NEVER,
                           .extra = extra,
                           .extra_count = extra_count(key)};
    return l1_put(l1, &item, NULL, NULL);
}

bool rig_remove(struct l1 *l1, uint32_t key)
{
    char text[KEY_SIZE];
    return l1_remove(l1, text, write_key(text, key), L1_INVALIDATED);
}

void rig_fill(struct l1 *l1, uint32_t first, uint32_t end, size_t size)
{
    for (uint32_t key = first; key < end; key++)
        require(rig_put(l1, key, 1, size) == TIERCE_OK);
}

static uint32_t check_value(uint32_t key, const char *data, size_t size)
{
    uint32_t head[2];
    require(size >= sizeof head);
    memcpy(head, data, sizeof head);
    require(head[0] == key);
    if (size > sizeof head) {
        require(data[sizeof head] == (char)(key + head[1]));
        require(memcmp(data + sizeof head, data + sizeof head + 1, size - sizeof head - 1) == 0);
    }
    return head[1];
}

uint32_t rig_version_of(const struct l1_item *item)
{
    uint32_t version = check_value(rig_key_of(item), item->data, item->size);
    require(item->extra_count == extra_count(rig_key_of(item)));
    for (size_t i = 0; i < item->extra_count; i++)
        require(item->extra[i] == version);
    return version;
}

static uint32_t find(struct l1 *l1, uint32_t key, bool use)
{
    char text[KEY_SIZE];
    struct l1_item item;
    require(l1_read_begin());
    struct l1_entry *entry = l1_find(l1, text, write_key(text, key), &item);
    require(!entry || rig_key_of(&item) == key);
    uint32_t version = entry ? rig_version_of(&item) : 0;
    if (entry && use)
        l1_touch(l1, entry, 0);
    l1_read_end();
    return version;
}

uint32_t rig_get(struct l1 *l1, uint32_t key)
{
    char text[KEY_SIZE], data[HIT_SIZE];
    tierce_value value = {.data = data, .capacity = sizeof data};
    if (rig_hit(l1, text, write_key(text, key), 1, &value))
        return check_value(key, value.data, value.size);
    return find(l1, key, true);
}

uint32_t rig_peek(struct l1 *l1, uint32_t key)
{
    return find(l1, key, false);
}

struct l1_stats rig_stats(struct l1 *l1)
{
    struct l1_stats stats;
    l1_get_stats(l1, &stats);
    return stats;
}

void rig_settle(struct l1 *l1)
{
    for (unsigned steps = 0; l1_maintain(l1); steps++)
        require(steps < 1000000);
}

uint32_t rig_random(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*seed >> 33);
}

struct thread {
    pthread_t id;
    void (*run)(void *arg, unsigned number);
    void *arg;
    unsigned number;
};

static void *run_thread(void *arg)
{
    struct thread *thread = arg;
    thread->run(thread->arg, thread->number);
    return NULL;
}

void rig_threads(unsigned count, void (*run)(void *arg, unsigned number), void *arg)
{
    struct thread threads[MAX_THREADS];
    require(count <= MAX_THREADS);
    for (unsigned i = 0; i < count; i++) {
        threads[i] = (struct thread){.run = run, .arg = arg, .number = i};
        require(pthread_create(&threads[i].id, NULL, run_thread, &threads[i]) == 0);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i].id, NULL);
}
