#include "host/relay.h"

#include <unistd.h>

#include "base/clock.h"
#include "host/host.h"
#include "host/lock.h"

/* The office is one word: its end in real time, whether its holder is able, and the holder. */
enum {
    ABLE = 1 << HOST_MEMBER_BITS,
    END_SHIFT = HOST_MEMBER_BITS + 1
};

/* So is the cursor: the sequence, and where in a small ring its epoch is kept. */
enum {
    SEQUENCE_SHIFT = 8
};

static uint32_t holder_of(uint64_t office)
{
    return office & (ABLE - 1);
}

static bool is_held(const struct host *host, uint64_t office)
{
    return office >> END_SHIFT > base_real_ms() && host_member_is_alive(host, holder_of(office));
}

bool host_hold_office(struct host *host, bool able, uint64_t term_ms)
{
    uint64_t office = host->control->relay;
    if (holder_of(office) != host->member && is_held(host, office) && (!able || office & ABLE))
        return false;
    uint64_t mine = (base_real_ms() + term_ms) << END_SHIFT | (able ? ABLE : 0) | host->member;
    return office == mine || atomic_compare_exchange_strong(&host->control->relay, &office, mine);
}

void host_resign_office(struct host *host)
{
    uint64_t office = host->control->relay;
    if (holder_of(office) == host->member &&
        atomic_compare_exchange_strong(&host->control->relay, &office, 0))
        host_ring_bell(host);
}

bool host_has_relay(const struct host *host)
{
    return is_held(host, host->control->relay);
}

void host_relay_will_sleep(struct host *host)
{
    host->control->relay_asleep = true;
}

void host_wake_relay(struct host *host)
{
    _Atomic bool *asleep = &host->control->relay_asleep;
    if (*asleep && atomic_exchange(asleep, false) && write(host->wake_fds[1], "", 1) != 1)
        *asleep = true;
}

void host_drain_wakes(struct host *host)
{
    char wakes[256];
    while (read(host->wake_fds[0], wakes, sizeof wakes) == sizeof wakes)
        ;
}

static struct host_cursor unpack(const struct host_control *control, uint64_t word)
{
    return (struct host_cursor){control->epochs[word % HOST_EPOCHS], word >> SEQUENCE_SHIFT};
}

struct host_cursor host_get_cursor(const struct host *host)
{
    return unpack(host->control, host->control->cursor);
}

void host_move_cursor(struct host *host, struct host_cursor from, struct host_cursor to)
{
    struct host_control *control = host->control;
    uint64_t word = control->cursor;
    struct host_cursor now = unpack(control, word);
    if (now.epoch != from.epoch || now.sequence != from.sequence)
        return;
    uint64_t place = word % HOST_EPOCHS;
    if (to.epoch != from.epoch) {
        place = ++control->epoch_count % HOST_EPOCHS;
        control->epochs[place] = to.epoch;
    }
    atomic_compare_exchange_strong(&control->cursor, &word, to.sequence << SEQUENCE_SHIFT | place);
}
