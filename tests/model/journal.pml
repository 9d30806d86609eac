/* Promise 1 for one key with one tag: once a change has returned, no later get returns an older
 * value. Two threads of one process get the key, while its keeper follows or settles the journal.
 * Two changes are made, and another process that makes one may be killed between any two stores.
 *
 * A position counts records, the ring holds two, and the table of key marks has one way. Each step
 * is one access to shared memory, or what one lock makes indivisible. Memory is sequentially
 * consistent. Left out: soft expiry, claims between processes, and a move to new files.
 *
 * Each of these flags removes a safeguard, and must break the promise:
 *   -DNO_PULSE            a change moves the pulse before it returns
 *   -DPULSE_READ_LAST     a follower reads the pulse before the journal
 *   -DHEAD_BEFORE_MARK    a writer stores the mark before the head
 *   -DNO_MARK_FLOOR       a mark that is forgotten raises the floor
 *   -DNO_OVERRUN_DROP     a follower that the ring has lapped drops L1
 *   -DNO_LOAD_CHECK       a load is stored only if no change since its ticket covers it
 *   -DNO_PROMOTION_CHECK  so is a copy from L2
 *   -DNO_WAITER_CHECK     a get waits only for a load that no change has overtaken
 *   -DNO_TAG_CHECK        an entry's tags are judged as it is read
 *   -DRECORD_BEFORE_PUT   a put commits to L2 before it appends its record
 *   -DNO_L2_CHECK         a record in L2 is judged by the marks until L2 is settled
 *   -DSETTLED_READ_LAST   a reader takes `settled` before its snapshot of L2
 *   -DNO_L2_FLOOR         settling that the ring has lapped voids all of L2
 */

#define RING 2
#define CHANGES 2
#define NONE 0
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* OWN_PUT is a put by the readers' process; OTHER is a change to another key. */
mtype = { KEY, TAG, PUT, OWN_PUT, OTHER };

byte origin = 1;   /* a value is its version */
byte returned = 1; /* the version of the last change that returned */

/* The control file. */
mtype ring[RING], way_id;
byte head, pulse, way_mark, mark_floor, tag_mark, settled, l2_floor;

bool l2_gate;
byte l2_value, l2_position;

/* The readers' process. */
bool follow_lock, key_lock, flying;
byte l1_value, l1_position, followed, seen_pulse, ticket, loaded;

#define mark_of(id) (way_id == id -> way_mark : mark_floor)
#define evicts(kind) (kind == KEY || kind == PUT)
#define intact(position) (head + 1 - position <= RING)
#define tag_stands(position) (tag_mark <= position || head == position)
#define key_stands(position) (mark_of(KEY) <= position || head == position)
#define no_put_since(position) (mark_of(PUT) <= position || head == position)
#define is_current(at) (key_stands(at) && no_put_since(at) && tag_stands(at))

/* ---- Changes: host/journal.c, core/change.c, core/put.c ---- */

/* To the readers, a last writer that is killed is one that has stalled. */
#define may_die (kind != OWN_PUT && made < CHANGES)
#define store(word, value) if :: word = value :: may_die -> goto killed fi

inline set_mark() {
    if
    :: kind == TAG -> store(tag_mark, start + 1)
    :: kind != TAG && way_id == id -> store(way_mark, start + 1)
    :: else ->
#ifndef NO_MARK_FLOOR
        mark_floor = way_mark;
#endif
        store(way_mark, start + 1);
        store(way_id, id)
    fi
}

inline append() {
    d_step { key_lock = kind == OWN_PUT; ring[start % RING] = kind }
#ifdef HEAD_BEFORE_MARK
    store(head, start + 1);
    set_mark()
#else
    set_mark();
    store(head, start + 1)
#endif
}

inline commit_put() {
    d_step { l2_value = origin; l2_position = start }
}

inline put() {
    d_step { !l2_gate -> l2_gate = true; has_gate = true }
#ifndef RECORD_BEFORE_PUT
    commit_put();
#endif
    append();
#ifdef RECORD_BEFORE_PUT
    commit_put();
#endif
    d_step {
        if
        :: kind == OWN_PUT ->
            l1_value = (key_stands(start) && tag_stands(start) -> origin : NONE);
            l1_position = start
        :: else
        fi;
        key_lock = false; l2_gate = false; has_gate = false
    }
}

proctype changer() {
    mtype kind, id;
    byte start, made;
    bool has_gate;
    do
    :: made == CHANGES -> break
    :: atomic {
            made < CHANGES -> made++;
            if :: kind = KEY :: kind = TAG :: kind = PUT :: kind = OWN_PUT :: kind = OTHER fi;
            id = (kind == OWN_PUT -> PUT : kind);
            origin = origin + (kind != OTHER);
            start = head
        }
        if
        :: id == PUT -> put()
        :: else -> append()
        fi;
        atomic {
#ifndef NO_PULSE
            pulse++;
#endif
            returned = (kind == OTHER -> returned : origin)
        }
killed: atomic { l2_gate = l2_gate && !has_gate; has_gate = false; kind = 0; id = 0; start = 0 }
    od
}

/* ---- Following and settling: core/view.c, core/l2_tier.c ---- */

inline follow() {
    atomic { !follow_lock -> follow_lock = true; noted = pulse; until = head }
    do
    :: d_step { followed < until && intact(followed) ->
            l1_value = (evicts(ring[followed % RING]) -> NONE : l1_value);
            followed++ }
    :: d_step { followed < until && !intact(followed) -> followed = head }
#ifndef NO_OVERRUN_DROP
       l1_value = NONE
#endif
    :: followed >= until -> break
    od;
    atomic {
#ifdef PULSE_READ_LAST
        noted = pulse;
#endif
        seen_pulse = noted; follow_lock = false; noted = 0; until = 0
    }
}

inline settle() {
    atomic { !l2_gate -> l2_gate = true; at = settled; until = head }
    do
    :: d_step { at < until && intact(at) ->
            doomed = doomed || (ring[at % RING] == KEY && l2_position <= at);
            at++ }
    :: d_step { at < until && !intact(at) ->
            at = head;
#ifndef NO_L2_FLOOR
            l2_floor = at
#endif
       }
    :: d_step { at >= until -> l2_value = (doomed -> NONE : l2_value); doomed = false } break
    od;
    atomic { settled = at; l2_gate = false; at = 0; until = 0 }
}

proctype keeper() {
    byte noted, until, at;
    bool doomed;
    if
    :: follow()
    :: settle()
    fi
}

/* ---- Gets: core/look.c, core/load.c, core/entry.c ---- */

#ifdef NO_TAG_CHECK
#define l1_stands true
#else
#define l1_stands tag_stands(l1_position)
#endif

#ifdef NO_L2_CHECK
#define l2_key_stands true
#else
#define l2_key_stands key_stands(MAX(stored_at, was_settled))
#endif

#ifdef NO_LOAD_CHECK
#define load_stands true
#else
#define load_stands is_current(ticket)
#endif

#ifdef NO_PROMOTION_CHECK
#define promotion_stands true
#else
#define promotion_stands is_current(position)
#endif

#ifdef NO_WAITER_CHECK
#define may_join flying
#else
#define may_join (flying && is_current(ticket))
#endif

#define store_in_l1(stands, at) if :: stands -> l1_value = value; l1_position = at :: else fi

inline look_in_l2() {
    d_step { position = head; was_settled = settled }
    d_step { value = l2_value; stored_at = l2_position }
    d_step {
#ifdef SETTLED_READ_LAST
        was_settled = settled;
#endif
        value = (stored_at >= l2_floor && l2_key_stands && tag_stands(stored_at) -> value : NONE);
        position = (value -> position : 0); stored_at = 0; was_settled = 0
    }
}

inline load() {
    d_step { !key_lock -> flying = true; ticket = head }
    value = origin;
    if
    :: atomic { !l2_gate && load_stands -> l2_gate = true }
       d_step { l2_value = value; l2_position = ticket; l2_gate = false }
    :: l2_gate || !load_stands
    fi;
    d_step { store_in_l1(load_stands, ticket) }
    d_step { loaded = value; flying = false; ticket = 0; value = 0 }
}

/* A get that has missed L1, and fills the tiers. It may begin at any time. */
proctype filler() {
    byte value, position, stored_at, was_settled;
    if
    :: look_in_l2();
       d_step { store_in_l1(value && promotion_stands, position); value = 0; position = 0 }
    :: load()
    fi
}

/* A get that begins after a change has returned. A load of its own could only be new. */
proctype reader() {
    byte least, value, position, stored_at, was_settled, noted, until;
end:
    if
    :: d_step { returned > 1 && pulse != seen_pulse -> least = returned } follow()
    :: d_step { returned > 1 && pulse == seen_pulse -> least = returned }
    fi;
    if
    :: d_step { l1_value && l1_stands -> assert(l1_value >= least) }
    :: look_in_l2(); assert(!value || value >= least)
    :: !key_lock && may_join -> d_step { !flying -> assert(loaded >= least) }
    fi;
    atomic { least = 0; value = 0; position = 0 }
}

init {
    atomic {
        if :: l1_value = 1; l2_value = 1 :: l2_value = 1 :: skip fi;
        run changer(); run keeper(); run filler(); run reader()
    }
}
