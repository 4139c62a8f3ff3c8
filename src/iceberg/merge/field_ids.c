/* Which columns of the three states are the same.
 *
 * Branches can hand out one id to different columns, and an earlier merge may have given a column another id.
 * So an id means one column in two states only if they have known it by the same name; a column with no such
 * twin is looked for by its name. The result keeps our ids, but for a column that only they have retyped. */
#include "iceberg/merge/merger.h"

/* Every field that a table has had. */
typedef struct registry {
    const nl_table_state *state;
    nl_map first; /* Id -> the field as it first appeared. Parents come before their members. */
    nl_map names; /* Id and name. */
    nl_map parents;
    nl_map replaced; /* By a column of another type; and those columns: */
    nl_map retyped;
    nl_buf key;
} registry;

static nl_view name_key(registry *fields, int32_t id, const char *name)
{
    fields->key.len = 0;
    nl_buf_put_u32(&fields->key, (uint32_t)id);
    /* A load matches names in any case, and many engines cannot tell them apart. */
    for (; *name; name++)
        nl_buf_put_u8(&fields->key, (uint8_t)(*name >= 'A' && *name <= 'Z' ? *name | 0x20 : *name));
    return nl_buf_view(&fields->key);
}

static bool set_number(nl_map *map, int32_t id, int32_t number)
{
    nl_map_entry *entry = nl_map_put(map, NL_ID32(id), NULL);
    if (entry) entry->number = number;
    return entry;
}

static int32_t number_or(const nl_map *map, int32_t id, int32_t fallback)
{
    const nl_map_entry *entry = nl_map_find(map, NL_ID32(id));
    return entry ? (int32_t)entry->number : fallback;
}

static bool enrol(registry *fields, const nl_field *parent, int32_t parent_id)
{
    for (size_t i = 0; parent->kind != NL_VARIANT && i < parent->child_count; i++) {
        nl_field *field = parent->children[i];
        nl_map_entry *first = nl_map_put(&fields->first, NL_ID32(field->id), NULL);
        if (!first) return false;
        if (!first->pointer) first->pointer = field;
        if (!set_number(&fields->parents, field->id, parent_id) ||
            !nl_map_put(&fields->names, name_key(fields, field->id, field->name), NULL) ||
            !enrol(fields, field, field->id))
            return false;
    }
    return !fields->key.failed;
}

static void registry_free(registry *fields)
{
    nl_map_free(&fields->first);
    nl_map_free(&fields->names);
    nl_map_free(&fields->parents);
    nl_map_free(&fields->replaced);
    nl_map_free(&fields->retyped);
    nl_buf_free(&fields->key);
}

static const nl_field *first_of(const registry *fields, int32_t id)
{
    const nl_map_entry *entry = nl_map_find(&fields->first, NL_ID32(id));
    return entry ? entry->pointer : NULL;
}

static const nl_field *now_of(const registry *fields, int32_t id)
{
    return nl_field_find_id(fields->state->schema->root, id);
}

static bool note_retyping(registry *fields, const nl_field *old)
{
    if (!nl_was_retyped(fields->state->version.metadata, old->id) || now_of(fields, old->id)) return true;
    for (size_t i = 0; i < fields->first.len; i++) {
        const nl_field *next = fields->first.entries[i].pointer;
        if (nl_takes_fractions(old, next) && next->id > old->id &&
            number_or(&fields->parents, next->id, 0) == number_or(&fields->parents, old->id, 0) &&
            nl_map_find(&fields->names, name_key(fields, old->id, next->name)))
            return set_number(&fields->replaced, old->id, 1) && set_number(&fields->retyped, next->id, 1);
    }
    return true;
}

static bool enrol_state(registry *fields, const nl_table_state *state)
{
    const nl_metadata *table = state->version.metadata;
    bool ok = true;
    fields->state = state;
    for (size_t i = 0; ok && i < table->schema_count; i++)
        ok = table->schemas[i].id > state->last_schema_id ||
             enrol(fields, table->schemas[i].root, NL_NO_FIELD_ID);
    ok = ok && enrol(fields, state->schema->root, NL_NO_FIELD_ID);
    for (size_t i = 0; ok && table->schema_count > 1 && i < fields->first.len; i++)
        ok = note_retyping(fields, fields->first.entries[i].pointer);
    return ok;
}

/* Whether schemas were removed, and with them the names that its columns once had. */
static bool was_pruned(const nl_metadata *table)
{
    for (size_t i = 0; i < table->schema_count; i++)
        if ((size_t)table->schemas[i].id >= table->schema_count) return true;
    return false;
}

/* The columns of `from` and the same ones in `to`, by their ids. */
typedef struct pairing {
    registry *from;
    registry *to;
    bool from_base;
    nl_map forth;
    nl_map back;
} pairing;

static bool could_be(const pairing *pairs, const nl_field *a, const nl_field *b)
{
    int32_t parent = number_or(&pairs->from->parents, a->id, 0);
    if (parent != NL_NO_FIELD_ID) parent = number_or(&pairs->forth, parent, INT32_MIN);
    if (parent != number_or(&pairs->to->parents, b->id, 0) || nl_map_find(&pairs->back, NL_ID32(b->id)))
        return false;
    if (nl_map_find(&pairs->from->replaced, NL_ID32(a->id)) ||
        nl_map_find(&pairs->to->replaced, NL_ID32(b->id)))
        return false;
    if ((nl_takes_fractions(a, b) && nl_map_find(&pairs->to->retyped, NL_ID32(b->id))) ||
        (nl_takes_fractions(b, a) && nl_map_find(&pairs->from->retyped, NL_ID32(a->id))))
        return true;
    if (nl_kind_is_nested(a->kind)) return a->kind == b->kind;
    return nl_type_promotes(a, b, NL_MAX_FORMAT_VERSION) || nl_type_promotes(b, a, NL_MAX_FORMAT_VERSION);
}

static bool share_a_name(const pairing *pairs, const nl_field *a, const nl_field *b)
{
    return nl_map_find(&pairs->from->names, name_key(pairs->from, a->id, b->name)) ||
           nl_map_find(&pairs->to->names, name_key(pairs->to, b->id, a->name));
}

static const nl_field *twin_by_id(const pairing *pairs, const nl_field *a)
{
    const nl_field *b = first_of(pairs->to, a->id);
    if (!b || !could_be(pairs, a, b)) return NULL;
    return share_a_name(pairs, a, b) || (pairs->from_base && was_pruned(pairs->to->state->version.metadata))
               ? b
               : NULL;
}

/* Only a column of the base can be one that the other state has since dropped. */
static const nl_field *twin_by_name(const pairing *pairs, const nl_field *a)
{
    const nl_field *now = now_of(pairs->from, a->id);
    const nl_field *best = NULL;
    int best_rank = pairs->from_base ? 0 : 1;
    for (size_t i = pairs->to->first.len; (now || pairs->from_base) && i-- > 0;) {
        const nl_field *b = pairs->to->first.entries[i].pointer;
        if (!could_be(pairs, a, b)) continue;
        if (!share_a_name(pairs, a, b) && !(now && share_a_name(pairs, now, b))) continue;
        const nl_field *same_id = first_of(pairs->from, b->id);
        if (same_id && twin_by_id(pairs, same_id)) continue;
        const nl_field *b_now = now_of(pairs->to, b->id);
        if (!now && b_now) continue;
        int rank = !b_now ? 1 : 2 + (strcmp(b_now->name, now->name) == 0);
        if (rank <= best_rank) continue;
        best = b;
        best_rank = rank;
    }
    return best;
}

static bool pair_up(pairing *pairs, const nl_map *left_out)
{
    for (size_t i = 0; i < pairs->from->first.len; i++) {
        const nl_field *a = pairs->from->first.entries[i].pointer;
        if (left_out && nl_map_find(left_out, NL_ID32(a->id))) continue;
        const nl_field *b = twin_by_id(pairs, a);
        if (!b) b = twin_by_name(pairs, a);
        if (b && !(set_number(&pairs->forth, a->id, b->id) && set_number(&pairs->back, b->id, a->id)))
            return false;
    }
    return !pairs->from->key.failed && !pairs->to->key.failed;
}

int32_t nl_result_field_id(const nl_table_state *state, int32_t own_id)
{
    return number_or(&state->to_result, own_id, own_id);
}

int32_t nl_own_field_id(const nl_table_state *state, int32_t result_id)
{
    int32_t id = number_or(&state->from_result, result_id, result_id);
    return nl_result_field_id(state, id) == result_id ? id : NL_NO_FIELD_ID;
}

bool nl_state_knew(const nl_table_state *state, int32_t result_id)
{
    const nl_metadata *table = state->version.metadata;
    int32_t id = nl_own_field_id(state, result_id);
    for (size_t i = 0; i < table->schema_count && id != NL_NO_FIELD_ID; i++)
        if (table->schemas[i].id <= state->last_schema_id && nl_field_find_id(table->schemas[i].root, id))
            return true;
    return nl_field_find_id(state->schema->root, id) != NULL;
}

bool nl_state_never_had(const nl_table_state *state, int32_t result_id)
{
    return !nl_state_knew(state, result_id) && !was_pruned(state->version.metadata);
}

typedef struct numbering {
    registry fields[NL_STATES];
    nl_map used; /* Ids that columns which we lack have kept. */
    int32_t last_id;
} numbering;

/* `id` is the result's for the column, or NL_NO_FIELD_ID if it has none yet. */
static bool number(numbering *n, nl_table_state *state, int32_t own_id, int32_t id)
{
    if (id == NL_NO_FIELD_ID) {
        bool is_free = false;
        if (!nl_map_put(&n->used, NL_ID32(own_id), &is_free)) return false;
        id = is_free && !first_of(&n->fields[NL_OURS], own_id) ? own_id : ++n->last_id;
    }
    return id == own_id ||
           (set_number(&state->to_result, own_id, id) && set_number(&state->from_result, id, own_id));
}

static bool number_all(nl_merger *m, numbering *n, pairing *base_ours, pairing *base_theirs, pairing *sides)
{
    nl_table_state *base = &m->states[NL_BASE];
    if (!pair_up(base_ours, NULL) || !pair_up(base_theirs, NULL)) return false;
    for (size_t i = 0; i < n->fields[NL_BASE].first.len; i++) {
        int32_t id = ((const nl_field *)n->fields[NL_BASE].first.entries[i].pointer)->id;
        int32_t ours = number_or(&base_ours->forth, id, NL_NO_FIELD_ID);
        int32_t theirs = number_or(&base_theirs->forth, id, NL_NO_FIELD_ID);
        if (!number(n, base, id, ours)) return false;
        if (theirs == NL_NO_FIELD_ID) continue;
        if (!set_number(&sides->forth, theirs, nl_result_field_id(base, id)) ||
            !set_number(&sides->back, nl_result_field_id(base, id), theirs))
            return false;
    }
    if (!pair_up(sides, &base_theirs->back)) return false;
    for (size_t i = 0; i < n->fields[NL_THEIRS].first.len; i++) {
        int32_t id = ((const nl_field *)n->fields[NL_THEIRS].first.entries[i].pointer)->id;
        if (!number(n, &m->states[NL_THEIRS], id, number_or(&sides->forth, id, NL_NO_FIELD_ID))) return false;
    }
    return true;
}

/* A column that only they have retyped cannot keep our id, which our files store whole numbers under. */
static bool number_retyped(nl_merger *m, numbering *n)
{
    const nl_table_state *theirs = &m->states[NL_THEIRS];
    const nl_map *retyped = &n->fields[NL_THEIRS].retyped;
    for (size_t i = 0; i < retyped->len; i++) {
        int32_t own = (int32_t)nl_load_u32(retyped->entries[i].key.data);
        int32_t old = nl_result_field_id(theirs, own);
        const nl_field *theirs_now = now_of(&n->fields[NL_THEIRS], own);
        const nl_field *ours = now_of(&n->fields[NL_OURS], old);
        const nl_field *base = now_of(&n->fields[NL_BASE], nl_own_field_id(&m->states[NL_BASE], old));
        if (!theirs_now || !ours || !nl_takes_fractions(ours, theirs_now)) continue;
        if (base && nl_field_same_type(base, theirs_now) && !nl_side_adds_rows(m, NL_THEIRS)) continue;
        bool is_free = !first_of(&n->fields[NL_OURS], own) && !first_of(&n->fields[NL_BASE], own);
        int32_t id = is_free ? own : ++n->last_id;
        for (nl_table_state *state = m->states; state < m->states + NL_STATES; state++) {
            int32_t was = nl_own_field_id(state, old);
            if (was != NL_NO_FIELD_ID &&
                !(set_number(&state->to_result, was, id) && set_number(&state->from_result, id, was)))
                return false;
        }
    }
    return true;
}

static void renumber(const nl_table_state *state, nl_field *parent)
{
    for (size_t i = 0; parent->kind != NL_VARIANT && i < parent->child_count; i++) {
        parent->children[i]->id = nl_result_field_id(state, parent->children[i]->id);
        renumber(state, parent->children[i]);
    }
}

nilas_status nl_merge_match_columns(nl_merger *m, nilas_error *err)
{
    numbering n = {0};
    pairing pairs[] = {{&n.fields[NL_BASE], &n.fields[NL_OURS], true},
                       {&n.fields[NL_BASE], &n.fields[NL_THEIRS], true},
                       {&n.fields[NL_THEIRS], &n.fields[NL_OURS], false}};
    bool ok = true;
    for (size_t i = 0; ok && i < NL_STATES; i++) {
        ok = enrol_state(&n.fields[i], &m->states[i]);
        n.last_id = NL_MAX(n.last_id, m->states[i].version.metadata->last_column_id);
    }
    ok = ok && number_all(m, &n, &pairs[0], &pairs[1], &pairs[2]) && number_retyped(m, &n);
    for (size_t i = 0; i < NL_STATES; i++) {
        ok = ok && (m->states[i].columns = nl_field_copy(m->states[i].schema->root));
        if (ok) renumber(&m->states[i], m->states[i].columns);
        registry_free(&n.fields[i]);
        nl_map_free(&pairs[i].forth);
        nl_map_free(&pairs[i].back);
    }
    nl_map_free(&n.used);
    NL_TRY_ALLOC(ok);
    return NILAS_OK;
}
