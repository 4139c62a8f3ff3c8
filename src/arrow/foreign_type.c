/* Arrow's format strings onto Iceberg's types. */
#include "arrow/foreign.h"
#include "base/str.h"

/* A format that ends in a colon has parameters after it. */
static const struct known_format {
    const char *format;
    nl_kind kind;
    nl_layout layout;
    size_t width;
    int64_t times;
    int64_t over;
} known_formats[] = {
    {"n", NL_UNKNOWN, NL_LAYOUT_NULL, 0, 1, 1},
    {"b", NL_BOOL, NL_LAYOUT_SAME, 0, 1, 1},
    {"c", NL_INT, NL_LAYOUT_SIGNED, 1, 1, 1},
    {"C", NL_INT, NL_LAYOUT_UNSIGNED, 1, 1, 1},
    {"s", NL_INT, NL_LAYOUT_SIGNED, 2, 1, 1},
    {"S", NL_INT, NL_LAYOUT_UNSIGNED, 2, 1, 1},
    {"i", NL_INT, NL_LAYOUT_SAME, 4, 1, 1},
    {"I", NL_LONG, NL_LAYOUT_UNSIGNED, 4, 1, 1},
    {"l", NL_LONG, NL_LAYOUT_SAME, 8, 1, 1},
    {"L", NL_DECIMAL, NL_LAYOUT_UNSIGNED, 8, 1, 1},
    {"e", NL_FLOAT, NL_LAYOUT_HALF, 2, 1, 1},
    {"f", NL_FLOAT, NL_LAYOUT_SAME, 4, 1, 1},
    {"g", NL_DOUBLE, NL_LAYOUT_SAME, 8, 1, 1},
    {"d:", NL_DECIMAL, NL_LAYOUT_DECIMAL, 16, 1, 1},
    {"w:", NL_FIXED, NL_LAYOUT_SAME, 0, 1, 1},
    {"z", NL_BINARY, NL_LAYOUT_BYTES, 4, 1, 1},
    {"Z", NL_BINARY, NL_LAYOUT_BYTES, 8, 1, 1},
    {"vz", NL_BINARY, NL_LAYOUT_BYTE_VIEWS, 16, 1, 1},
    {"u", NL_STRING, NL_LAYOUT_BYTES, 4, 1, 1},
    {"U", NL_STRING, NL_LAYOUT_BYTES, 8, 1, 1},
    {"vu", NL_STRING, NL_LAYOUT_BYTE_VIEWS, 16, 1, 1},
    {"tdD", NL_DATE, NL_LAYOUT_SAME, 4, 1, 1},
    {"tdm", NL_DATE, NL_LAYOUT_SIGNED, 8, 1, 86400000},
    {"tts", NL_TIME, NL_LAYOUT_SIGNED, 4, 1000000, 1},
    {"ttm", NL_TIME, NL_LAYOUT_SIGNED, 4, 1000, 1},
    {"ttu", NL_TIME, NL_LAYOUT_SIGNED, 8, 1, 1},
    {"ttn", NL_TIME, NL_LAYOUT_SIGNED, 8, 1, 1000},
    {"tss:", NL_TIMESTAMP, NL_LAYOUT_SIGNED, 8, 1000000, 1},
    {"tsm:", NL_TIMESTAMP, NL_LAYOUT_SIGNED, 8, 1000, 1},
    {"tsu:", NL_TIMESTAMP, NL_LAYOUT_SAME, 8, 1, 1},
    {"tsn:", NL_TIMESTAMP_NS, NL_LAYOUT_SAME, 8, 1, 1},
    {"+s", NL_STRUCT, NL_LAYOUT_STRUCT, 0, 1, 1},
    {"+l", NL_LIST, NL_LAYOUT_LIST, 4, 1, 1},
    {"+L", NL_LIST, NL_LAYOUT_LIST, 8, 1, 1},
    {"+vl", NL_LIST, NL_LAYOUT_LIST_VIEWS, 4, 1, 1},
    {"+vL", NL_LIST, NL_LAYOUT_LIST_VIEWS, 8, 1, 1},
    {"+w:", NL_LIST, NL_LAYOUT_FIXED_LIST, 0, 1, 1},
    {"+m", NL_MAP, NL_LAYOUT_LIST, 4, 1, 1},
};

typedef struct describer {
    nl_arena *arena;
    size_t fields;
} describer;

static nilas_status unsupported(const char *name, const char *format, nilas_error *err)
{
    const char *what = nl_starts_with(format, "tD")   ? "a duration"
                       : nl_starts_with(format, "ti") ? "an interval"
                       : nl_starts_with(format, "+u") ? "a union"
                       : nl_starts_with(format, "+r") ? "run-end encoded"
                                                      : "of a type";
    return nl_fail(err, NILAS_UNSUPPORTED,
                   "column '%s' is %s (Arrow format '%.40s') that Iceberg cannot hold; cast it first", name,
                   what, format);
}

/* Up to three numbers joined by commas; returns how many. */
static size_t read_numbers(const char *text, int64_t out[3])
{
    for (size_t count = 0, len; count < 3; text += len + 1) {
        len = strcspn(text, ",");
        if (!nl_parse_i64(nl_view_of(text, len), &out[count++])) return 0;
        if (!text[len]) return count;
    }
    return 0;
}

static bool is_uuid(const char *metadata)
{
    uint32_t pairs = metadata ? nl_load_u32(metadata) : 0;
    for (size_t at = 4; pairs--;) {
        nl_view key = nl_view_of(metadata + at + 4, nl_load_u32(metadata + at));
        at += 4 + key.len;
        nl_view value = nl_view_of(metadata + at + 4, nl_load_u32(metadata + at));
        at += 4 + value.len;
        if (nl_view_equal(key, nl_view_str("ARROW:extension:name")))
            return nl_view_equal(value, nl_view_str("arrow.uuid"));
    }
    return false;
}

static bool read_parameters(const struct ArrowSchema *schema, const char *text, nl_foreign *type,
                            nl_field *field)
{
    int64_t numbers[3] = {0, 0, 128};
    size_t count = read_numbers(text, numbers);
    if (field->kind == NL_TIMESTAMP && *text) field->kind = NL_TIMESTAMPTZ;
    if (field->kind == NL_TIMESTAMP_NS && *text) field->kind = NL_TIMESTAMPTZ_NS;
    if (field->kind == NL_DECIMAL && type->layout == NL_LAYOUT_UNSIGNED) field->precision = 20;
    if (type->layout == NL_LAYOUT_DECIMAL) {
        field->precision = (int32_t)numbers[0];
        field->scale = (int32_t)numbers[1];
        type->width = (size_t)numbers[2] / 8;
        bool sized = numbers[2] == 32 || numbers[2] == 64 || numbers[2] == 128 || numbers[2] == 256;
        return count >= 2 && sized && numbers[0] >= 1 && numbers[0] <= 38 && numbers[1] >= 0 &&
               numbers[1] <= numbers[0];
    }
    if (field->kind != NL_FIXED && type->layout != NL_LAYOUT_FIXED_LIST) return true;
    type->width = (size_t)numbers[0];
    if (field->kind == NL_FIXED && numbers[0] == 16 && is_uuid(schema->metadata)) field->kind = NL_UUID;
    if (field->kind == NL_FIXED) field->length = (int32_t)numbers[0];
    return count == 1 && numbers[0] >= 1 && numbers[0] <= INT32_MAX;
}

static nilas_status describe(describer *work, const struct ArrowSchema *schema, const char *name, int depth,
                             nl_foreign *type, nl_field *parent, nilas_error *err);

static nilas_status describe_children(describer *work, const struct ArrowSchema *schema, int depth,
                                      nl_foreign *type, nl_field *field, nilas_error *err)
{
    bool shaped = schema->n_children >= 0 && (schema->children || !schema->n_children) &&
                  (field->kind == NL_STRUCT || (schema->n_children == 1 && schema->children[0]));
    if (shaped && field->kind == NL_MAP) {
        schema = schema->children[0];
        shaped = schema->n_children == 2 && schema->children;
    }
    if (!shaped || schema->n_children > NL_MAX_FIELDS)
        return nl_fail(err, NILAS_INVALID, "column '%s' has the wrong number of children for its type",
                       field->name);
    NL_TRY_ALLOC(type->children = NL_ARENA_NEW(work->arena, nl_foreign, (size_t)schema->n_children));
    type->child_count = (size_t)schema->n_children;
    for (size_t i = 0; i < type->child_count; i++) {
        const struct ArrowSchema *child = schema->children[i];
        const char *name = field->kind == NL_LIST  ? "element"
                           : field->kind == NL_MAP ? (i ? "value" : "key")
                           : child                 ? child->name
                                                   : "";
        NL_TRY(describe(work, child, name ? name : "", depth + 1, &type->children[i], field, err));
    }
    if (field->kind == NL_MAP) field->children[0]->required = true;
    return NILAS_OK;
}

/* Adds the field to `parent`. */
static nilas_status describe(describer *work, const struct ArrowSchema *schema, const char *name, int depth,
                             nl_foreign *type, nl_field *parent, nilas_error *err)
{
    if (depth > NL_MAX_NESTING || ++work->fields > NL_MAX_FIELDS)
        return nl_fail(err, NILAS_INVALID, "the schema passes the limits of %d levels or %d fields",
                       NL_MAX_NESTING, NL_MAX_FIELDS);
    if (!schema || !schema->format || !nl_utf8_valid(nl_view_str(name)))
        return nl_fail(err, NILAS_INVALID, "a column has no format, or a name that is not UTF-8");
    const struct known_format *known = NULL;
    for (size_t i = 0; !known && i < NL_COUNT(known_formats); i++) {
        const char *format = known_formats[i].format;
        if (nl_ends_with(format, ":") ? nl_starts_with(schema->format, format)
                                      : strcmp(schema->format, format) == 0)
            known = &known_formats[i];
    }
    if (!known || (schema->dictionary && !strchr("cCsSiIlL", *schema->format)))
        return unsupported(name, schema->format, err);
    *type = (nl_foreign){
        .layout = known->layout, .width = known->width, .times = known->times, .over = known->over};
    if (schema->dictionary) {
        NL_TRY_ALLOC(type->dictionary = NL_ARENA_NEW(work->arena, nl_foreign, 1));
        NL_TRY(describe(work, schema->dictionary, name, depth + 1, type->dictionary, parent, err));
        type->field = type->dictionary->field;
        return NILAS_OK;
    }
    nl_field *field = nl_field_add(parent, name, known->kind, NL_NO_FIELD_ID, false);
    NL_TRY_ALLOC(field);
    type->field = field;
    if (!read_parameters(schema, schema->format + strlen(known->format), type, field))
        return unsupported(name, schema->format, err);
    return nl_kind_is_nested(field->kind) ? describe_children(work, schema, depth, type, field, err)
                                          : NILAS_OK;
}

nilas_status nl_foreign_describe(const struct ArrowSchema *schema, nl_arena *arena, nl_foreign *type,
                                 nl_field **out, nilas_error *err)
{
    if (!nl_str_equal(schema->format, "+s"))
        return nl_fail(err, NILAS_INVALID, "the Arrow stream must give record batches, not single arrays");
    nl_field holder = {0};
    nilas_status status = describe(&(describer){arena, 0}, schema, "", 0, type, &holder, err);
    nl_field *root = holder.child_count ? holder.children[0] : NULL;
    free((void *)holder.children);
    if (status == NILAS_OK)
        *out = root;
    else
        nl_field_free(root);
    return status;
}
