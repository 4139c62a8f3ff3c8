/* Garbage collection, in this order:
 *
 * 1. Find the needed files, and list the others. This is the slow part, and takes no lock.
 * 2. Durably delete the trees that are not retained, and wait for open transactions (prune.h). Only this
 * holds writers back, in short steps. From here no ref can come to need a listed file.
 * 3. Take off the list what they have committed meanwhile.
 * 4. Fold the journal, so that it durably knows of 2, and delete the files.
 *
 * So a commit whose root node exists has all its files, wherever a crash comes. */
#include <unistd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "catalog/journal/journal.h"
#include "catalog/store/storage_owner.h"
#include "catalog/txn/version_hint.h"
#include "catalog/upkeep/backup.h"
#include "catalog/upkeep/damage.h"
#include "catalog/upkeep/packer.h"
#include "catalog/upkeep/prune.h"
#include "catalog/upkeep/upkeep.h"
#include "iceberg/spec/folder.h"
#include "io/path.h"

#define REMOVE_THREADS 8

typedef struct collector {
    nl_ctx *ctx;
    nl_catalog *catalog;
    const nl_gc_options *options;
    int64_t young_since_ms;
    nl_survey survey;
    nl_pruner pruner;
    nl_table_damage damage;
    size_t noted_files; /* How many of the survey's are in `needed`. */
    nl_map needed;      /* Paths below the tables' folder. */
    /* The last parts of needed locations that are spelt some other way, as through a link. One of them might
     * be a file of ours, so no file with such a name is deleted. */
    nl_map needed_names;
    nl_map listed; /* The sizes of the files that were not needed in step 1, by location. */
    nl_map guests; /* Folders in which another warehouse, or a backup, was put among our tables. */
    NL_VEC(const char *) doomed;
    size_t earlier_files; /* Deleted to make room for this run. */
    int64_t doomed_bytes;
    int64_t kept_files;
    int64_t young_files;
    int64_t spared_files;
    bool lacks_room; /* To prune. */
} collector;

static bool need(collector *gc, const char *location)
{
    if (!nl_catalog_owns(gc->catalog, location))
        return nl_map_put(&gc->needed_names, nl_view_str(nl_path_name(location)), NULL) != NULL;
    return nl_map_put(&gc->needed, nl_view_str(nl_path_below(gc->catalog->tables, location)), NULL) != NULL;
}

static nilas_status keep_hints(collector *gc, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_arena arena = {0};
    nl_entries tables = {0};
    nl_revision main;
    NL_CHECK(nl_catalog_resolve(gc->catalog, NL_MAIN_BRANCH, &main, err));
    NL_CHECK(nl_catalog_list(gc->catalog, &main,
                             &(nl_list_options){.recursive = true, .kinds = NL_ENTRY_TABLE}, &arena, &tables,
                             err));
    for (size_t i = 0; i < tables.len; i++) {
        if (!nl_hint_applies(&tables.items[i])) continue;
        const char *files[NL_SHOWN_FILES];
        NL_CHECK(nl_folder_files(gc->ctx, tables.items[i].metadata_location, &arena, files, err));
        for (size_t k = 0; k < NL_SHOWN_FILES; k++) NL_CHECK_ALLOC(need(gc, files[k]));
    }
cleanup:
    free(tables.items);
    nl_arena_free(&arena);
    return status;
}

/* A packed version keeps its file while engines may be reading that. */
static nilas_status keep_unpacked(collector *gc, nilas_error *err)
{
    if (!gc->survey.packed.len) return NILAS_OK;
    nl_survey in_use = {.ctx = gc->ctx, .catalog = gc->catalog};
    nilas_status status =
        nl_survey_add_in_use(&in_use, gc->options->grace_ms ? gc->young_since_ms : INT64_MAX, err);
    for (size_t i = 0; status == NILAS_OK && i < in_use.packed.len; i++)
        if (!need(gc, nl_survey_text(&in_use.packed, i))) status = nl_no_memory(err);
    nl_survey_free(&in_use);
    return status;
}

static nilas_status find_needed(collector *gc, nilas_error *err)
{
    NL_TRY(nl_survey_salvage(&gc->survey, NULL, NULL, err));
    NL_TRY(nl_damage_assess(&gc->damage, &gc->survey, err));
    while (gc->noted_files < gc->survey.files.len)
        NL_TRY_ALLOC(need(gc, nl_survey_text(&gc->survey.files, gc->noted_files++)));
    NL_TRY(keep_hints(gc, err));
    return keep_unpacked(gc, err);
}

/* Counts the file if it stays. */
static bool stays(collector *gc, const char *location)
{
    const char *below = nl_path_below(gc->catalog->tables, location);
    if (nl_map_find(&gc->needed, nl_view_str(below)) ||
        nl_map_find(&gc->needed_names, nl_view_str(nl_path_name(location)))) {
        gc->kept_files++;
        return true;
    }
    bool spared = nl_damage_spares(&gc->damage, below);
    gc->spared_files += spared;
    return spared;
}

static bool note_guest(collector *gc, const char *location)
{
    static const char *const signs[] = {"/" NL_STATE_FOLDER "/", "/" NL_JOURNAL_FOLDER "/", "/" NL_OWNER_FILE,
                                        "/" NL_BACKUP_MARKER};
    const char *below = nl_path_below(gc->catalog->tables, location) - 1;
    for (size_t i = 0; i < NL_COUNT(signs); i++) {
        const char *sign = strstr(below, signs[i]);
        if (sign)
            return nl_map_put(&gc->guests, nl_view_of(location, (size_t)(sign - location)), NULL) != NULL;
    }
    return true;
}

static bool is_of_guest(const collector *gc, const char *location)
{
    for (size_t i = 0; i < gc->guests.len; i++)
        if (nl_path_below(nl_survey_text(&gc->guests, i), location)) return true;
    return false;
}

static nilas_status judge_file(void *arg, const char *location, const nl_file_info *info, nilas_error *err)
{
    collector *gc = arg;
    NL_TRY(nl_ctx_check(gc->ctx, err));
    if (!nl_catalog_owns(gc->catalog, location) || stays(gc, location)) return NILAS_OK;
    NL_TRY_ALLOC(note_guest(gc, location));
    if (gc->options->grace_ms > 0 && info->modified_ms >= gc->young_since_ms) {
        gc->young_files++;
        return NILAS_OK;
    }
    nl_map_entry *file = nl_map_put(&gc->listed, nl_view_str(location), NULL);
    NL_TRY_ALLOC(file);
    file->number = (int64_t)info->size;
    return NILAS_OK;
}

static nilas_status doom_listed(collector *gc, nilas_error *err)
{
    for (size_t i = 0; i < gc->listed.len; i++) {
        const char *location = nl_survey_text(&gc->listed, i);
        if (is_of_guest(gc, location) || stays(gc, location)) continue;
        NL_TRY_ALLOC(NL_VEC_PUSH(&gc->doomed, location));
        gc->doomed_bytes += gc->listed.entries[i].number;
    }
    return NILAS_OK;
}

static nilas_status remove_file(void *arg, size_t index, nilas_error *err)
{
    collector *gc = arg;
    NL_TRY(nl_ctx_check(gc->ctx, err));
    nl_ctx_progress(gc->ctx, "deleting", "files", index, gc->doomed.len);
    return nl_file_remove(gc->ctx, gc->doomed.items[index], err);
}

/* rmdir() leaves a folder that still holds something. */
static void remove_emptied_folders(const collector *gc)
{
    for (size_t i = 0; i < gc->doomed.len; i++) {
        const char *path = nl_path_local(gc->doomed.items[i]);
        char *folder = path ? nl_path_parent(path) : NULL;
        while (folder && nl_catalog_owns(gc->catalog, folder) && rmdir(folder) == 0)
            *strrchr(folder, '/') = 0;
        free(folder);
    }
}

static json_t *report(const collector *gc)
{
    json_t *result =
        json_pack("{sb sI sI sI sI sI sI}", "dry_run", gc->options->dry_run, "deleted_files",
                  (json_int_t)gc->earlier_files + (json_int_t)gc->doomed.len, "deleted_bytes",
                  (json_int_t)gc->doomed_bytes, "kept_files", (json_int_t)gc->kept_files, "young_files",
                  (json_int_t)gc->young_files, "spared_files", (json_int_t)gc->spared_files,
                  "retained_commits", (json_int_t)gc->pruner.retention.readable);
    if (!result || !gc->options->dry_run) return result;
    int failed = json_object_set_new(result, "files", json_array());
    for (size_t i = 0; !failed && i < gc->doomed.len; i++)
        failed = json_array_append_new(json_object_get(result, "files"), nl_json_text(gc->doomed.items[i]));
    if (!failed) return result;
    json_decref(result);
    return NULL;
}

/* A full disk has room for a checkpoint only after the files have gone, and perhaps not even then. */
static nilas_status sweep(collector *gc, const nl_locks *sweeping, nilas_error *err)
{
    nilas_error failure;
    nilas_status folded =
        (gc->doomed.len ? nl_journal_fold : nl_journal_fold_if_due)(gc->ctx, gc->catalog, &failure);
    if (folded != NILAS_OK && (folded != NILAS_IO || !nl_path_local(gc->catalog->storage)))
        return nl_fail(err, folded, "%s", failure.message);
    if (folded != NILAS_OK) NL_TRY(nl_journal_check_owner(gc->ctx, gc->catalog, NULL, err));
    NL_TRY(nl_locks_check_now(gc->catalog, gc->pruner.job, err));
    NL_TRY(nl_locks_check_now(gc->catalog, sweeping, err));
    NL_TRY(nl_parallel_for(&(nl_ctx){.threads = REMOVE_THREADS}, gc->doomed.len, remove_file, gc, err));
    remove_emptied_folders(gc);
    if (folded != NILAS_OK && nl_journal_fold(gc->ctx, gc->catalog, &failure) != NILAS_OK)
        nl_ctx_message(gc->ctx, "the journal was not folded: %s", failure.message);
    return NILAS_OK;
}

/* A ref may have come to a table or a packed version just as its hint or its file was deleted. */
static void mend_heads(const collector *gc)
{
    nilas_error failure;
    if (gc->doomed.len && gc->survey.packed.len &&
        nl_packs_unpack_heads(gc->ctx, gc->catalog, &failure) != NILAS_OK)
        nl_ctx_message(gc->ctx, "%s", failure.message);
    nl_hints_repair(gc->ctx, gc->catalog);
}

static nilas_status collect(collector *gc, nilas_error *err)
{
    nilas_status status = nl_prune_plan(&gc->pruner, err);
    if (status == NILAS_OK) status = find_needed(gc, err);
    if (status != NILAS_OK && status != NILAS_CANCELLED)
        nl_error_prefix(err, "nothing was deleted, since gc cannot tell which files are needed");
    NL_TRY(status);
    NL_TRY(nl_file_list(gc->ctx, gc->catalog->tables, true, judge_file, gc, err));
    for (size_t i = 0; i < gc->guests.len; i++)
        nl_ctx_message(
            gc->ctx, "%s holds another warehouse or a backup, so nothing in it is deleted; move it elsewhere",
            nl_survey_text(&gc->guests, i));
    if (gc->options->dry_run) return doom_listed(gc, err);
    /* Older commits may be the way to repair the damage, so they do not go for no gain. */
    if (gc->damage.at_a_ref && !gc->listed.len) return NILAS_OK;
    nl_locks sweeping = {0};
    if (gc->listed.len || gc->pruner.doomed.len) {
        status = nl_prune(&gc->pruner, &sweeping, err);
        gc->lacks_room = status == NILAS_IO && nl_db_lacks_room(gc->catalog->db);
        NL_CHECK(status);
    }
    if (gc->listed.len) NL_CHECK(find_needed(gc, err));
    NL_CHECK(doom_listed(gc, err));
    NL_CHECK(sweep(gc, &sweeping, err));
    nl_locks_release(&sweeping);
    mend_heads(gc);
cleanup:
    nl_locks_release(&sweeping);
    return status;
}

static nilas_status tell_of_damage(const collector *gc, nilas_error *err)
{
    for (size_t i = 0; i < gc->survey.damaged.len; i++)
        if (!gc->damage.at_a_ref || gc->survey.damaged.len > 1)
            nl_ctx_message(gc->ctx, "%s; its files are left alone",
                           nl_survey_damage(&gc->survey, i)->message);
    if (!gc->damage.at_a_ref) return NILAS_OK;
    return nl_fail(err, gc->damage.first.status,
                   "%s; nothing was deleted from its folder, and %zu files of other tables %s. " NL_COMMAND(
                       "fsck", "fsck()") " "
                                         "lists the damage",
                   gc->damage.first.message, gc->doomed.len, gc->options->dry_run ? "would go" : "were");
}

static collector collector_of(nl_ctx *ctx, nl_catalog *catalog, const nl_gc_options *options)
{
    int64_t now_ms = nl_catalog_now_ms(catalog);
    return (collector){
        ctx,
        catalog,
        options,
        now_ms - options->grace_ms,
        .survey = {.ctx = ctx, .catalog = catalog},
        .pruner = {.catalog = catalog, .retention = {.since_ms = now_ms - options->keep_ms + 1}}};
}

static nilas_status run(collector *gc, const nl_locks *job, bool keeps_all, nilas_error *err)
{
    gc->pruner.job = job;
    gc->pruner.survey = &gc->survey;
    gc->pruner.keeps_all = keeps_all;
    return collect(gc, err);
}

static void collector_free(collector *gc)
{
    nl_survey_free(&gc->survey);
    nl_pruner_free(&gc->pruner);
    nl_map_free(&gc->damage.folders);
    nl_map_free(&gc->needed);
    nl_map_free(&gc->needed_names);
    nl_map_free(&gc->listed);
    nl_map_free(&gc->guests);
    free((void *)gc->doomed.items);
}

nilas_status nl_gc(nl_ctx *ctx, nl_catalog *catalog, const nl_gc_options *options, json_t **out,
                   nilas_error *err)
{
    if (options->keep_ms < 0 || options->grace_ms < 0)
        return nl_fail(err, NILAS_INVALID, "an age cannot be negative");
    nilas_status status = NILAS_OK;
    nl_locks lock = {0};
    collector orphans = collector_of(ctx, catalog, options);
    collector gc = orphans;
    NL_CHECK(nl_journal_check_owner(ctx, catalog, NULL, err));
    NL_CHECK(nl_locks_take_job(ctx, catalog, NL_LOCK_GC, &lock, err));
    status = run(&gc, &lock, false, err);
    /* Files that no commit names, such as those of the write that filled the disk, need no pruning. */
    if (gc.lacks_room && run(&orphans, &lock, true, NULL) == NILAS_OK && orphans.doomed.len) {
        collector_free(&gc);
        gc = collector_of(ctx, catalog, options);
        gc.doomed_bytes = orphans.doomed_bytes;
        gc.earlier_files = orphans.doomed.len;
        status = run(&gc, &lock, false, err);
    }
    if (gc.lacks_room)
        nl_error_append(err, "; gc needs room for a few pages of the catalog, so free some 100 KB by hand");
    NL_CHECK(status);
    NL_CHECK(tell_of_damage(&gc, err));
    if (out) NL_CHECK_ALLOC((*out = report(&gc)));
cleanup:
    nl_locks_release(&lock);
    collector_free(&orphans);
    collector_free(&gc);
    return status;
}
