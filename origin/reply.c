#include "origin/reply.h"

#include <string.h>

#include "base/status.h"
#include "base/value.h"

tierce_status origin_check_value(const void *data, size_t size)
{
    if (size > TIERCE_MAX_VALUE_SIZE)
        return base_fail(TIERCE_TOO_LARGE, "a value of %zu bytes is over the limit of %d", size,
                         TIERCE_MAX_VALUE_SIZE);
    return data || !size ? TIERCE_OK : base_fail(TIERCE_INVALID, "the value is NULL");
}

tierce_status origin_check_tag(const char *tag, size_t size)
{
    if (size > TIERCE_MAX_TAG_SIZE)
        return base_fail(TIERCE_TOO_LARGE, "a tag of %zu bytes is over the limit of %d", size,
                         TIERCE_MAX_TAG_SIZE);
    return tag ? TIERCE_OK : base_fail(TIERCE_INVALID, "the tag is NULL");
}

static tierce_status note(tierce_reply *reply, tierce_status status)
{
    if (status != TIERCE_OK)
        reply->failure = status;
    return status;
}

tierce_status tierce_reply_value(tierce_reply *reply, const void *data, size_t size)
{
    tierce_status status = origin_check_value(data, size);
    if (status == TIERCE_OK)
        status = base_value_set(reply->value, data, size);
    reply->has_value = status == TIERCE_OK;
    return note(reply, status);
}

tierce_status tierce_reply_tag(tierce_reply *reply, const char *tag)
{
    size_t size = tag ? strlen(tag) : 0;
    tierce_status status = origin_check_tag(tag, size);
    if (status == TIERCE_OK && ++reply->tag_count > TIERCE_MAX_TAGS)
        status = base_fail(TIERCE_TOO_LARGE, "an entry has at most %d tags", TIERCE_MAX_TAGS);
    if (status == TIERCE_OK && !base_buffer_append(&reply->tags, tag, size + 1))
        status = base_no_memory();
    return note(reply, status);
}

tierce_status tierce_reply_ttl(tierce_reply *reply, uint64_t ttl_ms)
{
    reply->ttl_ms = ttl_ms;
    return TIERCE_OK;
}

tierce_status tierce_reply_idle_ttl(tierce_reply *reply, uint64_t idle_ttl_ms)
{
    reply->idle_ttl_ms = idle_ttl_ms;
    return TIERCE_OK;
}

tierce_status tierce_reply_error(tierce_reply *reply, const char *reason)
{
    return note(reply, base_fail(TIERCE_ORIGIN_FAILED, "%s", reason ? reason : "no reason given"));
}

tierce_status origin_reply_status(const tierce_reply *reply, tierce_status returned,
                                  bool must_answer)
{
    if (reply->failure != TIERCE_OK)
        return reply->failure;
    if (returned != TIERCE_OK && returned != TIERCE_NOT_FOUND)
        return base_fail(returned, "the callback returned status %d", (int)returned);
    if (returned == TIERCE_OK && !reply->has_value && must_answer)
        return base_fail(TIERCE_ORIGIN_FAILED,
                         "the callback returned TIERCE_OK without calling tierce_reply_value");
    return returned == TIERCE_OK && reply->has_value ? TIERCE_OK : TIERCE_NOT_FOUND;
}

tierce_status origin_reply_options(tierce_reply *reply, const tierce_put_options *options)
{
    if (!options)
        return TIERCE_OK;
    reply->ttl_ms = options->ttl_ms;
    reply->idle_ttl_ms = options->idle_ttl_ms;
    for (size_t i = 0; i < options->tag_count && reply->failure == TIERCE_OK; i++)
        tierce_reply_tag(reply, options->tags ? options->tags[i] : NULL);
    return reply->failure;
}
