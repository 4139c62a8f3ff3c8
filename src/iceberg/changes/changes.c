/* Where history links the two snapshots through rewrites, the change is also the sum of the changes between
 * those rewrites. Both ways are planned from manifests, and the one with fewer rows to read is taken. */
#include "iceberg/changes/file_diff.h"
#include "iceberg/scan/plan_internal.h"
#include "iceberg/spec/retyped.h"

/* Each stretch between rewrites costs the reading of manifests at both its ends. */
#define MAX_STRETCHES 256
#define CHANGE_COLUMN "_change"

/* Both ends, and the snapshots from each back to their common ancestor. */
typedef struct history {
    nl_version ends[2];
    NL_VEC(nl_version) lines[2];
    nl_heirs heirs;
} history;

static nl_version parent_of(const history *past, nl_version child)
{
    for (int side = 1; side >= 0; side--) {
        const nl_metadata *metadata = past->ends[side].metadata;
        const nl_snapshot *parent = nl_metadata_snapshot(metadata, child.snapshot->parent_id);
        if (parent) return (nl_version){metadata, parent};
    }
    return (nl_version){0};
}

/* Walks back from both ends by turns, so that near snapshots cost little. Leaves the lines empty when they do
 * not meet. */
static nilas_status trace(history *past, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_map seen[2] = {0};
    nl_version at[2] = {past->ends[0], past->ends[1]};
    for (int side = 0; at[0].snapshot || at[1].snapshot; side = !side) {
        if (!at[side].snapshot) continue;
        nl_view id = nl_view_of(&at[side].snapshot->id, sizeof(int64_t));
        bool is_new;
        NL_CHECK_ALLOC(nl_map_put(&seen[side], id, &is_new) && NL_VEC_PUSH(&past->lines[side], at[side]));
        if (!is_new) break;
        const nl_map_entry *met = nl_map_find(&seen[!side], id);
        if (met) {
            past->lines[!side].len = (size_t)(met - seen[!side].entries) + 1;
            goto cleanup;
        }
        at[side] = parent_of(past, at[side]);
    }
    past->lines[0].len = past->lines[1].len = 0;
cleanup:
    nl_map_free(&seen[0]);
    nl_map_free(&seen[1]);
    return status;
}

typedef struct stretch {
    nl_version ends[2];
} stretch;

typedef NL_VEC(stretch) stretches;

/* Cuts the way from one end to the other at each rewrite. */
static nilas_status cut(const history *past, nl_skip_replace step, stretches *out, size_t *out_rewrites,
                        nilas_error *err)
{
    size_t up = past->lines[0].len, down = past->lines[1].len;
    nl_version start = past->ends[0];
    for (size_t i = 0; up && i + 2 < up + down; i++) {
        bool rising = i + 1 < up;
        const nl_version *child =
            rising ? &past->lines[0].items[i] : &past->lines[1].items[up + down - 3 - i];
        if (!nl_may_skip(step, child->snapshot)) continue;
        nl_version before = child[!rising];
        if (start.snapshot->id != before.snapshot->id)
            NL_TRY_ALLOC(NL_VEC_PUSH(out, (stretch){{start, before}}));
        start = child[rising];
        ++*out_rewrites;
    }
    if (*out_rewrites && start.snapshot->id == past->ends[1].snapshot->id) start = past->ends[1];
    NL_TRY_ALLOC(NL_VEC_PUSH(out, (stretch){{start, past->ends[1]}}));
    return NILAS_OK;
}

static nilas_status choose_diff(nl_ctx *ctx, history *past, const nl_changes_options *options,
                                nl_file_diff *out, size_t *out_rewrites, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    stretches parts = {0};
    nl_file_diff direct = {.heirs = &past->heirs};
    if (options->step != NL_SKIP_NONE && past->ends[0].snapshot) NL_CHECK(trace(past, err));
    NL_CHECK(cut(past, options->step, &parts, out_rewrites, err));
    bool has_choice =
        *out_rewrites && (parts.len > 1 || parts.items[0].ends[0].snapshot != past->ends[1].snapshot);
    if (has_choice) NL_CHECK(nl_file_diff_add(ctx, &direct, past->ends, options, err));
    for (size_t i = 0; i < parts.len; i++) {
        if (parts.len <= MAX_STRETCHES)
            NL_CHECK(nl_file_diff_add(ctx, out, parts.items[i].ends, options, err));
        if (!has_choice || (parts.len <= MAX_STRETCHES && out->whole_rows <= direct.whole_rows)) continue;
        nl_file_diff_free(out);
        *out = direct;
        direct = (nl_file_diff){0};
        *out_rewrites = 0;
        break;
    }
cleanup:
    nl_file_diff_free(&direct);
    free(parts.items);
    return status;
}

/* `earlier` is of `table`. A column that it lacks is null in its rows, unless it has a default or an heir. */
static void widen(nl_field *field, const nl_metadata *table, const nl_field *earlier)
{
    for (size_t i = 0; i < field->child_count && field->kind != NL_VARIANT; i++) {
        nl_field *child = field->children[i];
        int index = nl_field_index_of_id(earlier, child->id);
        const nl_field *other = index < 0 ? NULL : earlier->children[index];
        if (other ? !other->required : !child->initial_default) child->required = false;
        const nl_field *heir = other ? NULL : nl_retyped_heir(table, child, earlier);
        if (heir) {
            child->id = heir->id;
            nl_field_take_type(child, heir);
        } else if (other && nl_kind_is_nested(child->kind)) {
            widen(child, table, other);
        } else if (other && !nl_kind_is_nested(other->kind) &&
                   nl_type_promotes(child, other, NL_MAX_FORMAT_VERSION)) {
            nl_field_take_type(child, other);
        }
    }
}

nilas_status nl_changes_schema(const nl_field *schema, nl_version from, nl_field **out, nilas_error *err)
{
    NL_TRY_ALLOC(*out = nl_field_copy(schema));
    if (from.snapshot) widen(*out, from.metadata, nl_metadata_schema_of(from.metadata, from.snapshot)->root);
    return NILAS_OK;
}

static nilas_status schema_for(nl_version from, nl_version to, const nl_changes_options *options,
                               nl_field **out, nilas_error *err)
{
    if (!options->schema) return nl_changes_schema(to.metadata->schema->root, from, out, err);
    NL_TRY_ALLOC(*out = nl_field_copy(options->schema));
    return NILAS_OK;
}

static bool add_heir(void *arg, const nl_field *old, const nl_field *heir)
{
    nl_heirs *heirs = arg;
    return NL_VEC_PUSH(heirs, ((nl_heir){heir->id, old->id}));
}

/* The columns with which a scan shows that version. */
static const nl_field *columns_at(nl_version end)
{
    return nl_metadata_schema_of(end.metadata, end.snapshot == end.metadata->current ? NULL : end.snapshot)
        ->root;
}

/* Either end may be the one with the whole numbers. */
static bool find_heirs(history *past)
{
    for (int side = 0; side < 2; side++) {
        nl_version old = past->ends[side], now = past->ends[!side];
        if (!nl_retyped_each(now.metadata, columns_at(old), columns_at(now), add_heir, &past->heirs))
            return false;
    }
    return true;
}

static const nl_changes_options defaults = {0};

nilas_status nl_changes_plan(nl_ctx *ctx, nl_version from, nl_version to, const nl_changes_options *options,
                             nl_changes *out, nilas_error *err)
{
    nilas_status status;
    if (!options) options = &defaults;
    if (!from.metadata) from.metadata = to.metadata;
    history past = {.ends = {from, to}};
    nl_file_diff diff = {.heirs = &past.heirs};
    nl_field *schema = NULL;
    nl_plan *plans[2] = {0};
    size_t rewrites = 0;
    NL_CHECK_ALLOC(!options->joins_retyped || find_heirs(&past));
    NL_CHECK(choose_diff(ctx, &past, options, &diff, &rewrites, err));
    NL_CHECK(nl_file_diff_resolve(ctx, &diff, options->stats, err));
    nl_plan_sort(diff.plans[0]);
    nl_plan_sort(diff.plans[1]);
    if (!options->keep_carried && diff.plans[0]->task_count && diff.plans[1]->task_count) {
        NL_CHECK(schema_for(from, to, options, &schema, err));
        NL_CHECK(nl_cancel_rows(ctx, diff.plans, (const nl_field *[]){schema, schema}, options->stats, plans,
                                err));
    } else {
        for (int side = 0; side < 2; side++) plans[side] = nl_plan_retain(diff.plans[side]);
    }
    *out = (nl_changes){plans[0], plans[1], rewrites};
cleanup:
    nl_field_free(schema);
    nl_file_diff_free(&diff);
    free(past.lines[0].items);
    free(past.lines[1].items);
    free(past.heirs.items);
    return status;
}

void nl_changes_free(nl_changes *changes)
{
    nl_plan_release(changes->deleted);
    nl_plan_release(changes->inserted);
    *changes = (nl_changes){0};
}

typedef struct change_stream {
    nl_stream stream;
    nl_field *schema;
    nl_stream *sides[2]; /* Deleted rows, then inserted ones; NULL once drained. */
    int64_t rows_left;
} change_stream;

static nl_column *labelled(const nl_column *rows, size_t count, const nl_field *label_field,
                           const char *label)
{
    nl_column *batch = nl_batch_new(rows->child_count + 1, count);
    nl_value value = {.kind = NL_STRING, .bytes = nl_view_str(label)};
    for (size_t i = 0; batch && i <= rows->child_count; i++) {
        batch->children[i] = i < rows->child_count ? nl_column_slice(rows->children[i], 0, count)
                                                   : nl_column_repeat(label_field, &value, count);
        if (batch->children[i]) continue;
        nl_column_release(batch);
        batch = NULL;
    }
    return batch;
}

static nilas_status change_next(nl_stream *stream, nl_column **out, nilas_error *err)
{
    change_stream *self = (change_stream *)stream;
    for (int side = 0; side < 2 && self->rows_left > 0; side++) {
        nl_column *rows = NULL;
        if (self->sides[side]) NL_TRY(nl_stream_next(self->sides[side], &rows, err));
        if (rows) {
            int64_t count = NL_MIN((int64_t)rows->length, self->rows_left);
            self->rows_left -= count;
            *out = labelled(rows, (size_t)count, self->schema->children[rows->child_count],
                            side ? "insert" : "delete");
            nl_column_release(rows);
            return *out ? NILAS_OK : nl_no_memory(err);
        }
        nl_stream_close(self->sides[side]);
        self->sides[side] = NULL;
    }
    return NILAS_OK;
}

static void change_close(nl_stream *stream)
{
    change_stream *self = (change_stream *)stream;
    nl_stream_close(self->sides[0]);
    nl_stream_close(self->sides[1]);
    nl_field_free(self->schema);
    free(self);
}

nilas_status nl_changes_open(nl_ctx *ctx, nl_version from, nl_version to, const nl_changes_options *options,
                             nl_stream **out, nilas_error *err)
{
    nilas_status status;
    if (!options) options = &defaults;
    nl_changes changes = {0};
    change_stream *self = calloc(1, sizeof *self);
    NL_TRY_ALLOC(self);
    NL_CHECK(schema_for(from, to, options, &self->schema, err));
    if (nl_field_index(self->schema, CHANGE_COLUMN) >= 0)
        NL_CHECK(nl_fail(err, NILAS_INVALID,
                         "the table has its own column " CHANGE_COLUMN
                         "; leave it out with " NL_OPTION("columns")));
    nl_changes_options joined = *options;
    joined.joins_retyped = true;
    NL_CHECK(nl_changes_plan(ctx, from, to, &joined, &changes, err));
    nl_scan_options scan = {.schema = self->schema, .stats = options->stats};
    NL_CHECK(nl_scan_open(ctx, changes.deleted, &scan, &self->sides[0], err));
    NL_CHECK(nl_scan_open(ctx, changes.inserted, &scan, &self->sides[1], err));
    int32_t id = NL_MAX(to.metadata->last_column_id, from.metadata ? from.metadata->last_column_id : 0);
    NL_CHECK_ALLOC(nl_field_add(self->schema, CHANGE_COLUMN, NL_STRING, id + (id < INT32_MAX), true));
    self->rows_left = options->has_limit ? options->limit : INT64_MAX;
    self->stream = (nl_stream){self->schema, change_next, change_close};
    *out = &self->stream;
cleanup:
    if (status != NILAS_OK) change_close(&self->stream);
    nl_changes_free(&changes);
    return status;
}
