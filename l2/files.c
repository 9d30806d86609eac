/* data.mdb and lock.mdb: creating them, and opening them at most once in a process. LMDB tells live
 * readers from dead ones by fcntl locks, which closing any descriptor of lock.mdb would drop. The
 * registry's mutex is held while files are opened or closed. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/status.h"
#include "l2/internal.h"

enum {
    FILE_MODE = 0600,
    OPEN_PATIENCE_MS = 1000,
    MAX_HOST_READERS = 8000,
    LOCK_FILE_BYTES = 512 << 10 /* 64 bytes a reader, and a header */
};

struct label {
    char magic[8];
    uint64_t version, file_id;
};

static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct l2_files *registry;
static uint64_t forks;

uint64_t l2_forks(void)
{
    return forks;
}

/* Inherited environments stay listed, but match no file. Closing one is not safe, since another
 * thread may have been inside it, so the child only lets go of the data file's space. */
void l2_after_fork(void)
{
    registry_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    forks++;
    for (struct l2_files *files = registry; files; files = files->next) {
        if (files->fd >= 0)
            close(files->fd);
        files->fd = -1;
    }
}

static struct l2_inode inode_of(const struct stat *status)
{
    return (struct l2_inode){status->st_dev, status->st_ino};
}

static bool is_same(struct l2_inode a, struct l2_inode b)
{
    return a.device == b.device && a.number == b.number;
}

static tierce_status check_file(const char *path, struct l2_inode inode, uint64_t bytes)
{
    struct stat status;
    if (stat(path, &status))
        return base_fail(TIERCE_UNAVAILABLE, "%s: %m", path);
    if (!is_same(inode_of(&status), inode))
        return base_fail(TIERCE_UNAVAILABLE, "%s has been replaced", path);
    if ((uint64_t)status.st_size < bytes)
        return base_fail(TIERCE_UNAVAILABLE, "%s has been cut short", path);
    return TIERCE_OK;
}

tierce_status l2_files_check(const struct l2 *l2)
{
    const struct l2_shared *shared = l2->shared;
    tierce_status status = check_file(l2->data_path, shared->data, shared->file_bytes);
    return status ? status : check_file(l2->lock_path, shared->lock, LOCK_FILE_BYTES);
}

static struct label label_for(const struct l2 *l2)
{
    return (struct label){"tierce2", L2_FORMAT_VERSION, l2->shared->file_id};
}

int l2_files_put_label(const struct l2 *l2, MDB_txn *txn)
{
    uint64_t id = L2_LABEL_ID;
    struct label label = label_for(l2);
    return mdb_put(txn, l2->files->dbi, &(MDB_val){sizeof id, &id},
                   &(MDB_val){sizeof label, &label}, 0);
}

static int write_label(struct l2 *l2)
{
    MDB_txn *txn;
    int error = mdb_txn_begin(l2->files->env, NULL, 0, &txn);
    if (error)
        return error;
    error = mdb_dbi_open(txn, NULL, MDB_INTEGERKEY, &l2->files->dbi);
    if (!error)
        error = l2_files_put_label(l2, txn);
    if (!error)
        return mdb_txn_commit(txn);
    mdb_txn_abort(txn);
    return error;
}

/* LMDB does not say where its map is, but each page starts with its own number. */
static void keep_from_children(const struct l2 *l2, char *in_map)
{
    size_t number;
    char *page = in_map - (uintptr_t)in_map % l2->page_size;
    memcpy(&number, page, sizeof number);
    if (number < l2->file_pages)
        madvise(page - number * l2->page_size, l2->shared->file_bytes, MADV_DONTFORK);
}

static int read_label(struct l2 *l2)
{
    struct l2_files *files = l2->files;
    MDB_txn *txn;
    mdb_reader_check(files->env, NULL);
    int error = mdb_txn_begin(files->env, NULL, MDB_RDONLY, &txn);
    if (error)
        return error;
    uint64_t id = L2_LABEL_ID;
    unsigned flags = 0;
    MDB_val data;
    struct label label = label_for(l2);
    if (mdb_dbi_open(txn, NULL, 0, &files->dbi) || mdb_dbi_flags(txn, files->dbi, &flags) ||
        flags != MDB_INTEGERKEY || mdb_get(txn, files->dbi, &(MDB_val){sizeof id, &id}, &data) ||
        data.mv_size != sizeof label || memcmp(data.mv_data, &label, sizeof label) != 0)
        error = MDB_INVALID;
    else
        keep_from_children(l2, data.mv_data);
    mdb_txn_abort(txn);
    return error;
}

/* A write to a mapped page that the disk has no room for would be SIGBUS. */
static int reserve_lock_file(const struct l2 *l2)
{
    int fd = open(l2->lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, FILE_MODE);
    if (fd < 0)
        return errno;
    int error = posix_fallocate(fd, 0, LOCK_FILE_BYTES);
    close(fd);
    return error;
}

/* Asking first spares other programs a moment of full disk, and this one a SIGXFSZ. */
static int check_room(const struct l2 *l2)
{
    uint64_t bytes = l2->shared->file_bytes;
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < base_max(bytes, LOCK_FILE_BYTES))
        return EFBIG;
    struct statvfs disk;
    if (statvfs(l2->directory, &disk))
        return errno;
    return disk.f_blocks && disk.f_bavail * disk.f_frsize < bytes + LOCK_FILE_BYTES ? ENOSPC : 0;
}

static int open_environment(struct l2 *l2, enum l2_start start)
{
    struct l2_files *files = l2->files;
    uint64_t bytes = l2->shared->file_bytes;
    int error = start == L2_CREATE ? check_room(l2) : 0;
    if (!error && start != L2_JOIN)
        error = reserve_lock_file(l2);
    if (!error)
        error = mdb_env_create(&files->env);
    if (error)
        return error;
    mdb_env_set_mapsize(files->env, bytes);
    mdb_env_set_maxreaders(files->env, MAX_HOST_READERS);
    /* A commit through the map makes no system call. It is safe from a full disk because every
     * block is reserved before the first write, and from a kill because the meta page goes last. */
    error = mdb_env_open(files->env, l2->directory,
                         MDB_WRITEMAP | MDB_NORDAHEAD | MDB_NOSYNC | MDB_NOTLS, FILE_MODE);
    if (error)
        return error;
    mdb_env_get_fd(files->env, &files->fd);
    struct stat data;
    struct stat lock;
    if (fcntl(files->fd, F_SETFD, FD_CLOEXEC) || fstat(files->fd, &data) ||
        stat(l2->lock_path, &lock))
        return errno;
    files->data = inode_of(&data);
    files->lock = inode_of(&lock);
    files->file_id = l2->shared->file_id;
    if (start == L2_CREATE || (start == L2_RESUME && (uint64_t)data.st_blocks * 512 < bytes))
        error = posix_fallocate(files->fd, 0, (off_t)bytes);
    if (!error && start == L2_CREATE)
        error = write_label(l2);
    return error ? error : read_label(l2);
}

static tierce_status explain(const struct l2 *l2, enum l2_start start, int error)
{
    switch (error) {
    case ENOMEM:
        return base_no_memory();
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return base_fail(TIERCE_UNAVAILABLE,
                         "%s: cannot reserve %" PRIu64 " bytes: %s; make room or lower l2.max_size",
                         l2->directory, l2->shared->file_bytes + LOCK_FILE_BYTES,
                         mdb_strerror(error));
    case MDB_INVALID:
    case MDB_VERSION_MISMATCH:
        return base_fail(start == L2_RESUME ? TIERCE_INVALID : TIERCE_UNAVAILABLE,
                         "%s is not this host's, or has another format", l2->data_path);
    default:
        return base_fail(TIERCE_UNAVAILABLE, "%s: cannot open L2: %s", l2->directory,
                         mdb_strerror(error));
    }
}

static void release(struct l2 *l2)
{
    struct l2_files *files = l2->files;
    l2->files = NULL;
    if (!files || --files->users)
        return;
    for (struct l2_files **link = &registry; *link; link = &(*link)->next) {
        if (*link == files) {
            *link = files->next;
            break;
        }
    }
    if (files->env)
        mdb_env_close(files->env);
    free(files);
}

static int acquire(struct l2 *l2, enum l2_start start)
{
    struct stat lock;
    if (!stat(l2->lock_path, &lock)) {
        for (struct l2_files *files = registry; files; files = files->next) {
            if (files->fd >= 0 && is_same(files->lock, inode_of(&lock))) {
                files->users++;
                l2->files = files;
                return files->file_id == l2->shared->file_id ? 0 : MDB_INVALID;
            }
        }
    }
    l2->files = calloc(1, sizeof *l2->files);
    if (!l2->files)
        return ENOMEM;
    l2->files->users = 1;
    if (!base_gate_enter(&l2->shared->table_gate, OPEN_PATIENCE_MS))
        return EBUSY;
    int error = open_environment(l2, start);
    base_gate_leave(&l2->shared->table_gate);
    if (!error) {
        l2->files->next = registry;
        registry = l2->files;
    }
    return error;
}

static int remove_files(const struct l2 *l2)
{
    if ((unlink(l2->data_path) && errno != ENOENT) || (unlink(l2->lock_path) && errno != ENOENT))
        return errno;
    return 0;
}

tierce_status l2_files_open(struct l2 *l2, enum l2_start start)
{
    struct l2_shared *shared = l2->shared;
    tierce_status status = start == L2_JOIN ? l2_files_check(l2) : TIERCE_OK;
    if (status)
        return status;
    pthread_mutex_lock(&registry_mutex);
    int error = start == L2_CREATE ? remove_files(l2) : 0;
    if (!error)
        error = acquire(l2, start);
    if (!error && start != L2_JOIN) {
        shared->data = l2->files->data;
        shared->lock = l2->files->lock;
    }
    if (!error &&
        !(is_same(shared->data, l2->files->data) && is_same(shared->lock, l2->files->lock)))
        error = MDB_INVALID;
    if (error)
        release(l2);
    if (error && start == L2_CREATE)
        remove_files(l2);
    pthread_mutex_unlock(&registry_mutex);
    return error ? explain(l2, start, error) : TIERCE_OK;
}

void l2_files_close(struct l2 *l2)
{
    pthread_mutex_lock(&registry_mutex);
    release(l2);
    pthread_mutex_unlock(&registry_mutex);
}
