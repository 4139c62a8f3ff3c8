#include "source/column_changes.h"

#include <stdio.h>
#include <string.h>

#include "iceberg/spec/own_properties.h"
#include "iceberg/spec/retyped.h"

/* A column with no value took a type, and a new id with it. */
static bool took_type(const nl_metadata *from, const nl_field *old, const nl_field *now)
{
    char key[sizeof NL_UNTYPED_PROPERTY + 11];
    (void)snprintf(key, sizeof key, NL_UNTYPED_PROPERTY "%d", old->id);
    return old->kind != now->kind && nl_metadata_property(from, key, NULL);
}

static bool once_had(const nl_metadata *table, int32_t id)
{
    for (size_t i = 0; i < table->schema_count; i++)
        if (nl_field_find_id(table->schemas[i].root, id)) return true;
    return false;
}

static bool members_continue(const nl_metadata *from, const nl_metadata *to, const nl_field *old,
                             const nl_field *now)
{
    for (size_t i = 0; i < old->child_count; i++)
        if (nl_retyped_heir(to, old->children[i], now)) return false;
    for (size_t i = 0; now->kind != NL_VARIANT && i < now->child_count; i++) {
        const nl_field *member = now->children[i];
        int by_id = nl_field_index_of_id(old, member->id);
        int by_name = nl_field_index(old, member->name);
        if (by_name >= 0 && by_name != by_id && !took_type(from, old->children[by_name], member))
            return false;
        if (by_id >= 0 ? !members_continue(from, to, old->children[by_id], member)
                       : member->initial_default || once_had(from, member->id))
            return false;
    }
    return true;
}

bool nl_columns_continue(const nl_metadata *from, const nl_metadata *to)
{
    if (!from || !to) return true;
    return strcmp(from->uuid, to->uuid) == 0 &&
           (!from->current || members_continue(from, to, from->schema->root, to->schema->root));
}

static void note_members(const nl_ctx *ctx, const char *table, const nl_field *old, const nl_field *now)
{
    for (size_t i = 0; old->kind != NL_VARIANT && i < old->child_count; i++) {
        const nl_field *member = old->children[i];
        int index = nl_field_index_of_id(now, member->id);
        if (index < 0 && nl_field_index(now, member->name) < 0)
            nl_ctx_message(ctx, "%s: column '%s' is gone; drop it from any copy", table, member->name);
        if (index < 0) continue;
        const nl_field *same = now->children[index];
        if (strcmp(member->name, same->name) != 0)
            nl_ctx_message(ctx, "%s: column '%s' is now '%s'; rename it in any copy", table, member->name,
                           same->name);
        note_members(ctx, table, member, same);
    }
}

void nl_columns_note_changes(const nl_ctx *ctx, const char *table, const nl_metadata *from,
                             const nl_metadata *to)
{
    if (from && to) note_members(ctx, table, from->schema->root, to->schema->root);
}

static bool note_heir(void *ctx, const nl_field *old, const nl_field *heir)
{
    char type[NL_TYPE_TEXT_SIZE];
    (void)old;
    nl_ctx_message(ctx, "column '%s' is now %s, and its earlier whole numbers are shown as that", heir->name,
                   nl_type_text(heir, type));
    return true;
}

void nl_columns_note_retyped(const nl_ctx *ctx, const nl_metadata *table, const nl_field *from,
                             const nl_field *now)
{
    nl_retyped_each(table, from, now, note_heir, (void *)ctx);
}
