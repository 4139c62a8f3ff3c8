/* Which edges there should be: for each key, one for each type and pair of nodes that its winners have. */
#include "graph/diff/diff.h"
#include "graph/job/row.h"
#include "graph/send/send.h"

typedef nilas_status (*key_fn)(nl_job *job, nl_group *group, size_t slot, nilas_error *err);

/* Edges meet their nodes in no order, so each look-up would wait for memory by itself. */
static void prefetch_ends(const nl_job *job, const nl_feed *lead, size_t first)
{
    size_t count = NL_MIN(lead->slots.len - first, NL_MAP_BATCH);
    nl_view keys[2][NL_MAP_BATCH];
    nl_map_entry *found[NL_MAP_BATCH];
    for (size_t i = 0; i < count; i++) {
        nl_view ends[2];
        nl_edge_key_split(job, lead, lead->keys.entries[first + i].key, ends);
        keys[0][i] = ends[0];
        keys[1][i] = ends[1];
    }
    for (size_t side = 0; side < 2; side++) {
        const nl_feed *vertices = nl_group_lead(lead->ends[side].group);
        const nl_key_slot *slots = vertices->slots.items;
        nl_map_find_all(&vertices->keys, keys[side], count, found);
        for (size_t i = 0; i < count; i++)
            if (found[i])
                __builtin_prefetch(&job->elements.items[slots[found[i] - vertices->keys.entries].first]);
    }
}

static nilas_status each_changed(nl_job *job, nl_group *group, key_fn visit, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(group);
    for (size_t i = 0; i < lead->slots.len; i++) {
        if (job->reload_reason && !lead->key.count && i % NL_MAP_BATCH == 0) prefetch_ends(job, lead, i);
        if (lead->slots.items[i].flags & NL_SLOT_CHANGED) NL_TRY(visit(job, group, i, err));
    }
    return NILAS_OK;
}

/* The winners may not be the true ones yet, so one that is a bad row is passed over. */
static nilas_status want_ends(nl_job *job, nl_group *group, size_t slot, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(group);
    nl_view key = lead->keys.entries[slot].key;
    for (size_t f = 0; f < (lead->key.count ? group->feeds.len : 1); f++) {
        nl_feed *feed = group->feeds.items[f];
        nl_row row = {0};
        if (lead->key.count) {
            const nl_map_entry *entry = nl_map_find(&feed->keys, key);
            NL_TRY(nl_row_fetch(job, feed, &feed->reader, entry ? (uint64_t)entry->number : 0, &row, err));
            if (!row.label) continue;
        } else {
            nl_edge_key_split(job, feed, key, row.ends);
        }
        for (size_t side = 0; side < 2; side++)
            NL_TRY(nl_vertices_want(job, &feed->ends[side], row.ends[side], err));
    }
    return NILAS_OK;
}

nilas_status nl_edges_want_ends(nl_job *job, nilas_error *err)
{
    for (size_t g = 0; g < job->groups[1].len; g++)
        NL_TRY(each_changed(job, job->groups[1].items[g], want_ends, err));
    return NILAS_OK;
}

static nilas_status disambiguate_ends(nl_job *job, nl_group *group, size_t slot, nilas_error *err)
{
    NL_TRY(nl_group_winners(job, group, slot, err));
    for (size_t f = 0; f < group->feeds.len; f++) {
        const nl_row *row = &job->rows[group->feeds.items[f]->index];
        for (size_t side = 0; row->feed && side < 2; side++)
            NL_TRY(nl_vertices_disambiguate(job, row->feed, side, row->ends[side], err));
    }
    return NILAS_OK;
}

/* The first edge under a key that the graph has between a winner's nodes, or NULL. */
static nl_element *find_stored(const nl_job *job, const nl_key_slot *slot, const nl_row *row)
{
    NL_EACH_ELEMENT (job, slot, at) {
        nl_element *edge = &job->elements.items[at];
        if (edge->label == row->label->index && edge->from == job->elements.items[row->nodes[0]].id &&
            edge->to == job->elements.items[row->nodes[1]].id)
            return edge;
    }
    return NULL;
}

nilas_status nl_edge_note_lost(nl_job *job, const nl_feed *feed, const nl_element *edge, nilas_error *err)
{
    bool ends_known = feed && !job->labels.items[edge->label]->swept;
    for (size_t side = 0; !job->reload_reason && side < 2; side++) {
        for (size_t g = 0; g < (ends_known ? 1 : job->groups[0].len); g++) {
            nl_group *group = ends_known ? feed->ends[side].group : job->groups[0].items[g];
            NL_TRY_ALLOC(NL_VEC_PUSH(&group->lost_edge_ids, side ? edge->to : edge->from));
        }
    }
    return NILAS_OK;
}

static nilas_status claim_ends(nl_job *job, nl_group *group, size_t index, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(group);
    const nl_key_slot *slot = &lead->slots.items[index];
    NL_TRY(nl_group_winners(job, group, index, err));
    for (size_t f = 0; f < group->feeds.len; f++) {
        nl_row *row = &job->rows[group->feeds.items[f]->index];
        for (size_t side = 0; row->feed && side < 2; side++) {
            NL_TRY(nl_vertices_endpoint(job, row, side, &row->nodes[side], err));
            NL_TRY_ALLOC(NL_VEC_PUSH(&group->end_nodes, row->nodes[side]));
        }
        if (!row->feed) continue;
        bool dangles = !row->nodes[0] || !row->nodes[1];
        nl_element *stored = dangles ? NULL : find_stored(job, slot, row);
        if (stored) stored->in_use = true;
        job->tally.dangling += dangles;
    }
    NL_EACH_ELEMENT (job, slot, at) {
        const nl_element *edge = &job->elements.items[at];
        if (!edge->in_use) NL_TRY(nl_edge_note_lost(job, lead, edge, err));
    }
    return NILAS_OK;
}

/* Fetches the winners again, with the ends that claim_ends() found. */
static nilas_status recall_ends(nl_job *job, nl_group *group, size_t slot, nilas_error *err)
{
    NL_TRY(nl_group_winners(job, group, slot, err));
    for (size_t f = 0; f < group->feeds.len; f++) {
        nl_row *row = &job->rows[group->feeds.items[f]->index];
        for (size_t side = 0; row->feed && side < 2; side++) {
            NL_ASSERT(group->ends_taken < group->end_nodes.len);
            size_t ahead = NL_MIN(group->ends_taken + 32, group->end_nodes.len - 1);
            __builtin_prefetch(&job->elements.items[group->end_nodes.items[ahead]]);
            row->nodes[side] = group->end_nodes.items[group->ends_taken++];
            if (!row->nodes[side]) row->label = NULL;
        }
    }
    return NILAS_OK;
}

/* An edge whose row did not change must still follow a vertex that moved, miss one that went, or find one
 * that came. */
static nilas_status add_incident(nl_job *job, nl_group *group, nilas_error *err)
{
    int64_t rows_before = job->scan_stats.rows_read;
    for (size_t f = 0; f < group->feeds.len; f++) {
        nl_feed *feed = group->feeds.items[f];
        for (size_t side = 0; side < 2; side++) {
            unsigned flags = (feed->entry->strict ? NL_SLOT_VERTEX_REMOVED : 0U) |
                             (feed->entry->skips_missing ? NL_SLOT_VERTEX_ADDED : 0U) |
                             (nl_end_is_polymorphic(&feed->ends[side]) ? NL_SLOT_ENDS_MAY_MOVE : 0U);
            if (flags) NL_TRY(nl_feed_read_incident(job, feed, side, flags, err));
        }
    }
    if (job->scan_stats.rows_read == rows_before) return NILAS_OK;
    NL_TRY(nl_group_spread_changes(job, group, err));
    NL_TRY(each_changed(job, group, want_ends, err));
    return nl_vertices_plan(job, err);
}

static nilas_status resolve_edges(nl_job *job, nl_group *group, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(group);
    NL_TRY(add_incident(job, group, err));
    NL_TRY(nl_locate_wanted(job, group, err));
    int64_t rows_before = job->scan_stats.rows_read;
    NL_TRY(nl_group_resolve(job, group, err));
    if (job->scan_stats.rows_read != rows_before) {
        NL_TRY(each_changed(job, group, want_ends, err));
        NL_TRY(nl_vertices_plan(job, err));
    }
    bool ambiguous = lead->ends[0].group->stubs_matter || lead->ends[1].group->stubs_matter;
    return ambiguous ? each_changed(job, group, disambiguate_ends, err) : NILAS_OK;
}

nilas_status nl_edges_plan(nl_job *job, nilas_error *err)
{
    for (size_t g = 0; g < job->groups[1].len; g++)
        NL_TRY((job->reload_reason ? nl_locate_wanted : resolve_edges)(job, job->groups[1].items[g], err));
    if (!job->reload_reason) NL_TRY(nl_vertices_plan(job, err));
    for (size_t g = 0; g < job->groups[1].len; g++)
        NL_TRY(each_changed(job, job->groups[1].items[g], claim_ends, err));
    return NILAS_OK;
}

static nilas_status send_removals(nl_job *job, nl_group *group, size_t slot, nl_action action,
                                  nilas_error *err)
{
    NL_EACH_ELEMENT (job, &nl_group_lead(group)->slots.items[slot], at) {
        const nl_element *edge = &job->elements.items[at];
        if (edge->in_use) continue;
        nl_graph_change change = {.action = action,
                                  .label = job->labels.items[edge->label],
                                  .group = group,
                                  .slot = slot,
                                  .id = edge->id,
                                  .ends = {edge->from, edge->to}};
        job->tally.deleted += action == NL_DO_DELETE;
        NL_TRY(nl_send(job, &change, err));
    }
    return NILAS_OK;
}

nilas_status nl_edges_send_removals(nl_job *job, nl_action action, nilas_error *err)
{
    for (size_t g = 0; g < job->groups[1].len; g++) {
        nl_group *group = job->groups[1].items[g];
        const nl_feed *lead = nl_group_lead(group);
        for (size_t i = 0; i < lead->slots.len; i++)
            if (lead->slots.items[i].flags & NL_SLOT_CHANGED)
                NL_TRY(send_removals(job, group, i, action, err));
    }
    return NILAS_OK;
}

/* Sends the edge of the winner at `first`, merged with the later winners that give the same one. */
static nilas_status send_edge(nl_job *job, nl_group *group, size_t slot, size_t first, nl_pass pass,
                              nilas_error *err)
{
    const nl_row *row = &job->rows[group->feeds.items[first]->index];
    const nl_element *stored = find_stored(job, &nl_group_lead(group)->slots.items[slot], row);
    nl_graph_change change = {.label = row->label, .group = group, .slot = slot, .parts = job->parts};
    bool has_props = false;
    for (size_t side = 0; side < 2; side++) change.ends[side] = job->elements.items[row->nodes[side]].id;
    for (size_t f = first; f < group->feeds.len; f++) {
        nl_row *part = &job->rows[group->feeds.items[f]->index];
        if (part->label != change.label || memcmp(part->nodes, row->nodes, sizeof row->nodes) != 0) continue;
        job->parts[change.part_count++] = part;
        has_props |= part->values.len > 0;
        part->label = NULL;
    }
    change.bulk = job->staging && nl_send_can_bulk(&change);
    job->tally.edges += pass == NL_PASS_WRITE;
    /* One that is not in use may have had a node whose id a new one got. */
    if (!stored || !stored->in_use) return pass == NL_PASS_WRITE ? nl_send(job, &change, err) : NILAS_OK;
    change.action = pass == NL_PASS_WRITE ? NL_DO_UPDATE : NL_DO_VACATE;
    change.id = stored->id;
    bool is_right = !has_props && group->feeds.len == 1 && !job->reload_reason && !job->revise_reason;
    return is_right || stored->confirmed ? NILAS_OK : nl_send(job, &change, err);
}

nilas_status nl_edges_send(nl_job *job, nl_pass pass, nilas_error *err)
{
    for (size_t g = 0; g < job->groups[1].len; g++) {
        nl_group *group = job->groups[1].items[g];
        const nl_feed *lead = nl_group_lead(group);
        group->ends_taken = 0;
        for (size_t i = 0; i < lead->slots.len; i++) {
            if (!(lead->slots.items[i].flags & NL_SLOT_CHANGED)) continue;
            NL_TRY(recall_ends(job, group, i, err));
            for (size_t f = 0; f < group->feeds.len; f++)
                if (job->rows[group->feeds.items[f]->index].label)
                    NL_TRY(send_edge(job, group, i, f, pass, err));
        }
        NL_ASSERT(group->ends_taken == group->end_nodes.len);
    }
    return NILAS_OK;
}
