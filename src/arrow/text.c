/* Whole values and cells as text. */
#include "arrow/text.h"

#include <math.h>

#include "arrow/moment.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/str.h"

static bool parse_fixed_size(const nl_field *field, nl_view text, nl_value *out)
{
    bool flag = false;
    float single = 0;
    nl_moment moment;
    switch (field->kind) {
    case NL_BOOL:
        if (!nl_parse_bool(text, &flag)) return false;
        out->integer = flag;
        return true;
    case NL_INT: return nl_parse_i64(text, &out->integer) && out->integer == (int32_t)out->integer;
    case NL_LONG: return nl_parse_i64(text, &out->integer);
    case NL_FLOAT:
        if (!nl_parse_float(text, &single)) return false;
        out->real = single;
        return true;
    case NL_DOUBLE: return nl_parse_double(text, &out->real);
    case NL_DECIMAL: return nl_parse_decimal(text, field->precision, field->scale, &out->decimal);
    default:
        return nl_kind_is_moment(field->kind) && nl_parse_moment(text, &moment) &&
               nl_moment_value(&moment, field->kind, &out->integer);
    }
}

static bool parse_bytes(const nl_field *field, nl_view text, nl_buf *out)
{
    uint8_t uuid[16];
    if (field->kind != NL_UUID)
        return nl_base64_decode(text, out) && (field->kind != NL_FIXED || out->len == (size_t)field->length);
    if (!nl_uuid_parse(text, uuid)) return false;
    nl_buf_put(out, uuid, sizeof uuid);
    return true;
}

static const char *spelling_advice(nl_kind kind)
{
    if (kind == NL_DATE) return " (such as 2024-05-01)";
    if (kind == NL_TIME) return " (such as 12:30:00)";
    if (nl_kind_is_moment(kind)) return " (such as 2024-05-01T12:30:00)";
    return kind >= NL_FIXED && kind <= NL_GEOGRAPHY ? " (in base64)" : "";
}

nilas_status nl_value_parse(const nl_field *field, nl_view text, nl_arena *arena, nl_value *out,
                            nilas_error *err)
{
    nl_value value = {.kind = field->kind};
    bool parsed = true;
    if (field->kind == NL_STRING) {
        value.bytes = text;
    } else if (nl_value_has_bytes(&value)) {
        nl_buf bytes = {0};
        parsed = parse_bytes(field, text, &bytes);
        value.bytes = nl_buf_view(&bytes);
        bool kept = !bytes.failed && (!parsed || nl_value_keep(&value, arena));
        nl_buf_free(&bytes);
        NL_TRY_ALLOC(kept);
    } else {
        parsed = parse_fixed_size(field, text, &value);
    }
    if (!parsed) {
        char type[NL_TYPE_TEXT_SIZE];
        return nl_fail(err, NILAS_INVALID, "'%.*s' is not a valid %s%s", NL_VIEW_ARGS(text),
                       nl_type_text(field, type), spelling_advice(field->kind));
    }
    *out = value;
    return NILAS_OK;
}

static char *print_fixed_size(char *out, const nl_field *field, const nl_value *value)
{
    switch (value->kind) {
    case NL_UNKNOWN: return stpcpy(out, "null");
    case NL_BOOL: return stpcpy(out, value->integer ? "true" : "false");
    case NL_INT:
    case NL_LONG: return nl_print_i64(out, value->integer);
    case NL_FLOAT: return nl_print_float(out, (float)value->real);
    case NL_DOUBLE: return nl_print_double(out, value->real);
    case NL_DECIMAL: return nl_print_decimal(out, value->decimal, field ? field->scale : 0);
    case NL_UUID: nl_uuid_format(value->bytes.data, out); return out + NL_UUID_TEXT_SIZE - 1;
    default: return nl_print_moment(out, value->kind, value->integer);
    }
}

void nl_buf_put_value(nl_buf *buf, const nl_field *field, const nl_value *value)
{
    if (value->kind == NL_STRING) {
        nl_buf_put_view(buf, value->bytes);
    } else if (nl_value_has_bytes(value) && (value->kind != NL_UUID || value->bytes.len != 16)) {
        nl_buf_put_base64(buf, value->bytes);
    } else if (nl_buf_reserve(buf, NL_NUMBER_TEXT_SIZE)) {
        char *start = (char *)buf->data + buf->len;
        buf->len += (size_t)(print_fixed_size(start, field, value) - start);
    }
}

const char *nl_value_text(const nl_field *field, const nl_value *value, char out[NL_VALUE_TEXT_SIZE])
{
    nl_value head = *value;
    if (nl_value_has_bytes(&head)) head.bytes.len = NL_MIN(head.bytes.len, (size_t)NL_VALUE_TEXT_SIZE);
    nl_buf text = {0};
    nl_buf_put_value(&text, field, &head);
    size_t len = text.len;
    if (len >= NL_VALUE_TEXT_SIZE) len = nl_utf8_valid_len(nl_view_of(text.data, NL_VALUE_TEXT_SIZE - 4));
    if (len) memcpy(out, text.data, len);
    stpcpy(out + len, len < text.len ? "..." : "");
    nl_buf_free(&text);
    return out;
}

static bool is_bare_in_json(const nl_value *value)
{
    if (value->kind == NL_FLOAT || value->kind == NL_DOUBLE) return isfinite(value->real);
    return value->kind <= NL_DECIMAL;
}

static void put_json_string(nl_buf *buf, const nl_field *field, const nl_value *value)
{
    if (value->kind == NL_STRING && nl_utf8_valid(value->bytes)) {
        nl_buf_put_json_string(buf, value->bytes);
        return;
    }
    nl_buf_put_u8(buf, '"');
    if (value->kind == NL_STRING)
        nl_buf_put_base64(buf, value->bytes);
    else
        nl_buf_put_value(buf, field, value);
    nl_buf_put_u8(buf, '"');
}

void nl_buf_put_value_json(nl_buf *buf, const nl_field *field, const nl_value *value)
{
    if (is_bare_in_json(value))
        nl_buf_put_value(buf, field, value);
    else
        put_json_string(buf, field, value);
}

static void put_json_key(nl_buf *buf, const nl_field *field, const nl_column *column, size_t row)
{
    if (!nl_kind_is_nested(column->kind)) {
        nl_value key = nl_column_value(column, row);
        put_json_string(buf, field, &key);
        return;
    }
    nl_buf text = {0};
    nl_buf_put_cell_json(&text, field, column, row);
    nl_buf_put_json_string(buf, nl_buf_view(&text));
    buf->failed |= text.failed;
    nl_buf_free(&text);
}

static void put_json_elements(nl_buf *buf, const nl_field *field, const nl_column *column, size_t row)
{
    bool is_map = column->kind == NL_MAP;
    size_t start = (size_t)nl_column_offsets(column)[row];
    size_t end = (size_t)nl_column_offsets(column)[row + 1];
    nl_buf_put_u8(buf, is_map ? '{' : '[');
    for (size_t i = start; i < end; i++) {
        if (i > start) nl_buf_put_u8(buf, ',');
        if (is_map) {
            put_json_key(buf, field->children[0], column->children[0], i);
            nl_buf_put_u8(buf, ':');
        }
        nl_buf_put_cell_json(buf, field->children[is_map], column->children[is_map], i);
    }
    nl_buf_put_u8(buf, is_map ? '}' : ']');
}

static void put_json_members(nl_buf *buf, const nl_field *field, const nl_column *column, size_t row)
{
    nl_buf_put_u8(buf, '{');
    for (size_t i = 0; i < column->child_count; i++) {
        if (i) nl_buf_put_u8(buf, ',');
        nl_buf_put_json_string(buf, nl_view_str(field->children[i]->name));
        nl_buf_put_u8(buf, ':');
        nl_buf_put_cell_json(buf, field->children[i], column->children[i], row);
    }
    nl_buf_put_u8(buf, '}');
}

void nl_buf_put_cell_json(nl_buf *buf, const nl_field *field, const nl_column *column, size_t row)
{
    if (nl_column_is_null(column, row)) {
        nl_buf_put_str(buf, "null");
    } else if (!nl_kind_is_nested(column->kind)) {
        nl_value value = nl_column_value(column, row);
        nl_buf_put_value_json(buf, field, &value);
    } else if (nl_kind_has_offsets(column->kind)) {
        put_json_elements(buf, field, column, row);
    } else {
        put_json_members(buf, field, column, row);
    }
}

void nl_buf_put_cell(nl_buf *buf, const nl_field *field, const nl_column *column, size_t row)
{
    if (nl_kind_is_nested(column->kind)) {
        nl_buf_put_cell_json(buf, field, column, row);
        return;
    }
    nl_value value = nl_column_value(column, row);
    nl_buf_put_value(buf, field, &value);
}
