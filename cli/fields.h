/* The members of a JSON object that is being shown to a person. */
#pragma once

#include <cJSON.h>

static inline const cJSON *cli_member(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

static inline double cli_number(const cJSON *object, const char *name)
{
    return cJSON_GetNumberValue(cli_member(object, name));
}

static inline const char *cli_string(const cJSON *object, const char *name)
{
    const char *value = cJSON_GetStringValue(cli_member(object, name));
    return value ? value : "?";
}
