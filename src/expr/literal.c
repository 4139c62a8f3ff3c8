#include "expr/literal.h"

#include "arrow/text.h"
#include "base/hash.h"
#include "base/str.h"

#define MAX_DIGITS 38
#define MAX_EXPONENT 1000000

/* Where a literal falls among the values of a column's type. */
typedef enum place {
    EXACTLY,
    JUST_ABOVE, /* Between the value and the next one. */
    BELOW_ALL,
    ABOVE_ALL
} place;

typedef struct coerced {
    nl_value value;
    place place;
    uint8_t uuid[16];
} coerced;

static void set_integer(nl_i128 floor, bool exact, coerced *out)
{
    out->place = exact ? EXACTLY : JUST_ABOVE;
    if (out->value.kind == NL_DECIMAL)
        out->value.decimal = floor;
    else if (floor < INT64_MIN || floor > INT64_MAX)
        out->place = floor < 0 ? BELOW_ALL : ABOVE_ALL;
    else
        out->value.integer = (int64_t)floor;
}

/* Splits off the exponent, and counts the digits before the point. */
static bool split_number(nl_view *digits, int64_t *whole_digits)
{
    int64_t exponent = 0;
    size_t count = 0, point = SIZE_MAX, at = 0;
    for (; at < digits->len && (digits->data[at] | 0x20) != 'e'; at++) {
        if (digits->data[at] == '.' && point == SIZE_MAX)
            point = at;
        else if (digits->data[at] >= '0' && digits->data[at] <= '9')
            count++;
        else
            return false;
    }
    if (at < digits->len && !nl_parse_i64(nl_view_of(digits->data + at + 1, digits->len - at - 1), &exponent))
        return false;
    digits->len = at;
    *whole_digits = (int64_t)NL_MIN(point, count) + exponent % MAX_EXPONENT;
    return count > 0 && exponent > -MAX_EXPONENT && exponent < MAX_EXPONENT;
}

/* Rounds text * 10^scale down, with no floating point. */
static bool coerce_exact(nl_view text, int32_t scale, coerced *out)
{
    bool negative = text.len && text.data[0] == '-', exact = true;
    if (negative || (text.len && text.data[0] == '+')) text = nl_view_of(text.data + 1, text.len - 1);
    int64_t wanted;
    if (!split_number(&text, &wanted)) return false;
    wanted += scale;
    nl_i128 whole = 0, limit = nl_pow10(MAX_DIGITS - 1);
    for (size_t at = 0; at < text.len || (wanted > 0 && whole); at++) {
        if (at < text.len && text.data[at] == '.') continue;
        int digit = at < text.len ? text.data[at] - '0' : 0;
        if (wanted-- <= 0) {
            exact &= digit == 0;
        } else if (whole >= limit) {
            out->place = negative ? BELOW_ALL : ABOVE_ALL;
            return true;
        } else {
            whole = whole * 10 + digit;
        }
    }
    set_integer(negative ? -whole - !exact : whole, exact, out);
    return true;
}

/* A float column is compared with the float nearest the literal, so that a printed value finds its row. */
static bool coerce_real(nl_view text, coerced *out)
{
    float narrow;
    if (out->value.kind != NL_FLOAT || !nl_parse_float(text, &narrow))
        return nl_parse_double(text, &out->value.real);
    out->value.real = narrow;
    return true;
}

static bool coerce_moment(const nl_literal *literal, coerced *out)
{
    nl_moment moment;
    bool is_time = out->value.kind == NL_TIME;
    if (!nl_parse_moment(literal->text, &moment) || moment.has_date == is_time) return false;
    if (is_time && moment.has_offset) return false;
    if (literal->kind == NL_LITERAL_TYPED && literal->type == NL_DATE && moment.has_time) return false;
    nl_i128 nanos = (nl_i128)(is_time ? 0 : moment.days) * nl_kind_nanos(NL_DATE) + moment.nanos -
                    (nl_i128)moment.offset_s * 1000000000;
    int64_t unit = is_time ? 1000 : nl_kind_nanos(out->value.kind);
    set_integer(nanos / unit - (nanos % unit < 0), nanos % unit == 0, out);
    return true;
}

static bool fits(const nl_literal *literal, nl_kind kind)
{
    if (nl_kind_is_nested(kind)) return false;
    switch (literal->kind) {
    case NL_LITERAL_BOOL: return kind == NL_BOOL;
    case NL_LITERAL_NUMBER: return kind >= NL_INT && kind <= NL_DECIMAL;
    case NL_LITERAL_BYTES: return kind >= NL_FIXED;
    case NL_LITERAL_TYPED:
        return nl_fields_comparable(&(nl_field){.kind = kind}, &(nl_field){.kind = literal->type});
    default: return true;
    }
}

static bool coerce_text(const nl_field *field, const nl_literal *literal, coerced *out)
{
    bool flag = false;
    switch (field->kind) {
    case NL_BOOL:
        if (!nl_parse_bool(literal->text, &flag)) return false;
        out->value.integer = flag;
        return true;
    case NL_INT:
    case NL_LONG: return coerce_exact(literal->text, 0, out);
    case NL_DECIMAL: return coerce_exact(literal->text, field->scale, out);
    case NL_FLOAT:
    case NL_DOUBLE: return coerce_real(literal->text, out);
    case NL_UUID:
        out->value.bytes = nl_view_of(out->uuid, 16);
        return nl_uuid_parse(literal->text, out->uuid);
    default:
        if (!nl_value_has_bytes(&out->value)) return coerce_moment(literal, out);
        out->value.bytes = literal->text;
        return true;
    }
}

static nilas_status coerce(const nl_field *field, const nl_literal *literal, coerced *out, nilas_error *err)
{
    *out = (coerced){.value.kind = field->kind};
    if (fits(literal, field->kind) && coerce_text(field, literal, out)) return NILAS_OK;
    char type[NL_TYPE_TEXT_SIZE];
    const char *quote = literal->kind >= NL_LITERAL_STRING ? "'" : "", *advice = "";
    if (field->kind == NL_STRING) advice = "; put text in single quotes";
    if (nl_kind_nanos(field->kind)) advice = "; write it as '2024-05-01' or '2024-05-01T12:30:00'";
    if (literal->kind == NL_LITERAL_BYTES)
        return nl_fail(err, NILAS_INVALID, "column '%s' (%s) cannot be compared with bytes", field->name,
                       nl_type_text(field, type));
    return nl_fail(err, NILAS_INVALID, "column '%s' (%s) cannot be compared with %s%.*s%s%s", field->name,
                   nl_type_text(field, type), quote, NL_VIEW_ARGS(literal->text), quote, advice);
}

static const nl_field *leaf_of(const nl_path *path)
{
    return path->steps[path->len - 1];
}

nilas_status nl_literal_in(const nl_path *column, const nl_literal *literals, size_t count, nl_expr **out,
                           nilas_error *err)
{
    nilas_status status = NILAS_OK;
    bool has_null = false;
    nl_expr *node = nl_node_on(NL_NODE_IN, column);
    NL_CHECK_ALLOC(node);
    for (size_t i = 0; i < count; i++) {
        if (literals[i].kind == NL_LITERAL_NULL || leaf_of(column)->kind == NL_UNKNOWN) {
            has_null = true;
            continue;
        }
        coerced item;
        NL_CHECK(coerce(leaf_of(column), &literals[i], &item, err));
        if (item.place == EXACTLY) NL_CHECK_ALLOC(nl_set_add(&node->set, item.value, &node->arena));
    }
    NL_CHECK_ALLOC(nl_set_seal(&node->set));
    if (nl_kind_is_nested(leaf_of(column)->kind)) {
        NL_CHECK_ALLOC(*out = nl_node_constant(NL_NULL));
        goto cleanup;
    }
    *out = has_null ? nl_node_join_take(NL_NODE_OR, node, nl_node_constant(NL_NULL)) : node;
    node = NULL;
    NL_CHECK_ALLOC(*out);
cleanup:
    nl_expr_release(node);
    return status;
}

/* An empty IN is false for every value and null for null. */
static nl_expr *less_than(const nl_path *column, unsigned orders, coerced *limit)
{
    if (limit->place == BELOW_ALL) return nl_node_on(NL_NODE_IN, column);
    if (limit->place == ABOVE_ALL) return nl_node_not_take(nl_node_on(NL_NODE_IN, column));
    nl_expr *node = nl_node_on(NL_NODE_LESS, column);
    if (!node) return NULL;
    node->orders = limit->place == JUST_ABOVE ? NL_BELOW | NL_SAME : orders;
    node->value = limit->value;
    if (nl_value_keep(&node->value, &node->arena)) return node;
    nl_expr_release(node);
    return NULL;
}

nilas_status nl_literal_compare(const nl_path *column, unsigned orders, const nl_literal *literal,
                                nl_expr **out, nilas_error *err)
{
    nl_expr *node = NULL;
    if (orders & NL_ABOVE) {
        NL_TRY(nl_literal_compare(column, ~orders & (NL_BELOW | NL_SAME), literal, &node, err));
        node = nl_node_not_take(node);
    } else if (literal->kind == NL_LITERAL_NULL || leaf_of(column)->kind == NL_UNKNOWN) {
        node = nl_node_constant(NL_NULL);
    } else if (orders == NL_SAME) {
        NL_TRY(nl_literal_in(column, literal, 1, &node, err));
    } else {
        coerced limit;
        NL_TRY(coerce(leaf_of(column), literal, &limit, err));
        node = less_than(column, orders, &limit);
    }
    NL_TRY_ALLOC(*out = node);
    return NILAS_OK;
}

nilas_status nl_literal_like(const nl_path *column, nl_view pattern, int escape, nl_expr **out,
                             nilas_error *err)
{
    const nl_field *field = leaf_of(column);
    if (field->kind != NL_STRING && field->kind != NL_BINARY)
        return nl_fail(err, NILAS_INVALID, "LIKE needs text, and column '%s' is of type %s", field->name,
                       nl_kind_name(field->kind));
    nilas_status status = NILAS_OK;
    nl_expr *node = nl_node_on(NL_NODE_LIKE, column);
    uint8_t *prefix = node ? nl_arena_alloc(&node->arena, pattern.len, 1) : NULL;
    size_t prefix_len = 0;
    NL_CHECK_ALLOC(prefix);
    for (size_t at = 0; at < pattern.len; at++) {
        uint16_t item = pattern.data[at];
        if (item == escape) {
            if (++at == pattern.len) NL_CHECK(nl_fail(err, NILAS_INVALID, "the pattern ends in its escape"));
            item = pattern.data[at];
        } else if (item == '%' || item == '_') {
            item = item == '%' ? NL_LIKE_ANY : NL_LIKE_ONE;
        }
        if (item < NL_LIKE_ONE && prefix_len == node->pattern.len) prefix[prefix_len++] = (uint8_t)item;
        NL_CHECK_ALLOC(NL_VEC_PUSH(&node->pattern, item));
    }
    node->value = (nl_value){.kind = field->kind, .bytes = nl_view_of(prefix, prefix_len)};
    *out = nl_expr_retain(node);
cleanup:
    nl_expr_release(node);
    return status;
}

nilas_status nl_literal_fold(const nl_literal *a, unsigned orders, const nl_literal *b, nl_expr **out,
                             nilas_error *err)
{
    uint8_t truth = NL_NULL;
    if (a->kind != NL_LITERAL_NULL && b->kind != NL_LITERAL_NULL) {
        int64_t x = 0, y = 0;
        int order = nl_view_compare(a->text, b->text);
        if (a->kind == NL_LITERAL_NUMBER && nl_parse_i64(a->text, &x) && nl_parse_i64(b->text, &y))
            order = (x > y) - (x < y);
        else if (a->kind != NL_LITERAL_STRING || b->kind != NL_LITERAL_STRING)
            return nl_fail(err, NILAS_INVALID, "one side of a comparison must be a column");
        truth = orders & nl_order_of(order) ? NL_TRUE : NL_FALSE;
    }
    NL_TRY_ALLOC(*out = nl_node_constant(truth));
    return NILAS_OK;
}
