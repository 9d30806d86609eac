/* Claims are made under a gate and released without it. A claim's state word holds a count of the
 * slot's uses, so that a replaced loader or a late waiter can tell that it is no longer theirs. */
#include "host/loads.h"

#include "base/clock.h"
#include "base/futex.h"
#include "host/host.h"

enum {
    PATIENCE_MS = 100,
    LIVENESS_POLL_MS = 10
};
enum {
    OUTCOME = 7,
    IN_USE = 8,
    AWAITED = 16,
    NEXT_USE = 32
};

static bool same_use(uint32_t state, uint32_t other)
{
    return state / NEXT_USE == other / NEXT_USE;
}

static void look_at(struct host_claim *claim, uint32_t state, struct host_claim_view *view)
{
    *view = (struct host_claim_view){claim,
                                     state,
                                     claim->member,
                                     claim->deadline_ms,
                                     {claim->position, claim->generation, claim->began_ms}};
}

bool host_claim(struct host *host, uint64_t id, const struct base_ticket *ticket,
                uint64_t timeout_ms, bool (*may_join)(void *arg, const struct base_ticket *ticket),
                void *arg, struct host_claim_view *view)
{
    struct host_control *control = host->control;
    view->claim = NULL;
    if (base_gate_enter(&control->claims_gate, PATIENCE_MS) == BASE_GATE_BLOCKED)
        return true;

    uint64_t now_ms = base_real_ms();
    struct host_claim *bucket = control->claims[(id >> 1) % HOST_CLAIM_BUCKETS], *vacant = NULL;
    for (struct host_claim *claim = bucket; claim < bucket + HOST_CLAIM_WAYS; claim++) {
        uint32_t state = claim->state;
        bool live = state & IN_USE && claim->deadline_ms > now_ms;
        if (live && claim->id == id) {
            look_at(claim, state, view);
            live = host_member_is_alive(host, claim->member);
            if (live && may_join(arg, &view->ticket)) {
                base_gate_leave(&control->claims_gate);
                return false;
            }
        }
        /* The one released longest ago, whose waiters have had time to read its outcome. */
        if (!live && (!vacant || claim->deadline_ms < vacant->deadline_ms))
            vacant = claim;
    }

    view->claim = NULL;
    if (vacant) {
        uint32_t state = (vacant->state / NEXT_USE + 1) * NEXT_USE;
        vacant->state = state | HOST_LOOK_AGAIN;
        vacant->id = id;
        vacant->position = ticket->position;
        vacant->generation = ticket->generation;
        vacant->began_ms = ticket->began_ms;
        vacant->deadline_ms = base_after(now_ms, timeout_ms);
        vacant->member = host->member;
        vacant->state = state | IN_USE;
        look_at(vacant, state, view);
    }
    base_gate_leave(&control->claims_gate);
    return true;
}

uint64_t host_claims_blocked_ms(struct host *host)
{
    struct base_gate *gate = &host->control->claims_gate;
    if (base_gate_stuck_ms(gate) && base_gate_enter(gate, 0) != BASE_GATE_BLOCKED)
        base_gate_leave(gate);
    return base_gate_stuck_ms(gate);
}

void host_release_claim(const struct host_claim_view *view, enum host_outcome outcome)
{
    if (!view->claim)
        return;
    _Atomic uint32_t *word = &view->claim->state;
    uint32_t state = *word;
    while (same_use(state, view->state) &&
           !atomic_compare_exchange_weak(word, &state, view->state | outcome))
        ;
    if (state & AWAITED)
        base_futex_wake(word);
}

enum host_outcome host_await_claim(struct host *host, const struct host_claim_view *view,
                                   uint64_t deadline_ms)
{
    _Atomic uint32_t *word = &view->claim->state;
    for (;;) {
        uint32_t state = *word;
        if (!same_use(state, view->state))
            return HOST_LOOK_AGAIN;
        if (!(state & IN_USE))
            return state & OUTCOME;
        uint64_t now_ms = base_real_ms();
        if (now_ms >= view->deadline_ms || host->control->retired ||
            !host_member_is_alive(host, view->member))
            return HOST_LOOK_AGAIN;
        if (now_ms >= deadline_ms)
            return HOST_LOADING;
        if (atomic_compare_exchange_strong(word, &state, state | AWAITED))
            base_futex_wait(word, state | AWAITED,
                            base_min(LIVENESS_POLL_MS, deadline_ms - now_ms));
    }
}

_Atomic uint32_t *host_take_permit(struct host *host, unsigned cache, unsigned limit, unsigned hint,
                                   bool reclaim)
{
    _Atomic uint32_t *permits = host->control->caches[cache].permits;
    unsigned index = (uint16_t)(hint * 40503) * limit >> 16; /* the golden ratio spreads them */
    uint32_t working = host->member; /* the last member found to be running */
    for (unsigned tried = 0; tried < limit; tried++, index = index + 1 < limit ? index + 1 : 0) {
        uint32_t holder = atomic_load_explicit(&permits[index], memory_order_relaxed);
        if (holder && (!reclaim || holder == working))
            continue;
        if (holder && !host_member_is_stalled(host, holder) && host_member_is_alive(host, holder))
            working = holder;
        else if (atomic_compare_exchange_strong(&permits[index], &holder, host->member))
            return &permits[index];
    }
    return NULL;
}

void host_return_permit(const struct host *host, _Atomic uint32_t *permit)
{
    /* If it is reclaimed between these two, the cap is one too high for the length of one load. */
    if (atomic_load_explicit(permit, memory_order_relaxed) == host->member)
        atomic_store_explicit(permit, 0, memory_order_release);
}
