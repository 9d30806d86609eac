/* Keys, and the files of requests. */
#include "bench/workload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/player.h"

static const char prefix[5] = "user:", suffix[3] = ":pr";

void workload_key(char *key, size_t size, uint32_t id)
{
    char *digit = key + size - sizeof suffix;
    memset(key, '0', size);
    memcpy(key, prefix, sizeof prefix);
    memcpy(digit, suffix, sizeof suffix);
    for (; id; id /= 10)
        *--digit = (char)('0' + id % 10);
}

uint32_t workload_id(const char *key)
{
    uint32_t id = 0;
    for (key += sizeof prefix; *key != suffix[0]; key++)
        id = id * 10 + (uint32_t)(*key - '0');
    return id;
}

struct workload workload_map(const char *option)
{
    struct stat file;
    int fd = open(player_option(option), O_RDONLY | O_CLOEXEC);
    player_require(fd >= 0 && fstat(fd, &file) == 0);
    size_t size = (size_t)file.st_size;
    void *blocks = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    player_require(blocks != MAP_FAILED);
    close(fd);
    return (struct workload){blocks, size / sizeof(struct block)};
}
