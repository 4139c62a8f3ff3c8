/* Creating and changing tables and views, alone or in a transaction. */
#include "base/str.h"
#include "catalog/upkeep/erasure.h"
#include "catalog/upkeep/upkeep.h"
#include "iceberg/scan/reachable_files.h"
#include "iceberg/update/update.h"
#include "iceberg/update/view.h"
#include "iceberg/write/late_files.h"
#include "io/local.h"
#include "io/path.h"
#include "ops/rows/compact.h"
#include "ops/rows/retype.h"
#include "server/rest/rest.h"

#define MAX_TABLE_CHANGES 1000

/* What one request asks of one name. The plans run again whenever another commit moves the name first. */
typedef struct change {
    const char *name;
    json_t *requirements;
    json_t *updates;
    json_t *new_view; /* In place of updates. */
    bool creates;
    nl_request *request;
} change;

static void free_change(void *arg)
{
    change *wanted = arg;
    json_decref(wanted->requirements);
    json_decref(wanted->updates);
    json_decref(wanted->new_view);
}

static nilas_status check_presence(const change *wanted, bool exists, nilas_error *err)
{
    if (exists != wanted->creates) return NILAS_OK;
    return exists ? nl_fail(err, NILAS_EXISTS, "%s already exists", wanted->name)
                  : nl_fail(err, NILAS_NOT_FOUND, "%s was dropped", wanted->name);
}

/* An erasure keeps snapshots' ids, so an engine that began before it meets every requirement. But the files
 * that its snapshot names may be gone: the table's old ones, and its own. */
static nilas_status check_after_erasure(const change *wanted, const nl_metadata *base,
                                        const nl_metadata *next, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    for (size_t i = 0; status == NILAS_OK && i < next->snapshot_count; i++)
        if (!nl_metadata_snapshot(base, next->snapshots[i].id))
            status =
                nl_snapshot_check_files(&wanted->request->server->confined, next, &next->snapshots[i], err);
    if (status != NILAS_NOT_FOUND) return status;
    nl_error_prefix(err, "rows were erased from %s while this snapshot was being written", wanted->name);
    if (err) err->status = NILAS_CONFLICT;
    return NILAS_CONFLICT;
}

static bool has_item(const json_t *list, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (nl_str_equal(nl_json_str(json_array_get(list, i), key, NULL), value)) return true;
    return false;
}

/* These checks need the updates applied ahead of the commit, which most commits are spared. */
static nilas_status check_outcome(const change *wanted, const nl_metadata *base, const json_t *updates,
                                  nilas_error *err)
{
    nl_request *request = wanted->request;
    nl_metadata *next = NULL;
    bool is_erased = false;
    bool is_guarded = request->caller->clearance &&
                      (request->caller->reach || has_item(updates, "action", "set-properties") ||
                       has_item(updates, "action", "set-location"));
    if (base)
        NL_TRY(nl_erasure_was_recent(request->server->catalog, base->uuid, NL_GC_GRACE_MS, &is_erased, err));
    bool is_retyped = base && nl_may_have_late_files(base);
    if (!is_guarded && !is_erased && !is_retyped) return NILAS_OK;
    NL_TRY(nl_metadata_update(base, NULL, updates, &next, err));
    nilas_status status = is_guarded ? nl_guard_files(request, base, next, err) : NILAS_OK;
    if (status == NILAS_OK && is_erased) status = check_after_erasure(wanted, base, next, err);
    for (size_t i = 0; status == NILAS_OK && is_retyped && i < next->snapshot_count; i++)
        if (!nl_metadata_snapshot(base, next->snapshots[i].id))
            status = nl_refuse_late_snapshot(&request->server->confined, next, &next->snapshots[i], err);
    nl_metadata_release(next);
    return status;
}

/* Adopting changes the updates, and each run of a plan starts from the client's. */
static nilas_status take_updates(const change *wanted, const nl_metadata *base, nl_writes *writes,
                                 json_t *updates, nilas_error *err)
{
    json_t *own = nl_caller_sts(wanted->request->caller) ? json_deep_copy(wanted->updates)
                                                         : json_incref(wanted->updates);
    bool is_taken = json_array_extend(updates, own) == 0;
    json_decref(own);
    NL_TRY_ALLOC(is_taken);
    return nl_vending_adopt(wanted->request, base, updates, writes, err);
}

static nilas_status plan_table(void *arg, nl_metadata *base, nl_writes *writes, json_t *updates,
                               nilas_error *err)
{
    const change *wanted = arg;
    nl_metadata *checked = NULL;
    NL_TRY(check_presence(wanted, base, err));
    NL_TRY(nl_metadata_update(base, wanted->requirements, base ? NULL : wanted->updates, &checked, err));
    nl_metadata_release(checked);
    NL_TRY(take_updates(wanted, base, writes, updates, err));
    NL_TRY(check_outcome(wanted, base, updates, err));
    NL_TRY(nl_retype_moved_branches(&wanted->request->server->confined, base, writes, updates, err));
    if (!base || !base->snapshot_count || !has_item(updates, "action", "set-current-schema")) return NILAS_OK;
    return nl_rewrite_narrow_dates_after(&wanted->request->server->confined, base, writes, updates, err);
}

static nilas_status plan_view(void *arg, const json_t *base, json_t **out, nilas_error *err)
{
    const change *wanted = arg;
    NL_TRY(check_presence(wanted, base, err));
    if (base) return nl_view_metadata_update(base, wanted->requirements, wanted->updates, out, err);
    *out = json_incref(wanted->new_view);
    return NILAS_OK;
}

static nilas_status stage_change(nl_request *request, nl_txn *txn, const change *wanted, nilas_error *err)
{
    change *kept = NL_ARENA_NEW(&request->arena, change, 1);
    NL_TRY_ALLOC(kept);
    *kept = *wanted;
    kept->request = request;
    json_incref(kept->requirements);
    json_incref(kept->updates);
    json_incref(kept->new_view);
    return request->kind == NL_ENTRY_VIEW
               ? nl_txn_change_view(txn, kept->name, plan_view, kept, free_change, err)
               : nl_txn_change_table(txn, kept->name, plan_table, kept, free_change, err);
}

/* Makes the member "location" of `object` a folder that the server may write to: the entry's own, if there is
 * none or it is in a place that is only allowed to clients. */
static nilas_status choose_location(nl_request *request, nl_txn *txn, const char *name, json_t *object,
                                    nilas_error *err)
{
    const char *location = NULL;
    NL_TRY(nl_request_text(object, "location", false, &location, err));
    if (location && *location) NL_TRY(nl_guard_location(request, location, &location, err));
    if (location && nl_catalog_owns(request->catalog, location))
        return nl_guard_folder(request, txn, name, location, err);
    NL_TRY(nl_txn_table_folder(txn, name, &location, err));
    NL_TRY_ALLOC(json_object_set_new(object, "location", nl_json_text(location)) == 0);
    return NILAS_OK;
}

/* The commit that ends a staged create. */
static nilas_status prepare_creation(nl_request *request, nl_txn *txn, const change *wanted, nilas_error *err)
{
    nl_entry entry;
    NL_TRY(nl_rest_need_parent(request, txn, wanted->name, err));
    NL_TRY(nl_txn_lookup(txn, wanted->name, &entry, err));
    if (entry.kind == NL_ENTRY_TABLE)
        return nl_fail(err, NILAS_CONFLICT, "Requirement failed: table already exists");
    NL_TRY(nl_rest_need_free(request, txn, wanted->name, err));
    if (has_item(wanted->updates, "action", "set-location")) return NILAS_OK;
    return nl_updates_add_take(wanted->updates, json_pack("{s:s}", "action", "set-location"), err);
}

/* `body` is a CommitTableRequest or a CommitViewRequest. */
static nilas_status stage_body(nl_request *request, nl_txn *txn, const char *name, const json_t *body,
                               nilas_error *err)
{
    change wanted = {.name = name};
    NL_TRY(nl_request_member(body, "requirements", JSON_ARRAY, false, &wanted.requirements, err));
    NL_TRY(nl_request_member(body, "updates", JSON_ARRAY, true, &wanted.updates, err));
    wanted.creates =
        request->kind == NL_ENTRY_TABLE && has_item(wanted.requirements, "type", "assert-create");
    NL_TRY(wanted.creates ? prepare_creation(request, txn, &wanted, err)
                          : nl_rest_need(request, txn, name, request->kind, err));
    nl_entry entry;
    NL_TRY(nl_txn_lookup(txn, name, &entry, err));
    NL_TRY(nl_reach_add(request->caller->reach, &entry, err));
    for (size_t i = 0; i < json_array_size(wanted.updates); i++) {
        json_t *update = json_array_get(wanted.updates, i);
        nl_vending_take_back(json_object_get(update, "updates"));
        if (nl_str_equal(nl_json_str(update, "action", NULL), "set-location"))
            NL_TRY(choose_location(request, txn, name, update, err));
        NL_TRY(nl_guard_update(request, update, err));
    }
    return stage_change(request, txn, &wanted, err);
}

static nilas_status stage_commit(nl_request *request, nl_txn *txn, nilas_error *err)
{
    return stage_body(request, txn, request->name, request->json, err);
}

nilas_status nl_rest_commit(nl_request *request, nilas_error *err)
{
    bool chooses_folder = has_item(json_object_get(request->json, "requirements"), "type", "assert-create") ||
                          has_item(json_object_get(request->json, "updates"), "action", "set-location");
    return (chooses_folder ? nl_rest_write : nl_rest_write_hopeful)(request, stage_commit,
                                                                    nl_rest_reply_entry, err);
}

static nilas_status stage_transaction(nl_request *request, nl_txn *txn, nilas_error *err)
{
    json_t *changes = NULL;
    NL_TRY(nl_request_member(request->json, "table-changes", JSON_ARRAY, true, &changes, err));
    if (json_array_size(changes) > MAX_TABLE_CHANGES)
        return nl_fail(err, NILAS_INVALID, "a transaction may hold at most %d table changes",
                       MAX_TABLE_CHANGES);
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const char *name = NULL;
        NL_TRY(nl_rest_identifier(request, json_array_get(changes, i), "identifier", &name, err));
        nilas_status status = stage_body(request, txn, name, json_array_get(changes, i), err);
        if (status == NILAS_OK) continue;
        nl_error_append(err, " (in the change to %s)", name);
        return status;
    }
    return NILAS_OK;
}

nilas_status nl_rest_transaction(nl_request *request, nilas_error *err)
{
    return nl_rest_write(request, stage_transaction, NULL, err);
}

/* From a CreateTableRequest or a CreateViewRequest. The caller frees `out` even on failure. */
static nilas_status read_creation(nl_request *request, nl_txn *txn, change *out, nilas_error *err)
{
    json_t *body = request->json;
    *out = (change){.name = request->name, .creates = true};
    NL_TRY(nl_txn_need_writable(txn, request->name, err));
    NL_TRY(nl_rest_need_parent(request, txn, request->name, err));
    NL_TRY(nl_rest_need_free(request, txn, request->name, err));
    nl_vending_take_back(json_object_get(body, "properties"));
    NL_TRY(nl_guard_properties(request, json_object_get(body, "properties"), err));
    NL_TRY(choose_location(request, txn, request->name, body, err));
    const char *location = nl_json_str(body, "location", NULL);
    if (request->kind == NL_ENTRY_VIEW)
        return nl_view_metadata_create(body, location, NULL, &out->new_view, err);
    NL_TRY_ALLOC(out->updates = json_array());
    return nl_updates_create_request(out->updates, body, location, NULL, err);
}

static nilas_status stage_create(nl_request *request, nl_txn *txn, nilas_error *err)
{
    change wanted;
    nilas_status status = read_creation(request, txn, &wanted, err);
    if (status == NILAS_OK) status = stage_change(request, txn, &wanted, err);
    free_change(&wanted);
    return status;
}

nilas_status nl_rest_make_folders(nl_request *request, const char *table_folder, nilas_error *err)
{
    const char *local = nl_path_local(table_folder);
    if (!local) return NILAS_OK;
    const char *folder = nl_arena_printf(&request->arena, "%s/metadata", local);
    NL_TRY_ALLOC(folder);
    return nl_local_make_folders(folder, true, err);
}

/* A staged create commits nothing: the client sends the whole table again when it has written it. */
static nilas_status preview_create(nl_request *request, nl_txn *txn, nilas_error *err)
{
    change wanted;
    nl_metadata *table = NULL;
    nilas_status status = NILAS_OK;
    NL_CHECK(read_creation(request, txn, &wanted, err));
    NL_CHECK(nl_metadata_update(NULL, NULL, wanted.updates, &table, err));
    NL_CHECK(nl_rest_make_folders(request, table->folder, err));
    status = nl_rest_reply_staged(request, table, err);
cleanup:
    nl_metadata_release(table);
    free_change(&wanted);
    return status;
}

nilas_status nl_rest_create(nl_request *request, nilas_error *err)
{
    const char *leaf = NULL;
    bool staged = false;
    NL_TRY(nl_request_text(request->json, "name", true, &leaf, err));
    NL_TRY(nl_rest_name_below(request, request->name, leaf, &request->name, err));
    if (request->kind == NL_ENTRY_TABLE) NL_TRY(nl_request_flag(request->json, "stage-create", &staged, err));
    return staged ? nl_rest_write(request, preview_create, NULL, err)
                  : nl_rest_write(request, stage_create, nl_rest_reply_entry, err);
}
