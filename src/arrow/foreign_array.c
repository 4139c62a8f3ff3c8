/* A caller's arrays copied into columns. The interface does not carry the sizes of most buffers, so they
 * are taken on trust; all that can be checked is. */
#include <inttypes.h>

#include "arrow/foreign.h"
#include "arrow/half.h"
#include "base/str.h"

#define MICROS_PER_DAY 86400000000
#define INLINE_VIEW_BYTES 12

static nilas_status malformed(const nl_foreign *type, const char *fault, nilas_error *err)
{
    return nl_fail(err, NILAS_INVALID, "the Arrow array of column '%s' %s", type->field->name, fault);
}

static int64_t integer_at(const void *values, size_t width, bool is_signed, int64_t index)
{
    uint64_t bits = 0;
    memcpy(&bits, (const uint8_t *)values + (size_t)index * width, width);
    unsigned spare = 64 - 8 * (unsigned)width;
    return is_signed ? (int64_t)(bits << spare) >> spare : (int64_t)bits;
}

static const uint8_t *validity_of(const struct ArrowArray *array)
{
    return array->null_count && array->n_buffers ? array->buffers[0] : NULL;
}

/* The array that holds the children: a map keeps them in a struct. */
static const struct ArrowArray *holder_of(const nl_foreign *type, const struct ArrowArray *array)
{
    return type->field->kind == NL_MAP ? array->children[0] : array;
}

static bool has_buffers(const nl_foreign *type, const struct ArrowArray *array)
{
    static const int64_t counts[] = {[NL_LAYOUT_BYTES] = 3,
                                     [NL_LAYOUT_BYTE_VIEWS] = 3,
                                     [NL_LAYOUT_STRUCT] = 1,
                                     [NL_LAYOUT_LIST_VIEWS] = 3,
                                     [NL_LAYOUT_FIXED_LIST] = 1};
    if (type->layout == NL_LAYOUT_NULL) return true;
    int64_t count = counts[type->layout] ? counts[type->layout] : 2;
    if (!array->buffers ||
        (type->layout == NL_LAYOUT_BYTE_VIEWS ? array->n_buffers < count : array->n_buffers != count))
        return false;
    if (array->null_count > 0 && !array->buffers[0]) return false;
    return !array->length || count == 1 ||
           (array->buffers[1] && (type->layout != NL_LAYOUT_LIST_VIEWS || array->buffers[2]));
}

static bool has_children(const struct ArrowArray *array, size_t count)
{
    return array && array->n_children == (int64_t)count && (array->children || !count);
}

nilas_status nl_foreign_prepare(nl_foreign *type, const struct ArrowArray *array, nilas_error *err)
{
    if (!array || array->length < 0 || array->offset < 0 || array->length > INT64_MAX / 64 - array->offset)
        return malformed(type, "is missing, or has an impossible length or offset", err);
    if (!has_buffers(type, array)) return malformed(type, "lacks the buffers of its type", err);
    if (type->dictionary) {
        NL_TRY(nl_foreign_prepare(type->dictionary, array->dictionary, err));
        nl_column_release(type->words);
        NL_TRY_ALLOC(type->words = nl_column_new(type->field));
        return nl_foreign_append(type->dictionary, array->dictionary, 0, array->dictionary->length,
                                 type->words, err);
    }
    if ((type->field->kind == NL_MAP && !has_children(array, 1)) ||
        !has_children(holder_of(type, array), type->child_count))
        return malformed(type, "has the wrong number of children", err);
    for (size_t i = 0; i < type->child_count; i++)
        NL_TRY(nl_foreign_prepare(&type->children[i], holder_of(type, array)->children[i], err));
    return NILAS_OK;
}

void nl_foreign_forget(nl_foreign *type)
{
    nl_column_release(type->words);
    type->words = NULL;
    if (type->dictionary) nl_foreign_forget(type->dictionary);
    for (size_t i = 0; i < type->child_count; i++) nl_foreign_forget(&type->children[i]);
}

/* From here on, `at` counts from the start of the buffers, so it includes the array's offset. */

static nilas_status read_integer(const nl_foreign *type, const void *values, int64_t at, nl_value *out,
                                 nilas_error *err)
{
    int64_t number = integer_at(values, type->width, type->layout == NL_LAYOUT_SIGNED, at);
    if (out->kind == NL_DECIMAL) {
        out->decimal = (uint64_t)number;
        return NILAS_OK;
    }
    bool exact =
        number % type->over == 0 && !__builtin_mul_overflow(number / type->over, type->times, &out->integer);
    if (out->kind == NL_DATE) exact = exact && out->integer == (int32_t)out->integer;
    if (out->kind == NL_TIME) exact = exact && out->integer >= 0 && out->integer < MICROS_PER_DAY;
    if (exact) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID,
                   "column '%s' has the value %" PRId64 ", which a %s cannot hold exactly", type->field->name,
                   number, nl_kind_name(out->kind));
}

static nilas_status read_decimal(const nl_foreign *type, const void *values, int64_t at, nl_value *out,
                                 nilas_error *err)
{
    const uint8_t *bytes = (const uint8_t *)values + (size_t)at * type->width;
    if (type->width <= 8)
        out->decimal = integer_at(values, type->width, true, at);
    else
        memcpy(&out->decimal, bytes, sizeof out->decimal);
    nl_i128 limit = nl_pow10(type->field->precision);
    bool fits = out->decimal < limit && out->decimal > -limit;
    for (size_t i = sizeof out->decimal; i < type->width; i++)
        fits = fits && bytes[i] == (out->decimal < 0 ? 0xff : 0);
    return fits ? NILAS_OK : malformed(type, "has a decimal with more digits than its precision", err);
}

static nilas_status read_view(const nl_foreign *type, const struct ArrowArray *array, int64_t at,
                              nl_value *out, nilas_error *err)
{
    const uint8_t *view = (const uint8_t *)array->buffers[1] + at * 16;
    uint32_t len = nl_load_u32(view);
    out->bytes = nl_view_of(view + 4, len);
    if (len <= INLINE_VIEW_BYTES) return NILAS_OK;
    int64_t buffer = nl_load_u32(view + 8);
    int64_t offset = nl_load_u32(view + 12);
    const void *sizes = array->buffers[array->n_buffers - 1];
    if (buffer >= array->n_buffers - 3 || !sizes || offset + len > integer_at(sizes, 8, true, buffer))
        return malformed(type, "has a view outside its buffers", err);
    out->bytes.data = (const uint8_t *)array->buffers[2 + buffer] + offset;
    return NILAS_OK;
}

static nilas_status read_span(const nl_foreign *type, const struct ArrowArray *array, int64_t at,
                              int64_t *out_start, int64_t *out_count, nilas_error *err)
{
    if (type->layout == NL_LAYOUT_FIXED_LIST) {
        *out_count = (int64_t)type->width;
        return __builtin_mul_overflow(at, *out_count, out_start) ? malformed(type, "is too long", err)
                                                                 : NILAS_OK;
    }
    *out_start = integer_at(array->buffers[1], type->width, true, at);
    bool views = type->layout == NL_LAYOUT_LIST_VIEWS;
    int64_t next = integer_at(array->buffers[views ? 2 : 1], type->width, true, views ? at : at + 1);
    if (*out_start < 0 || next < (views ? 0 : *out_start))
        return malformed(type, "has offsets that go backwards", err);
    *out_count = views ? next : next - *out_start;
    return NILAS_OK;
}

static nilas_status read_bytes(const nl_foreign *type, const struct ArrowArray *array, int64_t at,
                               nl_value *out, nilas_error *err)
{
    int64_t start = 0;
    int64_t len = 0;
    NL_TRY(read_span(type, array, at, &start, &len, err));
    if (len && (!array->buffers[2] || start + len > integer_at(array->buffers[1], type->width, true,
                                                               array->offset + array->length)))
        return malformed(type, "has offsets past its bytes", err);
    out->bytes = nl_view_of(len ? (const uint8_t *)array->buffers[2] + start : NULL, (size_t)len);
    return NILAS_OK;
}

static nilas_status append_value(const nl_foreign *type, const struct ArrowArray *array, int64_t at,
                                 nl_column *to, nilas_error *err)
{
    nl_value value = {.kind = to->kind};
    const void *values = array->buffers[1];
    switch (type->layout) {
    case NL_LAYOUT_HALF: value.real = nl_float_from_half((uint16_t)integer_at(values, 2, false, at)); break;
    case NL_LAYOUT_DECIMAL: NL_TRY(read_decimal(type, values, at, &value, err)); break;
    case NL_LAYOUT_BYTES: NL_TRY(read_bytes(type, array, at, &value, err)); break;
    case NL_LAYOUT_BYTE_VIEWS: NL_TRY(read_view(type, array, at, &value, err)); break;
    default: NL_TRY(read_integer(type, values, at, &value, err));
    }
    if (to->kind == NL_STRING && !nl_utf8_valid(value.bytes))
        return malformed(type, "has text that is not UTF-8", err);
    NL_TRY_ALLOC(nl_column_append(to, &value));
    return NILAS_OK;
}

static nilas_status append_children(const nl_foreign *type, const struct ArrowArray *array, int64_t start,
                                    int64_t count, nl_column *to, nilas_error *err)
{
    const struct ArrowArray *holder = holder_of(type, array);
    if (holder != array && (holder->offset < 0 || __builtin_add_overflow(start, holder->offset, &start)))
        return malformed(type, "has an impossible offset", err);
    for (size_t i = 0; i < type->child_count; i++)
        NL_TRY(
            nl_foreign_append(&type->children[i], holder->children[i], start, count, to->children[i], err));
    return NILAS_OK;
}

/* Rows that are not null. */
static nilas_status append_run(const nl_foreign *type, const struct ArrowArray *array, int64_t at,
                               int64_t end, nl_column *to, nilas_error *err)
{
    if (type->layout == NL_LAYOUT_STRUCT) NL_TRY(append_children(type, array, at, end - at, to, err));
    for (; at < end; at++) {
        int64_t start = 0;
        int64_t count = 0;
        if (type->dictionary) {
            int64_t word = integer_at(array->buffers[1], type->width, type->layout != NL_LAYOUT_UNSIGNED, at);
            if ((uint64_t)word >= type->words->length)
                return malformed(type, "has an index outside its dictionary", err);
            NL_TRY_ALLOC(nl_column_append_range(to, type->words, (size_t)word, 1));
        } else if (type->layout < NL_LAYOUT_STRUCT) {
            NL_TRY(append_value(type, array, at, to, err));
        } else {
            if (type->layout != NL_LAYOUT_STRUCT) NL_TRY(read_span(type, array, at, &start, &count, err));
            if (count) NL_TRY(append_children(type, array, start, count, to, err));
            NL_TRY_ALLOC(nl_column_end_row(to));
        }
    }
    return NILAS_OK;
}

nilas_status nl_foreign_append(const nl_foreign *type, const struct ArrowArray *array, int64_t start,
                               int64_t count, nl_column *to, nilas_error *err)
{
    if (start > array->length || count > array->length - start)
        return malformed(type, "is shorter than its parent says", err);
    const uint8_t *valid = type->layout == NL_LAYOUT_NULL ? NULL : validity_of(array);
    int64_t at = array->offset + start;
    if (!type->dictionary && type->layout <= NL_LAYOUT_SAME) {
        nl_column borrowed = {.kind = to->kind,
                              .width = to->width,
                              .null_count = valid != NULL,
                              .validity.data = (uint8_t *)valid,
                              .data.data =
                                  type->layout == NL_LAYOUT_SAME ? (uint8_t *)array->buffers[1] : NULL};
        NL_TRY_ALLOC(nl_column_append_range(to, &borrowed, (size_t)at, (size_t)count));
        return NILAS_OK;
    }
    for (int64_t end = at + count, next; at < end; at = next) {
        bool present = !valid || nl_bit_get(valid, (size_t)at);
        for (next = valid ? at + 1 : end; next < end && nl_bit_get(valid, (size_t)next) == present;) next++;
        if (present)
            NL_TRY(append_run(type, array, at, next, to, err));
        else
            NL_TRY_ALLOC(nl_column_append_nulls(to, (size_t)(next - at)));
    }
    return NILAS_OK;
}
