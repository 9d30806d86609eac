/* Membership of a host: leaving it, retiring it, and telling which members still run. */
#include "host/host.h"

#include <errno.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/futex.h"
#include "host/lock.h"

enum {
    STALLED_AFTER_MS = 3000
};

void host_admit_others(struct host *host)
{
    host->control->ready = true;
    if (host->directory)
        host_lock(host->lock_fd, HOST_LOCK_PRESENCE, F_RDLCK);
}

bool host_depart(struct host *host)
{
    if (!host->directory)
        return true;
    /* Letting go first makes one of two that leave together the last. */
    uint64_t id = host->control->identity.id;
    host_lock(host->lock_fd, HOST_LOCK_PRESENCE, F_UNLCK);
    if (!host_lock(host->lock_fd, HOST_LOCK_PRESENCE, F_WRLCK))
        return false;
    uint64_t stored_id = 0;
    if (pread(host->lock_fd, &stored_id, sizeof id, offsetof(struct host_identity, id)) !=
            sizeof id ||
        stored_id != id)
        return false;
    host->control->ready = false;
    host->control->seal = host_control_seal(host->control);
    return true;
}

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void host_abandon(struct host *host)
{
    close_once(&host->lock_fd);
    close_once(&host->wake_fds[0]);
    close_once(&host->wake_fds[1]);
}

void host_close(struct host *host)
{
    /* Explicitly, since a child that has not yet reached its exec shares the descriptor. */
    if (host->lock_fd >= 0)
        fcntl(host->lock_fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    host_abandon(host);
}

void host_unmap(struct host *host)
{
    if (host->control)
        munmap(host->control, host->mapped_bytes);
    host->control = NULL;
}

void host_blank(struct host *host)
{
    size_t size = host->mapped_bytes;
    struct host_control *blank =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (blank == MAP_FAILED)
        return;
    blank->identity = host->control->identity;
    blank->retired = true;
    if (mremap(blank, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, host->control) == MAP_FAILED)
        munmap(blank, size);
}

bool host_retire(struct host *host)
{
    bool first = atomic_compare_exchange_strong(&host->control->retired, &(bool){false}, true);
    host_pulse(host);
    host_ring_bell(host);
    return first;
}

bool host_is_displaced(const struct host *host)
{
    if (!host->directory)
        return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" HOST_CONTROL_NAME, host->directory);
    struct stat named, held;
    if (stat(path, &named) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return fstat(host->lock_fd, &held) == 0 &&
           (named.st_ino != held.st_ino || named.st_dev != held.st_dev);
}

void host_heartbeat(struct host *host)
{
    host->control->heartbeats_ms[host->member % HOST_HEARTBEATS] = base_real_ms();
}

bool host_member_is_alive(const struct host *host, uint32_t member)
{
    return member == host->member || host_lock_is_taken(host->lock_fd, HOST_LOCK_MEMBERS + member);
}

bool host_member_is_stalled(const struct host *host, uint32_t member)
{
    return member != host->member &&
           host->control->heartbeats_ms[member % HOST_HEARTBEATS] + STALLED_AFTER_MS <
               base_real_ms();
}

void host_doze(struct host *host, uint32_t heard, uint64_t timeout_ms)
{
    base_futex_wait(&host->control->bell, heard, timeout_ms);
}

void host_ring_bell(struct host *host)
{
    host->control->bell++;
    base_futex_wake(&host->control->bell);
}
