#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "tierce.h"

static char scratch[PATH_MAX];

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s (the last error: %s)\n", file, line, condition,
            tierce_last_error());
    abort();
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void fuzz_enter_scratch_directory(void)
{
    snprintf(scratch, sizeof scratch, "%s/tierce-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    require(mkdtemp(scratch) && chdir(scratch) == 0 && atexit(remove_scratch) == 0);
}

void fuzz_write_file(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    require(write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    close(fd);
}

struct fuzz_input fuzz_take_bytes(struct fuzz_input *input, size_t size)
{
    struct fuzz_input taken = {input->data, base_min(size, input->size)};
    input->data += taken.size;
    input->size -= taken.size;
    return taken;
}

uint64_t fuzz_take_number(struct fuzz_input *input, size_t size)
{
    struct fuzz_input bytes = fuzz_take_bytes(input, size);
    uint64_t number = 0;
    while (bytes.size)
        number = number << 8 | (unsigned char)bytes.data[--bytes.size];
    return number;
}

void fuzz_damage(struct fuzz_input *input, void *region, size_t size)
{
    unsigned char *bytes = region;
    size_t at = fuzz_take_number(input, 2) % size;
    size_t end = base_min(at + fuzz_take_number(input, 1), size);
    for (uint64_t mask = fuzz_take_number(input, 1); at < end; at++)
        bytes[at] = mask ? (unsigned char)(bytes[at] ^ mask) : 0;
}
