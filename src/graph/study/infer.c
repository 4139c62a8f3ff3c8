/* Keys, references and tables of edges. Names suggest, and values decide: small integers are among any
 * table's keys, and a column of remarks is often unique, so neither alone is enough. */
#include <math.h>

#include "base/str.h"
#include "graph/study/study.h"
#include "ops/rows/keys.h"

#define MAX_KEY_PARTS 4
#define MAX_KEY_COLUMNS 10
/* How many keys that hold in the sample are tried on the whole table. */
#define MAX_FULL_CHECKS 8

typedef nl_study_table table;
typedef nl_study_column column;

const nl_field *nl_study_field(const table *t, const char *name)
{
    for (size_t i = 0; name && i < t->schema->child_count; i++)
        if (nl_view_equal_fold(nl_view_str(t->schema->children[i]->name), nl_view_str(name)))
            return t->schema->children[i];
    return NULL;
}

static bool ends_with(nl_view text, const char *ending)
{
    size_t len = strlen(ending);
    return text.len >= len &&
           nl_view_equal_fold(nl_view_of(text.data + text.len - len, len), nl_view_str(ending));
}

/* The length of the ending by which a name says that it identifies something, or 0. */
static size_t key_ending(const char *name)
{
    static const char *const endings[] = {"_id", "_key", "_code", "_no",    "_number", "_uuid",
                                          "_sk", "key",  "code",  "number", "uuid"};
    for (size_t i = 0; i < NL_COUNT(endings); i++)
        if (ends_with(nl_view_str(name), endings[i])) return strlen(endings[i]);
    return nl_ends_with(name, "Id") || nl_ends_with(name, "ID") || strcmp(name, "id") == 0 ? 2 : 0;
}

nl_view nl_study_stem(const char *name)
{
    size_t len = strlen(name) - key_ending(name);
    size_t prefix = strcspn(name, "_") + 1;
    if (prefix > 3 || prefix >= len || nl_starts_with(name, "to_")) prefix = 0;
    return nl_view_of(name + prefix, len - prefix);
}

static bool is_measure(const column *c)
{
    static const char *const words[] = {"qty",   "quantity", "count",  "size",   "amount", "price", "total",
                                        "score", "stars",    "rating", "weight", "rank",   "year",  "_age"};
    for (size_t i = 0; i < NL_COUNT(words); i++)
        if (ends_with(nl_view_str(c->field->name), words[i])) return true;
    return nl_view_equal_fold(nl_view_str(c->field->name), nl_view_str("age"));
}

/* 2 if a column is named for the table, as from_airport_id or airport; 1 for the start of that, as custkey.
 */
static int naming(const column *c, const table *t)
{
    nl_view stem = nl_study_stem(c->field->name);
    size_t len = strlen(t->noun);
    if (ends_with(stem, t->noun) && (stem.len == len || stem.data[stem.len - len - 1] == '_')) return 2;
    return key_ending(c->field->name) && stem.len >= 3 && stem.len < len &&
           nl_view_equal_fold(stem, nl_view_of(t->noun, stem.len));
}

static bool is_named_for_another(const nl_study *s, const table *own, const column *c)
{
    for (const table *t = s->tables; t < s->tables + s->count; t++)
        if (naming(c, t) > naming(c, own)) return true;
    return false;
}

typedef struct candidate {
    const column *columns[MAX_KEY_PARTS];
    size_t count;
    double cost;
} candidate;

typedef NL_VEC(candidate) candidates;

static double part_cost(const table *t, const column *c)
{
    if (key_ending(c->field->name) || c->field == t->ends[0] || c->field == t->ends[1]) return 2;
    if (is_measure(c) || c->has_spaces) return 12;
    if (c == t->columns) return 3;
    if (c->target) return 4;
    if (c->field->kind >= NL_DATE && c->field->kind <= NL_TIMESTAMPTZ_NS) return 5;
    return c->is_integer ? 6 : 7;
}

static int compare_candidates(const void *a, const void *b)
{
    const candidate *both[] = {a, b};
    if (both[0]->cost != both[1]->cost) return both[0]->cost < both[1]->cost ? -1 : 1;
    for (size_t i = 0; i < NL_MIN(both[0]->count, both[1]->count); i++)
        if (both[0]->columns[i] != both[1]->columns[i])
            return both[0]->columns[i] < both[1]->columns[i] ? -1 : 1;
    return 0;
}

/* Adds the sets of `parts` that have enough values to be unique. Of two that are named alike, the one with
 * fewer values is less likely to be unique by chance. */
static bool add_composites(const table *t, const candidate *parts, size_t count, candidates *out)
{
    for (unsigned set = 1; set < 1U << count; set++) {
        candidate key = {0};
        double combinations = 1;
        if (__builtin_popcount(set) < 2 || __builtin_popcount(set) > MAX_KEY_PARTS) continue;
        for (const column *c = t->columns; c < t->columns + t->column_count; c++) {
            size_t i = 0;
            while (i < count && parts[i].columns[0] != c) i++;
            if (!(set >> i & 1)) continue;
            key.columns[key.count++] = c;
            key.cost += part_cost(t, c);
            combinations *= (double)c->values.len;
        }
        key.cost += log2(combinations + 1) / 100;
        if (combinations >= (double)t->columns->rows.len && !NL_VEC_PUSH(out, key)) return false;
    }
    return true;
}

static bool list_candidates(const nl_study *s, const table *t, candidates *out)
{
    candidate parts[NL_STUDY_COLUMNS];
    size_t count = 0;
    for (const column *c = t->columns; c < t->columns + t->column_count; c++) {
        if (c->unfit) continue;
        candidate alone = parts[count++] = (candidate){{c}, 1, part_cost(t, c)};
        if (is_named_for_another(s, t, c) || c->field == t->ends[0] || c->field == t->ends[1])
            alone.cost += 6;
        if (c->values.len == c->rows.len && !NL_VEC_PUSH(out, alone)) return false;
    }
    qsort(parts, count, sizeof *parts, compare_candidates);
    if (!add_composites(t, parts, NL_MIN(count, MAX_KEY_COLUMNS), out)) return false;
    if (out->len) qsort(out->items, out->len, sizeof *out->items, compare_candidates);
    return true;
}

/* Leaves the table's key as it is if none is found. */
static nilas_status search_key(nl_study *s, table *t, nilas_error *err)
{
    candidates keys = {0};
    nilas_status status = NILAS_OK;
    NL_CHECK_ALLOC(list_candidates(s, t, &keys));
    for (size_t i = 0, checks = 0; t->repeats && i < keys.len && checks < MAX_FULL_CHECKS; i++) {
        const candidate *key = &keys.items[i];
        const nl_field *fields[MAX_KEY_PARTS];
        bool unique = false;
        NL_CHECK(nl_ctx_check(s->ctx, err));
        NL_CHECK(nl_study_is_unique_in_sample(key->columns, key->count, &unique, err));
        if (!unique) continue;
        checks++;
        for (size_t part = 0; part < key->count; part++) fields[part] = key->columns[part]->field;
        NL_CHECK(nl_study_is_unique(s->ctx, t, fields, key->count, &unique, err));
        if (!unique) continue;
        for (t->key_count = 0; t->key_count < key->count; t->key_count++)
            t->key[t->key_count] = fields[t->key_count];
        t->repeats = false;
    }
cleanup:
    free(keys.items);
    return status;
}

static nilas_status take_declared_key(table *t, nilas_error *err)
{
    nl_field *known = NULL;
    NL_TRY(nl_key_columns(t->metadata, NULL, &known, err));
    bool usable = known && known->child_count <= NL_COUNT(t->key);
    for (size_t i = 0; usable && i < known->child_count; i++) usable = known->children[i]->kind != NL_STRUCT;
    for (size_t i = 0; usable && i < known->child_count; i++)
        if ((t->key[t->key_count] = nl_study_field(t, known->children[i]->name))) t->key_count++;
    nl_field_free(known);
    return NILAS_OK;
}

static bool is_pointed_at(const nl_study *s, const table *target)
{
    for (const table *t = s->tables; !target->ends[0] && t < s->tables + s->count; t++) {
        if (t->ends[0]) return true;
        for (size_t i = 0; t != target && i < t->column_count; i++)
            if (naming(&t->columns[i], target) == 2) return true;
    }
    return false;
}

/* A key that was declared, or that other tables point at, stays although rows share it: they are then
 * versions of one thing. An edge needs none if its ends tell the rows apart. */
static nilas_status find_key(nl_study *s, table *t, nilas_error *err)
{
    const char *guesses[] = {"~id", "id", nl_arena_printf(&s->arena, "%s_id", t->noun)};
    const nl_field *ends[] = {t->ends[0], t->ends[1], nl_study_field(t, "~label")};
    bool unique = false;
    NL_TRY(take_declared_key(t, err));
    bool declared = t->key_count;
    for (size_t i = 0; !t->key_count && i < NL_COUNT(guesses); i++)
        t->key_count = (t->key[0] = nl_study_field(t, guesses[i])) != NULL;
    if (t->key_count)
        NL_TRY(nl_study_is_unique(s->ctx, t, t->key, t->key_count, &unique, err));
    else if (t->ends[0])
        NL_TRY(nl_study_is_unique(s->ctx, t, ends, ends[2] ? 3 : 2, &unique, err));
    t->repeats = !unique;
    if (unique || declared || (t->key_count && is_pointed_at(s, t))) return NILAS_OK;
    NL_TRY(search_key(s, t, err));
    if (t->repeats) t->keys.len = 0;
    return NILAS_OK;
}

static void find_named_ends(table *t)
{
    static const char *const pairs[][2] = {
        {"~from", "~to"},     {"src", "dst"},       {"source", "target"},       {"from", "to"},
        {"src_id", "dst_id"}, {"from_id", "to_id"}, {"source_id", "target_id"}, {"start_id", "end_id"}};
    for (size_t i = 0; !t->ends[0] && i < NL_COUNT(pairs); i++) {
        t->ends[1] = nl_study_field(t, pairs[i][1]);
        t->ends[0] = t->ends[1] ? nl_study_field(t, pairs[i][0]) : NULL;
    }
}

/* For integers that are all among the keys: how much of the keys' range they span; or 1 if the keys are so
 * sparse that chance cannot explain it. */
static double spread(const nl_codes *values, const nl_codes *keys)
{
    double range = (double)keys->items[keys->len - 1] - (double)keys->items[0] + 1;
    if ((double)keys->len < range / 10 && values->len >= 3) return 1;
    return ((double)values->items[values->len - 1] - (double)values->items[0] + 1) / range;
}

/* How sure it is that a column refers to the table: 0 for not at all, and above 2 if its name agrees. */
static double evidence(const table *from, const column *c, const table *t)
{
    const column *key = t->key_count == 1 && !t->ends[0] ? nl_study_column_of(t, t->key[0]) : NULL;
    if (!key || key == c) return 0;
    bool comparable = key->is_integer == c->is_integer && c->values.len && t->keys.len;
    double found = comparable ? (double)nl_codes_shared(&c->values, &t->keys) / (double)c->values.len : 0;
    nl_view stem = nl_study_stem(c->field->name);
    int named = naming(c, t);
    if (!named && stem.len && key_ending(c->field->name) &&
        nl_view_equal_fold(stem, nl_study_stem(key->field->name)))
        named = 1;
    if (!named && !c->is_integer && !(from->key_count == 1 && from->key[0] == c->field) &&
        nl_view_equal_fold(nl_view_str(c->field->name), nl_view_str(key->field->name)))
        named = 1;
    if (named && (found >= 0.5 || (named == 2 && nl_ends_with(c->field->name, "_id"))))
        return 2 + named + found;
    if (c->field == from->ends[0] || c->field == from->ends[1])
        return found ? found + (double)c->values.len / (double)t->keys.len / 1000 : 0;
    if ((from->key_count == 1 && from->key[0] == c->field) || is_measure(c)) return 0;
    /* Many texts are not among the keys by chance, so a few may be missing. */
    if (found < (!c->is_integer && c->values.len >= 20 ? 0.9 : 0.99)) return 0;
    if (!c->is_integer)
        return c->field->kind >= NL_UUID ? 1 + (double)c->values.len / (double)t->keys.len / 2 : 0;
    double span = spread(&c->values, &t->keys);
    bool is_many = c->values.len >= 20 || (c->values.len >= 2 && 2 * c->values.len >= t->keys.len);
    if (key_ending(c->field->name) && !ends_with(nl_view_str(c->field->name), "number"))
        return span >= 0.3 ? span : 0;
    return span == 1 || (span >= 0.8 && is_many) ? span : 0;
}

static void find_references(const nl_study *s, table *from)
{
    for (column *c = from->columns; c < from->columns + from->column_count; c++) {
        double best = 0;
        for (const table *t = s->tables; t < s->tables + s->count; t++) {
            double score = evidence(from, c, t);
            if (score <= best) continue;
            best = score;
            c->target = t;
            c->by_values = score <= 2;
        }
    }
    /* Beside a reference by name, other numbers in the same range are more likely quantities. */
    for (column *c = from->columns; !from->ends[0] && c < from->columns + from->column_count; c++)
        for (const column *other = from->columns; other < from->columns + from->column_count; other++)
            if (c->by_values && c->is_integer && !key_ending(c->field->name) && other->target == c->target &&
                !other->by_values)
                c->target = NULL;
}

/* A table with no single key and two references, which no row lacks, joins them. */
static void find_joined_ends(table *t)
{
    const column *found[2] = {NULL, NULL};
    size_t count = 0;
    for (size_t i = 0; !t->ends[0] && t->key_count != 1 && i < t->column_count; i++)
        if (t->columns[i].target && count++ < 2) found[count - 1] = &t->columns[i];
    if (count != 2 || found[0]->unfit || found[1]->unfit) return;
    for (size_t side = 0; side < 2; side++) t->ends[side] = found[side]->field;
    if (t->key_count == 2 && t->key[0] == t->ends[0] && t->key[1] == t->ends[1]) t->key_count = 0;
}

nilas_status nl_study_run(nl_study *s, nilas_error *err)
{
    table *end = s->tables + s->count;
    for (table *t = s->tables; t < end; t++) {
        NL_TRY(nl_study_sample(s->ctx, t, err));
        find_named_ends(t);
    }
    for (table *t = s->tables; t < end; t++) NL_TRY(find_key(s, t, err));
    for (table *t = s->tables; t < end; t++) find_references(s, t);
    /* References are likely parts of a key. */
    for (table *t = s->tables; t < end; t++)
        if (t->repeats && !t->key_count) NL_TRY(search_key(s, t, err));
    for (table *t = s->tables; t < end; t++) find_joined_ends(t);
    return NILAS_OK;
}
