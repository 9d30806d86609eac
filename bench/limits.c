/* Tierce at its edges: a very large L1, an L2 at its size limit, and nothing to do.
 *
 *   config=FILE entries=N broker_pid=PID */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "base/util.h"
#include "bench/client.h"

enum {
    HOT_KEYS = 1000,
    BATCH = 32,
    MAX_PUTS = 1 << 20
};

static const uint64_t SECOND_NS = 1000000000;
static struct client client;
static size_t entries;

static size_t entries_held(void)
{
    tierce_stats stats;
    client_ok(tierce_get_stats(client.cache, &stats));
    return stats.entries;
}

/* ---- The longest get, on a second thread, while the main one disturbs the cache ---- */

static _Atomic bool watching;

/* One thread's, looked at after each batch of calls. A delay is the cache's own if the thread
 * slept, as it does in any long wait for a lock, or if it ran all the while with no page fault. */
struct delays {
    uint64_t longest_ns, longest_own_ns, longest_in_batch_ns, cpu_ns;
    size_t calls, slow, slow_own; /* batches with a call of over a millisecond */
    struct rusage usage;
};

static void end_batch(struct delays *delays)
{
    struct delays before = *delays;
    struct timespec cpu;
    player_require(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu) == 0 &&
                   getrusage(RUSAGE_THREAD, &delays->usage) == 0);
    delays->cpu_ns = (uint64_t)cpu.tv_sec * SECOND_NS + (uint64_t)cpu.tv_nsec;

    uint64_t longest_ns = delays->longest_in_batch_ns, own_ns = 0;
    if (delays->usage.ru_nvcsw != before.usage.ru_nvcsw)
        own_ns = longest_ns;
    else if (delays->usage.ru_minflt == before.usage.ru_minflt)
        own_ns = base_min(longest_ns, delays->cpu_ns - before.cpu_ns);
    delays->longest_in_batch_ns = 0;
    delays->longest_ns = base_max(delays->longest_ns, longest_ns);
    delays->longest_own_ns = base_max(delays->longest_own_ns, own_ns);
    delays->slow += longest_ns > 1000000;
    delays->slow_own += own_ns > 1000000;
}

static void note(struct delays *delays, uint64_t start_ns)
{
    delays->longest_in_batch_ns = base_max(delays->longest_in_batch_ns, player_now_ns() - start_ns);
    if (delays->calls++ % BATCH == 0)
        end_batch(delays);
}

static void report(const char *who, struct delays *delays)
{
    player_require(delays->longest_ns > 0);
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {{"longest", delays->longest_ns},
                   {"longest_own", delays->longest_own_ns},
                   {"slow", delays->slow},
                   {"slow_own", delays->slow_own}};
    for (size_t i = 0; i < BASE_COUNT(figures); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%s", who, figures[i].name);
        player_figure(name, (double)figures[i].value);
    }
}

static void *watch(void *delays)
{
    struct client reader = {client.handle, client.cache};
    for (size_t i = 0; watching; i++) {
        uint64_t start_ns = player_now_ns();
        client_get(&reader, entries + i % HOT_KEYS);
        note(delays, start_ns);
    }
    end_batch(delays);
    tierce_value_free(&reader.value);
    return NULL;
}

static void watch_during(void (*disturb)(void))
{
    struct delays delays = {0};
    pthread_t thread;
    watching = true;
    player_require(pthread_create(&thread, NULL, watch, &delays) == 0);
    disturb();
    watching = false;
    pthread_join(thread, NULL);
    report("reader", &delays);
}

static void rest(void)
{
    player_sleep_until(player_now_ns() + 2 * SECOND_NS);
}

/* What the machine alone does to a get. */
static void time_quiet(void)
{
    watch_during(rest);
}

/* And what the kernel does to it, as it finds as much new memory as the cache will take. */
static void touch_memory(void)
{
    size_t size = entries * (WORKLOAD_KEY_SIZE + WORKLOAD_VALUE_SIZE + 40);
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    player_require(memory != MAP_FAILED);
    madvise(memory, size, MADV_HUGEPAGE);
    struct delays delays = {0};
    for (size_t at = 0; at < size; at += 4096) {
        uint64_t start_ns = player_now_ns();
        memory[at] = 1;
        note(&delays, start_ns);
    }
    end_batch(&delays);
    report("main", &delays);
    munmap(memory, size);
}

static void time_touching(void)
{
    watch_during(touch_memory);
}

static uint64_t fill_ns;

static void grow(void)
{
    struct delays delays = {0};
    double empty_bytes = player_resident_bytes();
    uint64_t first_ns = player_now_ns();
    for (size_t id = 0; id < entries; id++) {
        uint64_t start_ns = player_now_ns();
        client_get(&client, id);
        note(&delays, start_ns);
    }
    end_batch(&delays);
    fill_ns = player_now_ns() - first_ns;
    player_require(entries_held() >= entries);
    report("main", &delays);
    player_figure("overhead", (player_resident_bytes() - empty_bytes) / (double)entries -
                                  WORKLOAD_KEY_SIZE - WORKLOAD_VALUE_SIZE);
}

static void time_growth(void)
{
    watch_during(grow);
}

/* Waits from two to five seconds, and reports the share of the entries that went meanwhile. */
static void await_reclamation(void)
{
    uint64_t deadline_ns = player_now_ns() + 5 * SECOND_NS;
    rest();
    while (entries_held() > HOT_KEYS && player_now_ns() < deadline_ns)
        player_sleep_until(player_now_ns() + SECOND_NS / 20);
    player_figure("reclaimed", 1 - (double)entries_held() / (double)(entries + HOT_KEYS));
}

static void clear(void)
{
    client_ok(tierce_clear(client.cache));
    await_reclamation();
}

static void time_clear(void)
{
    client_fill(&client, 0, entries);
    watch_during(clear);
}

/* Stores entries that all expire at one moment, soon after the last is stored. */
static void time_sweep(void)
{
    uint64_t expiry_ns = player_now_ns() + base_max(fill_ns + fill_ns / 4, SECOND_NS);
    for (size_t id = 0; id < entries; id++) {
        struct client_key key = client_key(id);
        uint32_t value[WORKLOAD_VALUE_SIZE / 4] = {(uint32_t)id};
        uint64_t left_ns = expiry_ns - base_min(player_now_ns(), expiry_ns);
        client_ok(tierce_put(client.cache, &key, sizeof key, value, sizeof value,
                             &(tierce_put_options){.ttl_ms = 1 + left_ns / 1000000}));
    }
    player_sleep_until(expiry_ns);
    watch_during(await_reclamation);
}

/* ---- Churn: puts of new keys, with values of 100 bytes to 50 KB ---- */

static size_t next_id;

static size_t put_next(void)
{
    static char value[WORKLOAD_VALUE_SIZE << 9];
    struct client_key key = client_key(next_id);
    size_t size = (size_t)WORKLOAD_VALUE_SIZE << next_id++ % 10;
    client_ok(tierce_put(client.cache, &key, sizeof key, value, size, NULL));
    return size;
}

static void time_churn(void)
{
    static double samples[MAX_PUTS];
    while (next_id < entries)
        put_next();
    size_t count = 0;
    uint64_t first_ns = player_now_ns(), now_ns = first_ns;
    do {
        uint64_t start_ns = now_ns;
        put_next();
        now_ns = player_now_ns();
        samples[count++] = (double)(now_ns - start_ns);
    } while (count < MAX_PUTS && now_ns - first_ns < player_round_ns());
    player_figure("ns", (double)(now_ns - first_ns) / (double)count);
    player_figure("p99", player_quantile(samples, count, 0.99));

    size_t kept = 0;
    for (size_t id = next_id - HOT_KEYS; id < next_id; id++) {
        struct client_key key = client_key(id);
        kept += tierce_get(client.cache, &key, sizeof key, &client.value) == TIERCE_OK;
    }
    player_figure("kept", (double)kept / HOT_KEYS);
}

static void time_idleness(void)
{
    pid_t broker = (pid_t)player_number("broker_pid");
    client_fill(&client, 0, entries);
    rest();
    uint64_t start_ns = player_now_ns(), own_ns = player_cpu_ns(0);
    uint64_t broker_ns = player_cpu_ns(broker);
    rest();
    double elapsed_ns = (double)(player_now_ns() - start_ns);
    player_figure("cpu", (double)(player_cpu_ns(0) - own_ns) / elapsed_ns);
    player_figure("broker_cpu", (double)(player_cpu_ns(broker) - broker_ns) / elapsed_ns);
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    entries = player_number("entries");
    client = client_open("config");
    player_offer("quiet", time_quiet);
    player_offer("touch", time_touching);
    player_offer("grow", time_growth);
    player_offer("clear", time_clear);
    player_offer("sweep", time_sweep);
    player_offer("churn", time_churn);
    player_offer("idle", time_idleness);
    return player_serve();
}
