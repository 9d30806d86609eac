/* tierce publish: sends one event, or a stream of them. A stream is sent in large groups, and
 * whenever the input has nothing more to give just now. */
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/event.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/connect.h"
#include "cli/input.h"

enum {
    GROUP_BYTES = 1 << 20
};

struct publisher {
    struct cli_connection connection;
    struct bus_message event;    /* with the topic */
    struct base_buffer messages; /* the group, as an array */
    struct base_buffer bodies;   /* its JSON, end to end */
    tierce_status failure;       /* of a send */
    size_t acknowledged;
    size_t group_line, acknowledged_line; /* the last of each */
    struct bus_position last;
};

static void send_group(struct publisher *publisher)
{
    struct bus_message *messages = (void *)publisher->messages.data;
    size_t count = publisher->messages.size / sizeof *messages;
    if (count == 0 || publisher->failure != TIERCE_OK)
        return;
    const char *body = publisher->bodies.data;
    for (size_t i = 0; i < count; body += messages[i++].body_size)
        messages[i].body = body;
    publisher->failure = bus_send(publisher->connection.bus, messages, count,
                                  publisher->connection.config.timeout_ms, &publisher->last);
    if (publisher->failure == TIERCE_OK) {
        publisher->acknowledged += count;
        publisher->acknowledged_line = publisher->group_line;
    }
    base_buffer_reset(&publisher->messages);
    base_buffer_reset(&publisher->bodies);
}

static tierce_status add_event(struct publisher *publisher, const char *json, size_t size)
{
    struct bus_message *event = &publisher->event;
    event->body_size = size;
    tierce_status status = base_event_check(event->name, event->name_size, json, size);
    if (status == TIERCE_OK && !(base_buffer_append(&publisher->bodies, json, size) &&
                                 base_buffer_append(&publisher->messages, event, sizeof *event)))
        return base_no_memory();
    return status;
}

static ssize_t read_input(void *arg, char *data, size_t size)
{
    struct publisher *publisher = arg;
    struct pollfd input = {STDIN_FILENO, POLLIN};
    if (poll(&input, 1, 0) == 0) {
        send_group(publisher);
        if (publisher->failure != TIERCE_OK)
            return 0;
        poll(&input, 1, -1);
    }
    return read(STDIN_FILENO, data, size);
}

static tierce_status add_lines(struct publisher *publisher, struct cli_lines *lines)
{
    for (;;) {
        tierce_status status = cli_lines_next(lines, BASE_MAX_EVENT_SIZE);
        if (status == TIERCE_NOT_FOUND || publisher->failure != TIERCE_OK)
            return TIERCE_OK;
        if (status != TIERCE_OK)
            return status;
        status = add_event(publisher, lines->line.data, lines->line.size);
        if (status != TIERCE_OK)
            return base_fail(status, "line %zu: %s", lines->number, tierce_last_error());
        publisher->group_line = lines->number;
        if (publisher->bodies.size + publisher->messages.size >= GROUP_BYTES)
            send_group(publisher);
    }
}

static tierce_status publish_stream(struct publisher *publisher)
{
    struct cli_lines lines = {fopencookie(publisher, "r", (cookie_io_functions_t){read_input})};
    if (!lines.file)
        return base_no_memory();
    tierce_status status = add_lines(publisher, &lines);
    fclose(lines.file);
    base_buffer_free(&lines.line);
    send_group(publisher);
    if (publisher->failure != TIERCE_OK)
        return base_fail(publisher->failure, "%s; send the input again from line %zu",
                         tierce_last_error(), publisher->acknowledged_line + 1);
    if (status != TIERCE_OK)
        return base_fail(status, "%s; the events before it (%zu) were published, and none after",
                         tierce_last_error(), publisher->acknowledged);
    return TIERCE_OK;
}

static tierce_status publish_one(struct publisher *publisher, const char *json)
{
    json += base_bom_size(json, strlen(json));
    tierce_status status = add_event(publisher, json, strlen(json));
    if (status != TIERCE_OK)
        return status;
    send_group(publisher);
    return publisher->failure;
}

static tierce_status confirm(struct bus *bus, uint64_t timeout_ms)
{
    struct base_buffer lapsed = {0};
    tierce_status status = bus_confirm(bus, timeout_ms, &lapsed);
    if (status != TIERCE_OK)
        base_set_error("published, but %s", tierce_last_error());
    else if (lapsed.size)
        fprintf(stderr, "tierce: no confirmation from %s, whose lease ran out instead\n",
                lapsed.data);
    base_buffer_free(&lapsed);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {CLI_CONNECT_OPTIONS,
                                            {"wait", no_argument, NULL, 'w'},
                                            {"json", no_argument, NULL, 'j'},
                                            {0}};
    struct publisher publisher = {0};
    struct cli_connection *connection = &publisher.connection;
    bool wait = false, json = false;
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        if (option == 'w')
            wait = true;
        else if (option == 'j')
            json = true;
        else if (cli_connect_option(connection, option, argv) != CLI_DONE)
            return CLI_USAGE;
    }
    if (argc - optind != 2)
        return cli_usage("give a topic, then an event as JSON or \"-\" for standard input");
    const char *topic = argv[optind], *event = argv[optind + 1];
    publisher.event = (struct bus_message){BUS_EVENT, .name = topic, .name_size = strlen(topic)};
    uint64_t wait_ms =
        connection->config.timeout_ms ? connection->config.timeout_ms : CLI_DEFAULT_WAIT_MS;
    int exit_status = cli_connect(connection);
    if (exit_status != CLI_DONE)
        return exit_status;

    tierce_status status = base_topic_check(topic, strlen(topic));
    if (status == TIERCE_OK)
        status =
            strcmp(event, "-") == 0 ? publish_stream(&publisher) : publish_one(&publisher, event);
    if (status == TIERCE_OK && wait)
        status = confirm(connection->bus, wait_ms);
    if (status == TIERCE_OK && json)
        printf("{\"epoch\":%" PRIu64 ",\"sequence\":%" PRIu64 ",\"events\":%zu}\n",
               publisher.last.epoch, publisher.last.sequence, publisher.acknowledged);
    bus_close(connection->bus);
    base_buffer_free(&publisher.messages);
    base_buffer_free(&publisher.bodies);
    return cli_exit_status(status);
}

const struct cli_command cli_publish_command = {
    "publish", "Send events to the broker",
    "Usage: tierce publish [--broker ENDPOINT] [--wait] TOPIC JSON\n"
    "       tierce publish [--broker ENDPOINT] [--wait] TOPIC -\n\n"
    "Sends an event, a JSON object, and waits until the broker has logged it. With \"-\", sends\n"
    "one event for each line of standard input, and stops at the first bad line.\n\n"
    "  --wait                  then wait, for --timeout or else 30s, until every host has\n"
    "                          applied the events or its lease has run out\n"
    "  --json                  print the last event's position\n" CLI_CONNECT_HELP,
    run};
