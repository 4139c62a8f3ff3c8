/* Version 1 of LMDB's data format, on a 64-bit machine:
 *
 *   page    u64 number, u16 unused, u16 kind, u16 start and u16 end of its gap, and a u16 offset for each
 * node node    u32 size of the value, u16 flags, u16 size of the key, the key, the value
 *
 * In a branch, a node's first six bytes are its child's number, and the first node's key means nothing. A
 * large value lies after the header of a run of pages, which has a u32 count in place of the gap; its node
 * holds the run's number. A record of the free list is a u64 count, and that many page numbers, falling. */
#include "catalog/store/db_pages.h"

#include "base/hash.h"

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "LMDB's format depends on the size of a word");

#define MAGIC 0xBEEFC0DE
#define DATA_VERSION 1
#define HEADER_BYTES 16
#define NODE_BYTES 8
#define MAX_KEY_BYTES 511
/* About as many as the next writes will take. */
#define NEXT_FREE_PAGES 256
#define NO_PAGE UINT64_MAX
/* Those of a tree's flags that say how it is laid out, and the ones that the free list has. */
#define LAYOUT_FLAGS 0x7f
#define INTEGER_KEYS 0x08

enum { BRANCH = 1, LEAF = 2, RUN = 4, META = 8 };
enum { LARGE_VALUE = 1 };
enum {
    AT_KIND = 10,
    AT_GAP = 12,
    AT_MAGIC = 16,
    AT_FREE_LIST = 40,
    AT_RECORDS = 88,
    AT_LAST_PAGE = 136,
    AT_STAMP = 144
};

static const char bad_meta[] = "a page at its start is malformed";
static const char bad_page[] = "a page is malformed";
static const char bad_free_list[] = "its list of free pages is malformed";
static const char two_uses[] = "a page has two uses";
static const char missing_page[] = "it lacks a page, and may have been cut short";

static unsigned load_u16(const uint8_t *from)
{
    return from[0] | (unsigned)from[1] << 8;
}

static bool decode_tree(const uint8_t *at, unsigned flags, nl_page_tree *out)
{
    *out = (nl_page_tree){nl_load_u64(at + 40), nl_load_u64(at + 32), load_u16(at + 6)};
    return (load_u16(at + 4) & LAYOUT_FLAGS) == flags && out->depth < NL_MAX_TREE_DEPTH &&
           (out->root == NO_PAGE) == (out->depth == 0);
}

uint64_t nl_pages_stamp(const uint8_t *meta)
{
    return *(const volatile uint64_t *)(const void *)(meta + AT_STAMP);
}

const char *nl_pages_decode(const uint8_t *meta, nl_pages *out)
{
    size_t page_bytes = nl_load_u32(meta + AT_FREE_LIST);
    *out = (nl_pages){.page_bytes = page_bytes,
                      .stamp = nl_load_u64(meta + AT_STAMP),
                      .used = nl_load_u64(meta + AT_LAST_PAGE) + 1};
    if (load_u16(meta + AT_KIND) != META || nl_load_u32(meta + AT_MAGIC) != MAGIC ||
        nl_load_u32(meta + AT_MAGIC + 4) != DATA_VERSION)
        return "it is not an LMDB file";
    bool sound = page_bytes >= 4096 && page_bytes <= 32768 && !(page_bytes & (page_bytes - 1)) &&
                 out->used >= NL_META_PAGES && out->used < (uint64_t)1 << 40 &&
                 out->stamp < (uint64_t)1 << 38 &&
                 decode_tree(meta + AT_FREE_LIST, INTEGER_KEYS, &out->free_list) &&
                 decode_tree(meta + AT_RECORDS, 0, &out->records);
    return sound ? NULL : bad_meta;
}

void nl_pages_gap(const uint8_t *page, size_t *out_start, size_t *out_end)
{
    *out_start = load_u16(page + AT_GAP);
    *out_end = load_u16(page + AT_GAP + 2);
}

typedef struct nl_page_step step;

static const char *open_page(const nl_pages *pages, uint64_t number, bool leaf, step *out)
{
    size_t start = 0;
    size_t end = 0;
    if (number < NL_META_PAGES || number >= pages->readable) return missing_page;
    const uint8_t *page = pages->map + number * pages->page_bytes;
    nl_pages_gap(page, &start, &end);
    if (nl_load_u64(page) != number || load_u16(page + AT_KIND) != (leaf ? LEAF : BRANCH) ||
        start <= HEADER_BYTES || start % 2 || start > end || end > pages->page_bytes)
        return bad_page;
    *out = (step){page, (unsigned)(start - HEADER_BYTES) / 2, 0};
    return NULL;
}

typedef struct node {
    nl_view key;
    uint64_t head; /* A child's number; or a value's size, and its flags above that. */
    size_t room;   /* In the page, after the key. */
} node;

static bool read_node(const nl_pages *pages, const step *in, unsigned index, node *out)
{
    size_t offset = load_u16(in->page + HEADER_BYTES + 2 * (size_t)index);
    if (offset < HEADER_BYTES || offset + NODE_BYTES > pages->page_bytes) return false;
    uint64_t head = nl_load_u64(in->page + offset);
    size_t key_bytes = head >> 48;
    if (key_bytes > MAX_KEY_BYTES || offset + NODE_BYTES + key_bytes > pages->page_bytes) return false;
    *out = (node){nl_view_of(in->page + offset + NODE_BYTES, key_bytes), head << 16 >> 16,
                  pages->page_bytes - offset - NODE_BYTES - key_bytes};
    return true;
}

typedef struct value {
    nl_view bytes;
    uint64_t run; /* Its first page and how many, if it is large. */
    uint64_t run_pages;
} value;

static const char *read_value(const nl_pages *pages, const node *leaf, value *out)
{
    const uint8_t *at = leaf->key.data + leaf->key.len;
    size_t size = (uint32_t)leaf->head;
    uint64_t flags = leaf->head >> 32;
    *out = (value){.bytes = nl_view_of(at, size)};
    if (!leaf->key.len || flags > LARGE_VALUE || (flags ? sizeof(uint64_t) : size) > leaf->room)
        return bad_page;
    if (!flags) return NULL;
    out->run = nl_load_u64(at);
    if (out->run < NL_META_PAGES || out->run >= pages->readable) return missing_page;
    const uint8_t *page = pages->map + out->run * pages->page_bytes;
    out->run_pages = nl_load_u32(page + AT_GAP);
    out->bytes.data = page + HEADER_BYTES;
    if (nl_load_u64(page) != out->run || load_u16(page + AT_KIND) != RUN ||
        HEADER_BYTES + size > out->run_pages * pages->page_bytes)
        return bad_page;
    return out->run_pages > pages->readable - out->run ? missing_page : NULL;
}

/* In a leaf, the first node whose key is not less. In a branch, the child that would hold the key. */
static const char *search(const nl_pages *pages, step *in, bool leaf, nl_view key)
{
    unsigned low = !leaf;
    unsigned high = in->count;
    while (low < high) {
        node middle;
        unsigned at = low + (high - low) / 2;
        if (!read_node(pages, in, at, &middle)) return bad_page;
        int order = nl_view_compare(middle.key, key);
        if (order < 0 || (order == 0 && !leaf))
            low = at + 1;
        else
            high = at;
    }
    in->index = low - !leaf;
    return NULL;
}

/* Opens the page at `level` that the path above leads to. */
static const char *open_level(nl_page_cursor *cursor, unsigned level)
{
    node parent = {.head = cursor->tree->root};
    const step *above = &cursor->path[level ? level - 1 : 0];
    if (level && !read_node(cursor->pages, above, above->index, &parent)) return bad_page;
    return open_page(cursor->pages, parent.head, level + 1 == cursor->tree->depth, &cursor->path[level]);
}

static const char *descend(nl_page_cursor *cursor, nl_view key)
{
    const char *wrong = NULL;
    for (unsigned level = 0; !wrong && level < cursor->tree->depth; level++) {
        wrong = open_level(cursor, level);
        if (!wrong)
            wrong = search(cursor->pages, &cursor->path[level], level + 1 == cursor->tree->depth, key);
    }
    return wrong;
}

/* From `level` down, to the first or the last of each page. */
static const char *descend_edge(nl_page_cursor *cursor, unsigned level, bool last)
{
    for (; level < cursor->tree->depth; level++) {
        const char *wrong = open_level(cursor, level);
        if (wrong) return wrong;
        cursor->path[level].index = last ? cursor->path[level].count - 1 : 0;
    }
    return NULL;
}

static const char *arrive(nl_page_cursor *cursor)
{
    const step *leaf = &cursor->path[cursor->tree->depth - 1];
    node here;
    value found;
    if (!read_node(cursor->pages, leaf, leaf->index, &here)) return bad_page;
    const char *wrong = read_value(cursor->pages, &here, &found);
    cursor->key = here.key;
    cursor->value = found.bytes;
    cursor->found = !wrong;
    return wrong;
}

static const char *move(nl_page_cursor *cursor, bool backwards)
{
    cursor->found = false;
    for (unsigned level = cursor->tree->depth; level--;) {
        step *in = &cursor->path[level];
        if (backwards ? in->index == 0 : in->index + 1 >= in->count) continue;
        in->index = backwards ? in->index - 1 : in->index + 1;
        const char *wrong = descend_edge(cursor, level + 1, backwards);
        return wrong ? wrong : arrive(cursor);
    }
    return NULL;
}

const char *nl_pages_seek(nl_page_cursor *cursor, nl_view key, bool backwards)
{
    cursor->found = false;
    if (!cursor->tree->depth) return NULL;
    const char *wrong = descend(cursor, key);
    const step *leaf = &cursor->path[cursor->tree->depth - 1];
    if (wrong) return wrong;
    return backwards || leaf->index == leaf->count ? move(cursor, backwards) : arrive(cursor);
}

/* Keys that keep their order also bound the walk, where damage has made pages lead to each other. */
const char *nl_pages_step(nl_page_cursor *cursor, bool backwards)
{
    nl_view before = cursor->key;
    const char *wrong = move(cursor, backwards);
    if (wrong || !cursor->found) return wrong;
    return nl_view_compare(backwards ? cursor->key : before, backwards ? before : cursor->key) < 0
               ? NULL
               : "its keys are out of order";
}

static bool in_order(const nl_pages *pages, const nl_page_tree *tree, nl_view first, nl_view second)
{
    if (tree == &pages->records) return nl_view_compare(first, second) < 0;
    return nl_load_u64(first.data) < nl_load_u64(second.data);
}

/* All that LMDB assumes when it moves a page's nodes about. */
static const char *check_nodes(const nl_pages *pages, const nl_page_tree *tree, const step *in, bool leaf)
{
    size_t start = 0;
    size_t end = 0;
    nl_view before = {0};
    nl_pages_gap(in->page, &start, &end);
    size_t left = pages->page_bytes - end;
    if (!leaf && in->count < 2 && tree == &pages->records) return bad_page;
    for (unsigned i = 0; i < in->count; i++) {
        node here;
        value held = {0};
        if (!read_node(pages, in, i, &here)) return bad_page;
        const char *wrong = leaf ? read_value(pages, &here, &held) : NULL;
        if (wrong) return wrong;
        size_t offset = (size_t)(here.key.data - in->page) - NODE_BYTES;
        size_t size =
            (NODE_BYTES + here.key.len + (held.run ? sizeof(uint64_t) : held.bytes.len) + 1) / 2 * 2;
        if (offset < end || offset % 2 || size > left || size > pages->page_bytes / 2) return bad_page;
        left -= size;
        if (!leaf && i == 0) continue;
        if (tree != &pages->records && here.key.len != sizeof(uint64_t)) return bad_free_list;
        if (before.data && !in_order(pages, tree, before, here.key)) return "its keys are out of order";
        before = here.key;
    }
    return left ? bad_page : NULL;
}

static const char *check_path(const nl_page_cursor *cursor, unsigned level, nl_checked_pages *checked)
{
    for (; level < cursor->tree->depth; level++) {
        const step *in = &cursor->path[level];
        uint64_t number = nl_load_u64(in->page);
        if (checked->numbers[number % NL_CHECKED_PAGES] == number) continue;
        const char *wrong = check_nodes(cursor->pages, cursor->tree, in, level + 1 == cursor->tree->depth);
        if (wrong) return wrong;
        checked->numbers[number % NL_CHECKED_PAGES] = number;
    }
    return NULL;
}

const char *nl_pages_check_way(const nl_pages *pages, nl_view key, bool wide, nl_checked_pages *checked)
{
    /* A write mostly reads what it has just written. */
    uint64_t mark = nl_hash64(key.data, key.len) + 2 * pages->stamp + wide;
    if (checked->ways[mark % NL_CHECKED_WAYS] == mark) return NULL;
    nl_page_cursor way = {pages, &pages->records};
    const char *wrong = descend(&way, key);
    if (!wrong) wrong = check_path(&way, 0, checked);
    /* LMDB evens out a page with those beside it, and looks for the first key below each. */
    for (unsigned level = way.tree->depth; wide && !wrong && level-- > 1;) {
        step *above = &way.path[level - 1];
        unsigned own = above->index;
        for (unsigned i = own ? own - 1 : 0; !wrong && i <= own + 1 && i < above->count; i++) {
            above->index = i;
            for (int last = 0; !wrong && last < 2; last++) {
                wrong = descend_edge(&way, level, last);
                if (!wrong) wrong = check_path(&way, level, checked);
            }
        }
    }
    if (!wrong) checked->ways[mark % NL_CHECKED_WAYS] = mark;
    return wrong;
}

typedef struct audit {
    const nl_pages *pages;
    const nl_page_tree *tree;
    uint8_t *uses;
    uint64_t entries;
    uint64_t free_pages;
    nl_view last_key;
    nl_view least_key; /* What the branch above says of the next record; or empty. */
} audit;

static const char *claim(audit *all, uint64_t number, nl_page_use use)
{
    if (all->uses[number]) return two_uses;
    all->uses[number] = (uint8_t)use;
    return NULL;
}

/* A page in the tree of records lies on the way to its own last key. */
static bool holds_records(const nl_pages *pages, uint64_t number)
{
    nl_page_cursor way = {pages, &pages->records};
    step own;
    node last;
    if (open_page(pages, number, true, &own) && open_page(pages, number, false, &own)) return false;
    if (!read_node(pages, &own, own.count - 1, &last) || descend(&way, last.key)) return false;
    for (unsigned level = 0; level < way.tree->depth; level++)
        if (way.path[level].page == own.page) return true;
    return false;
}

static const char *audit_free_pages(audit *all, nl_view list)
{
    nl_cursor numbers = nl_cursor_of(list);
    uint64_t before = all->pages->used;
    const char *wrong = NULL;
    for (uint64_t count = nl_cursor_u64(&numbers); !wrong && count; count--) {
        uint64_t number = nl_cursor_u64(&numbers);
        wrong = number < NL_META_PAGES || number >= before ? bad_free_list : claim(all, number, NL_PAGE_FREE);
        if (!wrong && ++all->free_pages <= NEXT_FREE_PAGES && holds_records(all->pages, number))
            wrong = two_uses;
        before = number;
    }
    return numbers.failed ? bad_free_list : wrong;
}

static const char *audit_record(audit *all, const node *leaf)
{
    value held;
    const char *wrong = read_value(all->pages, leaf, &held);
    if (all->entries++ && !in_order(all->pages, all->tree, all->last_key, leaf->key))
        return "its keys are out of order";
    if (all->least_key.len && in_order(all->pages, all->tree, leaf->key, all->least_key))
        return "its keys are out of order";
    all->last_key = leaf->key;
    for (uint64_t i = 0; !wrong && i < held.run_pages; i++)
        wrong = claim(all, held.run + i, NL_PAGE_IN_VALUE);
    return wrong || all->tree == &all->pages->records ? wrong : audit_free_pages(all, held.bytes);
}

static const char *audit_page(audit *all, uint64_t number, unsigned level)
{
    bool leaf = level + 1 == all->tree->depth;
    step in;
    const char *wrong = open_page(all->pages, number, leaf, &in);
    if (!wrong) wrong = claim(all, number, NL_PAGE_IN_TREE);
    if (!wrong) wrong = check_nodes(all->pages, all->tree, &in, leaf);
    for (unsigned i = 0; !wrong && i < in.count; i++) {
        node here;
        if (!read_node(all->pages, &in, i, &here)) return bad_page;
        /* A child's key must lie above all that came before it. */
        if (!leaf && i && !in_order(all->pages, all->tree, all->last_key, here.key))
            return "its keys are out of order";
        if (!leaf && i) all->least_key = here.key;
        wrong = leaf ? audit_record(all, &here) : audit_page(all, here.head, level + 1);
    }
    return wrong;
}

static const char *audit_tree(const nl_pages *pages, const nl_page_tree *tree, uint8_t *uses)
{
    audit all = {pages, tree};
    all.uses = uses;
    const char *wrong = tree->depth ? audit_page(&all, tree->root, 0) : NULL;
    return wrong || all.entries == tree->entries ? wrong : "it has lost records";
}

const char *nl_pages_check_free_list(const nl_pages *pages, uint8_t *uses)
{
    return audit_tree(pages, &pages->free_list, uses);
}

const char *nl_pages_check_all(const nl_pages *pages, uint8_t *uses)
{
    const char *wrong = audit_tree(pages, &pages->records, uses);
    return wrong ? wrong : audit_tree(pages, &pages->free_list, uses);
}
