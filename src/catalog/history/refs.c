/* Listing, making, dropping, moving and protecting branches and tags. */
#include "base/clock.h"
#include "catalog/history/history.h"
#include "catalog/journal/journal.h"
#include "catalog/read/view.h"
#include "catalog/store/locks.h"
#include "catalog/store/protection.h"
#include "catalog/txn/version_hint.h"

static nilas_status describe_ref(const nl_catalog *catalog, nl_db_txn *txn, const nl_ref *ref, json_t **out,
                                 nilas_error *err)
{
    char time[NL_TIME_TEXT_SIZE];
    nl_commit commit;
    nl_protection protection;
    NL_TRY(nl_protection_get(txn, ref->name, &protection, err));
    NL_TRY(nl_commit_load(txn, &ref->commit, &commit, err));
    nl_grant_set grants = nl_view_grants(catalog, ref->name, NL_MAY_READ);
    NL_TRY(nl_view_censor(catalog, txn, grants, &commit, NULL, err));
    nl_time_format_ms(commit.time_ms, time);
    *out = json_pack("{so ss so ss so}", "name", nl_json_text(ref->name), "type", nl_ref_kind_name(ref->kind),
                     "commit", nl_id_json(&ref->commit), "timestamp", time, "message",
                     nl_json_text(commit.message));
    NL_TRY_ALLOC(*out);
    if (protection.is_on) NL_TRY_ALLOC(json_object_set_new(*out, "protected", json_true()) == 0);
    if (*protection.checks && nl_view_shows_all(catalog, grants))
        NL_TRY_ALLOC(json_object_set_new(*out, "checks", nl_json_text(protection.checks)) == 0);
    if (!ref->has_max_age) return NILAS_OK;
    nl_time_format_ms(ref->used_ms + NL_MIN(ref->max_age_ms, INT64_MAX - ref->used_ms), time);
    NL_TRY_ALLOC(json_object_update_new(*out, json_pack("{sI ss}", "max_age_ms", (json_int_t)ref->max_age_ms,
                                                        "expires", time)) == 0);
    return NILAS_OK;
}

nilas_status nl_refs_list(nl_catalog *catalog, nl_ref_kind kind, json_t **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_db_txn txn = {0};
    nl_arena arena = {0};
    nl_refs refs = {0};
    json_t *list = json_array();
    NL_CHECK_ALLOC(list);
    NL_CHECK(nl_db_read(catalog->db, &txn, err));
    NL_CHECK(nl_view_refs(catalog, &txn, &arena, &refs, err));
    for (size_t i = 0; i < refs.len; i++) {
        json_t *item = NULL;
        if (kind != NL_REF_NONE && refs.items[i].kind != kind) continue;
        NL_CHECK(describe_ref(catalog, &txn, &refs.items[i], &item, err));
        NL_CHECK_ALLOC(json_array_append_new(list, item) == 0);
    }
    *out = json_incref(list);
cleanup:
    nl_db_end(&txn);
    json_decref(list);
    free(refs.items);
    nl_arena_free(&arena);
    return status;
}

/* A change to one ref. gc is kept out, so that a commit cannot be collected as a ref comes to it. */
typedef struct ref_edit {
    nl_locks locks;
    nl_db_txn txn;
    json_t *result;
} ref_edit;

static nilas_status edit_begin(nl_ctx *ctx, nl_catalog *catalog, ref_edit *edit, nilas_error *err)
{
    NL_TRY(nl_locks_share(ctx, catalog, &edit->locks, err));
    NL_TRY(nl_catalog_write(ctx, catalog, &edit->txn, err));
    return nl_locks_check(&edit->locks, &edit->txn, err);
}

static nilas_status edit_end(ref_edit *edit, nilas_status status, json_t **out)
{
    nl_db_end(&edit->txn);
    nl_locks_release(&edit->locks);
    if (status == NILAS_OK && out) *out = json_incref(edit->result);
    json_decref(edit->result);
    return status;
}

/* `ref` lacks only its commit. */
static nilas_status create(nl_ctx *ctx, nl_catalog *catalog, nl_ref ref, const char *at, bool may_exist,
                           json_t **out, bool *out_created, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    ref_edit edit = {0};
    nl_ref old;
    NL_TRY(nl_ref_check_name(ref.name, err));
    NL_TRY(nl_view_need_branching(catalog, ref.name, err));
    NL_CHECK(edit_begin(ctx, catalog, &edit, err));
    NL_CHECK(nl_ref_get(&edit.txn, ref.name, &old, err));
    *out_created = old.kind == NL_REF_NONE;
    if (!*out_created && !(may_exist && old.kind == ref.kind))
        NL_CHECK(nl_fail(err, NILAS_EXISTS, "%s '%s' already exists", nl_ref_kind_name(old.kind), ref.name));
    if (ref.has_max_age) NL_CHECK(nl_protection_refuse(&edit.txn, ref.name, "given a maximum age", err));
    nl_revision start = {.commit = old.commit};
    if (*out_created) NL_CHECK(nl_resolve_version(catalog, &edit.txn, at, &start, err));
    if (*out_created) NL_CHECK(nl_view_need_no_gain(catalog, &edit.txn, ref.name, &start, err));
    ref.commit = start.commit;
    NL_CHECK(describe_ref(catalog, &edit.txn, &ref, &edit.result, err));
    NL_CHECK(*out_created ? nl_ref_set(&edit.txn, &ref, "create", nl_catalog_author(catalog), err)
                          : nl_ref_put(&edit.txn, &ref, err));
    status = nl_db_commit(&edit.txn, err);
cleanup:
    return edit_end(&edit, status, out);
}

nilas_status nl_ref_create(nl_ctx *ctx, nl_catalog *catalog, nl_ref_kind kind, const char *name,
                           const char *at, json_t **out, nilas_error *err)
{
    bool created = false;
    nl_ref ref = {name, kind == NL_REF_TAG ? NL_REF_TAG : NL_REF_BRANCH};
    return create(ctx, catalog, ref, at, false, out, &created, err);
}

nilas_status nl_branch_create_aged(nl_ctx *ctx, nl_catalog *catalog, const char *name, const char *at,
                                   int64_t max_age_ms, bool may_exist, json_t **out, bool *out_created,
                                   nilas_error *err)
{
    if (strcmp(name, NL_MAIN_BRANCH) == 0)
        return nl_fail(err, NILAS_INVALID, "main is never dropped, so it has no maximum age");
    nl_ref ref = {name, NL_REF_BRANCH, .has_max_age = max_age_ms >= 0, .max_age_ms = max_age_ms,
                  .used_ms = nl_catalog_now_ms(catalog)};
    return create(ctx, catalog, ref, at, may_exist, out, out_created, err);
}

nilas_status nl_ref_drop(nl_ctx *ctx, nl_catalog *catalog, nl_ref_kind kind, const char *name, json_t **out,
                         nilas_error *err)
{
    nilas_status status = NILAS_OK;
    ref_edit edit = {0};
    nl_ref ref;
    if (strcmp(name, NL_MAIN_BRANCH) == 0) return nl_fail(err, NILAS_INVALID, "main cannot be dropped");
    NL_TRY(nl_view_need_branching(catalog, name, err));
    NL_CHECK(nl_locks_share(ctx, catalog, &edit.locks, err));
    NL_CHECK(nl_catalog_write_to_free(ctx, catalog, &edit.txn, err));
    NL_CHECK(nl_ref_get(&edit.txn, name, &ref, err));
    if (ref.kind == NL_REF_NONE)
        NL_CHECK(nl_fail(err, NILAS_NOT_FOUND, "no %s '%.200s'", nl_ref_kind_name(kind), name));
    if (kind != NL_REF_NONE && ref.kind != kind)
        NL_CHECK(nl_fail(err, NILAS_NOT_FOUND, "'%s' is a %s, not a %s", name, nl_ref_kind_name(ref.kind),
                         nl_ref_kind_name(kind)));
    NL_CHECK(nl_protection_refuse(&edit.txn, name, "dropped", err));
    NL_CHECK(describe_ref(catalog, &edit.txn, &ref, &edit.result, err));
    NL_CHECK(nl_ref_set(&edit.txn, &(nl_ref){.name = name}, "drop", nl_catalog_author(catalog), err));
    status = nl_db_commit(&edit.txn, err);
cleanup:
    return edit_end(&edit, status, out);
}

nilas_status nl_ref_reset(nl_ctx *ctx, nl_catalog *catalog, const char *branch, const char *to, json_t **out,
                          nilas_error *err)
{
    nilas_status status = NILAS_OK;
    ref_edit edit = {0};
    nl_revision old;
    nl_revision new;
    if (!branch) branch = NL_MAIN_BRANCH;
    NL_TRY(nl_view_need_branching(catalog, branch, err));
    NL_CHECK(edit_begin(ctx, catalog, &edit, err));
    NL_CHECK(nl_resolve_branch(catalog, &edit.txn, branch, &old, err));
    NL_CHECK(nl_protection_refuse(&edit.txn, branch,
                                  "reset; revert its commits on another branch, and merge that", err));
    NL_CHECK(nl_resolve_version(catalog, &edit.txn, to, &new, err));
    NL_CHECK(nl_view_need_no_gain(catalog, &edit.txn, branch, &new, err));
    edit.result = json_pack("{ss so so}", "branch", branch, "previous", nl_id_json(&old.commit), "commit",
                            nl_id_json(&new.commit));
    NL_CHECK_ALLOC(edit.result);
    if (nl_id_equal(&old.commit, &new.commit)) goto cleanup;
    NL_CHECK(nl_ref_set(&edit.txn, &(nl_ref){branch, NL_REF_BRANCH, new.commit}, "reset",
                        nl_catalog_author(catalog), err));
    NL_CHECK(nl_db_commit(&edit.txn, err));
    if (strcmp(branch, NL_MAIN_BRANCH) == 0) nl_hints_follow(ctx, catalog, &old.root, &new.root, NULL);
cleanup:
    return edit_end(&edit, status, out);
}

static nilas_status set_protection(nl_db_txn *txn, nl_ref *ref, bool is_on, const char *checks,
                                   const char *author, nilas_error *err)
{
    nl_protection old;
    if (checks && ref->kind == NL_REF_TAG)
        return nl_fail(err, NILAS_INVALID, "'%s' is a tag, which never moves, so it has no checks",
                       ref->name);
    NL_TRY(nl_protection_get(txn, ref->name, &old, err));
    if (is_on == old.is_on && (!checks || strcmp(checks, old.checks) == 0)) return NILAS_OK;
    ref->has_max_age = false;
    NL_TRY(nl_ref_put(txn, ref, err));
    NL_TRY(nl_protection_put(txn, ref->name, &(nl_protection){is_on, checks ? checks : ""}, err));
    return nl_ref_set(txn, ref, is_on ? "protect" : "unprotect", author, err);
}

nilas_status nl_ref_protect(nl_ctx *ctx, nl_catalog *catalog, const char *name, bool is_on,
                            const char *checks, json_t **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    ref_edit edit = {0};
    nl_ref ref;
    NL_TRY(nl_ref_check_name(name, err));
    NL_CHECK(edit_begin(ctx, catalog, &edit, err));
    NL_CHECK(nl_ref_get(&edit.txn, name, &ref, err));
    if (ref.kind == NL_REF_NONE) NL_CHECK(nl_fail(err, NILAS_NOT_FOUND, "no branch or tag '%s'", name));
    NL_CHECK(set_protection(&edit.txn, &ref, is_on, checks, nl_catalog_author(catalog), err));
    NL_CHECK(describe_ref(catalog, &edit.txn, &ref, &edit.result, err));
    status = nl_db_commit(&edit.txn, err);
cleanup:
    return edit_end(&edit, status, out);
}

typedef struct reflog_list {
    const nl_catalog *catalog;
    nl_db_txn txn;
    json_t *items;
    size_t limit;
} reflog_list;

static nilas_status list_move(void *arg, const nl_reflog_entry *entry, bool *stop, nilas_error *err)
{
    reflog_list *list = arg;
    char time[NL_TIME_TEXT_SIZE];
    nl_commit commit;
    nl_sight sight = NL_SEES_NONE;
    nl_grant_set grants = nl_view_grants(list->catalog, entry->name, NL_MAY_READ);
    if (!grants) return NILAS_OK;
    NL_TRY(nl_commit_load(&list->txn, nl_id_is_zero(&entry->commit) ? &entry->previous : &entry->commit,
                          &commit, err));
    NL_TRY(nl_view_censor(list->catalog, &list->txn, grants, &commit, &sight, err));
    if (sight == NL_SEES_NONE && nl_action_commits(entry->action)) return NILAS_OK;
    nl_time_format_ms(entry->time_ms, time);
    json_t *item = json_pack("{so so so ss so so so}", "ref", nl_json_text(entry->name), "previous",
                             nl_id_json(&entry->previous), "commit", nl_id_json(&entry->commit), "timestamp",
                             time, "action", nl_json_text(entry->action), "author",
                             *entry->author ? nl_json_text(entry->author) : json_null(), "message",
                             nl_json_text(commit.message));
    NL_TRY_ALLOC(json_array_append_new(list->items, item) == 0);
    *stop = json_array_size(list->items) == list->limit;
    return NILAS_OK;
}

nilas_status nl_reflog_list(nl_catalog *catalog, const char *name, size_t limit, json_t **out,
                            nilas_error *err)
{
    nilas_status status = NILAS_OK;
    reflog_list list = {catalog, .items = json_array(), .limit = limit};
    NL_CHECK_ALLOC(list.items);
    NL_CHECK(nl_db_read(catalog->db, &list.txn, err));
    NL_CHECK(nl_reflog_scan(&list.txn, name, list_move, &list, err));
    *out = json_incref(list.items);
cleanup:
    nl_db_end(&list.txn);
    json_decref(list.items);
    return status;
}
