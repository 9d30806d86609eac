/* A user's program. It defines names that the library also uses inside, which must not clash. */
#include <stdio.h>
#include <tierce.h>

int base_hash, l1_create, bus_open;

int main(void)
{
    tierce *t = NULL;
    tierce_value value = {0};
    tierce_change removal = {TIERCE_CHANGE_INVALIDATE, {"old", 3}, NULL, 0, NULL};
    if (tierce_open("{\"l2\": {\"path\": \"l2\", \"max_size\": \"1MiB\"}, \"caches\": {\"c\": {}}}",
                    &t) ||
        tierce_put(tierce_cache_named(t, "c"), "key", 3, "hello", 5, NULL) ||
        tierce_apply(tierce_cache_named(t, "c"), &removal, 1) ||
        tierce_get(tierce_cache_named(t, "c"), "key", 3, &value))
        return fprintf(stderr, "%s\n", tierce_last_error()) > 0;
    puts(value.data);
    tierce_value_free(&value);
    tierce_close(t);
    return 0;
}
