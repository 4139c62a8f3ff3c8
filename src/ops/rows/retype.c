#include "ops/rows/retype.h"

#include <stdio.h>

#include "arrow/cast.h"
#include "base/str.h"
#include "formats/batch_spool.h"
#include "iceberg/scan/scan.h"
#include "iceberg/sequence/sequence.h"
#include "iceberg/spec/retyped.h"
#include "iceberg/write/partitioned_writer.h"
#include "ops/rows/fit.h"
#include "ops/rows/row_edit.h"
#include "ops/rows/shape.h"

#define KEY_SIZE 32

typedef struct change {
    int32_t id;
    nl_field *type; /* Owned. */
    bool rewrites;
    bool needed; /* A rewrite is, once a value does not fit. */
} change;

typedef struct retype_job {
    nl_ctx *ctx;
    const char *folder;
    bool overwrites; /* So the old rows need no rewriting. */
    NL_VEC(change) changes;
    nl_field_ids ids;
    char name[]; /* The table's. */
} retype_job;

static const char *untyped_key(int32_t id, char out[KEY_SIZE])
{
    snprintf(out, KEY_SIZE, NL_UNTYPED_PROPERTY "%d", id);
    return out;
}

static bool is_untyped(const nl_metadata *table, const nl_field *field)
{
    return field->kind == NL_STRING &&
           nl_metadata_property(table, untyped_key(field->id, (char[KEY_SIZE]){0}), NULL);
}

static nilas_status mark_members(json_t *updates, const nl_field *own, const nl_field *given, int32_t last_id,
                                 nilas_error *err)
{
    if (own->id > last_id && (given->kind == NL_UNKNOWN || nl_str_equal(given->doc, NL_INPUT_UNTYPED)))
        return nl_updates_set_property(updates, untyped_key(own->id, (char[KEY_SIZE]){0}), "true", err);
    for (size_t i = 0; own->kind == NL_STRUCT && given->kind == NL_STRUCT && i < given->child_count; i++) {
        int partner = nl_fit_partner(given, i, own);
        if (partner >= 0)
            NL_TRY(mark_members(updates, own->children[partner], given->children[i], last_id, err));
    }
    return NILAS_OK;
}

nilas_status nl_retype_mark(nl_steps *steps, const nl_field *columns, int32_t last_id, nilas_error *err)
{
    NL_TRY(mark_members(steps->step, steps->table->schema->root, columns, last_id, err));
    return json_array_size(steps->step) ? nl_steps_apply(steps, err) : NILAS_OK;
}

static bool is_in_key(const nl_metadata *table, int32_t id)
{
    nl_field *key = NULL;
    bool found = nl_key_columns(table, NULL, &key, NULL) != NILAS_OK || (key && nl_field_find_id(key, id));
    for (size_t i = 0; i < table->schema->identifier_count; i++)
        found |= table->schema->identifier_ids[i] == id;
    nl_field_free(key);
    return found;
}

static bool is_in_sequence(const nl_metadata *table, int32_t id)
{
    nl_field_paths sequence = {0};
    bool found = false;
    (void)nl_sequence_columns(table, NULL, &sequence, NULL);
    for (size_t i = 0; i < sequence.len; i++) found |= sequence.items[i].field->id == id;
    free(sequence.items);
    return found;
}

/* What ties a field to its id, or NULL. */
static const char *tie_of(const nl_metadata *table, const nl_field *field)
{
    size_t i;
    size_t j;
    const json_t *order;
    const json_t *term;
    if (field->required || field->initial_default || field->write_default)
        return "it is required or has a default";
    if (is_in_key(table, field->id)) return "it is part of the table's key";
    if (is_in_sequence(table, field->id)) return "it is part of the table's sequence";
    if (table->name_mapping) return "the table finds columns in its files by name";
    for (i = 0; i < table->spec_count; i++)
        for (j = 0; j < table->specs[i].field_count; j++)
            if (table->specs[i].fields[j].source_id == field->id) return "partitions go by it";
    json_array_foreach (json_object_get(table->json, "sort-orders"), i, order)
        json_array_foreach (json_object_get(order, "fields"), j, term)
            if (nl_json_int(term, "source-id", -1) == field->id) return "a sort order goes by it";
    for (i = 0; i < table->ref_count; i++)
        if (!table->refs[i].is_tag && strcmp(table->refs[i].name, NL_MAIN_BRANCH) != 0)
            return "the table's other branches would lose their values in it";
    return NULL;
}

static bool put_path(nl_buf *text, const nl_field *parent, int32_t id)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const nl_field *child = parent->children[i];
        if (child->id != id && !nl_field_find_id(child, id)) continue;
        nl_buf_put_u8(text, '"');
        for (const char *at = child->name; *at; at++) nl_buf_fill(text, (uint8_t)*at, *at == '"' ? 2 : 1);
        nl_buf_put_str(text, child->id == id ? "\"" : "\".");
        return child->id == id || put_path(text, child, id);
    }
    return false;
}

static bool has_no_row(nl_ctx *ctx, const nl_metadata *table, const nl_snapshot *snapshot,
                       const nl_expr *filter)
{
    nl_plan *plan = NULL;
    nl_stream *rows = NULL;
    nl_column *batch = NULL;
    nl_scan_options options = {
        .schema = &(nl_field){.name = "", .kind = NL_STRUCT}, .has_limit = true, .limit = 1};
    bool empty = nl_plan_scan(ctx, table, snapshot, filter, &plan, NULL) == NILAS_OK &&
                 nl_scan_open(ctx, plan, &options, &rows, NULL) == NILAS_OK &&
                 nl_stream_next(rows, &batch, NULL) == NILAS_OK && !batch;
    nl_column_release(batch);
    nl_stream_close(rows);
    nl_plan_release(plan);
    return empty;
}

/* In any snapshot, since a staged one may be published, and an earlier one come back. False too when that
 * cannot be found out. Statistics mostly answer it. */
static bool holds_no_value(nl_ctx *ctx, const nl_metadata *table, int32_t id)
{
    nl_buf text = {0};
    nl_expr *filter = NULL;
    nl_map appended_to = {0}; /* Another snapshot has all the rows of these. */
    bool empty = put_path(&text, table->schema->root, id);
    nl_buf_put_str(&text, " IS NOT NULL");
    empty = empty && nl_expr_parse(nl_buf_cstr(&text), table->schema->root, &filter, NULL) == NILAS_OK;
    for (size_t i = table->snapshot_count; empty && i--;) {
        const nl_snapshot *one = &table->snapshots[i];
        if (!nl_map_find(&appended_to, nl_view_of(&one->id, sizeof one->id)))
            empty = has_no_row(ctx, table, one, filter);
        if (one->operation == NL_OP_APPEND)
            (void)nl_map_put(&appended_to, nl_view_of(&one->parent_id, sizeof one->parent_id), NULL);
    }
    nl_map_free(&appended_to);
    nl_expr_release(filter);
    nl_buf_free(&text);
    return empty;
}

static bool may_retype(const nl_load_options *options)
{
    return options->evolve && !options->table_branch && !options->wap_id;
}

static bool offer_members(const nl_metadata *table, nl_field *field)
{
    if (is_untyped(table, field) && !tie_of(table, field)) {
        free(field->doc);
        return (field->doc = strdup(NL_INPUT_UNTYPED));
    }
    for (size_t i = 0; field->kind == NL_STRUCT && i < field->child_count; i++)
        if (!offer_members(table, field->children[i])) return false;
    return true;
}

static bool is_offered_empty(void *arg, const nl_field *field)
{
    const nl_retype_offer *offer = arg;
    return holds_no_value(offer->ctx, offer->table, field->id);
}

nilas_status nl_retype_offer_to(nl_retype_offer *offer, nl_ctx *ctx, const nl_metadata *table,
                                const nl_load_options *options, nl_input_options *reading, nilas_error *err)
{
    if (!may_retype(options)) return NILAS_OK;
    *offer = (nl_retype_offer){ctx, table, nl_field_copy(table->schema->root)};
    NL_TRY_ALLOC(offer->schema && offer_members(table, offer->schema));
    reading->table = offer->schema;
    reading->is_empty = is_offered_empty;
    reading->is_empty_arg = offer;
    return NILAS_OK;
}

static void free_job(void *arg)
{
    retype_job *job = arg;
    for (size_t i = 0; job && i < job->changes.len; i++) nl_field_free(job->changes.items[i].type);
    if (job) free(job->changes.items);
    if (job) nl_field_ids_free(&job->ids);
    free(job);
}

/* Adds the changes that the members of `given` may need. */
static bool find_changes(retype_job *job, const nl_metadata *table, const nl_field *own,
                         const nl_field *given, bool chosen)
{
    if (own->kind == NL_STRUCT && given->kind == NL_STRUCT) {
        for (size_t i = 0; i < given->child_count; i++) {
            int partner = nl_fit_partner(given, i, own);
            if (partner >= 0 && !find_changes(job, table, own->children[partner], given->children[i], chosen))
                return false;
        }
        return true;
    }
    if (nl_kind_is_nested(own->kind) || own->kind == given->kind || given->kind == NL_UNKNOWN ||
        nl_type_promotes(own, given, table->format_version))
        return true;
    bool fractions =
        (own->kind == NL_INT || own->kind == NL_LONG) &&
        (given->kind == NL_FLOAT || given->kind == NL_DOUBLE || (given->kind == NL_DECIMAL && given->scale));
    if (!fractions && !((chosen || is_untyped(table, own)) && !tie_of(table, own) &&
                        holds_no_value(job->ctx, table, own->id)))
        return true;
    nl_field *type = NL_VEC_RESERVE(&job->changes, 1) ? nl_field_copy(given) : NULL;
    if (!type) return false;
    if (fractions && type->kind == NL_FLOAT) type->kind = NL_DOUBLE;
    if (fractions && type->kind == NL_DECIMAL) type->precision = 38;
    job->changes.items[job->changes.len++] = (change){own->id, type, fractions, !fractions};
    return true;
}

/* Finds the rewrites that the values of `column` need. */
static void try_values(retype_job *job, const nl_field *own, const nl_field *given, const nl_column *column)
{
    for (size_t i = 0; own->kind == NL_STRUCT && given->kind == NL_STRUCT && i < given->child_count; i++) {
        int partner = nl_fit_partner(given, i, own);
        if (partner >= 0) try_values(job, own->children[partner], given->children[i], column->children[i]);
    }
    for (size_t i = 0; i < job->changes.len; i++) {
        change *one = &job->changes.items[i];
        nl_column *cast = NULL;
        if (one->id != own->id || one->needed) continue;
        one->needed = nl_column_cast(column, given, own, 0, &cast, NULL) == NILAS_INVALID;
        nl_column_release(cast);
    }
}

/* Puts new columns in the place of those that need rewriting, or of those that do not. */
static nilas_status replace_columns(const retype_job *job, nl_steps *steps, bool rewrites, bool *out_any,
                                    nilas_error *err)
{
    nilas_status status = NILAS_OK;
    const nl_metadata *table = steps->table;
    nl_field *schema = nl_field_copy(table->schema->root);
    NL_TRY_ALLOC(schema);
    for (size_t i = 0; i < job->changes.len; i++) {
        const change *one = &job->changes.items[i];
        if (!one->needed || one->rewrites != rewrites) continue;
        nl_field *field = nl_field_find_id(schema, one->id);
        if (!field || (!rewrites && !holds_no_value(job->ctx, table, one->id)))
            NL_CHECK(nl_fail(err, NILAS_CONFLICT,
                             "column '%s' changed during the load; nothing was loaded, so run it again",
                             one->type->name));
        const char *tie = tie_of(table, field);
        if (tie)
            NL_CHECK(nl_fail(err, NILAS_INVALID,
                             "column '%s' must stay %s and cannot take %s values, because %s", field->name,
                             nl_kind_name(field->kind), nl_kind_name(one->type->kind), tie));
        if (is_untyped(table, field))
            NL_CHECK(
                nl_updates_set_property(steps->step, untyped_key(field->id, (char[KEY_SIZE]){0}), NULL, err));
        char key[KEY_SIZE];
        snprintf(key, sizeof key, "%s%d", rewrites ? NL_RETYPED_PROPERTY : NL_REPLACED_PROPERTY, field->id);
        NL_CHECK(nl_updates_set_property(steps->step, key, "true", err));
        nl_field *fresh = nl_field_copy(one->type);
        NL_CHECK_ALLOC(fresh);
        nl_shape_make_storable(fresh, table->format_version);
        nl_field old = *field;
        *field = *fresh;
        *fresh = old;
        fresh->name = field->name;
        fresh->doc = field->doc;
        field->name = old.name;
        field->doc = old.doc;
        nl_field_free(fresh);
        *out_any = true;
    }
    status = nl_steps_set_schema(steps, schema, err);
cleanup:
    nl_field_free(schema);
    return status;
}

/* Reads the rows of a branch as `before` has them, and writes them for the target, where some of those
 * columns are new. */
static nilas_status rewrite(const nl_write_target *target, const char *branch, const nl_field *before,
                            json_t *updates, nilas_error *err)
{
    const nl_metadata *after = target->metadata;
    nilas_status status = NILAS_OK;
    nl_plan *plan = NULL;
    nl_stream *rows = NULL;
    nl_row_edit edit = {0};
    NL_CHECK(nl_row_edit_start(&edit, target, branch, err));
    NL_CHECK(nl_plan_scan(target->ctx, after, edit.head, NULL, &plan, err));
    if (!plan->task_count) goto cleanup;
    NL_CHECK(nl_scan_open(target->ctx, plan, &(nl_scan_options){.schema = before}, &rows, err));
    nl_fitted fitted = nl_fit_stream(rows, rows->schema, after->schema->root);
    status = nl_write_rows(&edit.target, &fitted.stream, NULL, &edit.added, err);
    if (status == NILAS_INVALID) nl_error_prefix(err, "the table's own rows do not fit the new type");
    NL_CHECK(status);
    status = nl_row_edit_finish(&edit, (nl_snapshot_change){.operation = NL_OP_OVERWRITE, .remove_all = true},
                                updates, NULL, err);
cleanup:
    nl_row_edit_free(&edit);
    nl_stream_close(rows);
    nl_plan_release(plan);
    return status;
}

/* Leaves `steps` at the new schema. With no `writes` it does no more. */
static nilas_status take_steps(retype_job *job, nl_steps *steps, nl_writes *writes, nilas_error *err)
{
    bool rewrites = false;
    steps->ids = &job->ids;
    NL_TRY(replace_columns(job, steps, false, &(bool){false}, err));
    nl_metadata *before = nl_metadata_retain(steps->table);
    nilas_status status = replace_columns(job, steps, true, &rewrites, err);
    if (status == NILAS_OK && rewrites && writes && !job->overwrites) {
        status = rewrite(&(nl_write_target){job->ctx, steps->table, writes, job->folder}, NULL,
                         before->schema->root, steps->updates, err);
        if (status == NILAS_INVALID)
            nl_error_append(err, "; give the column a decimal type in " NL_OPTION("types"));
    }
    nl_metadata_release(before);
    return status;
}

static nilas_status plan_retype(void *arg, nl_metadata *base, nl_writes *writes, json_t *updates,
                                nilas_error *err)
{
    nl_steps steps = {0};
    if (!base)
        return nl_fail(err, NILAS_CONFLICT, "the table was dropped during the load; nothing was loaded");
    nilas_status status = nl_steps_start(&steps, base, updates, err);
    if (status == NILAS_OK) status = take_steps(arg, &steps, writes, err);
    nl_steps_end(&steps);
    return status;
}

static nilas_status pretend(retype_job *job, const nl_metadata *base, nl_metadata **out, nilas_error *err)
{
    nl_steps steps = {0};
    json_t *updates = json_array();
    nilas_status status = nl_steps_start(&steps, base, updates, err);
    if (status == NILAS_OK) status = take_steps(job, &steps, NULL, err);
    if (status == NILAS_OK) *out = nl_metadata_retain(steps.table);
    nl_steps_end(&steps);
    json_decref(updates);
    return status;
}

typedef struct replay {
    nl_stream stream;
    nl_batch_spool *spool;
    size_t next;
} replay;

static nilas_status replay_next(nl_stream *stream, nl_column **out, nilas_error *err)
{
    replay *rows = (replay *)stream;
    return rows->next == nl_batch_spool_count(rows->spool)
               ? NILAS_OK
               : nl_batch_spool_read(rows->spool, rows->next++, out, err);
}

static void replay_close(nl_stream *stream)
{
    nl_batch_spool_free(((replay *)stream)->spool);
    free(stream);
}

/* All rows are read before the table changes, since a late one may show a need, or another type. */
static nilas_status set_aside(retype_job *job, const nl_metadata *table, nl_stream *rows, nl_stream **out,
                              nilas_error *err)
{
    replay *kept = malloc(sizeof *kept);
    NL_TRY_ALLOC(kept);
    *kept = (replay){{rows->schema, replay_next, replay_close},
                     nl_batch_spool_new(rows->schema, job->ctx->memory_bytes / 4)};
    *out = &kept->stream;
    NL_TRY_ALLOC(kept->spool);
    for (;;) {
        nl_column *batch = NULL;
        NL_TRY(nl_stream_next(rows, &batch, err));
        if (!batch) return NILAS_OK;
        try_values(job, table->schema->root, rows->schema, batch);
        nilas_status status = nl_batch_spool_add(kept->spool, batch, err);
        nl_column_release(batch);
        NL_TRY(status);
    }
}

static void tell_of_changes(const retype_job *job, const char *name, const nl_metadata *table)
{
    for (size_t i = 0; i < job->changes.len; i++) {
        const change *one = &job->changes.items[i];
        char type[NL_TYPE_TEXT_SIZE];
        if (!one->needed) continue;
        nl_ctx_message(job->ctx, "%s: column '%s' becomes %s, %s", name,
                       nl_field_find_id(table->schema->root, one->id)->name, nl_type_text(one->type, type),
                       !one->rewrites    ? "since it has no value yet"
                       : job->overwrites ? "to hold fractions"
                                         : "to hold fractions, so the table's rows are written again");
    }
}

nilas_status nl_retype_for(nl_txn *txn, const char *name, nl_stream *rows, bool chosen,
                           const nl_load_options *options, nl_metadata **table, nl_stream **out_rows,
                           nilas_error *err)
{
    if (!may_retype(options)) return NILAS_OK;
    nilas_status status = NILAS_OK;
    nl_field *columns = NULL;
    nl_metadata *next = NULL;
    bool needed = false;
    retype_job *job = malloc(sizeof *job + strlen(name) + 1);
    NL_TRY_ALLOC(job);
    *job = (retype_job){nl_txn_ctx(txn), NULL, options->mode == NL_LOAD_OVERWRITE, .ids = {txn, job->name}};
    memcpy(job->name, name, strlen(name) + 1);
    NL_CHECK(nl_shape_columns(rows->schema, *table, options, &columns, err));
    NL_CHECK_ALLOC(find_changes(job, *table, (*table)->schema->root, columns, chosen));
    if (job->changes.len) NL_CHECK(set_aside(job, *table, rows, out_rows, err));
    for (size_t i = 0; i < job->changes.len; i++) needed |= job->changes.items[i].needed;
    if (!needed) goto cleanup;
    NL_CHECK(pretend(job, *table, &next, err));
    tell_of_changes(job, name, *table);
    if (!options->dry_run) {
        nl_metadata_release(next);
        next = NULL;
        NL_CHECK(nl_txn_table_folder(txn, name, &job->folder, err));
        status = nl_txn_change_table(txn, name, plan_retype, job, free_job, err);
        job = NULL;
        NL_CHECK(status);
        NL_CHECK(nl_txn_load_table(txn, name, &next, err));
    }
    nl_metadata_release(*table);
    *table = next;
cleanup:
    nl_field_free(columns);
    free_job(job);
    return status;
}

/* Makes an heir in the schema `root` the column that it replaced. */
static bool put_back(void *root, const nl_field *old, const nl_field *heir)
{
    nl_field *column = nl_field_find_id(root, heir->id);
    column->id = old->id;
    nl_field_take_type(column, &(nl_field){.kind = NL_LONG});
    return true;
}

static nilas_status follow_move(nl_ctx *ctx, const nl_metadata *base, const char *branch,
                                const nl_snapshot *goal, nl_writes *writes, json_t *updates, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_metadata *next = NULL;
    nl_field *before = NULL;
    if (!nl_schema_before_retyping(base, goal)) return NILAS_OK;
    NL_CHECK(nl_metadata_update(base, NULL, updates, &next, err));
    /* Other updates may have moved it on, or brought the old column back. */
    const nl_snapshot *head = nl_metadata_head(next, branch);
    const nl_schema *old = head && head->id == goal->id ? nl_schema_before_retyping(next, head) : NULL;
    if (!old) goto cleanup;
    NL_CHECK_ALLOC(before = nl_field_copy(next->schema->root));
    nl_retyped_each(next, old->root, before, put_back, before);
    status = rewrite(&(nl_write_target){ctx, next, writes, next->folder}, branch, before, updates, err);
cleanup:
    nl_metadata_release(next);
    nl_field_free(before);
    return status;
}

nilas_status nl_retype_moved_branches(nl_ctx *ctx, const nl_metadata *base, nl_writes *writes,
                                      json_t *updates, nilas_error *err)
{
    for (size_t i = 0, count = base ? json_array_size(updates) : 0; i < count; i++) {
        const json_t *update = json_array_get(updates, i);
        if (!nl_str_equal(nl_json_str(update, "action", NULL), "set-snapshot-ref") ||
            !nl_str_equal(nl_json_str(update, "type", NULL), "branch"))
            continue;
        const nl_snapshot *goal =
            nl_metadata_snapshot(base, nl_json_int(update, "snapshot-id", NL_NO_SNAPSHOT));
        if (goal)
            NL_TRY(follow_move(ctx, base, nl_json_str(update, "ref-name", ""), goal, writes, updates, err));
    }
    return NILAS_OK;
}
