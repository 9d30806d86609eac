/* Who on the host is loading what. A claim lets other processes wait for a load instead of
 * repeating it, and a cache's permits cap its loads. Both only spare the origin: no value is right
 * because of them. */
#pragma once

#include "base/ticket.h"
#include "host/control.h"

enum host_outcome {
    HOST_LOADING,
    HOST_LOOK_AGAIN, /* the result is in L2, or was overtaken, or the loader is gone */
    HOST_NOT_FOUND,
    HOST_FAILED,
    HOST_NOT_CARRIED /* L2 could not take the result */
};

/* A claim, as its maker or a waiter last saw it. */
struct host_claim_view {
    struct host_claim *claim; /* NULL if there was no room for one */
    uint32_t state, member;
    uint64_t deadline_ms;
    struct base_ticket ticket;
};

/* True if the caller is to load. False if another process is loading the key with a ticket that
 * `may_join` accepts. */
bool host_claim(struct host *host, uint64_t id, const struct base_ticket *ticket,
                uint64_t timeout_ms, bool (*may_join)(void *arg, const struct base_ticket *ticket),
                void *arg, struct host_claim_view *view);
void host_release_claim(const struct host_claim_view *view, enum host_outcome outcome);

/* How long a process that is still there has been known to keep others from making claims. */
uint64_t host_claims_blocked_ms(struct host *host);

/* HOST_LOADING if the real time `deadline_ms` comes first. */
enum host_outcome host_await_claim(struct host *host, const struct host_claim_view *view,
                                   uint64_t deadline_ms);

/* One of the cache's first `limit` permits, or NULL. Threads with different `hint`s seldom touch
 * the same cache line. With `reclaim`, it takes one from a dead or stalled member if need be. */
_Atomic uint32_t *host_take_permit(struct host *host, unsigned cache, unsigned limit, unsigned hint,
                                   bool reclaim);
void host_return_permit(const struct host *host, _Atomic uint32_t *permit);
