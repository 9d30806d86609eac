/* malloc keeps freed memory for the thread that allocated it, so a cache that threads fill by turns
 * would take its limit several times over. The largest bodies are therefore mapped, and the rest
 * are counted by thread, to tell when malloc is worth trimming. No locks. */
#include "l1/body.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/thread.h"
#include "base/util.h"

enum {
    MAPPED_SIZE = 256 << 10,
    ACCOUNTS = 32,
    UNIT_SIZE = 16 << 10,
    /* Trimming waits until this much lies freed, and this part of what is in use. */
    TRIM_UNITS = 128,
    TRIM_PART = 8
};

/* The last mapped body to be freed, whose pages the next can have without faults. */
static _Atomic(struct l1_body *) spare;

static struct account {
    _Atomic uint64_t units, most_units; /* now, and since the last trim */
} accounts[ACCOUNTS];

static size_t size_of(size_t extra_count, size_t key_size, size_t size)
{
    return sizeof(struct l1_body) + l1_contents_size(extra_count, key_size, size) + 1;
}

static size_t body_size(const struct l1_body *body)
{
    return size_of(body->extra_count, body->key_size, body->size);
}

/* Part of a unit is counted by lot, so that small bodies seldom write to an account. */
static uint64_t units_of(const struct l1_body *body, size_t size)
{
    uint64_t lot = ((uintptr_t)body * UINT64_C(0x9e3779b97f4a7c15) >> 48) % UNIT_SIZE;
    return (size + lot) / UNIT_SIZE;
}

static void unmap(struct l1_body *body)
{
    if (body)
        munmap(body, body_size(body));
}

static struct l1_body *map(size_t size)
{
    /* Only in place, since sanitizers lose track of a mapping that moves. */
    struct l1_body *body = atomic_exchange(&spare, NULL);
    if (body && mremap(body, body_size(body), size, 0) != MAP_FAILED)
        return body;
    unmap(body);
    body =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return body == MAP_FAILED ? NULL : body;
}

static struct l1_body *allocate(size_t size)
{
    struct l1_body *body = malloc(size);
    if (!body)
        return NULL;
    body->account = base_thread()->number % ACCOUNTS;
    struct account *account = &accounts[body->account];
    uint64_t units = units_of(body, size);
    if (units)
        base_raise(&account->most_units, atomic_fetch_add(&account->units, units) + units);
    return body;
}

struct l1_body *l1_body_alloc(size_t extra_count, size_t key_size, size_t size)
{
    size_t total = size_of(extra_count, key_size, size);
    struct l1_body *body = total < MAPPED_SIZE ? allocate(total) : map(total);
    if (body) {
        atomic_init(&body->holders, 1);
        body->size = (uint32_t)size;
        body->key_size = (uint16_t)key_size;
        body->extra_count = (uint16_t)extra_count;
    }
    return body;
}

void l1_body_release(struct l1_body *body)
{
    if (atomic_fetch_sub(&body->holders, 1) > 1)
        return;
    if (body_size(body) >= MAPPED_SIZE) {
        unmap(atomic_exchange(&spare, body));
        return;
    }
    uint64_t units = units_of(body, body_size(body));
    if (units)
        accounts[body->account].units -= units;
    free(body);
}

void l1_bodies_trim(bool more_coming)
{
    if (!more_coming)
        unmap(atomic_exchange(&spare, NULL));
    uint64_t units = 0, most_units = 0;
    for (size_t i = 0; i < ACCOUNTS; i++) {
        units += accounts[i].units;
        most_units += accounts[i].most_units;
    }
    if (most_units < units + units / TRIM_PART + TRIM_UNITS)
        return;
    for (size_t i = 0; i < ACCOUNTS; i++)
        atomic_store(&accounts[i].most_units, atomic_load(&accounts[i].units));
    malloc_trim(0);
}
