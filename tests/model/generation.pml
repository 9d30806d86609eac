/* Promise 1 where the journal plays no part: a clear, and an invalidation or a put that finds the
 * journal held by a stopped process and clears instead. Two threads of one process get one key
 * while two processes change it. journal.pml has the changes that do reach the journal.
 *
 * The stopped writer keeps the journal, but nothing may wait for it: Spin reports a state in which
 * any other process is stuck.
 *
 * Each of these flags removes a safeguard, and must break the promise or leave a call stuck:
 *   -DWAIT_FOR_JOURNAL    a change gives up on a blocked journal
 *   -DNO_FALLBACK_CLEAR   and then clears its cache
 *   -DPULSE_FIRST         a clear moves the generation before the pulse
 *   -DNO_FOLLOWER_CLEAR   a follower that sees a new generation drops L1
 *   -DTICKET_AFTER_LOAD   a load carries the generation from before it began
 *   -DNO_L1_CHECK         L1 admits only the present generation
 *   -DNO_L2_CHECK         a record of another generation in L2 is void
 *   -DNO_WAITER_CHECK     a get waits only for a load of the present generation
 */

#define NONE 0

byte origin = 1;   /* a value is its version */
byte returned = 1; /* the newest version whose change has returned */

/* The control file. */
byte generation, pulse;
bool journal_gate = true;

bool l2_gate;
byte l2_value, l2_generation;

/* The readers' process. */
bool follow_lock, flying[2];
byte l1_value, l1_generation, seen_pulse, ticket[2], loaded[2];

/* ---- Changes: host/registry.c, core/change.c, core/put.c ---- */

inline clear() {
#ifdef PULSE_FIRST
    pulse++; generation++
#else
    generation++; pulse++
#endif
}

inline record() {
#ifdef WAIT_FOR_JOURNAL
    !journal_gate;
#endif
#ifdef NO_FALLBACK_CLEAR
    pulse++
#else
    clear()
#endif
}

proctype changer() {
    byte version, began_in;
    if
    :: d_step { origin++; version = origin } clear()
    :: d_step { origin++; version = origin } record()
    :: d_step { !l2_gate -> l2_gate = true; origin++; version = origin; began_in = generation }
       d_step { l2_value = version; l2_generation = began_in; began_in = 0 }
       record();
       l2_gate = false
    fi;
    d_step { returned = (version > returned -> version : returned); version = 0 }
}

/* ---- Gets: core/view.c, core/look.c, core/load.c ---- */

inline follow() {
    atomic { !follow_lock -> follow_lock = true; noted = pulse }
    carried = generation;
    d_step {
#ifndef NO_FOLLOWER_CLEAR
        l1_value = (carried == l1_generation -> l1_value : NONE);
#endif
        l1_generation = carried; carried = 0
    }
    d_step { seen_pulse = noted; follow_lock = false; noted = 0 }
}

#ifdef NO_L1_CHECK
#define l1_admits true
#else
#define l1_admits (carried == generation)
#endif

#ifdef NO_L2_CHECK
#define l2_stands true
#else
#define l2_stands (carried == generation)
#endif

#ifdef NO_WAITER_CHECK
#define may_join flying[1 - me]
#else
#define may_join (flying[1 - me] && ticket[1 - me] == generation)
#endif

inline store_in_l1() {
    l1_value = (l1_admits -> value : l1_value)
}

inline load() {
    value = origin;
#ifdef TICKET_AFTER_LOAD
    carried = generation;
#else
    carried = ticket[me];
#endif
    if
    :: atomic { !l2_gate && carried == generation -> l2_gate = true }
       d_step { l2_value = value; l2_generation = carried; l2_gate = false }
    :: l2_gate || carried != generation
    fi;
    store_in_l1();
    d_step { loaded[me] = value; flying[me] = false; ticket[me] = 0 }
}

proctype reader(bit me) {
    byte least, value, carried, noted;
end:
    d_step { me == 0 || returned > 1 -> least = returned } /* one begins after a change */
    if
    :: pulse != seen_pulse -> follow()
    :: else
    fi;
    value = l1_value;
    if
    :: value
    :: else ->
        d_step { value = l2_value; carried = l2_generation }
        if
        :: value && l2_stands -> store_in_l1()
        :: else ->
            if
            :: may_join -> d_step { !flying[1 - me] -> value = loaded[1 - me] }
            :: d_step { !may_join -> flying[me] = true; ticket[me] = generation } load()
            fi
        fi
    fi;
    d_step { assert(value >= least); value = 0; least = 0; carried = 0 }
}

init {
    atomic {
        if :: l1_value = 1; l2_value = 1 :: l2_value = 1 :: skip fi;
        run changer(); run changer(); run reader(0); run reader(1)
    }
}
