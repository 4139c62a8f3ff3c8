/* Finding the versions of an erasure's table, and recording their replacements. */
#include "base/clock.h"
#include "base/json.h"
#include "base/str.h"
#include "catalog/journal/journal.h"
#include "catalog/postgres/store.h"
#include "catalog/store/refs.h"
#include "catalog/store/tree.h"
#include "catalog/txn/txn_internal.h"
#include "catalog/upkeep/erasure_state.h"
#include "iceberg/spec/write_properties.h"
#include "io/path.h"

/* Then a table's UUID. */
#define ERASED_KEY "erased "

typedef struct tree_scan {
    nl_erasure *erasure;
    nl_db_txn *txn;
    nl_map *holders; /* For the trees of refs: by UUID, 1 if one has it under the erasure's name. */
} tree_scan;

static nilas_status note_entry(tree_scan *scan, const nl_entry *entry, nl_arena *arena, nilas_error *err)
{
    nl_erasure *erasure = scan->erasure;
    nl_whereabouts place;
    bool is_named = entry->kind == NL_ENTRY_TABLE && strcmp(entry->name, erasure->name) == 0;
    NL_TRY_ALLOC(nl_map_put(is_named ? &erasure->named : &erasure->others, nl_view_str(entry->uuid), NULL));
    NL_TRY_ALLOC(nl_map_put(&erasure->homes, nl_view_str(entry->folder), NULL));
    if (entry->kind != NL_ENTRY_TABLE) return NILAS_OK;
    NL_TRY(nl_whereabouts_get(scan->txn, erasure->catalog, entry->metadata_location, arena, &place, err));
    nl_map_entry *known = nl_map_put(&erasure->versions, nl_view_str(place.file), NULL);
    NL_TRY_ALLOC(known);
    if (!known->pointer) {
        NL_TRY_ALLOC(known->pointer = NL_ARENA_NEW(&erasure->arena, nl_held_version, 1));
        place.file = (const char *)known->key.data;
        place.pack = nl_arena_str(&erasure->arena, place.pack);
        *(nl_held_version *)known->pointer = (nl_held_version){
            place, nl_arena_str(&erasure->arena, entry->uuid), nl_arena_str(&erasure->arena, entry->folder)};
    }
    nl_map_entry *alias = nl_map_put(&erasure->aliases, nl_view_str(entry->metadata_location), NULL);
    NL_TRY_ALLOC(alias && !erasure->arena.failed);
    alias->pointer = known->pointer;
    return NILAS_OK;
}

static nilas_status note_head(tree_scan *scan, const nl_entry *entry, nilas_error *err)
{
    nl_erasure *erasure = scan->erasure;
    if (entry->kind != NL_ENTRY_TABLE || !nl_map_find(&erasure->named, nl_view_str(entry->uuid)))
        return NILAS_OK;
    const nl_map_entry *alias = nl_map_find(&erasure->aliases, nl_view_str(entry->metadata_location));
    const nl_held_version *version = alias ? alias->pointer : NULL;
    nl_map_entry *holder = nl_map_put(scan->holders, nl_view_str(entry->uuid), NULL);
    NL_TRY_ALLOC(holder && (!version || nl_map_put(&erasure->heads, nl_view_str(version->place.file), NULL)));
    holder->number |= strcmp(entry->name, erasure->name) == 0;
    nl_map_entry *name = nl_map_put(&erasure->renamed, nl_view_str(entry->name), NULL);
    NL_TRY_ALLOC(name);
    name->pointer = (void *)nl_map_find(&erasure->named, nl_view_str(entry->uuid))->key.data;
    return NILAS_OK;
}

static nilas_status visit_record(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)stop;
    tree_scan *scan = arg;
    nl_arena arena = {0};
    nl_entry entry;
    nilas_status status = nl_record_decode(scan->erasure->catalog, key, value, &arena, &entry, err);
    if (status == NILAS_OK && entry.kind != NL_ENTRY_NAMESPACE)
        status = scan->holders ? note_head(scan, &entry, err) : note_entry(scan, &entry, &arena, err);
    nl_arena_free(&arena);
    return status;
}

static nilas_status visit_commit(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)value, (void)stop;
    tree_scan *scan = arg;
    nl_cursor bytes = nl_cursor_of(key);
    nl_id id = nl_cursor_id(&bytes);
    nl_revision version;
    NL_TRY(nl_ctx_check(scan->erasure->ctx, err));
    nilas_status status = nl_commit_version(scan->txn, &id, &version, err);
    if (status != NILAS_OK) return status == NILAS_NOT_FOUND ? NILAS_OK : status;
    return nl_tree_mark(scan->txn, &version.root, &scan->erasure->nodes, visit_record, scan, err);
}

static nilas_status find_heads(nl_erasure *erasure, nl_db_txn *txn, nl_map *holders, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_arena arena = {0};
    nl_refs refs = {0};
    nl_map nodes = {0};
    nl_ref main;
    nl_map_free(&erasure->heads);
    NL_CHECK(nl_ref_get(txn, NL_MAIN_BRANCH, &main, err));
    NL_CHECK_ALLOC(NL_VEC_PUSH(&refs, main));
    NL_CHECK(nl_ref_get_all(txn, &arena, &refs, err));
    for (size_t i = 0; i < refs.len; i++) {
        nl_revision head;
        NL_CHECK(nl_commit_version(txn, &refs.items[i].commit, &head, err));
        NL_CHECK(
            nl_tree_mark(txn, &head.root, &nodes, visit_record, &(tree_scan){erasure, txn, holders}, err));
    }
cleanup:
    nl_map_free(&nodes);
    free(refs.items);
    nl_arena_free(&arena);
    return status;
}

static bool is_erased(const nl_erasure *erasure, const char *uuid)
{
    const nl_map_entry *named = nl_map_find(&erasure->named, nl_view_str(uuid));
    return named && named->number;
}

static int compare_versions(const void *a, const void *b)
{
    return nl_whereabouts_compare(*(const nl_held_version *const *)a, *(const nl_held_version *const *)b);
}

static nilas_status take_versions(nl_erasure *erasure, nilas_error *err)
{
    for (size_t i = 0; i < erasure->versions.len; i++) {
        nl_held_version *version = erasure->versions.entries[i].pointer;
        if (version->taken || !is_erased(erasure, version->uuid)) continue;
        version->taken = true;
        NL_TRY_ALLOC(NL_VEC_PUSH(&erasure->pending, version) &&
                     nl_map_put(&erasure->folders, nl_view_str(version->folder), NULL));
    }
    if (erasure->pending.len)
        qsort((void *)erasure->pending.items, erasure->pending.len, sizeof(nl_held_version *),
              compare_versions);
    return NILAS_OK;
}

static nilas_status survey(nl_erasure *erasure, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_db_txn txn = {0};
    nl_map holders = {0};
    NL_CHECK(nl_db_read(erasure->catalog->db, &txn, err));
    NL_CHECK(nl_db_scan(&txn, NL_DB_COMMITS, (nl_view){0}, visit_commit, &(tree_scan){erasure, &txn}, err));
    NL_CHECK(find_heads(erasure, &txn, &holders, err));
    for (size_t i = 0; i < erasure->named.len; i++) {
        const nl_map_entry *holder = nl_map_find(&holders, erasure->named.entries[i].key);
        erasure->named.entries[i].number |= !holder || holder->number;
    }
    status = take_versions(erasure, err);
cleanup:
    nl_db_end(&txn);
    nl_map_free(&holders);
    return status;
}

static nilas_status start(nl_erasure *erasure, const char *table, nilas_error *err)
{
    nl_key key;
    nl_revision main;
    nl_entry entry;
    NL_TRY(nl_key_parse(table, &key, err));
    erasure->name = nl_key_text(nl_key_view(&key), &erasure->arena);
    NL_TRY_ALLOC(erasure->writes && !erasure->arena.failed);
    NL_TRY(nl_journal_check_owner(erasure->ctx, erasure->catalog, NULL, err));
    NL_TRY(nl_locks_take_job(erasure->ctx, erasure->catalog, NL_LOCK_GC, &erasure->job, err));
    NL_TRY(nl_locks_share(erasure->ctx, erasure->catalog, &erasure->warehouse, err));
    NL_TRY(survey(erasure, err));
    if (erasure->pending.len) return NILAS_OK;
    /* This fails, with a suggestion. */
    NL_TRY(nl_catalog_resolve(erasure->catalog, NULL, &main, err));
    NL_TRY(nl_catalog_lookup(erasure->catalog, &main, table, NL_ENTRY_TABLE, &erasure->arena, &entry, err));
    return nl_fail(err, NILAS_CONFLICT, "%s was created meanwhile; try again", erasure->name);
}

nilas_status nl_erasure_begin(nl_ctx *ctx, nl_catalog *catalog, const char *table, nl_erasure **out,
                              nilas_error *err)
{
    nl_erasure *erasure = malloc(sizeof *erasure);
    NL_TRY_ALLOC(erasure);
    *erasure =
        (nl_erasure){ctx, catalog, .writes = nl_writes_new(ctx), .rest = {.ctx = ctx, .catalog = catalog}};
    erasure->packer.writes = erasure->writes;
    nilas_status status = start(erasure, table, err);
    if (status == NILAS_OK)
        *out = erasure;
    else
        nl_erasure_free(erasure);
    return status;
}

void nl_erasure_free(nl_erasure *erasure)
{
    if (!erasure) return;
    nl_packer_free(&erasure->packer);
    nl_writes_free(erasure->writes);
    nl_locks_release(&erasure->warehouse);
    nl_locks_release(&erasure->job);
    nl_map *maps[] = {&erasure->nodes,  &erasure->versions, &erasure->aliases, &erasure->named,
                      &erasure->others, &erasure->renamed,  &erasure->folders, &erasure->heads,
                      &erasure->needed, &erasure->homes};
    for (size_t i = 0; i < NL_COUNT(maps); i++) nl_map_free(maps[i]);
    free((void *)erasure->pending.items);
    free((void *)erasure->unchanged.items);
    nl_version_reader_free(&erasure->reader);
    nl_survey_free(&erasure->rest);
    nl_arena_free(&erasure->arena);
    free(erasure);
}

nl_writes *nl_erasure_writes(nl_erasure *erasure)
{
    return erasure->writes;
}

/* The table's properties may put its files in other folders. */
static bool add_folder_take(nl_erasure *erasure, const nl_held_version *version, char *folder)
{
    bool ok = folder && (nl_path_below(version->folder, folder) ||
                         nl_map_put(&erasure->folders, nl_view_str(folder), NULL));
    free(folder);
    return ok;
}

/* Leaves both NULL for a version that is gone. `out_stored` may be NULL. */
static nilas_status load(nl_erasure *erasure, nl_held_version *version, nl_metadata **out_stored,
                         nl_metadata **out, nilas_error *err)
{
    nl_metadata *stored = NULL;
    NL_TRY(nl_ctx_check(erasure->ctx, err));
    if (version->gone) return NILAS_OK;
    nilas_status status =
        nl_version_read(erasure->ctx, erasure->catalog, &erasure->reader, &version->place, &stored, err);
    version->gone = status == NILAS_NOT_FOUND && !nl_catalog_owns(erasure->catalog, version->place.file);
    if (status != NILAS_OK) return version->gone ? NILAS_OK : status;
    bool at_home = strcmp(stored->folder, version->folder) == 0;
    if (at_home && !(add_folder_take(erasure, version, nl_data_folder(stored, stored->folder)) &&
                     add_folder_take(erasure, version, nl_manifest_folder(stored))))
        status = nl_no_memory(err);
    else
        status = nl_slot_relocate(&(nl_slot){.entry.folder = version->folder}, stored, out, err);
    if (out_stored)
        *out_stored = stored;
    else
        nl_metadata_release(stored);
    return status;
}

static nilas_status visit_version(nl_erasure *erasure, nl_held_version *version, nl_erasure_version_fn visit,
                                  void *arg, nilas_error *err)
{
    nl_metadata *table = NULL;
    NL_TRY(load(erasure, version, NULL, &table, err));
    nilas_status status = table ? visit(arg, table, err) : NILAS_OK;
    nl_metadata_release(table);
    return status;
}

nilas_status nl_erasure_each_head(nl_erasure *erasure, nl_erasure_version_fn visit, void *arg,
                                  nilas_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < erasure->heads.len; i++) {
        nl_held_version *version = nl_map_find(&erasure->versions, erasure->heads.entries[i].key)->pointer;
        if (version->taken) NL_TRY(visit_version(erasure, version, visit, arg, err));
        count += version->taken && !version->gone;
    }
    return count || !erasure->pending.len
               ? NILAS_OK
               : visit_version(erasure, erasure->pending.items[erasure->pending.len - 1], visit, arg, err);
}

nilas_status nl_erasure_each_version(nl_erasure *erasure, nl_erasure_version_fn visit, void *arg,
                                     nilas_error *err)
{
    for (size_t i = 0; i < erasure->pending.len; i++) {
        nl_ctx_progress(erasure->ctx, "reading metadata", "files", i, erasure->pending.len);
        NL_TRY(visit_version(erasure, erasure->pending.items[i], visit, arg, err));
    }
    return NILAS_OK;
}

/* A version that no ref is at goes straight into a pack, so that a long history takes no more room than it
 * had. */
static nilas_status keep(nl_erasure *erasure, nl_held_version *version, const nl_metadata *table, bool is_new,
                         nilas_error *err)
{
    if (is_new) {
        NL_TRY_ALLOC(version->replacement = nl_arena_str(&erasure->arena, table->file));
        erasure->result.versions++;
    }
    if (is_new && nl_map_find(&erasure->heads, nl_view_str(version->place.file))) {
        NL_TRY(nl_metadata_save(table, erasure->writes, err));
    } else if (is_new) {
        NL_TRY(nl_packer_add(&erasure->packer, table, err));
    } else if (version->place.pack) {
        NL_TRY_ALLOC(NL_VEC_PUSH(&erasure->unchanged, version));
    }
    bool has_file = is_new ? nl_map_find(&erasure->heads, nl_view_str(version->place.file)) != NULL
                           : !version->place.pack;
    if (has_file) NL_TRY_ALLOC(nl_map_put(&erasure->needed, nl_view_str(table->file), NULL));
    return nl_survey_reach_contents(&erasure->rest, table, &erasure->needed, err);
}

static nilas_status replace_one(nl_erasure *erasure, nl_held_version *version, nl_erasure_replace_fn replace,
                                void *arg, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_metadata *stored = NULL;
    nl_metadata *old = NULL;
    nl_metadata *new = NULL;
    NL_CHECK(load(erasure, version, &stored, &old, err));
    if (!old) goto cleanup;
    NL_CHECK(replace(arg, old, &new, err));
    status = keep(erasure, version, new == old ? stored : new, new != old, err);
cleanup:
    nl_metadata_release(new);
    nl_metadata_release(old);
    nl_metadata_release(stored);
    return status;
}

nilas_status nl_erasure_replace(nl_erasure *erasure, nl_erasure_replace_fn replace, void *arg,
                                nilas_error *err)
{
    for (size_t i = 0; i < erasure->pending.len; i++) {
        nl_ctx_progress(erasure->ctx, "rewriting", "files", i, erasure->pending.len);
        NL_TRY(replace_one(erasure, erasure->pending.items[i], replace, arg, err));
    }
    erasure->pending.len = 0;
    return NILAS_OK;
}

/* Their packs may hold replaced versions too. */
static nilas_status repack_unchanged(nl_erasure *erasure, nilas_error *err)
{
    NL_TRY(nl_packer_flush(&erasure->packer, err));
    for (size_t i = 0; erasure->result.versions && i < erasure->unchanged.len; i++) {
        nl_metadata *table = NULL;
        NL_TRY(nl_version_read(erasure->ctx, erasure->catalog, &erasure->reader,
                               &erasure->unchanged.items[i]->place, &table, err));
        nilas_status status = nl_packer_add(&erasure->packer, table, err);
        nl_metadata_release(table);
        NL_TRY(status);
    }
    if (erasure->result.versions) erasure->unchanged.len = 0;
    return nl_packer_flush(&erasure->packer, err);
}

nilas_status nl_erasure_lock_out(nl_erasure *erasure, nilas_error *err)
{
    nl_pg *shared = nl_db_shared(erasure->catalog->db);
    if (shared) NL_TRY(nl_pg_may_scrub(shared, err));
    NL_TRY(repack_unchanged(erasure, err));
    NL_TRY(nl_writes_sync(erasure->writes, err));
    NL_TRY(nl_erasure_survey_rest(erasure, err));
    nl_locks_release(&erasure->warehouse);
    NL_TRY(nl_locks_take_alone(erasure->ctx, erasure->catalog, &erasure->warehouse, err));
    return survey(erasure, err);
}

static nl_view erased_key(const char *uuid, nl_arena *arena)
{
    const char *key = nl_arena_printf(arena, ERASED_KEY "%.100s", uuid);
    return nl_view_str(key ? key : ERASED_KEY);
}

static nilas_status record(nl_erasure *erasure, nl_db_txn *txn, nilas_error *err)
{
    int64_t now_ms = nl_db_now_ms(txn->db);
    NL_TRY(nl_whereabouts_set_packed(txn, erasure->catalog, erasure->packer.places.items,
                                     erasure->packer.places.len, err));
    for (size_t i = 0; i < erasure->aliases.len; i++) {
        const nl_held_version *version = erasure->aliases.entries[i].pointer;
        if (version->replacement)
            NL_TRY(nl_whereabouts_set_replaced(txn, erasure->catalog, nl_survey_text(&erasure->aliases, i),
                                               version->replacement, err));
    }
    for (size_t i = 0; i < erasure->named.len; i++)
        if (erasure->named.entries[i].number)
            NL_TRY(nl_db_put(txn, NL_DB_SETTINGS,
                             erased_key(nl_survey_text(&erasure->named, i), &erasure->arena),
                             nl_view_of(&now_ms, sizeof now_ms), err));
    NL_TRY_ALLOC(!erasure->arena.failed);
    return NILAS_OK;
}

nilas_status nl_erasure_commit(nl_erasure *erasure, nl_redact_fn redact, void *arg, bool dry_run,
                               nl_erasure_result *out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_db_txn txn = {0};
    if (dry_run) {
        NL_CHECK(nl_db_read(erasure->catalog->db, &txn, err));
        status = nl_erasure_redact(erasure, &txn, redact, arg, true, err);
        goto cleanup;
    }
    NL_CHECK(repack_unchanged(erasure, err));
    NL_CHECK(nl_erasure_survey_rest(erasure, err));
    NL_CHECK(nl_writes_sync(erasure->writes, err));
    NL_CHECK(nl_catalog_write(erasure->ctx, erasure->catalog, &txn, err));
    NL_CHECK(nl_locks_check(&erasure->job, &txn, err));
    NL_CHECK(nl_locks_check(&erasure->warehouse, &txn, err));
    NL_CHECK(record(erasure, &txn, err));
    NL_CHECK(nl_erasure_redact(erasure, &txn, redact, arg, false, err));
    nl_writes_keep(erasure->writes, true);
    NL_CHECK(nl_db_commit(&txn, err));
    status = nl_erasure_sweep(erasure, err);
    if (status != NILAS_OK)
        nl_error_prefix(
            err, "the rows are out of the table, but not yet off the disk; run the same erasure again");
cleanup:
    nl_db_end(&txn);
    *out = erasure->result;
    return status;
}

nilas_status nl_erasure_was_recent(nl_catalog *catalog, const char *uuid, int64_t age_ms, bool *out,
                                   nilas_error *err)
{
    nl_db_txn txn;
    nl_arena arena = {0};
    nl_view value = {0};
    NL_TRY(nl_db_reread(catalog->db, &txn, err));
    nilas_status status = nl_db_get(&txn, NL_DB_SETTINGS, erased_key(uuid, &arena), &value, err);
    nl_cursor bytes = nl_cursor_of(value);
    *out = (int64_t)nl_cursor_u64(&bytes) > nl_catalog_now_ms(catalog) - age_ms;
    nl_db_end(&txn);
    if (status == NILAS_OK && arena.failed) status = nl_no_memory(err);
    nl_arena_free(&arena);
    return status;
}

static nilas_status add_time(void *sum, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)key, (void)stop, (void)err;
    nl_cursor bytes = nl_cursor_of(value);
    *(uint64_t *)sum += nl_cursor_u64(&bytes);
    return NILAS_OK;
}

nilas_status nl_erasure_stamp(nl_catalog *catalog, int64_t *out, nilas_error *err)
{
    nl_db_txn txn;
    uint64_t sum = 0;
    NL_TRY(nl_db_read(catalog->db, &txn, err));
    nilas_status status = nl_db_scan(&txn, NL_DB_SETTINGS, nl_view_str(ERASED_KEY), add_time, &sum, err);
    nl_db_end(&txn);
    *out = (int64_t)(sum & INT64_MAX);
    return status;
}
