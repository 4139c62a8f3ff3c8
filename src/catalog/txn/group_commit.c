#include "catalog/txn/group_commit.h"

#include "base/assert.h"
#include "catalog/journal/journal.h"
#include "iceberg/spec/own_properties.h"

#define MAX_TURNS 5

/* Whether only plain commits lie between the two, so that a merge would find the same base. */
static nilas_status is_plain_growth(nl_db_txn *store, const nl_id *from, nl_id to, bool *out,
                                    nilas_error *err)
{
    nl_commit start;
    NL_TRY(nl_commit_load(store, from, &start, err));
    while (!nl_id_equal(from, &to)) {
        nl_commit commit;
        NL_TRY(nl_commit_load(store, &to, &commit, err));
        if (commit.generation <= start.generation || !nl_id_is_zero(&commit.merged) ||
            !nl_id_is_zero(&commit.squashed))
            break;
        to = commit.parent;
    }
    *out = nl_id_equal(from, &to);
    return NILAS_OK;
}

typedef struct child_check {
    const nl_txn *txn;
    bool unknown; /* The head has a child that the transaction never saw. */
} child_check;

static nilas_status check_child(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    (void)value, (void)err;
    child_check *check = arg;
    *stop = check->unknown = !nl_map_find(&check->txn->slots, key);
    return NILAS_OK;
}

static nilas_status slot_holds(nl_db_txn *store, const nl_txn *txn, const nl_slot *slot, const nl_id *root,
                               bool *out, nilas_error *err)
{
    nl_view record;
    child_check children = {.txn = txn};
    NL_TRY(nl_tree_get(store, root, slot->key, &record, err));
    if (nl_record_kind(slot->base) == NL_ENTRY_NAMESPACE && slot->entry.kind != NL_ENTRY_NAMESPACE) {
        nl_key prefix;
        nl_key_children(slot->key, &prefix);
        NL_TRY(nl_tree_scan(store, root, nl_key_view(&prefix), (nl_view){0}, check_child, &children, err));
    }
    *out = nl_view_equal(record, slot->base) && !children.unknown;
    return NILAS_OK;
}

nilas_status nl_publication_judge(nl_db_txn *store, nl_publication *publication, nilas_error *err)
{
    const nl_txn *txn = publication->txn;
    const nl_revision *head = &publication->head;
    nl_revision earlier = {0};
    NL_TRY(nl_resolve_branch(NULL, store, txn->branch, &publication->head, err));
    publication->result = *head;
    if (publication->once) NL_TRY(nl_txn_find_earlier(txn, store, publication->once, head, &earlier, err));
    if (!nl_id_is_zero(&earlier.commit)) {
        publication->result = earlier;
        publication->standing = NL_STANDING_REPEATED;
        return NILAS_OK;
    }
    bool good = true;
    NL_TRY(nl_txn_judge_gate(txn, store, &good, err));
    if (good && !nl_id_equal(&head->commit, &txn->base.commit)) {
        good = nl_id_is_zero(&txn->links.forward_to.commit) && !txn->links.needs_same_head;
        if (good && txn->links.needs_same_history)
            NL_TRY(is_plain_growth(store, &txn->base.commit, head->commit, &good, err));
        for (size_t i = 0; good && i < txn->slots.len; i++)
            NL_TRY(slot_holds(store, txn, nl_txn_slot_at(txn, i), &head->root, &good, err));
    }
    publication->standing = good ? NL_STANDING_GOOD : NL_STANDING_STALE;
    return NILAS_OK;
}

static nilas_status store_commit(nl_db_txn *store, nl_publication *publication, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    const nl_txn *txn = publication->txn;
    nl_commit *commit = &publication->commit;
    NL_VEC(nl_tree_edit) edits = {0};
    nl_buf tables = {0};
    for (size_t i = 0; i < txn->slots.len; i++) {
        const nl_slot *slot = nl_txn_slot_at(txn, i);
        if (nl_slot_changed(slot)) NL_CHECK_ALLOC(NL_VEC_PUSH(&edits, (nl_tree_edit){slot->key, slot->now}));
        /* Earlier releases would let late events win, and their gc would delete the files of deleted keys. */
        if (slot->metadata && nl_metadata_property(slot->metadata, NL_SEQUENCE_PROPERTY, NULL))
            NL_CHECK(nl_settings_need_format(store, NL_FORMAT_2, err));
    }
    NL_CHECK(nl_tree_apply(store, &publication->head.root, edits.items, edits.len, &commit->root, err));
    for (size_t i = 0; i < edits.len; i++) {
        const nl_slot *slot = nl_map_find(&txn->slots, edits.items[i].key)->pointer;
        if (!nl_slot_is_namespace(slot)) nl_buf_put_sized(&tables, slot->key);
    }
    NL_CHECK_ALLOC(!tables.failed);
    commit->parent = publication->head.commit;
    commit->merged = txn->links.merged;
    commit->squashed = txn->links.squashed;
    commit->picked = txn->links.picked;
    NL_CHECK(nl_reflog_now(store, &commit->time_ms, err));
    commit->tables = nl_buf_view(&tables);
    NL_CHECK(nl_commit_store(store, commit, err));
    publication->result = (nl_revision){commit->id, commit->root, NL_REF_BRANCH};
cleanup:
    free(edits.items);
    nl_buf_free(&tables);
    return status;
}

static nilas_status move_branch(nl_db_txn *store, nl_publication *publication, nilas_error *err)
{
    const nl_txn_links *links = &publication->txn->links;
    const char *action = nl_id_is_zero(&links->merged) ? NL_ACTION_COMMIT : NL_ACTION_MERGE;
    /* A fast-forward from any other head would drop the commits made since. */
    NL_ASSERT(nl_id_is_zero(&links->forward_to.commit) ||
              nl_id_equal(&publication->head.commit, &publication->txn->base.commit));
    if (nl_id_is_zero(&links->forward_to.commit)) {
        NL_TRY(store_commit(store, publication, err));
    } else {
        publication->result = links->forward_to;
        action = "fast-forward";
    }
    if (publication->txn->is_upkeep) action = NL_ACTION_MAINTAIN;
    nl_ref ref = {publication->txn->branch, NL_REF_BRANCH, publication->result.commit};
    if (publication->once) NL_TRY(nl_once_put(store, publication->once, &ref.commit, err));
    const nl_visitor *visitor = publication->txn->catalog->visitor;
    return nl_ref_set(store, &ref, action, visitor ? visitor->name : publication->commit.author, err);
}

/* A member that cannot be judged fails alone. Once the store is being changed, a failure is everyone's: even
 * a verdict of "repeated" may rest on another member's commit. */
static nilas_status write_group(nl_ctx *ctx, nl_catalog *catalog, nl_publication *group, bool *out_tried,
                                nilas_error *err)
{
    nl_db_txn store = {0};
    nilas_status status = nl_catalog_write(ctx, catalog, &store, err);
    for (nl_publication *member = group; member && status == NILAS_OK; member = member->next) {
        member->status = nl_locks_check(&member->txn->locks, &store, member->err);
        if (member->status == NILAS_OK) member->status = nl_publication_judge(&store, member, member->err);
        if (member->status == NILAS_CONFLICT) status = nl_db_check_turn(&store, err);
        if (member->status == NILAS_OK && member->standing == NL_STANDING_GOOD)
            status = move_branch(&store, member, err);
    }
    *out_tried = status == NILAS_OK;
    if (*out_tried) status = nl_db_commit(&store, err);
    if (status == NILAS_INVALID) *out_tried = false; /* The journal refused it. */
    nl_db_end(&store);
    return status;
}

/* A write that lost its turn has committed nothing, and is made again. But its entry may be in the journal
 * until another passes over it, and a recovery would need its files. */
static void publish_group(nl_catalog *catalog, nl_publication *group)
{
    nilas_error error;
    nilas_status status = NILAS_CONFLICT;
    /* One member's cancellation must not fail the others. */
    nl_ctx shared = {.threads = 1, .storage_settings = group->txn->ctx->storage_settings};
    int turns = nl_catalog_is_shared(catalog) ? MAX_TURNS : 1;
    while (status == NILAS_CONFLICT && turns--) {
        bool tried = false;
        for (nl_publication *member = group; member; member = member->next) member->status = NILAS_OK;
        status = write_group(group->next ? &shared : group->txn->ctx, catalog, group, &tried, &error);
        for (nl_publication *member = group; member; member = member->next) {
            member->may_have_landed =
                tried && member->status == NILAS_OK && member->standing == NL_STANDING_GOOD;
            member->is_in_journal |= member->may_have_landed;
        }
    }
    for (nl_publication *member = group; member; member = member->next) {
        if (member->status != NILAS_OK) continue;
        member->status = status;
        if (status != NILAS_OK && member->err) *member->err = error;
    }
}

/* Called and left with the catalog's lock held. */
static void lead_group(nl_catalog *catalog)
{
    nl_publication *group = NULL;
    NL_ASSERT(!catalog->state->publishing && catalog->state->waiting);
    while (catalog->state->waiting) {
        nl_publication *member = catalog->state->waiting;
        catalog->state->waiting = member->next;
        member->next = group;
        group = member;
    }
    catalog->state->publishing = true;
    nl_catalog_unlock(catalog);
    publish_group(catalog, group);
    nl_catalog_lock(catalog);
    NL_ASSERT(catalog->state->publishing);
    catalog->state->publishing = false;
    /* The next leader comes first, since all who wait also wait for it. */
    if (catalog->state->waiting) pthread_cond_signal(&catalog->state->waiting->turn);
    for (; group; group = group->next) {
        NL_ASSERT(!group->done);
        group->done = true;
        pthread_cond_signal(&group->turn);
    }
}

nilas_status nl_publish(nl_publication *publication, nilas_error *err)
{
    nl_catalog *catalog = publication->txn->catalog;
    publication->status = NILAS_OK;
    publication->err = err;
    publication->done = false;
    pthread_cond_init(&publication->turn, NULL);
    nl_catalog_lock(catalog);
    publication->next = catalog->state->waiting;
    catalog->state->waiting = publication;
    while (!publication->done) {
        if (catalog->state->publishing)
            pthread_cond_wait(&publication->turn, &catalog->state->lock);
        else
            lead_group(catalog);
    }
    nl_catalog_unlock(catalog);
    pthread_cond_destroy(&publication->turn);
    return publication->status;
}
