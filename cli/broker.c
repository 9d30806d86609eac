/* tierce broker: runs the broker and its HTTP server on one thread, until a signal. */
#include <getopt.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/util.h"
#include "bus/broker/broker.h"
#include "cli/cli.h"
#include "cli/http.h"
#include "cli/service.h"

#define DEFAULT_HTTP "127.0.0.1:7483"

enum {
    DEFAULT_LOG_BYTES = 256 << 20,
    MAX_DESCRIPTORS = 16384
};

struct settings {
    struct broker_options broker;
    struct cli_http_options http;
    bool http_chosen, verbose;
};

static int parse(int argc, char **argv, struct settings *settings)
{
    static const struct option options[] = {{"data", required_argument, NULL, 'd'},
                                            {"listen", required_argument, NULL, 'l'},
                                            {"http", required_argument, NULL, 'H'},
                                            {"token-file", required_argument, NULL, 't'},
                                            {"log-size", required_argument, NULL, 's'},
                                            {"pub-listen", required_argument, NULL, 'p'},
                                            {"key-file", required_argument, NULL, 'k'},
                                            {"allow-file", required_argument, NULL, 'a'},
                                            {"insecure", no_argument, NULL, 'i'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {0}};
    struct broker_options *broker = &settings->broker;
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            broker->data_path = optarg;
            break;
        case 'l':
            broker->listen = optarg;
            break;
        case 'H':
            settings->http.address = optarg;
            settings->http_chosen = true;
            break;
        case 't':
            settings->http.token_file = optarg;
            break;
        case 's':
            if (cli_quantity("--log-size", BASE_SIZE, optarg, &broker->log_bytes) != CLI_DONE)
                return CLI_USAGE;
            break;
        case 'p':
            broker->pub_listen = optarg;
            break;
        case 'k':
            broker->key_file = optarg;
            break;
        case 'a':
            broker->allow_file = optarg;
            break;
        case 'i':
            broker->insecure = settings->http.insecure = true;
            break;
        case 'v':
            settings->verbose = true;
            break;
        default:
            return cli_bad_option(option, argv);
        }
    }
    if (optind < argc)
        return cli_usage("\"%s\" is not an option", argv[optind]);
    if (!broker->data_path)
        return cli_usage("--data is needed: a directory for the broker's log");
    if (broker->log_bytes < BROKER_MIN_LOG_BYTES || broker->log_bytes > BROKER_MAX_LOG_BYTES)
        return cli_usage("--log-size must be from 16MiB to 64GiB");
    if (!broker->key_file != !broker->allow_file)
        return cli_usage("CURVE needs both --key-file and --allow-file");
    return CLI_DONE;
}

/* The only limit that libzmq has on connections. */
static void limit_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = base_min(limit.rlim_max, MAX_DESCRIPTORS);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void run_until_stopped(struct broker *broker, struct cli_http *http, int stop_fd)
{
    enum {
        STOP = 1 << 0,
        HTTP = 1 << 1
    };
    int fds[] = {stop_fd, http ? cli_http_fd(http) : -1};
    for (unsigned readable = 0; !(readable & STOP);) {
        readable = broker_step(broker, fds, BASE_COUNT(fds),
                               http ? cli_http_timeout_ms(http) : BASE_NEVER);
        if (http && ((readable & HTTP) || cli_http_timeout_ms(http) == 0))
            cli_http_run(http);
    }
}

/* Another broker on the machine may have the default HTTP port, which is no reason to fail. */
static tierce_status serve(const struct settings *settings, struct broker *broker,
                           struct cli_http *http, int stop_fd)
{
    const struct base_log *log = &settings->broker.log;
    tierce_status status = http ? cli_http_listen(http, broker) : TIERCE_OK;
    if (status != TIERCE_OK && settings->http_chosen)
        return status;
    if (status != TIERCE_OK)
        base_log(log, TIERCE_LOG_WARNING, "%s; going on without it, so give another with --http",
                 tierce_last_error());
    else if (http)
        base_log(log, TIERCE_LOG_INFO, "HTTP on %s", settings->http.address);
    base_log(log, TIERCE_LOG_INFO, "ready");
    run_until_stopped(broker, status == TIERCE_OK ? http : NULL, stop_fd);
    return TIERCE_OK;
}

static int run(int argc, char **argv)
{
    struct settings settings = {{.listen = BASE_DEFAULT_BROKER,
                                 .log_bytes = DEFAULT_LOG_BYTES,
                                 .log = {cli_service_log, &settings.verbose}},
                                {DEFAULT_HTTP}};
    if (parse(argc, argv, &settings) != CLI_DONE)
        return CLI_USAGE;
    limit_descriptors();
    int stop_fd = -1;
    if (cli_service_watch_signals(&stop_fd) != TIERCE_OK)
        return cli_exit_status(TIERCE_UNAVAILABLE);
    struct cli_http *http = NULL;
    struct broker *broker = NULL;
    tierce_status status = TIERCE_OK;
    if (strcmp(settings.http.address, "off") != 0)
        status = cli_http_open(&settings.http, &http);
    if (status == TIERCE_OK)
        status = broker_open(&settings.broker, &broker);
    if (status == TIERCE_OK)
        status = serve(&settings, broker, http, stop_fd);
    cli_http_close(http);
    if (broker)
        broker_close(broker);
    if (status == TIERCE_OK)
        base_log(&settings.broker.log, TIERCE_LOG_INFO, "stopped");
    close(stop_fd);
    return cli_exit_status(status);
}

const struct cli_command cli_broker_command = {
    "broker", "Run the broker, which logs events and passes them to every host",
    "Usage: tierce broker --data DIR [--listen ENDPOINT] [--http HOST:PORT]\n\n"
    "Runs until SIGTERM or SIGINT, and logs to standard error.\n\n"
    "  --data DIR             where the log is kept; made if it is missing\n"
    "  --listen ENDPOINT      for hosts and publishers; default " BASE_DEFAULT_BROKER ".\n"
    "                         Subscribers use the next port up, or for ipc:// PATH.events\n"
    "  --http HOST:PORT       or \"off\"; default " DEFAULT_HTTP ", unless that is taken\n"
    "  --log-size SIZE        the most that the log takes on disk; default 256MiB\n"
    "  --pub-listen ENDPOINT  also take events from plain PUB sockets, which can lose them\n"
    "  --verbose              also log each relay that comes or goes\n\n"
    "An address beyond loopback needs keys for ZeroMQ and a token for HTTP:\n"
    "  --key-file FILE        the broker's secret CURVE key, from \"tierce keygen\"\n"
    "  --allow-file FILE      the public keys of the clients that may connect, one a line\n"
    "  --token-file FILE      the bearer token that HTTP requests must carry\n"
    "  --insecure             let in anyone who can reach the address\n",
    run};
