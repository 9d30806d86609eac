/* Joining and leaving a host, and knowing who else is in it. */
#pragma once

#include "base/log.h"
#include "host/control.h"

struct host_terms {
    const char *directory; /* kept; NULL for a host of this process alone */
    uint64_t l2_max_bytes, l2_shared_bytes;
    const char *broker; /* or NULL */
};

enum host_arrival {
    HOST_JOINED,  /* others are there */
    HOST_CREATED, /* alone, in a new control file */
    HOST_RESUMED  /* alone, in the one that earlier processes left */
};

/* A process that arrives alone keeps others waiting until host_admit_others. TIERCE_UNAVAILABLE
 * means that there is no room for a control file, so that no process is caching there. */
tierce_status host_open(struct host *host, const struct host_terms *terms,
                        const struct base_log *log, enum host_arrival *arrival);
void host_admit_others(struct host *host);

/* Stops counting as a member. True for the last one, which keeps others out until host_close. */
bool host_depart(struct host *host);

/* Lets go of the locks and descriptors. The memory stays readable until host_unmap. */
void host_close(struct host *host);
void host_unmap(struct host *host);

/* In a forked child: closes its copies of the descriptors, leaving the parent's locks alone. */
void host_abandon(struct host *host);

/* Gives back a retired file's space, leaving zeros for any thread that still looks. */
void host_blank(struct host *host);

/* Sends every process of the host to a new control file and a new L2. True for the first call. */
bool host_retire(struct host *host);

/* Whether the directory no longer holds this control file. */
bool host_is_displaced(const struct host *host);

/* A member is stalled once it has gone some seconds without a heartbeat, as a stopped one does. */
void host_heartbeat(struct host *host);
bool host_member_is_alive(const struct host *host, uint32_t member);
bool host_member_is_stalled(const struct host *host, uint32_t member);

/* Sleeps until the bell no longer reads `heard`, or for `timeout_ms`. */
void host_doze(struct host *host, uint32_t heard, uint64_t timeout_ms);
void host_ring_bell(struct host *host);

/* Makes every process look at the journal and the generations before its next hit. */
static inline void host_pulse(struct host *host)
{
    atomic_fetch_add(&host->control->pulse, 1);
}
