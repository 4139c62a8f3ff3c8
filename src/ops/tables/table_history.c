#include "ops/tables/table_history.h"

#include "base/clock.h"
#include "iceberg/manifest/manifest.h"
#include "iceberg/scan/narrow_dates.h"
#include "iceberg/update/expire.h"
#include "iceberg/update/table_refs.h"
#include "ops/rows/compact.h"
#include "ops/rows/retype.h"

typedef struct job {
    nl_ctx *ctx;
    const nl_catalog *catalog;
    const char *table;
    nl_history_change change;
    nl_history_result *result;
    nl_arena arena;
} job;

static void job_free(void *arg)
{
    job *work = arg;
    nl_arena_free(&work->arena);
    free(work);
}

static nilas_status add_updates(const job *work, const nl_metadata *base, nl_writes *writes, json_t *updates,
                                nilas_error *err)
{
    const nl_history_change *change = &work->change;
    nl_expiry expiry = {nl_catalog_now_ms(work->catalog), change->older_than_ms, change->min_snapshots};
    switch (change->action) {
    case NL_HISTORY_SET_REF: return nl_table_ref_create(base, &change->ref, change->at, updates, err);
    case NL_HISTORY_DROP_REF:
        return nl_table_ref_drop(base, change->ref.name, change->ref.is_tag, updates, err);
    case NL_HISTORY_FAST_FORWARD:
        return nl_table_fast_forward(base, change->ref.name, change->at, updates, err);
    case NL_HISTORY_CHERRY_PICK:
        return nl_table_cherry_pick(work->ctx, base, change->at, change->wap_id, writes, updates, err);
    case NL_HISTORY_ROLLBACK: return nl_table_rollback(base, change->at, updates, err);
    case NL_HISTORY_SET_CURRENT: return nl_table_set_current(base, change->at, updates, err);
    case NL_HISTORY_EXPIRE: return nl_table_expire(base, &expiry, updates, err);
    }
    return nl_fail(err, NILAS_INVALID, "unknown action");
}

static nl_history_result result_of(const job *work, const nl_metadata *base, const json_t *updates)
{
    const nl_snapshot *head = nl_metadata_head(base, work->change.ref.name);
    nl_history_result result = {.snapshot_id = head ? head->id : NL_NO_SNAPSHOT};
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        result.snapshot_id = nl_json_int(update, "snapshot-id", result.snapshot_id);
        result.expired_snapshots += (int64_t)json_array_size(json_object_get(update, "snapshot-ids"));
        result.expired_refs +=
            work->change.action == NL_HISTORY_EXPIRE && json_object_get(update, "ref-name");
    }
    return result;
}

static nilas_status plan(void *arg, nl_metadata *base, nl_writes *writes, json_t *updates, nilas_error *err)
{
    const job *work = arg;
    if (!base) return nl_fail(err, NILAS_NOT_FOUND, "there is no table %s", work->table);
    nilas_status status = add_updates(work, base, writes, updates, err);
    if (status == NILAS_OK) status = nl_retype_moved_branches(work->ctx, base, writes, updates, err);
    /* A branch may have gone back to before a date column was widened. */
    if (status == NILAS_OK && work->change.action != NL_HISTORY_EXPIRE && nl_may_have_narrow_dates(base))
        status = nl_rewrite_narrow_dates_after(work->ctx, base, writes, updates, err);
    if (status != NILAS_OK) nl_error_prefix(err, "%s", work->table);
    if (status == NILAS_OK && work->result) *work->result = result_of(work, base, updates);
    return status;
}

nilas_status nl_change_table_history(nl_txn *txn, const char *table, const nl_history_change *change,
                                     nl_history_result *result, nilas_error *err)
{
    if (change->action <= NL_HISTORY_FAST_FORWARD && !change->ref.name)
        return nl_fail(err, NILAS_INVALID, "a branch or tag needs a name");
    if (change->action == NL_HISTORY_CHERRY_PICK && !change->at == !change->wap_id)
        return nl_fail(err, NILAS_INVALID, "give a snapshot or a WAP id, and not both");
    /* This fails with a suggestion when the name is mistyped. */
    nl_metadata *existing = NULL;
    NL_TRY(nl_txn_load_table(txn, table, &existing, err));
    nl_metadata_release(existing);
    job *work = calloc(1, sizeof *work);
    NL_TRY_ALLOC(work);
    *work =
        (job){.ctx = nl_txn_ctx(txn), .catalog = nl_txn_catalog(txn), .change = *change, .result = result};
    work->table = nl_arena_str(&work->arena, table);
    work->change.ref.name = nl_arena_str(&work->arena, change->ref.name);
    work->change.at = nl_arena_str(&work->arena, change->at);
    work->change.wap_id = nl_arena_str(&work->arena, change->wap_id);
    if (!work->arena.failed) return nl_txn_change_table(txn, table, plan, work, job_free, err);
    job_free(work);
    return nl_no_memory(err);
}

static json_t *integer_or_null(int64_t value, int64_t none)
{
    return value == none ? json_null() : json_integer(value);
}

json_t *nl_history_result_json(const char *table, const nl_history_result *result,
                               const nl_commit_result *commit)
{
    char id[NL_ID_TEXT_SIZE];
    return json_pack("{so so sI sI ss}", "table", nl_json_text(table), "snapshot_id",
                     integer_or_null(result->snapshot_id, NL_NO_SNAPSHOT), "expired_snapshots",
                     (json_int_t)result->expired_snapshots, "expired_refs", (json_int_t)result->expired_refs,
                     "commit", nl_id_text(&commit->version.commit, id));
}

static nilas_status finish_take(json_t *value, bool ok, json_t **out, nilas_error *err)
{
    if (!ok) json_decref(value);
    NL_TRY_ALLOC(ok && value);
    *out = value;
    return NILAS_OK;
}

static json_t *snapshot_json(const nl_metadata *table, const nl_snapshot *snapshot)
{
    json_t *refs = json_array();
    for (size_t i = 0; i < table->ref_count; i++)
        if (table->refs[i].snapshot_id == snapshot->id &&
            json_array_append_new(refs, json_string(table->refs[i].name))) {
            json_decref(refs);
            return NULL;
        }
    char time[NL_TIME_TEXT_SIZE];
    nl_time_format_ms(snapshot->timestamp_ms, time);
    return json_pack("{sI so ss? ss sI so so}", "snapshot_id", (json_int_t)snapshot->id, "parent_id",
                     integer_or_null(snapshot->parent_id, NL_NO_SNAPSHOT), "operation",
                     snapshot->operation == NL_OP_UNKNOWN ? NULL : nl_operation_name(snapshot->operation),
                     "timestamp", time, "sequence_number", (json_int_t)snapshot->sequence_number, "refs",
                     refs, "summary", nl_snapshot_summary(snapshot));
}

nilas_status nl_table_log_json(const nl_metadata *table, const char *at, bool all, json_t **out,
                               nilas_error *err)
{
    const nl_snapshot *snapshot = NULL;
    if (!all) NL_TRY(nl_table_as_of(table, at, &snapshot, NULL, err));
    json_t *list = json_array();
    bool ok = true;
    for (; ok && snapshot; snapshot = nl_metadata_snapshot(table, snapshot->parent_id))
        ok = json_array_append_new(list, snapshot_json(table, snapshot)) == 0;
    for (size_t i = table->snapshot_count; ok && all && i-- > 0;)
        ok = json_array_append_new(list, snapshot_json(table, &table->snapshots[i])) == 0;
    return finish_take(list, ok, out, err);
}

nilas_status nl_table_refs_json(const nl_metadata *table, json_t **out, nilas_error *err)
{
    json_t *list = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < table->ref_count; i++) {
        const nl_table_ref *ref = &table->refs[i];
        json_t *item = json_pack("{ss ss sI so so so}", "name", ref->name, "type",
                                 ref->is_tag ? "tag" : "branch", "snapshot_id", (json_int_t)ref->snapshot_id,
                                 "max_ref_age_ms", integer_or_null(ref->max_ref_age_ms, 0),
                                 "max_snapshot_age_ms", integer_or_null(ref->max_snapshot_age_ms, 0),
                                 "min_snapshots", integer_or_null(ref->min_snapshots, 0));
        ok = json_array_append_new(list, item) == 0;
    }
    return finish_take(list, ok, out, err);
}

static json_t *files_json(const nl_metadata *table, const nl_data_files *files)
{
    static const char *const contents[] = {"data", "position_deletes", "equality_deletes"};
    json_t *list = json_array();
    for (size_t i = 0; list && i < files->len; i++) {
        const nl_data_file *file = &files->items[i];
        char *path = nl_metadata_locate(table, file->path);
        json_t *item = json_pack("{so ss sI sI}", "path", path ? nl_json_text(path) : NULL, "content",
                                 contents[file->content], "rows", (json_int_t)file->record_count, "bytes",
                                 (json_int_t)file->size_bytes);
        free(path);
        if (json_array_append_new(list, item) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

nilas_status nl_table_diff_json(nl_ctx *ctx, const nl_metadata *table, const char *from, const char *to,
                                json_t **out, nilas_error *err)
{
    nl_version older = {table, NULL};
    nl_version newer = {table, NULL};
    NL_TRY(nl_table_snapshot_at(table, from, &older.snapshot, err));
    NL_TRY(nl_table_snapshot_at(table, to, &newer.snapshot, err));
    nl_data_files added = {0};
    nl_data_files removed = {0};
    nilas_status status = nl_snapshot_diff(ctx, older, newer, 0, &added, &removed, err);
    if (status == NILAS_OK)
        status =
            finish_take(json_pack("{sI sI so so}", "from", (json_int_t)older.snapshot->id, "to",
                                  (json_int_t)newer.snapshot->id, "added_files", files_json(table, &added),
                                  "deleted_files", files_json(table, &removed)),
                        true, out, err);
    nl_data_files_free(&added);
    nl_data_files_free(&removed);
    return status;
}
