/* What a process knows of the store: an ordered map with holes, as of several stamps. Private to
 * catalog/postgres/. Not for several threads at once.
 *
 * Invariants:
 * 1. It has been told of every key that changed since it began. So a value that was read as of any of its
 *    stamps, of a key with no change up to then, has held since it began.
 * 2. Bytes that it hands out do not move or change until it is freed. */
#ifndef NL_CATALOG_POSTGRES_MIRROR_H
#define NL_CATALOG_POSTGRES_MIRROR_H

#include "base/arena.h"

#define NL_MIRROR_LEVELS 12

/* A value with no data is absent. No key is empty. */
typedef struct nl_pair {
    nl_view key;
    nl_view value;
} nl_pair;

/* From `low` up to but not `high`. */
typedef struct nl_key_range {
    nl_view low;
    nl_view high;
} nl_key_range;

typedef struct nl_mirror {
    nl_arena arena;
    struct nl_mirror_node *first;   /* Stands before every key. */
    struct nl_mirror_node **recent; /* By the hash of the key, some that were lately used. */
    size_t count;
} nl_mirror;

/* All that return a bool return false when memory ran out, and what they have told it stays true. If it
 * `is_whole`, it knows that the store is empty. */
bool nl_mirror_start(nl_mirror *mirror, bool is_whole);
void nl_mirror_end(nl_mirror *mirror);
/* The key has this value from `stamp` on, which is not 0 and not below any that it was given before. */
bool nl_mirror_change(nl_mirror *mirror, uint64_t stamp, nl_pair pair);
/* The key had this value as of `stamp`. */
bool nl_mirror_learn(nl_mirror *mirror, uint64_t stamp, nl_pair pair);
/* As of `stamp` the range had no keys but those that it has learnt. */
bool nl_mirror_learn_range(nl_mirror *mirror, uint64_t stamp, nl_key_range range);

/* Finds the first key of `range` as of `stamp`, or the last; out->key has no data if there is none. With
 * `deletions`, keys that a change has deleted count. Returns false if it does not know, and then narrows
 * `range` to what must be learnt. */
bool nl_mirror_seek(const nl_mirror *mirror, uint64_t stamp, nl_key_range *range, bool backwards,
                    bool deletions, nl_pair *out);

#endif
