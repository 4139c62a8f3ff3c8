/* The order of a job's steps, in the live graph or in a staging graph. */
#include "base/block.h"
#include "graph/diff/diff.h"
#include "graph/job/cursor.h"
#include "graph/send/send.h"

/* So few changes beside a unique constraint go in one query, which leaves nothing behind if they break it. */
#define MAX_GUARDED_CHANGES 10000

/* With order_by, several rows for a key are meant. */
static void note_shared_keys(const nl_job *job, const nl_feed *feed)
{
    size_t count = 0;
    nl_buf example = {0};
    for (size_t i = 0; job->tally.shared_keys && !feed->order.count && i < feed->slots.len; i++)
        if ((feed->slots.items[i].flags & NL_SLOT_SHARED) && !count++)
            nl_key_describe(&example, feed, feed->keys.entries[i].key);
    if (count)
        nl_ctx_message(
            job->ctx,
            "%s has rows that share a key (%zu key%s, such as %.100s), and the graph holds only the "
            "last of each; to keep all, give the entry a unique 'key'",
            feed->table, count, count == 1 ? "" : "s", nl_buf_cstr(&example));
    nl_buf_free(&example);
}

static nilas_status read_feeds(nl_job *job, bool is_edge, nilas_error *err)
{
    for (size_t i = 0; i < job->feed_count; i++)
        if (job->feeds[i].entry->is_edge == is_edge) NL_TRY(nl_feed_read_changes(job, &job->feeds[i], err));
    NL_TRY((is_edge ? nl_group_edge_feeds : nl_group_vertex_feeds)(job, err));
    for (size_t g = 0; g < job->groups[is_edge].len; g++) {
        nl_group *group = job->groups[is_edge].items[g];
        NL_TRY(nl_group_find_changes(job, group, err));
        if (job->revise_reason && !is_edge) NL_TRY(nl_locate_swept(job, group, err));
        /* A staged load now has all these edges, and only one with a key of its own is found by it again. */
        if (job->staging && !nl_group_lead(group)->key.count) nl_feed_drop_hash(nl_group_lead(group));
    }
    return NILAS_OK;
}

static nilas_status send_strays(nl_job *job, nl_action action, bool is_edge, nilas_error *err)
{
    for (size_t i = 0; i < job->strays.len; i++) {
        const nl_element *stray = &job->strays.items[i];
        nl_graph_change change = {.action = action,
                                  .label = job->labels.items[stray->label],
                                  .id = stray->id,
                                  .ends = {stray->from, stray->to}};
        if (stray->in_use != (action == NL_DO_UNLABEL) || change.label->is_edge != is_edge) continue;
        job->tally.deleted += action == NL_DO_DELETE;
        NL_TRY(nl_send(job, &change, err));
    }
    return nl_send_finish(job, false, err);
}

static bool has_unique(const nl_job *job)
{
    for (size_t i = 0; i < job->inventory.constrained.len; i++) {
        nl_view label = {0};
        nl_graph_index index = nl_index_of_key(job->inventory.constrained.entries[i].key, &label);
        if (index.kind == NL_INDEX_UNIQUE && nl_map_find(&job->label_names[index.is_edge], label))
            return true;
    }
    return false;
}

static nilas_status send_removals(nl_job *job, nl_action action, nilas_error *err)
{
    NL_TRY(nl_edges_send_removals(job, action, err));
    NL_TRY(send_strays(job, action, true, err));
    NL_TRY(nl_send_finish(job, true, err));
    NL_TRY(nl_vertices_send_removals(job, action, err));
    NL_TRY(send_strays(job, action, false, err));
    return nl_send_finish(job, true, err);
}

/* When a query fails that created after it deleted, FalkorDB 4.16 brings the deleted back under other ids,
 * and so tears their edges. So one query deletes last, and until then only exempts from the constraints. */
static nilas_status send_in_place(nl_job *job, nilas_error *err)
{
    bool frees = job->effect == NL_EFFECT_WRITE && has_unique(job);
    if (!job->in_one_query || frees)
        NL_TRY(send_removals(job, job->in_one_query ? NL_DO_EXEMPT : NL_DO_DELETE, err));
    NL_TRY(send_strays(job, NL_DO_UNLABEL, false, err));
    if (frees) NL_TRY(nl_vertices_send(job, NL_PASS_VACATE, err));
    if (frees) NL_TRY(nl_edges_send(job, NL_PASS_VACATE, err));
    NL_TRY(nl_send_finish(job, true, err));
    NL_TRY(nl_vertices_send(job, NL_PASS_WRITE, err));
    NL_TRY(nl_send_finish(job, true, err));
    NL_TRY(nl_edges_send(job, NL_PASS_WRITE, err));
    NL_TRY(nl_send_finish(job, true, err));
    return job->in_one_query ? send_removals(job, NL_DO_DELETE, err) : NILAS_OK;
}

static size_t count_changes(const nl_job *job)
{
    size_t count = job->strays.len;
    for (const nl_feed *feed = job->feeds; feed < job->feeds + job->feed_count; feed++)
        for (size_t i = 0; feed == nl_group_lead(feed->group) && i < feed->slots.len; i++)
            count += (feed->slots.items[i].flags & NL_SLOT_CHANGED) != 0;
    return count;
}

static bool wants_one_query(const nl_job *job)
{
    if (job->in_batches) return false;
    if (job->session->mapping.atomic)
        return !job->reload_reason || count_changes(job) <= NL_MAX_CHANGES_IN_ONE_QUERY;
    return has_unique(job) && count_changes(job) <= MAX_GUARDED_CHANGES;
}

/* Every row that can be refused is, before the first write. */
static nilas_status apply_in_place(nl_job *job, nilas_error *err)
{
    nl_session *session = job->session;
    NL_TRY(read_feeds(job, false, err));
    NL_TRY(read_feeds(job, true, err));
    NL_TRY(nl_edges_want_ends(job, err));
    NL_TRY(nl_vertices_plan(job, err));
    NL_TRY(nl_edges_plan(job, err));
    NL_TRY(nl_locate_strays(job, err));
    NL_TRY(nl_vertices_plan_removals(job, err));
    if (job->effect != NL_EFFECT_WRITE) return send_in_place(job, err);

    job->in_one_query = wants_one_query(job);
    if (job->in_one_query) NL_TRY(send_in_place(job, err));
    NL_TRY(nl_ledger_write_take(session, &job->ledger, nl_cursor_pending(job), false, err));
    NL_TRY(nl_index_mark(session, job->graph, &job->inventory, err));
    /* A constraint is checked against its index; and a sync that died may have dropped one that is still
     * listed. */
    if (job->inventory.building &&
        (job->inventory.constrained.len || json_object_get(job->ledger.record, "former")))
        NL_TRY(nl_index_wait(session, job->graph, &job->inventory, err));
    NL_TRY(nl_indexes_retire(job, err));
    NL_TRY(job->in_one_query ? nl_send_gathered(job, err) : send_in_place(job, err));
    NL_TRY(nl_indexes_finish(job, &job->inventory, err));
    if (!*job->inventory.marker)
        return nl_fail(err, NILAS_CONFLICT, "the graph '%s' was deleted during this sync; run it again",
                       job->graph);
    return nl_ledger_write_take(session, &job->ledger, nl_cursor_record(job, &job->inventory), false, err);
}

/* The edges are read while the server takes in the nodes and indexes them. */
static nilas_status fill_staging(nl_job *job, nl_inventory *staged, nilas_error *err)
{
    nl_session *session = job->session;
    bool writes = job->effect == NL_EFFECT_WRITE;
    NL_TRY(read_feeds(job, false, err));
    NL_TRY(nl_vertices_plan(job, err));
    NL_TRY(nl_vertices_send(job, NL_PASS_BULK, err));
    NL_TRY(nl_send_finish(job, false, err));
    if (writes) NL_TRY(nl_index_mark(session, job->graph, staged, err));
    if (writes) NL_TRY(nl_indexes_start(job, false, staged, err));
    nl_blocks_trim();
    NL_TRY(read_feeds(job, true, err));
    nl_blocks_trim();
    NL_TRY(nl_edges_plan(job, err));
    if (writes) NL_TRY(nl_index_wait(session, job->graph, staged, err));
    NL_TRY(nl_vertices_send(job, NL_PASS_WRITE, err));
    NL_TRY(nl_send_finish(job, true, err));
    NL_TRY(nl_edges_send(job, NL_PASS_WRITE, err));
    return nl_send_finish(job, true, err);
}

static nilas_status swap_in(nl_job *job, nl_inventory *staged, bool *out_applied, nilas_error *err)
{
    nl_session *session = job->session;
    NL_TRY(nl_indexes_start(job, false, staged, err));
    NL_TRY(nl_indexes_start(job, true, staged, err));
    NL_TRY(nl_inventory_read(session, session->graph, &job->inventory, err));
    /* While a label's indexes are being built, the server lists the old ones too. */
    if (job->inventory.building) NL_TRY(nl_index_wait(session, session->graph, &job->inventory, err));
    if (job->inventory.exists) NL_TRY(nl_indexes_carry(job, staged, err));
    NL_TRY(nl_indexes_finish(job, staged, err));
    NL_TRY(nl_inventory_read(session, session->graph, &job->inventory, err));
    *out_applied = nl_cursor_may_replace(job, &job->inventory);
    if (!*out_applied) return NILAS_OK;
    if (session->ledger_file)
        NL_TRY(nl_ledger_write_take(session, &job->ledger, nl_cursor_pending(job), false, err));
    return nl_ledger_write_take(session, &job->ledger, nl_cursor_record(job, staged), true, err);
}

static nilas_status apply(nl_job *job, bool *out_applied, nilas_error *err)
{
    nl_inventory staged = {0};
    bool writes = job->effect == NL_EFFECT_WRITE;
    *out_applied = true;
    if (writes) NL_TRY(nl_staging_drop(job->session, err));
    if (!job->staging) return apply_in_place(job, err);

    job->graph = job->session->staging_key;
    nilas_status status = fill_staging(job, &staged, err);
    if (writes && status == NILAS_OK) status = swap_in(job, &staged, out_applied, err);
    if (writes && (status != NILAS_OK || !*out_applied))
        nl_staging_abandon(job->session, status == NILAS_CANCELLED);
    nl_inventory_free(&staged);
    return status;
}

nilas_status nl_job_apply(nl_job *job, bool *out_applied, nilas_error *err)
{
    NL_ASSERT(job->reload_reason ? !job->recovering : !job->staging);
    nilas_status status = apply(job, out_applied, err);
    if (status == NILAS_INVALID && err && strstr(err->message, NL_BROKEN_CONSTRAINT))
        nl_unique_explain(job, err);
    for (size_t i = 0; status == NILAS_OK && *out_applied && job->reload_reason && i < job->feed_count; i++)
        note_shared_keys(job, &job->feeds[i]);
    nl_sender_free(job->sender);
    job->sender = NULL;
    return status;
}
