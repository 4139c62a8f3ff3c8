/* Checks an entry of the mapping against its table's schema, and chooses how each column is stored. */
#include "base/str.h"
#include "graph/job/job.h"

static const nl_field *innermost(const nl_field *field, int *out_depth)
{
    for (*out_depth = 0; field->kind == NL_LIST; ++*out_depth) field = field->children[0];
    return field;
}

const char *nl_prop_type_fault(const nl_field *field)
{
    int depth = 0;
    return nl_kind_is_nested(innermost(field, &depth)->kind) ? "FalkorDB's properties hold no maps" : NULL;
}

/* Rows of an earlier version are read too, and it may have allowed nulls. */
static void allow_nulls(nl_field *field)
{
    field->required = false;
    for (size_t i = 0; field->kind == NL_STRUCT && i < field->child_count; i++)
        allow_nulls(field->children[i]);
}

static nilas_status use_field(nl_feed *feed, const nl_field *field, nl_prop *out, nilas_error *err)
{
    int index = nl_field_index_of_id(feed->columns, field->id);
    if (index < 0) {
        index = (int)feed->columns->child_count;
        NL_TRY_ALLOC(nl_field_add_take(feed->columns, nl_field_copy(field)));
        allow_nulls(feed->columns->children[index]);
    }
    *out = (nl_prop){
        .name = field->name, .field = field, .column = (size_t)index, .has_default = field->initial_default};
    return NILAS_OK;
}

/* Follows names with dots between, each of which may be in SQL's double quotes. */
static nilas_status follow_path(const nl_field *field, const char *text, size_t path[NL_MAX_NESTING],
                                size_t *len, nilas_error *err)
{
    for (*len = 0; *len < NL_MAX_NESTING; text++) {
        char *name = NULL;
        nilas_status status = nl_name_parse(&text, ".", &name, err);
        if (status == NILAS_OK) status = nl_field_resolve(field, name, &path[*len], err);
        free(name);
        NL_TRY(status);
        field = field->children[path[(*len)++]];
        if (!*text) return NILAS_OK;
        if (*text != '.' || field->kind != NL_STRUCT) break;
    }
    return nl_fail(err, NILAS_INVALID, "'%s' has no member '%s'", field->name, text + (*text == '.'));
}

/* A name is taken as it stands, and else as a path. */
static nilas_status find_column(const nl_feed *feed, const nl_yaml *node, size_t path[NL_MAX_NESTING],
                                size_t *len, nilas_error *err)
{
    const char *text = node->text;
    bool is_path = (*text == '"' || strchr(text, '.')) && nl_field_index_loose(feed->schema, text) < 0;
    *len = 1;
    nilas_status status = is_path ? follow_path(feed->schema, text, path, len, err)
                                  : nl_field_resolve(feed->schema, text, path, err);
    if (status != NILAS_OK) {
        nl_error_prefix(err, "%s", feed->table);
        nl_yaml_blame(node, err);
    }
    return status;
}

static nilas_status use_column(nl_job *job, nl_feed *feed, const nl_yaml *node, bool flat, nl_prop *out,
                               nilas_error *err)
{
    size_t path[NL_MAX_NESTING] = {0};
    size_t len = 0;
    NL_TRY(find_column(feed, node, path, &len, err));
    NL_TRY(use_field(feed, feed->schema->children[path[0]], out, err));
    size_t *members = NL_ARENA_NEW(&job->arena, size_t, len);
    NL_TRY_ALLOC(out->members = members);
    for (size_t i = 1; i < len; i++) {
        out->field = out->field->children[members[out->member_count++] = path[i]];
        out->name = out->field->name;
        out->has_default |= out->field->initial_default != NULL;
    }
    if (flat && nl_kind_is_nested(out->field->kind))
        return nl_yaml_fail(node, err, "the column '%s' is a %s, and '%s' needs single values", out->name,
                            nl_kind_name(out->field->kind), node->key);
    return NILAS_OK;
}

static nilas_status use_pair(nl_job *job, nl_feed *feed, const nl_yaml *pair, nl_prop *out, nilas_error *err)
{
    nl_prop *longitude = NL_ARENA_NEW(&job->arena, nl_prop, 1);
    NL_TRY_ALLOC(longitude);
    NL_TRY(use_column(job, feed, pair->items[0], true, out, err));
    NL_TRY(use_column(job, feed, pair->items[1], true, longitude, err));
    out->longitude = longitude;
    return NILAS_OK;
}

static nilas_status use_columns(nl_job *job, nl_feed *feed, const nl_mapping_columns *columns, bool flat,
                                nl_props *out, nilas_error *err)
{
    *out = (nl_props){NL_ARENA_NEW(&job->arena, nl_prop, columns->count), columns->count};
    NL_TRY_ALLOC(out->items);
    for (size_t i = 0; i < columns->count; i++) {
        const nl_yaml *node = columns->columns[i];
        NL_TRY(node->kind == NL_YAML_LIST ? use_pair(job, feed, node, &out->items[i], err)
                                          : use_column(job, feed, node, flat, &out->items[i], err));
        if (columns->names[i]) out->items[i].name = columns->names[i];
    }
    return NILAS_OK;
}

static nilas_status use_every_column(nl_job *job, nl_feed *feed, nilas_error *err)
{
    size_t count = feed->schema->child_count;
    feed->props = (nl_props){NL_ARENA_NEW(&job->arena, nl_prop, count), count};
    NL_TRY_ALLOC(feed->props.items);
    for (size_t i = 0; i < count; i++)
        NL_TRY(use_field(feed, feed->schema->children[i], &feed->props.items[i], err));
    return NILAS_OK;
}

static bool is_number(const nl_field *field)
{
    return field->kind >= NL_INT && field->kind <= NL_DECIMAL;
}

static bool has_type_of_no_key(const nl_feed *feed, const nl_prop *prop)
{
    const nl_yaml *type = feed->entry->types ? nl_yaml_get(feed->entry->types, prop->name) : NULL;
    return type && !nl_str_equal(type->text, "string");
}

/* A key that `properties` renames goes by that name. */
static void name_key(nl_feed *feed)
{
    for (size_t i = 0; i < feed->key.count; i++) {
        nl_prop *part = &feed->key.items[i];
        part->form = is_number(part->field) && !part->field->scale ? NL_FORM_PLAIN : NL_FORM_TEXT;
        if (feed->entry->key.names[i]) continue;
        for (size_t j = feed->props.count; j-- > 0;) {
            const nl_prop *prop = &feed->props.items[j];
            if (prop->field != part->field || prop->longitude || has_type_of_no_key(feed, prop)) continue;
            part->name = prop->name;
            if (strcmp(prop->name, part->field->name) == 0) break;
        }
    }
}

/* A label has one key, named and typed by the first entry that gives the label. */
static nilas_status adopt_key(const nl_job *job, nl_feed *feed, nilas_error *err)
{
    for (size_t i = 0; feed->label && !feed->entry->is_edge && i < feed->index; i++) {
        const nl_feed *first = &job->feeds[i];
        if (first->label != feed->label) continue;
        if (first->key.count != feed->key.count)
            return nl_yaml_fail(
                feed->entry->node, err, "the key of '%s' has %zu column(s) on line %d, and %zu here",
                feed->label->name, first->key.count, first->entry->node->line, feed->key.count);
        for (size_t j = 0; j < feed->key.count; j++) {
            feed->key.items[j].name = first->key.items[j].name;
            feed->key.items[j].form = first->key.items[j].form;
        }
        break;
    }
    return NILAS_OK;
}

nl_prop *nl_props_find(const nl_props *props, const char *name)
{
    for (size_t i = 0; i < props->count; i++)
        if (strcmp(props->items[i].name, name) == 0) return &props->items[i];
    return NULL;
}

static nilas_status check_name(const nl_feed *feed, const nl_prop *prop, const nl_prop *namesake,
                               nilas_error *err)
{
    const char *fault = nl_cypher_name_fault(nl_view_str(prop->name));
    if (fault)
        return nl_yaml_fail(feed->entry->node, err,
                            "FalkorDB cannot take the property name '%.100s', which %s; rename it with "
                            "properties: {NAME: COLUMN}",
                            prop->name, fault);
    if (namesake && (namesake->field != prop->field || prop->longitude))
        return nl_yaml_fail(feed->entry->node, err, "the property '%s' would come from both '%s' and '%s'",
                            prop->name, namesake->field->name, prop->field->name);
    return NILAS_OK;
}

/* Leaves in `props` only what is not the key, each once. */
static nilas_status drop_repeats(nl_feed *feed, nilas_error *err)
{
    for (size_t i = 0; i < feed->key.count; i++) {
        const nl_prop *part = &feed->key.items[i];
        if (nl_props_find(&feed->key, part->name) != part)
            return nl_yaml_fail(feed->entry->node, err, "'key' has '%s' twice", part->name);
        NL_TRY(check_name(feed, part, NULL, err));
    }
    nl_props kept = {feed->props.items, 0};
    for (size_t i = 0; i < feed->props.count; i++) {
        nl_prop prop = feed->props.items[i];
        const nl_prop *namesake = nl_props_find(&feed->key, prop.name);
        if (!namesake) namesake = nl_props_find(&kept, prop.name);
        NL_TRY(check_name(feed, &prop, namesake, err));
        if (prop.field->kind == NL_DATE) prop.form = NL_FORM_DATE;
        innermost(prop.field, &prop.depth);
        if (!namesake) kept.items[kept.count++] = prop;
    }
    feed->props = kept;
    return NILAS_OK;
}

/* What a column must be for this form, or NULL if it is. */
static const char *form_needs(const nl_prop *prop, nl_form form)
{
    nl_kind kind = prop->field->kind;
    switch (form) {
    case NL_FORM_TEXT: return NULL;
    case NL_FORM_VECTOR:
        return prop->depth == 1 && is_number(prop->field->children[0]) ? NULL : "a list of numbers";
    case NL_FORM_POINT:
        return prop->longitude && is_number(prop->field) && is_number(prop->longitude->field)
                   ? NULL
                   : "two columns of numbers, as in properties: {NAME: [LATITUDE, LONGITUDE]}";
    default:
        return kind == NL_DATE || (kind >= NL_TIMESTAMP && kind <= NL_TIMESTAMPTZ_NS)
                   ? NULL
                   : "a date or a timestamp";
    }
}

static nilas_status need_prop(const nl_feed *feed, const nl_yaml *node, const char *where, const char *name,
                              nl_prop **out, nilas_error *err)
{
    if ((*out = nl_props_find(&feed->key, name)) || (*out = nl_props_find(&feed->props, name)))
        return NILAS_OK;
    return nl_yaml_fail(node, err, "'%s' names '%s', which is no property of this entry", where, name);
}

static nilas_status choose_type(nl_feed *feed, const nl_yaml *node, nilas_error *err)
{
    static const char *const choices[] = {"string",  "vector",   "datetime", "point",
                                          "epoch-s", "epoch-ms", "epoch-us", NULL};
    static const nl_form forms[] = {NL_FORM_TEXT,    NL_FORM_VECTOR,   NL_FORM_DATETIME, NL_FORM_POINT,
                                    NL_FORM_EPOCH_S, NL_FORM_EPOCH_MS, NL_FORM_EPOCH_US};
    int choice = 0;
    nl_prop *prop = NULL;
    NL_TRY(nl_yaml_choice(feed->entry->types, node->key, choices, &choice, err));
    NL_TRY(need_prop(feed, node, "types", node->key, &prop, err));
    const char *needs = form_needs(prop, forms[choice]);
    const nl_prop *culprit =
        forms[choice] == NL_FORM_POINT && prop->longitude && is_number(prop->field) ? prop->longitude : prop;
    if (needs)
        return nl_yaml_fail(node, err, "%s %s needs %s, and the column '%s' is not one",
                            *choices[choice] == 'e' ? "an" : "a", choices[choice], needs,
                            culprit->field->name);
    if (choice && nl_props_find(&feed->key, node->key))
        return nl_yaml_fail(node, err,
                            "'%s' is part of the key, which is an integer or a string; store the column "
                            "again under another name, with properties: {NAME: %s}",
                            node->key, prop->field->name);
    prop->form = forms[choice];
    prop->depth = prop->form == NL_FORM_VECTOR;
    return NILAS_OK;
}

/* Each property gets an index of its own, and a unique constraint needs those too. */
static nilas_status bind_index(nl_job *job, nl_feed *feed, const nl_mapping_index *wish, nilas_error *err)
{
    bool is_unique = wish->kind == NL_INDEX_UNIQUE;
    nl_graph_index index = {is_unique ? NL_INDEX_RANGE : wish->kind, feed->entry->is_edge,
                            .dimension = wish->dimension, .similarity = wish->similarity};
    const char *all = "";
    for (size_t i = 0; i < wish->properties.count; i++) {
        const nl_yaml *node = wish->properties.columns[i];
        nl_prop *prop = NULL;
        NL_TRY(need_prop(feed, node, "indexes", node->text, &prop, err));
        if ((wish->kind == NL_INDEX_VECTOR) != (prop->form == NL_FORM_VECTOR))
            return nl_yaml_fail(node, err,
                                "{vector: %s} in 'indexes' and {%s: vector} in 'types' go together",
                                prop->name, prop->name);
        bool is_text = prop->form == NL_FORM_TEXT || prop->field->kind == NL_STRING;
        bool is_scalar = prop->form >= NL_FORM_EPOCH_S || (prop->form == NL_FORM_PLAIN && !prop->depth);
        if (!is_text && (wish->kind == NL_INDEX_FULLTEXT || (is_unique && !is_scalar)))
            return nl_yaml_fail(node, err, "'%s' needs text%s, which '%s' is not",
                                nl_index_kind_name(wish->kind), is_unique ? " or numbers" : "", prop->name);
        prop->dimension = wish->dimension;
        index.properties = prop->name;
        NL_TRY_ALLOC((all = nl_arena_printf(&job->arena, "%s%s%s", all, i ? "`" : "", prop->name)) &&
                     NL_VEC_PUSH(&feed->indexes, index));
    }
    index.kind = NL_INDEX_UNIQUE;
    index.properties = all;
    NL_TRY_ALLOC(!is_unique || NL_VEC_PUSH(&feed->indexes, index));
    return NILAS_OK;
}

static nilas_status bind_properties(nl_job *job, nl_feed *feed, nilas_error *err)
{
    const nl_mapping_entry *entry = feed->entry;
    NL_TRY(entry->properties.given ? use_columns(job, feed, &entry->properties, false, &feed->props, err)
                                   : use_every_column(job, feed, err));
    name_key(feed);
    NL_TRY(adopt_key(job, feed, err));
    NL_TRY(drop_repeats(feed, err));
    for (size_t i = 0; entry->types && i < entry->types->count; i++)
        NL_TRY(choose_type(feed, entry->types->items[i], err));
    for (size_t i = 0; i < feed->props.count; i++) {
        char type[NL_TYPE_TEXT_SIZE];
        const nl_prop *prop = &feed->props.items[i];
        if (prop->longitude && prop->form != NL_FORM_POINT)
            return nl_yaml_fail(entry->node, err, "'%s' has two columns, so it needs types: {%s: point}",
                                prop->name, prop->name);
        const char *fault = prop->form == NL_FORM_TEXT ? NULL : nl_prop_type_fault(prop->field);
        if (fault)
            return nl_yaml_fail(
                entry->node, err,
                "the column '%s' of %s is a %s, and %s; leave it out of 'properties', or store "
                "it as JSON with types: {%s: string}",
                prop->field->name, feed->table, nl_type_text(prop->field, type), fault, prop->name);
    }
    for (size_t i = 0; i < entry->index_count; i++) NL_TRY(bind_index(job, feed, &entry->indexes[i], err));
    return NILAS_OK;
}

nilas_status nl_feed_bind(nl_job *job, nl_feed *feed, nilas_error *err)
{
    const nl_mapping_entry *entry = feed->entry;
    NL_TRY_ALLOC((feed->columns = nl_field_new("", NL_STRUCT)) &&
                 nl_scan_add_meta(feed->columns, NL_META_TASK) &&
                 nl_scan_add_meta(feed->columns, NL_META_POSITION));
    NL_TRY(entry->label ? nl_label_intern(job, entry->is_edge, nl_view_str(entry->label), &feed->label, err)
                        : use_column(job, feed, entry->label_column, true, &feed->label_column, err));
    NL_TRY(use_columns(job, feed, &entry->key, true, &feed->key, err));
    for (size_t side = 0; entry->is_edge && side < 2; side++)
        NL_TRY(use_columns(job, feed, &entry->ends[side].columns, true, &feed->ends[side].key, err));
    feed->key_column_count = feed->columns->child_count;
    NL_TRY(bind_properties(job, feed, err));
    NL_TRY(use_columns(job, feed, &entry->order_by, true, &feed->order, err));
    for (size_t i = 0; i < feed->order.count; i++)
        if (feed->order.items[i].member_count)
            return nl_yaml_fail(entry->order_by.columns[i], err, "'order_by' takes no member of a struct");
    for (size_t i = 0; i < entry->extra_count; i++) {
        nl_label *extra = NULL;
        NL_TRY(nl_label_intern(job, false, nl_view_str(entry->extra_labels[i]), &extra, err));
        extra->is_extra = true;
    }
    for (size_t side = 0; entry->is_edge && side < 2; side++) NL_TRY(nl_end_bind(job, feed, side, err));
    if (!entry->where) return NILAS_OK;
    nilas_status status = nl_expr_parse(entry->where->text, feed->schema, &feed->where, err);
    if (status != NILAS_OK) nl_yaml_blame(entry->where, err);
    return status;
}
