#include "catalog/store/tree.h"

#define LEVEL_BITS 3
#define MAX_LEVEL 20
/* The level of a root, which only its node tells. */
#define ANY_LEVEL (MAX_LEVEL + 1)

/* A key and its value at level -1; else a subtree, as its last key and its id. */
typedef struct item {
    nl_view key;
    nl_view value;
    int level;
} item;

typedef struct node {
    int level;
    nl_cursor items;
} node;

static int key_level(nl_view key)
{
    uint8_t hash[NL_SHA256_SIZE];
    nl_sha256(key.data, key.len, hash);
    int zeros = __builtin_clzll(__builtin_bswap64(nl_load_u64(hash)) | 1);
    return NL_MIN(zeros / LEVEL_BITS, MAX_LEVEL);
}

static item root_item(const nl_id *root)
{
    return (item){.value = nl_id_view(root), .level = ANY_LEVEL};
}

/* Checks all of the node, so that node_next() cannot fail. Levels fall on the way down, which ends walks. */
static nilas_status node_load(nl_db_txn *txn, const item *subtree, node *out, nilas_error *err)
{
    char text[NL_ID_TEXT_SIZE];
    nl_cursor id_bytes = nl_cursor_of(subtree->value);
    nl_id id = nl_cursor_id(&id_bytes);
    NL_TRY(nl_object_get(txn, NL_DB_NODES, &id, &out->items, err));
    out->level = nl_cursor_u8(&out->items);
    nl_cursor rest = out->items;
    bool sound = subtree->level == ANY_LEVEL ? out->level <= MAX_LEVEL : out->level == subtree->level;
    while (sound && nl_cursor_left(&rest)) {
        sound = nl_key_valid(nl_cursor_sized(&rest));
        size_t len = nl_cursor_sized(&rest).len;
        sound = sound && (out->level ? len == sizeof id : len > 0);
    }
    if (sound && !rest.failed) return NILAS_OK;
    return nl_db_damaged(txn, err, "tree node %s is malformed", nl_id_short(&id, text));
}

static bool node_next(node *from, item *out)
{
    if (!nl_cursor_left(&from->items)) return false;
    out->key = nl_cursor_sized(&from->items);
    out->value = nl_cursor_sized(&from->items);
    out->level = from->level - 1;
    return true;
}

nilas_status nl_tree_get(nl_db_txn *txn, const nl_id *root, nl_view key, nl_view *out, nilas_error *err)
{
    item at = root_item(root);
    int order = 1;
    while (at.level >= 0 && order >= 0) {
        node parent;
        NL_TRY(node_load(txn, &at, &parent, err));
        order = -1;
        while (order < 0 && node_next(&parent, &at)) order = nl_view_compare(at.key, key);
    }
    *out = order == 0 ? at.value : (nl_view){0};
    return NILAS_OK;
}

/* Walks a tree in order. Its front item is either passed over whole, or opened. */
typedef struct walk {
    nl_db_txn *txn;
    node path[MAX_LEVEL + 1];
    size_t depth;
    item front;
    bool done;
} walk;

static void walk_skip(walk *tree)
{
    while (tree->depth && !node_next(&tree->path[tree->depth - 1], &tree->front)) tree->depth--;
    tree->done = tree->depth == 0;
}

/* With an arena, the node is copied, so that the store may change during the walk. */
static nilas_status walk_open(walk *tree, nl_arena *arena, nilas_error *err)
{
    node *opened = &tree->path[tree->depth];
    NL_TRY(node_load(tree->txn, &tree->front, opened, err));
    if (arena) {
        size_t len = nl_cursor_left(&opened->items);
        const char *copy = nl_arena_copy(arena, opened->items.at, len);
        NL_TRY_ALLOC(copy);
        opened->items = nl_cursor_of(nl_view_of(copy, len));
    }
    tree->depth++;
    walk_skip(tree);
    return NILAS_OK;
}

static walk walk_of(nl_db_txn *txn, const nl_id *root)
{
    return (walk){.txn = txn, .front = root_item(root)};
}

nilas_status nl_tree_scan(nl_db_txn *txn, const nl_id *root, nl_view prefix, nl_view from,
                          nl_db_visit_fn visit, void *arg, nilas_error *err)
{
    walk tree = walk_of(txn, root);
    bool stop = false;
    if (nl_view_compare(from, prefix) < 0) from = prefix;
    NL_TRY(walk_open(&tree, NULL, err));
    while (!tree.done && !stop) {
        nl_view key = tree.front.key;
        if (nl_view_compare(key, from) < 0) {
            walk_skip(&tree);
        } else if (tree.front.level >= 0) {
            NL_TRY(walk_open(&tree, NULL, err));
        } else {
            if (!nl_view_equal(nl_view_of(key.data, NL_MIN(key.len, prefix.len)), prefix)) break;
            NL_TRY(visit(arg, key, tree.front.value, &stop, err));
            walk_skip(&tree);
        }
    }
    return NILAS_OK;
}

nilas_status nl_tree_mark(nl_db_txn *txn, const nl_id *root, nl_map *seen, nl_db_visit_fn visit, void *arg,
                          nilas_error *err)
{
    for (walk tree = walk_of(txn, root); !tree.done;) {
        bool added = false;
        bool stop = false;
        if (tree.front.level < 0)
            NL_TRY(visit(arg, tree.front.key, tree.front.value, &stop, err));
        else
            NL_TRY_ALLOC(nl_map_put(seen, tree.front.value, &added));
        if (added)
            NL_TRY(walk_open(&tree, NULL, err));
        else
            walk_skip(&tree);
    }
    return NILAS_OK;
}

/* Both fronts are keys, or their walks are done. */
static nilas_status diff_keys(walk *from, walk *to, nl_tree_diff_fn visit, void *arg, nilas_error *err)
{
    int order =
        from->done || to->done ? from->done - to->done : nl_view_compare(from->front.key, to->front.key);
    nl_view before = order <= 0 ? from->front.value : (nl_view){0};
    nl_view after = order >= 0 ? to->front.value : (nl_view){0};
    if (!nl_view_equal(before, after))
        NL_TRY(visit(arg, order <= 0 ? from->front.key : to->front.key, before, after, err));
    if (order <= 0) walk_skip(from);
    if (order >= 0) walk_skip(to);
    return NILAS_OK;
}

nilas_status nl_tree_diff(nl_db_txn *txn, const nl_id *from, const nl_id *to, nl_tree_diff_fn visit,
                          void *arg, nilas_error *err)
{
    walk left = walk_of(txn, from);
    walk right = walk_of(txn, to);
    while (!left.done || !right.done) {
        int left_level = left.done ? -1 : left.front.level;
        int right_level = right.done ? -1 : right.front.level;
        if (left_level < 0 && right_level < 0) {
            NL_TRY(diff_keys(&left, &right, visit, arg, err));
        } else if (left_level == right_level && nl_view_equal(left.front.value, right.front.value)) {
            walk_skip(&left);
            walk_skip(&right);
        } else {
            if (left_level >= right_level) NL_TRY(walk_open(&left, NULL, err));
            if (right_level >= left_level) NL_TRY(walk_open(&right, NULL, err));
        }
    }
    return NILAS_OK;
}

/* Takes items in order, and stores each node as it ends. */
typedef struct builder {
    nl_db_txn *txn;
    struct {
        nl_buf bytes;
        size_t count;
        item last;
        nl_id last_id;
    } open[MAX_LEVEL + 1];
} builder;

static void builder_append(builder *tree, const item *next)
{
    int level = next->level + 1;
    nl_buf *bytes = &tree->open[level].bytes;
    if (tree->open[level].count++ == 0) {
        bytes->len = 0;
        nl_buf_put_u8(bytes, NL_CATALOG_FORMAT);
        nl_buf_put_u8(bytes, (uint8_t)level);
    }
    nl_buf_put_sized(bytes, next->key);
    nl_buf_put_sized(bytes, next->value);
    tree->open[level].last = *next;
    if (level) memcpy(tree->open[level].last_id.bytes, next->value.data, sizeof(nl_id));
}

/* Stores the open node of `level`, and adds it to the one above. */
static nilas_status builder_close(builder *tree, int level, nilas_error *err)
{
    nl_id id;
    NL_TRY(nl_object_put(tree->txn, NL_DB_NODES, &tree->open[level].bytes, &id, err));
    tree->open[level].count = 0;
    builder_append(tree, &(item){tree->open[level].last.key, nl_id_view(&id), level});
    return NILAS_OK;
}

static nilas_status builder_add(builder *tree, const item *next, nilas_error *err)
{
    builder_append(tree, next);
    int ends = key_level(next->key);
    for (int level = next->level + 1; level < ends; level++) NL_TRY(builder_close(tree, level, err));
    return NILAS_OK;
}

static bool builder_is_empty(const builder *tree, int from_level, int to_level)
{
    for (int level = from_level; level <= to_level; level++)
        if (tree->open[level].count) return false;
    return true;
}

/* The root is the highest node with several children. */
static nilas_status builder_finish(builder *tree, nl_id *out, nilas_error *err)
{
    int top = 0;
    for (; top < MAX_LEVEL && !builder_is_empty(tree, top + 1, MAX_LEVEL); top++)
        if (tree->open[top].count) NL_TRY(builder_close(tree, top, err));
    if (tree->open[top].count == 0) return nl_tree_empty(tree->txn, out, err);
    if (top == 0 || tree->open[top].count > 1)
        return nl_object_put(tree->txn, NL_DB_NODES, &tree->open[top].bytes, out, err);
    for (*out = tree->open[top].last_id;;) {
        node lone;
        item child = root_item(out);
        NL_TRY(node_load(tree->txn, &child, &lone, err));
        if (lone.level == 0 || !node_next(&lone, &child) || nl_cursor_left(&lone.items)) return NILAS_OK;
        memcpy(out->bytes, child.value.data, sizeof out->bytes);
    }
}

nilas_status nl_tree_empty(nl_db_txn *txn, nl_id *out, nilas_error *err)
{
    uint8_t bytes[] = {NL_CATALOG_FORMAT, 0};
    return nl_object_put(txn, NL_DB_NODES, &(nl_buf){.data = bytes, .len = sizeof bytes}, out, err);
}

static int compare_edits(const void *a, const void *b)
{
    return nl_view_compare(((const nl_tree_edit *)a)->key, ((const nl_tree_edit *)b)->key);
}

/* Whether the old subtree is also one of the new tree: no edit falls in it, and it starts and ends as it did.
 * The last subtree of a level ends only because the keys do. */
static bool can_reuse(const builder *tree, const item *subtree, const nl_tree_edit *next_edit)
{
    if (!builder_is_empty(tree, 0, subtree->level)) return false;
    return !next_edit ||
           (nl_view_compare(subtree->key, next_edit->key) < 0 && key_level(subtree->key) > subtree->level);
}

static nilas_status rebuild(builder *tree, walk *old, const nl_tree_edit *edits, size_t count,
                            nl_arena *arena, nilas_error *err)
{
    NL_TRY(walk_open(old, arena, err));
    for (size_t at = 0; !old->done || at < count;) {
        const nl_tree_edit *edit = at < count ? &edits[at] : NULL;
        if (!old->done && old->front.level >= 0 && !can_reuse(tree, &old->front, edit)) {
            NL_TRY(walk_open(old, arena, err));
            continue;
        }
        int order = edit ? 1 : -1;
        if (edit && !old->done) order = nl_view_compare(old->front.key, edit->key);
        /* A key that did not end its node before ends none now, so it need not be hashed. */
        if (order < 0 && nl_cursor_left(&old->path[old->depth - 1].items))
            builder_append(tree, &old->front);
        else if (order < 0)
            NL_TRY(builder_add(tree, &old->front, err));
        if (order <= 0) walk_skip(old);
        if (order >= 0 && edit->value.data)
            NL_TRY(builder_add(tree, &(item){edit->key, edit->value, -1}, err));
        at += order >= 0;
    }
    return NILAS_OK;
}

nilas_status nl_tree_apply(nl_db_txn *txn, const nl_id *root, nl_tree_edit *edits, size_t count, nl_id *out,
                           nilas_error *err)
{
    builder tree = {.txn = txn};
    walk old = walk_of(txn, root);
    nl_arena arena = {0};
    if (count) qsort(edits, count, sizeof *edits, compare_edits);
    nilas_status status = rebuild(&tree, &old, edits, count, &arena, err);
    if (status == NILAS_OK) status = builder_finish(&tree, out, err);
    for (size_t i = 0; i < NL_COUNT(tree.open); i++) nl_buf_free(&tree.open[i].bytes);
    nl_arena_free(&arena);
    return status;
}
