/* Applying one of a table's own snapshots to its `main`: a pick whose three states are in one version. */
#include "base/json.h"
#include "iceberg/merge/merger.h"
#include "iceberg/spec/retyped.h"
#include "iceberg/update/table_refs.h"

static nilas_status find_staged(const nl_metadata *table, const char *wap_id, const nl_snapshot **out,
                                nilas_error *err)
{
    for (const nl_snapshot *at = table->current; at; at = nl_metadata_snapshot(table, at->parent_id))
        if (nl_snapshot_says(at, "wap.id", wap_id) || nl_snapshot_says(at, "published-wap-id", wap_id))
            return nl_conflict(err, "WAP id '%s' was already published, as snapshot %lld", wap_id,
                               (long long)at->id);
    const nl_snapshot *found = NULL;
    for (size_t i = 0; i < table->snapshot_count && !*out; i++) {
        if (!nl_snapshot_says(&table->snapshots[i], "wap.id", wap_id)) continue;
        if (found)
            return nl_fail(err, NILAS_INVALID,
                           "snapshots %lld and %lld are both staged under WAP id '%s'; pick one by its id",
                           (long long)found->id, (long long)table->snapshots[i].id, wap_id);
        found = &table->snapshots[i];
    }
    if (found) *out = found;
    return *out ? NILAS_OK : nl_fail(err, NILAS_NOT_FOUND, "no snapshot is staged under WAP id '%s'", wap_id);
}

static nilas_status find_picked(const nl_metadata *table, const char *snapshot, const char *wap_id,
                                const nl_snapshot **out, nilas_error *err)
{
    if (!snapshot) return find_staged(table, wap_id, out, err);
    NL_TRY(nl_table_snapshot_at(table, snapshot, out, err));
    json_t *summary = nl_snapshot_summary(*out);
    NL_TRY_ALLOC(summary);
    wap_id = nl_json_str(summary, "wap.id", NULL);
    nilas_status status = wap_id ? find_staged(table, wap_id, out, err) : NILAS_OK;
    json_decref(summary);
    return status;
}

static nilas_status is_published(const nl_metadata *table, const nl_snapshot *picked, bool *out,
                                 nilas_error *err)
{
    nl_lineage lineage = {0};
    nl_held_changes changes = {0};
    nilas_status status =
        nl_lineage_read(table, table->current ? table->current->id : NL_NO_SNAPSHOT, &lineage, err);
    if (status == NILAS_OK && !nl_snapshot_changes(picked, &changes)) status = nl_no_memory(err);
    *out = status == NILAS_OK && nl_lineage_has(&lineage, changes.items[changes.len - 1].origin);
    free(changes.items);
    nl_lineage_free(&lineage);
    return status;
}

static nilas_status apply(nl_merger *m, const nl_metadata *table, const nl_snapshot *picked, nilas_error *err)
{
    nl_table_state *base = &m->states[NL_BASE];
    /* The current schema would not find the values of a column that has since taken fractions. */
    const nl_schema *theirs = nl_schema_before_retyping(table, picked);
    const nl_schema *parents =
        nl_schema_before_retyping(table, nl_metadata_snapshot(table, picked->parent_id));
    nl_merge_set_state(m, NL_BASE, table, picked->parent_id, theirs ? theirs : parents);
    nl_merge_set_state(m, NL_OURS, table, table->current ? table->current->id : NL_NO_SNAPSHOT, NULL);
    nl_merge_set_state(m, NL_THEIRS, table, picked->id, theirs);
    if (!base->version.snapshot && picked->parent_id != NL_NO_SNAPSHOT) {
        if (picked->operation != NL_OP_APPEND)
            return nl_conflict(err,
                               "the parent of snapshot %lld has expired, so nothing tells what it changed",
                               (long long)picked->id);
        NL_TRY(nl_merge_without_append(m, m->states[NL_THEIRS].version, picked->id, &base->version, err));
        if (!theirs) base->schema = base->version.metadata->schema;
    }
    return nl_merge_run(m, err);
}

nilas_status nl_table_cherry_pick(nl_ctx *ctx, const nl_metadata *base, const char *snapshot,
                                  const char *wap_id, nl_writes *writes, json_t *updates, nilas_error *err)
{
    const nl_snapshot *picked = NULL;
    bool published = false;
    NL_TRY(find_picked(base, snapshot, wap_id, &picked, err));
    NL_TRY(is_published(base, picked, &published, err));
    if (published) return nl_conflict(err, "snapshot %lld is already part of 'main'", (long long)picked->id);
    if (picked->parent_id == (base->current ? base->current->id : NL_NO_SNAPSHOT))
        return nl_table_move_branch(base, NL_MAIN_BRANCH, picked->id, updates, err);
    nl_merge_request request = {.name = "", .scratch = nl_writes_new(ctx)};
    NL_TRY_ALLOC(request.scratch);
    /* As in every engine, an append can be published after any overwrite. */
    nl_merger m = {.ctx = ctx,
                   .request = &request,
                   .purpose = NL_FOR_SNAPSHOT,
                   .mode = NL_MERGE_PICK,
                   .rules = {.keep_added_rows = picked->operation == NL_OP_APPEND},
                   .writes = writes,
                   .base_settings = base,
                   .table = nl_metadata_retain(base),
                   .updates = updates};
    nilas_status status = apply(&m, base, picked, err);
    nl_merger_free(&m);
    nl_writes_free(request.scratch);
    return status;
}
