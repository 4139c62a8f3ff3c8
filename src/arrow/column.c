/* A column's life, and reading its rows. */
#include "arrow/column.h"

size_t nl_bits_count(const uint8_t *bits, size_t count)
{
    size_t set = 0;
    size_t at = 0;
    for (; at + 64 <= count; at += 64) set += (size_t)__builtin_popcountll(nl_load_u64(bits + at / 8));
    for (; at < count; at++) set += nl_bit_get(bits, at);
    return set;
}

static nl_column *discard(nl_column *column)
{
    nl_column_release(column);
    return NULL;
}

/* Its children are NULL. */
static nl_column *make(nl_kind kind, size_t width, size_t child_count)
{
    nl_column *column = calloc(1, sizeof *column);
    if (!column) return NULL;
    column->kind = kind;
    column->width = width;
    atomic_init(&column->holders, 1);
    if (child_count && !(column->children = (nl_column **)calloc(child_count, sizeof(nl_column *))))
        return discard(column);
    column->child_count = child_count;
    if (nl_kind_has_offsets(kind)) nl_buf_put_u32(&column->offsets, 0);
    /* So that the bytes of an empty string are never a null pointer. */
    if (nl_kind_is_bytes(kind)) nl_buf_reserve(&column->data, 1);
    return column->offsets.failed || column->data.failed ? discard(column) : column;
}

nl_column *nl_column_new(const nl_field *field)
{
    nl_column *column = make(field->kind, nl_field_width(field), field->child_count);
    for (size_t i = 0; column && i < field->child_count; i++)
        if (!(column->children[i] = nl_column_new(field->children[i]))) return discard(column);
    return column;
}

nl_column *nl_column_new_like(const nl_column *model)
{
    nl_column *column = make(model->kind, model->width, model->child_count);
    for (size_t i = 0; column && i < model->child_count; i++)
        if (!(column->children[i] = nl_column_new_like(model->children[i]))) return discard(column);
    return column;
}

nl_column *nl_batch_new(size_t child_count, size_t length)
{
    nl_column *batch = make(NL_STRUCT, 0, child_count);
    if (batch) batch->length = length;
    return batch;
}

nl_column *nl_column_repeat(const nl_field *field, const nl_value *value, size_t length)
{
    nl_column *column = nl_column_new(field);
    if (!column) return NULL;
    if (nl_value_is_null(value)) return nl_column_append_nulls(column, length) ? column : discard(column);
    for (size_t i = 0; i < length; i++)
        if (!nl_column_append(column, value)) return discard(column);
    return column;
}

nl_column *nl_column_retain(const nl_column *column)
{
    nl_column *shared = (nl_column *)column;
    atomic_fetch_add_explicit(&shared->holders, 1, memory_order_relaxed);
    return shared;
}

void nl_column_release(nl_column *column)
{
    if (!column || atomic_fetch_sub_explicit(&column->holders, 1, memory_order_acq_rel) != 1) return;
    for (size_t i = 0; i < column->child_count; i++) nl_column_release(column->children[i]);
    free((void *)column->children);
    nl_buf_free(&column->validity);
    nl_buf_free(&column->offsets);
    nl_buf_free(&column->data);
    if (column->release_owner) column->release_owner(column->owner);
    free(column);
}

nl_value nl_column_value(const nl_column *column, size_t row)
{
    if (nl_column_is_null(column, row)) return (nl_value){0};
    nl_value value = {.kind = column->kind};
    switch (column->kind) {
    case NL_BOOL: value.integer = nl_bit_get(column->data.data, row); break;
    case NL_INT:
    case NL_DATE: value.integer = NL_VALUES(column, int32_t)[row]; break;
    case NL_FLOAT: value.real = NL_VALUES(column, float)[row]; break;
    case NL_DOUBLE: value.real = NL_VALUES(column, double)[row]; break;
    case NL_DECIMAL: value.decimal = NL_VALUES(column, nl_i128)[row]; break;
    case NL_UUID:
    case NL_FIXED: value.bytes = nl_view_of(column->data.data + row * column->width, column->width); break;
    default:
        if (nl_kind_is_bytes(column->kind))
            value.bytes = nl_column_bytes(column, row);
        else if (column->width)
            value.integer = NL_VALUES(column, int64_t)[row];
    }
    return value;
}

void nl_buf_put_row_key(nl_buf *buf, const nl_column *column, size_t row)
{
    if (!nl_kind_is_nested(column->kind) || nl_column_is_null(column, row)) {
        nl_value value = nl_column_value(column, row);
        nl_buf_put_key(buf, &value);
        return;
    }
    nl_buf_put_u8(buf, 1);
    if (!nl_kind_has_offsets(column->kind)) {
        for (size_t i = 0; i < column->child_count; i++) nl_buf_put_row_key(buf, column->children[i], row);
        return;
    }
    const int32_t *offsets = nl_column_offsets(column);
    for (int32_t at = offsets[row]; at < offsets[row + 1]; at++) {
        nl_buf_put_u8(buf, 1);
        for (size_t i = 0; i < column->child_count; i++)
            nl_buf_put_row_key(buf, column->children[i], (size_t)at);
    }
    nl_buf_put_u8(buf, 0);
}

size_t nl_column_size(const nl_column *column)
{
    size_t size = column->validity.len + column->offsets.len + column->data.len;
    for (size_t i = 0; i < column->child_count; i++) size += nl_column_size(column->children[i]);
    return size;
}
