/* The input damages the control file that a killed process left. The next must open it, serve
 * nothing that had been invalidated, and go on to cache and invalidate as usual. */
#include "host/control.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "core/seat.h"
#include "host/journal.h"
#include "l2/internal.h"
#include "tests/fuzz/fuzz.h"

static const char config[] =
    "{\"l2\": {\"path\": \"l2\", \"max_size\": \"1MiB\"}, \"memory\": {\"watch\": false},"
    " \"caches\": {\"c\": {}}, \"rules\": [{\"topic\": \"t\", \"cache\": \"c\", \"key\": "
    "\"{id}\"}]}";

/* Each is invalidated in the way that it names, and has itself as a tag. */
static const char *const keys[] = {"clear", "key", "tag", "event"};

static struct base_buffer control_file, data_file;
static struct region {
    size_t offset, size;
} regions[16];
static size_t region_count;

static tierce_status load(void *version, const void *key, size_t key_size, tierce_reply *reply)
{
    char tag[16] = "";
    tierce_reply_tag(reply, memcpy(tag, key, key_size));
    return tierce_reply_value(reply, version, 1);
}

static tierce_tier get(tierce_cache *cache, const char *key, char version)
{
    tierce_value value = {0};
    require(tierce_get(cache, key, strlen(key), &value) == TIERCE_OK && *value.data == version);
    tierce_tier tier = value.tier;
    tierce_value_free(&value);
    return tier;
}

static tierce *open_and_use(char version)
{
    static char origin;
    origin = version;
    tierce *t;
    require(tierce_open(config, &t) == TIERCE_OK);
    tierce_cache *cache = tierce_cache_named(t, "c");
    require(tierce_set_origin(cache, load, &origin) == TIERCE_OK);
    for (size_t i = 0; i < BASE_COUNT(keys); i++)
        get(cache, keys[i], version);
    require(tierce_clear(cache) == TIERCE_OK);
    for (size_t i = 1; i < BASE_COUNT(keys); i++)
        require(get(cache, keys[i], version) == TIERCE_TIER_ORIGIN);
    require(get(cache, "key", version) == TIERCE_TIER_L1);

    require(tierce_invalidate(cache, "key", 3) == TIERCE_OK);
    require(tierce_invalidate_tag(cache, "tag") == TIERCE_OK);
    require(tierce_publish(t, "t", "{\"id\": \"event\"}") == TIERCE_OK);
    tierce_value text = {0};
    for (size_t i = 0; i < BASE_COUNT(keys); i++) {
        require(tierce_get_with(cache, keys[i], strlen(keys[i]),
                                &(tierce_get_options){.peek = true}, &text) == TIERCE_NOT_FOUND);
        require(tierce_explain(cache, keys[i], strlen(keys[i]), &text) == TIERCE_OK);
    }
    require(tierce_report(t, TIERCE_REPORT_HOST, &text) == TIERCE_OK);
    tierce_value_free(&text);
    return t;
}

static void add_region(const struct host *host, const void *start, const void *end)
{
    regions[region_count++] =
        (struct region){(size_t)((const char *)start - (const char *)host->control),
                        (size_t)((const char *)end - (const char *)start)};
}

static void add_used_marks(const struct host *host, const struct host_marks *bucket)
{
    while (!bucket->marks[0])
        bucket++;
    add_region(host, bucket, bucket + 1);
}

/* Most of the file is unused, so damage is aimed at the rest. */
static void find_regions(const struct host *host)
{
    const struct host_control *control = host->control;
    add_region(host, control, control->epochs + 2);
    add_region(host, &control->bell, control->heartbeats_ms + 4);
    add_region(host, &control->registry_gate, control->caches);
    add_region(host, &control->caches[1], control->caches[1].permits);
    add_region(host, control->caches[1].permits, &control->caches[2]);
    add_region(host, &control->rule_count, control->rules + 1);
    add_region(host, &control->claims_gate, control->gauges);
    add_region(host, control->gauges, control->gauges + HOST_GAUGES);
    add_region(host, host->ring, (const char *)host->ring + host_head(host));
    add_used_marks(host, host->key_marks);
    add_used_marks(host, host->tag_marks);
    const struct l2_shared *l2 = host->l2_shared;
    add_region(host, l2, l2->hands + 2);
}

static void make_files(void)
{
    fuzz_enter_scratch_directory();
    tierce *t = open_and_use('1');
    struct core_seat *seat = t->seat;
    bool inherited;
    while (l2_lock(seat->l2, &inherited) != TIERCE_OK) /* so that the two files agree */
        ;
    require(base_buffer_read_file(&control_file, "l2/control", SIZE_MAX) == 0);
    require(base_buffer_read_file(&data_file, "l2/data.mdb", SIZE_MAX) == 0);
    l2_unlock(seat->l2);
    find_regions(&seat->host);
    tierce_close(t);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct base_buffer damaged;
    if (!region_count)
        make_files();
    base_buffer_reset(&damaged);
    require(base_buffer_append(&damaged, control_file.data, control_file.size));
    for (struct fuzz_input input = {(const char *)data, size}; input.size;) {
        const struct region *region = &regions[fuzz_take_number(&input, 1) % region_count];
        fuzz_damage(&input, damaged.data + region->offset, region->size);
    }
    fuzz_write_file("l2/control", damaged.data, damaged.size);
    fuzz_write_file("l2/data.mdb", data_file.data, data_file.size);

    tierce *t = open_and_use('2');
    /* Sound files are kept, or the rest would show nothing. */
    if (memcmp(damaged.data, control_file.data, damaged.size) == 0)
        require(t->seat->host.control->l2_faults == 0);
    tierce_close(t);
    return 0;
}
