/* What makes a topic and an event acceptable, and which topics a pattern matches. */
#include "base/event.h"

#include <string.h>

#include "base/config.h"
#include "base/json.h"
#include "base/status.h"
#include "base/text.h"

tierce_status base_topic_check(const char *topic, size_t size)
{
    if (size == 0)
        return base_fail(TIERCE_INVALID, "the topic is empty");
    if (size > BASE_MAX_TOPIC_SIZE)
        return base_fail(TIERCE_TOO_LARGE, "the topic has %zu bytes; the limit is %d", size,
                         BASE_MAX_TOPIC_SIZE);
    if (!base_is_printable(topic, size))
        return base_fail(TIERCE_INVALID, "the topic must be UTF-8 without control characters");
    return TIERCE_OK;
}

tierce_status base_event_check(const char *topic, size_t topic_size, const char *json, size_t size)
{
    tierce_status status = base_topic_check(topic, topic_size);
    if (status != TIERCE_OK)
        return status;
    if (size == 0)
        return base_fail(TIERCE_INVALID, "the event is empty; send {} if it has no fields");
    if (size > BASE_MAX_EVENT_SIZE)
        return base_fail(TIERCE_TOO_LARGE, "the event has %zu bytes; the limit is %d, so split it",
                         size, BASE_MAX_EVENT_SIZE);
    struct base_json_error error;
    if (!base_json_check(json, size, &error)) {
        if (base_bom_size(json, size))
            error.reason = "a byte order mark; remove it";
        return base_fail(error.past_limit ? TIERCE_TOO_LARGE : TIERCE_INVALID,
                         "the event's JSON, line %zu, column %zu: %s", error.line, error.column,
                         error.reason);
    }
    /* Most often an object encoded twice, which would lack every field and so clear caches. */
    if (*base_json_root(json) != '{')
        return base_fail(TIERCE_INVALID, "the event must be a JSON object, such as {\"id\": 42}");
    return TIERCE_OK;
}

bool base_topic_matches(const char *pattern, const char *topic, size_t topic_size)
{
    size_t size = strlen(pattern);
    if (size && pattern[size - 1] == '*')
        return topic_size >= size - 1 && memcmp(pattern, topic, size - 1) == 0;
    return topic_size == size && memcmp(pattern, topic, size) == 0;
}
