/* Binds the sockets, with the limits that bound what a peer can make libzmq hold. */
#include "bus/broker/ports.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/status.h"
#include "base/util.h"

enum {
    BACKLOG = 4096,
    HANDSHAKE_MS = 5000,
    KEEPALIVE_S = 60,
    /* Of each peer, which TCP then holds back. More would speed up a stock socket's pipeline, but
     * each request may be a megabyte. */
    UNREAD_REQUESTS = 80,
    UNREAD_ANSWERS = 100000, /* for each peer; later ones are dropped */
    UNREAD_EVENTS = 20000,   /* for each subscriber; likewise */
    MAX_SUBSCRIPTION_SIZE = 1024,
    GOODBYE_MS = 100 /* for the last acknowledgements to leave */
};

static tierce_status check_endpoint(const char *endpoint, const struct broker_options *options,
                                    struct base_address *address)
{
    tierce_status status = base_parse_endpoint(endpoint, address);
    if (status != TIERCE_OK || address->path || base_is_loopback(address->host) ||
        options->key_file || options->insecure)
        return status;
    return base_fail(TIERCE_INVALID,
                     "%s is not on loopback, so anyone who can reach it could read keys and empty "
                     "caches; give --key-file and --allow-file, or else --insecure",
                     endpoint);
}

tierce_status broker_ports_prepare(struct broker_ports *ports, const struct broker_options *options)
{
    struct base_address address;
    tierce_status status = TIERCE_OK;
    if (options->pub_listen)
        status = check_endpoint(options->pub_listen, options, &address);
    if (status == TIERCE_OK)
        status = check_endpoint(options->listen, options, &address);
    if (status != TIERCE_OK)
        return status;
    if (address.port == UINT16_MAX)
        return base_fail(TIERCE_INVALID, "%s: events go out on the next port, and there is none",
                         options->listen);
    if (address.path)
        snprintf(ports->events_endpoint, BROKER_ENDPOINT_SIZE, "%s.events", options->listen);
    else
        snprintf(ports->events_endpoint, BROKER_ENDPOINT_SIZE, "%.*s:%u",
                 (int)(strrchr(options->listen, ':') - options->listen), options->listen,
                 address.port + 1);

    if (!options->key_file)
        return TIERCE_OK;
    status = bus_key_read(options->key_file, BUS_SECRET_LABEL, ports->secret_key);
    if (status != TIERCE_OK)
        return status;
    return bus_keys_read(options->allow_file, BUS_PUBLIC_LABEL, &ports->allowed_keys);
}

/* libzmq would delete whatever is at the path, even a socket that is in use. */
static bool is_taken(const char *path)
{
    struct stat file;
    if (lstat(path, &file) != 0)
        return false;
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return true;
    bool abandoned = S_ISSOCK(file.st_mode) &&
                     connect(fd, (struct sockaddr *)&address, sizeof address) != 0 &&
                     errno == ECONNREFUSED;
    close(fd);
    return !abandoned;
}

static tierce_status listen_on(const struct broker_ports *ports, void *socket, const char *endpoint)
{
    static const char ipc[] = "ipc://", by_name[] = "tcp://localhost:";
    if (strncmp(endpoint, ipc, strlen(ipc)) == 0 && is_taken(endpoint + strlen(ipc)))
        return base_fail(TIERCE_UNAVAILABLE,
                         "cannot listen on %s: a file, or a socket in use, is there", endpoint);
    char numeric[BROKER_ENDPOINT_SIZE]; /* libzmq binds to no name but an interface's. */
    if (strncmp(endpoint, by_name, strlen(by_name)) == 0) {
        snprintf(numeric, sizeof numeric, "tcp://127.0.0.1:%s", endpoint + strlen(by_name));
        endpoint = numeric;
    }

    bus_socket_set(socket, ZMQ_BACKLOG, BACKLOG);
    bus_socket_set(socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS);
    bus_socket_set(socket, ZMQ_TCP_KEEPALIVE, true);
    bus_socket_set(socket, ZMQ_TCP_KEEPALIVE_IDLE, KEEPALIVE_S);
    bus_socket_set(socket, ZMQ_RCVHWM, UNREAD_REQUESTS);
    bool secured = true;
    if (ports->keeper) {
        bus_socket_set(socket, ZMQ_CURVE_SERVER, true);
        secured = zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, ports->secret_key, BUS_KEY_SIZE) == 0;
    }
    if (!secured || zmq_bind(socket, endpoint) != 0)
        return base_fail(TIERCE_UNAVAILABLE, "cannot listen on %s: %s", endpoint,
                         zmq_strerror(errno));
    return TIERCE_OK;
}

/* It comes first: without it, a CURVE server admits every key. */
static tierce_status bind_keeper(struct broker_ports *ports)
{
    static const char endpoint[] = "inproc://zeromq.zap.01";
    ports->keeper = bus_socket_open(ports->context, ZMQ_REP, endpoint);
    if (!ports->keeper || zmq_bind(ports->keeper, endpoint) != 0)
        return base_fail(TIERCE_UNAVAILABLE, "cannot check keys: %s", zmq_strerror(errno));
    return TIERCE_OK;
}

static tierce_status bind_events(struct broker_ports *ports)
{
    ports->events = bus_socket_open(ports->context, ZMQ_PUB, ports->events_endpoint);
    if (ports->events)
        ports->events_monitor = bus_monitor_open(ports->context, ports->events,
                                                 ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED);
    if (!ports->events_monitor)
        return TIERCE_UNAVAILABLE;
    int64_t max_size = MAX_SUBSCRIPTION_SIZE;
    zmq_setsockopt(ports->events, ZMQ_MAXMSGSIZE, &max_size, sizeof max_size);
    bus_socket_set(ports->events, ZMQ_SNDHWM, UNREAD_EVENTS);
    bus_socket_set(ports->events, ZMQ_LINGER, GOODBYE_MS);
    return listen_on(ports, ports->events, ports->events_endpoint);
}

static tierce_status bind_plain(struct broker_ports *ports, const char *endpoint)
{
    ports->plain = bus_socket_open(ports->context, ZMQ_SUB, endpoint);
    if (!ports->plain)
        return TIERCE_UNAVAILABLE;
    zmq_setsockopt(ports->plain, ZMQ_SUBSCRIBE, "", 0);
    return listen_on(ports, ports->plain, endpoint);
}

static tierce_status bind_requests(struct broker_ports *ports, const char *endpoint)
{
    ports->requests = bus_socket_open(ports->context, ZMQ_ROUTER, endpoint);
    if (!ports->requests)
        return TIERCE_UNAVAILABLE;
    bus_socket_set(ports->requests, ZMQ_ROUTER_MANDATORY, true);
    bus_socket_set(ports->requests, ZMQ_SNDHWM, UNREAD_ANSWERS);
    bus_socket_set(ports->requests, ZMQ_LINGER, GOODBYE_MS);
    return listen_on(ports, ports->requests, endpoint);
}

tierce_status broker_ports_bind(struct broker_ports *ports, const struct broker_options *options)
{
    ports->context = bus_context_open();
    if (!ports->context)
        return TIERCE_UNAVAILABLE;
    tierce_status status = options->key_file ? bind_keeper(ports) : TIERCE_OK;
    if (status == TIERCE_OK)
        status = bind_requests(ports, options->listen);
    if (status == TIERCE_OK)
        status = bind_events(ports);
    if (status == TIERCE_OK && options->pub_listen)
        status = bind_plain(ports, options->pub_listen);
    return status;
}

void broker_ports_close(struct broker_ports *ports)
{
    bus_socket_close(ports->requests, NULL);
    bus_socket_close(ports->events, ports->events_monitor);
    bus_socket_close(ports->plain, NULL);
    bus_socket_close(ports->keeper, NULL);
    bus_context_close(ports->context);
    base_buffer_free(&ports->allowed_keys);
}

static bool is_allowed(const struct broker_ports *ports, zmq_msg_t *key)
{
    if (zmq_msg_size(key) != BUS_KEY_SIZE)
        return false;
    for (size_t at = 0; at < ports->allowed_keys.size; at += BUS_KEY_SIZE)
        if (memcmp(ports->allowed_keys.data + at, zmq_msg_data(key), BUS_KEY_SIZE) == 0)
            return true;
    return false;
}

/* The parts are those of ZAP, ZeroMQ's RFC 27. */
bool broker_ports_admit(struct broker_ports *ports)
{
    enum {
        ID = 1,
        ADDRESS = 3,
        KEY = 6,
        PARTS
    };
    zmq_msg_t parts[PARTS];
    for (size_t i = 0; i < PARTS; i++)
        zmq_msg_init(&parts[i]);
    bool allowed = true;
    if (bus_receive_parts(ports->keeper, parts, PARTS)) {
        allowed = is_allowed(ports, &parts[KEY]);
        bus_send_part(ports->keeper, "1.0", 3, true);
        bus_send_part(ports->keeper, zmq_msg_data(&parts[ID]), zmq_msg_size(&parts[ID]), true);
        bus_send_part(ports->keeper, allowed ? "200" : "400", 3, true);
        bus_send_part(ports->keeper, "", 0, true);
        bus_send_part(ports->keeper, "", 0, true);
        bus_send_part(ports->keeper, "", 0, false);
    }
    if (!allowed)
        base_set_error("the key of a client at %.*s is not in --allow-file",
                       (int)zmq_msg_size(&parts[ADDRESS]), (char *)zmq_msg_data(&parts[ADDRESS]));
    for (size_t i = 0; i < PARTS; i++)
        zmq_msg_close(&parts[i]);
    return allowed;
}
