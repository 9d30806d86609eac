/* Pipelined SETs, each acknowledged to its writer and announced by broadcast tracking to a
 * listener's thread. The writer bypasses hiredis's parser, which would be the bottleneck.
 *
 *   count=N */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "bench/peers/redis.h"
#include "bench/player.h"
#include "bench/workload.h"

static redisContext *writer, *listener;
static size_t count;
static char *commands;
static size_t commands_size;

static void *await_invalidations(void *arg)
{
    for (size_t keys = 0; keys < count;) {
        void *message = NULL;
        redisGetReply(listener, &message);
        keys += redis_checked(listener, message)->element[2]->elements;
        freeReplyObject(message);
    }
    return arg;
}

static void time_pipeline(void)
{
    pthread_t thread;
    player_require(pthread_create(&thread, NULL, await_invalidations, NULL) == 0);
    uint64_t start_ns = player_now_ns();
    player_require(send(writer->fd, commands, commands_size, 0) == (ssize_t)commands_size);
    for (size_t left = count * strlen("+OK\r\n"); left;) {
        char replies[65536];
        ssize_t size = recv(writer->fd, replies, sizeof replies, 0);
        player_require(size > 0 && !memchr(replies, '-', (size_t)size));
        left -= (size_t)size;
    }
    pthread_join(thread, NULL);
    player_figure("rate", (double)count * 1e9 / (double)(player_now_ns() - start_ns));
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    count = player_number("count");
    FILE *script = open_memstream(&commands, &commands_size);
    player_require(script);
    for (uint32_t id = 0; id < count; id++) {
        char key[WORKLOAD_KEY_SIZE], value[WORKLOAD_VALUE_SIZE] = {0}, *command;
        workload_key(key, sizeof key, id);
        int size = redisFormatCommand(&command, "SET %b %b", key, sizeof key, value, sizeof value);
        player_require(size > 0 && fwrite(command, (size_t)size, 1, script) == 1);
        free(command);
    }
    player_require(fclose(script) == 0);
    writer = redis_connect();
    listener = redis_track(redis_connect(), "BCAST");
    player_offer("dealer", time_pipeline);
    return player_serve();
}
