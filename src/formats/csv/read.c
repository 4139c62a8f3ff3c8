/* Fields into columns. Each loop reads one column, so it has one type and predictable branches, over a
 * band of rows that stays in the first cache while the loops of all columns pass over it. */
#include "base/cpu.h"
#include "formats/csv/quads.h"
#include "formats/csv/rows.h"
#include "formats/jsonl/jsonl.h"
#include "formats/text/numeral.h"

#define BAND_BYTES ((size_t)12 * 1024)
#define FEWEST_BAND_ROWS ((size_t)32)

typedef struct target {
    nl_csv_table *table;
    const nl_conversion *plan;
    nl_column *column;
    size_t index; /* Of the field in its row. */
    size_t start; /* The band's rows. */
    size_t end;
    nl_arena arena;
} target;

/* For the loops that fill a column's buffers themselves. */
static bool mark_null(nl_column *column, size_t row, size_t row_count)
{
    if (!column->null_count++) nl_buf_fill(&column->validity, 0xff, (row_count + 7) / 8);
    if (!column->validity.failed) nl_bit_set(column->validity.data, row, false);
    return !column->validity.failed;
}

static nilas_status read_slowly(target *self, size_t field, nl_value *out, nilas_error *err)
{
    nl_view text;
    *out = (nl_value){0};
    NL_TRY(nl_csv_table_token(self->table, field, &text, err));
    if (!text.data) return NILAS_OK;
    nl_csv_table_blame(self->table, field);
    if (self->column->kind == NL_LONG || self->column->kind == NL_DOUBLE)
        self->table->tally.shapes.data[self->index] |= nl_numeral_shape(text, self->plan->mark);
    return nl_conversion_read(self->plan, text, NL_TOKEN_FIELD, &self->arena, out, self->table->fault, err);
}

/* `option` is the decimal mark, or the endings of timestamps. */
NL_ALWAYS_INLINE bool read_quickly(nl_kind kind, const nl_field *type, nl_view text, uint8_t option,
                                   nl_value *out, uint8_t *shapes)
{
    size_t places;
    switch (kind) {
    case NL_BOOL: return nl_quick_bool(text, &out->integer);
    case NL_DECIMAL: return nl_quick_decimal(text, option, type, &out->decimal);
    case NL_INT: return nl_quick_long(text, &out->integer) && out->integer == (int32_t)out->integer;
    case NL_LONG: return nl_quick_long(text, &out->integer);
    case NL_DOUBLE:
        if (!nl_quick_double_places(text, option, &out->real, &places)) return false;
        *shapes |= nl_fraction_shape(places, text.data[text.len - 1]);
        return true;
    case NL_DATE: return nl_quick_date(text, &out->integer);
    default: return nl_quick_timestamp(text, option, &out->integer);
    }
}

NL_ALWAYS_INLINE void store(nl_kind kind, uint8_t *values, size_t row, const nl_value *value)
{
    int32_t narrow = (int32_t)value->integer;
    if (kind == NL_BOOL)
        nl_bit_set(values, row, value->integer);
    else if (kind == NL_INT || kind == NL_DATE)
        memcpy(values + row * sizeof narrow, &narrow, sizeof narrow);
    else if (kind == NL_DECIMAL)
        memcpy(values + row * sizeof value->decimal, &value->decimal, sizeof value->decimal);
    else
        memcpy(values + row * sizeof value->integer, &value->integer, sizeof value->integer);
}

static nilas_status store_slowly(target *self, size_t row, nl_view raw, nilas_error *err)
{
    nl_value value = {0};
    if (raw.len && !nl_view_equal(raw, self->table->settings->null_text))
        NL_TRY(read_slowly(self, self->table->rows[row] + self->index, &value, err));
    if (nl_value_is_null(&value)) {
        NL_TRY_ALLOC(mark_null(self->column, row, self->table->row_count));
        value.decimal = 0;
    }
    store(self->column->kind, self->column->data.data, row, &value);
    return NILAS_OK;
}

NL_ALWAYS_INLINE nilas_status read_fixed(target *self, nl_kind kind, uint8_t option, nilas_error *err)
{
    const nl_csv_table *table = self->table;
    const uint8_t *text = table->fields.text;
    const uint32_t *starts = nl_csv_starts(&table->fields) + self->index;
    const uint32_t *rows = table->rows;
    size_t end = self->end;
    const nl_field *type = self->plan->field;
    int quote = table->fields.dialect.quote ? table->fields.dialect.quote : -1;
    /* A field in quotes or before a CR fails as it stands, and from then on each is unwrapped first. */
    bool bare = true;
    uint8_t shapes = 0;
    nl_buf *data = &self->column->data;
    if (!self->start && kind == NL_BOOL) nl_buf_fill(data, 0, (table->row_count + 7) / 8);
    if (!self->start && kind != NL_BOOL) nl_buf_extend(data, table->row_count * self->column->width);
    NL_TRY_ALLOC(!data->failed);
    uint8_t *values = data->data;
    /* Quads are tried again after one that failed, unless the first did. */
    size_t next_quad = kind == NL_LONG || kind == NL_DOUBLE || kind == NL_DATE ? self->start : SIZE_MAX;
    for (size_t row = self->start; row < end; row++) {
        if (row == next_quad) {
            size_t count = nl_csv_read_quads(
                kind, option, (nl_csv_cells){text, starts, rows + row, end - row},
                values + row * self->column->width, &self->table->tally.shapes.data[self->index]);
            row += count;
            next_quad = count ? row + NL_CSV_QUAD : SIZE_MAX;
            if (row == end) break;
        }
        nl_view raw = {text + starts[rows[row]], starts[rows[row] + 1] - starts[rows[row]] - 1};
        nl_value value;
        if (__builtin_expect(!bare, 0)) {
            raw = nl_csv_raw(text, starts, rows[row]);
            if (raw.data[0] == quote && raw.len > 2 && raw.data[raw.len - 1] == quote)
                raw = nl_view_of(raw.data + 1, raw.len - 2);
        }
        if (__builtin_expect(read_quickly(kind, type, raw, option, &value, &shapes), 1))
            store(kind, values, row, &value);
        else if (bare && raw.len && (raw.data[0] == quote || raw.data[raw.len - 1] == '\r'))
            bare = false, row--;
        else
            NL_TRY(store_slowly(self, row, raw, err));
    }
    self->table->tally.shapes.data[self->index] |= shapes;
    self->column->length = end;
    return NILAS_OK;
}

/* Both sides have slack, so short text moves in one fixed-size copy. */
NL_ALWAYS_INLINE void copy_text(uint8_t *to, nl_view text)
{
    if (text.len <= 48)
        memcpy(to, text.data, 48);
    else
        memcpy(to, text.data, text.len);
}

NL_ALWAYS_INLINE nilas_status read_strings(target *self, nilas_error *err)
{
    nl_csv_table *table = self->table;
    nl_column *column = self->column;
    const uint8_t *text = table->fields.text;
    const uint32_t *starts = nl_csv_starts(&table->fields) + self->index;
    const uint32_t *rows = table->rows;
    size_t row_count = table->row_count;
    nl_view null_text = table->settings->null_text;
    bool never_plain = table->layout->padded || table->fields.has_escapes;
    uint8_t quote = table->fields.dialect.quote;
    /* What stands between a field's quotes is then its text, and says nothing else. */
    bool quotes_are_plain = quote && !table->fields.has_inner_quotes && !never_plain &&
                            !table->doubts_quotes && !(table->layout->all_quoted && null_text.data);
    size_t end = self->end;
    size_t size = column->data.len;
    size_t room = 0;
    for (size_t row = self->start; row < end; row++) room += starts[rows[row] + 1] - starts[rows[row]] - 1;
    if (!self->start) {
        room = NL_MIN(room * row_count / end * 9 / 8, table->chunk->text.len);
        NL_TRY_ALLOC(nl_buf_extend(&column->offsets, row_count * sizeof(int32_t)));
    }
    NL_TRY_ALLOC(nl_buf_reserve(&column->data, room));
    int32_t *ends = (int32_t *)(void *)column->offsets.data + 1;
    uint8_t *bytes = column->data.data;
    for (size_t row = self->start; row < end; row++) {
        nl_view value = nl_csv_raw(text, starts, rows[row]);
        if (value.data[0] == quote && quotes_are_plain && value.len > 1 &&
            value.data[value.len - 1] == quote) {
            value = nl_view_of(value.data + 1, value.len - 2);
        } else if (value.data[0] == quote || value.data[0] == ' ' || !value.len || never_plain ||
                   nl_view_equal(value, null_text)) {
            nl_csv_cell cell = {0};
            if (value.len) NL_TRY(nl_csv_table_text(table, rows[row] + self->index, &cell, err));
            if (!cell.text.data) NL_TRY_ALLOC(mark_null(column, row, row_count));
            value = cell.text.data ? cell.text : nl_view_of(text, 0);
        }
        copy_text(bytes + size, value);
        size += value.len;
        ends[row] = (int32_t)size;
    }
    column->data.len = size;
    column->length = end;
    return NILAS_OK;
}

/* A column that had no value so far, or that has no name and was dropped for that reason. */
static nilas_status check_vacant(const target *self, nilas_error *err)
{
    nl_csv_table *table = self->table;
    size_t index = self->index;
    for (size_t row = self->start; row < self->end; row++) {
        nl_view text;
        NL_TRY(nl_csv_table_token(table, table->rows[row] + index, &text, err));
        if (!text.data) continue;
        nl_csv_table_blame(table, table->rows[row] + index);
        table->fault->may_widen = true;
        return nl_fail(err, NILAS_INVALID, "the column '%s' is no longer empty",
                       table->layout->names.items[index]);
    }
    return NILAS_OK;
}

static nilas_status read_json(target *self, size_t field, nilas_error *err)
{
    nl_view text;
    NL_TRY(nl_csv_table_token(self->table, field, &text, err));
    if (!text.data) return nl_column_append_nulls(self->column, 1) ? NILAS_OK : nl_no_memory(err);
    nl_csv_table_blame(self->table, field);
    nilas_status status = nl_jsonl_read_cell(text, self->plan, self->column, self->table->fault, err);
    if (status == NILAS_INVALID) nl_error_prefix(err, "in '%s'", self->plan->field->name);
    self->table->fault->may_widen = false;
    return status;
}

static nilas_status read_any(target *self, size_t field, nilas_error *err)
{
    nl_value value;
    if (nl_kind_is_nested(self->column->kind)) return read_json(self, field, err);
    NL_TRY(read_slowly(self, field, &value, err));
    const nl_csv_fields *fields = &self->table->fields;
    if (nl_kind_is_bytes(self->column->kind) && nl_csv_field(fields, field).len == 2 &&
        nl_csv_is_quoted(fields, field))
        value = (nl_value){.kind = self->column->kind};
    NL_TRY_ALLOC(nl_column_append(self->column, &value));
    return NILAS_OK;
}

/* The quick parsers would take a --null such as -999 or 1900-01-01 for a value. */
static bool null_looks_like_value(const nl_text_settings *settings)
{
    nl_view text = settings->null_text;
    bool flag;
    return text.len &&
           (nl_is_digit(text.data[0]) || nl_is_digit(text.data[text.len - 1]) || nl_parse_bool(text, &flag));
}

NL_ALWAYS_INLINE nilas_status read_column_with(target *self, nilas_error *err)
{
    const nl_conversion *plan = self->plan;
    nl_kind kind = self->column->kind;
    if (plan->origin == NL_TYPE_ORIGIN_VACANT) NL_TRY(check_vacant(self, err));
    if (kind == NL_STRING) return read_strings(self, err);
    bool quick = !null_looks_like_value(plan->settings) &&
                 !(nl_kind_is_moment(kind) && *plan->settings->dates.pattern);
    if (quick && kind == NL_BOOL) return read_fixed(self, NL_BOOL, 0, err);
    if (quick && kind == NL_DECIMAL) return read_fixed(self, NL_DECIMAL, plan->mark, err);
    if (quick && kind == NL_INT) return read_fixed(self, NL_INT, 0, err);
    if (quick && kind == NL_LONG) return read_fixed(self, NL_LONG, 0, err);
    if (quick && kind == NL_DOUBLE) return read_fixed(self, NL_DOUBLE, plan->mark, err);
    if (quick && kind == NL_DATE) return read_fixed(self, NL_DATE, 0, err);
    if (quick && (kind == NL_TIMESTAMP || kind == NL_TIMESTAMPTZ))
        return read_fixed(self, NL_TIMESTAMP, (uint8_t)nl_conversion_quick_endings(plan), err);
    for (size_t row = self->start; row < self->end; row++)
        NL_TRY(read_any(self, self->table->rows[row] + self->index, err));
    return NILAS_OK;
}

#if NL_HAVE_AVX2
/* The same code, with wider copies and cheaper shifts. */
NL_TARGET_AVX2 static nilas_status read_column_avx2(target *self, nilas_error *err)
{
    return read_column_with(self, err);
}
#endif

static nilas_status read_column(target *self, nilas_error *err)
{
#if NL_HAVE_AVX2
    if (nl_cpu_has_avx2()) return read_column_avx2(self, err);
#endif
    return read_column_with(self, err);
}

static nilas_status read_band(nl_csv_table *table, const nl_conversion *plan, nl_column *batch, size_t start,
                              size_t end, nilas_error *err)
{
    for (size_t i = 0; i < table->width; i++) {
        int child = plan->members[i].child;
        target self = {.table = table, .index = i, .start = start, .end = end};
        nl_csv_table_focus(table, i, start, end);
        if (child == NL_MEMBER_EMPTY) NL_TRY(check_vacant(&self, err));
        if (child < 0) continue;
        self.plan = &plan->children[child];
        self.column = batch->children[child];
        nilas_status status = read_column(&self, err);
        nl_arena_free(&self.arena);
        NL_TRY(status);
    }
    return NILAS_OK;
}

nilas_status nl_csv_read(const nl_chunk *chunk, const nl_csv_layout *layout, const nl_conversion *plan,
                         nl_column *batch, nl_csv_tally *tally, nl_fault *fault, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_csv_table table = {chunk, layout, plan->settings, fault};
    NL_CHECK(nl_csv_table_load(&table, err));
    nl_csv_table_see_backslashes(&table);
    nl_buf_fill(&table.tally.shapes, 0, table.width);
    NL_CHECK_ALLOC(!table.tally.shapes.failed);
    size_t band = NL_MAX(table.row_count * BAND_BYTES / (chunk->text.len + 1), FEWEST_BAND_ROWS);
    band -= band % NL_CSV_QUAD;
    for (size_t start = 0; start < table.row_count; start += band)
        NL_CHECK(read_band(&table, plan, batch, start, NL_MIN(start + band, table.row_count), err));
    for (size_t i = 0; i < batch->child_count; i++)
        NL_CHECK_ALLOC(
            nl_column_append_nulls(batch->children[i], table.row_count - batch->children[i]->length));
    batch->length = table.row_count;
    table.tally.rows = table.row_count;
    *tally = table.tally;
    table.tally = (nl_csv_tally){0};
cleanup:
    nl_csv_table_reset(&table);
    return status;
}
