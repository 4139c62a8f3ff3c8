/* After a change of the mapping, each entry is one of these:
 *
 *   The entry                          Its feed   Its labels
 *   is as it was                       a delta
 *   has other properties or labels     whole
 *   is new                             whole
 *   has the same frame, and other rows whole      swept
 *   has gone                                      swept
 *
 * Records are paired in order, since order decides which entry's value stands. An entry whose frame changed
 * has gone and is new. Its going makes a full load where labels vary, because the short cuts of a delta rest
 * on every node being one that the mapping needs. Every feed of a swept edge type is whole, so that what none
 * of them finds is a stray. */
#include "graph/job/revision.h"

#include "base/str.h"

#define MAPPING_CHANGED "the mapping, or a column that it uses, has changed"
/* Past both of these, GRAPH.BULK loads everything sooner than queries rewrite a part. */
#define MANY_ROWS 100000
#define LARGE_SHARE 4

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    const json_t *members[] = {json_object_get(a, key), json_object_get(b, key)};
    return members[0] == members[1] || json_equal(members[0], members[1]);
}

static bool lists(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (nl_str_equal(json_string_value(json_array_get(names, i)), name)) return true;
    return false;
}

/* The Nth label of a record, if the graph's ledger owns it; else NULL. Older records do not tell their kind.
 */
static nl_label *label_at(const nl_job *job, const json_t *record, bool is_edge, size_t index)
{
    const char *name = json_string_value(json_array_get(json_object_get(record, "labels"), index));
    const nl_map_entry *entry = name ? nl_map_find(&job->label_names[is_edge], nl_view_str(name)) : NULL;
    nl_label *label = entry && nl_json_bool(record, "edge", is_edge) == is_edge ? entry->pointer : NULL;
    return label && label->owned ? label : NULL;
}

static size_t label_count(const json_t *record)
{
    return json_array_size(json_object_get(record, "labels"));
}

static void sweep_labels(const nl_job *job, const json_t *record)
{
    for (size_t i = 0; i < label_count(record); i++) {
        nl_label *label = label_at(job, record, nl_json_bool(record, "edge", false), i);
        if (label) label->swept = true;
    }
}

/* With `own: mapped`, a user may have given old elements a property of a new column's name. */
static bool is_null_in_old_rows(const nl_job *job, const nl_prop *prop, const json_t *before)
{
    return prop->field->id > nl_json_int(before, "last_column_id", INT32_MAX) && !prop->has_default &&
           !job->session->mapping.keeps_others;
}

static void compare_feed(nl_job *job, nl_feed *feed, const json_t *now)
{
    const json_t *before = feed->recorded;
    const json_t *old_props = json_object_get(before, "properties");
    bool sweeps = feed->has_other_rows = before && !same_member(now, before, "shape");
    size_t kept = 0;
    feed->whole = !before || sweeps || !same_member(now, before, "extra_labels");
    for (const nl_prop *prop = feed->props.items; prop < feed->props.items + feed->props.count; prop++) {
        bool is_old = json_object_get(old_props, prop->name);
        kept += is_old;
        feed->whole |= is_old ? !same_member(old_props, json_object_get(now, "properties"), prop->name)
                              : !is_null_in_old_rows(job, prop, before);
        sweeps |= !is_old && job->session->mapping.keeps_others;
    }
    feed->whole |= kept != json_object_size(old_props);
    for (size_t i = 0; !before && i < feed->indexes.len; i++)
        sweeps |= feed->indexes.items[i].kind == NL_INDEX_UNIQUE;
    if (sweeps) sweep_labels(job, before);
    if (sweeps && feed->label) feed->label->swept = true;
    job->reindexes |= !same_member(now, before, "indexes");
    if (feed->whole) job->revise_reason = MAPPING_CHANGED;
    if (nl_json_bool(before, "keeps_others", false) && !feed->entry->keeps_others)
        job->reload_reason = MAPPING_CHANGED;
}

static size_t find_equal(const json_t *records, size_t first, const json_t *record, const char *key)
{
    while (first < json_array_size(records) && !same_member(json_array_get(records, first), record, key))
        first++;
    return first;
}

/* Returns whether some vertex feed is not at its record's place. */
static bool pair_feeds(nl_job *job, const json_t *now, const json_t *before)
{
    size_t count = json_array_size(before);
    size_t next = 0;
    bool moved = false;
    for (size_t i = 0; i < job->feed_count; i++) {
        size_t at = find_equal(before, next, json_array_get(now, i), "shape");
        if (at == count) {
            at = find_equal(before, next, json_array_get(now, i), "frame");
            if (at < count && find_equal(now, i, json_array_get(before, at), "shape") < job->feed_count)
                at = count;
        }
        job->feeds[i].recorded = json_array_get(before, at);
        if (at < count) next = at + 1;
        moved |= at < count && at != i && !job->feeds[i].entry->is_edge;
    }
    return moved;
}

static bool are_plain(const json_t *records, bool only_edges)
{
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (!nl_json_bool(record, "plain", false) && (!only_edges || nl_json_bool(record, "edge", true)))
            return false;
    }
    return true;
}

/* A new entry of the same label may have another key; one of the same table may inherit the nodes. */
static bool has_successor(const nl_job *job, const json_t *gone)
{
    for (size_t i = 0; !nl_json_bool(gone, "edge", false) && i < job->session->mapping.vertex_count; i++) {
        const nl_feed *feed = &job->feeds[i];
        if (feed->recorded) continue;
        if (lists(json_object_get(gone, "labels"), feed->entry->label) ||
            (feed->entry->keeps_others &&
             nl_str_equal(nl_json_str(gone, "uuid", NULL), feed->metadata->uuid)))
            return true;
    }
    return false;
}

static void plan_gone(nl_job *job, const json_t *record, bool all_plain)
{
    for (size_t i = 0; i < job->feed_count; i++)
        if (job->feeds[i].recorded == record) return;
    job->revise_reason = MAPPING_CHANGED;
    if (!all_plain || has_successor(job, record)) job->reload_reason = MAPPING_CHANGED;
    sweep_labels(job, record);
}

static bool has_swept_type(const nl_job *job, const nl_feed *feed)
{
    for (size_t i = 0; feed->entry->is_edge && i < label_count(feed->recorded); i++) {
        const nl_label *type = label_at(job, feed->recorded, true, i);
        if (type && type->swept) return true;
    }
    return false;
}

static bool is_cheaper_in_full(const nl_job *job)
{
    int64_t rows[2] = {0, 0};
    size_t whole = 0;
    for (const nl_feed *feed = job->feeds; feed < job->feeds + job->feed_count; feed++) {
        whole += feed->whole;
        int64_t count = nl_snapshot_count(feed->snapshot, "total-records", 0);
        rows[feed->whole] += NL_MIN(NL_MAX(count, 0), INT32_MAX);
    }
    return whole == job->feed_count || (job->owns_every_node && !job->session->mapping.keeps_others &&
                                        rows[1] > MANY_ROWS && rows[1] * LARGE_SHARE > rows[0] + rows[1]);
}

nilas_status nl_revision_plan(nl_job *job, nilas_error *err)
{
    const json_t *before = json_object_get(job->ledger.record, "feeds");
    json_t *now = json_array();
    for (size_t i = 0; i < job->feed_count; i++) {
        if (!json_array_append_new(now, nl_feed_record(&job->feeds[i]))) continue;
        json_decref(now);
        return nl_no_memory(err);
    }
    /* A polymorphic end is recorded by the places of its feeds. */
    if (pair_feeds(job, now, before) && !are_plain(now, true)) job->reload_reason = MAPPING_CHANGED;
    for (size_t i = 0; i < job->feed_count; i++) compare_feed(job, &job->feeds[i], json_array_get(now, i));
    for (size_t i = 0; i < job->labels.len; i++)
        if (job->labels.items[i]->former_key[0]) job->reload_reason = MAPPING_CHANGED;
    bool all_plain = are_plain(now, false) && are_plain(before, false);
    for (size_t i = 0; i < json_array_size(before); i++) plan_gone(job, json_array_get(before, i), all_plain);
    json_decref(now);
    for (size_t i = 0; i < job->feed_count; i++) job->feeds[i].whole |= has_swept_type(job, &job->feeds[i]);
    if (job->revise_reason && (nl_ledger_interrupted(&job->ledger) || is_cheaper_in_full(job)))
        job->reload_reason = MAPPING_CHANGED;
    return NILAS_OK;
}

/* The records of the last finished sync, and then the former ones; NULL past the last. A server that went
 * back has what a file no longer tells. */
static const json_t *record_at(const nl_job *job, size_t index)
{
    const json_t *ledgers[] = {job->ledger.record, job->session->ledger_file ? job->ledger.in_server : NULL};
    for (size_t i = 0; i < 2 * NL_COUNT(ledgers); i++) {
        const json_t *records = json_object_get(ledgers[i / 2], i % 2 ? "former" : "feeds");
        if (index < json_array_size(records)) return json_array_get(records, index);
        index -= json_array_size(records);
    }
    return NULL;
}

static nilas_status recall_name(const char *name, nl_map *names, nilas_error *err)
{
    if (!name || nl_cypher_name_fault(nl_view_str(name)))
        return nl_fail(err, NILAS_CORRUPT,
                       "the ledger lists a bad name; remove it, and sync with " NL_SWITCH("rebind"));
    return nl_map_put(names, nl_view_str(name), NULL) ? NILAS_OK : nl_no_memory(err);
}

static nilas_status recall_label(nl_job *job, const json_t *record, nl_label *label, nilas_error *err)
{
    const json_t *key = json_object_get(record, "key");
    const json_t *extras = json_object_get(record, "extra_labels");
    json_t *properties = json_object_get(record, "properties");
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        NL_TRY(recall_name(json_object_iter_key(at), &label->former_properties, err));
    for (size_t i = 0; i < json_array_size(key); i++)
        NL_TRY(recall_name(json_string_value(json_array_get(key, i)), &label->former_properties, err));
    for (size_t i = 0; i < json_array_size(extras); i++) {
        const char *name = json_string_value(json_array_get(extras, i));
        nl_label *extra = NULL;
        NL_TRY(recall_name(name, &label->former_extras, err));
        NL_TRY(nl_label_intern(job, false, nl_view_str(name), &extra, err));
        extra->is_extra = true;
    }
    return NILAS_OK;
}

static bool is_unspoken_for(const nl_job *job, const nl_feed *feed)
{
    const json_t *feeds = json_object_get(job->ledger.record, "feeds");
    for (size_t i = 0; i < json_array_size(feeds); i++) {
        const json_t *record = json_array_get(feeds, i);
        if (!nl_json_bool(record, "edge", false) &&
            lists(json_object_get(record, "labels"), feed->entry->label))
            return false;
    }
    for (size_t i = 0; i < job->labels.len; i++)
        if (job->labels.items[i]->heir == feed) return false;
    return true;
}

/* An entry with `own: mapped` whose label was renamed keeps its nodes, for the sake of users' properties. */
static void find_heir(const nl_job *job, const json_t *record, nl_label *label)
{
    const nl_feed *end = job->feeds + job->session->mapping.vertex_count;
    for (const nl_feed *feed = job->feeds; feed < end; feed++)
        if (feed->label == label) return;
    for (const nl_feed *feed = job->feeds; !label->heir && feed < end; feed++)
        if (feed->label && feed->entry->keeps_others && is_unspoken_for(job, feed) &&
            nl_str_equal(nl_json_str(record, "uuid", NULL), feed->metadata->uuid))
            label->heir = feed;
}

/* The same columns identify the same elements, under other names or types. */
static void recall_key(nl_job *job, const nl_feed *feed, const json_t *record, nl_label *label)
{
    const json_t *names = json_object_get(record, "key");
    const json_t *columns = json_object_get(record, "key_columns");
    bool differs = false;
    if (!feed->entry->keeps_others || feed->entry->is_edge != label->is_edge ||
        (feed->label && feed->label != label && feed != label->heir) ||
        !nl_str_equal(nl_json_str(record, "uuid", NULL), feed->metadata->uuid) ||
        json_array_size(columns) != feed->key.count || json_array_size(names) != feed->key.count)
        return;
    for (size_t i = 0; i < feed->key.count; i++) {
        const nl_prop *part = &feed->key.items[i];
        if (nl_json_int(json_array_get(columns, i), "id", -1) != part->field->id) return;
        differs |= nl_json_int(json_array_get(columns, i), "form", -1) != part->form ||
                   !nl_str_equal(json_string_value(json_array_get(names, i)), part->name);
    }
    for (size_t i = 0; differs && i < feed->key.count; i++)
        label->former_key[i] = nl_arena_str(&job->arena, json_string_value(json_array_get(names, i)));
}

nilas_status nl_revision_recall(nl_job *job, nilas_error *err)
{
    const json_t *record = NULL;
    for (size_t r = 0; (record = record_at(job, r)); r++) {
        for (size_t i = 0; i < 2 * label_count(record); i++) {
            nl_label *label = label_at(job, record, i % 2, i / 2);
            if (label) NL_TRY(recall_label(job, record, label, err));
            if (label && i == 0 && job->feed_count && nl_json_bool(record, "plain", label_count(record) == 1))
                find_heir(job, record, label);
            for (size_t f = 0; label && !label->former_key[0] && f < job->feed_count; f++)
                recall_key(job, &job->feeds[f], record, label);
        }
    }
    NL_TRY_ALLOC(!job->arena.failed);
    return NILAS_OK;
}

static bool add_former(json_t *former, const json_t *record)
{
    static const char *const kept[] = {"uuid",        "edge",       "plain",        "labels", "key",
                                       "key_columns", "properties", "extra_labels", "indexes"};
    json_t *brief = record ? json_object() : NULL;
    bool done = brief != NULL;
    for (size_t i = 0; i < NL_COUNT(kept); i++)
        if (json_object_get(record, kept[i]))
            done &= !json_object_set(brief, kept[i], json_object_get(record, kept[i]));
    size_t at = 0;
    while (at < json_array_size(former) && !json_equal(json_array_get(former, at), brief)) at++;
    done = done && (at < json_array_size(former) || !json_array_append(former, brief));
    json_decref(brief);
    return done;
}

json_t *nl_revision_former(const nl_job *job)
{
    json_t *former = json_array();
    bool done = true;
    for (size_t i = 0; record_at(job, i); i++) done &= add_former(former, record_at(job, i));
    for (size_t i = 0; i < job->feed_count; i++) {
        json_t *record = nl_feed_record(&job->feeds[i]);
        done &= add_former(former, record);
        json_decref(record);
    }
    if (!done) json_decref(former);
    return done ? former : NULL;
}

static nilas_status is_declared(const nl_label *label, const json_t *index, bool *out, nilas_error *err)
{
    *out = false;
    for (size_t f = 0; f < label->feeds.len; f++) {
        const nl_feed *feed = label->feeds.items[f];
        for (size_t i = 0; i < feed->indexes.len; i++) {
            json_t *declared = nl_index_record(&feed->indexes.items[i]);
            NL_TRY_ALLOC(declared);
            *out |= json_equal(declared, index) != 0;
            json_decref(declared);
        }
    }
    return NILAS_OK;
}

static nilas_status add_retired(const nl_label *label, const json_t *records, nl_graph_indexes *out,
                                nilas_error *err)
{
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        nl_graph_index index = {NL_INDEX_RANGE, label->is_edge, label->name,
                                nl_json_str(record, "properties", "")};
        bool declared = false;
        while (index.kind < NL_INDEX_UNIQUE &&
               strcmp(nl_index_kind_name(index.kind), nl_json_str(record, "kind", "")) != 0)
            index.kind++;
        NL_TRY(is_declared(label, record, &declared, err));
        NL_TRY_ALLOC(declared || NL_VEC_PUSH(out, index));
    }
    return NILAS_OK;
}

nilas_status nl_revision_retired_indexes(const nl_job *job, nl_graph_indexes *out, nilas_error *err)
{
    const json_t *record = NULL;
    for (size_t r = 0; (record = record_at(job, r)); r++) {
        for (size_t i = 0; i < label_count(record); i++) {
            const nl_label *label = label_at(job, record, nl_json_bool(record, "edge", false), i);
            if (label) NL_TRY(add_retired(label, json_object_get(record, "indexes"), out, err));
        }
    }
    return NILAS_OK;
}
