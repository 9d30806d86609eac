/* A stand-in for a host, which follows a broker and checks what its link hands it. */
#pragma once

#include "bus/bus.h"
#include "tests/support/broker.h"

struct rig_host {
    struct base_bus_config config;
    struct bus *bus;
    struct bus_link *link;

    struct bus_position cursor;
    bool stuck; /* it does not move its cursor */
    uint64_t applied, apply_calls, losses, syncs, synced_ms;
    uint64_t notes[BUS_NOTE_REACHABLE + 1];
    struct base_buffer last; /* "KIND HOST NAME BODY" of the last message */

    const struct bus_message *outbox; /* or NULL */
    uint64_t deliveries;
};

/* Without a link; enough to send. */
void rig_connect(struct rig_host *host, const char *endpoint, const char *name,
                 uint64_t staleness_ms);
void rig_follow(struct rig_host *host, uint64_t id);

/* Both, and then it steps until it is in sync. */
void rig_join(struct rig_host *host, const char *endpoint, const char *name, uint64_t id,
              uint64_t staleness_ms);
void rig_close(struct rig_host *host, bool leave);

void rig_step(struct rig_host *host);

#define step_until(host, condition)                                                                \
    for (uint64_t end_ms_ = base_real_ms() + 20000; !(condition); rig_step(host))                  \
    ck_assert_msg(base_real_ms() < end_ms_, "never true: %s", #condition)

/* Sends that many events, each of at least that size, and returns the last one's position. */
struct bus_position rig_publish(struct rig_host *host, size_t count, size_t size);
