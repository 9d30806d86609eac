/* One counter, the origin's version, orders everything. A change takes the next version before its
 * call begins, which is the write to the origin that it announces. A loaded value is last known
 * current at the version that its load read; a put's value at the version when the put returned,
 * so that changes which overlap a put may fall on either side of it. A value is *old* for a change
 * that covers it if it was last current before that change's version.
 *
 * No read may return a value that is old for a change which, before the read began,
 *
 *   1. returned on the reader's host;
 *   2. was acknowledged before that host last renewed its lease;
 *   3. was acknowledged more than max_staleness ago, unless the value is marked stale;
 *   4. was confirmed while that host held a lease, which is what shows it could reach the broker.
 *
 * Each fact is written down after it becomes true, by the thread that saw it. So a thread that is
 * stopped or killed only delays or withholds a demand, and never makes a false one. */
#include "tests/torture/judge.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "tests/torture/origin.h"

enum {
    CHANGES_SHOWN = 12
};

#define STILL_RUNNING UINT64_MAX

static struct change *change_at(uint64_t version)
{
    return &world->changes[version % CHANGES_KEPT];
}

static bool covers(const struct change *change, unsigned cache, unsigned key)
{
    return change->cache == cache && (change->subject == key || change->subject == tag_of(key) ||
                                      change->subject == EVERYTHING);
}

static struct ledger *ledger_of(const struct change *change)
{
    return &world->ledgers[change->cache][change->subject][change->kind == EXPIRY ? SOFT : HARD];
}

/* ---- Changes ---- */

uint64_t judge_begin(unsigned count)
{
    uint64_t first = atomic_fetch_add(&world->version, count) + 1;
    own_post->first_open = first;
    own_post->last_open = first + count - 1;
    tally(CHANGES, count);
    return first;
}

void judge_describe(uint64_t version, enum change_kind kind, unsigned cache, unsigned subject)
{
    struct change *change = change_at(version);
    change->version = version;
    change->last_current = STILL_RUNNING;
    change->superseded = false;
    change->kind = kind;
    change->host = own_host;
    change->cache = cache;
    change->subject = subject;
    change->pid = getpid();
    change->began_ms = world_ms();
    change->returned_ms = 0;
}

void judge_returned(void)
{
    uint64_t first = own_post->first_open, last = own_post->last_open, now = ++world->version;
    for (uint64_t version = first; version <= last; version++) {
        struct change *change = change_at(version);
        if (change->version != version) /* this thread was stopped for very long */
            continue;
        change->returned_ms = world_ms();
        for (uint64_t later = version + 1; later <= last; later++)
            if (covers(change_at(later), change->cache, change->subject))
                change->superseded = true;
        change->last_current = now;
        base_raise(&ledger_of(change)->floor[own_host], version);
        if (change->kind != EVENT && !cache_plans[change->cache].local)
            base_raise(&ledger_of(change)->outgoing[own_host], version);
    }
}

bool judge_is_changing(const struct place *place)
{
    for (const struct post *post = place->posts; post < place->posts + THREADS; post++) {
        const struct change *change = change_at(post->last_open);
        if (change->last_current == STILL_RUNNING && change->kind != EVENT)
            return true;
    }
    return false;
}

void judge_bury(struct place *place)
{
    for (struct post *post = place->posts; post < place->posts + THREADS; post++)
        for (uint64_t version = post->first_open; version <= post->last_open; version++)
            if (change_at(version)->version == version &&
                change_at(version)->last_current == STILL_RUNNING)
                change_at(version)->last_current = world->version;
}

static void record_ack(struct ledger *ledger, uint64_t version)
{
    if (version <= ledger->newest_ack)
        return;
    ledger->acks[ledger->ack_count++ % ACKS_KEPT] = version << 32 | (world_ms() + 1);
    base_raise(&ledger->newest_ack, version);
}

void judge_acknowledged(void)
{
    uint64_t version = own_post->last_open;
    const struct change *event = change_at(version);
    if (event->version != version)
        return;
    record_ack(ledger_of(event), version);
    if (own_host != OUTSIDE)
        base_raise(&ledger_of(event)->outgoing[own_host], version);
    tally(ACKS, 1);
}

void judge_list_debt(struct debt *debt)
{
    for (unsigned cache = 0; cache < CACHES; cache++)
        for (unsigned subject = 0; subject < SUBJECTS; subject++)
            for (unsigned force = 0; force < FORCES; force++)
                debt->versions[cache][subject][force] =
                    world->ledgers[cache][subject][force].outgoing[own_host];
}

/* A process that is still there cannot have given up the lease that it saw. */
static bool holds_lease(unsigned host, uint32_t at_ms)
{
    for (unsigned i = 0; i < PROCESSES; i++) {
        const struct place *place = &world->hosts[host].places[i];
        if (place->synced_ms + STALENESS_MS > at_ms && !place->ending)
            return true;
    }
    return false;
}

void judge_confirmed(const struct debt *debt)
{
    uint32_t now_ms = world_ms() + 1;
    bool bound[HOSTS];
    for (unsigned host = 0; host < HOSTS; host++)
        bound[host] = holds_lease(host, now_ms);
    for (unsigned cache = 0; cache < CACHES; cache++)
        for (unsigned subject = 0; subject < SUBJECTS; subject++)
            for (unsigned force = 0; force < FORCES; force++) {
                struct ledger *ledger = &world->ledgers[cache][subject][force];
                uint64_t version = debt->versions[cache][subject][force];
                record_ack(ledger, version);
                for (unsigned host = 0; host < HOSTS; host++)
                    if (bound[host])
                        base_raise(&ledger->floor[host], version);
            }
    tally(CONFIRMATIONS, 1);
}

void judge_event_confirmed(void)
{
    const struct change *event = change_at(own_post->last_open);
    struct debt debt = {0};
    debt.versions[event->cache][event->subject][HARD] = own_post->last_open;
    judge_confirmed(&debt);
}

/* ---- Telling of a violation ---- */

static void describe_change(struct base_buffer *text, const struct change *change)
{
    static const char *const kinds[] = {"invalidation", "soft expiry", "put", "event"};
    base_buffer_printf(text, "\n    version %" PRIu64 ": %s of %s by process %d ", change->version,
                       kinds[change->kind],
                       change->subject == EVERYTHING ? "everything"
                                                     : (char *)subject_names[change->subject].data,
                       change->pid);
    base_buffer_printf(text, change->host == OUTSIDE ? "outside" : "on host %u", change->host);
    base_buffer_printf(text, ", began at %u ms", change->began_ms);
    if (change->returned_ms)
        base_buffer_printf(text, ", returned at %u ms", change->returned_ms);
}

static _Noreturn void condemn(const struct reading *reading, const tierce_value *value,
                              const struct stamp *stamp, int promise, uint64_t version,
                              uint32_t acknowledged_ms)
{
    static const char *const tiers[] = {"no tier", "L1", "L2", "the origin"};
    struct base_buffer text = {0};
    base_buffer_printf(&text,
                       "promise %d is broken on host %u\n"
                       "  %s of %s in \"%s\" began at %u ms; the lease was renewed at %u ms\n"
                       "  it gave, from %s, as %s and %" PRIu64 " ms old, ",
                       promise, own_host, reading->call, (char *)subject_names[reading->key].data,
                       cache_plans[reading->cache].name, reading->start.ms,
                       reading->start.synced_ms, tiers[value->tier],
                       value->stale ? "stale" : "fresh", value->age_ms);
    if (stamp->size)
        base_buffer_printf(&text, "version %u, %s by process %d at %u ms", stamp->version,
                           stamp->put ? "put" : "loaded", stamp->pid, stamp->made_ms);
    else
        base_buffer_printf(&text, "a \"not found\" last said at version %u", stamp->version);
    base_buffer_printf(&text, "\n  which is old for version %" PRIu64, version);
    if (acknowledged_ms)
        base_buffer_printf(&text, ", acknowledged by %u ms", acknowledged_ms);
    base_buffer_printf(&text, "\n  the changes that cover the key, from the value on:");
    unsigned shown = 0;
    for (uint64_t at = stamp->version; at <= world->version; at++) {
        const struct change *change = change_at(at);
        if (change->version == at && covers(change, reading->cache, reading->key) &&
            (shown++ < CHANGES_SHOWN || at == version))
            describe_change(&text, change);
    }
    world_fail("%s", text.data);
}

/* ---- Reads ---- */

struct moment judge_moment(void)
{
    return (struct moment){world->version, world_ms(), world->hosts[own_host].synced_ms};
}

struct reading judge_expect(const char *call, unsigned cache, unsigned key, struct moment start)
{
    struct reading reading = {call, cache, key, .start = start};
    for (unsigned force = 0; force < FORCES; force++)
        reading.floors[force] =
            base_max(base_max(world->ledgers[cache][key][force].floor[own_host],
                              world->ledgers[cache][tag_of(key)][force].floor[own_host]),
                     world->ledgers[cache][EVERYTHING][force].floor[own_host]);
    return reading;
}

static uint64_t last_current(const struct reading *reading, const struct stamp *stamp)
{
    if (!stamp->put)
        return stamp->version;
    const struct change *put = change_at(stamp->version);
    uint64_t version = put->last_current;
    bool superseded = put->superseded;
    if (put->version != stamp->version) /* forgotten, but it ended before its record was reused */
        return put->version;
    return superseded && reading->start.version > version ? stamp->version : version;
}

static void judge_against_acks(const struct reading *reading, const tierce_value *value,
                               const struct stamp *stamp, uint64_t current, enum force force)
{
    bool lagging = false;
    const unsigned subjects[] = {reading->key, tag_of(reading->key), EVERYTHING};
    for (size_t i = 0; i < BASE_COUNT(subjects); i++) {
        const struct ledger *ledger = &world->ledgers[reading->cache][subjects[i]][force];
        if (ledger->newest_ack <= current)
            continue;
        lagging = true;
        for (unsigned j = 0; j < ACKS_KEPT; j++) {
            uint64_t ack = ledger->acks[j], version = ack >> 32;
            uint32_t ack_ms = (uint32_t)ack;
            if (version > current && ack_ms <= reading->start.synced_ms)
                condemn(reading, value, stamp, 2, version, ack_ms);
            if (version > current && !value->stale && ack_ms + STALENESS_MS <= reading->start.ms)
                condemn(reading, value, stamp, 3, version, ack_ms);
        }
    }
    if (lagging && force == HARD)
        tally(LAGGING_READS, 1);
}

void judge_read(const struct reading *reading, tierce_status status, const tierce_value *value)
{
    const struct cache_plan *plan = &cache_plans[reading->cache];
    const char *key = subject_names[reading->key].data;
    struct stamp stamp = {0};
    tally(READS, 1);
    if (status == TIERCE_ORIGIN_FAILED || status == TIERCE_TIMEOUT) {
        tally(FAILED_READS, 1);
        return;
    }
    if (status == TIERCE_NOT_FOUND && reading->peeks)
        return;
    if (status == TIERCE_NOT_FOUND)
        stamp.version = (uint32_t)world->absent[own_host][reading->cache][reading->key];
    else if (status != TIERCE_OK)
        world_fail("%s of %s in \"%s\": %s", reading->call, key, plan->name, tierce_last_error());
    else if (!origin_read_stamp(reading->cache, reading->key, value->data, value->size, &stamp))
        world_fail("%s of %s in \"%s\" gave %zu bytes, from tier %d, that are not its value",
                   reading->call, key, plan->name, value->size, value->tier);

    if (value->tier == TIERCE_TIER_L1 || value->tier == TIERCE_TIER_L2)
        tally(value->tier == TIERCE_TIER_L1 ? L1_HITS : L2_HITS, 1);
    uint64_t current = last_current(reading, &stamp);
    for (enum force force = HARD; force <= (value->stale ? HARD : SOFT); force++) {
        uint64_t floor = reading->floors[force];
        if (current < floor)
            condemn(reading, value, &stamp, change_at(floor)->host == own_host ? 1 : 4, floor, 0);
        judge_against_acks(reading, value, &stamp, current, force);
    }
}
