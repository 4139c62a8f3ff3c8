#include "catalog/survey.h"

static nilas_status note_version(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)stop;
    nilas_status status = NILAS_OK;
    nl_survey *survey = arg;
    nl_arena arena = {0};
    nl_entry entry;
    NL_CHECK(nl_record_decode(survey->catalog, key, value, &arena, &entry, err));
    if (entry.kind == NL_ENTRY_NAMESPACE) goto cleanup;
    nl_map_entry *version = nl_map_put(&survey->versions, nl_view_str(entry.metadata_location), NULL);
    NL_CHECK_ALLOC(version);
    version->number = entry.kind;
cleanup:
    nl_arena_free(&arena);
    return status;
}

nilas_status nl_survey_add_tree(nl_survey *survey, nl_db_txn *txn, const nl_id *root, nilas_error *err)
{
    NL_TRY(nl_ctx_check(survey->ctx, err));
    return nl_tree_mark(txn, root, &survey->nodes, note_version, survey, err);
}

nilas_status nl_survey_add_commit(nl_survey *survey, nl_db_txn *txn, const nl_id *id, nilas_error *err)
{
    nl_commit commit;
    bool retained = false;
    NL_TRY(nl_commit_load(txn, id, &commit, err));
    NL_TRY(nl_object_exists(txn, NL_DB_NODES, &commit.root, &retained, err));
    return retained ? nl_survey_add_tree(survey, txn, &commit.root, err) : NILAS_OK;
}

typedef struct commit_scan {
    nl_survey *survey;
    nl_db_txn *txn;
} commit_scan;

static nilas_status add_stored_commit(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)value, (void)stop;
    commit_scan *scan = arg;
    nl_cursor bytes = nl_cursor_of(key);
    nl_id id = nl_cursor_id(&bytes);
    return nl_survey_add_commit(scan->survey, scan->txn, &id, err);
}

nilas_status nl_survey_add_all(nl_survey *survey, nl_db_txn *txn, nilas_error *err)
{
    return nl_db_scan(txn, NL_DB_COMMITS, (nl_view){0}, add_stored_commit, &(commit_scan){survey, txn}, err);
}

static nilas_status reach_version(nl_survey *survey, size_t index, nl_reach_fn visit, void *arg,
                                  nilas_error *err)
{
    const char *file = nl_survey_text(&survey->versions, index);
    if (survey->versions.entries[index].number == NL_ENTRY_VIEW) {
        NL_TRY_ALLOC(nl_map_put(&survey->files, nl_view_str(file), NULL));
        return visit ? visit(arg, file, NL_REACHED_METADATA, -1, err) : NILAS_OK;
    }
    nl_metadata *metadata = NULL;
    NL_TRY(nl_metadata_load(survey->ctx, file, &survey->catalog->roots, &metadata, err));
    nilas_status status = nl_metadata_reach(survey->ctx, metadata, &survey->files, visit, arg, err);
    nl_metadata_release(metadata);
    return status;
}

nilas_status nl_survey_reach(nl_survey *survey, nl_reach_fn visit, void *arg, nilas_error *err)
{
    while (survey->reached < survey->versions.len) {
        NL_TRY(nl_ctx_check(survey->ctx, err));
        nl_ctx_progress(survey->ctx, "reading metadata", "files", survey->reached, survey->versions.len);
        NL_TRY(reach_version(survey, survey->reached++, visit, arg, err));
    }
    return NILAS_OK;
}

void nl_survey_free(nl_survey *survey)
{
    nl_map_free(&survey->nodes);
    nl_map_free(&survey->versions);
    nl_map_free(&survey->files);
}
