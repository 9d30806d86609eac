/* A walk of LMDB 0.9's file format that trusts no byte of it. No locks. */
#include "base/lmdb_verify.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/status.h"

#define MAGIC 0xBEEFC0DE
#define NO_PAGE SIZE_MAX

enum {
    FORMAT_VERSION = 1,
    META_PAGES = 2,
    MIN_PAGE_SIZE = 4096,
    MAX_PAGE_SIZE = 32768,
    MAX_DEPTH = 31,
    MAX_KEY_SIZE = 511,

    PAGE_BRANCH = 1,
    PAGE_LEAF = 2,
    PAGE_OVERFLOW = 4,
    PAGE_META = 8,
    NODE_OVERFLOWS = 1,
    NODE_IS_TREE = 2,
    TREE_INTEGER_KEYS = 8,
    ENV_NO_SUBDIRECTORY = 0x4000 /* kept among the free list's flags */
};

struct page {
    size_t number;
    uint16_t pad, flags;
    union {
        struct {
            uint16_t lower, upper; /* the gap between the nodes' offsets and the nodes */
        };
        uint32_t run_length;
    };
};

/* Followed by the key and, in a leaf, the value or the number of its first overflow page. */
struct node {
    uint32_t size;  /* of the value; in a branch, the low bits of the child's number */
    uint16_t flags; /* in a branch, the high bits */
    uint16_t key_size;
};

struct tree {
    uint32_t page_size; /* in the free list's tree only */
    uint16_t flags, depth;
    size_t branch_pages, leaf_pages, overflow_pages, entries, root;
};

struct meta {
    struct page page;
    uint32_t magic, version;
    size_t address, map_size;
    struct tree free_list, main;
    size_t last_page, txn_id;
};

struct bytes {
    const char *data;
    size_t size;
};

struct file {
    struct bytes bytes;
    struct meta meta;
    size_t page_size;
    uint8_t *claimed; /* a bit for each page */
    size_t claims;
    const char *flaw;
};

enum role {
    FREE_LIST,
    MAIN,
    NAMED
};

struct walk {
    struct file *file;
    enum role role;
    struct tree tree, found;
    struct bytes last_key;
    bool after_separator; /* last_key is a branch's, which the next key may equal */
};

static bool walk_tree(struct file *file, struct tree tree, enum role role);

static bool flawed(struct file *file, const char *flaw)
{
    file->flaw = flaw;
    return false;
}

static size_t word_at(const char *bytes)
{
    size_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static bool claim(struct file *file, size_t number)
{
    if (number < META_PAGES || number > file->meta.last_page)
        return flawed(file, "a page number is out of range");
    uint8_t bit = (uint8_t)(1U << number % 8);
    if (file->claimed[number / 8] & bit)
        return flawed(file, "a page is used twice");
    file->claimed[number / 8] |= bit;
    file->claims++;
    return true;
}

/* Claims a page, or a run of overflow pages, and gives its bytes, or NULL. */
static const char *open_page(struct file *file, size_t number, uint16_t kind, struct page *page)
{
    size_t file_pages = file->bytes.size / file->page_size;
    if (number >= file_pages)
        return flawed(file, "a page is past the end"), NULL;
    const char *bytes = file->bytes.data + number * file->page_size;
    memcpy(page, bytes, sizeof *page);
    size_t count = kind == PAGE_OVERFLOW ? page->run_length : 1;
    if (page->number != number || page->flags != kind || !count || count > file_pages - number)
        return flawed(file, "a page has the wrong header"), NULL;
    for (size_t i = 0; i < count; i++)
        if (!claim(file, number + i))
            return NULL;
    return bytes;
}

static size_t node_offset(const char *bytes, size_t index)
{
    uint16_t offset;
    memcpy(&offset, bytes + sizeof(struct page) + index * sizeof offset, sizeof offset);
    return offset;
}

/* The nodes must fill the end of the page exactly, and the offsets must name each of them once. */
static bool check_layout(size_t page_size, const char *bytes, const struct page *page, size_t count)
{
    uint8_t starts[MAX_PAGE_SIZE / 8];
    memset(starts, 0, page_size / 8);
    size_t nodes = 0;
    size_t at = page->upper;
    for (; at + sizeof(struct node) <= page_size; nodes++) {
        struct node node;
        memcpy(&node, bytes + at, sizeof node);
        starts[at / 8] |= (uint8_t)(1U << at % 8);
        at += sizeof node + node.key_size;
        if (page->flags == PAGE_LEAF)
            at += node.flags & NODE_OVERFLOWS ? sizeof(size_t) : node.size;
        at += at % 2;
    }
    if (at != page_size || nodes != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        at = node_offset(bytes, i);
        if (at >= page_size || !(starts[at / 8] & 1U << at % 8))
            return false;
        starts[at / 8] ^= (uint8_t)(1U << at % 8);
    }
    return true;
}

static uint64_t integer_of(struct bytes key)
{
    uint32_t narrow;
    memcpy(&narrow, key.data, sizeof narrow);
    return key.size == sizeof narrow ? narrow : word_at(key.data);
}

static int compare(const struct walk *walk, struct bytes a, struct bytes b)
{
    if (walk->tree.flags & TREE_INTEGER_KEYS)
        return (integer_of(a) > integer_of(b)) - (integer_of(a) < integer_of(b));
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Keys and the separators between them come in order. */
static bool check_key(struct walk *walk, struct bytes key, bool separator)
{
    struct bytes last = walk->last_key;
    bool fits = key.size > 0 && key.size <= MAX_KEY_SIZE;
    if (walk->tree.flags & TREE_INTEGER_KEYS)
        fits = last.data ? key.size == last.size
                         : key.size == sizeof(size_t) || key.size == sizeof(uint32_t);
    if (!fits)
        return flawed(walk->file, "a key has the wrong size");
    if (last.data && compare(walk, key, last) < (walk->after_separator ? 0 : 1))
        return flawed(walk->file, "keys are out of order");
    walk->last_key = key;
    walk->after_separator = separator;
    return true;
}

/* Filed under a transaction's id: a count, then page numbers in falling order. */
static bool check_free_pages(struct file *file, struct bytes key, struct bytes list)
{
    size_t words = list.size / sizeof(size_t);
    if (key.size != sizeof(size_t) || !word_at(key.data) || word_at(key.data) > file->meta.txn_id ||
        !words || word_at(list.data) >= words)
        return flawed(file, "the free list is malformed");
    size_t last = NO_PAGE;
    for (size_t i = 1; i <= word_at(list.data); i++) {
        size_t number = word_at(list.data + i * sizeof number);
        if (number >= last)
            return flawed(file, "the free list is out of order");
        if (!claim(file, number))
            return false;
        last = number;
    }
    return true;
}

static bool check_value(struct walk *walk, const struct node *node, struct bytes key)
{
    struct file *file = walk->file;
    struct bytes value = {key.data + key.size, node->size};
    walk->found.entries++;
    if (node->flags == NODE_IS_TREE && walk->role == MAIN && value.size == sizeof(struct tree)) {
        struct tree named;
        memcpy(&named, value.data, sizeof named);
        return walk_tree(file, named, NAMED);
    }
    if (node->flags == NODE_OVERFLOWS) {
        struct page page;
        const char *run = open_page(file, word_at(value.data), PAGE_OVERFLOW, &page);
        if (!run)
            return false;
        if (sizeof page + value.size > page.run_length * file->page_size)
            return flawed(file, "a value is larger than its pages");
        walk->found.overflow_pages += page.run_length;
        value.data = run + sizeof page;
    } else if (node->flags) {
        return flawed(file, "a node has the wrong flags");
    }
    return walk->role != FREE_LIST || check_free_pages(file, key, value);
}

static bool walk_page(struct walk *walk, size_t number, unsigned depth)
{
    struct file *file = walk->file;
    bool leaf = depth == walk->tree.depth;
    struct page page;
    const char *bytes = open_page(file, number, leaf ? PAGE_LEAF : PAGE_BRANCH, &page);
    if (!bytes)
        return false;
    size_t count = (page.lower - sizeof page) / sizeof(uint16_t);
    size_t min_count = leaf || walk->role == FREE_LIST ? 1 : 2;
    if (page.lower < sizeof page || page.lower > page.upper || (page.lower | page.upper) % 2 ||
        count < min_count || !check_layout(file->page_size, bytes, &page, count))
        return flawed(file, "a page is malformed");
    *(leaf ? &walk->found.leaf_pages : &walk->found.branch_pages) += 1;

    for (size_t i = 0; i < count; i++) {
        struct node node;
        const char *at = bytes + node_offset(bytes, i);
        memcpy(&node, at, sizeof node);
        struct bytes key = {at + sizeof node, node.key_size};
        if ((leaf || i > 0) && !check_key(walk, key, !leaf))
            return false;
        size_t child = (size_t)(node.size | (uint64_t)node.flags << 32);
        if (leaf ? !check_value(walk, &node, key) : !walk_page(walk, child, depth + 1))
            return false;
    }
    return true;
}

static bool walk_tree(struct file *file, struct tree tree, enum role role)
{
    bool known = role == FREE_LIST ? (tree.flags & ~ENV_NO_SUBDIRECTORY) == TREE_INTEGER_KEYS
                                   : (tree.flags & ~TREE_INTEGER_KEYS) == 0;
    if (!known || tree.depth > MAX_DEPTH || (tree.root == NO_PAGE) != (tree.depth == 0))
        return flawed(file, "a database has the wrong header");
    struct walk walk = {file, role, tree};
    if (tree.depth && !walk_page(&walk, tree.root, 1))
        return false;
    if (walk.found.entries != tree.entries || walk.found.branch_pages != tree.branch_pages ||
        walk.found.leaf_pages != tree.leaf_pages ||
        walk.found.overflow_pages != tree.overflow_pages)
        return flawed(file, "a database's totals are wrong");
    return true;
}

static bool read_meta(const struct file *file, size_t number, struct meta *meta)
{
    size_t offset = number * file->page_size;
    if (offset + sizeof *meta > file->bytes.size)
        return false;
    memcpy(meta, file->bytes.data + offset, sizeof *meta);
    size_t page_size = meta->free_list.page_size;
    return meta->page.number == number && meta->page.flags == PAGE_META && meta->magic == MAGIC &&
           meta->version == FORMAT_VERSION && page_size >= MIN_PAGE_SIZE &&
           page_size <= MAX_PAGE_SIZE && (page_size & (page_size - 1)) == 0;
}

/* Commits take turns at the two meta pages. */
static bool choose_meta(struct file *file)
{
    struct meta metas[META_PAGES];
    if (!read_meta(file, 0, &metas[0]))
        return flawed(file, "the first meta page is wrong");
    file->page_size = metas[0].free_list.page_size;
    if (!read_meta(file, 1, &metas[1]) || metas[1].free_list.page_size != file->page_size ||
        file->bytes.size < META_PAGES * file->page_size)
        return flawed(file, "the second meta page is wrong");
    size_t latest = metas[1].txn_id > metas[0].txn_id;
    file->meta = metas[latest];
    size_t txn_id = file->meta.txn_id;
    if (txn_id % 2 != latest || (txn_id && metas[!latest].txn_id != txn_id - 1))
        return flawed(file, "the meta pages disagree");
    /* Free pages may lie past the end of the file, but each takes a word of it to list. */
    if (file->meta.last_page < META_PAGES - 1 ||
        file->meta.last_page > file->bytes.size / sizeof(size_t))
        return flawed(file, "the last page's number is wrong");
    return true;
}

static tierce_status verify(const char *path, struct file *file)
{
    if (choose_meta(file)) {
        file->claimed = calloc(file->meta.last_page / 8 + 1, 1);
        if (!file->claimed)
            return base_no_memory();
        if (walk_tree(file, file->meta.free_list, FREE_LIST) &&
            walk_tree(file, file->meta.main, MAIN) &&
            file->claims + META_PAGES != file->meta.last_page + 1)
            flawed(file, "a page is neither used nor free");
        free(file->claimed);
    }
    return file->flaw ? base_fail(TIERCE_INVALID, "%s is damaged: %s", path, file->flaw)
                      : TIERCE_OK;
}

tierce_status base_lmdb_verify(const char *path, uint64_t *txn_id)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return base_fail(errno == ENOENT ? TIERCE_INVALID : TIERCE_UNAVAILABLE, "%s: %m", path);
    struct stat facts;
    tierce_status status;
    void *map = MAP_FAILED;
    if (fstat(fd, &facts) || !S_ISREG(facts.st_mode) || facts.st_size == 0)
        status = base_fail(TIERCE_INVALID, "%s is empty, or not a file", path);
    else if ((map = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
        status = base_fail(TIERCE_UNAVAILABLE, "%s: %m", path);
    else {
        struct file file = {.bytes = {map, (size_t)facts.st_size}};
        status = verify(path, &file);
        *txn_id = file.meta.txn_id;
        munmap(map, file.bytes.size);
    }
    close(fd);
    return status;
}
