/* Writes a workload to standard output.
 *
 *   order=each|uniform|zipf|trace  each key once; at random; Zipf 0.99; ids from standard input
 *   keys=N count=N                 how many keys there are, and the most requests to write
 *   value=N                        bytes, or 0 for keys of 16 to 64 and values of 16 to 1,024 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/player.h"
#include "bench/workload.h"

static const double SKEW = 0.99;
static size_t key_count, value_size;
static struct block block;
static size_t block_words;

/* A number in [0, 1) that depends only on `seed`: SplitMix64's finaliser. */
static double chance(uint64_t seed)
{
    uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

static void flush_block(void)
{
    player_require(fwrite(&block, sizeof block, 1, stdout) == 1);
    block.count = 0;
    block_words = 0;
}

static void emit(size_t id)
{
    size_t key = value_size ? WORKLOAD_KEY_SIZE : 16 + (size_t)(49 * chance(~(2 * id)));
    size_t value = value_size ? value_size : (size_t)(16 * pow(64, chance(~(2 * id + 1))));
    size_t words = (sizeof(struct request) + key + 3) / 4;
    if ((block_words + words) * 4 > sizeof block.requests)
        flush_block();
    struct request *request = (struct request *)&block.requests[block_words];
    *request = (struct request){(uint32_t)id, (uint32_t)(value << 8 | key)};
    workload_key((char *)(request + 1), key, request->id);
    block_words += words;
    block.count++;
}

/* By the method of Gray and others, as YCSB does. Multiplying by a prime scatters the ranks, so
 * that hot keys are neither neighbours nor the first stored. */
static void emit_zipf(size_t count)
{
    player_require(key_count > 2);
    double zeta = 0, zeta_two = 1 + pow(2, -SKEW), keys = (double)key_count;
    for (size_t rank = 1; rank <= key_count; rank++)
        zeta += pow((double)rank, -SKEW);
    double eta = (1 - pow(2 / keys, 1 - SKEW)) / (1 - zeta_two / zeta);
    for (size_t i = 0; i < count; i++) {
        double u = chance(i);
        size_t rank = u * zeta < zeta_two ? u * zeta >= 1
                                          : (size_t)(keys * pow(eta * u - eta + 1, 1 / (1 - SKEW)));
        emit((rank + 1) * 2654435761 % key_count);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    key_count = player_number("keys");
    value_size = player_number("value");
    player_require(value_size <= WORKLOAD_MAX_VALUE_SIZE);
    size_t count = player_number("count");
    const char *order = player_option("order");

    char line[32];
    if (strcmp(order, "zipf") == 0)
        emit_zipf(count);
    else if (strcmp(order, "trace") == 0)
        for (size_t i = 0; i < count && fgets(line, sizeof line, stdin); i++)
            emit(strtoul(line, NULL, 10));
    else if (strcmp(order, "uniform") == 0)
        for (size_t i = 0; i < count; i++)
            emit((size_t)(chance(i) * (double)key_count));
    else
        for (size_t id = 0; id < key_count; id++)
            emit(id);
    flush_block();
    return fflush(stdout) != 0;
}
