/* A job and its ledger: the records that it writes, and whether a delta can start from the one that it read.
 */
#include "graph/job/cursor.h"
#include "base/clock.h"
#include "base/str.h"
#include "graph/job/revision.h"

#define MAX_PENDING 16

/* Releases `json` and gives NULL if anything failed. */
static json_t *unless(bool failed, json_t *json)
{
    if (failed) json_decref(json);
    return failed ? NULL : json;
}

static json_t *feeds_json(const nl_job *job)
{
    json_t *feeds = json_array();
    bool failed = false;
    for (size_t i = 0; i < job->feed_count; i++)
        failed |= json_array_append_new(feeds, nl_feed_record(&job->feeds[i])) != 0;
    return unless(failed, feeds);
}

static bool set_names(const nl_job *job, json_t *record, bool only_claimed)
{
    json_t *lists[] = {json_array(), json_array()};
    bool failed = false;
    for (size_t i = 0; i < job->labels.len; i++) {
        const nl_label *label = job->labels.items[i];
        if (only_claimed ? label->feeds.len > 0 : label->owned)
            failed |= json_array_append_new(lists[label->is_edge], json_string(label->name)) != 0;
    }
    for (size_t kind = 0; kind < 2; kind++)
        failed |= json_object_set_new(record, nl_ledger_names_key(kind), lists[kind]) != 0;
    return !failed;
}

static int64_t count_labelled(const nl_job *job, const nl_inventory *inventory, bool is_edge,
                              bool only_claimed)
{
    int64_t count = 0;
    for (size_t i = 0; i < job->labels.len; i++) {
        const nl_label *label = job->labels.items[i];
        if ((only_claimed ? label->feeds.len > 0 : label->owned) && label->is_edge == is_edge)
            count += nl_inventory_count(inventory, is_edge, label->name);
    }
    return count;
}

static int64_t count_owned(const nl_job *job, const nl_inventory *inventory, bool is_edge)
{
    return count_labelled(job, inventory, is_edge, false);
}

bool nl_cursor_owns_all(const nl_job *job, const nl_inventory *inventory)
{
    for (size_t kind = 0; kind < 2; kind++) {
        for (size_t i = 0; i < inventory->counts[kind].len; i++) {
            const nl_map_entry *held = &inventory->counts[kind].entries[i];
            const nl_map_entry *known = nl_map_find(&job->label_names[kind], held->key);
            const nl_label *label = known ? known->pointer : NULL;
            if (held->number && !(label && (label->owned || label->is_extra))) return false;
        }
    }
    return count_owned(job, inventory, false) == inventory->totals[0];
}

bool nl_cursor_may_replace(const nl_job *job, const nl_inventory *inventory)
{
    return nl_cursor_owns_all(job, inventory) &&
           !(job->session->mapping.keeps_others && inventory->totals[0]);
}

json_t *nl_cursor_record(const nl_job *job, const nl_inventory *inventory)
{
    json_t *record = json_pack(
        "{so,sI,ss,sI,sI,so}", "commit", nl_json_text(job->commit), "synced_ms", (json_int_t)nl_now_ms(),
        "marker", inventory->marker, "nodes", (json_int_t)count_labelled(job, inventory, false, true),
        "edges", (json_int_t)count_labelled(job, inventory, true, true), "feeds", feeds_json(job));
    return unless(!set_names(job, record, true), record);
}

/* Keeps the old cursor, and moves the new one among the pending versions. */
static bool hold_back(json_t *now, const json_t *before)
{
    json_t *pending = json_object_get(now, "pending");
    json_t *target = json_object_get(now, "cursor");
    bool listed = false;
    if (json_array_extend(pending, json_object_get(before, "pending"))) return false;
    for (size_t i = 0; i < json_array_size(pending); i++)
        listed |= nl_json_int(json_array_get(pending, i), "snapshot_id", 0) ==
                  nl_json_int(target, "snapshot_id", 0);
    return (listed || !json_array_append(pending, target)) &&
           !json_object_set(now, "cursor", json_object_get(before, "cursor"));
}

json_t *nl_cursor_pending(const nl_job *job)
{
    json_t *record = job->ledger.record ? json_copy(job->ledger.record) : json_object();
    bool reloads = job->reload_reason || job->revise_reason;
    bool failed = !set_names(job, record, false) ||
                  json_object_set_new(record, reloads ? "reloading" : "pending", json_true());
    if (reloads || job->reindexes || json_object_get(record, "former"))
        failed |= json_object_set_new(record, "former", nl_revision_former(job)) != 0;
    if (reloads) return unless(failed, record);
    json_t *feeds = feeds_json(job);
    for (size_t i = 0; feeds && i < job->feed_count; i++)
        failed |= !hold_back(json_array_get(feeds, i), job->feeds[i].recorded);
    return unless(json_object_set_new(record, "feeds", feeds) || failed, record);
}

nilas_status nl_cursor_is_recorded(const nl_job *job, bool *out, nilas_error *err)
{
    const json_t *record = job->ledger.record;
    json_t *feeds = feeds_json(job);
    NL_TRY_ALLOC(feeds);
    *out = nl_str_equal(job->commit, nl_json_str(record, "commit", NULL)) &&
           json_equal(feeds, json_object_get(record, "feeds")) &&
           nl_ledger_has_mapping(job->session, &job->ledger) &&
           json_equal(job->session->identity, json_object_get(record, "source"));
    json_decref(feeds);
    return NILAS_OK;
}

bool nl_cursor_is_behind(const nl_job *job)
{
    for (size_t i = 0; i < job->feed_count; i++)
        if (job->feeds[i].bases.len) return true;
    return job->reload_reason || job->revise_reason || job->reindexes || job->recovering;
}

/* Interns the names of a list, for the caller to own or `feed` to claim. */
static nilas_status restore_labels(nl_job *job, const json_t *names, bool is_edge, nl_feed *feed,
                                   nilas_error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        nl_label *label = NULL;
        if (!name || nl_cypher_name_fault(nl_view_str(name)))
            return nl_fail(err, NILAS_CORRUPT,
                           "the ledger lists a bad label; remove it, and sync with " NL_SWITCH("rebind"));
        NL_TRY(nl_label_intern(job, is_edge, nl_view_str(name), &label, err));
        label->owned = true;
        if (feed) NL_TRY(nl_label_claim(job, feed, label, err));
    }
    return NILAS_OK;
}

nilas_status nl_cursor_read(nl_job *job, nilas_error *err)
{
    NL_TRY(nl_session_connect(job->session, err));
    NL_TRY(nl_ledger_read(job->session, &job->ledger, err));
    NL_TRY(nl_inventory_read(job->session, job->session->graph, &job->inventory, err));
    for (size_t i = 0; i < job->labels.len; i++) {
        nl_label *label = job->labels.items[i];
        label->count = nl_inventory_count(&job->inventory, label->is_edge, label->name);
    }
    /* With no marker, the graph under this name is not the one that the ledger is about. */
    if (!*job->inventory.marker && !nl_ledger_interrupted(&job->ledger)) return NILAS_OK;
    for (size_t kind = 0; kind < 2; kind++) {
        const char *key = nl_ledger_names_key(kind);
        NL_TRY(restore_labels(job, json_object_get(job->ledger.record, key), kind, NULL, err));
        NL_TRY(restore_labels(job, json_object_get(job->ledger.in_server, key), kind, NULL, err));
    }
    job->owns_every_node = count_owned(job, &job->inventory, false) == job->inventory.totals[0];
    return nl_revision_recall(job, err);
}

/* No delta shows an erasure, since the rows leave the old snapshot too. */
static void check_not_erased(nl_job *job, const nl_snapshot *snapshot, const json_t *version)
{
    const char *now = nl_snapshot_files_name(snapshot);
    if (!snapshot || strcmp(nl_json_str(version, "files", now), now) == 0) return;
    job->reload_reason = "rows were erased";
    job->has_drifted = true;
}

/* A snapshot that the table no longer lists, as after a reset, may still be in the metadata of its day. */
static nilas_status add_base(nl_job *job, nl_feed *feed, const json_t *version, nilas_error *err)
{
    int64_t id = nl_json_int(version, "snapshot_id", 0);
    const char *file = nl_json_str(version, "metadata", "");
    nl_catalog *catalog = feed->entry->table.name ? job->session->catalog : NULL;
    nl_metadata *metadata = NULL;
    check_not_erased(job, nl_metadata_snapshot(feed->metadata, id), version);
    if (id == (feed->snapshot ? feed->snapshot->id : NL_NO_SNAPSHOT)) return NILAS_OK;
    for (size_t i = 0; i < feed->bases.len; i++)
        if (feed->bases.items[i].snapshot && feed->bases.items[i].snapshot->id == id) return NILAS_OK;
    NL_TRY_ALLOC(NL_VEC_RESERVE(&feed->bases, 1));
    if (id == NL_NO_SNAPSHOT || nl_metadata_snapshot(feed->metadata, id)) {
        metadata = nl_metadata_retain(feed->metadata);
    } else {
        nilas_status status = catalog ? nl_catalog_load_metadata(job->ctx, catalog, file, &metadata, err)
                                      : nl_metadata_load(job->ctx, file, NULL, &metadata, err);
        if (status != NILAS_NOT_FOUND && status != NILAS_CORRUPT) NL_TRY(status);
    }
    const nl_snapshot *snapshot = metadata ? nl_metadata_snapshot(metadata, id) : NULL;
    check_not_erased(job, snapshot, version);
    if (snapshot || id == NL_NO_SNAPSHOT) {
        feed->bases.items[feed->bases.len++] = (nl_version){metadata, snapshot};
    } else {
        nl_metadata_release(metadata);
        job->reload_reason = NL_REASON_EXPIRED;
    }
    return NILAS_OK;
}

static nilas_status restore_feeds(nl_job *job, nilas_error *err)
{
    nl_feed *end = job->feeds + job->feed_count;
    NL_TRY(nl_revision_plan(job, err));
    for (nl_feed *feed = job->feeds; !job->reload_reason && feed < end; feed++) {
        const json_t *pending = json_object_get(feed->recorded, "pending");
        if (!feed->recorded || feed->has_other_rows) continue;
        if (json_array_size(pending) > MAX_PENDING)
            job->reload_reason = "too many syncs in a row were interrupted";
        NL_TRY(add_base(job, feed, json_object_get(feed->recorded, "cursor"), err));
        for (size_t p = 0; p < json_array_size(pending); p++)
            NL_TRY(add_base(job, feed, json_array_get(pending, p), err));
    }
    for (nl_feed *feed = job->feeds; !job->reload_reason && feed < end; feed++)
        NL_TRY(
            restore_labels(job, json_object_get(feed->recorded, "labels"), feed->entry->is_edge, feed, err));
    for (nl_feed *feed = job->feeds; job->reload_reason && feed < end; feed++) feed->whole = false;
    if (job->reload_reason) job->revise_reason = NULL;
    job->recovering = !job->reload_reason && nl_ledger_interrupted(&job->ledger);
    return NILAS_OK;
}

static const char *why_no_cursor(const nl_job *job)
{
    const nl_ledger *ledger = &job->ledger;
    const json_t *record = ledger->record;
    const json_t *source = json_object_get(record, "source");
    if (!record) return "this is the first sync";
    if (nl_json_bool(record, "reloading", false)) return "a full load was interrupted";
    if (ledger->server_moved) return "the server is not where the ledger left it";
    if (!json_object_get(record, "feeds")) return "the last sync kept its ledger in a file";
    if (strcmp(job->inventory.marker, nl_json_str(record, "marker", "none")) != 0)
        return "the graph was deleted or replaced";
    if (!nl_str_equal(nl_json_str(source, "ref", NULL), nl_json_str(job->session->identity, "ref", NULL)) ||
        !nl_str_equal(nl_json_str(source, "warehouse", NULL),
                      nl_json_str(job->session->identity, "warehouse", NULL)))
        return "the graph was bound to another source";
    if (!nl_ledger_interrupted(ledger) &&
        (count_owned(job, &job->inventory, false) < nl_json_int(record, "nodes", 0) ||
         count_owned(job, &job->inventory, true) < nl_json_int(record, "edges", 0)))
        return "someone else deleted nodes or edges";
    return NULL;
}

/* A changed mapping removes what the old one made; one that shares nothing with it is more likely a mistake.
 */
static nilas_status check_related(nl_job *job, nilas_error *err)
{
    const json_t *feeds = json_object_get(job->ledger.record, "feeds");
    if (!feeds || job->session->options->rebind || job->effect == NL_EFFECT_COMPARE ||
        !count_owned(job, &job->inventory, false))
        return NILAS_OK;
    for (const nl_feed *feed = job->feeds; feed < job->feeds + job->feed_count; feed++) {
        if (feed->label && feed->label->owned) return NILAS_OK;
        for (size_t i = 0; i < json_array_size(feeds); i++)
            if (nl_str_equal(nl_json_str(json_array_get(feeds, i), "uuid", NULL), feed->metadata->uuid) ||
                nl_str_equal(nl_json_str(json_array_get(feeds, i), "table", NULL), feed->table))
                return NILAS_OK;
    }
    job->session->refused = true;
    return nl_fail(
        err, NILAS_CONFLICT,
        "the graph '%s' was filled by a mapping of other tables and labels, whose nodes this sync would "
        "delete; put both in one mapping, choose another graph with " NL_OPTION(
            "graph") ", or allow it with " NL_SWITCH("rebind"),
        job->session->graph);
}

nilas_status nl_cursor_choose(nl_job *job, const char *reload_reason, nilas_error *err)
{
    NL_TRY(nl_cursor_read(job, err));
    NL_TRY(check_related(job, err));
    for (size_t i = 0; i < job->feed_count; i++)
        job->feeds[i].recorded = json_array_get(json_object_get(job->ledger.record, "feeds"), i);
    job->reload_reason = why_no_cursor(job);
    job->has_drifted = job->reload_reason && !nl_ledger_interrupted(&job->ledger);
    if (!job->reload_reason) job->reload_reason = reload_reason;
    return job->reload_reason ? NILAS_OK : restore_feeds(job, err);
}

const char *nl_cursor_reason(const nl_job *job)
{
    if (job->reload_reason) return job->reload_reason;
    if (job->revise_reason) return job->revise_reason;
    if (job->recovering) return "an earlier sync was interrupted";
    return job->reindexes ? "the mapping's indexes have changed" : NULL;
}

int64_t nl_cursor_snapshot(const nl_feed *feed)
{
    const json_t *before = feed->recorded;
    if (!nl_str_equal(nl_json_str(before, "uuid", NULL), feed->metadata->uuid)) return NL_NO_SNAPSHOT;
    return nl_json_int(json_object_get(before, "cursor"), "snapshot_id", NL_NO_SNAPSHOT);
}

static json_t *snapshot_json(int64_t id)
{
    return id == NL_NO_SNAPSHOT ? json_null() : json_integer(id);
}

json_t *nl_cursor_tables(const nl_job *job)
{
    json_t *tables = json_array();
    for (const nl_feed *feed = job->feeds; tables && feed < job->feeds + job->feed_count; feed++) {
        json_t *table = json_pack("{so,so,so}", "table", nl_json_text(feed->table), "from_snapshot_id",
                                  snapshot_json(nl_cursor_snapshot(feed)), "to_snapshot_id",
                                  snapshot_json(feed->snapshot ? feed->snapshot->id : NL_NO_SNAPSHOT));
        if (json_array_append_new(tables, table) == 0) continue;
        json_decref(tables);
        tables = NULL;
    }
    return tables;
}

/* Where the cursor is no ancestor, as after a rollback, the change dates from the table's last update. */
nl_lag nl_cursor_lag(const nl_feed *feed)
{
    int64_t cursor = nl_cursor_snapshot(feed);
    const nl_snapshot *at = feed->snapshot;
    nl_lag behind = {0, INT64_MAX};
    if (cursor == (at ? at->id : NL_NO_SNAPSHOT)) return behind;
    if (cursor != NL_NO_SNAPSHOT && !nl_metadata_is_ancestor(feed->metadata, cursor, at))
        return (nl_lag){1, feed->metadata->last_updated_ms};
    for (; at && at->id != cursor && (size_t)behind.snapshots < feed->metadata->snapshot_count;
         at = nl_metadata_snapshot(feed->metadata, at->parent_id))
        behind = (nl_lag){behind.snapshots + 1, at->timestamp_ms};
    return behind;
}

int64_t nl_cursor_behind_since(const nl_job *job)
{
    int64_t oldest_ms =
        job->has_drifted ? nl_json_int(job->ledger.record, "synced_ms", INT64_MAX) : INT64_MAX;
    for (size_t i = 0; i < job->feed_count; i++) {
        nl_lag lag = nl_cursor_lag(&job->feeds[i]);
        oldest_ms = NL_MIN(oldest_ms, lag.oldest_ms);
    }
    return oldest_ms == INT64_MAX ? 0 : oldest_ms;
}

int64_t nl_cursor_other_behind_since(nl_job *job)
{
    const json_t *ledger = job->ledger.in_server;
    const json_t *records = json_object_get(ledger, json_object_get(ledger, "feeds") ? "feeds" : "former");
    int64_t oldest_ms = INT64_MAX;
    for (nl_feed *feed = job->feeds; feed < job->feeds + job->feed_count; feed++) {
        for (size_t i = 0; feed->schema && !feed->entry->branch && i < json_array_size(records); i++) {
            feed->recorded = json_array_get(records, i);
            if (!json_object_get(feed->recorded, "cursor") ||
                !nl_str_equal(nl_json_str(feed->recorded, "uuid", NULL), feed->metadata->uuid))
                continue;
            nl_lag lag = nl_cursor_lag(feed);
            oldest_ms = NL_MIN(oldest_ms, lag.oldest_ms);
        }
    }
    return oldest_ms == INT64_MAX ? 0 : oldest_ms;
}
