/* LMDB's file, read with every offset checked. LMDB trusts its pages, and dies of a signal on a damaged one.
 * So all reads go through here, and LMDB only writes, to pages that were checked first. Private to db*.c.
 *
 * Each function returns what is wrong, as a static string, or NULL. None leaves the file, even if that is
 * being overwritten. */
#ifndef NL_CATALOG_STORE_DB_PAGES_H
#define NL_CATALOG_STORE_DB_PAGES_H

#include "base/buf.h"

#define NL_META_PAGES 2
#define NL_META_BYTES 152
#define NL_MAX_TREE_DEPTH 32
#define NL_CHECKED_PAGES 1024
#define NL_CHECKED_WAYS 64

typedef struct nl_page_tree {
    uint64_t root;
    uint64_t entries;
    unsigned depth; /* 0 if it is empty. */
} nl_page_tree;

/* The file as one commit left it. */
typedef struct nl_pages {
    const uint8_t *map;
    size_t page_bytes;
    uint64_t stamp;
    uint64_t used;     /* Pages, free ones included. */
    uint64_t readable; /* Those of them that the file has; free ones at its end may be missing. */
    nl_page_tree records;
    nl_page_tree free_list;
} nl_pages;

/* Reads the NL_META_BYTES of one meta page. The caller then sets `map` and `readable`. */
const char *nl_pages_decode(const uint8_t *meta, nl_pages *out);
/* Only its stamp, unchecked. */
uint64_t nl_pages_stamp(const uint8_t *meta);

/* Starts as {.pages, .tree}. */
typedef struct nl_page_cursor {
    const nl_pages *pages;
    const nl_page_tree *tree;
    bool found; /* Else it has run off an end. */
    nl_view key;
    nl_view value;
    struct nl_page_step {
        const uint8_t *page;
        unsigned count;
        unsigned index;
    } path[NL_MAX_TREE_DEPTH];
} nl_page_cursor;

/* To the first key that is not less than `key`; or, `backwards`, to the last that is less. */
const char *nl_pages_seek(nl_page_cursor *cursor, nl_view key, bool backwards);
const char *nl_pages_step(nl_page_cursor *cursor, bool backwards);

/* Pages that need no second look. Starts as {0}. */
typedef struct nl_checked_pages {
    uint64_t numbers[NL_CHECKED_PAGES];
    uint64_t ways[NL_CHECKED_WAYS]; /* Hashes of keys, each with the stamp at which its way was checked. */
} nl_checked_pages;

/* Checks the pages that LMDB needs to find or store `key`; if `wide`, also to delete it or to step on from
 * it. */
const char *nl_pages_check_way(const nl_pages *pages, nl_view key, bool wide, nl_checked_pages *checked);

typedef enum nl_page_use { NL_PAGE_UNSEEN, NL_PAGE_FREE, NL_PAGE_IN_TREE, NL_PAGE_IN_VALUE } nl_page_use;

/* Checks every page, and that none has two uses. Fills `uses`, which starts as a zero for each used page. */
const char *nl_pages_check_all(const nl_pages *pages, uint8_t *uses);
/* The same for only the list of free pages, which any write may use. */
const char *nl_pages_check_free_list(const nl_pages *pages, uint8_t *uses);
/* The bytes of a page in a tree that hold nothing. */
void nl_pages_gap(const uint8_t *page, size_t *out_start, size_t *out_end);

#endif
