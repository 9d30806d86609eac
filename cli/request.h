/* What the commands that open a host share: their arguments, and the cache that those name. */
#pragma once

#include <getopt.h>

#include "cli/cli.h"

/* The rows for a command's table of options. */
/* clang-format off */
#define CLI_OPTION_CONFIG {"config", required_argument, NULL, 'c'}
#define CLI_OPTION_TAG {"tag", required_argument, NULL, 't'}
#define CLI_OPTION_TTL {"ttl", required_argument, NULL, 'l'}
#define CLI_OPTION_FROM {"from", required_argument, NULL, 'f'}
#define CLI_OPTION_ALL {"all", no_argument, NULL, 'a'}
#define CLI_OPTION_JSON {"json", no_argument, NULL, 'j'}
#define CLI_OPTION_PROMETHEUS {"prometheus", no_argument, NULL, 'p'}
/* clang-format on */

struct cli_request {
    const char *config_path, *from_path;
    const char *tags[TIERCE_MAX_TAGS];
    size_t tag_count;
    uint64_t ttl_ms;
    bool all, json, prometheus;

    const char *words[3]; /* the cache, the key and the value, or NULL */
    char **command;       /* what follows the words and "--", or NULL */
};

/* Takes up to `word_count` words, which may start with one dash, or with two after a "--". Returns
 * CLI_DONE, or CLI_USAGE after a complaint. */
int cli_request_parse(int argc, char **argv, const struct option *options, size_t word_count,
                      struct cli_request *request);

/* Opens the request's cache, calls `act`, closes, and returns the exit status. */
int cli_request_run(const struct cli_request *request,
                    tierce_status (*act)(const struct cli_request *request, tierce_cache *cache));

/* The same for a command that only looks. The handle has no rule and only the request's cache, if
 * any, so that opening it clears, warms and sweeps nothing. A host that does not exist is not
 * created. */
int cli_request_observe(const struct cli_request *request,
                        tierce_status (*look)(const struct cli_request *request, tierce *t));

/* Waits until the changes made to the cache hold wherever its scope takes them. */
tierce_status cli_request_sync(tierce_cache *cache);
