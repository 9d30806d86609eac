#include "tests/support/support.h"

#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"

enum {
    MAX_DIRECTORIES = 256,
    PATH_SIZE = 64
};

#ifdef __has_feature
const bool support_sanitized = __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
const bool support_sanitized = true;
#else
const bool support_sanitized = false;
#endif

static char root[] = "/tmp/tierce-test-XXXXXX";
static _Atomic uint64_t *frozen_ms;

Suite *support_suite(const char *name, TCase **tests)
{
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    tcase_set_timeout(*tests, 90);
    suite_add_tcase(suite, *tests);
    return suite;
}

const char *support_directory(void)
{
    static char paths[MAX_DIRECTORIES][PATH_SIZE];
    static atomic_uint count;
    char *path = paths[count++ % MAX_DIRECTORIES];
    snprintf(path, PATH_SIZE, "%s/XXXXXX", root);
    ck_assert_ptr_nonnull(mkdtemp(path));
    return path;
}

static int frozen_clock(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = base_timespec(*frozen_ms);
    return 0;
}

void support_freeze_clock(void)
{
    frozen_ms = support_shared(sizeof *frozen_ms);
    *frozen_ms = base_real_ms();
    base_clock_source = frozen_clock;
}

void support_advance_ms(uint64_t ms)
{
    *frozen_ms += ms;
}

int64_t support_status_bytes(const char *field)
{
    char text[4096] = "";
    FILE *file = fopen("/proc/self/status", "re");
    ck_assert(file && fread(text, 1, sizeof text - 1, file) && strstr(text, field));
    fclose(file);
    return strtol(strstr(text, field) + strlen(field), NULL, 10) * 1024;
}

bool support_pause(uint64_t deadline_ms)
{
    usleep(1000);
    return base_real_ms() < deadline_ms;
}

void *support_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(memory, MAP_FAILED);
    return memory;
}

void support_await_child(pid_t child)
{
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

void support_requote(char *text)
{
    while ((text = strchr(text, '\'')))
        *text = '"';
}

void support_expect_part(const char *text, const char *part, const char *file, int line)
{
    ck_assert_msg(strstr(text, part), "%s:%d: no \"%s\" in: %.2000s", file, line, part, text);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static size_t count_running_threads(void)
{
    glob_t threads;
    size_t running = 0;
    if (glob("/proc/self/task/*/status", 0, NULL, &threads) != 0)
        return 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        struct base_buffer text = {0};
        running += !base_buffer_read_file(&text, threads.gl_pathv[i], 1 << 16) && text.size &&
                   !strstr(text.data, "State:\tS");
        base_buffer_free(&text);
    }
    globfree(&threads);
    return running;
}

/* A sanitizer's allocator, unlike libc's, stays locked in a child forked while it is in use. */
static void let_threads_fall_asleep(void)
{
    for (int tries = 0; tries < 100 && count_running_threads() > 1; tries++)
        usleep(500);
}

void support_guard_forks(void)
{
    if (support_sanitized)
        pthread_atfork(let_threads_fall_asleep, NULL, NULL);
}

int support_run(Suite *suite)
{
    if (!mkdtemp(root))
        return EXIT_FAILURE;
    base_memory_root = root; /* or a busy machine would halve the tests' TTLs */
    support_guard_forks();
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
