/* From a file's flattened schema to fields, through every layout that lists and maps have had. */
#include "base/str.h"
#include "formats/parquet/element.h"
#include "formats/parquet/footer.h"

typedef struct builder {
    nl_pq_layout *layout;
    const nl_pq_element *next;
    const nl_pq_element *end;
    size_t field_count;
    nilas_error *err;
} builder;

static nilas_status add_member(builder *b, nl_pq_node *parent, const char *name);
static nilas_status fill(builder *b, const nl_pq_element *element, nl_pq_node *node);

static nilas_status damaged(const builder *b)
{
    return nl_fail(b->err, NILAS_CORRUPT, "the footer is damaged: the schema is no tree");
}

static bool is_named(const nl_pq_element *element, const char *name)
{
    return nl_view_equal(element->name, nl_view_str(name));
}

/* The builder made the field, so it may change it. */
static nl_field *field_of(const nl_pq_node *node)
{
    return (nl_field *)node->field;
}

static nilas_status make_children(builder *b, nl_pq_node *node, nl_kind kind, size_t count)
{
    nilas_error *err = b->err;
    if (node->depth >= NL_MAX_NESTING)
        return nl_fail(err, NILAS_UNSUPPORTED, "the schema nests more than %d deep", NL_MAX_NESTING);
    if ((b->field_count += count) > NL_MAX_FIELDS)
        return nl_fail(err, NILAS_UNSUPPORTED, "the schema has more than %d fields", NL_MAX_FIELDS);
    field_of(node)->kind = kind;
    node->children = NL_ARENA_NEW(&b->layout->arena, nl_pq_node, count);
    NL_TRY_ALLOC(node->children);
    return NILAS_OK;
}

static nilas_status add_node(builder *b, nl_pq_node *parent, const char *name, int32_t id, bool optional,
                             nl_pq_node **out)
{
    nilas_error *err = b->err;
    nl_field *field = nl_field_add(field_of(parent), name, NL_STRUCT, id, !optional);
    NL_TRY_ALLOC(field);
    *out = &parent->children[parent->field->child_count - 1];
    **out = nl_pq_node_below(parent, field, optional);
    return NILAS_OK;
}

/* A list whose elements are the repeated field itself. */
static nilas_status fill_bare_list(builder *b, const nl_pq_element *repeated, int32_t id, nl_pq_node *list)
{
    nl_pq_node *element = NULL;
    NL_TRY(make_children(b, list, NL_LIST, 1));
    NL_TRY(add_node(b, list, "element", id, false, &element));
    return fill(b, repeated, element);
}

/* Takes the next element as a child of `parent`, under its own name unless one is given. */
static nilas_status add_member(builder *b, nl_pq_node *parent, const char *name)
{
    nilas_error *err = b->err;
    if (b->next == b->end) return damaged(b);
    const nl_pq_element *element = b->next++;
    if (!name) {
        if (!nl_utf8_valid(element->name) || memchr(element->name.data, 0, element->name.len))
            return nl_fail(err, NILAS_CORRUPT, "the footer is damaged: a column's name is not text");
        NL_TRY_ALLOC(name = nl_arena_copy(&b->layout->arena, element->name.data, element->name.len));
    }
    nl_pq_node *node = NULL;
    NL_TRY(add_node(b, parent, name, element->id, element->repetition == NL_PQ_OPTIONAL, &node));
    if (element->repetition == NL_PQ_REPEATED) return fill_bare_list(b, element, NL_NO_FIELD_ID, node);
    return fill(b, element, node);
}

/* Whether a list's repeated field only wraps the element, as in the standard three levels. */
static bool wraps_element(const builder *b, const nl_pq_element *list, const nl_pq_element *repeated)
{
    if (repeated->child_count != 1 || b->next == b->end || b->next->repetition == NL_PQ_REPEATED)
        return false;
    nl_view name = repeated->name;
    size_t stem = list->name.len;
    bool tuple = name.len > stem && nl_view_equal(nl_view_of(name.data, stem), list->name) &&
                 nl_view_equal(nl_view_of(name.data + stem, name.len - stem), nl_view_str("_tuple"));
    return !tuple && !is_named(repeated, "array");
}

static nilas_status fill_list(builder *b, const nl_pq_element *list, nl_pq_node *node)
{
    const nl_pq_element *repeated = b->next++;
    /* A map with no values reads as the list of its keys. */
    if (list->logical == NL_PQ_LIST && !wraps_element(b, list, repeated))
        return fill_bare_list(b, repeated, repeated->id, node);
    NL_TRY(make_children(b, node, NL_LIST, 1));
    return add_member(b, node, "element");
}

static nilas_status fill_map(builder *b, nl_pq_node *node)
{
    b->next++;
    NL_TRY(make_children(b, node, NL_MAP, 2));
    NL_TRY(add_member(b, node, "key"));
    /* Some writers call keys optional. */
    nl_field *key = node->field->children[0];
    key->required = key->kind != NL_UNKNOWN;
    return add_member(b, node, "value");
}

static bool is_variant_part(const nl_pq_element *element, const char *name)
{
    return is_named(element, name) && element->type == NL_PQ_BYTE_ARRAY && !element->child_count &&
           !element->logical && element->repetition != NL_PQ_REPEATED;
}

/* Before the annotation existed, Iceberg's variants were the only groups whose members had no ids. */
static bool is_variant(const builder *b, const nl_pq_element *group)
{
    if (group->child_count != 2 || b->end - b->next < 2) return false;
    size_t metadata = is_named(b->next, "value");
    if (!is_variant_part(&b->next[metadata], "metadata") || !is_variant_part(&b->next[!metadata], "value"))
        return false;
    return group->logical == NL_PQ_VARIANT ||
           (group->id != NL_NO_FIELD_ID && b->next[0].id == NL_NO_FIELD_ID &&
            b->next[1].id == NL_NO_FIELD_ID);
}

static void become_variant(nl_pq_layout *layout, nl_pq_node *node)
{
    nl_field *field = field_of(node);
    field->kind = NL_VARIANT;
    if (strcmp(field->children[0]->name, "value") == 0) {
        nl_pq_node first = node->children[0];
        node->children[0] = node->children[1];
        node->children[1] = first;
    }
    for (size_t i = 0; i < 2; i++) {
        field->children[i] = field_of(&node->children[i]);
        field->children[i]->id = NL_NO_FIELD_ID;
        field->children[i]->required = true;
        layout->leaves.items[node->children[i].column] = &node->children[i];
    }
}

static nilas_status fill_struct(builder *b, const nl_pq_element *group, nl_pq_node *node)
{
    bool variant = node->parent && is_variant(b, group);
    if (group->child_count > b->end - b->next) return damaged(b);
    NL_TRY(make_children(b, node, NL_STRUCT, (size_t)group->child_count));
    for (int32_t i = 0; i < group->child_count; i++) NL_TRY(add_member(b, node, NULL));
    if (variant) become_variant(b->layout, node);
    return NILAS_OK;
}

static nilas_status fill_leaf(builder *b, const nl_pq_element *element, nl_pq_node *node)
{
    nilas_error *err = b->err;
    nilas_status status = element->type == -1
                              ? nl_fail(err, NILAS_CORRUPT, "it has neither a type nor members")
                              : nl_pq_element_type(element, field_of(node), node, err);
    if (status != NILAS_OK) {
        nl_pq_blame(err, node);
        return status;
    }
    node->column = b->layout->leaves.len;
    NL_TRY_ALLOC(NL_VEC_PUSH(&b->layout->leaves, node));
    return NILAS_OK;
}

/* Gives `node` the type of `element`, whose children come next. */
static nilas_status fill(builder *b, const nl_pq_element *element, nl_pq_node *node)
{
    if (!element->child_count) return fill_leaf(b, element, node);
    if (b->next == b->end) return damaged(b);
    if (element->child_count == 1 && b->next->repetition == NL_PQ_REPEATED) {
        bool map = element->logical == NL_PQ_MAP;
        if (map && b->next->child_count == 2) return fill_map(b, node);
        if (element->logical == NL_PQ_LIST || (map && b->next->child_count == 1))
            return fill_list(b, element, node);
    }
    return fill_struct(b, element, node);
}

nilas_status nl_pq_schema_parse(nl_thrift *list, nl_pq_layout *layout, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    NL_VEC(nl_pq_element) elements = {0};
    size_t count = nl_thrift_struct_list(list);
    /* A list or a map takes one element more than it has fields. */
    if (count > (size_t)2 * NL_MAX_FIELDS)
        return nl_fail(err, NILAS_UNSUPPORTED, "the schema has more than %d fields", NL_MAX_FIELDS);
    while (elements.len < count && !list->cursor->failed)
        NL_CHECK_ALLOC(NL_VEC_PUSH(&elements, nl_pq_element_parse(list->cursor)));
    if (!elements.len || list->cursor->failed) NL_CHECK(nl_fail(err, NILAS_CORRUPT, "the footer is damaged"));

    NL_CHECK_ALLOC(layout->schema = nl_field_new("", NL_STRUCT));
    layout->schema->required = true;
    layout->root.field = layout->schema;
    builder b = {layout, elements.items + 1, elements.items + elements.len, 0, err};
    NL_CHECK(fill_struct(&b, elements.items, &layout->root));
    if (b.next != b.end) status = damaged(&b);
cleanup:
    free(elements.items);
    return status;
}
