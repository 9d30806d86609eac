/* Finds, or makes, the directory's control file. Joining needs nothing that a stopped member could
 * hold; only a process that is alone can keep others out, and if it takes too long they replace
 * the file. */
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/status.h"
#include "base/system.h"
#include "host/host.h"
#include "host/lock.h"
#include "host/outbox.h"
#include "host/registry.h"

enum {
    PATIENCE_MS = 5000
};

/* Not a failure: the file changed hands, so look again. */
#define AGAIN TIERCE_OVERTAKEN

struct opening {
    struct host *host;
    const struct host_terms *terms;
    const struct base_log *log;
    int directory_fd;
    int map_fd; /* apart from the lock's: a forked child's mapping would keep that one's locks */
    uint64_t boot, pid_namespace, bus;
    struct host_debts orphaned; /* of a retired file, which may have no member to hand them over */
};

static tierce_status failure(const struct opening *opening, const char *action)
{
    int error = errno;
    bool no_room = error == ENOSPC || error == EDQUOT || error == EFBIG;
    return base_fail(no_room           ? TIERCE_UNAVAILABLE
                     : error == ENOMEM ? TIERCE_NO_MEMORY
                                       : TIERCE_INVALID,
                     "l2.path %s: cannot %s: %s", opening->terms->directory ?: "(none)", action,
                     strerror(error));
}

static tierce_status identify_process(struct opening *opening)
{
    struct stat pids;
    uint64_t boot = base_boot_id();
    if (!boot || stat("/proc/self/ns/pid", &pids) != 0)
        return failure(opening, "read the boot id and PID namespace from /proc");
    opening->boot = base_hash_file("/proc/self/timens_offsets", boot);
    opening->pid_namespace = pids.st_ino;
    const char *broker = opening->terms->broker;
    opening->bus = broker ? base_hash(broker, strlen(broker), 0) : 0;
    return TIERCE_OK;
}

static tierce_status open_directory(struct opening *opening)
{
    opening->directory_fd = base_open_private_directory(opening->terms->directory);
    return opening->directory_fd >= 0 ? TIERCE_OK : failure(opening, "open the directory");
}

/* Unlinks the file that lock_fd holds, once every process that maps it has been told. */
static void remove_control(struct opening *opening)
{
    struct host *host = opening->host;
    if (host_lock(host->lock_fd, HOST_LOCK_REMOVAL, F_WRLCK) && !host_is_displaced(host))
        unlinkat(opening->directory_fd, HOST_CONTROL_NAME, 0);
}

static tierce_status create(struct opening *opening, const struct host_debts *debts)
{
    struct host *host = opening->host;
    const struct host_terms *terms = opening->terms;
    struct host_identity identity = {.boot = opening->boot, .owes_every_cache = debts->unknown};
    host_control_plan(&identity, terms->l2_max_bytes, terms->l2_shared_bytes, terms->broker);

    int fd = opening->map_fd;
    if (fd >= 0) {
        /* Reserved now, or a full disk would raise SIGBUS at some later store. */
        int error =
            ftruncate(fd, 0) ? errno : posix_fallocate(fd, 0, (off_t)host_control_size(&identity));
        if (error) {
            remove_control(opening);
            errno = error;
            return failure(opening, "reserve space for the control file");
        }
    }
    if (!host_control_map(host, fd, &identity))
        return failure(opening, "map the control file");
    host->control->identity = identity;
    host_control_reset(host->control);
    host_debts_assume(host, debts);
    return TIERCE_OK;
}

/* TIERCE_NOT_FOUND if the file is not a whole control file of this format. */
static tierce_status map_existing(struct opening *opening)
{
    struct host_identity identity;
    struct stat file;
    if (pread(opening->map_fd, &identity, sizeof identity, 0) != sizeof identity ||
        !host_identity_is_sound(&identity) || fstat(opening->map_fd, &file) != 0 ||
        (size_t)file.st_size != host_control_size(&identity))
        return TIERCE_NOT_FOUND;
    if (!host_control_map(opening->host, opening->map_fd, &identity))
        return failure(opening, "map the control file");
    return TIERCE_OK;
}

static bool was_never_used(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_size == 0;
}

/* Why what the mapped file holds must be dropped, or NULL. */
static const char *reason_to_start_over(const struct opening *opening, struct host_debts *debts)
{
    const struct host *host = opening->host;
    bool sound = host->control && host_control_is_sound(host);
    if (sound)
        host_debts_list(host, debts);
    if (host->control && host->control->identity.boot != opening->boot)
        return "the machine has restarted";
    debts->unknown = !sound;
    if (!sound)
        return "the control file is damaged";
    if (host->control->identity.l2_max_bytes != opening->terms->l2_max_bytes)
        return "l2.max_size has changed";
    return host->control->retired ? "its files were being replaced" : NULL;
}

static tierce_status arrive_alone(struct opening *opening, enum host_arrival *arrival)
{
    struct host *host = opening->host;
    struct host_debts debts = {0};
    *arrival = HOST_CREATED;
    if (was_never_used(opening->map_fd))
        return create(opening, &debts);

    tierce_status status = map_existing(opening);
    if (status != TIERCE_OK && status != TIERCE_NOT_FOUND)
        return status;
    const char *reason = reason_to_start_over(opening, &debts);
    if (reason) {
        base_log(opening->log, TIERCE_LOG_WARNING, "L2 at %s starts empty: %s", host->directory,
                 reason);
        host_unmap(host);
        status = create(opening, &debts);
        if (status == TIERCE_OK)
            host->control->l2_faults++;
        return status;
    }
    *arrival = HOST_RESUMED;
    host->control->ready = false;
    host_control_reset(host->control);
    return TIERCE_OK;
}

static tierce_status refuse(const struct opening *opening, const char *difference)
{
    return base_fail(TIERCE_INVALID,
                     "l2.path %s: in use by processes with %s; use another directory",
                     opening->terms->directory, difference);
}

static tierce_status join(struct opening *opening)
{
    struct host_identity identity;
    if (pread(opening->map_fd, &identity, sizeof identity, 0) == sizeof identity &&
        identity.version > HOST_FORMAT_VERSION)
        return refuse(opening, "a newer format");
    tierce_status status = map_existing(opening);
    if (status != TIERCE_OK)
        return status == TIERCE_NOT_FOUND ? AGAIN : status;

    const struct host_control *control = opening->host->control;
    if (!control->ready)
        return AGAIN;
    if (control->identity.boot != opening->boot)
        return refuse(opening, "another time namespace");
    if (control->pid_namespace != opening->pid_namespace)
        return refuse(opening, "another PID namespace");
    if (control->bus != opening->bus)
        return refuse(opening, "another bus.broker");
    return TIERCE_OK;
}

static bool is_retired(int fd)
{
    struct host_identity identity;
    char retired = 0;
    return pread(fd, &identity, sizeof identity, 0) == sizeof identity &&
           host_identity_is_sound(&identity) &&
           pread(fd, &retired, 1, offsetof(struct host_control, retired)) == 1 && retired;
}

static tierce_status try_control(struct opening *opening, bool impatient,
                                 enum host_arrival *arrival)
{
    struct host *host = opening->host;
    int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW;
    host->lock_fd = openat(opening->directory_fd, HOST_CONTROL_NAME, flags, 0600);
    if (host->lock_fd >= 0)
        opening->map_fd = openat(opening->directory_fd, HOST_CONTROL_NAME, flags, 0600);
    if (opening->map_fd < 0)
        return errno == ENOENT ? AGAIN : failure(opening, "open the control file");
    if (host_is_displaced(host)) /* else both descriptors are of the one file */
        return AGAIN;
    struct stat file;
    if (fstat(host->lock_fd, &file) == 0 &&
        (file.st_mode & S_IWOTH || (geteuid() && file.st_uid != geteuid())))
        return base_fail(TIERCE_INVALID,
                         "l2.path %s: another user can write its control file; use a directory of "
                         "this user's own",
                         host->directory);

    /* A retired file is never reused: processes that have left it may still have it mapped. */
    if (!is_retired(host->lock_fd)) {
        if (host_lock(host->lock_fd, HOST_LOCK_PRESENCE, F_WRLCK))
            return arrive_alone(opening, arrival);
        *arrival = HOST_JOINED;
        tierce_status status =
            host_lock(host->lock_fd, HOST_LOCK_PRESENCE, F_RDLCK) ? join(opening) : AGAIN;
        if (status != AGAIN || !impatient)
            return status;
    }
    if (host->control || map_existing(opening) == TIERCE_OK) {
        host_retire(host);
        if (host_registry_is_sound(host))
            host_debts_list(host, &opening->orphaned);
    }
    remove_control(opening);
    return AGAIN;
}

static tierce_status open_wake(struct opening *opening)
{
    int *fds = opening->host->wake_fds;
    if (!opening->terms->directory)
        return pipe2(fds, O_NONBLOCK | O_CLOEXEC) ? failure(opening, "make a pipe") : TIERCE_OK;
    if (mkfifoat(opening->directory_fd, "wake", 0600) != 0 && errno != EEXIST)
        return failure(opening, "make the wake pipe");
    for (int end = 0; end < 2; end++) {
        fds[end] =
            openat(opening->directory_fd, "wake", O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
        if (fds[end] < 0)
            return errno == ENOENT ? AGAIN : failure(opening, "open the wake pipe");
    }
    return TIERCE_OK;
}

static tierce_status enrol(struct opening *opening)
{
    struct host *host = opening->host;
    for (;;) {
        host->member = ++host->control->member_count % (1U << HOST_MEMBER_BITS);
        if (!host->member)
            continue;
        if (!host->directory || host_lock(host->lock_fd, HOST_LOCK_MEMBERS + host->member, F_WRLCK))
            break;
        if (errno != EAGAIN)
            return failure(opening, "lock the control file");
    }
    host_heartbeat(host);
    return TIERCE_OK;
}

static tierce_status attempt(struct opening *opening, bool impatient, enum host_arrival *arrival)
{
    struct host *host = opening->host;
    *host = (struct host){.directory = opening->terms->directory,
                          .pid = (uint32_t)getpid(),
                          .lock_fd = -1,
                          .wake_fds = {-1, -1}};
    opening->directory_fd = opening->map_fd = -1;
    *arrival = HOST_CREATED;

    tierce_status status = host->directory ? open_directory(opening) : TIERCE_OK;
    if (status == TIERCE_OK && opening->terms->broker)
        status = open_wake(opening);
    if (status == TIERCE_OK)
        status = host->directory ? try_control(opening, impatient, arrival)
                                 : create(opening, &(struct host_debts){0});
    if (status == TIERCE_OK)
        status = enrol(opening);
    if (status == TIERCE_OK && *arrival != HOST_JOINED) {
        host->control->pid_namespace = opening->pid_namespace;
        host->control->bus = opening->bus;
    }

    if (opening->map_fd >= 0)
        close(opening->map_fd);
    if (opening->directory_fd >= 0)
        close(opening->directory_fd);
    if (status != TIERCE_OK) {
        host_close(host);
        host_unmap(host);
    }
    return status;
}

tierce_status host_open(struct host *host, const struct host_terms *terms,
                        const struct base_log *log, enum host_arrival *arrival)
{
    struct opening opening = {.host = host, .terms = terms, .log = log};
    tierce_status status = terms->directory ? identify_process(&opening) : TIERCE_OK;
    if (status != TIERCE_OK)
        return status;
    uint64_t began_ms = base_real_ms();
    for (bool replaced = false;;) {
        uint64_t waited_ms = base_real_ms() - began_ms;
        bool impatient = !replaced && waited_ms > PATIENCE_MS;
        replaced |= impatient;
        status = attempt(&opening, impatient, arrival);
        if (status == TIERCE_OK)
            host_debts_assume(host, &opening.orphaned);
        if (status != AGAIN)
            return status;
        if (!impatient && waited_ms > (uint64_t)2 * PATIENCE_MS)
            return base_fail(TIERCE_TIMEOUT, "l2.path %s: a stopped process holds the control file",
                             terms->directory);
        usleep((useconds_t)(100 + base_random() % 1000));
    }
}
