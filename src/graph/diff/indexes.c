/* The indexes and constraints that keys need, and that the mapping declares or once did. */
#include "graph/diff/diff.h"
#include "graph/job/revision.h"

/* A label from a column gets indexes only while it has elements. */
static bool is_indexed(const nl_job *job, const nl_feed *feed, const nl_label *label)
{
    return label->written || (!job->staging && label->count) || label == feed->label;
}

nilas_status nl_indexes_start(nl_job *job, bool is_edge, nl_inventory *inventory, nilas_error *err)
{
    for (const nl_feed *feed = job->feeds; feed < job->feeds + job->feed_count; feed++) {
        for (size_t i = 0; feed->entry->is_edge == is_edge && i < feed->labels.len; i++) {
            const nl_label *label = feed->labels.items[i];
            for (size_t part = 0; is_indexed(job, feed, label) && part < feed->key.count; part++) {
                nl_graph_index index = {NL_INDEX_RANGE, is_edge, label->name, feed->key.items[part].name};
                NL_TRY(nl_index_create(job->session, job->graph, inventory, &index, err));
            }
        }
    }
    return NILAS_OK;
}

/* A vector's index with no dimension waits for the sync that reads a vector. */
static nilas_status start_declared(nl_job *job, const nl_feed *feed, bool constraints,
                                   nl_inventory *inventory, nilas_error *err)
{
    for (size_t i = 0; i < feed->indexes.len; i++) {
        nl_graph_index index = feed->indexes.items[i];
        if ((index.kind == NL_INDEX_UNIQUE) != constraints) continue;
        if (index.kind == NL_INDEX_VECTOR && !index.dimension &&
            !(index.dimension = nl_props_find(&feed->props, index.properties)->dimension_seen))
            continue;
        for (size_t l = 0; l < feed->labels.len; l++) {
            index.label = feed->labels.items[l]->name;
            if (is_indexed(job, feed, feed->labels.items[l]))
                NL_TRY(nl_index_create(job->session, job->graph, inventory, &index, err));
        }
    }
    return NILAS_OK;
}

nilas_status nl_indexes_finish(nl_job *job, nl_inventory *inventory, nilas_error *err)
{
    NL_TRY(nl_indexes_start(job, false, inventory, err));
    NL_TRY(nl_indexes_start(job, true, inventory, err));
    for (size_t constraints = 0; constraints < 2; constraints++) {
        for (size_t i = 0; i < job->feed_count; i++)
            NL_TRY(start_declared(job, &job->feeds[i], constraints, inventory, err));
        if (!constraints || inventory->building)
            NL_TRY(nl_index_wait(job->session, job->graph, inventory, err));
    }
    return NILAS_OK;
}

/* Whether a key, or a constraint that stays, needs this index. */
static bool is_needed(const nl_job *job, const nl_graph_index *index, const nl_map *retired)
{
    const nl_map_entry *known = nl_map_find(&job->label_names[index->is_edge], nl_view_str(index->label));
    const nl_label *label = known ? known->pointer : NULL;
    if (index->kind != NL_INDEX_RANGE) return false;
    for (size_t i = 0; label && i < label->feeds.len; i++)
        if (nl_props_find(&label->feeds.items[i]->key, index->properties)) return true;
    return nl_inventory_needs(&job->inventory, index, retired);
}

/* Puts the keys of the retired ones in `retired`, and drops them if `drops`. Constraints come first. */
static nilas_status find_retired(nl_job *job, bool drops, nl_map *retired, nilas_error *err)
{
    nl_graph_indexes former = {0};
    nl_buf key = {0};
    nilas_status status = NILAS_OK;
    NL_CHECK(nl_revision_retired_indexes(job, &former, err));
    for (size_t constraints = 2; constraints-- > 0;) {
        for (size_t i = 0; i < former.len; i++) {
            const nl_graph_index *index = &former.items[i];
            bool added = false;
            if ((index->kind == NL_INDEX_UNIQUE) != constraints || is_needed(job, index, retired) ||
                nl_inventory_index(&job->inventory, index) == NL_INDEX_ABSENT)
                continue;
            key.len = 0;
            nl_index_put_key(&key, index);
            NL_CHECK_ALLOC(!key.failed && nl_map_put(retired, nl_buf_view(&key), &added));
            if (added && drops) NL_CHECK(nl_index_drop(job->session, index, err));
        }
    }
cleanup:
    free(former.items);
    nl_buf_free(&key);
    return status;
}

nilas_status nl_indexes_retire(nl_job *job, nilas_error *err)
{
    nl_map retired = {0};
    nilas_status status = find_retired(job, true, &retired, err);
    /* A dropped index is still listed until the rest of its label's have been built again. */
    if (status == NILAS_OK && retired.len)
        status = nl_index_wait(job->session, job->graph, &job->inventory, err);
    nl_map_free(&retired);
    return status;
}

nilas_status nl_indexes_carry(nl_job *job, nl_inventory *staged, nilas_error *err)
{
    nl_map retired = {0};
    nilas_status status = find_retired(job, false, &retired, err);
    if (status == NILAS_OK) status = nl_index_copy(job->session, job->graph, staged, &retired, err);
    nl_map_free(&retired);
    return status;
}
