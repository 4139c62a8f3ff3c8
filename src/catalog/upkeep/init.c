#include "catalog/upkeep/init.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/str.h"
#include "catalog/journal/journal.h"
#include "catalog/store/position.h"
#include "catalog/store/storage_owner.h"
#include "catalog/store/tree.h"
#include "io/local.h"
#include "io/path.h"

static nilas_status already_one(const char *folder, nilas_error *err)
{
    return nl_fail(err, NILAS_EXISTS, "%s is already a warehouse", folder);
}

static nilas_status place(const char *folder, const char *storage, nl_nursery *nursery, nilas_error *err)
{
    nl_arena *arena = &nursery->arena;
    NL_TRY(nl_postgres_refuse_lookalike(folder, err));
    if (!*folder || !nl_path_local(folder))
        return nl_fail(
            err, NILAS_INVALID,
            "'%.*s': a warehouse is a local folder or a postgresql:// URL; give any other URL to " NL_OPTION(
                "storage"),
            nl_location_shown(folder), folder);
    NL_TRY(nl_location_keep(folder, arena, &nursery->folder, err));
    nursery->address = nursery->folder;
    NL_TRY(nl_location_keep(storage ? storage : folder, arena, &nursery->storage, err));
    NL_TRY_ALLOC(nursery->state = nl_arena_printf(arena, "%s/" NL_STATE_FOLDER, nursery->folder));
    return NILAS_OK;
}

static nilas_status make_draft(nl_nursery *nursery, nilas_error *err)
{
    const char *draft =
        nl_arena_printf(&nursery->arena, "%s-%016llx", nursery->state, (unsigned long long)nl_random_u64());
    NL_TRY_ALLOC(draft);
    const char *path = nl_arena_printf(&nursery->arena, "%s/" NL_DB_FILE, draft);
    NL_TRY_ALLOC(path);
    nursery->made_folder = access(nursery->folder, F_OK) != 0;
    NL_TRY(nl_local_make_folders(nursery->folder, true, err));
    if (mkdir(draft, 0777) != 0) return nl_fail_errno(err, "%s", nursery->folder);
    nursery->draft = draft;
    return nl_db_open(path, true, &nursery->db, err);
}

static bool holds_catalog(nl_nursery *nursery, const char *state)
{
    const char *path = nl_arena_printf(&nursery->arena, "%s/" NL_DB_FILE, state);
    return !path || access(path, F_OK) == 0 || errno != ENOENT;
}

static nilas_status place_shared(const char *url, const char *storage, nl_nursery *nursery, nilas_error *err)
{
    if (!storage)
        return nl_fail(err, NILAS_INVALID,
                       "a catalog in PostgreSQL needs " NL_OPTION(
                           "storage") ": a bucket, or a folder that all its users have");
    NL_TRY(nl_location_keep(storage, &nursery->arena, &nursery->storage, err));
    NL_TRY(nl_db_open(url, true, &nursery->db, err));
    nursery->folder = nl_arena_str(&nursery->arena, nl_db_path(nursery->db));
    nursery->address = nl_arena_str(&nursery->arena, url);
    NL_TRY_ALLOC(!nursery->arena.failed);
    return NILAS_OK;
}

static bool is_taken(nl_nursery *nursery)
{
    return nursery->state && holds_catalog(nursery, nursery->state);
}

nilas_status nl_nursery_open(nl_ctx *ctx, const char *folder, const char *storage, nl_nursery *nursery,
                             nilas_error *err)
{
    NL_TRY((nl_is_postgres_url(folder) ? place_shared : place)(folder, storage, nursery, err));
    if (is_taken(nursery)) return already_one(nursery->folder, err);
    /* An emptied storage may still have the journal of its last warehouse. That of a racing init, which must
     * not be seized, appears only after its catalog and its owner record. */
    const char *journal = nl_arena_printf(&nursery->arena, "%s/" NL_JOURNAL_FOLDER, nursery->storage);
    NL_TRY_ALLOC(journal);
    nl_file_info info;
    if (nl_file_stat(ctx, journal, &info, NULL) == NILAS_NOT_FOUND) nursery->epoch = NL_FIRST_EPOCH;
    if (is_taken(nursery)) return already_one(nursery->folder, err);
    nursery->replaces = nursery->state && access(nursery->state, F_OK) == 0;
    nilas_status status = nl_owner_check_free(ctx, nursery->storage, err);
    if (status == NILAS_EXISTS)
        nl_error_append(err, "; or, if a warehouse there has lost its catalog, run " NL_RECOVER_COMMAND,
                        nursery->folder, nursery->storage);
    NL_TRY(status);
    return nursery->state ? make_draft(nursery, err) : NILAS_OK;
}

nilas_status nl_nursery_open_over(const char *folder, const char *storage, nl_nursery *nursery,
                                  nilas_error *err)
{
    if (nl_is_postgres_url(folder)) {
        nilas_status status = place_shared(folder, storage, nursery, err);
        if (status == NILAS_EXISTS)
            nl_error_append(err, "; recover into another database, or first set this catalog aside with the "
                                 "SQL `ALTER SCHEMA nilas RENAME TO nilas_old`");
        return status;
    }
    NL_TRY(place(folder, storage, nursery, err));
    nursery->replaces = access(nursery->state, F_OK) == 0;
    return make_draft(nursery, err);
}

static void remove_state(nl_nursery *nursery, const char *state)
{
    static const char *const files[] = {NL_DB_FILE, NL_DB_FILE "-lock", NL_LOCKS_FILE};
    for (size_t i = 0; i < NL_COUNT(files); i++) {
        const char *path = nl_arena_printf(&nursery->arena, "%s/%s", state, files[i]);
        if (path) unlink(path);
    }
    rmdir(state);
}

/* An old catalog is kept, since it may hold what an older release wrote after the journal's end. */
static nilas_status move_aside(nl_ctx *ctx, nl_nursery *nursery, nilas_error *err)
{
    const char *aside =
        nl_arena_printf(&nursery->arena, "%s-old-%08x", nursery->state, (unsigned)nl_random_u64());
    NL_TRY_ALLOC(aside);
    if (rename(nursery->state, aside) != 0)
        return errno == ENOENT ? NILAS_OK : nl_fail_errno(err, "cannot move %s aside", nursery->state);
    if (holds_catalog(nursery, aside))
        nl_ctx_message(ctx, "the old catalog is now in %s; delete it once you have checked the new one",
                       aside);
    else
        remove_state(nursery, aside);
    return NILAS_OK;
}

/* The commit makes it appear, so all else comes first. */
static nilas_status finish_shared(nl_ctx *ctx, nl_nursery *nursery, nl_db_txn *txn, const char *uuid,
                                  nilas_error *err)
{
    NL_TRY(nl_db_check_turn(txn, err));
    NL_TRY(nl_owner_record(ctx, nursery->storage, uuid, nursery->folder, nursery->db, NULL, nursery->epoch,
                           err));
    nursery->may_have_appeared = true;
    return nl_db_commit(txn, err);
}

nilas_status nl_nursery_finish(nl_ctx *ctx, nl_nursery *nursery, nl_db_txn *txn, json_t *settings,
                               nilas_error *err)
{
    bool remote = strcmp(nursery->storage, nursery->folder) != 0;
    NL_TRY_ALLOC(json_object_set_new(settings, "storage", nl_json_text(remote ? nursery->storage : NULL)) ==
                 0);
    NL_TRY(nl_settings_store(txn, settings, err));
    NL_TRY(nl_settings_add_root(txn, nursery->storage, err));
    if (!nursery->epoch)
        NL_TRY(nl_journal_seize(ctx, nursery->storage, NL_FIRST_EPOCH, &nursery->epoch, err));
    NL_TRY(nl_position_store(txn, &(nl_position){.epoch = nursery->epoch}, err));
    if (nl_db_shared(nursery->db))
        return finish_shared(ctx, nursery, txn, nl_json_str(settings, "uuid", ""), err);
    NL_TRY(nl_db_commit(txn, err));
    nl_db_close(nursery->db);
    nursery->db = NULL;
    NL_TRY(nl_local_sync(nursery->draft, err));
    if (remote)
        NL_TRY(nl_owner_record(ctx, nursery->storage, nl_json_str(settings, "uuid", ""), nursery->folder,
                               NULL, nursery->draft, nursery->epoch, err));
    else if (nursery->epoch > NL_FIRST_EPOCH)
        NL_TRY(nl_owner_forget(ctx, nursery->storage, err));
    if (nursery->replaces) NL_TRY(move_aside(ctx, nursery, err));
    if (rename(nursery->draft, nursery->state) != 0)
        return errno == ENOTEMPTY ? already_one(nursery->folder, err)
                                  : nl_fail_errno(err, "%s", nursery->state);
    nursery->draft = NULL;
    nursery->may_have_appeared = true;
    return nl_local_sync(nursery->folder, err);
}

nilas_status nl_nursery_start_journal(nl_ctx *ctx, const nl_nursery *nursery, nilas_error *err)
{
    nl_catalog *catalog = NULL;
    NL_TRY(nl_catalog_open(nursery->address, &catalog, err));
    nilas_status status = nl_journal_fold(ctx, catalog, err);
    if (status != NILAS_OK) nl_error_prefix(err, "the warehouse is made, but its journal is not yet");
    nl_catalog_close(catalog);
    return status;
}

void nl_nursery_free(nl_nursery *nursery)
{
    nl_db_close(nursery->db);
    if (nursery->draft) remove_state(nursery, nursery->draft);
    if (nursery->draft && nursery->made_folder) rmdir(nursery->folder);
    nl_arena_free(&nursery->arena);
}

nilas_status nl_catalog_init(nl_ctx *ctx, const char *folder, const char *storage, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_nursery nursery = {0};
    nl_db_txn txn = {0};
    char uuid[NL_UUID_TEXT_SIZE];
    nl_uuid_random(uuid);
    nl_commit first = {.author = nl_default_author(), .message = "Create the warehouse", .meta = "{}"};
    json_t *settings = json_pack("{si ss s[]}", "format-version", NL_CATALOG_FORMAT, "uuid", uuid, "roots");
    NL_CHECK_ALLOC(settings);
    NL_CHECK(nl_nursery_open(ctx, folder, storage, &nursery, err));
    NL_CHECK(nl_db_write(nursery.db, &txn, err));
    first.time_ms = nl_db_now_ms(nursery.db);
    NL_CHECK(nl_tree_empty(&txn, &first.root, err));
    NL_CHECK(nl_commit_store(&txn, &first, err));
    NL_CHECK(nl_ref_set(&txn, &(nl_ref){NL_MAIN_BRANCH, NL_REF_BRANCH, first.id}, NL_ACTION_COMMIT,
                        first.author, err));
    NL_CHECK(nl_nursery_finish(ctx, &nursery, &txn, settings, err));
    status = nl_nursery_start_journal(ctx, &nursery, err);
cleanup:
    nl_db_end(&txn);
    nl_nursery_free(&nursery);
    json_decref(settings);
    return status;
}
