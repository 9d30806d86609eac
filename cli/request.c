#include "cli/request.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/handle.h"
#include "core/relay.h"
#include "host/control.h"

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
    case 'j':
        request->json = true;
        return CLI_DONE;
    case 'p':
        request->prometheus = true;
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

static int refuse_extra(const char *word)
{
    return cli_usage("\"%s\" is one argument too many", word);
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
                return refuse_extra(word);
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

static tierce_status no_such_cache(const struct cli_request *request)
{
    return base_fail(TIERCE_INVALID, "%s: there is no cache \"%s\"", request->config_path,
                     request->words[0]);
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
    int exit_status = cli_exit_status(cache ? act(request, cache) : no_such_cache(request));
    tierce_close(t);
    return exit_status;
}

static tierce_status check_host(const char *config_path, const char *directory)
{
    if (!directory)
        return base_fail(TIERCE_INVALID,
                         "%s: with no l2.path, processes share nothing to look at; call "
                         "tierce_report or tierce_explain in the process itself",
                         config_path);
    char control[PATH_MAX];
    snprintf(control, sizeof control, "%s/" HOST_CONTROL_NAME, directory);
    if (access(control, R_OK | W_OK) == 0)
        return TIERCE_OK;
    return base_fail(TIERCE_UNAVAILABLE, "l2.path %s: %s", directory,
                     errno == ENOENT ? "no process has used it yet" : strerror(errno));
}

/* Moves into *part what an observer needs. */
static tierce_status take_part(const struct cli_request *request, struct base_config *whole,
                               struct base_config *part)
{
    *part = (struct base_config){0};
    if (request->words[0]) {
        size_t i = 0;
        while (i < whole->cache_count && strcmp(whole->caches[i].name, request->words[0]) != 0)
            i++;
        if (i == whole->cache_count)
            return no_such_cache(request);
        part->caches = malloc(sizeof *part->caches);
        if (!part->caches)
            return base_no_memory();
        part->caches[part->cache_count++] = whole->caches[i];
        whole->caches[i] = (struct base_cache_config){0};
        part->caches->warm_from_l2 = false;
        part->caches->warm_hottest = part->caches->sweep_interval_ms = 0;
    }
    part->l2 = whole->l2;
    part->bus = whole->bus;
    whole->l2 = (struct base_l2_config){0};
    whole->bus = (struct base_bus_config){0};
    return TIERCE_OK;
}

int cli_request_observe(const struct cli_request *request,
                        tierce_status (*look)(const struct cli_request *request, tierce *t))
{
    if (request->command && request->command[0])
        return refuse_extra(request->command[0]);
    struct base_config whole, part;
    tierce_status status = base_config_read(request->config_path, &whole);
    if (status != TIERCE_OK)
        return cli_exit_status(status);
    status = check_host(request->config_path, whole.l2.path);
    if (status == TIERCE_OK)
        status = take_part(request, &whole, &part);
    base_config_free(&whole);
    tierce *t = NULL;
    status = core_open(status, &part, &(tierce_options){.on_log = print_warning}, &t);
    int exit_status = cli_exit_status(status == TIERCE_OK ? look(request, t) : status);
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
