/* Reads files of keys. No state. */
#include "bus/keys.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zmq.h>

#include "base/status.h"
#include "base/text.h"

enum {
    LINE_SIZE = 4096
};

static bool parse_key(char *line, const char *label, uint8_t *key)
{
    char *rest = NULL;
    const char *first = strtok_r(line, " \t\r\n", &rest);
    const char *text = strtok_r(NULL, " \t\r\n", &rest);
    return text && strcmp(first, label) == 0 && strlen(text) == BUS_KEY_TEXT_SIZE &&
           zmq_z85_decode(key, text);
}

static tierce_status read_lines(FILE *file, const char *path, const char *label,
                                struct base_buffer *keys)
{
    char text[LINE_SIZE];
    for (size_t number = 1; fgets(text, sizeof text, file); number++) {
        char *line = text + base_bom_size(text, strlen(text));
        line += strspn(line, " \t\r\n");
        if (*line == '#' || (*line == '\0' && line != text))
            continue;
        uint8_t key[BUS_KEY_SIZE];
        if (!parse_key(line, label, key))
            return base_fail(TIERCE_INVALID,
                             "%s: line %zu is not \"%s KEY\", as \"tierce keygen\" writes it", path,
                             number, label);
        if (!base_buffer_append(keys, key, sizeof key))
            return base_no_memory();
    }
    if (ferror(file))
        return base_fail(TIERCE_INVALID, "cannot read %s: %s", path, strerror(errno));
    if (keys->size == 0)
        return base_fail(TIERCE_INVALID, "%s holds no key; make one with \"tierce keygen\"", path);
    return TIERCE_OK;
}

tierce_status bus_keys_read(const char *path, const char *label, struct base_buffer *keys)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return base_fail(TIERCE_INVALID, "cannot read %s: %s", path, strerror(errno));
    tierce_status status = read_lines(file, path, label, keys);
    fclose(file);
    return status;
}

tierce_status bus_key_read(const char *path, const char *label, uint8_t key[BUS_KEY_SIZE])
{
    struct base_buffer keys = {0};
    tierce_status status = bus_keys_read(path, label, &keys);
    if (status == TIERCE_OK && keys.size != BUS_KEY_SIZE)
        status = base_fail(TIERCE_INVALID, "%s holds several keys, and one is needed", path);
    if (status == TIERCE_OK)
        memcpy(key, keys.data, BUS_KEY_SIZE);
    base_buffer_free(&keys);
    return status;
}
