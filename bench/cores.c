/* The time for a cache line to go from one core to another and back. A hypervisor that moves its
 * virtual CPUs changes it severalfold, and every two-thread figure with it. */
#include <pthread.h>

#include "base/util.h"
#include "bench/player.h"

enum {
    TRIPS = 200,
    SAMPLES = 50
};

static _Alignas(BASE_CACHE_LINE) _Atomic enum {
    SERVED,
    RETURNED,
    OVER
} ball;

static void *return_balls(void *arg)
{
    player_pin(1);
    for (int seen; (seen = atomic_load_explicit(&ball, memory_order_relaxed)) != OVER;)
        if (seen == SERVED)
            atomic_store_explicit(&ball, RETURNED, memory_order_relaxed);
    return arg;
}

static void rally(void)
{
    pthread_t partner;
    ball = RETURNED;
    player_require(pthread_create(&partner, NULL, return_balls, NULL) == 0);
    player_pin(0);
    double samples[SAMPLES];
    size_t count = 0;
    do {
        uint64_t start_ns = player_now_ns();
        for (int trip = 0; trip < TRIPS; trip++) {
            atomic_store_explicit(&ball, SERVED, memory_order_relaxed);
            while (atomic_load_explicit(&ball, memory_order_relaxed) != RETURNED)
                ;
        }
        samples[count++] = (double)(player_now_ns() - start_ns) / TRIPS;
    } while (count < SAMPLES && player_has_time());
    ball = OVER;
    pthread_join(partner, NULL);
    player_figure("ns", player_quantile(samples, count, 0.5));
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    player_offer("two", rally);
    return player_serve();
}
