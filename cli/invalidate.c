/* tierce invalidate: removes a key, tags or everything, and waits until that holds everywhere. */
#include <string.h>

#include "cli/request.h"

static tierce_status invalidate(const struct cli_request *request, tierce_cache *cache)
{
    const char *key = request->words[1];
    tierce_status status = TIERCE_OK;
    if (key)
        status = tierce_invalidate(cache, key, strlen(key));
    if (request->all)
        status = tierce_clear(cache);
    for (size_t i = 0; i < request->tag_count && status == TIERCE_OK; i++)
        status = tierce_invalidate_tag(cache, request->tags[i]);
    return status == TIERCE_OK ? cli_request_sync(cache) : status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {CLI_OPTION_CONFIG, CLI_OPTION_TAG, CLI_OPTION_ALL, {0}};
    struct cli_request request;
    if (cli_request_parse(argc, argv, options, 2, &request) != CLI_DONE)
        return CLI_USAGE;
    int targets = (request.words[1] != NULL) + (request.tag_count > 0) + request.all;
    if (!request.words[0] || targets != 1 || request.command)
        return cli_usage("give a CACHE, and one of a KEY, --tag TAG and --all");
    return cli_request_run(&request, invalidate);
}

const struct cli_command cli_invalidate_command = {
    .name = "invalidate",
    .summary = "Remove a key, a tag's entries or a whole cache",
    .help = "Usage: tierce invalidate --config FILE CACHE (KEY | --tag TAG | --all)\n"
            "\n"
            "Removes the entries from every process of this host, and waits until the other\n"
            "hosts have too. Exits with 3 if that is not confirmed; it still holds on this\n"
            "host. A key that was not cached is no error.\n"
            "\n"
            "  --config FILE  the configuration\n"
            "  --tag TAG      the entries with this tag; may be repeated\n"
            "  --all          every entry of the cache\n",
    .run = run,
};
