#include "iceberg/scan/project.h"

#include "arrow/cast.h"
#include "base/clock.h"
#include "base/str.h"
#include "formats/variant.h"
#include "iceberg/scan/projection_node.h"
#include "iceberg/scan/scan.h"
#include "iceberg/spec/defaults.h"

/* One field of the file: as stored, with Iceberg's ids, and as far as it is to be read. */
typedef struct source {
    const nl_field *stored;
    const nl_field *with_ids;
    nl_field *to_read;
} source;

static int index_by_name(const nl_field *parent, const char *name)
{
    int index = nl_field_index(parent, name);
    for (size_t i = 0; index < 0 && i < parent->child_count; i++)
        if (nl_view_equal_fold(nl_view_str(parent->children[i]->name), nl_view_str(name))) index = (int)i;
    return index;
}

static bool children_have_ids(const nl_field *parent)
{
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i]->id != NL_NO_FIELD_ID) return true;
    return false;
}

static void take_ids_by_name(nl_field *file, const nl_field *table)
{
    for (size_t i = 0; i < file->child_count; i++) {
        nl_field *child = file->children[i];
        int index = index_by_name(table, child->name);
        if (index < 0 || (child->id != NL_NO_FIELD_ID && child->id != table->children[index]->id)) continue;
        child->id = table->children[index]->id;
        take_ids_by_name(child, table->children[index]);
    }
}

/* With no mapping either, a column is the first that ever had its name; and where no name is known, the
 * columns are numbered by position, as Java does. */
static void give_ids(nl_field *file, const nl_metadata *metadata)
{
    int32_t last_id = 0;
    if (metadata && children_have_ids(file)) return;
    if (metadata && metadata->name_mapping) {
        nl_name_mapping_apply(metadata->name_mapping, file);
        return;
    }
    for (size_t i = 0; metadata && i < metadata->schema_count; i++)
        take_ids_by_name(file, metadata->schemas[i].root);
    if (!metadata || !children_have_ids(file)) nl_field_assign_ids(file, &last_id);
}

static nl_field *copy_alone(const nl_field *field)
{
    nl_field shallow = *field;
    if (field->kind != NL_VARIANT) shallow.child_count = 0;
    return nl_field_copy(&shallow);
}

bool nl_schema_select(nl_field *to, const nl_field *from, int32_t id)
{
    for (size_t i = 0; i < from->child_count; i++) {
        const nl_field *child = from->children[i];
        if (child->id != id && (child->kind != NL_STRUCT || !nl_field_find_id(child, id))) continue;
        int index = nl_field_index_of_id(to, child->id);
        if (child->id == id) {
            if (index >= 0) nl_field_remove(to, (size_t)index);
            return nl_field_add_take(to, nl_field_copy(child)) != NULL;
        }
        nl_field *around = index >= 0 ? to->children[index] : nl_field_add_take(to, copy_alone(child));
        return around && nl_schema_select(around, child, id);
    }
    return true;
}

nilas_status nl_projector_init(nl_projector *projector, const nl_plan_file *file, size_t task,
                               const nl_parquet_reader *reader, nilas_error *err)
{
    *projector = (nl_projector){.file = file, .reader = reader, .task = task};
    NL_TRY_ALLOC(projector->with_ids = nl_field_copy(nl_parquet_schema(reader)));
    NL_TRY_ALLOC(projector->to_read = copy_alone(projector->with_ids));
    give_ids(projector->with_ids, file->metadata);
    return NILAS_OK;
}

nl_field *nl_projector_take_read(nl_projector *projector)
{
    nl_field *next = copy_alone(projector->with_ids), *taken = projector->to_read;
    if (next) projector->to_read = next;
    return next ? taken : NULL;
}

bool nl_projector_has(const nl_projector *projector, int32_t id)
{
    return nl_field_find_id(projector->with_ids, id) != NULL;
}

void nl_projector_free(nl_projector *projector)
{
    for (size_t i = 0; i < projector->constants.len; i++) nl_column_release(projector->constants.items[i]);
    free((void *)projector->constants.items);
    nl_field_free(projector->with_ids);
    nl_field_free(projector->to_read);
    nl_arena_free(&projector->arena);
    *projector = (nl_projector){0};
}

static const nl_partition_field *identity_partition(const nl_plan_file *file, int32_t id, nl_value *out)
{
    const nl_spec *spec = file->metadata ? nl_metadata_spec(file->metadata, file->entry.spec_id) : NULL;
    for (size_t i = 0; spec && i < spec->field_count && i < file->entry.partition_count; i++) {
        if (spec->fields[i].source_id != id || spec->fields[i].transform.kind != NL_TRANSFORM_IDENTITY)
            continue;
        *out = file->entry.partition[i];
        return &spec->fields[i];
    }
    return NULL;
}

static nilas_status plan_constant(nl_projector *projector, nl_projection *node, nilas_error *err)
{
    const nl_field *field = node->field;
    NL_TRY_ALLOC(NL_VEC_RESERVE(&projector->constants, 1));
    nl_column *constant = nl_column_new(field);
    NL_TRY_ALLOC(constant);
    node->constant = projector->constants.items[projector->constants.len++] = constant;
    node->method = CONSTANT;
    nl_value stored, value;
    const nl_partition_field *partition = identity_partition(projector->file, field->id, &stored);
    if (partition) {
        NL_TRY(nl_value_cast(&stored, partition->type, field, &projector->arena, &value, err));
        return nl_column_append(constant, &value) ? NILAS_OK : nl_no_memory(err);
    }
    if (field->required && !field->initial_default)
        return nl_fail(err, NILAS_CORRUPT, "it lacks the required column '%s' (field id %d)", field->name,
                       field->id);
    return nl_default_append(constant, field, field->initial_default, err);
}

static bool plan_numbered(const nl_projector *projector, nl_projection *node)
{
    const nl_data_file *entry = &projector->file->entry;
    int32_t id = node->field->id;
    bool is_lineage = id == NL_META_ROW_ID || id == NL_META_LAST_UPDATED;
    if (is_lineage ? !entry->has_first_row_id
                   : id != NL_META_POSITION && id != NL_META_TASK && id != NL_META_SEQUENCE)
        return false;
    node->method = NUMBERED;
    node->step = id == NL_META_POSITION || id == NL_META_ROW_ID;
    if (id == NL_META_ROW_ID) node->first = entry->first_row_id;
    if (id == NL_META_TASK) node->first = (int64_t)projector->task;
    if (!node->step && id != NL_META_TASK) node->first = entry->sequence_number;
    return true;
}

static bool is_moment(nl_kind kind)
{
    return kind >= NL_TIMESTAMP && kind <= NL_TIMESTAMPTZ_NS;
}

static bool is_byte_string(nl_kind kind)
{
    return kind >= NL_UUID && kind <= NL_GEOGRAPHY;
}

/* Beyond Iceberg's promotions, this allows for writers that leave out or vary Parquet's annotations. */
static bool choose_method(const nl_field *stored, const nl_field *wanted, method *out)
{
    nl_kind from = stored->kind, to = wanted->kind;
    bool same_width = nl_field_width(stored) == nl_field_width(wanted);
    *out = CAST;
    if (from == to && same_width && (to != NL_DECIMAL || stored->scale == wanted->scale)) {
        *out = AS_STORED;
    } else if (is_moment(from) && is_moment(to)) {
        if (from >= NL_TIMESTAMP_NS && to < NL_TIMESTAMP_NS) *out = TO_MICROS;
        if ((from >= NL_TIMESTAMP_NS) == (to >= NL_TIMESTAMP_NS)) *out = RELABEL;
    } else if (is_byte_string(from) && is_byte_string(to)) {
        if (same_width) *out = RELABEL;
    } else if ((from == NL_INT && to == NL_DATE) || (from == NL_LONG && (to == NL_TIME || is_moment(to)))) {
        *out = RELABEL;
    } else {
        return from == NL_UNKNOWN || (from == NL_DATE && is_moment(to)) ||
               (from >= NL_INT && from <= NL_DECIMAL && to >= NL_INT && to <= NL_DECIMAL);
    }
    return true;
}

static bool same_label(const nl_field *a, const nl_field *b)
{
    return a->id == b->id && strcmp(a->name, b->name) == 0;
}

/* Steps into a child of the file, and marks it to be read. */
static nilas_status enter(const source *parent, size_t child, source *out, size_t *out_index,
                          nilas_error *err)
{
    *out = (source){parent->stored->children[child], parent->with_ids->children[child]};
    for (size_t i = 0; i < child; i++)
        if (same_label(parent->stored->children[i], out->stored))
            return nl_fail(err, NILAS_UNSUPPORTED, "two columns are called '%s'", out->stored->name);
    for (*out_index = 0; *out_index < parent->to_read->child_count; ++*out_index) {
        out->to_read = parent->to_read->children[*out_index];
        if (same_label(out->to_read, out->stored)) return NILAS_OK;
    }
    NL_TRY_ALLOC(out->to_read = nl_field_add_take(parent->to_read, copy_alone(out->stored)));
    return NILAS_OK;
}

static int find_child(const source *parent, const nl_field *wanted, size_t index)
{
    const nl_field *file = parent->with_ids, *child = wanted->children[index];
    if (wanted->kind == NL_LIST || wanted->kind == NL_MAP) return (int)index;
    if (child->id == NL_META_POSITION || child->id == NL_META_TASK || child->id == NL_META_SEQUENCE)
        return -1;
    if (wanted->kind == NL_VARIANT) return index_by_name(file, child->name);
    if (index < file->child_count && file->children[index]->id == child->id) return (int)index;
    return children_have_ids(file) ? nl_field_index_of_id(file, child->id) : -1;
}

static int find_retyped(const nl_heirs *heirs, const source *parent, const nl_field *wanted)
{
    for (size_t i = 0; heirs && i < heirs->len; i++)
        if (heirs->items[i].id == wanted->id)
            return nl_field_index_of_id(parent->with_ids, heirs->items[i].old_id);
    return -1;
}

static nilas_status plan_stored(nl_projector *projector, const source *from, nl_projection *node,
                                nilas_error *err);

static nilas_status plan_children(nl_projector *projector, const source *from, nl_projection *node,
                                  nilas_error *err)
{
    node->method = NEST;
    NL_TRY_ALLOC(node->children = NL_ARENA_NEW(&projector->arena, nl_projection, node->field->child_count));
    for (size_t i = 0; i < node->field->child_count; i++) {
        nl_projection *child = &node->children[i];
        child->field = node->field->children[i];
        int found = find_child(from, node->field, i);
        bool is_heir = found < 0;
        if (is_heir) found = find_retyped(projector->file->heirs, from, child->field);
        source inner;
        if (found >= 0) {
            NL_TRY(enter(from, (size_t)found, &inner, &child->index, err));
            NL_TRY(plan_stored(projector, &inner, child, err));
            if (child->method == AS_STORED) plan_numbered(projector, child);
            /* Only the rows that were live when the column took fractions had to fit. */
            if (is_heir && inner.stored->kind == NL_LONG && child->field->kind == NL_DOUBLE)
                child->method = TO_NEAREST;
        } else if (!plan_numbered(projector, child)) {
            NL_TRY(plan_constant(projector, child, err));
        }
    }
    return NILAS_OK;
}

static nilas_status plan_stored(nl_projector *projector, const source *from, nl_projection *node,
                                nilas_error *err)
{
    const nl_field *stored = node->stored = from->stored, *wanted = node->field;
    if (wanted->kind == NL_VARIANT && nl_variant_is_shredded(stored)) {
        node->method = UNSHRED;
        for (size_t i = from->to_read->child_count; i < stored->child_count; i++)
            NL_TRY_ALLOC(nl_field_add_take(from->to_read, nl_field_copy(stored->children[i])));
        return NILAS_OK;
    }
    if (nl_kind_is_nested(wanted->kind) &&
        (stored->kind == wanted->kind || (wanted->kind == NL_VARIANT && stored->kind == NL_STRUCT)))
        return plan_children(projector, from, node, err);
    if (choose_method(stored, wanted, &node->method)) return NILAS_OK;
    char have[NL_TYPE_TEXT_SIZE], want[NL_TYPE_TEXT_SIZE];
    return nl_fail(err, NILAS_CORRUPT, "column '%s' is stored as %s, and the table has it as %s",
                   wanted->name, nl_type_text(stored, have), nl_type_text(wanted, want));
}

nilas_status nl_projector_plan(nl_projector *projector, const nl_field *schema, const nl_projection **out,
                               nilas_error *err)
{
    nl_projection *root = NL_ARENA_NEW(&projector->arena, nl_projection, 1);
    NL_TRY_ALLOC(root);
    root->field = schema;
    source file = {nl_parquet_schema(projector->reader), projector->with_ids, projector->to_read};
    nilas_status status = plan_children(projector, &file, root, err);
    if (status != NILAS_OK) nl_error_prefix(err, "%s", projector->file->location);
    *out = root;
    return status;
}

static void release_column(void *column)
{
    nl_column_release(column);
}

static nl_buf borrow(const nl_buf *buf)
{
    return (nl_buf){.data = buf->data, .len = buf->len};
}

/* A column of type `field` over the buffers of `raw`, with its children yet to be set. */
static nl_column *share(const nl_column *raw, const nl_field *field)
{
    nl_column *column = nl_batch_new(field->child_count, raw->length);
    if (!column) return NULL;
    column->kind = field->kind;
    column->width = raw->width;
    column->null_count = raw->null_count;
    if (field->kind == NL_STRUCT && raw->null_count == 0) return column;
    column->validity = borrow(&raw->validity);
    column->offsets = borrow(&raw->offsets);
    column->data = borrow(&raw->data);
    column->owner = nl_column_retain(raw);
    column->release_owner = release_column;
    return column;
}

static nl_column *new_longs(const nl_field *field, size_t length)
{
    nl_column *column = nl_column_new(field);
    if (column && nl_buf_extend(&column->data, length * sizeof(int64_t))) {
        column->length = length;
        return column;
    }
    nl_column_release(column);
    return NULL;
}

static nl_column *numbered(const nl_projection *node, const nl_column *raw, size_t length,
                           nl_parquet_picks positions)
{
    nl_column *column = new_longs(node->field, length);
    if (!column) return NULL;
    int64_t *values = NL_VALUES(column, int64_t);
    uint64_t step = (uint64_t)node->step, first = (uint64_t)node->first + step * (uint64_t)positions.first;
    if (positions.rows)
        for (size_t row = 0; row < length; row++) values[row] = (int64_t)(first + step * positions.rows[row]);
    else
        for (size_t row = 0; row < length; row++) values[row] = (int64_t)(first + step * row);
    for (size_t row = 0; raw && row < length; row++)
        if (!nl_column_is_null(raw, row)) values[row] = NL_VALUES(raw, int64_t)[row];
    return column;
}

/* TO_MICROS and TO_NEAREST, which keep the width. */
static nl_column *rounded(const nl_projection *node, const nl_column *raw)
{
    nl_column *column = share(raw, node->field);
    if (!column) return NULL;
    column->data = (nl_buf){0};
    if (!nl_buf_extend(&column->data, raw->length * sizeof(int64_t))) {
        nl_column_release(column);
        return NULL;
    }
    const int64_t *values = NL_VALUES(raw, int64_t);
    if (node->method == TO_MICROS)
        for (size_t row = 0; row < raw->length; row++)
            NL_VALUES(column, int64_t)[row] = nl_floor_div(values[row], 1000);
    else
        for (size_t row = 0; row < raw->length; row++) NL_VALUES(column, double)[row] = (double)values[row];
    return column;
}

static nl_column *repeated(const nl_projection *node, size_t length)
{
    if (nl_column_is_null(node->constant, 0)) return nl_column_repeat(node->field, &(nl_value){0}, length);
    uint32_t *zeros = calloc(length + 1, sizeof *zeros);
    nl_column *column = zeros ? nl_column_select(node->constant, zeros, length) : NULL;
    free(zeros);
    return column;
}

static nilas_status make_child(const nl_projection *node, const nl_column *parent, nl_parquet_picks positions,
                               nl_column **out, nilas_error *err)
{
    if (!node->stored) {
        NL_TRY_ALLOC(*out = node->method == CONSTANT ? repeated(node, parent->length)
                                                     : numbered(node, NULL, parent->length, positions));
        return NILAS_OK;
    }
    const nl_column *raw = parent->children[node->index];
    switch (node->method) {
    case NEST: return nl_projection_apply(node, raw, positions, out, err);
    case UNSHRED: return nl_variant_unshred(node->stored, raw, node->field, out, err);
    case CAST: return nl_column_cast(raw, node->stored, node->field, (uint64_t)positions.first, out, err);
    case RELABEL: *out = share(raw, node->field); break;
    case TO_MICROS:
    case TO_NEAREST: *out = rounded(node, raw); break;
    case NUMBERED: *out = numbered(node, raw, raw->length, positions); break;
    default: *out = nl_column_retain(raw); break;
    }
    NL_TRY_ALLOC(*out);
    return NILAS_OK;
}

nilas_status nl_projection_apply(const nl_projection *projection, const nl_column *raw,
                                 nl_parquet_picks positions, nl_column **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_column *column = share(raw, projection->field);
    NL_CHECK_ALLOC(column);
    for (size_t i = 0; i < column->child_count; i++)
        NL_CHECK(make_child(&projection->children[i], raw, positions, &column->children[i], err));
    *out = nl_column_retain(column);
cleanup:
    nl_column_release(column);
    return status;
}

bool nl_projection_has_numbers(const nl_projection *projection)
{
    bool found = projection->method == NUMBERED;
    for (size_t i = 0; !found && projection->method == NEST && i < projection->field->child_count; i++)
        found = nl_projection_has_numbers(&projection->children[i]);
    return found;
}
