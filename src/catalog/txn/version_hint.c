#include "catalog/txn/version_hint.h"

#include "base/map.h"
#include "base/pool.h"
#include "base/str.h"
#include "catalog/store/whereabouts.h"
#include "iceberg/spec/folder.h"
#include "io/path.h"
#include "io/remote.h"

#define MAX_ROUNDS 100

bool nl_hint_applies(const nl_entry *entry)
{
    return entry->kind == NL_ENTRY_TABLE && nl_path_below(entry->folder, entry->metadata_location);
}

void nl_hint_prepare(nl_ctx *ctx, const nl_catalog *catalog, nl_view key, nl_view record,
                     const nl_entry *next)
{
    if (nl_path_local(catalog->tables) || !nl_hint_applies(next)) return;
    nl_arena arena = {0};
    nl_entry entry;
    if (nl_record_decode(catalog, key, record, &arena, &entry, NULL) == NILAS_OK) {
        bool follows = nl_hint_applies(&entry) && strcmp(entry.folder, next->folder) == 0;
        nl_folder_prepare(ctx, next->metadata_location, follows ? entry.metadata_location : NULL);
    }
    nl_arena_free(&arena);
}

/* main may have gone back to a version that has since been packed or replaced. */
static nilas_status find_file(nl_ctx *ctx, nl_catalog *catalog, nl_entry *entry, nl_arena *arena,
                              nilas_error *err)
{
    nl_whereabouts place;
    NL_TRY(nl_whereabouts_find(catalog, entry->metadata_location, arena, &place, err));
    entry->metadata_location = place.file;
    return place.pack ? nl_catalog_unpack(ctx, catalog, place.file, err) : NILAS_OK;
}

typedef struct showing {
    nl_ctx *ctx;
    nl_catalog *catalog;
    nl_entry *after;
    nl_map left; /* By folder, the file that main had there; NULL once it has another. */
    const char **previous;
} showing;

static nilas_status show_one(void *arg, size_t index, nilas_error *err)
{
    const showing *work = arg;
    const char *file = work->after[index].metadata_location;
    nl_metadata *cached = NULL;
    if (!nl_hint_applies(&work->after[index])) return NILAS_OK;
    if (!nl_path_local(file)) NL_TRY(nl_catalog_load_metadata(work->ctx, work->catalog, file, &cached, err));
    nilas_status status =
        nl_folder_show(work->ctx, file, cached ? cached->text : (nl_view){0}, work->previous[index], err);
    nl_metadata_release(cached);
    return status;
}

/* It goes by folders, since a renamed table leaves one name and arrives at another. */
static nilas_status write_hints(nl_ctx *ctx, nl_catalog *catalog, const nl_differences *changes,
                                nl_arena *arena, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    showing work = {ctx, catalog, NL_ARENA_NEW(arena, nl_entry, changes->len),
                    .previous = NL_ARENA_NEW(arena, const char *, changes->len)};
    NL_CHECK_ALLOC(work.after && work.previous);
    for (size_t i = 0; i < changes->len; i++) {
        const nl_difference *change = &changes->items[i];
        nl_entry before;
        NL_CHECK(nl_record_decode(catalog, change->key, change->from, arena, &before, err));
        NL_CHECK(nl_record_decode(catalog, change->key, change->to, arena, &work.after[i], err));
        if (work.after[i].kind == NL_ENTRY_TABLE)
            NL_CHECK(find_file(ctx, catalog, &work.after[i], arena, err));
        if (!nl_hint_applies(&before)) continue;
        nl_map_entry *folder = nl_map_put(&work.left, nl_view_str(before.folder), NULL);
        NL_CHECK_ALLOC(folder);
        folder->pointer = (void *)before.metadata_location;
    }
    for (size_t i = 0; i < changes->len; i++) {
        nl_map_entry *folder = nl_hint_applies(&work.after[i])
                                   ? nl_map_find(&work.left, nl_view_str(work.after[i].folder))
                                   : NULL;
        work.previous[i] = folder ? folder->pointer : NULL;
        if (folder) folder->pointer = NULL;
    }
    for (size_t i = 0; i < work.left.len; i++)
        if (work.left.entries[i].pointer) NL_CHECK(nl_folder_hide(ctx, work.left.entries[i].pointer, err));
    nl_ctx waiting = {.threads = nl_path_local(catalog->tables) ? 1 : NL_REMOTE_REQUESTS};
    status = nl_parallel_for(&waiting, changes->len, show_one, &work, err);
cleanup:
    nl_map_free(&work.left);
    return status;
}

/* Leaves in `changes` those that main has since overtaken, each now leading to what main has. */
static nilas_status keep_overtaken(nl_db_txn *txn, const nl_id *written, nl_differences *changes,
                                   nl_arena *arena, nilas_error *err)
{
    nl_revision main;
    size_t kept = 0;
    NL_TRY(nl_resolve_version(NULL, txn, NL_MAIN_BRANCH, &main, err));
    for (size_t i = 0; i < changes->len && !(written && nl_id_equal(written, &main.root)); i++) {
        nl_difference change = changes->items[i];
        nl_view now;
        NL_TRY(nl_tree_get(txn, &main.root, change.key, &now, err));
        if (!nl_view_equal(now, change.to))
            changes->items[kept++] = (nl_difference){change.key, change.to, nl_view_keep(now, arena)};
    }
    changes->len = kept;
    NL_TRY_ALLOC(!arena->failed);
    return NILAS_OK;
}

/* Two writers' hints may land out of order, so each looks at main again after writing. */
static nilas_status settle(nl_ctx *ctx, nl_catalog *catalog, const nl_id *root, nl_differences *changes,
                           nl_arena *arena, nilas_error *err)
{
    for (int round = 0; changes->len && round < MAX_ROUNDS; round++) {
        nl_db_txn txn;
        NL_TRY(write_hints(ctx, catalog, changes, arena, err));
        NL_TRY(nl_db_read(catalog->db, &txn, err));
        nilas_status status = keep_overtaken(&txn, round ? NULL : root, changes, arena, err);
        nl_db_end(&txn);
        NL_TRY(status);
    }
    return NILAS_OK;
}

void nl_hints_follow(nl_ctx *ctx, nl_catalog *catalog, const nl_id *from, const nl_id *to,
                     nl_differences *known)
{
    nilas_status status = NILAS_OK;
    nilas_error error;
    nl_arena arena = {0};
    nl_differences changes = {0};
    nl_db_txn txn = {0};
    if (!known) {
        NL_CHECK(nl_db_reread(catalog->db, &txn, &error));
        NL_CHECK(nl_differences_between(&txn, from, to, &arena, &changes, &error));
        nl_db_end(&txn);
    }
    status = settle(ctx, catalog, to, known ? known : &changes, &arena, &error);
cleanup:
    nl_db_end(&txn);
    if (status != NILAS_OK)
        nl_ctx_message(
            ctx,
            "committed, but a version hint is out of date until the next " NL_COMMAND("gc", "gc()") ": %s",
            error.message);
    free(changes.items);
    nl_arena_free(&arena);
}

typedef struct hint_repair {
    nl_ctx *ctx;
    nl_catalog *catalog;
    nl_revision main;
    nl_arena arena;
    nl_differences tables; /* Each from nothing to what main has. */
} hint_repair;

static nilas_status note_table(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)stop;
    hint_repair *repair = arg;
    if (nl_record_kind(value) != NL_ENTRY_TABLE) return NILAS_OK;
    nl_difference table = {nl_view_keep(key, &repair->arena), .to = nl_view_keep(value, &repair->arena)};
    NL_TRY_ALLOC(!repair->arena.failed && NL_VEC_PUSH(&repair->tables, table));
    return NILAS_OK;
}

static nilas_status repair_one(void *arg, size_t index, nilas_error *err)
{
    const hint_repair *repair = arg;
    NL_TRY(nl_ctx_check(repair->ctx, err));
    nilas_error error;
    nl_arena arena = {0};
    nl_entry entry;
    nl_difference table = repair->tables.items[index];
    nilas_status status = nl_record_decode(repair->catalog, table.key, table.to, &arena, &entry, &error);
    if (status == NILAS_OK) status = find_file(repair->ctx, repair->catalog, &entry, &arena, &error);
    if (status == NILAS_OK && nl_hint_applies(&entry) &&
        !nl_folder_shows(repair->ctx, entry.metadata_location))
        status = settle(repair->ctx, repair->catalog, &repair->main.root, &(nl_differences){&table, 1, 1},
                        &arena, &error);
    if (status != NILAS_OK) nl_ctx_message(repair->ctx, "a version hint is out of date: %s", error.message);
    nl_arena_free(&arena);
    return NILAS_OK;
}

void nl_hints_repair(nl_ctx *ctx, nl_catalog *catalog)
{
    nilas_status status = NILAS_OK;
    nilas_error error;
    nl_db_txn txn = {0};
    hint_repair repair = {ctx, catalog};
    NL_CHECK(nl_db_read(catalog->db, &txn, &error));
    NL_CHECK(nl_resolve_version(NULL, &txn, NL_MAIN_BRANCH, &repair.main, &error));
    NL_CHECK(nl_tree_scan(&txn, &repair.main.root, (nl_view){0}, (nl_view){0}, note_table, &repair, &error));
    nl_db_end(&txn);
    status = nl_parallel_for(&(nl_ctx){.threads = NL_REMOTE_REQUESTS}, repair.tables.len, repair_one, &repair,
                             &error);
cleanup:
    nl_db_end(&txn);
    if (status != NILAS_OK) nl_ctx_message(ctx, "the version hints were not checked: %s", error.message);
    free(repair.tables.items);
    nl_arena_free(&repair.arena);
}
