/* Takes no lock, so that a fork cannot leave one held. */
#include "tests/core/allocator.h"

#include <cJSON.h>
#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zmq.h>

#include "l1/body.h"
#include "l1/epoch.h"

enum {
    MAX_BLOCKS = 4096,
    MAX_DESCRIPTORS = 128
};

static atomic_bool broken, failed, in_background;
static atomic_long allocations_left, failures_left, mapped_pages, threads;
static _Thread_local bool is_caller;
static void *_Atomic blocks[MAX_BLOCKS];

void allocator_break(struct allocator_fault fault)
{
    is_caller = true;
    in_background = fault.in_background;
    allocations_left = fault.allowed;
    failures_left = fault.count;
    failed = false;
    broken = true;
}

void allocator_mend(void)
{
    broken = false;
}

bool allocator_has_failed(void)
{
    return failed;
}

static bool fails(void)
{
    if (!broken || is_caller == in_background || allocations_left-- > 0 || failures_left-- <= 0)
        return false;
    failed = true;
    errno = ENOMEM;
    return true;
}

/* ---- Holdings ---- */

static bool replace(void *old, void *block)
{
    for (size_t i = 0; i < MAX_BLOCKS; i++)
        if (blocks[i] == old && atomic_compare_exchange_strong(&blocks[i], &(void *){old}, block))
            return true;
    return false;
}

static void *hold(void *block)
{
    if (block && !replace(NULL, block))
        abort();
    return block;
}

/* A thread's record is never unmapped, but passed on to a later thread. */
static long pages(size_t size)
{
    long page_size = sysconf(_SC_PAGESIZE);
    return size == sizeof(struct l1_thread) ? 0 : ((long)size + page_size - 1) / page_size;
}

struct allocator_holdings allocator_holdings(void)
{
    l1_bodies_trim(false); /* of the one that is kept for the next large value */
    struct allocator_holdings held = {.mapped_pages = mapped_pages, .threads = threads};
    for (size_t i = 0; i < MAX_BLOCKS; i++)
        held.blocks += blocks[i] != NULL;
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        held.descriptors += fcntl(fd, F_GETFD) >= 0;
    return held;
}

/* ---- The wrappers ---- */

#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

#define WRAP_BLOCK(name, arguments, ...)                                                           \
    WRAP(void *, name, __VA_ARGS__)                                                                \
    {                                                                                              \
        return fails() ? NULL : hold(real_##name arguments);                                       \
    }

WRAP_BLOCK(malloc, (size), size_t size)
WRAP_BLOCK(calloc, (count, size), size_t count, size_t size)
WRAP_BLOCK(aligned_alloc, (alignment, size), size_t alignment, size_t size)
WRAP_BLOCK(strdup, (text), const char *text)
WRAP_BLOCK(realpath, (path, none), const char *path, char *none)
WRAP_BLOCK(getcwd, (none, size), char *none, size_t size)

/* These allocate inside another library, which may say that it could not. */
#define WRAP_CALL(type, name, failure, arguments, ...)                                             \
    WRAP(type, name, __VA_ARGS__)                                                                  \
    {                                                                                              \
        return fails() ? (failure) : real_##name arguments;                                        \
    }

WRAP_CALL(int, mdb_env_create, ENOMEM, (env), MDB_env **env)
WRAP_CALL(int, mdb_txn_begin, ENOMEM, (env, parent, flags, txn), MDB_env *env, MDB_txn *parent,
          unsigned flags, MDB_txn **txn)
WRAP_CALL(int, mdb_cursor_open, ENOMEM, (txn, dbi, cursor), MDB_txn *txn, MDB_dbi dbi,
          MDB_cursor **cursor)
WRAP_CALL(void *, zmq_ctx_new, NULL, (), void)
WRAP_CALL(void *, zmq_socket, NULL, (context, type), void *context, int type)
WRAP_CALL(int, zmq_msg_init_size, -1, (part, size), zmq_msg_t *part, size_t size)

WRAP(void, free, void *block)
{
    if (block)
        replace(block, NULL);
    real_free(block);
}

WRAP(void *, realloc, void *block, size_t size)
{
    if (fails())
        return NULL;
    if (block)
        replace(block, NULL);
    return hold(real_realloc(block, size));
}

WRAP(int, asprintf, char **text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int size = fails() ? -1 : vasprintf(text, format, args);
    va_end(args);
    hold(size < 0 ? NULL : *text);
    return size;
}

WRAP(void *, mmap64, void *at, size_t size, int access, int flags, int fd, off_t offset)
{
    void *map = fails() ? MAP_FAILED : real_mmap64(at, size, access, flags, fd, offset);
    mapped_pages += map == MAP_FAILED ? 0 : pages(size);
    return map;
}

WRAP(void *, mremap, void *at, size_t old_size, size_t size, int flags, void *to)
{
    void *map = fails() ? MAP_FAILED : real_mremap(at, old_size, size, flags, to);
    if (map != MAP_FAILED)
        mapped_pages += (flags & MREMAP_FIXED ? 0 : pages(size)) - pages(old_size);
    return map;
}

WRAP(int, munmap, void *at, size_t size)
{
    mapped_pages -= pages(size);
    return real_munmap(at, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *arg)
{
    int error = fails() ? EAGAIN : real_pthread_create(thread, attributes, run, arg);
    threads += !error;
    return error;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    threads--;
    return real_pthread_join(thread, result);
}

/* A forked child abandons what it inherits, and answers only for the rest. */
static void forget_holdings(void)
{
    for (size_t i = 0; i < MAX_BLOCKS; i++)
        blocks[i] = NULL;
    threads = 0;
}

__attribute__((constructor)) static void set_up(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){wrap_malloc, wrap_free});
    pthread_atfork(NULL, NULL, forget_holdings);
}
