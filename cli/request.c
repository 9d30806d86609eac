#include "cli/request.h"

#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "cli/connect.h"
#include "core/handle.h"
#include "core/relay.h"

static int take_option(int option, char **argv, struct cli_request *request)
{
    switch (option) {
    case 'c':
        request->config_path = optarg;
        return CLI_DONE;
    case 'f':
        request->from_path = optarg;
        return CLI_DONE;
    case 'a':
        request->all = true;
        return CLI_DONE;
    case 't':
        if (request->tag_count == TIERCE_MAX_TAGS)
            return cli_usage("--tag can be given at most %d times", TIERCE_MAX_TAGS);
        request->tags[request->tag_count++] = optarg;
        return CLI_DONE;
    case 'l':
        return cli_quantity("--ttl", BASE_DURATION, optarg, &request->ttl_ms);
    default:
        return cli_bad_option(option, argv);
    }
}

int cli_request_parse(int argc, char **argv, const struct option *options, size_t word_count,
                      struct cli_request *request)
{
    *request = (struct cli_request){0};
    size_t count = 0;
    bool literal = false; /* after a "--" that came before the last word */
    while (optind < argc && !request->command) {
        const char *word = argv[optind];
        if (count == word_count && strcmp(word, "--") == 0) {
            request->command = argv + optind + 1;
        } else if (literal || strncmp(word, "--", 2) != 0) {
            if (count == word_count)
                return cli_usage("\"%s\" is one argument too many", word);
            request->words[count++] = argv[optind++];
        } else if (!word[2]) {
            literal = true;
            optind++;
        } else if (take_option(getopt_long(argc, argv, "+:", options, NULL), argv, request)) {
            return CLI_USAGE;
        }
    }
    return request->config_path ? CLI_DONE : cli_usage("name the configuration with --config FILE");
}

static void print_warning(void *arg, tierce_log_level level, const char *message)
{
    (void)arg;
    if (level >= TIERCE_LOG_WARNING)
        fprintf(stderr, "tierce: %s\n", message);
}

int cli_request_run(const struct cli_request *request,
                    tierce_status (*act)(const struct cli_request *request, tierce_cache *cache))
{
    tierce *t = NULL;
    tierce_status status =
        tierce_open_file(request->config_path, &(tierce_options){.on_log = print_warning}, &t);
    if (status != TIERCE_OK)
        return cli_exit_status(status);
    tierce_cache *cache = tierce_cache_named(t, request->words[0]);
    int exit_status =
        cli_exit_status(cache ? act(request, cache)
                              : base_fail(TIERCE_INVALID, "%s: there is no cache \"%s\"",
                                          request->config_path, request->words[0]));
    tierce_close(t);
    return exit_status;
}

tierce_status cli_request_sync(tierce_cache *cache)
{
    if (cache->config.scope == BASE_SCOPE_HOST)
        return TIERCE_OK;
    /* A silent broker costs only its timeout, but a dead host's lease has to run out. */
    tierce *t = cache->handle;
    const struct base_bus_config *bus = &t->config.bus;
    tierce_status status = core_drain_outbox(t, base_real_ms() + bus->timeout_ms, false);
    if (status == TIERCE_OK)
        status = tierce_sync(t, (unsigned)(bus->max_staleness_ms + bus->timeout_ms));
    if (status != TIERCE_OK)
        return base_fail(status,
                         "the change holds on this host, but is not confirmed on others: %s",
                         tierce_last_error());
    if (*tierce_last_error())
        print_warning(NULL, TIERCE_LOG_WARNING, tierce_last_error());
    return TIERCE_OK;
}
