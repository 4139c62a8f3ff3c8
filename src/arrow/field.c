#include "arrow/field.h"

#include "base/str.h"

#define MAX_LISTED_COLUMNS 20

nl_field *nl_field_new(const char *name, nl_kind kind)
{
    nl_field *field = malloc(sizeof *field);
    if (!field) return NULL;
    *field = (nl_field){.name = strdup(name ? name : ""), .id = NL_NO_FIELD_ID, .kind = kind};
    bool ok = field->name;
    if (ok && kind == NL_VARIANT)
        ok = nl_field_add(field, "metadata", NL_BINARY, NL_NO_FIELD_ID, true) &&
             nl_field_add(field, "value", NL_BINARY, NL_NO_FIELD_ID, true);
    if (ok) return field;
    nl_field_free(field);
    return NULL;
}

static bool copy_text(char **to, const char *from)
{
    *to = from ? strdup(from) : NULL;
    return *to || !from;
}

nl_field *nl_field_copy(const nl_field *field)
{
    nl_field *copy = malloc(sizeof *copy);
    if (!copy) return NULL;
    *copy = (nl_field){.id = field->id,
                       .kind = field->kind,
                       .required = field->required,
                       .precision = field->precision,
                       .scale = field->scale,
                       .length = field->length};
    bool ok = copy_text(&copy->name, field->name) && copy_text(&copy->parameters, field->parameters) &&
              copy_text(&copy->doc, field->doc) &&
              copy_text(&copy->initial_default, field->initial_default) &&
              copy_text(&copy->write_default, field->write_default);
    for (size_t i = 0; ok && i < field->child_count; i++)
        ok = nl_field_add_take(copy, nl_field_copy(field->children[i]));
    if (ok) return copy;
    nl_field_free(copy);
    return NULL;
}

void nl_field_free(nl_field *field)
{
    if (!field) return;
    for (size_t i = 0; i < field->child_count; i++) nl_field_free(field->children[i]);
    free((void *)field->children);
    free(field->name);
    free(field->parameters);
    free(field->doc);
    free(field->initial_default);
    free(field->write_default);
    free(field);
}

nl_field *nl_field_add_take(nl_field *parent, nl_field *child)
{
    if (!child) return NULL;
    nl_field **children =
        (nl_field **)realloc((void *)parent->children, (parent->child_count + 1) * sizeof(nl_field *));
    if (!children) {
        nl_field_free(child);
        return NULL;
    }
    parent->children = children;
    children[parent->child_count++] = child;
    return child;
}

nl_field *nl_field_add(nl_field *parent, const char *name, nl_kind kind, int32_t id, bool required)
{
    nl_field *child = nl_field_add_take(parent, nl_field_new(name, kind));
    if (!child) return NULL;
    child->id = id;
    child->required = required;
    return child;
}

void nl_field_remove(nl_field *parent, size_t index)
{
    nl_field_free(parent->children[index]);
    parent->child_count--;
    for (size_t i = index; i < parent->child_count; i++) parent->children[i] = parent->children[i + 1];
}

bool nl_field_rename(nl_field *field, const char *name)
{
    char *copy = strdup(name);
    if (!copy) return false;
    free(field->name);
    field->name = copy;
    return true;
}

int nl_field_index(const nl_field *parent, const char *name)
{
    for (size_t i = 0; i < parent->child_count; i++)
        if (strcmp(parent->children[i]->name, name) == 0) return (int)i;
    return -1;
}

int nl_field_index_of_id(const nl_field *parent, int32_t id)
{
    for (size_t i = 0; id != NL_NO_FIELD_ID && i < parent->child_count; i++)
        if (parent->children[i]->id == id) return (int)i;
    return -1;
}

int nl_field_index_loose(const nl_field *parent, const char *name)
{
    int found = nl_field_index(parent, name);
    if (found >= 0) return found;
    for (size_t i = 0; i < parent->child_count; i++) {
        if (!nl_view_equal_fold(nl_view_str(parent->children[i]->name), nl_view_str(name))) continue;
        if (found >= 0) return -1;
        found = (int)i;
    }
    return found;
}

nilas_status nl_field_resolve(const nl_field *parent, const char *name, size_t *out_index, nilas_error *err)
{
    int index = nl_field_index_loose(parent, name);
    if (index >= 0) {
        *out_index = (size_t)index;
        return NILAS_OK;
    }
    const char **names = (const char **)calloc(parent->child_count + 1, sizeof(char *));
    NL_TRY_ALLOC(names);
    for (size_t i = 0; i < parent->child_count; i++) names[i] = parent->children[i]->name;
    const char *close = nl_suggest(name, names, parent->child_count);
    nl_error_set(err, NILAS_INVALID, "there is no column '%.200s'", name);
    if (close) nl_error_append(err, "; did you mean '%s'?", close);
    for (size_t i = 0; !close && i < NL_MIN(parent->child_count, (size_t)MAX_LISTED_COLUMNS); i++)
        nl_error_append(err, "%s%.60s", i ? ", " : "; the columns are ", names[i]);
    if (!close && parent->child_count > MAX_LISTED_COLUMNS) nl_error_append(err, ", ...");
    free((void *)names);
    return NILAS_INVALID;
}

nl_field *nl_field_find_id(const nl_field *root, int32_t id)
{
    int index = nl_field_index_of_id(root, id);
    nl_field *found = index >= 0 ? root->children[index] : NULL;
    for (size_t i = 0; !found && i < root->child_count; i++) found = nl_field_find_id(root->children[i], id);
    return found;
}

int32_t nl_field_max_id(const nl_field *root)
{
    int32_t highest = 0;
    for (size_t i = 0; i < root->child_count; i++) {
        int32_t below = nl_field_max_id(root->children[i]);
        highest = NL_MAX(highest, NL_MAX(below, root->children[i]->id));
    }
    return highest;
}

void nl_field_assign_ids(nl_field *root, int32_t *last_id)
{
    if (root->kind == NL_VARIANT) return;
    for (size_t i = 0; i < root->child_count; i++) root->children[i]->id = ++*last_id;
    for (size_t i = 0; i < root->child_count; i++) nl_field_assign_ids(root->children[i], last_id);
}

static bool same_shape(const nl_field *a, const nl_field *b)
{
    if (a->kind != b->kind || a->child_count != b->child_count) return false;
    if (a->kind == NL_DECIMAL) return a->precision == b->precision && a->scale == b->scale;
    return a->kind != NL_FIXED || a->length == b->length;
}

bool nl_field_same_type(const nl_field *a, const nl_field *b)
{
    if (!same_shape(a, b)) return false;
    for (size_t i = 0; i < a->child_count; i++) {
        if (a->kind == NL_STRUCT && strcmp(a->children[i]->name, b->children[i]->name) != 0) return false;
        if (!nl_field_same_type(a->children[i], b->children[i])) return false;
    }
    return true;
}

bool nl_field_equal(const nl_field *a, const nl_field *b)
{
    bool equal = same_shape(a, b) && a->id == b->id && a->required == b->required &&
                 nl_str_equal(a->name, b->name) && nl_str_equal(a->parameters, b->parameters) &&
                 nl_str_equal(a->doc, b->doc) && nl_str_equal(a->initial_default, b->initial_default) &&
                 nl_str_equal(a->write_default, b->write_default);
    for (size_t i = 0; equal && i < a->child_count; i++)
        equal = nl_field_equal(a->children[i], b->children[i]);
    return equal;
}

size_t nl_field_width(const nl_field *field)
{
    switch (field->kind) {
    case NL_INT:
    case NL_FLOAT:
    case NL_DATE: return 4;
    case NL_LONG:
    case NL_DOUBLE:
    case NL_TIME:
    case NL_TIMESTAMP:
    case NL_TIMESTAMPTZ:
    case NL_TIMESTAMP_NS:
    case NL_TIMESTAMPTZ_NS: return 8;
    case NL_DECIMAL:
    case NL_UUID: return 16;
    case NL_FIXED: return (size_t)field->length;
    default: return 0;
    }
}
