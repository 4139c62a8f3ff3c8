/* The deleted rows wait in memory for their keys to be inserted. If they do not fit, the keys are dealt by
 * hash into SHARES, and both sides are read once for each share. */
#include "ops/review/paired_rows.h"

#include "arrow/field_path.h"

#include "arrow/text.h"
#include "base/hash.h"
#include "base/map.h"

#define BYTES_PER_KEY 128
#define MAX_SHARES 4096
#define NONE UINT32_MAX

typedef struct old_row {
    uint32_t batch;
    uint32_t row;
    uint32_t next; /* The one before it with the same key, or NONE. */
    bool paired;
} old_row;

typedef struct pairer {
    nl_stream stream;
    nl_ctx *ctx;
    nl_changes changes;
    nl_field *columns;
    nl_field *schema;
    bool as_text;
    nl_field_paths key; /* In `columns`. */
    size_t share, share_count;
    /* Of the present share. */
    NL_VEC(nl_column *) batches;
    NL_VEC(old_row) old;
    nl_map newest; /* For each key, an index into `old`. */
    size_t held_bytes;
    nl_stream *inserted; /* NULL once drained. */
    size_t old_shown;
    nl_buf cells[2];
} pairer;

/* Leaves it in cells[0]. False if it has a null, and so pairs with nothing: then the whole row stands in. */
static bool read_key(pairer *self, const nl_column *batch, size_t row)
{
    bool whole = self->key.len > 0;
    self->cells[0].len = 0;
    for (size_t i = 0; i < self->key.len; i++) {
        nl_value value = nl_field_path_value(&self->key.items[i], batch, row);
        whole &= !nl_value_is_null(&value);
        nl_buf_put_key(&self->cells[0], &value);
    }
    if (!whole) nl_buf_put_row_key(&self->cells[0], batch, row);
    return whole;
}

static bool key_is_in_share(const pairer *self)
{
    /* The map of the keys spreads them by this hash too, so a prime keeps the two apart. */
    return nl_hash64(self->cells[0].data, self->cells[0].len) % 1000003 % self->share_count == self->share;
}

static void drop_share(pairer *self)
{
    for (size_t i = 0; i < self->batches.len; i++) nl_column_release(self->batches.items[i]);
    nl_map_free(&self->newest);
    nl_stream_close(self->inserted);
    self->inserted = NULL;
    self->batches.len = self->old.len = self->old_shown = self->held_bytes = 0;
}

static bool hold_rows(pairer *self, const nl_column *batch)
{
    nl_column *held = nl_column_new_like(batch);
    if (!held || !NL_VEC_PUSH(&self->batches, held)) {
        nl_column_release(held);
        return false;
    }
    for (size_t row = 0; row < batch->length; row++) {
        bool pairs = read_key(self, batch, row), is_new = false;
        if (!key_is_in_share(self)) continue;
        nl_map_entry *entry = pairs ? nl_map_put(&self->newest, nl_buf_view(&self->cells[0]), &is_new) : NULL;
        old_row old = {(uint32_t)self->batches.len - 1, (uint32_t)held->length,
                       entry && !is_new ? (uint32_t)entry->number : NONE};
        if (entry) entry->number = (int64_t)self->old.len;
        if ((pairs && !entry) || !NL_VEC_PUSH(&self->old, old) ||
            !nl_column_append_range(held, batch, row, 1))
            return false;
    }
    self->held_bytes += nl_column_size(held) + held->length * BYTES_PER_KEY;
    return !self->cells[0].failed;
}

/* Only the first share may find that there must be more; the others are about as large. */
static bool is_too_full(const pairer *self)
{
    return self->share == 0 && self->share_count < MAX_SHARES &&
           self->held_bytes > self->ctx->memory_bytes / 2;
}

static nilas_status hold_deleted(pairer *self, nilas_error *err)
{
    nl_stream *deleted = NULL;
    nilas_status status = NILAS_OK;
    NL_TRY(nl_scan_open(self->ctx, self->changes.deleted, &(nl_scan_options){.schema = self->columns},
                        &deleted, err));
    while (!is_too_full(self)) {
        nl_column *batch = NULL;
        NL_CHECK(nl_stream_next(deleted, &batch, err));
        if (!batch) break;
        bool held = hold_rows(self, batch);
        nl_column_release(batch);
        NL_CHECK_ALLOC(held);
    }
cleanup:
    nl_stream_close(deleted);
    return status;
}

static nilas_status start_share(pairer *self, nilas_error *err)
{
    for (;; self->share_count *= 2) {
        drop_share(self);
        NL_TRY(hold_deleted(self, err));
        if (!is_too_full(self)) break;
    }
    return nl_scan_open(self->ctx, self->changes.inserted, &(nl_scan_options){.schema = self->columns},
                        &self->inserted, err);
}

static bool same_cell(pairer *self, const nl_column *a, size_t a_row, const nl_column *b, size_t b_row)
{
    self->cells[0].len = self->cells[1].len = 0;
    nl_buf_put_row_key(&self->cells[0], a, a_row);
    nl_buf_put_row_key(&self->cells[1], b, b_row);
    return nl_view_equal(nl_buf_view(&self->cells[0]), nl_buf_view(&self->cells[1]));
}

static void put_cell(nl_buf *text, const nl_field *field, const nl_column *column, size_t row)
{
    if (nl_column_is_null(column, row))
        nl_buf_put_str(text, "NULL");
    else
        nl_buf_put_cell(text, field, column, row);
}

/* `old` is the row that this one updates, or NULL. */
static bool show_text(pairer *self, nl_column *out, const nl_column *batch, size_t row, const old_row *old,
                      const char *change)
{
    nl_buf *text = &self->cells[0];
    for (size_t i = 0; i < batch->child_count; i++) {
        const nl_column *before = old ? self->batches.items[old->batch]->children[i] : NULL;
        bool changed = old && !same_cell(self, before, old->row, batch->children[i], row);
        text->len = 0;
        if (changed) put_cell(text, self->columns->children[i], before, old->row);
        if (changed) nl_buf_put_str(text, " -> ");
        put_cell(text, self->columns->children[i], batch->children[i], row);
        nl_value value = {.kind = NL_STRING, .bytes = nl_buf_view(text)};
        if (!changed && nl_column_is_null(batch->children[i], row)) value = (nl_value){0};
        if (!nl_column_append(out->children[i], &value)) return false;
    }
    return nl_column_append(out->children[batch->child_count],
                            &(nl_value){.kind = NL_STRING, .bytes = nl_view_str(change)}) &&
           nl_column_end_row(out) && !text->failed && !self->cells[1].failed;
}

static bool append_side(nl_column *side, const nl_column *batch, size_t row)
{
    return batch ? nl_column_append_range(side, batch, row, 1) : nl_column_append_nulls(side, 1);
}

/* One of `old` and `batch` may be NULL. */
static bool show_row(pairer *self, nl_column *out, const old_row *old, const nl_column *batch, size_t row)
{
    const nl_column *before = old ? self->batches.items[old->batch] : NULL;
    if (!self->as_text)
        return append_side(out->children[0], before, old ? old->row : 0) &&
               append_side(out->children[1], batch, row) && nl_column_end_row(out);
    if (old && !batch) return show_text(self, out, before, old->row, NULL, "delete");
    return batch && show_text(self, out, batch, row, old, old ? "update" : "insert");
}

static bool show_inserted(pairer *self, nl_column *out, const nl_column *batch)
{
    for (size_t row = 0; row < batch->length; row++) {
        bool pairs = read_key(self, batch, row);
        if (!key_is_in_share(self)) continue;
        nl_map_entry *entry = pairs ? nl_map_find(&self->newest, nl_buf_view(&self->cells[0])) : NULL;
        old_row *old = entry && entry->number != NONE ? &self->old.items[entry->number] : NULL;
        if (old) {
            entry->number = old->next;
            old->paired = true;
        }
        if (!show_row(self, out, old, batch, row)) return false;
    }
    return true;
}

static nilas_status show_more(pairer *self, nl_column *out, nilas_error *err)
{
    if (self->inserted) {
        nl_column *batch = NULL;
        NL_TRY(nl_stream_next(self->inserted, &batch, err));
        bool drained = !batch, shown = drained || show_inserted(self, out, batch);
        nl_column_release(batch);
        NL_TRY_ALLOC(shown);
        if (!drained) return NILAS_OK;
        nl_stream_close(self->inserted);
        self->inserted = NULL;
    }
    for (; self->old_shown < self->old.len && out->length < NL_BATCH_ROWS; self->old_shown++) {
        const old_row *old = &self->old.items[self->old_shown];
        NL_TRY_ALLOC(old->paired || show_row(self, out, old, NULL, 0));
    }
    if (self->old_shown < self->old.len || ++self->share == self->share_count) return NILAS_OK;
    return start_share(self, err);
}

static nilas_status pairer_next(nl_stream *stream, nl_column **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    pairer *self = (pairer *)stream;
    nl_column *batch = nl_column_new(self->schema);
    NL_CHECK_ALLOC(batch);
    while (!batch->length && self->share < self->share_count) NL_CHECK(show_more(self, batch, err));
    if (batch->length) *out = nl_column_retain(batch);
cleanup:
    nl_column_release(batch);
    return status;
}

static void pairer_close(nl_stream *stream)
{
    pairer *self = (pairer *)stream;
    drop_share(self);
    free((void *)self->batches.items);
    free(self->old.items);
    free(self->key.items);
    nl_buf_free(&self->cells[0]);
    nl_buf_free(&self->cells[1]);
    nl_changes_free(&self->changes);
    nl_field_free(self->columns);
    nl_field_free(self->schema);
    free(self);
}

static bool add_text_columns(pairer *self)
{
    for (size_t i = 0; i < self->columns->child_count; i++)
        if (!nl_field_add(self->schema, self->columns->children[i]->name, NL_STRING, NL_NO_FIELD_ID, false))
            return false;
    return nl_field_add(self->schema, "_change", NL_STRING, NL_NO_FIELD_ID, true);
}

static bool add_side(pairer *self, const char *name)
{
    const nl_field *columns = self->columns;
    nl_field *side = nl_field_add(self->schema, name, NL_STRUCT, NL_NO_FIELD_ID, false);
    for (size_t i = 0; side && i < columns->child_count; i++)
        if (!nl_field_add_take(side, nl_field_copy(columns->children[i]))) return false;
    return side;
}

static nilas_status open_pairer(nl_ctx *ctx, nl_version from, nl_version to, const nl_field *key,
                                bool as_text, nl_stream **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    pairer *self = calloc(1, sizeof *self);
    NL_TRY_ALLOC(self);
    *self = (pairer){.ctx = ctx, .schema = nl_field_new("", NL_STRUCT), .as_text = as_text, .share_count = 1};
    NL_CHECK_ALLOC(self->schema);
    NL_CHECK(nl_changes_schema(to.metadata->schema->root, from, &self->columns, err));
    NL_CHECK_ALLOC(as_text ? add_text_columns(self) : add_side(self, "old") && add_side(self, "new"));
    NL_CHECK_ALLOC(nl_field_paths_of_leaves(self->columns, &self->key));
    size_t kept = 0;
    for (size_t i = 0; i < self->key.len; i++)
        if (key && nl_field_find_id(key, self->key.items[i].field->id))
            self->key.items[kept++] = self->key.items[i];
    self->key.len = kept;
    NL_CHECK(
        nl_changes_plan(ctx, from, to, &(nl_changes_options){.joins_retyped = true}, &self->changes, err));
    NL_CHECK(start_share(self, err));
    self->stream = (nl_stream){self->schema, pairer_next, pairer_close};
    *out = &self->stream;
cleanup:
    if (status != NILAS_OK) pairer_close(&self->stream);
    return status;
}

nilas_status nl_paired_rows_open(nl_ctx *ctx, nl_version from, nl_version to, const nl_field *key,
                                 nl_stream **out, nilas_error *err)
{
    return open_pairer(ctx, from, to, key, true, out, err);
}

nilas_status nl_row_pairs_open(nl_ctx *ctx, nl_version from, nl_version to, const nl_field *key,
                               nl_stream **out, nilas_error *err)
{
    return open_pairer(ctx, from, to, key, false, out, err);
}
