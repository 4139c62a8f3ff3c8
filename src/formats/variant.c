/* A shredded value is a group of `value`, in the variant encoding, and `typed_value`: a primitive, a list of
 * such groups, or a struct of them. Only an object may use both, with its other fields in `value`. Bytes of
 * `value` are copied, and are parsed only as far as joining an object's fields needs. */
#include "formats/variant.h"

enum { BASIC_PRIMITIVE, BASIC_SHORT_STRING, BASIC_OBJECT, BASIC_ARRAY };
enum {
    TYPE_NULL,
    TYPE_TRUE,
    TYPE_FALSE,
    TYPE_INT8,
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_DOUBLE,
    TYPE_DECIMAL4,
    TYPE_DECIMAL8,
    TYPE_DECIMAL16,
    TYPE_DATE,
    TYPE_TIMESTAMPTZ,
    TYPE_TIMESTAMP,
    TYPE_FLOAT,
    TYPE_BINARY,
    TYPE_STRING,
    TYPE_TIME,
    TYPE_TIMESTAMPTZ_NS,
    TYPE_TIMESTAMP_NS,
    TYPE_UUID
};
#define SHORT_STRING_MAX 63

/* A field with its column; both NULL for a member that a group lacks. */
typedef struct part {
    const nl_field *field;
    const nl_column *column;
} part;

/* An element of an array, or a field of an object. */
typedef struct item {
    nl_view name;
    uint32_t id;
    uint32_t offset;
} item;

typedef struct container {
    NL_VEC(item) items;
    nl_buf values;
} container;

/* The field names of one value. */
typedef NL_VEC(nl_view) dictionary;

static nilas_status damaged(nilas_error *err, const char *cause)
{
    return nl_fail(err, NILAS_CORRUPT, "damaged variant: %s", cause);
}

static part member(part group, const char *name)
{
    int index = group.field->kind == NL_STRUCT ? nl_field_index(group.field, name) : -1;
    return index < 0 ? (part){0} : (part){group.field->children[index], group.column->children[index]};
}

static bool has_row(part of, size_t row)
{
    return of.column && !nl_column_is_null(of.column, row);
}

static uint32_t take_uint(nl_cursor *in, size_t size)
{
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++) value |= (uint32_t)nl_cursor_u8(in) << 8 * i;
    return value;
}

static nilas_status read_dictionary(nl_view metadata, dictionary *names, nilas_error *err)
{
    nl_cursor in = nl_cursor_of(metadata);
    size_t size = (size_t)(nl_cursor_u8(&in) >> 6) + 1;
    uint64_t count = take_uint(&in, size);
    nl_cursor offsets = nl_cursor_of(nl_cursor_bytes(&in, (count + 1) * size));
    if (in.failed) return damaged(err, "its metadata is cut off");
    names->len = 0;
    for (uint32_t start = take_uint(&offsets, size), end; count > 0; count--, start = end) {
        end = take_uint(&offsets, size);
        if (end < start || end > nl_cursor_left(&in)) return damaged(err, "a name lies outside its metadata");
        NL_TRY_ALLOC(NL_VEC_PUSH(names, nl_view_of(in.at + start, end - start)));
    }
    return NILAS_OK;
}

static void put_header(nl_buf *out, unsigned basic, size_t detail)
{
    nl_buf_put_u8(out, (uint8_t)(basic | detail << 2));
}

static unsigned fixed_type(nl_kind kind)
{
    switch (kind) {
    case NL_INT: return TYPE_INT32;
    case NL_LONG: return TYPE_INT64;
    case NL_FLOAT: return TYPE_FLOAT;
    case NL_DOUBLE: return TYPE_DOUBLE;
    case NL_DATE: return TYPE_DATE;
    case NL_TIME: return TYPE_TIME;
    case NL_TIMESTAMP: return TYPE_TIMESTAMP;
    case NL_TIMESTAMPTZ: return TYPE_TIMESTAMPTZ;
    case NL_TIMESTAMP_NS: return TYPE_TIMESTAMP_NS;
    case NL_TIMESTAMPTZ_NS: return TYPE_TIMESTAMPTZ_NS;
    case NL_UUID: return TYPE_UUID;
    default: return TYPE_NULL;
    }
}

static nilas_status put_primitive(nl_buf *out, part typed, size_t row, nilas_error *err)
{
    nl_value value = nl_column_value(typed.column, row);
    if (value.kind == NL_BOOL) {
        put_header(out, BASIC_PRIMITIVE, value.integer ? TYPE_TRUE : TYPE_FALSE);
    } else if (value.kind == NL_DECIMAL) {
        unsigned step = (typed.field->precision > 9) + (typed.field->precision > 18);
        put_header(out, BASIC_PRIMITIVE, TYPE_DECIMAL4 + step);
        nl_buf_put_u8(out, (uint8_t)typed.field->scale);
        nl_buf_put(out, &value.decimal, (size_t)4 << step);
    } else if (value.kind == NL_STRING && value.bytes.len <= SHORT_STRING_MAX) {
        put_header(out, BASIC_SHORT_STRING, value.bytes.len);
        nl_buf_put_view(out, value.bytes);
    } else if (value.kind == NL_STRING || value.kind == NL_BINARY) {
        put_header(out, BASIC_PRIMITIVE, value.kind == NL_STRING ? TYPE_STRING : TYPE_BINARY);
        nl_buf_put_u32(out, (uint32_t)value.bytes.len);
        nl_buf_put_view(out, value.bytes);
    } else {
        if (fixed_type(value.kind) == TYPE_NULL)
            return damaged(err, "it is shredded as a type that no variant has");
        put_header(out, BASIC_PRIMITIVE, fixed_type(value.kind));
        nl_buf_put(out, typed.column->data.data + row * typed.column->width, typed.column->width);
    }
    return NILAS_OK;
}

static size_t uint_size(size_t value)
{
    return 1U + (value > 0xff) + (value > 0xffff) + (value > 0xffffff);
}

static void put_container(nl_buf *out, const container *from, bool is_object, size_t name_count)
{
    size_t count = from->items.len, is_large = count > 0xff;
    size_t offset_size = uint_size(from->values.len), id_size = uint_size(name_count);
    if (is_object)
        put_header(out, BASIC_OBJECT, (offset_size - 1) | (id_size - 1) << 2 | is_large << 4);
    else
        put_header(out, BASIC_ARRAY, (offset_size - 1) | is_large << 2);
    nl_buf_put(out, &count, is_large ? 4 : 1);
    for (size_t i = 0; is_object && i < count; i++) nl_buf_put(out, &from->items.items[i].id, id_size);
    for (size_t i = 0; i < count; i++) nl_buf_put(out, &from->items.items[i].offset, offset_size);
    nl_buf_put(out, &from->values.len, offset_size);
    nl_buf_put_view(out, nl_buf_view(&from->values));
}

/* An object's values may lie in any order, so those of `encoded` keep their offsets. */
static nilas_status take_fields(container *into, nl_view encoded, const dictionary *names, nilas_error *err)
{
    nl_cursor in = nl_cursor_of(encoded);
    unsigned header = nl_cursor_u8(&in);
    size_t offset_size = (header >> 2 & 3) + 1, id_size = (header >> 4 & 3) + 1;
    uint64_t count = take_uint(&in, header & 0x40 ? 4 : 1);
    nl_cursor ids = nl_cursor_of(nl_cursor_bytes(&in, count * id_size));
    nl_cursor offsets = nl_cursor_of(nl_cursor_bytes(&in, count * offset_size));
    nl_view values = nl_cursor_bytes(&in, take_uint(&in, offset_size));
    if (in.failed || (header & 3) != BASIC_OBJECT)
        return damaged(err, "the rest of a shredded object is no object");
    for (; count > 0; count--) {
        uint32_t id = take_uint(&ids, id_size), offset = take_uint(&offsets, offset_size);
        if (id >= names->len || offset >= values.len) return damaged(err, "a field lies outside its object");
        NL_TRY_ALLOC(NL_VEC_PUSH(&into->items, (item){names->items[id], id, offset}));
    }
    nl_buf_put_view(&into->values, values);
    return NILAS_OK;
}

static int compare_items(const void *a, const void *b)
{
    return nl_view_compare(((const item *)a)->name, ((const item *)b)->name);
}

static nilas_status put_group(nl_buf *out, part group, size_t row, const dictionary *names, nilas_error *err);

static bool is_present(part group, size_t row)
{
    return has_row(group, row) &&
           (has_row(member(group, "value"), row) || has_row(member(group, "typed_value"), row));
}

static nilas_status add_fields(container *into, part typed, size_t row, const dictionary *names,
                               nilas_error *err)
{
    for (size_t i = 0; i < typed.field->child_count; i++) {
        part field = {typed.field->children[i], typed.column->children[i]};
        if (!is_present(field, row)) continue;
        item added = {.name = nl_view_str(field.field->name), .offset = (uint32_t)into->values.len};
        while (added.id < names->len && !nl_view_equal(names->items[added.id], added.name)) added.id++;
        if (added.id == names->len) return damaged(err, "its metadata lacks the name of a shredded field");
        NL_TRY_ALLOC(NL_VEC_PUSH(&into->items, added));
        NL_TRY(put_group(&into->values, field, row, names, err));
    }
    item *items = into->items.items;
    if (into->items.len > 1) qsort(items, into->items.len, sizeof *items, compare_items);
    for (size_t i = 1; i < into->items.len; i++)
        if (compare_items(&items[i - 1], &items[i]) == 0) return damaged(err, "an object has a field twice");
    return NILAS_OK;
}

static nilas_status add_elements(container *into, part typed, size_t row, const dictionary *names,
                                 nilas_error *err)
{
    const int32_t *offsets = nl_column_offsets(typed.column);
    part element = {typed.field->children[0], typed.column->children[0]};
    for (int32_t at = offsets[row]; at < offsets[row + 1]; at++) {
        NL_TRY_ALLOC(NL_VEC_PUSH(&into->items, (item){.offset = (uint32_t)into->values.len}));
        NL_TRY(put_group(&into->values, element, (size_t)at, names, err));
    }
    return NILAS_OK;
}

/* A group with neither member set is the variant's null. */
static nilas_status put_group(nl_buf *out, part group, size_t row, const dictionary *names, nilas_error *err)
{
    part value = member(group, "value"), typed = member(group, "typed_value");
    if ((!value.field && !typed.field) || (value.field && value.field->kind != NL_BINARY))
        return damaged(err, "a shredded group has the wrong members");
    bool has_value = has_row(group, row) && has_row(value, row);
    if (!has_row(group, row) || !has_row(typed, row)) {
        nl_buf_put_view(out, has_value ? nl_column_bytes(value.column, row) : nl_view_of("", 1));
        return NILAS_OK;
    }
    bool is_object = typed.field->kind == NL_STRUCT;
    if (has_value && !is_object) return damaged(err, "a value is both shredded and not");
    if (!is_object && typed.field->kind != NL_LIST) return put_primitive(out, typed, row, err);

    nilas_status status;
    container parts = {0};
    if (has_value) NL_CHECK(take_fields(&parts, nl_column_bytes(value.column, row), names, err));
    NL_CHECK(is_object ? add_fields(&parts, typed, row, names, err)
                       : add_elements(&parts, typed, row, names, err));
    NL_CHECK_ALLOC(!parts.values.failed);
    put_container(out, &parts, is_object, names->len);
cleanup:
    free(parts.items.items);
    nl_buf_free(&parts.values);
    return status;
}

bool nl_variant_is_shredded(const nl_field *group)
{
    return group->kind == NL_STRUCT && nl_field_index(group, "typed_value") >= 0;
}

nilas_status nl_variant_unshred(const nl_field *group, const nl_column *column, const nl_field *variant,
                                nl_column **out, nilas_error *err)
{
    part top = {group, column}, metadata = member(top, "metadata");
    if (!metadata.field || metadata.field->kind != NL_BINARY) return damaged(err, "it has no metadata");
    nilas_status status = NILAS_OK;
    dictionary names = {0};
    nl_buf value = {0};
    nl_column *result = nl_column_new(variant);
    NL_CHECK_ALLOC(result);
    for (size_t row = 0; row < column->length; row++) {
        if (!has_row(top, row) || !has_row(metadata, row)) {
            NL_CHECK_ALLOC(nl_column_append_nulls(result, 1));
            continue;
        }
        value.len = 0;
        NL_CHECK(read_dictionary(nl_column_bytes(metadata.column, row), &names, err));
        NL_CHECK(put_group(&value, top, row, &names, err));
        NL_CHECK_ALLOC(!value.failed &&
                       nl_column_append_range(result->children[0], metadata.column, row, 1) &&
                       nl_column_append(result->children[1],
                                        &(nl_value){.kind = NL_BINARY, .bytes = nl_buf_view(&value)}) &&
                       nl_column_end_row(result));
    }
    *out = nl_column_retain(result);
cleanup:
    nl_column_release(result);
    nl_buf_free(&value);
    free(names.items);
    return status;
}
