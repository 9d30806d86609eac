/* The directory's lock and the seal. The kernel sets a file's change time and nobody can set it
 * back, which is how a restore from backup shows even when it brings an old seal with it. */
#include "bus/broker/seal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/system.h"

enum {
    VERSION = 1,
    LONGEST_WRITE_NS = 1000000000,
    LOCK_PATIENCE_MS = 300 /* for a predecessor that was killed a moment ago */
};

static uint64_t to_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return to_ns(now);
}

static tierce_status lock_directory(struct broker_seal *seal, const char *directory)
{
    seal->directory_fd = base_open_private_directory(directory);
    if (seal->directory_fd < 0)
        return base_fail(TIERCE_INVALID, "cannot use %s as the data directory: %s", directory,
                         strerror(errno));
    uint64_t deadline_ms = base_real_ms() + LOCK_PATIENCE_MS;
    while (flock(seal->directory_fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return base_fail(TIERCE_UNAVAILABLE, "cannot lock %s: %s", directory, strerror(errno));
        if (base_real_ms() >= deadline_ms)
            return base_fail(TIERCE_UNAVAILABLE,
                             "another broker is using %s; stop it, or give this one its own --data",
                             directory);
        usleep(5000);
    }
    return TIERCE_OK;
}

tierce_status broker_seal_open(struct broker_seal *seal, const char *directory)
{
    seal->directory_fd = -1;
    if (snprintf(seal->log_path, PATH_MAX, "%s/log.mdb", directory) >= PATH_MAX)
        return base_fail(TIERCE_INVALID, "the data directory's path is too long");
    tierce_status status = lock_directory(seal, directory);
    if (status != TIERCE_OK)
        return status;

    int fd = openat(seal->directory_fd, "log.seal", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int error = fd < 0 ? errno : posix_fallocate(fd, 0, sizeof *seal->file);
    if (!error) {
        void *map = mmap(NULL, sizeof *seal->file, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        error = map == MAP_FAILED ? errno : 0;
        seal->file = error ? NULL : map;
    }
    if (fd >= 0)
        close(fd);
    if (error)
        return base_fail(TIERCE_UNAVAILABLE, "cannot write %s/log.seal: %s", directory,
                         strerror(error));
    return TIERCE_OK;
}

const char *broker_seal_doubt(const struct broker_seal *seal)
{
    const struct broker_seal_file *file = seal->file;
    struct stat log;
    if (stat(seal->log_path, &log) != 0)
        return "there is no log yet";
    if (file->version != VERSION)
        return "the log's seal is missing or of another version";
    if (!file->synced && (!file->boot || file->boot != base_boot_id()))
        return "the machine restarted while the log was open";
    if (log.st_ino != file->inode || to_ns(log.st_ctim) > file->written_until_ns)
        return "the log was copied, restored or changed by something else";
    return NULL;
}

void broker_seal_void(struct broker_seal *seal)
{
    *seal->file = (struct broker_seal_file){0};
}

tierce_status broker_seal_claim(struct broker_seal *seal)
{
    struct stat log;
    if (stat(seal->log_path, &log) == 0) {
        seal->file->inode = log.st_ino;
        seal->file->boot = base_boot_id();
        seal->file->synced = false;
        seal->file->version = VERSION;
        if (msync(seal->file, sizeof *seal->file, MS_SYNC) == 0)
            return TIERCE_OK;
    }
    return base_fail(TIERCE_UNAVAILABLE, "cannot seal %s: %s", seal->log_path, strerror(errno));
}

void broker_seal_before_write(struct broker_seal *seal)
{
    seal->file->written_until_ns = wall_ns() + LONGEST_WRITE_NS;
}

void broker_seal_after_write(struct broker_seal *seal, uint64_t transaction, uint64_t newest)
{
    seal->file->transaction = transaction;
    seal->file->newest = newest;
    seal->file->written_until_ns = wall_ns();
}

void broker_seal_close(struct broker_seal *seal, bool log_synced)
{
    if (seal->file) {
        if (log_synced) {
            seal->file->synced = true;
            msync(seal->file, sizeof *seal->file, MS_SYNC);
        }
        munmap(seal->file, sizeof *seal->file);
    }
    if (seal->directory_fd >= 0)
        close(seal->directory_fd);
}
