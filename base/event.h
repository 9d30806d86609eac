/* Events as publishers send them, and the templates that turn one into keys. */
#pragma once

#include "base/buffer.h"
#include "tierce.h"

enum {
    BASE_MAX_EVENT_SIZE = 1 << 20,
    BASE_MAX_TEMPLATE_FIELDS = 16,
    BASE_MAX_EVENT_KEYS = 65536, /* that one template gives for one event */
    BASE_MAX_EVENT_KEY_BYTES = 16 << 20
};

tierce_status base_topic_check(const char *topic, size_t size);

/* An event is a JSON object. Strict, and allocates nothing: whatever passes has one meaning to
 * every reader. */
tierce_status base_event_check(const char *topic, size_t topic_size, const char *json, size_t size);

/* Exactly, or by the pattern's trailing "*". */
bool base_topic_matches(const char *pattern, const char *topic, size_t topic_size);

tierce_status base_template_check(const char *template);

/* Calls `emit` with each key, NUL-terminated, that the template gives for a checked event. Fails,
 * perhaps after some keys, if the event lacks a field or gives too many keys. */
tierce_status base_template_expand(const char *template, const char *json, size_t size,
                                   struct base_buffer *scratch,
                                   void (*emit)(void *arg, const char *key, size_t key_size),
                                   void *arg);
