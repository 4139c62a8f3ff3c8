#include "arrow/cast.h"

#include <inttypes.h>
#include <math.h>

#include "arrow/moment.h"
#include "base/str.h"

static bool is_integer(nl_kind kind)
{
    return kind == NL_INT || kind == NL_LONG;
}

static bool is_real(nl_kind kind)
{
    return kind == NL_FLOAT || kind == NL_DOUBLE;
}

static bool is_number(nl_kind kind)
{
    return kind >= NL_INT && kind <= NL_DECIMAL;
}

static bool has_bytes(nl_kind kind)
{
    return kind >= NL_UUID && kind <= NL_GEOGRAPHY;
}

static bool has_members(nl_kind kind)
{
    return kind == NL_STRUCT || kind == NL_VARIANT;
}

/* The member of `from` that feeds member `index` of `to`, or -1. */
static int source_member(const nl_field *from, const nl_field *to, size_t index)
{
    if (!has_members(to->kind)) return (int)index;
    const char *name = to->children[index]->name;
    if (index < from->child_count && nl_str_equal(from->children[index]->name, name)) return (int)index;
    int exact = nl_field_index(from, name);
    if (exact >= 0) return exact;
    for (size_t i = 0; i < from->child_count; i++) {
        const char *other = from->children[i]->name;
        if (nl_view_equal_fold(nl_view_str(other), nl_view_str(name)) && nl_field_index(to, other) < 0)
            return (int)i;
    }
    return -1;
}

static nilas_status check_children(const nl_field *from, const nl_field *to, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    bool *used = calloc(from->child_count + 1, sizeof *used);
    NL_TRY_ALLOC(used);
    for (size_t i = 0; i < to->child_count; i++) {
        int source = source_member(from, to, i);
        if (source < 0) continue;
        const nl_field *child = from->children[source];
        if (used[source])
            NL_CHECK(
                nl_fail(err, NILAS_INVALID, "column '%s' matches several that differ in case", child->name));
        used[source] = true;
        NL_CHECK(nl_cast_check(child, to->children[i], err));
    }
    for (size_t i = 0; i < from->child_count; i++) {
        if (!used[i])
            NL_CHECK(
                nl_fail(err, NILAS_INVALID, "there is no column '%s' to load into", from->children[i]->name));
    }
cleanup:
    if (status != NILAS_OK && to->name && *to->name) nl_error_prefix(err, "in '%s'", to->name);
    free(used);
    return status;
}

static bool flat_cast_exists(nl_kind from, nl_kind to)
{
    if (from == to || from == NL_STRING) return true;
    if (nl_kind_is_moment(from) && nl_kind_is_moment(to)) return from != NL_TIME && to != NL_TIME;
    return (is_number(from) && is_number(to)) || (has_bytes(from) && has_bytes(to));
}

nilas_status nl_cast_check(const nl_field *from, const nl_field *to, nilas_error *err)
{
    if (from->kind == NL_UNKNOWN || to->kind == NL_STRING) return NILAS_OK;
    bool nested = nl_kind_is_nested(from->kind) || nl_kind_is_nested(to->kind);
    if (nested && (from->kind == to->kind || (has_members(from->kind) && has_members(to->kind))))
        return check_children(from, to, err);
    if (!nested && flat_cast_exists(from->kind, to->kind)) return NILAS_OK;
    char from_type[NL_TYPE_TEXT_SIZE];
    char to_type[NL_TYPE_TEXT_SIZE];
    return nl_fail(err, NILAS_INVALID, "column '%s' is %s, which cannot become %s", to->name ? to->name : "",
                   nl_type_text(from, from_type), nl_type_text(to, to_type));
}

static nl_view print_number(char text[NL_NUMBER_TEXT_SIZE], const nl_value *value, int32_t scale)
{
    char *end = NULL;
    switch (value->kind) {
    case NL_FLOAT: end = nl_print_float(text, (float)value->real); break;
    case NL_DOUBLE: end = nl_print_double(text, value->real); break;
    case NL_DECIMAL: end = nl_print_decimal(text, value->decimal, scale); break;
    default: end = nl_print_i64(text, value->integer); break;
    }
    return nl_view_of(text, (size_t)(end - text));
}

static bool to_integer(const nl_value *value, int32_t scale, nl_value *out)
{
    char text[NL_NUMBER_TEXT_SIZE];
    nl_i128 whole = 0;
    if (is_integer(value->kind)) {
        whole = value->integer;
    } else if (is_real(value->kind)) {
        if (!(fabs(value->real) <= 0x1p63) || value->real != floor(value->real)) return false;
        whole = (nl_i128)value->real;
    } else if (!nl_parse_decimal(print_number(text, value, scale), 38, 0, &whole)) {
        return false;
    }
    out->integer = (int64_t)whole;
    return whole == (out->kind == NL_INT ? (int32_t)whole : (int64_t)whole);
}

static bool to_real(const nl_value *value, int32_t scale, nl_value *out)
{
    char text[NL_NUMBER_TEXT_SIZE];
    double real = value->real;
    if (is_integer(value->kind)) real = (double)value->integer;
    if (value->kind == NL_DECIMAL && !nl_parse_double(print_number(text, value, scale), &real)) return false;
    out->real = out->kind == NL_FLOAT ? (float)real : real;
    if (is_integer(value->kind)) return (nl_i128)out->real == value->integer;
    if (is_real(value->kind) && (out->real == real || isnan(real))) return true;
    nl_view digits = print_number(text, out, 0);
    if (is_real(value->kind)) return nl_parse_double(digits, &real) && real == value->real;
    nl_i128 decimal;
    return nl_parse_decimal(digits, 38, scale, &decimal) && decimal == value->decimal;
}

static bool cast_number(const nl_value *value, const nl_field *from, const nl_field *to, nl_value *out)
{
    if (is_integer(to->kind)) return to_integer(value, from->scale, out);
    if (is_real(to->kind)) return to_real(value, from->scale, out);
    if (value->kind == NL_DECIMAL && from->scale == to->scale) {
        out->decimal = value->decimal;
        return out->decimal < nl_pow10(to->precision) && out->decimal > -nl_pow10(to->precision);
    }
    char text[NL_NUMBER_TEXT_SIZE];
    return nl_parse_decimal(print_number(text, value, from->scale), to->precision, to->scale, &out->decimal);
}

/* The casts that need no memory. */
static bool cast_in_place(const nl_value *value, const nl_field *from, const nl_field *to, nl_value *out)
{
    if (!flat_cast_exists(value->kind, to->kind)) return false;
    if (is_number(to->kind)) return cast_number(value, from, to, out);
    if (has_bytes(to->kind)) {
        out->bytes = value->bytes;
        if (to->kind == NL_STRING) return value->kind == NL_STRING || nl_utf8_valid(value->bytes);
        return nl_kind_is_bytes(to->kind) || value->bytes.len == nl_field_width(to);
    }
    out->integer = value->integer;
    if (value->kind == to->kind) return true;
    nl_moment moment = nl_moment_of(value->kind, value->integer);
    return nl_moment_value(&moment, to->kind, &out->integer);
}

static nilas_status print_to_arena(const nl_value *value, const nl_field *from, nl_arena *arena,
                                   nl_value *out, nilas_error *err)
{
    nl_buf text = {0};
    nl_buf_put_value(&text, from, value);
    *out = (nl_value){.kind = NL_STRING, .bytes = nl_buf_view(&text)};
    bool kept = !text.failed && nl_value_keep(out, arena);
    nl_buf_free(&text);
    NL_TRY_ALLOC(kept);
    return NILAS_OK;
}

nilas_status nl_value_cast(const nl_value *value, const nl_field *from, const nl_field *to, nl_arena *arena,
                           nl_value *out, nilas_error *err)
{
    nl_value result = {.kind = to->kind};
    if (nl_value_is_null(value)) {
        result.kind = NL_UNKNOWN;
    } else if (value->kind == NL_STRING && to->kind != NL_BINARY) {
        NL_TRY(nl_value_parse(to, value->bytes, arena, &result, err));
    } else if (to->kind == NL_STRING && value->kind != NL_BINARY) {
        NL_TRY(print_to_arena(value, from, arena, &result, err));
    } else if (!cast_in_place(value, from, to, &result)) {
        char text[NL_VALUE_TEXT_SIZE];
        char type[NL_TYPE_TEXT_SIZE];
        return nl_fail(err, NILAS_INVALID, "the %s %s does not fit the type %s", nl_kind_name(value->kind),
                       nl_value_text(from, value, text), nl_type_text(to, type));
    }
    *out = result;
    return NILAS_OK;
}

/* Whether the rows of a `from` are already good rows of a `to`. */
static bool same_layout(const nl_field *from, const nl_field *to)
{
    if (from->kind == NL_DECIMAL && to->kind == NL_DECIMAL)
        return from->scale == to->scale && from->precision <= to->precision;
    return nl_field_same_type(from, to);
}

/* The columns above the one being cast, to tell the row of a value and whether it lies under a null. */
typedef struct ancestry {
    const struct ancestry *parent;
    const nl_column *column;
    const char *name;
} ancestry;

static bool under_null(const ancestry *above, size_t row)
{
    for (; above && has_members(above->column->kind); above = above->parent) {
        if (nl_column_is_null(above->column, row)) return true;
    }
    return false;
}

static void name_place(const ancestry *above, const char *name, uint64_t first_row, size_t row,
                       nilas_error *err)
{
    for (; above; above = above->parent) {
        if (above->parent || (above->name && *above->name)) name = above->name;
        if (!nl_kind_has_offsets(above->column->kind)) continue;
        const int32_t *offsets = nl_column_offsets(above->column);
        size_t owner = 0;
        while (owner + 1 < above->column->length && (size_t)offsets[owner + 1] <= row) owner++;
        row = owner;
    }
    nl_error_prefix(err, "row %" PRIu64 ", column '%s'", first_row + row + 1, name ? name : "");
}

typedef struct cast_job {
    const nl_field *from;
    const nl_field *to;
    const ancestry *above;
    uint64_t first_row;
} cast_job;

static nilas_status cast_column(const nl_column *column, const cast_job *job, nl_column **out,
                                nilas_error *err);

static nilas_status cast_rows(const nl_column *column, const cast_job *job, nl_column *result,
                              nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_arena arena = {0};
    nl_buf text = {0};
    bool prints = job->to->kind == NL_STRING && column->kind != NL_BINARY;
    for (size_t row = 0; row < column->length; row++) {
        nl_value value = {0};
        if (nl_column_is_null(column, row) || under_null(job->above, row)) {
            value.kind = NL_UNKNOWN;
        } else if (prints) {
            text.len = 0;
            nl_buf_put_cell(&text, job->from, column, row);
            value = (nl_value){.kind = NL_STRING, .bytes = nl_buf_view(&text)};
        } else {
            value = nl_column_value(column, row);
            status = nl_value_cast(&value, job->from, job->to, &arena, &value, err);
            if (status != NILAS_OK) name_place(job->above, job->to->name, job->first_row, row, err);
            NL_CHECK(status);
        }
        NL_CHECK_ALLOC(!text.failed && nl_column_append(result, &value));
    }
cleanup:
    nl_buf_free(&text);
    nl_arena_free(&arena);
    return status;
}

static nilas_status cast_children(const nl_column *column, const cast_job *job, nl_column *result,
                                  nilas_error *err)
{
    result->length = column->length;
    result->null_count = column->null_count;
    result->validity.len = result->offsets.len = 0;
    if (column->null_count) nl_buf_put(&result->validity, column->validity.data, (column->length + 7) / 8);
    if (nl_kind_has_offsets(column->kind))
        nl_buf_put(&result->offsets, column->offsets.data, (column->length + 1) * sizeof(int32_t));
    NL_TRY_ALLOC(!result->validity.failed && !result->offsets.failed);
    ancestry here = {job->above, column, job->to->name};
    for (size_t i = 0; i < job->to->child_count; i++) {
        int source = source_member(job->from, job->to, i);
        if (source < 0) {
            NL_TRY_ALLOC(nl_column_append_nulls(result->children[i], column->length));
            continue;
        }
        cast_job member = {job->from->children[source], job->to->children[i], &here, job->first_row};
        nl_column *child = NULL;
        NL_TRY(cast_column(column->children[source], &member, &child, err));
        nl_column_release(result->children[i]);
        result->children[i] = child;
    }
    return NILAS_OK;
}

static nilas_status cast_column(const nl_column *column, const cast_job *job, nl_column **out,
                                nilas_error *err)
{
    if (same_layout(job->from, job->to)) {
        *out = nl_column_retain(column);
        return NILAS_OK;
    }
    nilas_status status = NILAS_OK;
    nl_column *result = nl_column_new(job->to);
    NL_TRY_ALLOC(result);
    if (column->kind == NL_UNKNOWN)
        NL_CHECK_ALLOC(nl_column_append_nulls(result, column->length));
    else if (nl_kind_is_nested(job->to->kind))
        NL_CHECK(cast_children(column, job, result, err));
    else
        NL_CHECK(cast_rows(column, job, result, err));
    *out = result;
    result = NULL;
cleanup:
    nl_column_release(result);
    return status;
}

nilas_status nl_column_cast(const nl_column *column, const nl_field *from, const nl_field *to,
                            uint64_t first_row, nl_column **out, nilas_error *err)
{
    NL_TRY(nl_cast_check(from, to, err));
    return cast_column(column, &(cast_job){from, to, NULL, first_row}, out, err);
}
