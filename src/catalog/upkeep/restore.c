/* A warehouse from a backup. Its files are copied, and then rewritten so that their stored paths lead to the
 * new place. Each metadata file keeps its name, so trees and commits keep their ids. */
#include "base/pool.h"
#include "catalog/txn/version_hint.h"
#include "catalog/upkeep/backup.h"
#include "catalog/upkeep/init.h"
#include "catalog/upkeep/packer.h"
#include "catalog/upkeep/sidecars.h"
#include "catalog/upkeep/upkeep.h"
#include "iceberg/spec/folder.h"
#include "iceberg/write/rewrite_paths.h"
#include "io/path.h"

typedef struct restoration {
    nl_ctx *ctx;
    nl_nursery nursery;
    nl_db_txn txn;
    json_t *settings;
    /* The one store, seen with its tables in the backup and in the new place. */
    nl_catalog saved;
    nl_catalog restored;
    nl_survey saved_files;
    nl_writes *writes;
} restoration;

static nilas_status load_dump(restoration *job, const char *backup, const char *folder, const char *storage,
                              nilas_error *err)
{
    nl_file *file = NULL;
    const char *location = nl_arena_printf(&job->saved.arena, "%s/" NL_BACKUP_DUMP, backup);
    NL_TRY_ALLOC(location);
    nilas_status status = nl_file_open(job->ctx, location, &file, err);
    if (status == NILAS_NOT_FOUND)
        return nl_fail(err, NILAS_NOT_FOUND,
                       "%s holds no finished backup; " NL_COMMAND("backup DEST", "backup()") " makes one",
                       backup);
    NL_CHECK(status);
    NL_CHECK(nl_nursery_open(job->ctx, folder, storage, &job->nursery, err));
    NL_CHECK(nl_db_write(job->nursery.db, &job->txn, err));
    NL_CHECK(nl_dump_read(file, &job->txn, err));
    status = nl_settings_load(&job->txn, &job->settings, err);
cleanup:
    nl_file_close(file);
    return status;
}

/* Where a file of the backup goes, for free(). NULL when memory ran out. */
static char *new_place(const restoration *job, const char *saved)
{
    return nl_path_join(job->restored.tables, nl_path_below(job->saved.tables, saved));
}

static nilas_status copy_one(void *arg, size_t index, nilas_error *err)
{
    restoration *job = arg;
    nl_sink *sink = NULL;
    const char *from = nl_survey_text(&job->saved_files.files, index);
    if (!nl_catalog_owns(&job->saved, from)) return NILAS_OK;
    char *to = new_place(job, from);
    NL_TRY_ALLOC(to);
    nl_ctx_progress(job->ctx, "copying", "files", index, job->saved_files.files.len);
    nl_file *file = NULL;
    bool unreadable = false;
    nilas_status status = nl_file_open(job->ctx, from, &file, err);
    if (status == NILAS_OK) status = nl_writes_create(job->writes, to, &sink, err);
    if (status == NILAS_OK) status = nl_backup_copy(job->ctx, file, sink, &unreadable, err);
    nl_sink_close(sink);
    nl_file_close(file);
    free(to);
    /* The loss of one file must not cost all the others; check_restored() reports it. */
    return status == NILAS_NOT_FOUND ? NILAS_OK : status;
}

typedef struct path_rewrite {
    nl_ctx *ctx;
    nl_rewriter *rewriter;
} path_rewrite;

static nilas_status rewrite_version(void *arg, const nl_metadata *old, nl_metadata **out, nilas_error *err)
{
    const path_rewrite *paths = arg;
    nilas_status status = nl_rewriter_table(paths->rewriter, old, out, err);
    if (status != NILAS_NOT_FOUND && status != NILAS_CORRUPT) return status;
    /* nilas can still read what is left of it, and check_restored() names the missing file. */
    nl_ctx_message(paths->ctx, "%s keeps its old paths, since a file that it needs is missing or damaged",
                   old->file);
    *out = nl_metadata_retain(old);
    return NILAS_OK;
}

static nilas_status rewrite_table(restoration *job, path_rewrite *paths, const char *file, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_metadata *old = NULL;
    nl_metadata *new = NULL;
    status = nl_metadata_load(job->ctx, file, &job->restored.roots, &old, err);
    if (status == NILAS_NOT_FOUND || status == NILAS_CORRUPT)
        return NILAS_OK; /* check_restored() names it. */
    NL_TRY(status);
    NL_CHECK(rewrite_version(paths, old, &new, err));
    if (new != old) status = nl_file_replace(job->ctx, file, new->text, false, err);
cleanup:
    nl_metadata_release(new);
    nl_metadata_release(old);
    return status;
}

static nilas_status rewrite_tables(restoration *job, const nl_survey *survey, nilas_error *err)
{
    const nl_map *versions = &survey->versions;
    path_rewrite paths = {job->ctx, nl_rewriter_new(job->ctx, job->writes)};
    NL_TRY_ALLOC(paths.rewriter);
    nilas_status status = nl_packs_rewrite(survey, rewrite_version, &paths, err);
    for (size_t i = 0; status == NILAS_OK && i < versions->len; i++) {
        const char *file = nl_survey_text(versions, i);
        nl_ctx_progress(job->ctx, "rewriting paths", "files", i, versions->len);
        if (versions->entries[i].number == NL_ENTRY_TABLE && nl_catalog_owns(&job->restored, file) &&
            !nl_map_find(&survey->packed, versions->entries[i].key))
            status = rewrite_table(job, &paths, file, err);
    }
    nl_rewriter_free(paths.rewriter);
    return status;
}

typedef struct sweep {
    restoration *job;
    const nl_map *needed;
} sweep;

/* The storage was empty, so each file in it is one that this restore wrote. */
static nilas_status remove_unneeded(void *arg, const char *location, const nl_file_info *info,
                                    nilas_error *err)
{
    (void)info;
    const sweep *files = arg;
    return nl_map_find(files->needed, nl_view_str(location)) ? NILAS_OK
                                                             : nl_file_remove(files->job->ctx, location, err);
}

static nilas_status write_hint(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)stop;
    restoration *job = arg;
    nl_entry entry;
    NL_TRY(
        nl_record_decode_current(&job->txn, &job->restored, key, value, &job->restored.arena, &entry, err));
    if (!nl_hint_applies(&entry)) return NILAS_OK;
    nilas_status status = nl_folder_show(job->ctx, entry.metadata_location, (nl_view){0}, NULL, err);
    /* A file that the backup lacks is reported with the rest of its damage. */
    return status == NILAS_NOT_FOUND ? NILAS_OK : status;
}

static nilas_status restore_files(restoration *job, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_survey files = {.ctx = job->ctx, .catalog = &job->restored};
    nl_revision main;
    NL_CHECK(nl_survey_add_all(&job->saved_files, &job->txn, err));
    NL_CHECK(nl_survey_salvage(&job->saved_files, NULL, NULL, err));
    NL_CHECK(nl_parallel_for(&(nl_ctx){.threads = NL_COPY_THREADS}, job->saved_files.files.len, copy_one, job,
                             err));
    NL_CHECK(nl_survey_add_all(&files, &job->txn, err));
    NL_CHECK(rewrite_tables(job, &files, err));
    NL_CHECK(nl_writes_sync(job->writes, err));
    NL_CHECK(nl_survey_salvage(&files, NULL, NULL, err));
    NL_CHECK(nl_file_list(job->ctx, job->restored.tables, true, remove_unneeded, &(sweep){job, &files.files},
                          err));
    NL_CHECK(nl_resolve_branch(NULL, &job->txn, NL_MAIN_BRANCH, &main, err));
    status = nl_tree_scan(&job->txn, &main.root, (nl_view){0}, (nl_view){0}, write_hint, job, err);
cleanup:
    nl_survey_free(&files);
    return status;
}

static nilas_status check_restored(nl_ctx *ctx, const char *folder, nilas_error *err)
{
    nl_catalog *catalog = NULL;
    NL_TRY(nl_catalog_open(folder, &catalog, err));
    nilas_status status = nl_packs_unpack_heads(ctx, catalog, err);
    if (status == NILAS_OK) status = nl_fsck(ctx, catalog, NULL, err);
    if (status == NILAS_CHECK_FAILED) nl_error_prefix(err, "the warehouse is restored, but not whole");
    nl_catalog_close(catalog);
    return status;
}

nilas_status nl_backup_restore(nl_ctx *ctx, const char *backup, const char *folder, const char *storage,
                               nilas_error *err)
{
    nilas_status status = NILAS_OK;
    restoration job = {.ctx = ctx, .writes = nl_writes_new(ctx)};
    job.saved_files = (nl_survey){.ctx = ctx, .catalog = &job.saved};
    NL_CHECK_ALLOC(job.writes);
    NL_CHECK(nl_location_keep(backup, &job.saved.arena, &backup, err));
    NL_CHECK(load_dump(&job, backup, folder, storage, err));
    job.saved.db = job.restored.db = job.nursery.db;
    NL_CHECK(nl_catalog_place(&job.saved, job.settings, backup, err));
    NL_CHECK(nl_catalog_place(&job.restored, job.settings, job.nursery.storage, err));
    NL_CHECK(restore_files(&job, err));
    char id[NL_UUID_TEXT_SIZE];
    nl_uuid_random(id);
    NL_CHECK_ALLOC(json_object_set_new(job.settings, NL_RESTORE_ID, json_string(id)) == 0);
    status = nl_nursery_finish(ctx, &job.nursery, &job.txn, job.settings, err);
    nl_writes_keep(job.writes, job.nursery.may_have_appeared);
    if (status == NILAS_OK) status = nl_nursery_start_journal(ctx, &job.nursery, err);
    const char *home = nl_is_postgres_url(folder) ? job.nursery.storage : folder;
    if (status == NILAS_OK) status = nl_sidecars_restore(ctx, &job.saved_files.sidecars, backup, home, err);
cleanup:
    nl_db_end(&job.txn);
    nl_writes_free(job.writes);
    nl_survey_free(&job.saved_files);
    nl_nursery_free(&job.nursery);
    nl_arena_free(&job.saved.arena);
    nl_arena_free(&job.restored.arena);
    json_decref(job.settings);
    return status == NILAS_OK ? check_restored(ctx, folder, err) : status;
}
