/* What the three Redis players share. */
#include "bench/peers/redis.h"

#include "bench/player.h"

redisContext *redis_connect(void)
{
    const char *address = player_option("redis");
    redisContext *connection = address[0] == '/'
                                   ? redisConnectUnix(address)
                                   : redisConnect("127.0.0.1", (int)player_number("redis"));
    player_require(connection && !connection->err);
    return connection;
}

redisReply *redis_checked(redisContext *connection, void *reply)
{
    redisReply *checked = reply;
    if (!checked || checked->type == REDIS_REPLY_ERROR)
        player_fail("Redis: %s", checked ? checked->str : connection->errstr);
    return checked;
}

redisContext *redis_track(redisContext *tracked, const char *mode)
{
    redisContext *listener = redis_connect();
    redisReply *id = redis_command(listener, "CLIENT ID");
    freeReplyObject(redis_command(listener, "SUBSCRIBE __redis__:invalidate"));
    freeReplyObject(
        redis_command(tracked, "CLIENT TRACKING ON REDIRECT %lld %s", id->integer, mode));
    freeReplyObject(id);
    return listener;
}
