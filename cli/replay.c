/* tierce replay: runs a trace, in one pass, through an L1 for each policy and size. */
#include "cli/replay.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/status.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/input.h"

enum {
    PROGRESS_REQUESTS = 1 << 14,
    PROGRESS_MS = 100
};

/* ---- Options ---- */

/* The names, in the order of enum base_policy, with spaces between. */
static const char *policy_names(void)
{
    const struct base_option *option = base_cache_options;
    while (strcmp(option->name, "policy") != 0)
        option++;
    return option->words;
}

static int add_policy(struct cli_replay *replay, const char *text)
{
    bool known = false;
    const char *name = policy_names();
    for (int policy = 0; policy < CLI_REPLAY_POLICIES; policy++, name += strcspn(name, " ") + 1) {
        struct cli_replay_policy row = {(enum base_policy)policy};
        snprintf(row.name, sizeof row.name, "%.*s", (int)strcspn(name, " "), name);
        if (strcmp(text, row.name) != 0 && strcmp(text, "all") != 0)
            continue;
        known = true;
        size_t i = 0;
        while (i < replay->policy_count && replay->policies[i].policy != row.policy)
            i++;
        replay->policies[i] = row;
        replay->policy_count += i == replay->policy_count;
    }
    return known
               ? CLI_DONE
               : cli_usage("there is no policy \"%s\"; choose from: %s all", text, policy_names());
}

static int add_size(struct cli_replay *replay, const char *text)
{
    uint64_t size = text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);
    if (size < 1 || size > UINT32_MAX || text[0] == '0')
        return cli_usage("--max-entries takes whole numbers from 1 to %u, such as 1000,5000, "
                         "not \"%s\"",
                         UINT32_MAX, text);
    size_t i = 0;
    while (i < replay->size_count && replay->sizes[i] < size)
        i++;
    if (i < replay->size_count && replay->sizes[i] == size)
        return CLI_DONE;
    if (replay->size_count == CLI_REPLAY_SIZES)
        return cli_usage("--max-entries takes at most %d sizes", CLI_REPLAY_SIZES);
    memmove(&replay->sizes[i + 1], &replay->sizes[i], (replay->size_count++ - i) * sizeof size);
    replay->sizes[i] = size;
    return CLI_DONE;
}

static int add_each(struct cli_replay *replay, char *list,
                    int (*add)(struct cli_replay *replay, const char *text))
{
    int status = CLI_DONE;
    while (list && status == CLI_DONE)
        status = add(replay, strsep(&list, ","));
    return status;
}

/* ---- Replaying ---- */

static tierce_status request(struct cli_replay *replay, const struct base_buffer *key)
{
    char nothing[1];
    tierce_value value = {.data = nothing, .capacity = sizeof nothing};
    struct l1_item item = {.key = key->data, .key_size = key->size, .expires_ms = BASE_NEVER};
    replay->requests++;
    for (size_t i = 0; i < replay->policy_count; i++) {
        struct cli_replay_policy *row = &replay->policies[i];
        for (size_t j = 0; j < replay->size_count; j++) {
            if (l1_hit(row->caches[j], key->data, key->size, 0, &value) == L1_HIT)
                continue;
            row->misses[j]++;
            tierce_status status = l1_put(row->caches[j], &item, NULL, NULL);
            if (status != TIERCE_OK)
                return status;
        }
    }
    return TIERCE_OK;
}

static void show_progress(const struct cli_replay *replay, FILE *file, uint64_t *next_ms)
{
    if (base_real_ms() < *next_ms)
        return;
    *next_ms = base_real_ms() + PROGRESS_MS;
    fprintf(stderr, "\rReplayed %" PRIu64 " requests", replay->requests);
    struct stat status;
    if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) && status.st_size)
        fprintf(stderr, " (%d%%)", (int)(ftello(file) * 100 / status.st_size));
}

static tierce_status replay_lines(struct cli_replay *replay, FILE *file)
{
    struct cli_lines lines = {file};
    bool on_terminal = isatty(STDERR_FILENO);
    uint64_t next_ms = 0;
    tierce_status status;
    while ((status = cli_lines_next(&lines, TIERCE_MAX_KEY_SIZE)) == TIERCE_OK) {
        if (memchr(lines.line.data, '\0', lines.line.size))
            status = base_fail(TIERCE_INVALID,
                               "line %zu is not text; if the trace is compressed or UTF-16, "
                               "convert it and pipe it to \"tierce replay -\"",
                               lines.number);
        else if (memchr(lines.line.data, '\r', lines.line.size))
            status = base_fail(TIERCE_INVALID,
                               "line %zu has a carriage return inside; end lines with LF or CRLF",
                               lines.number);
        if (status != TIERCE_OK || (status = request(replay, &lines.line)) != TIERCE_OK)
            break;
        if (on_terminal && replay->requests % PROGRESS_REQUESTS == 0)
            show_progress(replay, file, &next_ms);
    }
    if (next_ms)
        fputs("\r\033[K", stderr);
    base_buffer_free(&lines.line);
    if (status != TIERCE_NOT_FOUND)
        return base_fail(status, "%s: %s", replay->trace, tierce_last_error());
    if (!replay->requests)
        return base_fail(TIERCE_INVALID, "%s has no requests; write one key on each line",
                         replay->trace);
    return TIERCE_OK;
}

static tierce_status measure(struct cli_replay *replay, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    replay->trace = is_stdin ? "standard input" : path;
    FILE *file = is_stdin ? stdin : fopen(path, "re");
    if (!file)
        return base_fail(TIERCE_INVALID, "cannot open the trace %s: %s", path, strerror(errno));

    tierce_status status = TIERCE_OK;
    for (size_t i = 0; i < replay->policy_count; i++)
        for (size_t j = 0; j < replay->size_count && status == TIERCE_OK; j++)
            status = l1_create(replay->policies[i].policy, replay->sizes[j], 0,
                               &replay->policies[i].caches[j]);
    if (status == TIERCE_OK)
        status = replay_lines(replay, file);
    for (size_t i = 0; i < replay->policy_count; i++)
        for (size_t j = 0; j < replay->size_count; j++)
            l1_destroy(replay->policies[i].caches[j]);
    if (!is_stdin)
        fclose(file);
    return status;
}

/* ---- Reporting ---- */

static void print_json(const struct cli_replay *replay)
{
    size_t count = replay->policy_count * replay->size_count;
    for (size_t run = 0; run < count; run++) {
        size_t i = run / replay->size_count, j = run % replay->size_count;
        const struct cli_replay_policy *row = &replay->policies[i];
        if (count > 1)
            fputs(run ? ",\n " : "[", stdout);
        printf("{\"requests\":%" PRIu64 ",\"misses\":%" PRIu64 ",\"hits\":%" PRIu64
               ",\"miss_ratio\":%.6f,\"policy\":\"%s\",\"max_entries\":%" PRIu64 "}",
               replay->requests, row->misses[j], replay->requests - row->misses[j],
               cli_replay_ratio(replay, i, j), row->name, replay->sizes[j]);
    }
    puts(count > 1 ? "]" : "");
}

static void print_table(const struct cli_replay *replay)
{
    printf("%" PRIu64 " request%s\n\n%11s  %-8s  %12s  %10s\n", replay->requests,
           replay->requests == 1 ? "" : "s", "max entries", "policy", "misses", "miss ratio");
    for (size_t j = 0; j < replay->size_count; j++) {
        uint64_t fewest = UINT64_MAX;
        for (size_t i = 0; i < replay->policy_count; i++)
            fewest = base_min(fewest, replay->policies[i].misses[j]);
        if (j && replay->policy_count > 1)
            putchar('\n');
        for (size_t i = 0; i < replay->policy_count; i++) {
            const struct cli_replay_policy *row = &replay->policies[i];
            printf("%11" PRIu64 "  %-8s  %12" PRIu64 "  %9.2f%%%s\n", replay->sizes[j], row->name,
                   row->misses[j], 100 * cli_replay_ratio(replay, i, j),
                   replay->policy_count > 1 && row->misses[j] == fewest ? "  best" : "");
        }
    }
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"policy", required_argument, NULL, 'p'},
                                            {"max-entries", required_argument, NULL, 'n'},
                                            {"svg", required_argument, NULL, 's'},
                                            {"json", no_argument, NULL, 'j'},
                                            {0}};
    struct cli_replay replay = {0};
    const char *svg = NULL;
    bool as_json = false;
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        if (option == 's')
            svg = optarg;
        else if (option == 'j')
            as_json = true;
        else if (option != 'p' && option != 'n')
            return cli_bad_option(option, argv);
        else if (add_each(&replay, optarg, option == 'p' ? add_policy : add_size) != CLI_DONE)
            return CLI_USAGE;
    }
    if (argc != optind + 1)
        return cli_usage("name one TRACE, or - for standard input");
    if (!replay.size_count)
        return cli_usage("give the cache's size with --max-entries N");
    if (svg && is_same_file(svg, argv[optind]))
        return cli_usage("--svg %s would overwrite the trace; name another file", svg);
    if (!replay.policy_count)
        add_policy(&replay, "adaptive");

    tierce_status status = measure(&replay, argv[optind]);
    if (status == TIERCE_OK)
        (as_json ? print_json : print_table)(&replay);
    if (status == TIERCE_OK && svg)
        status = cli_replay_chart(&replay, svg);
    return cli_exit_status(status);
}

const struct cli_command cli_replay_command = {
    .name = "replay",
    .summary = "Count the misses of eviction policies and sizes on a trace",
    .help = "Usage: tierce replay TRACE [--policy NAME] --max-entries N [--json] [--svg FILE]\n"
            "\n"
            "Runs a trace through the real L1, from empty, storing each key that misses.\n"
            "TRACE is a file with one key on each line, or - for standard input.\n"
            "\n"
            "  --policy NAME      adaptive (the default), lru, lfu, fifo, random, arc, or all\n"
            "  --max-entries N    the size of the cache\n"
            "  --json             print an object with \"requests\" and \"misses\"; for several\n"
            "                     policies or sizes, an array of them\n"
            "  --svg FILE         also draw the miss ratio against the size\n"
            "\n"
            "To compare policies, or up to 32 sizes, repeat the option or use commas:\n"
            "\n"
            "  tierce replay keys.txt --policy adaptive,lru --max-entries 100,1000,10000\n"
            "\n"
            "The counts of adaptive and random vary a little from run to run.\n",
    .run = run,
};
