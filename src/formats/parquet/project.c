#include "formats/parquet/project.h"

/* Projections mostly keep the file's order, so the search starts after the last match. That also pairs
 * up members that share a name. */
static const nl_pq_node *find_member(const nl_pq_node *parent, const nl_field *wanted, size_t *next)
{
    size_t count = parent->field->child_count;
    const nl_pq_node *found = NULL;
    for (size_t i = 0; i < count; i++) {
        const nl_pq_node *child = &parent->children[(*next + i) % count];
        if (strcmp(child->field->name, wanted->name) != 0) continue;
        if (!found || child->field->id == wanted->id) found = child;
        if (child->field->id == wanted->id) break;
    }
    if (found) *next = (size_t)(found - parent->children) + 1;
    return found;
}

static nilas_status select_leaves(const nl_pq_node *node, const nl_field *wanted,
                                  nl_pq_projection *projection, nilas_error *err)
{
    const nl_field *field = node->field;
    bool fits = wanted->kind == field->kind && nl_field_width(wanted) == nl_field_width(field) &&
                (field->kind == NL_STRUCT || wanted->child_count == field->child_count);
    if (!fits) return nl_fail(err, NILAS_INVALID, "'%s' is a %s", field->name, nl_kind_name(field->kind));
    if (!wanted->child_count && node->parent) {
        while (node->children) node = node->children;
        NL_TRY_ALLOC(NL_VEC_PUSH(&projection->leaves, node));
    }
    for (size_t i = 0, next = 0; i < wanted->child_count; i++) {
        const nl_field *member = wanted->children[i];
        const nl_pq_node *child =
            field->kind == NL_STRUCT ? find_member(node, member, &next) : &node->children[i];
        if (!child) return nl_fail(err, NILAS_INVALID, "there is no column '%s'", member->name);
        NL_TRY(select_leaves(child, member, projection, err));
    }
    return NILAS_OK;
}

nilas_status nl_pq_project(const nl_pq_layout *layout, const nl_field *wanted, nl_pq_projection *projection,
                           nilas_error *err)
{
    NL_TRY_ALLOC(projection->schema = nl_field_copy(wanted ? wanted : layout->schema));
    return select_leaves(&layout->root, projection->schema, projection, err);
}

void nl_pq_projection_free(nl_pq_projection *projection)
{
    nl_field_free(projection->schema);
    free((void *)projection->leaves.items);
}

static nl_column *link_at(nl_column *chain, size_t depth)
{
    for (; depth; depth--) chain = chain->children[0];
    return chain;
}

static void swap_buffers(nl_buf *a, nl_buf *b)
{
    nl_buf first = *a;
    *a = *b;
    *b = first;
}

/* Each leaf repeats the shape of the columns above it. The first leaf's is used, and a damaged file whose
 * leaves disagree must not yield offsets that run past a child. */
static nilas_status join(const nl_field *field, size_t depth, nl_column *const **next, nl_column **out,
                         nilas_error *err)
{
    nl_column *const *first = *next;
    nl_column *link = link_at(*first, depth);
    if (!field->child_count) ++*next;
    if (!nl_kind_is_nested(field->kind)) {
        *out = nl_column_retain(link);
        return NILAS_OK;
    }
    nl_column *column = *out = nl_batch_new(field->child_count, link->length);
    NL_TRY_ALLOC(column);
    for (size_t i = 0; i < field->child_count; i++)
        NL_TRY(join(field->children[i], depth + 1, next, &column->children[i], err));
    for (nl_column *const *other = first + 1; other < *next; other++) {
        const nl_column *copy = link_at(*other, depth);
        if (copy->length != link->length || copy->null_count != link->null_count ||
            !nl_view_equal(nl_buf_view(&copy->offsets), nl_buf_view(&link->offsets)))
            return nl_fail(err, NILAS_CORRUPT, "the columns within '%s' disagree about its rows",
                           field->name);
    }
    column->kind = field->kind;
    column->null_count = link->null_count;
    swap_buffers(&column->validity, &link->validity);
    swap_buffers(&column->offsets, &link->offsets);
    return NILAS_OK;
}

nilas_status nl_pq_join(const nl_pq_projection *projection, nl_column *const *chains, size_t rows,
                        nl_column **out, nilas_error *err)
{
    const nl_field *schema = projection->schema;
    nl_column *batch = nl_batch_new(schema->child_count, rows);
    NL_TRY_ALLOC(batch);
    nilas_status status = NILAS_OK;
    for (size_t i = 0; i < schema->child_count && status == NILAS_OK; i++)
        status = join(schema->children[i], 0, &chains, &batch->children[i], err);
    if (status == NILAS_OK)
        *out = batch;
    else
        nl_column_release(batch);
    return status;
}
