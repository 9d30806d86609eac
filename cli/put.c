/* tierce put: stores a value, and waits until no host can serve the older one. */
#include <string.h>

#include "cli/input.h"
#include "cli/request.h"
#include "core/handle.h"

static tierce_status store(const struct cli_request *request, tierce_cache *cache, const char *data,
                           size_t size)
{
    const char *key = request->words[1];
    tierce_put_options options = {
        .ttl_ms = request->ttl_ms, .tags = request->tags, .tag_count = request->tag_count};
    tierce_status status = tierce_put(cache, key, strlen(key), data, size, &options);
    if (status == TIERCE_OK && !cache->config.l2)
        fprintf(stderr, "tierce: %s does not use an L2, so the value ends with this command\n",
                request->words[0]);
    return status == TIERCE_OK ? cli_request_sync(cache) : status;
}

static tierce_status put(const struct cli_request *request, tierce_cache *cache)
{
    if (!request->from_path)
        return store(request, cache, request->words[2], strlen(request->words[2]));
    struct base_buffer value = {0};
    tierce_status status = cli_read_input(request->from_path, &value, TIERCE_MAX_VALUE_SIZE);
    if (status == TIERCE_OK)
        status = store(request, cache, value.data, value.size);
    base_buffer_free(&value);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        CLI_OPTION_CONFIG, CLI_OPTION_TAG, CLI_OPTION_TTL, CLI_OPTION_FROM, {0}};
    struct cli_request request;
    if (cli_request_parse(argc, argv, options, 3, &request) != CLI_DONE)
        return CLI_USAGE;
    if (!request.words[1] || !request.words[2] == !request.from_path || request.command)
        return cli_usage("give a CACHE, a KEY, and either a VALUE or --from FILE");
    return cli_request_run(&request, put);
}

const struct cli_command cli_put_command = {
    .name = "put",
    .summary = "Store a value",
    .help = "Usage: tierce put --config FILE [OPTION...] CACHE KEY (VALUE | --from FILE)\n"
            "\n"
            "Stores the value on this host, and waits until the other hosts have dropped the\n"
            "older one. Exits with 3 if that is not confirmed; it still holds on this host.\n"
            "\n"
            "  --config FILE   the configuration\n"
            "  --from FILE     take the value from this file, or from standard input for -\n"
            "  --tag TAG       tag the entry; may be repeated\n"
            "  --ttl DURATION  keep it this long, such as 30s, whatever the cache's TTL\n",
    .run = run,
};
