/* A skip list. Beside the keys that exist or did, it has a node at each end of a range that it has learnt. */
#include "catalog/postgres/mirror.h"

#include "base/hash.h"

#define RECENT_NODES 1024

typedef struct version {
    uint64_t stamp; /* 0 if it has held since the mirror began. */
    nl_view value;
    struct version *older;
} version;

typedef struct nl_mirror_node {
    nl_view key;
    version *newest;
    bool is_gap_known; /* No key has ever lain between this node and the next. */
    struct nl_mirror_node *next[];
} node;

static node *new_node(nl_mirror *mirror, nl_view key, size_t levels)
{
    node *made = nl_arena_alloc(&mirror->arena, 1, sizeof(node) + levels * sizeof(node *));
    const char *copy = nl_arena_copy(&mirror->arena, key.data, key.len);
    if (!made || !copy) return NULL;
    made->key = nl_view_of(copy, key.len);
    return made;
}

static version *new_version(nl_mirror *mirror, uint64_t stamp, nl_view value, version *older)
{
    version *made = NL_ARENA_NEW(&mirror->arena, version, 1);
    const char *copy = value.data ? nl_arena_copy(&mirror->arena, value.data, value.len) : NULL;
    if (!made || (value.data && !copy)) return NULL;
    *made = (version){stamp, nl_view_of(copy, value.len), older};
    return made;
}

bool nl_mirror_start(nl_mirror *mirror, bool is_whole)
{
    *mirror = (nl_mirror){0};
    mirror->first = new_node(mirror, nl_view_str(""), NL_MIRROR_LEVELS);
    mirror->recent = NL_ARENA_NEW(&mirror->arena, node *, RECENT_NODES);
    if (!mirror->first || !mirror->recent) return false;
    mirror->first->is_gap_known = is_whole;
    return (mirror->first->newest = new_version(mirror, 0, (nl_view){0}, NULL)) != NULL;
}

void nl_mirror_end(nl_mirror *mirror)
{
    nl_arena_free(&mirror->arena);
}

/* The last node below `key`, else the first of all. `path` may be NULL. */
static node *find_below(const nl_mirror *mirror, nl_view key, node **path)
{
    node *at = mirror->first;
    for (size_t level = NL_MIRROR_LEVELS; level--;) {
        while (at->next[level] && nl_view_compare(at->next[level]->key, key) < 0) at = at->next[level];
        if (path) path[level] = at;
    }
    return at;
}

static node **recent_place(const nl_mirror *mirror, nl_view key)
{
    return &mirror->recent[nl_hash64(key.data, key.len) % RECENT_NODES];
}

/* The node of `key`, else the last below it. */
static node *find(const nl_mirror *mirror, nl_view key)
{
    node **recent = recent_place(mirror, key);
    if (*recent && nl_view_equal((*recent)->key, key)) return *recent;
    node *at = find_below(mirror, key, NULL);
    return at->next[0] && nl_view_equal(at->next[0]->key, key) ? (*recent = at->next[0]) : at;
}

static node *touch(nl_mirror *mirror, nl_view key)
{
    node *path[NL_MIRROR_LEVELS];
    node *before = find_below(mirror, key, path);
    if (!key.len) return before;
    if (before->next[0] && nl_view_equal(before->next[0]->key, key)) return before->next[0];
    uint64_t dice = nl_hash64(&mirror->count, sizeof mirror->count) | (uint64_t)1
                                                                          << 2 * (NL_MIRROR_LEVELS - 1);
    size_t levels = 1 + (size_t)__builtin_ctzll(dice) / 2;
    node *made = new_node(mirror, key, levels);
    if (!made) return NULL;
    made->is_gap_known = before->is_gap_known;
    if (made->is_gap_known && !(made->newest = new_version(mirror, 0, (nl_view){0}, NULL))) return NULL;
    for (size_t level = 0; level < levels; level++) {
        made->next[level] = path[level]->next[level];
        path[level]->next[level] = made;
    }
    mirror->count++;
    return *recent_place(mirror, key) = made;
}

/* What it points to is NULL if the value as of `stamp` is not known. */
static version **version_at(node *at, uint64_t stamp)
{
    version **link = &at->newest;
    while (*link && (*link)->stamp > stamp) link = &(*link)->older;
    return link;
}

bool nl_mirror_change(nl_mirror *mirror, uint64_t stamp, nl_pair pair)
{
    node *at = touch(mirror, pair.key);
    version *made = at ? new_version(mirror, stamp, pair.value, at->newest) : NULL;
    if (made) at->newest = made;
    return made != NULL;
}

static bool settle(nl_mirror *mirror, node *at, uint64_t stamp, nl_view value)
{
    version **link = version_at(at, stamp);
    return *link || (*link = new_version(mirror, 0, value, NULL));
}

bool nl_mirror_learn(nl_mirror *mirror, uint64_t stamp, nl_pair pair)
{
    node *at = touch(mirror, pair.key);
    return at && settle(mirror, at, stamp, pair.value);
}

bool nl_mirror_learn_range(nl_mirror *mirror, uint64_t stamp, nl_key_range range)
{
    if (nl_view_compare(range.low, range.high) >= 0) return true;
    node *at = touch(mirror, range.low);
    const node *end = touch(mirror, range.high);
    if (!at || !end) return false;
    for (; at != end; at = at->next[0]) {
        if (!settle(mirror, at, stamp, (nl_view){0})) return false;
        at->is_gap_known = true;
    }
    return true;
}

static bool counts(const version *found, bool deletions)
{
    return found->value.data || (deletions && found->stamp);
}

static bool seek_first(const nl_mirror *mirror, uint64_t stamp, nl_key_range *range, bool deletions,
                       nl_pair *out)
{
    node *at = find(mirror, range->low);
    bool is_below = at == mirror->first || !nl_view_equal(at->key, range->low);
    if (is_below && !at->is_gap_known) return false;
    for (at = is_below ? at->next[0] : at; at && nl_view_compare(at->key, range->high) < 0;
         at = at->next[0]) {
        const version *found = *version_at(at, stamp);
        if (found && counts(found, deletions)) {
            *out = (nl_pair){at->key, found->value};
            return true;
        }
        /* Nothing lies between a key and the same with a zero after it. */
        bool is_last = range->high.len == at->key.len + 1 && !range->high.data[at->key.len] &&
                       memcmp(range->high.data, at->key.data, at->key.len) == 0;
        if (found && (at->is_gap_known || is_last)) continue;
        range->low = at->key;
        return false;
    }
    return true;
}

static bool seek_last(const nl_mirror *mirror, uint64_t stamp, nl_key_range *range, bool deletions,
                      nl_pair *out)
{
    for (nl_view high = range->high; nl_view_compare(range->low, high) < 0;) {
        node *at = find_below(mirror, high, NULL);
        const version *found = *version_at(at, stamp);
        bool is_inside = nl_view_compare(at->key, range->low) >= 0;
        if (!at->is_gap_known || (is_inside && !found)) {
            range->high = high;
            return false;
        }
        if (is_inside && counts(found, deletions)) {
            *out = (nl_pair){at->key, found->value};
            break;
        }
        high = at->key;
    }
    return true;
}

bool nl_mirror_seek(const nl_mirror *mirror, uint64_t stamp, nl_key_range *range, bool backwards,
                    bool deletions, nl_pair *out)
{
    *out = (nl_pair){0};
    if (nl_view_compare(range->low, range->high) >= 0) return true;
    return (backwards ? seek_last : seek_first)(mirror, stamp, range, deletions, out);
}
