#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/status.h"

#define DIGITS "0123456789"

struct unit {
    const char *name;
    uint64_t worth;
};

static const struct quantity {
    const char *noun, *examples[2], *known;
    struct unit units[11]; /* in the order that formatting prefers */
} quantities[] = {
    [BASE_DURATION] = {"duration",
                       {"s", "m"},
                       "ms, s, m, h or d",
                       {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}}},
    [BASE_SIZE] = {"size",
                   {"B", "MiB"},
                   "B, KiB, MiB, GiB, TiB, kB, MB, GB or TB",
                   {{"TiB", UINT64_C(1) << 40},
                    {"GiB", 1 << 30},
                    {"MiB", 1 << 20},
                    {"KiB", 1 << 10},
                    {"B", 1},
                    {"TB", 1000000000000},
                    {"GB", 1000000000},
                    {"MB", 1000000},
                    {"kB", 1000},
                    {"KB", 1000}}},
};

/* Digits with an optional fraction. */
static size_t number_size(const char *at)
{
    size_t size = strspn(at, DIGITS);
    size_t fraction = size && at[size] == '.' ? strspn(at + size + 1, DIGITS) : 0;
    return fraction ? size + 1 + fraction : size;
}

/* Adds the number times `worth` to *total, saturating. Exact, and deaf to the locale. */
static void add_term(const char *number, size_t size, uint64_t worth, uint64_t *total)
{
    size_t whole_size = strspn(number, DIGITS);
    uint64_t whole = 0, fraction = 0;
    for (size_t i = size - 1; i > whole_size; i--)
        fraction = (fraction + (uint64_t)(number[i] - '0') * worth) / 10;
    bool overflow = false;
    for (size_t i = 0; i < whole_size; i++)
        overflow = overflow || __builtin_mul_overflow(whole, 10, &whole) ||
                   __builtin_add_overflow(whole, (uint64_t)(number[i] - '0') * worth, &whole);
    if (overflow || __builtin_add_overflow(*total, whole, total) ||
        __builtin_add_overflow(*total, fraction, total))
        *total = UINT64_MAX;
}

tierce_status base_quantity_parse(enum base_quantity kind, const char *text, uint64_t *value)
{
    const struct quantity *quantity = &quantities[kind];
    if (*text && !text[number_size(text)])
        return base_fail(TIERCE_INVALID, "\"%.40s\" has no unit; write \"%.40s%s\" or \"%.40s%s\"",
                         text, text, quantity->examples[0], text, quantity->examples[1]);
    *value = 0;
    const char *at = text;
    do {
        size_t size = number_size(at);
        const char *name = at + size + strspn(at + size, " ");
        size_t name_size = strcspn(name, DIGITS " ");
        const struct unit *unit = quantity->units;
        while (unit->name && (strncmp(unit->name, name, name_size) != 0 || unit->name[name_size]))
            unit++;
        if (!size || !unit->name)
            return base_fail(TIERCE_INVALID, "\"%.40s\" is not a %s; write a number and then %s",
                             text, quantity->noun, quantity->known);
        add_term(at, size, unit->worth, value);
        at = name + name_size + strspn(name + name_size, " ");
    } while (*at);
    return TIERCE_OK;
}

struct base_quantity_text base_quantity_format(enum base_quantity kind, uint64_t value)
{
    const struct unit *unit = quantities[kind].units;
    while (unit->worth > 1 && (value == 0 || value % unit->worth))
        unit++;
    struct base_quantity_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", value / unit->worth, unit->name);
    return result;
}
