/* Locks on single bytes of the control file. The kernel drops them when their holder dies. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    HOST_LOCK_PRESENCE, /* shared by members; exclusive while the first or last one works alone */
    HOST_LOCK_REMOVAL,  /* held to unlink the file, so that its successor is never unlinked */
    HOST_LOCK_MEMBERS   /* plus a member's number: held for as long as it lives */
};

enum {
    HOST_MEMBER_BITS = 24
};

/* `type` is F_RDLCK, F_WRLCK or F_UNLCK. Never waits. */
static inline bool host_lock(int fd, uint32_t byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static inline bool host_lock_is_taken(int fd, uint32_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}
