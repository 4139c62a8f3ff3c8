/* Types, schemas and column names as people type and read them. */
#include <stdio.h>

#include "arrow/field.h"
#include "base/str.h"

#define MAX_FIXED_LENGTH (1 << 24)

static const char *const kind_names[] = {
    "unknown", "boolean",   "int",         "long",         "float",          "double", "decimal", "date",
    "time",    "timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns", "uuid",   "fixed",   "string",
    "binary",  "geometry",  "geography",   "variant",      "struct",         "list",   "map"};
_Static_assert(NL_COUNT(kind_names) == NL_MAP + 1, "every kind needs a name");

static const struct {
    const char *name;
    nl_kind kind;
} sql_names[] = {{"bool", NL_BOOL},      {"integer", NL_INT},     {"int32", NL_INT},
                 {"smallint", NL_INT},   {"tinyint", NL_INT},     {"bigint", NL_LONG},
                 {"int64", NL_LONG},     {"real", NL_FLOAT},      {"float32", NL_FLOAT},
                 {"float64", NL_DOUBLE}, {"numeric", NL_DECIMAL}, {"datetime", NL_TIMESTAMP},
                 {"text", NL_STRING},    {"varchar", NL_STRING},  {"str", NL_STRING},
                 {"blob", NL_BINARY},    {"bytes", NL_BINARY},    {"array", NL_LIST}};

const char *nl_kind_name(nl_kind kind)
{
    return kind_names[kind];
}

void nl_buf_put_type(nl_buf *buf, const nl_field *field)
{
    nl_buf_put_str(buf, nl_kind_name(field->kind));
    if (field->kind == NL_DECIMAL) nl_buf_printf(buf, "(%d, %d)", field->precision, field->scale);
    if (field->kind == NL_FIXED) nl_buf_printf(buf, "[%d]", field->length);
    if (field->parameters) nl_buf_printf(buf, "(%s)", field->parameters);
    if (field->kind < NL_STRUCT) return;
    nl_buf_put_u8(buf, '<');
    for (size_t i = 0; i < field->child_count; i++) {
        if (i) nl_buf_put_str(buf, ", ");
        if (field->kind == NL_STRUCT) {
            nl_buf_put_name(buf, field->children[i]->name);
            nl_buf_put_str(buf, ": ");
        }
        nl_buf_put_type(buf, field->children[i]);
    }
    nl_buf_put_u8(buf, '>');
}

const char *nl_type_text(const nl_field *field, char out[NL_TYPE_TEXT_SIZE])
{
    nl_buf text = {0};
    nl_buf_put_type(&text, field);
    bool cut = text.len >= NL_TYPE_TEXT_SIZE;
    snprintf(out, NL_TYPE_TEXT_SIZE, "%.*s%s", NL_TYPE_TEXT_SIZE - (cut ? 4 : 1), nl_buf_cstr(&text),
             cut ? "..." : "");
    nl_buf_free(&text);
    return out;
}

static void skip_spaces(const char **at)
{
    *at += strspn(*at, " \t\r\n");
}

static bool skip_char(const char **at, char c)
{
    skip_spaces(at);
    if (**at != c) return false;
    ++*at;
    return true;
}

static nilas_status expected(const char *at, const char *what, nilas_error *err)
{
    if (!*at) return nl_fail(err, NILAS_INVALID, "expected %s at the end", what);
    return nl_fail(err, NILAS_INVALID, "expected %s at '%.40s'", what, at);
}

static nilas_status need_char(const char **at, char c, nilas_error *err)
{
    return skip_char(at, c) ? NILAS_OK : expected(*at, (char[]){'\'', c, '\'', 0}, err);
}

static size_t word_len(const char *at)
{
    return strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

static nl_view take_word(const char **at)
{
    skip_spaces(at);
    nl_view word = nl_view_of(*at, word_len(*at));
    *at += word.len;
    return word;
}

static bool skip_word(const char **at, const char *word)
{
    const char *after = *at;
    if (!nl_view_equal_fold(take_word(&after), nl_view_str(word))) return false;
    *at = after;
    return true;
}

static nilas_status take_number(const char **at, const char *what, int32_t min, int32_t max, int32_t *out,
                                nilas_error *err)
{
    nl_view word = take_word(at);
    int64_t number = 0;
    if (!nl_parse_i64(word, &number) || number < min || number > max)
        return nl_fail(err, NILAS_INVALID, "%s must be from %d to %d, not '%.*s'", what, min, max,
                       NL_VIEW_ARGS(word));
    *out = (int32_t)number;
    return NILAS_OK;
}

static nilas_status take_kind(const char **at, nl_kind *out, nilas_error *err)
{
    for (size_t i = 0; i < NL_COUNT(kind_names) + NL_COUNT(sql_names); i++) {
        bool own = i < NL_COUNT(kind_names);
        if (!skip_word(at, own ? kind_names[i] : sql_names[i - NL_COUNT(kind_names)].name)) continue;
        *out = own ? (nl_kind)i : sql_names[i - NL_COUNT(kind_names)].kind;
        return NILAS_OK;
    }
    nl_view word = take_word(at);
    if (!word.len) return expected(*at, "a type", err);
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)NL_MIN(word.len, sizeof name - 1), (const char *)word.data);
    const char *close = nl_suggest(name, kind_names, NL_COUNT(kind_names));
    if (close) return nl_fail(err, NILAS_INVALID, "'%s' is not a type; did you mean '%s'?", name, close);
    return nl_fail(
        err, NILAS_INVALID,
        "'%s' is not a type; the common ones are boolean, int, long, float, double, decimal(P,S), date, "
        "time, timestamp, timestamptz, string, uuid, binary and list<TYPE>",
        name);
}

static nilas_status take_type(const char **at, const char *name, int depth, nl_field **out, nilas_error *err);

static nilas_status take_member(const char **at, int depth, nl_field **out, nilas_error *err)
{
    char *name = NULL;
    NL_TRY(nl_name_parse(at, ":,>", &name, err));
    nilas_status status = need_char(at, ':', err);
    if (status == NILAS_OK) status = take_type(at, name, depth, out, err);
    if (status != NILAS_OK && depth == 1) nl_error_prefix(err, "column '%.100s'", name);
    free(name);
    return status;
}

static nilas_status take_members(const char **at, int depth, nl_field *parent, nilas_error *err)
{
    do {
        nl_field *member = NULL;
        NL_TRY(take_member(at, depth, &member, err));
        NL_TRY_ALLOC(nl_field_add_take(parent, member));
        if ((size_t)nl_field_index(parent, member->name) != parent->child_count - 1)
            return nl_fail(err, NILAS_INVALID, "column '%.100s' is named twice", member->name);
    } while (skip_char(at, ','));
    return NILAS_OK;
}

static nilas_status take_child(const char **at, const char *name, int depth, nl_field *parent,
                               nilas_error *err)
{
    nl_field *child = NULL;
    NL_TRY(take_type(at, name, depth, &child, err));
    NL_TRY_ALLOC(nl_field_add_take(parent, child));
    return NILAS_OK;
}

static nilas_status take_children(const char **at, int depth, nl_field *field, nilas_error *err)
{
    NL_TRY(need_char(at, '<', err));
    if (field->kind == NL_STRUCT) {
        NL_TRY(take_members(at, depth, field, err));
    } else if (field->kind == NL_LIST) {
        NL_TRY(take_child(at, "element", depth, field, err));
    } else {
        NL_TRY(take_child(at, "key", depth, field, err));
        field->children[0]->required = true;
        NL_TRY(need_char(at, ',', err));
        NL_TRY(take_child(at, "value", depth, field, err));
    }
    return need_char(at, '>', err);
}

static nilas_status take_parameters(const char **at, nl_field *field, nilas_error *err)
{
    if (field->kind == NL_DECIMAL) {
        if (!skip_char(at, '(')) return expected(*at, "a precision and a scale, as in decimal(12,2),", err);
        NL_TRY(take_number(at, "a decimal's precision", 1, 38, &field->precision, err));
        if (skip_char(at, ',')) NL_TRY(take_number(at, "a decimal's scale", 0, 38, &field->scale, err));
        return need_char(at, ')', err);
    }
    if (field->kind == NL_FIXED) {
        bool round = skip_char(at, '(');
        if (!round) NL_TRY(need_char(at, '[', err));
        NL_TRY(take_number(at, "a fixed length", 1, MAX_FIXED_LENGTH, &field->length, err));
        return need_char(at, round ? ')' : ']', err);
    }
    if ((field->kind == NL_GEOMETRY || field->kind == NL_GEOGRAPHY) && skip_char(at, '(')) {
        size_t len = strcspn(*at, ")");
        NL_TRY_ALLOC(field->parameters = strndup(*at, len));
        *at += len;
        return need_char(at, ')', err);
    }
    return NILAS_OK;
}

static nilas_status take_type(const char **at, const char *name, int depth, nl_field **out, nilas_error *err)
{
    if (depth > NL_MAX_NESTING)
        return nl_fail(err, NILAS_INVALID, "types nest deeper than the limit of %d", NL_MAX_NESTING);
    nilas_status status = NILAS_OK;
    nl_kind kind = NL_UNKNOWN;
    NL_TRY(take_kind(at, &kind, err));
    nl_field *field = nl_field_new(name, kind);
    NL_TRY_ALLOC(field);
    NL_CHECK(kind >= NL_STRUCT ? take_children(at, depth + 1, field, err) : take_parameters(at, field, err));
    field->required = skip_word(at, "not");
    if (field->required && !skip_word(at, "null")) NL_CHECK(expected(*at, "'null' after 'not'", err));
    skip_spaces(at);
    *out = field;
    return NILAS_OK;
cleanup:
    nl_field_free(field);
    return status;
}

nilas_status nl_type_parse(nl_view text, const char *name, nl_field **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_field *field = NULL;
    char *copy = strndup(text.len ? (const char *)text.data : "", text.len);
    NL_TRY_ALLOC(copy);
    const char *at = copy;
    NL_CHECK(take_type(&at, name, 1, &field, err));
    if (*at) NL_CHECK(expected(at, "the end of the type", err));
    *out = field;
    field = NULL;
cleanup:
    nl_field_free(field);
    free(copy);
    return status;
}

nilas_status nl_type_take(const char **text, const char *name, nl_field **out, nilas_error *err)
{
    return take_type(text, name, 1, out, err);
}

nilas_status nl_schema_parse(const char *text, nl_field **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_field *schema = nl_field_new("", NL_STRUCT);
    NL_TRY_ALLOC(schema);
    NL_CHECK(take_members(&text, 1, schema, err));
    if (*text) NL_CHECK(expected(text, "','", err));
    *out = schema;
    return NILAS_OK;
cleanup:
    nl_field_free(schema);
    return status;
}

static nilas_status take_quoted(const char **at, nl_buf *name, nilas_error *err)
{
    const char *start = *at;
    for (const char *c = start + 1; *c; c++) {
        if (*c == '"' && *++c != '"') {
            *at = c;
            return NILAS_OK;
        }
        nl_buf_put_u8(name, (uint8_t)*c);
    }
    return nl_fail(err, NILAS_INVALID, "the name %.100s has no closing quote", start);
}

nilas_status nl_name_parse(const char **text, const char *stops, char **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_buf name = {0};
    skip_spaces(text);
    if (**text == '"') {
        NL_CHECK(take_quoted(text, &name, err));
    } else {
        nl_view plain = nl_view_of(*text, strcspn(*text, stops));
        nl_buf_put_view(&name, nl_view_trim(plain));
        if (!plain.len) NL_CHECK(expected(*text, "a name", err));
        *text += plain.len;
    }
    skip_spaces(text);
    NL_CHECK_ALLOC(*out = nl_buf_take_str(&name));
cleanup:
    nl_buf_free(&name);
    return status;
}

void nl_buf_put_name(nl_buf *buf, const char *name)
{
    bool plain = *name && !name[word_len(name)];
    if (!plain) nl_buf_put_u8(buf, '"');
    for (; *name; name++) nl_buf_fill(buf, (uint8_t)*name, *name == '"' ? 2 : 1);
    if (!plain) nl_buf_put_u8(buf, '"');
}

static bool add_take(nl_names *names, char *name)
{
    if (name && NL_VEC_PUSH(names, name)) return true;
    free(name);
    return false;
}

nilas_status nl_names_parse(const char *text, nl_names *names, nilas_error *err)
{
    do {
        char *name = NULL;
        NL_TRY(nl_name_parse(&text, ",", &name, err));
        NL_TRY_ALLOC(add_take(names, name));
    } while (skip_char(&text, ','));
    return *text ? expected(text, "','", err) : NILAS_OK;
}

bool nl_names_add(nl_names *names, const char *name)
{
    return add_take(names, strdup(name));
}

void nl_names_free(nl_names *names)
{
    for (size_t i = 0; i < names->len; i++) free(names->items[i]);
    free((void *)names->items);
    *names = (nl_names){0};
}
