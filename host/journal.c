/* Writers take the journal's gate; readers take nothing. A writer stores the record, then its mark,
 * then the head. If it dies part-way, a mark without a record is left, which only voids. */
#include "host/journal.h"

#include <assert.h>
#include <string.h>

#include "host/host.h"

enum {
    PATIENCE_MS = 250,
    WORD = sizeof(uint64_t),
    MAX_RECORD_SIZE = sizeof(struct host_record_head) + sizeof(struct host_record_text)
};

static_assert(sizeof(struct host_record_head) == (size_t)4 * WORD, "a stored format");
static_assert(sizeof(struct host_marks) == (size_t)2 * BASE_CACHE_LINE,
              "ids in one line, marks in the next");

#define load(word) atomic_load_explicit(word, memory_order_acquire)
#define store(word, value) atomic_store_explicit(word, value, memory_order_release)

/* ---- Marks ---- */

static struct host_marks *bucket_of(struct host_marks *table, uint64_t table_bytes, uint64_t id)
{
    return &table[id >> 1 & (table_bytes / sizeof *table - 1)];
}

static struct host_marks *key_bucket(const struct host *host, uint64_t id)
{
    return bucket_of(host->key_marks, host->control->identity.key_mark_bytes, id);
}

static struct host_marks *tag_bucket(const struct host *host, uint64_t id)
{
    return bucket_of(host->tag_marks, host->control->identity.tag_mark_bytes, id);
}

/* A way's mark only rises, and the floor rises before a way changes hands, so a reader that races
 * a writer can only get too high an answer. */
static uint64_t find_mark(struct host_marks *bucket, uint64_t id)
{
    for (int way = 0; way < HOST_MARK_WAYS; way++)
        if (load(&bucket->ids[way]) == id)
            return load(&bucket->marks[way]);
    return load(&bucket->floor);
}

static void set_word(struct host *host, _Atomic uint64_t *word, uint64_t value)
{
    host->control->marks_digest += value - load(word);
    store(word, value);
}

static void set_mark(struct host *host, struct host_marks *bucket, uint64_t id, uint64_t mark)
{
    int oldest = 0;
    for (int way = 0; way < HOST_MARK_WAYS; way++) {
        if (load(&bucket->ids[way]) == id) {
            set_word(host, &bucket->marks[way], mark);
            return;
        }
        if (load(&bucket->marks[way]) < load(&bucket->marks[oldest]))
            oldest = way;
    }
    set_word(host, &bucket->floor, base_max(load(&bucket->floor), load(&bucket->marks[oldest])));
    set_word(host, &bucket->marks[oldest], mark);
    set_word(host, &bucket->ids[oldest], id);
}

/* Of both tables, which lie end to end. */
static size_t bucket_count(const struct host *host)
{
    const struct host_identity *identity = &host->control->identity;
    return (identity->key_mark_bytes + identity->tag_mark_bytes) / sizeof *host->key_marks;
}

static uint64_t digest_of_marks(const struct host *host)
{
    size_t count = bucket_count(host);
    uint64_t digest = 0;
    for (struct host_marks *bucket = host->key_marks; bucket < host->key_marks + count; bucket++) {
        digest += load(&bucket->floor);
        for (int way = 0; way < HOST_MARK_WAYS; way++)
            digest += load(&bucket->ids[way]) + load(&bucket->marks[way]);
    }
    return digest;
}

uint64_t host_invalidation_mark(const struct host *host, uint64_t id)
{
    return find_mark(key_bucket(host, id), id);
}

uint64_t host_put_mark(const struct host *host, uint64_t id)
{
    return find_mark(key_bucket(host, id), id | 1);
}

uint64_t host_tag_mark(const struct host *host, uint64_t id)
{
    return find_mark(tag_bucket(host, id), id);
}

uint64_t host_own_mark(const struct host *host, enum host_record_kind kind, uint64_t id)
{
    struct host_marks *bucket =
        kind == HOST_RECORD_TAG ? tag_bucket(host, id) : key_bucket(host, id);
    uint64_t mark = find_mark(bucket, id | (kind != HOST_RECORD_TAG && kind != HOST_RECORD_KEY));
    return mark > load(&bucket->floor) ? mark : 0; /* the oldest way always makes the floor */
}

/* ---- The ring ---- */

static _Atomic uint64_t *word_at(const struct host *host, uint64_t position)
{
    return &host->ring[(position & (host->control->identity.ring_bytes - 1)) / WORD];
}

static uint64_t padded(uint64_t size)
{
    return base_round_up(size, WORD);
}

static uint64_t write_bytes(struct host *host, uint64_t position, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += WORD, position += WORD) {
        uint64_t word = 0;
        if (size - done >= WORD)
            memcpy(&word, (const char *)bytes + done, WORD);
        else
            memcpy(&word, (const char *)bytes + done, size - done);
        store(word_at(host, position), word);
    }
    return position;
}

static void read_words(const struct host *host, uint64_t position, void *words, size_t size)
{
    for (size_t done = 0; done < size; done += WORD) {
        uint64_t word = load(word_at(host, position + done));
        memcpy((char *)words + done, &word, WORD);
    }
}

static void mark_record(struct host *host, const struct host_record_head *head, uint64_t mark)
{
    if (head->kind == HOST_RECORD_TAG) {
        set_mark(host, tag_bucket(host, head->id), head->id, mark);
        store(&host->control->caches[head->cache].last_tag_mark, mark);
    } else if (head->kind != HOST_RECORD_DOUBT) {
        set_mark(host, key_bucket(host, head->id), head->id | (head->kind != HOST_RECORD_KEY),
                 mark);
    }
}

static void add_to_outbox(struct host_control *control, unsigned cache, uint64_t start,
                          uint64_t end)
{
    if (load(&control->outgoing_end) <= load(&control->sent))
        base_raise(&control->sent, start);
    store(&control->caches[cache].outgoing_end, end);
    store(&control->outgoing_end, end);
}

static bool enter(struct host *host)
{
    enum base_gate_result entry = base_gate_enter(&host->control->journal_gate, PATIENCE_MS);
    if (entry == BASE_GATE_INHERITED)
        host->control->marks_digest = digest_of_marks(host);
    return entry != BASE_GATE_BLOCKED;
}

uint64_t host_journal_blocked_ms(struct host *host)
{
    struct base_gate *gate = &host->control->journal_gate;
    if (base_gate_stuck_ms(gate) && enter(host))
        base_gate_leave(gate);
    return base_gate_stuck_ms(gate);
}

uint64_t host_append(struct host *host, const struct host_record *record)
{
    struct host_control *control = host->control;
    const struct host_record_head *head = &record->head;
    if (!enter(host))
        return 0;

    uint64_t start = load(&control->head);
    uint64_t end = write_bytes(host, start, head, sizeof *head);
    end = write_bytes(host, end, record->key, head->key_size);
    end = write_bytes(host, end, record->topic, head->topic_size);
    mark_record(host, head, start + 1);
    if (head->flags & HOST_RECORD_OUTGOING)
        add_to_outbox(control, head->cache, start, end);
    store(&control->head, end);
    base_gate_leave(&control->journal_gate);

    /* Idle processes must follow before the ring laps them. */
    if (host->directory && (start ^ end) >= control->identity.ring_bytes / 4)
        host_ring_bell(host);
    return end;
}

/* A writer may be a whole record past the head. */
static bool is_intact(const struct host *host, uint64_t position)
{
    return host_head(host) + MAX_RECORD_SIZE - position <= host->control->identity.ring_bytes;
}

bool host_read(const struct host *host, uint64_t *position, struct host_record *record,
               struct host_record_text *text)
{
    struct host_record_head *head = &record->head;
    read_words(host, *position, head, sizeof *head);
    if (head->kind < HOST_RECORD_KEY || head->kind > HOST_RECORD_DOUBT ||
        head->key_size > TIERCE_MAX_KEY_SIZE)
        return false;
    uint64_t text_size = padded(head->key_size) + padded(head->topic_size);
    if (text) {
        read_words(host, *position + sizeof *head, text->words, text_size);
        record->key = text->words;
        record->topic = (const char *)text->words + padded(head->key_size);
    }
    if (!is_intact(host, *position))
        return false;
    *position += sizeof *head + text_size;
    return true;
}

static bool records_are_sound(const struct host *host, uint64_t position)
{
    struct host_record record;
    struct host_record_text text;
    const struct host_record_head *head = &record.head;
    if (!is_intact(host, position))
        return true; /* its readers know what to do about that */
    while (position < host_head(host)) {
        if (!host_read(host, &position, &record, &text) || head->cache > host->control->cache_count)
            return false;
        if (head->kind != HOST_RECORD_DOUBT &&
            head->id != host_id(host, head->cache, record.key, head->key_size))
            return false;
    }
    return position == host_head(host);
}

/* A head that has gone back would put later changes before earlier entries. */
static bool marks_are_within(const struct host *host, uint64_t head)
{
    for (size_t i = 0; i < bucket_count(host); i++)
        for (int way = 0; way < HOST_MARK_WAYS; way++)
            if (load(&host->key_marks[i].marks[way]) > head + 1)
                return false;
    return true;
}

bool host_journal_is_sound(const struct host *host)
{
    const struct host_control *control = host->control;
    uint64_t head = host_head(host);
    return control->settled <= base_min(head, control->settled_bound) && control->sent <= head &&
           control->l2_floor <= control->settled &&
           control->marks_digest == digest_of_marks(host) && marks_are_within(host, head) &&
           records_are_sound(host, control->settled) &&
           (control->outgoing_end <= control->sent || records_are_sound(host, control->sent));
}
