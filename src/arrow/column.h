/* Columns in Arrow's memory layout, which leave through the C data interface with no copy.
 * A batch is a column of kind NL_STRUCT with no nulls; its schema travels beside it.
 *
 * A column is built by one thread, by the appends below or by filling its buffers and setting `length`
 * and `null_count`. Once shared it is immutable and counted, so any thread may hold and release it. */
#ifndef NL_ARROW_COLUMN_H
#define NL_ARROW_COLUMN_H

#include <stdatomic.h>

#include "arrow/value.h"

/* What producers aim for. Consumers take any length, 0 too. */
#define NL_BATCH_ROWS 65536

typedef struct nl_column {
    nl_kind kind;
    size_t width; /* nl_field_width() */
    size_t length;
    size_t null_count;
    nl_buf validity; /* A set bit for each row that has a value. Read it only when null_count > 0. */
    nl_buf offsets;  /* Where nl_kind_has_offsets(): length + 1 int32_t, of which the first is 0. */
    nl_buf data;     /* See nl_kind. A null row has a slot too, of any content. */
    struct nl_column **children;
    size_t child_count;
    atomic_int holders;
    /* Keeps borrowed buffers alive: release_owner(owner) runs when the column ends. */
    void (*release_owner)(void *owner);
    void *owner;
} nl_column;

static inline bool nl_bit_get(const uint8_t *bits, size_t index)
{
    return (bits[index >> 3] >> (index & 7)) & 1;
}

static inline void nl_bit_set(uint8_t *bits, size_t index, bool value)
{
    bits[index >> 3] = (uint8_t)((bits[index >> 3] & ~(1U << (index & 7))) | (unsigned)value << (index & 7));
}

/* How many of the first `count` bits are set. */
size_t nl_bits_count(const uint8_t *bits, size_t count);

/* The constructors return NULL when memory ran out. */
/* Empty, with empty children. */
nl_column *nl_column_new(const nl_field *field);
nl_column *nl_column_new_like(const nl_column *model);
/* A struct of `length` rows whose children are NULL, for the caller to set to columns that it then owns. */
nl_column *nl_batch_new(size_t child_count, size_t length);
/* `length` times `value`, which may be null for any field. */
nl_column *nl_column_repeat(const nl_field *field, const nl_value *value, size_t length);
/* Returns `column`, held once more. */
nl_column *nl_column_retain(const nl_column *column);
void nl_column_release(nl_column *column);

static inline bool nl_column_is_null(const nl_column *column, size_t row)
{
    return column->null_count && (column->kind == NL_UNKNOWN || !nl_bit_get(column->validity.data, row));
}

#define NL_VALUES(column, type) ((type *)(void *)(column)->data.data)

static inline const int32_t *nl_column_offsets(const nl_column *column)
{
    return (const int32_t *)(const void *)column->offsets.data;
}

/* For kinds where nl_kind_is_bytes(). */
static inline nl_view nl_column_bytes(const nl_column *column, size_t row)
{
    const int32_t *offsets = nl_column_offsets(column);
    return nl_view_of(column->data.data + offsets[row], (size_t)(offsets[row + 1] - offsets[row]));
}

/* For kinds that do not nest. Bytes are borrowed from the column. */
nl_value nl_column_value(const nl_column *column, size_t row);
/* nl_buf_put_key() of a row, for nested kinds too. */
void nl_buf_put_row_key(nl_buf *buf, const nl_column *column, size_t row);
/* The bytes that its rows take, children included. */
size_t nl_column_size(const nl_column *column);

/* Appends. They return false when memory ran out or a column would pass 2 GiB of bytes or 2^31 elements;
 * the column is then only fit to be released. */
bool nl_column_append_nulls(nl_column *column, size_t count);
/* `value` is null, or uses the member that the column's kind does. */
bool nl_column_append(nl_column *column, const nl_value *value);
/* Ends a row of a struct, variant, list or map, after its members or elements went to the children. */
bool nl_column_end_row(nl_column *column);
/* Rows of another column of the same type. */
bool nl_column_append_range(nl_column *column, const nl_column *from, size_t start, size_t count);
bool nl_column_append_rows(nl_column *column, const nl_column *from, const uint32_t *rows, size_t count);

/* These give a column to release, which is `column` itself when every row stays; NULL as above. */
nl_column *nl_column_slice(const nl_column *column, size_t start, size_t count);
nl_column *nl_column_select(const nl_column *column, const uint32_t *rows, size_t count);
/* `keep` has a byte for each row, not zero for those that stay. */
nl_column *nl_column_filter(const nl_column *column, const uint8_t *keep);

#endif
