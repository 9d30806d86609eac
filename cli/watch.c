/* tierce watch: prints messages as the broker logs them. It follows the broker as a relay does, so
 * it misses nothing that the log still holds, but it takes no lease. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/status.h"
#include "cli/connect.h"

struct watcher {
    const char *pattern;
    bool json, changes;
    uint64_t left; /* to print */
    struct bus_position cursor;
};

/* In checked JSON a line break can only be white space. */
static void print_on_one_line(const char *json, size_t size)
{
    for (size_t i = 0; i < size; i++)
        putchar_unlocked((unsigned char)json[i] < ' ' ? ' ' : json[i]);
}

static void print_message(const struct watcher *watcher, const struct bus_message *message,
                          uint64_t epoch)
{
    static const char *const kinds[] = {"event", "key", "tag", "expire", "clear"};
    bool event = message->kind == BUS_EVENT;
    if (watcher->json) {
        printf("{\"epoch\":%" PRIu64 ",\"sequence\":%" PRIu64 ",\"kind\":\"%s\",\"%s\":", epoch,
               message->sequence, kinds[message->kind], event ? "topic" : "cache");
        cli_print_quoted(message->name, message->name_size);
        printf(",\"%s\":", event ? "event" : "subject");
    } else if (event) {
        printf("%" PRIu64 " %.*s ", message->sequence, (int)message->name_size, message->name);
    } else {
        printf("%" PRIu64 " (%s) ", message->sequence, kinds[message->kind]);
        cli_print_quoted(message->name, message->name_size);
        putchar(' ');
    }
    if (event)
        print_on_one_line(message->body, message->body_size);
    else
        cli_print_quoted(message->body, message->body_size);
    puts(watcher->json ? "}" : "");
}

static struct bus_position cursor(void *arg)
{
    return ((struct watcher *)arg)->cursor;
}

static void apply(void *arg, struct bus_position from, const struct bus_message *messages,
                  size_t count, struct bus_position to)
{
    (void)from;
    struct watcher *watcher = arg;
    for (const struct bus_message *message = messages; count && watcher->left; message++, count--) {
        if (message->kind == BUS_EVENT
                ? base_topic_matches(watcher->pattern, message->name, message->name_size)
                : watcher->changes) {
            print_message(watcher, message, to.epoch);
            watcher->left--;
        }
    }
    watcher->cursor = to;
}

static void lost(void *arg, struct bus_position from, struct bus_position to)
{
    fprintf(stderr, "tierce: %swatching from sequence %" PRIu64 "\n",
            from.epoch ? "the broker's log lacks what came next; " : "", to.sequence + 1);
    ((struct watcher *)arg)->cursor = to;
}

static void note(void *arg, enum bus_note what, uint64_t value)
{
    (void)value;
    struct watcher *watcher = arg;
    if (watcher->cursor.epoch && (what == BUS_NOTE_UNREACHABLE || what == BUS_NOTE_REACHABLE))
        fprintf(stderr, "tierce: the broker is %s\n", what == BUS_NOTE_REACHABLE ? "back" : "gone");
}

static tierce_status watch(struct watcher *watcher, const struct cli_connection *connection)
{
    static const struct bus_link_hooks hooks = {cursor, apply, lost, .note = note};
    struct bus_link *link = NULL;
    tierce_status status = bus_link_open(connection->bus, 0, &hooks, watcher, &link);
    uint64_t deadline_ms = base_after(base_real_ms(), connection->config.timeout_ms);
    while (status == TIERCE_OK && watcher->left && fflush(stdout) == 0) {
        uint64_t now_ms = base_real_ms();
        if (watcher->cursor.epoch)
            bus_link_step(link, -1, BASE_NEVER);
        else if (now_ms < deadline_ms)
            bus_link_step(link, -1, deadline_ms - now_ms);
        else
            status = base_fail(TIERCE_UNAVAILABLE, "cannot reach the broker at %s: %s",
                               connection->config.broker, bus_link_trouble(link));
    }
    bus_link_close(link, false);
    return status;
}

static bool parse_count(const char *text, uint64_t *count)
{
    *count = strtoull(text, NULL, 10);
    return *count && text[strspn(text, "0123456789")] == '\0';
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {CLI_CONNECT_OPTIONS,
                                            {"json", no_argument, NULL, 'j'},
                                            {"changes", no_argument, NULL, 'c'},
                                            {"count", required_argument, NULL, 'n'},
                                            {0}};
    struct cli_connection connection = {0};
    struct watcher watcher = {.left = UINT64_MAX};
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        if (option == 'j')
            watcher.json = true;
        else if (option == 'c')
            watcher.changes = true;
        else if (option == 'n' && !parse_count(optarg, &watcher.left))
            return cli_usage("--count must be a whole number above zero");
        else if (option != 'n' && cli_connect_option(&connection, option, argv) != CLI_DONE)
            return CLI_USAGE;
    }
    if (argc - optind > 1)
        return cli_usage("give one topic at most; quote a \"*\" so that the shell leaves it alone");
    watcher.pattern = optind < argc ? argv[optind] : "*";
    int exit_status = cli_connect(&connection);
    if (exit_status == CLI_DONE)
        exit_status = cli_exit_status(watch(&watcher, &connection));
    bus_close(connection.bus);
    return exit_status;
}

const struct cli_command cli_watch_command = {
    "watch", "Print events as they are published",
    "Usage: tierce watch [--broker ENDPOINT] [--json] [--changes] [--count N] [TOPIC]\n\n"
    "Prints each event's sequence, topic and JSON. TOPIC matches exactly, or by a trailing \"*\".\n"
    "It carries on across a restart of the broker.\n\n"
    "  --json                  print one JSON object a line\n"
    "  --changes               also print hosts' puts, invalidations and clears\n"
    "  --count N               exit after N lines\n" CLI_CONNECT_HELP,
    run};
