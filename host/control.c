/* Lays out, maps and checks the control file. */
#include "host/control.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/hash.h"
#include "host/journal.h"
#include "host/registry.h"

enum {
    KIB = 1024,
    MIB = 1024 * KIB
};

static const char magic[8] = "tierce\0c";

static uint64_t checksum_of(const struct host_identity *identity)
{
    return base_hash(identity, offsetof(struct host_identity, checksum), 0);
}

static uint64_t ring_bytes_for(uint64_t l2_max_bytes)
{
    uint64_t bytes = (uint64_t)256 * KIB;
    while (bytes < (uint64_t)32 * MIB && bytes * 2 <= l2_max_bytes / 32)
        bytes *= 2;
    return bytes;
}

void host_control_plan(struct host_identity *identity, uint64_t l2_max_bytes,
                       uint64_t l2_shared_bytes, bool bus)
{
    memcpy(identity->magic, magic, sizeof magic);
    identity->version = HOST_FORMAT_VERSION;
    identity->id = base_random();
    identity->secret = base_random();
    identity->l2_max_bytes = l2_max_bytes;
    identity->l2_shared_bytes = l2_shared_bytes;
    if (l2_max_bytes) {
        identity->ring_bytes = ring_bytes_for(l2_max_bytes);
        identity->key_mark_bytes = base_max(identity->ring_bytes / 4, (uint64_t)256 * KIB);
        identity->tag_mark_bytes = identity->key_mark_bytes;
    } else {
        /* A lone process reads its journal at once, so only an outbox needs room. */
        identity->ring_bytes = bus ? 4 * MIB : 256 * KIB;
        identity->key_mark_bytes = (uint64_t)512 * KIB;
        identity->tag_mark_bytes = (uint64_t)2 * MIB;
    }
    identity->checksum = checksum_of(identity);
}

size_t host_control_size(const struct host_identity *identity)
{
    return sizeof(struct host_control) + identity->ring_bytes + identity->key_mark_bytes +
           identity->tag_mark_bytes + identity->l2_shared_bytes;
}

bool host_control_map(struct host *host, int fd, const struct host_identity *identity)
{
    size_t size = host_control_size(identity);
    char *part = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    if (part == MAP_FAILED)
        return false;
    host->mapped_bytes = size;
    host->control = (void *)part;
    part += sizeof *host->control;
    host->ring = (void *)part;
    part += identity->ring_bytes;
    host->key_marks = (void *)part;
    part += identity->key_mark_bytes;
    host->tag_marks = (void *)part;
    host->l2_shared = part + identity->tag_mark_bytes;
    return true;
}

bool host_identity_is_sound(const struct host_identity *identity)
{
    return memcmp(identity->magic, magic, sizeof magic) == 0 &&
           identity->version == HOST_FORMAT_VERSION && identity->checksum == checksum_of(identity);
}

uint64_t host_control_seal(const struct host_control *control)
{
    uint64_t words[] = {control->head,         control->settled,
                        control->l2_floor,     control->sent,
                        control->outgoing_end, control->cache_count,
                        control->cursor,       control->epochs[control->cursor % HOST_EPOCHS]};
    uint64_t seal = base_hash(words, sizeof words, 0);
    for (unsigned number = 1; number <= control->cache_count; number++)
        seal = base_hash(&control->caches[number], offsetof(struct host_cache, held_ms), seal);
    return seal | 1;
}

/* Compilers disagree on what any other byte means as a bool. */
static bool is_flag(const void *byte)
{
    return *(const unsigned char *)byte <= 1;
}

static bool flags_are_sound(const struct host_control *control)
{
    bool sound = is_flag(&control->has_l2) && is_flag(&control->relay_asleep);
    for (unsigned number = 1; number <= control->cache_count; number++)
        sound &= is_flag(&control->caches[number].fleet) && is_flag(&control->caches[number].ruled);
    return sound;
}

bool host_control_is_sound(const struct host *host)
{
    const struct host_control *control = host->control;
    return host_registry_is_sound(host) && flags_are_sound(control) &&
           host_journal_is_sound(host) &&
           (!control->seal || control->seal == host_control_seal(control));
}

void host_control_reset(struct host_control *control)
{
    base_gate_init(&control->journal_gate);
    base_gate_init(&control->registry_gate);
    base_gate_init(&control->claims_gate);
    control->seal = 0;
    control->pulse = base_random();
    control->synced_ms = 0;
    control->least_staleness_ms = BASE_NEVER;
    control->greatest_staleness_ms = 0;
    control->broker_silent = false;
    control->relay = 0;
    /* Nothing vouches for these, and too late is safe. */
    for (unsigned number = 1; number <= control->cache_count; number++)
        control->caches[number].last_tag_mark = control->head;
}
