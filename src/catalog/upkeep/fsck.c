/* Checks everything that it can reach, and lists each fault in place of stopping at the first. */
#include "catalog/journal/journal.h"
#include "catalog/postgres/store.h"
#include "catalog/store/locks.h"
#include "catalog/upkeep/needed_files.h"
#include "catalog/upkeep/upkeep.h"

#define MAX_PROBLEMS 10000

typedef struct checker {
    nl_ctx *ctx;
    nl_catalog *catalog;
    nl_db_txn txn;
    nl_survey survey;
    size_t commits;
    nl_map problems; /* By text. */
    nilas_error found;
    bool file_is_bad; /* A file of this version has been reported, so a failure to read it need not be. */
} checker;

/* Takes a failure that was put in `found` as a problem, unless it says that checking cannot go on. */
static nilas_status note(checker *check, nilas_status status, nilas_error *err)
{
    if (status == NILAS_OK) return NILAS_OK;
    if (status == NILAS_CANCELLED || status == NILAS_NO_MEMORY || status == NILAS_CONFLICT)
        return nl_fail(err, status, "%s", check->found.message);
    if (check->problems.len < MAX_PROBLEMS)
        NL_TRY_ALLOC(nl_map_put(&check->problems, nl_view_str(check->found.message), NULL));
    return NILAS_OK;
}

static nilas_status check_commit(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)value, (void)stop;
    checker *check = arg;
    nl_cursor bytes = nl_cursor_of(key);
    nl_id id = nl_cursor_id(&bytes);
    nl_commit commit;
    check->commits++;
    nilas_status status = nl_commit_load(&check->txn, &id, &commit, &check->found);
    if (status != NILAS_OK) return note(check, status, err);
    const nl_id *links[] = {&commit.parent, &commit.merged, &commit.squashed};
    for (size_t i = 0; i < NL_COUNT(links); i++) {
        nl_commit earlier;
        if (!nl_id_is_zero(links[i]))
            NL_TRY(note(check, nl_commit_load(&check->txn, links[i], &earlier, &check->found), err));
    }
    return note(check, nl_survey_add_commit(&check->survey, &check->txn, &id, &check->found), err);
}

static nilas_status check_move(void *arg, const nl_reflog_entry *entry, bool *stop, nilas_error *err)
{
    (void)stop;
    checker *check = arg;
    nl_commit commit;
    if (nl_id_is_zero(&entry->commit)) return NILAS_OK;
    return nl_commit_load(&check->txn, &entry->commit, &commit, err);
}

static nilas_status check_refs(checker *check, nilas_error *err)
{
    nl_arena arena = {0};
    nl_refs refs = {0};
    nl_revision main;
    nilas_status status = note(check, nl_ref_get_all(&check->txn, &arena, &refs, &check->found), err);
    for (size_t i = 0; status == NILAS_OK && i < refs.len; i++) {
        nl_commit head;
        nilas_status found = nl_commit_load(&check->txn, &refs.items[i].commit, &head, &check->found);
        if (found == NILAS_OK)
            found = nl_survey_add_tree(&check->survey, &check->txn, &head.root, &check->found);
        status = note(check, found, err);
    }
    free(refs.items);
    nl_arena_free(&arena);
    NL_TRY(status);
    NL_TRY(note(check, nl_resolve_branch(NULL, &check->txn, NL_MAIN_BRANCH, &main, &check->found), err));
    return note(check, nl_reflog_scan(&check->txn, NULL, check_move, check, &check->found), err);
}

static nilas_status check_file(void *arg, const char *location, nl_reached_kind kind, int64_t size_bytes,
                               nilas_error *err)
{
    (void)kind;
    checker *check = arg;
    nl_file_info info;
    nilas_status status = nl_file_stat(check->ctx, location, &info, &check->found);
    if (status == NILAS_NOT_FOUND) nl_error_set(&check->found, status, "%s is missing", location);
    /* Some engines record sizes wrongly, so those of registered files are not held against them. */
    if (status == NILAS_OK && nl_catalog_owns(check->catalog, location) && (int64_t)info.size < size_bytes)
        status = nl_fail(&check->found, NILAS_CORRUPT, "%s is cut short: it has %llu of %lld bytes", location,
                         (unsigned long long)info.size, (long long)size_bytes);
    check->file_is_bad |= status != NILAS_OK;
    return note(check, status, err);
}

static nilas_status check_catalog(checker *check, nilas_error *err)
{
    NL_TRY(nl_db_read(check->catalog->db, &check->txn, err));
    NL_TRY(note(check, nl_db_verify(&check->txn, &check->found), err));
    NL_TRY(check_refs(check, err));
    nilas_error failure;
    nilas_status status = nl_db_scan(&check->txn, NL_DB_COMMITS, (nl_view){0}, check_commit, check, &failure);
    if (status != NILAS_OK) check->found = failure;
    NL_TRY(note(check, status, err));
    nl_db_end(&check->txn);
    return NILAS_OK;
}

static nilas_status check_storage(checker *check, nilas_error *err)
{
    while (check->survey.reached < check->survey.versions.len) {
        nilas_error error = {0};
        check->file_is_bad = false;
        nilas_status status = nl_survey_reach(&check->survey, check_file, check, &error);
        check->found = error;
        if (!check->file_is_bad || status != NILAS_NOT_FOUND) NL_TRY(note(check, status, err));
    }
    return note(check, nl_journal_check(check->ctx, check->catalog, &check->found), err);
}

static json_t *report(const checker *check)
{
    json_t *problems = json_array();
    for (size_t i = 0; problems && i < check->problems.len; i++) {
        if (json_array_append_new(problems, nl_json_text(nl_survey_text(&check->problems, i))) == 0) continue;
        json_decref(problems);
        problems = NULL;
    }
    return json_pack("{sb sI sI sI so}", "ok", check->problems.len == 0, "commits",
                     (json_int_t)check->commits, "nodes", (json_int_t)check->survey.nodes.len, "files",
                     (json_int_t)check->survey.files.len, "problems", problems);
}

static nilas_status run(nl_ctx *ctx, nl_catalog *catalog, bool with_storage, json_t **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_locks locks = {0};
    checker check = {ctx, catalog, .survey = {.ctx = ctx, .catalog = catalog}};
    NL_CHECK(nl_locks_share_to_read(ctx, catalog, &locks, err));
    NL_CHECK(check_catalog(&check, err));
    if (with_storage) NL_CHECK(check_storage(&check, err));
    if (out) NL_CHECK_ALLOC((*out = report(&check)));
    if (check.problems.len)
        status =
            nl_fail(err, NILAS_CHECK_FAILED, "%zu problem%s in %s; the first: %s", check.problems.len,
                    check.problems.len == 1 ? "" : "s", catalog->folder, nl_survey_text(&check.problems, 0));
cleanup:
    nl_db_end(&check.txn);
    nl_locks_release(&locks);
    nl_survey_free(&check.survey);
    nl_map_free(&check.problems);
    return status;
}

nilas_status nl_fsck(nl_ctx *ctx, nl_catalog *catalog, json_t **out, nilas_error *err)
{
    return run(ctx, catalog, true, out, err);
}

nilas_status nl_fsck_catalog(nl_ctx *ctx, nl_catalog *catalog, nilas_error *err)
{
    return run(ctx, catalog, false, NULL, err);
}

nilas_status nl_catalog_probe(nl_catalog *catalog, nilas_error *err)
{
    nl_db_txn txn;
    nl_revision main;
    if (nl_db_shared(catalog->db)) NL_TRY(nl_pg_probe(nl_db_shared(catalog->db), err));
    NL_TRY(nl_db_reread(catalog->db, &txn, err));
    nilas_status status = nl_resolve_version(catalog, &txn, NL_MAIN_BRANCH, &main, err);
    nl_db_end(&txn);
    return status;
}
