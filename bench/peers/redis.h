/* Connections to Redis, at the option redis=PATH or redis=PORT. */
#pragma once

#include <hiredis.h>

redisContext *redis_connect(void);

/* Passes on the reply to a command that succeeded. */
redisReply *redis_checked(redisContext *connection, void *reply);

#define redis_command(connection, ...)                                                             \
    redis_checked(connection, redisCommand(connection, __VA_ARGS__))

/* Turns on client tracking for `tracked`, and returns the connection that gets its invalidations.
 */
redisContext *redis_track(redisContext *tracked, const char *mode);
