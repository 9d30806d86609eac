/* tierce keygen: writes a CURVE key pair or an HTTP token, and never overwrites a file. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "base/hash.h"
#include "base/status.h"
#include "bus/keys.h"
#include "cli/cli.h"

static tierce_status write_new(const char *path, mode_t mode, const char *label, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return base_fail(TIERCE_INVALID, "cannot create %s: %s", path, strerror(errno));
    tierce_status status = TIERCE_OK;
    if (dprintf(fd, "%s%s\n", label, text) < 0 || fsync(fd) != 0) {
        status = base_fail(TIERCE_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(fd);
    return status;
}

static tierce_status write_token(const char *path)
{
    char token[64];
    snprintf(token, sizeof token, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64, base_random(),
             base_random(), base_random());
    tierce_status status = write_new(path, 0600, "", token);
    if (status == TIERCE_OK)
        printf("Wrote a token to %s.\n", path);
    return status;
}

static tierce_status write_pair(const char *path)
{
    char public_path[PATH_MAX], public_key[BUS_KEY_TEXT_SIZE + 1],
        secret_key[BUS_KEY_TEXT_SIZE + 1];
    if (snprintf(public_path, sizeof public_path, "%s.pub", path) >= PATH_MAX)
        return base_fail(TIERCE_INVALID, "the path is too long");
    if (zmq_curve_keypair(public_key, secret_key) != 0)
        return base_fail(TIERCE_UNAVAILABLE, "this libzmq lacks CURVE");
    tierce_status status = write_new(path, 0600, BUS_SECRET_LABEL " ", secret_key);
    if (status != TIERCE_OK)
        return status;
    status = write_new(public_path, 0644, BUS_PUBLIC_LABEL " ", public_key);
    if (status == TIERCE_OK)
        printf("Wrote the secret key to %s and the public key to %s.\n", path, public_path);
    else
        unlink(path);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"token", no_argument, NULL, 't'}, {0}};
    bool token = false;
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1; token = true)
        if (option != 't')
            return cli_bad_option(option, argv);
    if (argc - optind != 1)
        return cli_usage("give the name of one file to write");
    return cli_exit_status(token ? write_token(argv[optind]) : write_pair(argv[optind]));
}

const struct cli_command cli_keygen_command = {
    "keygen", "Make a CURVE key pair or an HTTP token",
    "Usage: tierce keygen [--token] FILE\n\n"
    "Writes a secret key to FILE, readable by its owner alone, and its public key to FILE.pub.\n"
    "A broker's --allow-file is its clients' public files, one after another.\n\n"
    "  --token  write a token for the broker's --token-file instead\n",
    run};
