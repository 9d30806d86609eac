/* Promises 2, 3 and 4 for one host and one event, which invalidates a value that the host holds.
 * Any message may be late or lost, the broker may restart, and each of the host's two relays may
 * stall anywhere. To keep the search small, a run has one of two further kinds of trouble: either
 * the feed has gaps and the log may be lost, or relays close and the host leaves and comes back.
 *
 * Applying the event is one step here; journal.pml shows that it then holds on the host. Time is
 * three ticks, and a lease is one. Left out: the outbox, a relay that the broker forgets after long
 * silence, the older pong that a relay keeps in a long replay, and leases of different lengths.
 *
 * Each of these flags removes a safeguard, and must break a promise:
 *   -DNO_LEASE            an entry is fresh only for a lease after its load or the last sync
 *   -DSTAMP_ON_RECEIPT    a pong vouches for the time at which its ping was sent
 *   -DVOUCH_WHEN_BEHIND   and only once the cursor has reached the broker's newest
 *   -DSYNC_READ_LAST      a get reads the sync time before it looks at the journal
 *   -DNO_GAP_CHECK        a feed that does not join the cursor is left for a replay
 *   -DCURSOR_FIRST        a relay applies events before it moves the cursor
 *   -DNO_EPOCH_CHECK      a cursor from a lost log is not taken for one of the new log
 *   -DNO_FLUSH            a host that cannot know what it missed drops everything
 *   -DNO_LAPSE_WAIT       a confirmation waits out the lease of a silent host
 *   -DNO_STORED_LEASE     leases outlive a restart of the broker
 *   -DRETIRE_ENDS_LEASE   a relay that closes leaves the host its lease
 *   -DNO_FAREWELL_ORDER   a late message cannot end the lease of a relay that closed after it
 *   -DNO_FIRST_SYNC       a host that comes back waits for a sync
 */

#define LEASE 1
#define LAST_TICK 2
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* A position is an epoch and a sequence in one byte. Zero is none. */
#define EPOCH 4
#define same_epoch(a, b) ((a) / EPOCH == (b) / EPOCH)
#define reached(a, b) (same_epoch(a, b) && (a) >= (b))

byte now;
bool relays_close;
bool forbidden; /* the get under way must not return the old value */

/* Once the old value is gone, nothing more can go wrong. */
#define undecided (!event || holds_old || forbidden)

/* The broker. `event` is the event's position; one other event may come after it. */
byte newest = EPOCH, event, acknowledged, reported;
bool other_sent, restarted, confirmed;
bool leased[2], retired[2];
bool cut_off; /* the host has not been heard since the log was lost */

/* The host. */
byte cursor = EPOCH, synced, born;
bool holds_old = true, present = true, serving = true;
bool running[2];
byte closed[2], closings; /* the order in which relays closed */

/* What is on its way. A ping carries `closings` in place of the host's clock. */
typedef line {
    byte ping_cursor, ping_closings;
    byte from, to, newest; /* of a pong or a feed; a feed has no `newest` */
    bool lost
};
line lines[2];
byte leave_closings;

inline drop(r) {
    lines[r].ping_cursor = 0; lines[r].ping_closings = 0;
    lines[r].from = 0; lines[r].to = 0; lines[r].newest = 0; lines[r].lost = false
}

/* ---- The broker: bus/broker/relays.c, bus/broker/confirm.c ---- */

#ifdef NO_EPOCH_CHECK
#define knows(position) (position % EPOCH <= newest % EPOCH)
#else
#define knows(position) same_epoch(position, newest)
#endif

#ifdef NO_FAREWELL_ORDER
#define is_over(r, as_of) retired[r]
#else
#define is_over(r, as_of) (retired[r] && closed[r] <= as_of)
#endif

#ifdef NO_LAPSE_WAIT
#define lapsed true
#else
#define lapsed (now >= acknowledged + LEASE)
#endif

/* After a lost log, the new log's start stands in for the event. */
#define target (same_epoch(event, newest) -> event : newest / EPOCH * EPOCH)

inline succeed(r, as_of) {
    leased[r] = leased[r] && !is_over(r, as_of)
}

inline take_ping(r) {
    leased[r] = true; cut_off = cut_off && !running[r];
    succeed(1 - r, lines[r].ping_closings);
    lines[r].from = lines[r].ping_cursor; lines[r].newest = newest;
    if
    :: knows(lines[r].from) ->
        reported = MAX(reported, lines[r].from);
        lines[r].to = newest / EPOCH * EPOCH + lines[r].from % EPOCH;
        lines[r].to = lines[r].to + (lines[r].to < newest) /* a replay is of one event */
    :: else -> lines[r].lost = true; lines[r].to = newest
    fi;
    lines[r].ping_cursor = 0; lines[r].ping_closings = 0;
    if
    :: !running[r] -> drop(r)
    :: else
    fi
}

inline take_retirement(r) {
    retired[r] = true;
#ifdef RETIRE_ENDS_LEASE
    leased[r] = false
#endif
}

#define is_quiet(r) (!lines[r].to && !lines[r].ping_cursor)
#define may_feed(r) (!relays_close && running[r] && leased[r] && is_quiet(r) && newest % EPOCH)

proctype broker() provided (undecided) {
end:
    do
    :: d_step { !event -> newest++; event = newest; acknowledged = now }
    :: d_step { !relays_close && event && !other_sent -> newest++; other_sent = true }
    :: d_step { may_feed(0) -> lines[0].from = newest - 1; lines[0].to = newest }
    :: d_step { may_feed(1) -> lines[1].from = newest - 1; lines[1].to = newest }
    :: d_step { lines[0].ping_cursor -> take_ping(0) }
    :: d_step { lines[1].ping_cursor -> take_ping(1) }
    :: d_step { closed[0] && !retired[0] && !lines[0].ping_cursor -> take_retirement(0) }
    :: d_step { closed[1] && !retired[1] && !lines[1].ping_cursor -> take_retirement(1) }
    :: d_step { leave_closings ->
            succeed(0, leave_closings); succeed(1, leave_closings); leave_closings = 0 }
    :: d_step { event && !confirmed && !cut_off &&
                (!(leased[0] || leased[1]) || reached(reported, target) || lapsed) ->
            confirmed = true }
    :: d_step { !restarted -> restarted = true; reported = 0;
#ifdef NO_STORED_LEASE
            leased[0] = false; leased[1] = false
#endif
       }
    :: d_step { !relays_close && !restarted -> restarted = true; reported = 0;
            newest = 2 * EPOCH; leased[0] = false; leased[1] = false; cut_off = true }
    :: d_step { now < LAST_TICK -> now++ }
    od
}

/* ---- A relay: bus/link.c, core/relay.c, host/relay.c ---- */

#ifdef NO_GAP_CHECK
#define joins(from) true
#else
#define joins(from) reached(cursor, from)
#endif

#define continues(l) \
    (l.lost || !same_epoch(l.from, l.to) -> cursor == l.from : joins(l.from) && cursor < l.to)

#ifdef VOUCH_WHEN_BEHIND
#define caught_up true
#else
#define caught_up reached(cursor, lines[me].newest)
#endif

#ifdef STAMP_ON_RECEIPT
#define vouched now
#else
#define vouched asked
#endif

inline apply() {
    if
    :: lines[me].lost ->
#ifndef NO_FLUSH
        holds_old = false
#endif
        skip
    :: else ->
        holds_old = holds_old && !(reached(lines[me].to, event) && event > lines[me].from)
    fi
}

#define moved (cursor == from -> lines[me].to : cursor)

inline finish() {
    if
    :: lines[me].newest && caught_up -> synced = MAX(synced, vouched); serving = true
    :: else
    fi;
    drop(me); asked = 0; from = 0
}

proctype relay(bit me) provided (undecided) {
    byte asked, from;
end_waiting:
    d_step {
        running[me] = true;
#ifdef NO_FIRST_SYNC
        serving = true;
#endif
        present = true
    }
end:
    do
    :: d_step { is_quiet(me) ->
            asked = now; lines[me].ping_cursor = cursor; lines[me].ping_closings = closings }
    :: d_step { !is_quiet(me) -> drop(me); asked = 0 }
    :: d_step { lines[me].to && !continues(lines[me]) -> finish() }
    :: d_step { lines[me].to && continues(lines[me]) -> from = cursor }
#ifdef CURSOR_FIRST
end_0: cursor = moved;
end_1: d_step { apply() }
end_2: d_step { finish() }
#else
end_0: d_step { apply() }
end_1: cursor = moved;
end_2: d_step { finish() }
#endif
    :: d_step { relays_close && !lines[me].to ->
            running[me] = false; closings++; closed[me] = closings; asked = 0 }
       break
    od
}

/* ---- The host's processes: core/view.c, core/look.c, core/handle.c ---- */

#ifdef NO_LEASE
#define is_fresh true
#else
#define is_fresh (began < MAX(was_synced, born) + LEASE)
#endif

proctype user() {
    byte began, was_synced;
end:
    do
    :: d_step { serving && !event -> holds_old = true; born = now }
    :: d_step { present && closings == 1 && closed[0] && !running[1] ->
            present = false; serving = false; synced = 0; leave_closings = closings }
    :: d_step { serving && event && holds_old ->
            /* Promise 2, and what makes a get of the old value break promise 3 or 4. */
            assert(!reached(cursor, target));
            began = now; was_synced = synced;
            forbidden = now > acknowledged + LEASE || confirmed;
#ifdef SYNC_READ_LAST
       }
       d_step { was_synced = synced;
#endif
            assert(!(forbidden && is_fresh));
            began = 0; was_synced = 0; forbidden = false }
    od
}

init {
    atomic {
        if :: relays_close = true :: skip fi;
        leased[0] = true; running[0] = true;
        run broker(); run relay(0); run relay(1); run user()
    }
}
