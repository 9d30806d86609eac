/* A publisher with no cache: a stock REQ socket, and the tierce command when it waits. */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include "tests/support/command.h"
#include "tests/torture/actor.h"
#include "tests/torture/worker.h"

enum {
    PATIENCE_MS = 200,
    LONGEST_REST_US = 10000
};

static void *dial(void *context, const char *broker)
{
    void *socket = zmq_socket(context, ZMQ_REQ);
    zmq_setsockopt(socket, ZMQ_LINGER, &(int){0}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &(int){PATIENCE_MS}, sizeof(int));
    if (zmq_connect(socket, broker) != 0)
        world_fail("cannot connect to %s: %m", broker);
    return socket;
}

static bool publish(void *socket, const struct event *event)
{
    char answer[8] = "";
    zmq_send(socket, "publish", strlen("publish"), ZMQ_SNDMORE);
    zmq_send(socket, event->topic, strlen(event->topic), ZMQ_SNDMORE);
    zmq_send(socket, event->json, strlen(event->json), 0);
    return zmq_recv(socket, answer, sizeof answer - 1, 0) >= 0 && strcmp(answer, "ok") == 0 &&
           zmq_recv(socket, answer, 0, 0) >= 0;
}

static bool publish_and_wait(const char *broker, const struct event *event)
{
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
    const char *const *argv = TIERCE_ARGV("publish", "--broker", broker, "--timeout", "600ms",
                                          "--wait", event->topic, event->json);
    pid_t pid;
    int status;
    if (posix_spawn(&pid, argv[0], &quiet, NULL, (char *const *)argv, environ) != 0 ||
        waitpid(pid, &status, 0) != pid || !WIFEXITED(status) ||
        (WEXITSTATUS(status) != 0 && WEXITSTATUS(status) != 3))
        world_fail("%s publish --wait did not run as it should", argv[0]);
    posix_spawn_file_actions_destroy(&quiet);
    return WEXITSTATUS(status) == 0;
}

void outsider_run(const char *broker)
{
    own_post = own_place->posts;
    world_seed_thread();
    void *context = zmq_ctx_new(), *socket = dial(context, broker);
    while (!world->calm) {
        struct event event = actor_begin_event(actor_draw_target());
        if (one_in(60)) {
            if (publish_and_wait(broker, &event))
                judge_event_confirmed();
        } else if (publish(socket, &event)) {
            judge_acknowledged();
        } else {
            zmq_close(socket);
            socket = dial(context, broker);
        }
        usleep(draw(LONGEST_REST_US));
    }
    _exit(EXIT_SUCCESS);
}
