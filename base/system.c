#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

uint64_t base_hash_file(const char *path, uint64_t seed)
{
    char text[256];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return seed;
    ssize_t size = read(fd, text, sizeof text);
    close(fd);
    return size > 0 ? base_hash(text, (size_t)size, seed) : seed;
}

uint64_t base_boot_id(void)
{
    return base_hash_file("/proc/sys/kernel/random/boot_id", 0);
}

static void make_parents(const char *path)
{
    char parent[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, 0755);
    }
}

static bool is_empty(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    int count = 0;
    while (count <= 2 && readdir(directory))
        count++;
    closedir(directory);
    return count <= 2; /* "." and ".." */
}

int base_open_private_directory(const char *path)
{
    make_parents(path);
    if (mkdir(path, 0700) != 0 && errno != EEXIST)
        return -1;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && !(status.st_mode & S_ISVTX) && is_empty(path))
        fchmod(fd, 0700);
    return fd;
}
