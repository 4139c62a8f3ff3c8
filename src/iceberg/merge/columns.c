/* Reading the three states in the same columns, and columns that only some of them have. */
#include "iceberg/merge/merger.h"
#include "iceberg/scan/project.h"
#include "iceberg/scan/scan.h"

/* Just below the ids that Iceberg reserves, and so in no file. */
#define FIRST_ABSENT_ID (INT32_MAX - 1000)

static void widen(const nl_merger *m, nl_field *parent)
{
    for (size_t i = 0; parent->kind != NL_VARIANT && i < parent->child_count; i++) {
        nl_field *field = parent->children[i];
        if (parent->kind != NL_MAP || i > 0) field->required = false;
        widen(m, field);
        for (size_t state = 0; state < NL_STATES && !nl_kind_is_nested(field->kind); state++) {
            const nl_field *other = nl_field_find_id(m->states[state].columns, field->id);
            if (other && !nl_kind_is_nested(other->kind) &&
                (nl_type_promotes(field, other, NL_MAX_FORMAT_VERSION) || nl_takes_fractions(field, other)))
                nl_field_take_type(field, other);
        }
    }
}

nl_field *nl_merge_widen(const nl_merger *m, const nl_field *columns)
{
    nl_field *wide = nl_field_copy(columns);
    if (wide) widen(m, wide);
    return wide;
}

/* A state's files can hold values of a column that it has dropped, which must not be read. */
static void use_own_ids(const nl_table_state *state, nl_field *parent, int32_t *absent_id)
{
    for (size_t i = 0; parent->kind != NL_VARIANT && i < parent->child_count; i++) {
        nl_field *field = parent->children[i];
        field->id =
            nl_field_find_id(state->columns, field->id) ? nl_own_field_id(state, field->id) : --*absent_id;
        use_own_ids(state, field, absent_id);
    }
}

static const nl_table_state *rows_of(const nl_merger *m, nl_merge_state state)
{
    return &m->states[state == NL_BASE ? m->base_rows : state];
}

nl_field *nl_merge_view(const nl_merger *m, nl_merge_state state, const nl_field *columns)
{
    int32_t absent_id = FIRST_ABSENT_ID;
    nl_field *view = nl_field_copy(columns);
    if (view) use_own_ids(rows_of(m, state), view, &absent_id);
    return view;
}

const nl_column *nl_column_with_id(const nl_field *schema, const nl_column *batch, int32_t id)
{
    for (size_t i = 0; schema->kind != NL_VARIANT && i < schema->child_count; i++) {
        if (schema->children[i]->id == id) return batch->children[i];
        const nl_column *inner = nl_column_with_id(schema->children[i], batch->children[i], id);
        if (inner) return inner;
    }
    return NULL;
}

typedef struct value_search {
    const nl_field *columns;
    int32_t id;
    int64_t rows;
} value_search;

static nilas_status count_values(void *arg, const nl_column *batch, nilas_error *err)
{
    (void)err;
    value_search *search = arg;
    const nl_column *column = nl_column_with_id(search->columns, batch, search->id);
    search->rows += (int64_t)(column->length - column->null_count);
    return NILAS_OK;
}

/* A member of a list or a map is read with all of its column. */
static bool select_around(nl_field *to, const nl_field *from, int32_t id)
{
    if (!nl_schema_select(to, from, id)) return false;
    for (size_t i = 0; i < from->child_count && !nl_field_find_id(to, id); i++)
        if (nl_field_find_id(from->children[i], id)) return nl_schema_select(to, from, from->children[i]->id);
    return true;
}

/* In how many rows a side has written a value of a column. */
static nilas_status count_written(nl_merger *m, nl_merge_state side, int32_t id, int64_t *out,
                                  nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_plan *net[2] = {0};
    nl_stream *rows = NULL;
    nl_field *wide = nl_merge_widen(m, m->states[side].columns);
    nl_field *keyed = wide ? nl_key_schema(&m->key, wide) : NULL;
    nl_field *view = NULL;
    NL_CHECK_ALLOC(keyed && select_around(keyed, wide, id) && (view = nl_merge_view(m, side, keyed)));
    NL_CHECK(nl_merge_net(m, side, m->key.len ? keyed : wide, net, err));
    NL_CHECK(nl_scan_open(m->ctx, net[1], &(nl_scan_options){.schema = view}, &rows, err));
    value_search search = {keyed, id};
    NL_CHECK(nl_stream_each(rows, count_values, &search, err));
    *out = search.rows;
cleanup:
    nl_stream_close(rows);
    nl_plan_release(net[0]);
    nl_plan_release(net[1]);
    nl_field_free(wide);
    nl_field_free(keyed);
    nl_field_free(view);
    return status;
}

static nilas_status check_equality_deletes(nl_merger *m, const nl_field *column, nilas_error *err)
{
    const nl_plan *ours = NULL;
    NL_TRY(nl_merge_whole(m, NL_OURS, &ours, err));
    for (size_t i = 0; i < ours->delete_file_count; i++) {
        const nl_data_file *deletes = &ours->delete_files[i]->entry;
        for (size_t k = 0; k < deletes->equality_count; k++)
            if (deletes->equality_ids[k] == column->id)
                return nl_conflict(err, "one side dropped column '%s', and the other deleted rows by it",
                                   column->name);
    }
    return NILAS_OK;
}

nilas_status nl_merge_keeps_column(nl_merger *m, nl_merge_state holder, const nl_field *column, bool *out,
                                   nilas_error *err)
{
    /* We have not dropped a column that we never had, and that only a pick, or a change that both hold,
     * brings. */
    bool is_brought =
        m->mode == NL_MERGE_BRANCH
            ? !m->base_settings || !nl_field_find_id(m->base_settings->schema->root,
                                                     nl_own_field_id(&m->states[NL_BASE], column->id))
            : holder == NL_THEIRS;
    const nl_table_state *other = &m->states[nl_other_side(holder)];
    bool dropped = !is_brought || !nl_state_never_had(other, column->id);
    int64_t written = 0;
    *out = !dropped && m->mode == NL_MERGE_BRANCH;
    /* Rows that a revert brings back hold nothing that is newly written. But nobody chose to lose the values
     * of a column that a load took for empty. */
    bool given_up = dropped && !nl_was_replaced(other->version.metadata, nl_own_field_id(other, column->id));
    bool writes = m->states[holder].forgot || nl_side_did(&m->states[holder], given_up ? "aouw" : "aouvw") ||
                  (holder == NL_THEIRS && m->purpose == NL_FOR_SHARED);
    if (!*out && writes) NL_TRY(count_written(m, holder, column->id, &written, err));
    /* A virtual base leaves it out, so that a side which has kept it keeps it. */
    if (dropped && (m->purpose == NL_FOR_BASES || m->purpose == NL_FOR_SHARED)) written = 0;
    if (written && nl_field_index(other->columns, column->name) >= 0 &&
        nl_field_index_of_id(m->states[holder].columns, column->id) >= 0 &&
        m->rules.prefer != nl_other_side(holder))
        return nl_conflict(
            err,
            "one side put a new column '%s' in the old one's place, and the other wrote %lld value%s in "
            "the old one; rename one of them",
            column->name, (long long)written, written == 1 ? "" : "s");
    if (written && dropped && m->rules.prefer == NL_BASE) {
        const char *dropper = holder == NL_THEIRS          ? "our side dropped"
                              : m->mode == NL_MERGE_REVERT ? "the revert would drop"
                                                           : "their side dropped";
        const char *writer = m->mode != NL_MERGE_REVERT ? "the other wrote"
                             : holder == NL_OURS        ? "later commits wrote"
                                                        : "the revert would put";
        return nl_conflict(
            err,
            "%s column '%s', and %s %lld value%s in it; " NL_OPTION_IS("prefer", "%s") " keeps the column",
            dropper, column->name, writer, (long long)written, written == 1 ? "" : "s",
            nl_merge_state_name(holder));
    }
    if (written && dropped) NL_TRY(nl_merge_record_settling(m, err));
    if (written) *out = !dropped || m->rules.prefer != nl_other_side(holder);
    if (written && !*out && m->purpose == NL_FOR_BRANCH)
        nl_ctx_message(m->ctx,
                       "%s: %lld value%s that %s side wrote in column '%s' %s left out, since the preferred "
                       "side dropped or replaced it",
                       m->request->name, (long long)written, written == 1 ? "" : "s",
                       holder == NL_OURS ? "our" : "their", column->name, written == 1 ? "is" : "are");
    return !*out && holder == NL_OURS ? check_equality_deletes(m, column, err) : NILAS_OK;
}

static nilas_status check_key_stays(const nl_merger *m, nilas_error *err)
{
    nl_id_list key = {0};
    nilas_status status = nl_table_key_ids(m->table, NULL, &key, err);
    for (size_t i = 0; i < key.len && status == NILAS_OK; i++) {
        NL_EACH_SIDE (side) {
            const nl_field *column = nl_field_find_id(m->states[side].columns, key.items[i]);
            if (column && !nl_field_find_id(m->table->schema->root, column->id))
                status = nl_conflict(err, "one side dropped column '%s', and the other made it the key",
                                     column->name);
        }
    }
    free(key.items);
    return status;
}

nilas_status nl_merge_choose_columns(nl_merger *m, nilas_error *err)
{
    NL_TRY(check_key_stays(m, err));
    NL_TRY_ALLOC(m->compared = nl_merge_widen(m, m->table->schema->root));
    NL_TRY_ALLOC(m->silent = calloc(m->compared->child_count + 1, 1));
    for (size_t i = 0; i < m->compared->child_count; i++) {
        int32_t id = m->compared->children[i]->id;
        for (nl_merge_state state = NL_BASE; state < NL_STATES; state++)
            if (nl_field_index_of_id(rows_of(m, state)->columns, id) < 0 &&
                nl_state_knew(&m->states[NL_BASE], id))
                m->silent[i] |= 1U << state;
        bool is_borrowed = m->silent[i] == 1U << NL_OURS && m->mode == NL_MERGE_PICK &&
                           nl_state_never_had(&m->states[NL_OURS], id);
        m->borrows_columns |= is_borrowed;
        /* Without a key, a row in which they set only that column must count as changed. */
        if (is_borrowed && !m->key.len) m->silent[i] = 0;
        m->any_silent |= m->silent[i] != 0;
        m->any_unseen |= m->silent[i] == 1U << NL_BASE;
    }
    for (size_t i = 0; i < m->key.len; i++)
        if (!nl_field_find_id(m->compared, m->key.items[i])) m->key.len = 0;
    return NILAS_OK;
}
