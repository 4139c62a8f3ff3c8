/* Rewriting manifests, snapshots and metadata so that they name the copies, and say nothing of what is gone.
 */
#include "base/json.h"
#include "base/str.h"
#include "iceberg/erase/state.h"
#include "iceberg/manifest/write.h"
#include "iceberg/scan/prune.h"
#include "iceberg/spec/json_edit.h"
#include "iceberg/update/next_metadata.h"
#include "iceberg/write/summary.h"

/* Counts the erasures that have replaced this version or those before it. */
#define ERASURES_KEY "nilas-erasures"

/* What became of one manifest. */
typedef struct manifest_copy {
    bool changed;
    size_t start; /* In the eraser's `written`. */
    size_t end;
    nl_summary_shift shift;
} manifest_copy;

typedef struct rewriter {
    nl_eraser *eraser;
    const nl_erasure_shape *shape;
    const nl_metadata *table;
    /* The manifest being read. */
    manifest_copy *manifest;
    nl_data_files entries;
} rewriter;

static void use_copy(rewriter *work, nl_data_file *entry, const nl_data_file *copy)
{
    nl_data_file_use_copy(entry, copy);
    const nl_file_fate *data =
        entry->referenced_file
            ? nl_eraser_fate_of_data(work->eraser, work->table, nl_view_str(entry->referenced_file))
            : NULL;
    if (data && data->copy) entry->referenced_file = data->copy->path;
}

static nilas_status rewrite_entry(void *arg, const nl_data_file *file, nilas_error *err)
{
    rewriter *work = arg;
    nl_data_file entry = *file;
    nl_file_fate *fate = nl_eraser_fate(work->eraser, work->table, file, false);
    NL_TRY_ALLOC(!work->eraser->scratch.failed);
    if (fate) NL_TRY(nl_eraser_settle(work->eraser, work->table, file, fate, err));
    /* Of a file that no snapshot has any more, only the record of its removal is left, with its bounds. */
    bool goes = fate ? fate->replaced
                     : file->status == NL_ENTRY_DELETED &&
                           nl_outcomes_some(nl_prune_file(work->shape->selection.filter, work->table, file));
    work->manifest->changed |= goes;
    if (goes && fate) nl_summary_shift_by(&work->manifest->shift, file, -1);
    if (goes && !(fate && fate->copy)) return NILAS_OK;
    if (goes) {
        use_copy(work, &entry, fate->copy);
        nl_summary_shift_by(&work->manifest->shift, &entry, 1);
    }
    NL_TRY_ALLOC(nl_data_files_add(&work->entries, &entry));
    return NILAS_OK;
}

static nilas_status copy_manifest(rewriter *work, const nl_manifest *manifest, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_eraser *eraser = work->eraser;
    nl_manifest_writer writer = nl_manifest_rewriter(work->table, eraser->writes, &eraser->written, manifest);
    work->manifest->start = eraser->written.len;
    NL_CHECK(nl_manifest_read(eraser->ctx, work->table, manifest, NL_READ_METRICS | NL_READ_DELETED,
                              rewrite_entry, work, err));
    for (size_t i = 0; work->manifest->changed && i < work->entries.len; i++)
        NL_CHECK(nl_manifest_writer_add(&writer, &work->entries.items[i], err));
    NL_CHECK(nl_manifest_writer_flush(&writer, err));
    work->manifest->end = eraser->written.len;
cleanup:
    nl_manifest_writer_free(&writer);
    nl_data_files_free(&work->entries);
    work->entries = (nl_data_files){0};
    return status;
}

/* Its entries inherit from the list, so two lists may read one manifest differently. */
static nilas_status find_manifest(rewriter *work, const nl_manifest *manifest, nilas_error *err)
{
    nl_eraser *eraser = work->eraser;
    int64_t inherited[] = {manifest->snapshot_id, manifest->sequence_number, manifest->first_row_id,
                           manifest->spec_id};
    eraser->scratch.len = 0;
    nl_buf_put(&eraser->scratch, inherited, sizeof inherited);
    nl_buf_put_str(&eraser->scratch, work->table->uuid);
    nl_buf_put_view(&eraser->scratch, nl_metadata_identity(work->table, nl_view_str(manifest->path)));
    nl_map_entry *known = nl_map_put(&eraser->manifests, nl_buf_view(&eraser->scratch), NULL);
    NL_TRY_ALLOC(known && !eraser->scratch.failed);
    if ((work->manifest = known->pointer)) return NILAS_OK;
    NL_TRY_ALLOC(work->manifest = known->pointer = NL_ARENA_NEW(&eraser->arena, manifest_copy, 1));
    return nl_eraser_is_gone(eraser, work->table, manifest->path) ? NILAS_OK
                                                                  : copy_manifest(work, manifest, err);
}

/* Summaries of partitions name their values. */
static void drop_partition_summaries(json_t *summary)
{
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe (summary, next, key, value)
        if (nl_starts_with(key, "partitions.") || strcmp(key, "partition-summaries-included") == 0)
            json_object_del(summary, key);
}

static nilas_status rewrite_list(rewriter *work, const nl_snapshot *snapshot, json_t *json, bool *out_changed,
                                 nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_manifest_list old = {0};
    nl_manifest_list list = {0};
    json_t *summary = json_object_get(json, "summary");
    const char *path = NULL;
    NL_CHECK(nl_manifest_list_read(work->eraser->ctx, work->table, snapshot, &old, err));
    for (size_t i = 0; i < old.len; i++) {
        NL_CHECK(find_manifest(work, &old.items[i], err));
        const manifest_copy *copy = work->manifest;
        *out_changed |= copy->changed;
        if (!copy->changed) NL_CHECK_ALLOC(NL_VEC_PUSH(&list, old.items[i]));
        for (size_t k = copy->start; k < copy->end; k++) {
            NL_CHECK_ALLOC(NL_VEC_PUSH(&list, work->eraser->written.items[k]));
            list.items[list.len - 1].first_row_id = old.items[i].first_row_id;
        }
        if (copy->changed)
            NL_CHECK_ALLOC(
                nl_summary_apply_shift(summary, &copy->shift, old.items[i].snapshot_id == snapshot->id));
    }
    if (!*out_changed) goto cleanup;
    drop_partition_summaries(summary);
    NL_CHECK(nl_manifest_list_write(work->table, snapshot, &list, work->eraser->writes, NULL, &path, err));
    json_object_del(json, "manifests");
    status = nl_edit_set_take(json, "manifest-list", nl_json_text(path), err);
cleanup:
    nl_manifest_list_free(&old);
    nl_manifest_list_free(&list);
    return status;
}

static nilas_status redact_texts(const nl_eraser *eraser, json_t *object, bool *out_changed, nilas_error *err)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        nl_buf text = {0};
        if (nl_eraser_is_free_text(json_object_iter_key(at), json_object_iter_value(at)))
            eraser->hooks.redact(eraser->hooks.arg, json_string_value(json_object_iter_value(at)), &text);
        *out_changed |= text.len > 0;
        bool ok = !text.len || json_object_iter_set_new(object, at, nl_json_text(nl_buf_cstr(&text))) == 0;
        ok &= !text.failed;
        nl_buf_free(&text);
        NL_TRY_ALLOC(ok);
    }
    return NILAS_OK;
}

/* Leaves *out NULL if nothing changes. */
static nilas_status copy_snapshot(rewriter *work, const nl_snapshot *snapshot, void **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    json_t *json = NULL;
    nl_buf text = {0};
    bool changed = false;
    NL_CHECK(nl_json_parse(snapshot->text, work->table->file, &json, err));
    if (!snapshot->manifest_list || !nl_eraser_is_gone(work->eraser, work->table, snapshot->manifest_list))
        NL_CHECK(rewrite_list(work, snapshot, json, &changed, err));
    NL_CHECK(redact_texts(work->eraser, json_object_get(json, "summary"), &changed, err));
    if (!changed) goto cleanup;
    nl_buf_put_json(&text, json);
    NL_CHECK_ALLOC((*out = nl_arena_str(&work->eraser->arena, nl_buf_cstr(&text))) && !text.failed);
cleanup:
    nl_buf_free(&text);
    json_decref(json);
    return status;
}

/* Statistics are made from the values. */
static nilas_status drop_statistics(nl_draft *draft, int64_t snapshot_id, nilas_error *err)
{
    static const char *const keys[] = {"statistics", "partition-statistics"};
    nilas_status status = NILAS_OK;
    for (size_t i = 0; status == NILAS_OK && i < NL_COUNT(keys); i++) {
        if (!nl_json_find(json_object_get(draft->json, keys[i]), "snapshot-id", snapshot_id)) continue;
        json_t *id = json_integer(snapshot_id);
        status = id ? nl_edit_remove(draft->json, keys[i], "snapshot-id", id, err) : nl_no_memory(err);
        json_decref(id);
    }
    return status;
}

static nilas_status rewrite_snapshots(rewriter *work, nl_draft *draft, bool *out_changed, nilas_error *err)
{
    for (size_t i = 0; i < draft->snapshots.len; i++) {
        nl_snapshot *snapshot = &draft->snapshots.items[i];
        bool added = false;
        nl_map_entry *known = nl_map_put(&work->eraser->snapshots, snapshot->text, &added);
        NL_TRY_ALLOC(known);
        if (added) NL_TRY(copy_snapshot(work, snapshot, &known->pointer, err));
        if (!known->pointer) continue;
        snapshot->text = nl_view_str(known->pointer);
        *out_changed = true;
        NL_TRY(drop_statistics(draft, snapshot->id, err));
    }
    return NILAS_OK;
}

nilas_status nl_eraser_rewrite(nl_eraser *eraser, const nl_metadata *version, nl_metadata **out,
                               nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_erasure_shape *shape = NULL;
    nl_draft draft;
    bool changed = false;
    NL_TRY(nl_eraser_shape(eraser, version, &shape, err));
    NL_CHECK(nl_draft_start(&draft, version, err));
    NL_CHECK(rewrite_snapshots(&(rewriter){eraser, shape, version}, &draft, &changed, err));
    if (json_object_size(version->properties)) {
        json_t *properties = nl_edit_object(draft.json, "properties");
        NL_CHECK_ALLOC(properties);
        NL_CHECK(redact_texts(eraser, properties, &changed, err));
    }
    if (!changed) {
        *out = nl_metadata_retain(version);
        goto cleanup;
    }
    int64_t erasures = NL_MIN(nl_json_int(draft.json, ERASURES_KEY, 0), INT32_MAX) + 1;
    NL_CHECK(nl_edit_set_take(draft.json, ERASURES_KEY, json_integer(erasures), err));
    status = nl_draft_finish(&draft, out, err);
cleanup:
    nl_draft_free(&draft);
    return status;
}
