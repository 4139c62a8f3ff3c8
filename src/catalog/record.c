#include "catalog/record.h"

#include "io/path.h"

const char *nl_entry_kind_name(nl_entry_kind kind)
{
    if (kind == NL_ENTRY_NAMESPACE) return "namespace";
    return kind == NL_ENTRY_VIEW ? "view" : "table";
}

static const char *load_path(const nl_catalog *catalog, const char *stored, nl_arena *arena)
{
    if (strncmp(stored, NL_TABLES_FOLDER "/", sizeof NL_TABLES_FOLDER) != 0)
        return nl_arena_str(arena, stored);
    return nl_arena_printf(arena, "%s/%s", catalog->storage, stored);
}

static const char *stored_path(const nl_catalog *catalog, const char *location)
{
    return location && nl_catalog_owns(catalog, location) ? nl_path_below(catalog->storage, location)
                                                          : location;
}

nilas_status nl_record_decode(const nl_catalog *catalog, nl_view key, nl_view record, nl_arena *arena,
                              nl_entry *out, nilas_error *err)
{
    nl_cursor bytes = nl_cursor_of(record);
    nl_entry entry = {.kind = (nl_entry_kind)nl_cursor_u8(&bytes), .name = nl_key_text(key, arena)};
    entry.leaf = nl_arena_str(arena, nl_key_leaf(key));
    entry.uuid = nl_arena_str(arena, nl_cursor_text(&bytes));
    entry.metadata_location = load_path(catalog, nl_cursor_text(&bytes), arena);
    entry.folder = load_path(catalog, nl_cursor_text(&bytes), arena);
    const char *properties = nl_cursor_text(&bytes);
    entry.properties = *properties ? nl_arena_str(arena, properties) : "{}";
    NL_TRY_ALLOC(!arena->failed);
    bool known =
        entry.kind == NL_ENTRY_NAMESPACE || entry.kind == NL_ENTRY_TABLE || entry.kind == NL_ENTRY_VIEW;
    if (record.data && (bytes.failed || !known)) {
        nl_db_error_damaged(catalog->db, err, "the entry of %.200s is malformed", entry.name);
        return NILAS_CORRUPT;
    }
    *out = entry;
    return NILAS_OK;
}

nilas_status nl_record_encode(const nl_catalog *catalog, const nl_entry *entry, nl_arena *arena, nl_view *out,
                              nilas_error *err)
{
    nl_buf bytes = {0};
    nl_buf_put_u8(&bytes, (uint8_t)entry->kind);
    nl_buf_put_text(&bytes, entry->uuid);
    nl_buf_put_text(&bytes, stored_path(catalog, entry->metadata_location));
    nl_buf_put_text(&bytes, stored_path(catalog, entry->folder));
    nl_buf_put_text(&bytes,
                    entry->properties && strcmp(entry->properties, "{}") != 0 ? entry->properties : "");
    nl_view record = bytes.failed ? (nl_view){0} : nl_view_keep(nl_buf_view(&bytes), arena);
    nl_buf_free(&bytes);
    NL_TRY_ALLOC(record.data);
    *out = record;
    return NILAS_OK;
}

const char *nl_record_uuid(nl_view record)
{
    nl_cursor bytes = nl_cursor_of(record);
    (void)nl_cursor_u8(&bytes);
    return nl_cursor_text(&bytes);
}

nl_view nl_view_keep(nl_view bytes, nl_arena *arena)
{
    const char *copy = bytes.data ? nl_arena_copy(arena, bytes.data, bytes.len) : NULL;
    return nl_view_of(copy, copy ? bytes.len : 0);
}

typedef struct change_list {
    nl_arena *arena;
    nl_differences *changes;
} change_list;

static nilas_status collect_change(void *arg, nl_view key, nl_view from, nl_view to, nilas_error *err)
{
    change_list *list = arg;
    nl_difference change = {nl_view_keep(key, list->arena), nl_view_keep(from, list->arena),
                            nl_view_keep(to, list->arena)};
    NL_TRY_ALLOC(!list->arena->failed && NL_VEC_PUSH(list->changes, change));
    return NILAS_OK;
}

nilas_status nl_differences_between(nl_db_txn *txn, const nl_id *from, const nl_id *to, nl_arena *arena,
                                    nl_differences *out, nilas_error *err)
{
    return nl_tree_diff(txn, from, to, collect_change, &(change_list){arena, out}, err);
}

nilas_status nl_differences_find_renames(const nl_differences *changes, nl_arena *arena, size_t **out,
                                         nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_map arrivals = {0}; /* By UUID, the index of a change and 1; or 0 once it is claimed. */
    size_t *renames = NL_ARENA_NEW(arena, size_t, changes->len);
    NL_TRY_ALLOC(renames);
    for (size_t i = 0; i < changes->len; i++) {
        const char *uuid = nl_record_uuid(changes->items[i].to);
        if (!*uuid || strcmp(uuid, nl_record_uuid(changes->items[i].from)) == 0) continue;
        nl_map_entry *entry = nl_map_put(&arrivals, nl_view_str(uuid), NULL);
        NL_CHECK_ALLOC(entry);
        entry->number = (int64_t)i + 1;
    }
    for (size_t i = 0; i < changes->len; i++) {
        const char *uuid = nl_record_uuid(changes->items[i].from);
        bool leaves = strcmp(uuid, nl_record_uuid(changes->items[i].to)) != 0;
        nl_map_entry *entry = leaves ? nl_map_find(&arrivals, nl_view_str(uuid)) : NULL;
        renames[i] = entry ? (size_t)entry->number - 1 : SIZE_MAX;
        if (entry) entry->number = 0;
    }
    *out = renames;
cleanup:
    nl_map_free(&arrivals);
    return status;
}
