/* The consistency checker: faults for as long as asked, then calm until the caches recover. It runs
 * as one test of the check library, which cleans up after it. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "tests/torture/director.h"
#include "tests/torture/network.h"
#include "tests/torture/world.h"

enum {
    MEAN_GAP_MS = 130,
    RECOVERY_PATIENCE_MS = 60000,
    PROGRESS_MS = 30000,
    LONGEST_RUN_S = 7 * 24 * 60 * 60, /* versions and times have 32 bits */
    EXIT_USAGE = 2,
    EXIT_SKIPPED = 77
};

static const char usage[] =
    "Usage: ./run torture [OPTION...]\n\n"
    "Three hosts of three processes of three threads read and change caches while faults strike.\n"
    "Each read is judged against promises 1 to 4, and the hit ratio must recover afterwards.\n"
    "The faults go on until all three of these are reached:\n\n"
    "  --seconds N    default 10; at most a week\n"
    "  --reads N\n"
    "  --faults N\n\n"
    "  --seed N       fixes what is drawn, though not how threads interleave; default random\n"
    "  --namespaces   give each host a network namespace; needs root, ip and nft\n"
    "  --verbose      show each fault and the library's log\n\n"
    "Exit status: 0 passed, 1 failed, 2 wrong usage, 77 skipped.\n";

static struct {
    uint64_t seconds, reads, faults, seed;
    bool namespaces, verbose;
} settings = {.seconds = 10};

static bool is_done(uint32_t elapsed_ms)
{
    return elapsed_ms >= LONGEST_RUN_S * 1000U ||
           (elapsed_ms >= settings.seconds * 1000 && world_total(READS) >= settings.reads &&
            director_fault_count() >= settings.faults);
}

static uint32_t run_faults(void)
{
    uint32_t began_ms = world_ms(), strike_ms = began_ms, progress_ms = PROGRESS_MS, elapsed_ms = 0;
    for (; !is_done(elapsed_ms); elapsed_ms = world_ms() - began_ms) {
        director_tick();
        if (world_ms() >= strike_ms) {
            strike_ms = world_ms() + draw(2 * MEAN_GAP_MS);
            director_strike();
        }
        if (elapsed_ms >= progress_ms) {
            printf("%u s: %" PRIu64 " reads, %" PRIu64 " faults\n", elapsed_ms / 1000,
                   world_total(READS), director_fault_count());
            progress_ms += PROGRESS_MS;
        }
    }
    return elapsed_ms;
}

static uint32_t await_recovery(void)
{
    uint32_t began_ms = world_ms();
    world_note("the faults stop");
    world->calm = true;
    while (!director_sees_recovery()) {
        director_tick();
        if (world_ms() > began_ms + RECOVERY_PATIENCE_MS)
            world_fail("the hit ratio has not recovered %d s after the faults stopped",
                       RECOVERY_PATIENCE_MS / 1000);
    }
    return world_ms() - began_ms;
}

START_TEST(no_read_breaks_a_promise_and_the_hit_ratio_recovers)
{
    world_create(settings.seed, settings.verbose);
    world_seed_thread();
    director_start(settings.namespaces);
    uint32_t faults_ms = run_faults(), recovery_ms = await_recovery();
    director_finish();

#define X(name, text) printf("%12" PRIu64 " %s\n", world_total(name), text);
    TALLIES(X)
#undef X
    printf("%12" PRIu64 " faults in %.1f s\n", director_fault_count(), faults_ms / 1000.0);
    director_list_faults();
    printf("No violation. Every thread was back to all hits %.1f s after the faults stopped.\n",
           recovery_ms / 1000.0);
}
END_TEST

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    if (*text >= '0' && *text <= '9' && !*end)
        return true;
    fprintf(stderr, "torture: \"%s\" is not a whole number\n", text);
    return false;
}

static bool parse(int argc, char **argv)
{
    static const struct option options[] = {
        {"seconds", required_argument, NULL, 't'}, {"reads", required_argument, NULL, 'r'},
        {"faults", required_argument, NULL, 'f'},  {"seed", required_argument, NULL, 's'},
        {"namespaces", no_argument, NULL, 'n'},    {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},          {0}};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        uint64_t *number = option == 't'   ? &settings.seconds
                           : option == 'r' ? &settings.reads
                           : option == 'f' ? &settings.faults
                           : option == 's' ? &settings.seed
                                           : NULL;
        if (option == 'h') {
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        }
        if (option == '?' || (number && !parse_number(optarg, number)))
            return false;
        settings.namespaces |= option == 'n';
        settings.verbose |= option == 'v';
    }
    return optind == argc && settings.seconds <= LONGEST_RUN_S;
}

int main(int argc, char **argv)
{
    settings.seed = base_random() % 1000000;
    if (!parse(argc, argv)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    if (settings.namespaces && !network_can_make_namespaces()) {
        puts("Skipped: making network namespaces needs root.");
        return EXIT_SKIPPED;
    }
    setlinebuf(stdout);
    printf("Seed %" PRIu64 ", %s.\n", settings.seed,
           settings.namespaces ? "across network namespaces" : "on loopback");
    TCase *tests;
    Suite *suite = support_suite("torture", &tests);
    tcase_set_timeout(tests, 0);
    tcase_add_test(tests, no_read_breaks_a_promise_and_the_hit_ratio_recovers);
    return support_run(suite);
}
