/* Committing, in this order:
 *
 * 1. Lock the names that change, and compare the transaction with the branch's head. By its standing:
 *      repeated   the head has its idempotency key (once.c): stop.
 *      stale      a name that it looked at has changed: rebase, and start again.
 *      good       go on, unless it changes nothing.
 * 2. Save the new metadata files, and sync every new file with its folder, all at once.
 * 3. Compare again inside the store's write, and if it is still good, swap the ref durably (group_commit.h).
 *    Otherwise act on the standing as in 1.
 * 4. On main, write the version hints.
 *
 * The comparison in 3 alone makes a commit right. The locks only make writers of one table take turns, so
 * that they do not waste work. A crash before 3 ends leaves only files that nothing names, which gc removes.
 */
#include "base/assert.h"
#include "base/pool.h"
#include "catalog/read/metadata_cache.h"
#include "catalog/read/view.h"
#include "catalog/txn/group_commit.h"
#include "catalog/txn/version_hint.h"
#include "io/path.h"
#include "io/remote.h"

#define MAX_ATTEMPTS 1000
/* The kernel's list of locks is linear. Past this many, the check in step 3 alone finds races. */
#define MAX_NAME_LOCKS 256
#define MAX_TEXT_BYTES ((size_t)1 << 20)
#define NAMES_IN_MESSAGE 3

static nilas_status lock_names(nl_txn *txn, uint64_t *held, bool *out_took, nilas_error *err)
{
    uint32_t numbers[MAX_NAME_LOCKS];
    size_t count = 0;
    uint64_t sum = 0;
    for (size_t i = 0; i < txn->slots.len && count < MAX_NAME_LOCKS; i++) {
        const nl_slot *slot = nl_txn_slot_at(txn, i);
        if (!nl_slot_changed(slot) && !slot->contended) continue;
        numbers[count] = nl_locks_number(txn->branch, slot->key);
        sum += numbers[count++];
    }
    *out_took = sum != *held;
    *held = sum;
    return *out_took ? nl_locks_take_names(txn->ctx, &txn->locks, numbers, count, err) : NILAS_OK;
}

static nilas_status judge(nl_publication *publication, nilas_error *err)
{
    nl_db_txn reader;
    NL_TRY(nl_db_reread(publication->txn->catalog->db, &reader, err));
    nilas_status status = nl_publication_judge(&reader, publication, err);
    nl_db_end(&reader);
    return status;
}

bool nl_txn_has_changes(const nl_txn *txn)
{
    const nl_txn_links *links = &txn->links;
    for (size_t i = 0; i < txn->slots.len; i++)
        if (nl_slot_changed(nl_txn_slot_at(txn, i))) return true;
    return !nl_id_is_zero(&links->merged) || !nl_id_is_zero(&links->squashed) ||
           !nl_id_is_zero(&links->forward_to.commit);
}

/* Two tasks for each slot: to save its metadata, and to read ahead for its version hint. */
static nilas_status save_slot(void *arg, size_t task, nilas_error *err)
{
    nl_txn *txn = arg;
    const nl_slot *slot = nl_txn_slot_at(txn, task / 2);
    NL_ASSERT(!slot->metadata || slot->entry.kind == NL_ENTRY_TABLE);
    if (!slot->metadata) return NILAS_OK;
    if (task % 2 == 0) return nl_metadata_save(slot->metadata, txn->writes, err);
    if (strcmp(txn->branch, NL_MAIN_BRANCH) == 0)
        nl_hint_prepare(txn->ctx, txn->catalog, slot->key, slot->base, &slot->entry);
    return NILAS_OK;
}

static nilas_status sync_files(nl_txn *txn, nilas_error *err)
{
    nl_ctx waiting = {.threads = nl_path_local(txn->catalog->tables) ? 1 : NL_REMOTE_REQUESTS};
    NL_TRY(nl_parallel_for(&waiting, 2 * txn->slots.len, save_slot, txn, err));
    for (size_t i = 0; i < txn->step_writes.len; i++)
        NL_TRY_ALLOC(nl_writes_absorb(txn->writes, txn->step_writes.items[i]));
    return nl_writes_sync(txn->writes, err);
}

/* "Create db.a; update db.b". Namespaces are named only when no table or view changed. */
static const char *describe(nl_txn *txn)
{
    static const char *const verbs[][2] = {
        {"Create", "; create"}, {"Drop", "; drop"}, {"Update", "; update"}};
    nl_buf text = {0};
    size_t count = 0;
    for (int pass = 0; pass < 2 && !count; pass++) {
        for (size_t i = 0; i < txn->slots.len; i++) {
            const nl_slot *slot = nl_txn_slot_at(txn, i);

            if (!nl_slot_changed(slot) || nl_slot_is_namespace(slot) != pass || ++count > NAMES_IN_MESSAGE)
                continue;
            size_t verb = slot->base.data ? 1 + (slot->now.data != NULL) : 0;
            nl_buf_printf(&text, "%s %s%s", verbs[verb][count > 1], pass ? "namespace " : "",
                          slot->entry.name);
        }
    }
    if (count > NAMES_IN_MESSAGE) nl_buf_printf(&text, "; and %zu more", count - NAMES_IN_MESSAGE);
    const char *message = nl_arena_str(&txn->arena, nl_buf_cstr(&text));
    nl_buf_free(&text);
    return message;
}

static nilas_status keep_meta(nl_txn *txn, const json_t *meta, const char **out, nilas_error *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    *out = "{}";
    if (!meta) return NILAS_OK;
    if (!json_is_object(meta))
        return nl_fail(err, NILAS_INVALID, "a commit's meta must be an object of strings");
    json_object_foreach ((json_t *)meta, key, value) {
        if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value))
            return nl_fail(err, NILAS_INVALID, "the meta '%.200s' is not text", key);
    }
    nl_buf text = {0};
    nl_buf_put_json(&text, meta);
    *out = text.failed ? NULL : nl_arena_str(&txn->arena, nl_buf_cstr(&text));
    nl_buf_free(&text);
    NL_TRY_ALLOC(*out);
    return NILAS_OK;
}

static nilas_status try_commit(nl_publication *publication, const char *message, nilas_error *err)
{
    nl_txn *txn = publication->txn;
    nl_commit *commit = &publication->commit;
    NL_ASSERT(txn->finished && txn->locks.path);
    NL_ASSERT(publication->standing == NL_STANDING_GOOD && !publication->may_have_landed);
    commit->message = message ? message : describe(txn);
    NL_TRY_ALLOC(commit->message);
    if (strlen(commit->message) + strlen(commit->author) + strlen(commit->meta) > MAX_TEXT_BYTES)
        return nl_fail(err, NILAS_INVALID, "a commit's message and meta may take at most 1 MiB");
    NL_TRY(sync_files(txn, err));
    NL_TRY(nl_ctx_check(txn->ctx, err));
    nilas_status status = nl_publish(publication, err);
    nl_writes_keep(txn->writes, publication->is_in_journal);
    /* Callers take any other failure to mean that nothing happened. */
    if (status == NILAS_OK || !publication->may_have_landed) return status;
    if (err) err->status = NILAS_IO;
    return NILAS_IO;
}

/* Reads metadata, so it is no part of judging, which the store's write waits for. It need not be: what it
 * finds stays true for as long as the standing is good. */
static nilas_status look_for_key(nl_publication *publication, nilas_error *err)
{
    bool held = false;
    if (!publication->txn->once || publication->txn->is_job_step ||
        publication->standing == NL_STANDING_REPEATED)
        return NILAS_OK;
    NL_TRY(nl_txn_tables_hold(publication->txn, publication->txn->once, &publication->head.root, &held, err));
    if (held) publication->standing = NL_STANDING_REPEATED;
    return NILAS_OK;
}

static nilas_status commit_in_turn(nl_publication *publication, const char *message, nilas_error *err)
{
    nl_txn *txn = publication->txn;
    uint64_t held = 0;
    bool relocked = false;
    NL_TRY(lock_names(txn, &held, &relocked, err));
    NL_TRY(judge(publication, err));
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        NL_TRY(nl_ctx_check(txn->ctx, err));
        NL_TRY(look_for_key(publication, err));
        if (publication->standing == NL_STANDING_REPEATED) return NILAS_OK;
        if (publication->standing == NL_STANDING_STALE) {
            NL_TRY(nl_txn_rebase(txn, &publication->head, err));
            NL_TRY(lock_names(txn, &held, &relocked, err));
            publication->standing = NL_STANDING_GOOD;
            if (relocked) NL_TRY(judge(publication, err));
            continue;
        }
        if (!nl_txn_has_changes(txn)) return NILAS_OK;
        NL_TRY(nl_txn_need_rights(txn, err));
        NL_TRY(try_commit(publication, message, err));
        if (publication->may_have_landed) return NILAS_OK;
    }
    return nl_fail(err, NILAS_CONFLICT, "branch '%s' keeps moving; try again", txn->branch);
}

static void pass_on_changes(nl_txn *txn)
{
    for (size_t i = 0; i < txn->slots.len; i++) {
        const nl_slot *slot = nl_txn_slot_at(txn, i);
        nl_entry old = {0};
        if (nl_slot_changed(slot) && !nl_slot_is_namespace(slot))
            nl_view_note(txn->catalog, txn->branch, slot->key);
        if (!slot->metadata) continue;
        (void)nl_record_decode(txn->catalog, slot->key, slot->base, &txn->arena, &old, NULL);
        nl_metadata_cache_put(txn->catalog, slot->metadata, old.metadata_location);
    }
}

/* The slots say what a commit changed, but not what a fast-forward did. */
static void write_hints(const nl_publication *publication)
{
    nl_txn *txn = publication->txn;
    nl_differences changes = {0};
    bool is_known = nl_id_is_zero(&txn->links.forward_to.commit);
    for (size_t i = 0; is_known && i < txn->slots.len; i++) {
        const nl_slot *slot = nl_txn_slot_at(txn, i);
        if (nl_slot_changed(slot))
            is_known = NL_VEC_PUSH(&changes, (nl_difference){slot->key, slot->base, slot->now});
    }
    nl_hints_follow(txn->ctx, txn->catalog, &publication->head.root, &publication->result.root,
                    is_known ? &changes : NULL);
    free(changes.items);
}

nilas_status nl_txn_commit(nl_txn *txn, const nl_commit_options *options, nl_commit_result *out,
                           nilas_error *err)
{
    static const nl_commit_options defaults = {0};
    if (!options) options = &defaults;
    NL_ASSERT(!txn->is_pretended);
    if (txn->finished || txn->locks.taken_at_fork != nl_db_fork_count())
        return nl_fail(err, NILAS_INVALID,
                       "the transaction has ended, or is another process's; begin another");
    nl_publication publication = {.txn = txn, .once = options->once};
    publication.commit.author = options->author ? options->author : nl_catalog_author(txn->catalog);
    NL_TRY(keep_meta(txn, options->meta, &publication.commit.meta, err));
    txn->finished = true;
    nilas_status status = commit_in_turn(&publication, options->message, err);
    bool changed = status == NILAS_OK && publication.may_have_landed;
    NL_ASSERT(!changed || publication.standing == NL_STANDING_GOOD);
    if (changed) pass_on_changes(txn);
    nl_locks_drop_names(&txn->locks);
    if (changed && strcmp(txn->branch, NL_MAIN_BRANCH) == 0) write_hints(&publication);
    /* Nothing more will be written, so gc need not wait for the transaction to be freed. */
    nl_locks_release(&txn->locks);
    if (status == NILAS_OK && out)
        *out = (nl_commit_result){publication.result, changed, publication.standing == NL_STANDING_REPEATED};
    return status;
}
