#include "iceberg/spec/retyped.h"

#include <stdio.h>

#include "iceberg/spec/own_properties.h"

static bool is_marked(const nl_metadata *table, const char *prefix, int32_t id)
{
    char key[32];
    (void)snprintf(key, sizeof key, "%s%d", prefix, id);
    return nl_metadata_property(table, key, NULL) != NULL;
}

bool nl_was_retyped(const nl_metadata *table, int32_t id)
{
    return is_marked(table, NL_RETYPED_PROPERTY, id);
}

bool nl_was_replaced(const nl_metadata *table, int32_t id)
{
    return is_marked(table, NL_REPLACED_PROPERTY, id);
}

/* In the earliest schema that has it. */
static const char *first_name(const nl_metadata *table, const nl_field *field)
{
    for (size_t i = 0; i < table->schema_count; i++) {
        const nl_field *found = nl_field_find_id(table->schemas[i].root, field->id);
        if (found) return found->name;
    }
    return field->name;
}

const nl_field *nl_retyped_heir(const nl_metadata *table, const nl_field *old, const nl_field *now)
{
    if (!nl_was_retyped(table, old->id) || nl_field_index_of_id(now, old->id) >= 0) return NULL;
    const nl_field *last = nl_metadata_field(table, old->id), *heir = NULL;
    for (size_t i = 0; i < now->child_count; i++) {
        const nl_field *member = now->children[i];
        if (member->id > old->id && nl_takes_fractions(old, member) && (!heir || member->id < heir->id) &&
            strcmp(first_name(table, member), last ? last->name : old->name) == 0)
            heir = member;
    }
    return heir;
}

bool nl_retyped_each(const nl_metadata *table, const nl_field *old, const nl_field *now, nl_heir_fn visit,
                     void *arg)
{
    for (size_t i = 0; old->kind == NL_STRUCT && i < old->child_count; i++) {
        const nl_field *member = old->children[i];
        const nl_field *heir = nl_retyped_heir(table, member, now);
        int same = nl_field_index_of_id(now, member->id);
        if (heir && !visit(arg, member, heir)) return false;
        if (same >= 0 && !nl_retyped_each(table, member, now->children[same], visit, arg)) return false;
    }
    return true;
}

static bool stop(void *arg, const nl_field *old, const nl_field *heir)
{
    (void)arg, (void)old, (void)heir;
    return false;
}

const nl_schema *nl_schema_before_retyping(const nl_metadata *table, const nl_snapshot *snapshot)
{
    const nl_schema *old = snapshot ? nl_metadata_schema_of(table, snapshot) : table->schema;
    return old != table->schema && !nl_retyped_each(table, old->root, table->schema->root, stop, NULL) ? old
                                                                                                       : NULL;
}
