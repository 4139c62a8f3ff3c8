#include "iceberg/changes/file_diff.h"

#include "base/pool.h"
#include "iceberg/scan/file_scan.h"
#include "iceberg/scan/plan_internal.h"

static nl_view manifest_key(nl_buf *key, const nl_metadata *metadata, const nl_manifest *manifest)
{
    key->len = 0;
    nl_buf_put_u64(key, (uint64_t)manifest->sequence_number);
    nl_buf_put_view(key, nl_metadata_identity(metadata, nl_view_str(manifest->path)));
    return nl_buf_view(key);
}

/* Drops the data manifests that both lists have, unless the deletes that reach their files may differ. */
static nilas_status drop_shared(const nl_version ends[2], nl_manifest_list lists[2], nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_map sides = {0};
    nl_buf key = {0};
    enum { BOTH = 3, HAS_DELETES = 4 };
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < lists[side].len; i++) {
            const nl_manifest *manifest = &lists[side].items[i];
            nl_map_entry *entry = nl_map_put(&sides, manifest_key(&key, ends[side].metadata, manifest), NULL);
            NL_CHECK_ALLOC(entry && !key.failed);
            entry->number |= 1 << side | (manifest->has_deletes ? HAS_DELETES : 0);
        }
    }
    for (size_t i = 0; i < sides.len; i++)
        if ((sides.entries[i].number & HAS_DELETES) && (sides.entries[i].number & BOTH) != BOTH) goto cleanup;
    for (int side = 0; side < 2; side++) {
        size_t kept = 0;
        bool has_data = false;
        for (size_t i = 0; i < lists[side].len; i++) {
            const nl_manifest *manifest = &lists[side].items[i];
            if (nl_map_find(&sides, manifest_key(&key, ends[side].metadata, manifest))->number == BOTH)
                continue;
            has_data |= !manifest->has_deletes;
            lists[side].items[kept++] = *manifest;
        }
        lists[side].len = has_data ? kept : 0;
    }
cleanup:
    nl_buf_free(&key);
    nl_map_free(&sides);
    return status;
}

static int compare_deletes(const void *left, const void *right)
{
    const nl_plan_file *a = *(const nl_plan_file *const *)left, *b = *(const nl_plan_file *const *)right;
    int order = nl_view_compare(a->identity, b->identity);
    int64_t x = a->entry.content_offset, y = b->entry.content_offset;
    return order ? order : (x > y) - (x < y);
}

static nilas_status same_deletes(const nl_task *a, const nl_task *b, bool *out, nilas_error *err)
{
    size_t count = a->delete_count;
    *out = count == b->delete_count;
    if (!*out || count == 0) return NILAS_OK;
    const nl_plan_file **files = (const nl_plan_file **)calloc(2 * count, sizeof(nl_plan_file *));
    NL_TRY_ALLOC(files);
    for (size_t i = 0; i < count; i++) {
        files[i] = a->deletes[i];
        files[count + i] = b->deletes[i];
    }
    qsort((void *)files, count, sizeof(nl_plan_file *), compare_deletes);
    qsort((void *)(files + count), count, sizeof(nl_plan_file *), compare_deletes);
    for (size_t i = 0; *out && i < count; i++)
        *out = compare_deletes((const void *)&files[i], (const void *)&files[count + i]) == 0;
    free((void *)files);
    return NILAS_OK;
}

static nilas_status add_whole(nl_file_diff *diff, int side, const nl_plan *plan, size_t task,
                              nilas_error *err)
{
    NL_TRY_ALLOC(nl_plan_add(diff->plans[side], plan, &plan->tasks[task]));
    diff->whole_rows += (double)plan->tasks[task].data->entry.record_count;
    return NILAS_OK;
}

static nilas_status add_pair(nl_file_diff *diff, nl_plan *const plans[2], size_t before, size_t after,
                             nilas_error *err)
{
    bool same;
    NL_TRY(same_deletes(&plans[0]->tasks[before], &plans[1]->tasks[after], &same, err));
    if (same) return NILAS_OK;
    NL_TRY_ALLOC(NL_VEC_RESERVE(&diff->pairs, 1));
    diff->pairs.items[diff->pairs.len++] =
        (nl_task_pair){{nl_plan_retain(plans[0]), nl_plan_retain(plans[1])}, {before, after}};
    return NILAS_OK;
}

/* A snapshot may list one file twice, and then holds its rows twice; so each task is matched at most once. */
static nilas_status match_tasks(nl_file_diff *diff, nl_plan *const plans[2], bool by_sequence,
                                nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_map unmatched = {0}; /* Identity -> the index of an earlier task, plus one. */
    for (size_t i = 0; i < plans[0]->task_count; i++) {
        nl_map_entry *entry = nl_map_put(&unmatched, plans[0]->tasks[i].data->identity, NULL);
        NL_CHECK_ALLOC(entry);
        if (entry->number)
            NL_CHECK(add_whole(diff, 0, plans[0], i, err));
        else
            entry->number = (int64_t)i + 1;
    }
    for (size_t i = 0; i < plans[1]->task_count; i++) {
        const nl_plan_file *file = plans[1]->tasks[i].data;
        nl_map_entry *entry = nl_map_find(&unmatched, file->identity);
        const nl_plan_file *before = entry && entry->number ? plans[0]->tasks[entry->number - 1].data : NULL;
        if (!before || (by_sequence && before->entry.sequence_number != file->entry.sequence_number)) {
            NL_CHECK(add_whole(diff, 1, plans[1], i, err));
            continue;
        }
        NL_CHECK(add_pair(diff, plans, (size_t)entry->number - 1, i, err));
        entry->number = 0;
    }
    for (size_t i = 0; i < unmatched.len; i++)
        if (unmatched.entries[i].number)
            NL_CHECK(add_whole(diff, 0, plans[0], (size_t)unmatched.entries[i].number - 1, err));
cleanup:
    nl_map_free(&unmatched);
    return status;
}

nilas_status nl_file_diff_add(nl_ctx *ctx, nl_file_diff *diff, const nl_version ends[2],
                              const nl_changes_options *options, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_manifest_list lists[2] = {0};
    nl_plan *plans[2] = {0};
    for (int side = 0; side < 2; side++) {
        if (!diff->plans[side])
            NL_CHECK_ALLOC(diff->plans[side] = nl_plan_new(ends[1].metadata, options->filter));
        NL_CHECK_ALLOC(plans[side] = nl_plan_new(ends[side].metadata, options->filter));
        NL_CHECK_ALLOC(!diff->heirs || nl_plan_add_heirs(plans[side], diff->heirs));
    }
    if (ends[0].snapshot == ends[1].snapshot) goto cleanup;
    for (int side = 0; side < 2; side++)
        NL_CHECK(nl_manifest_list_read(ctx, ends[side].metadata, ends[side].snapshot, &lists[side], err));
    NL_CHECK(drop_shared(ends, lists, err));
    for (int side = 0; side < 2; side++)
        NL_CHECK(nl_plan_add_manifests(ctx, plans[side], lists[side].items, lists[side].len, NULL, err));
    status = match_tasks(diff, plans, options->keep_carried, err);
cleanup:
    for (int side = 0; side < 2; side++) {
        nl_manifest_list_free(&lists[side]);
        nl_plan_release(plans[side]);
    }
    return status;
}

/* Task i of each plan here is pair i. */
typedef struct resolving {
    nl_plan *plans[2];
    nl_deletes *deletes[2];
    NL_VEC(size_t) by_position; /* Pairs that no equality delete reaches. */
    NL_VEC(size_t) by_key;
    nl_bitmap *only[2]; /* For each pair: at first rows live on that side, at last those live only there. */
} resolving;

/* Among the rows that either side deletes, those live on one side are those that the other deletes. */
static nilas_status read_positions(void *arg, size_t index, nilas_error *err)
{
    resolving *work = arg;
    size_t pair = work->by_position.items[index];
    NL_TRY(nl_deletes_positions(work->deletes[1], pair, &work->only[0][pair], err));
    return nl_deletes_positions(work->deletes[0], pair, &work->only[1][pair], err);
}

static nilas_status note_live(void *arg, const nl_column *batch, nilas_error *err)
{
    nl_bitmap *live = (nl_bitmap *)arg + NL_VALUES(batch->children[0], int64_t)[0];
    for (size_t row = 0; row < batch->length; row++)
        NL_TRY_ALLOC(nl_bitmap_add(live, NL_VALUES(batch->children[1], uint64_t)[row]));
    return NILAS_OK;
}

static nilas_status scan_live(nl_ctx *ctx, resolving *work, int side, nl_scan_stats *stats, nilas_error *err)
{
    nilas_status status;
    nl_stream *stream = NULL;
    nl_field *schema = nl_field_new("", NL_STRUCT);
    NL_CHECK_ALLOC(schema && nl_scan_add_meta(schema, NL_META_TASK) &&
                   nl_scan_add_meta(schema, NL_META_POSITION));
    nl_scan_options options = {schema, work->by_key.items, work->by_key.len, .stats = stats};
    NL_CHECK(nl_scan_open(ctx, work->plans[side], &options, &stream, err));
    status = nl_stream_each(stream, note_live, work->only[side], err);
cleanup:
    nl_stream_close(stream);
    nl_field_free(schema);
    return status;
}

static bool add_parts(nl_file_diff *diff, resolving *work, size_t pair)
{
    nl_bitmap *before = &work->only[0][pair], *after = &work->only[1][pair], copy = {0};
    bool ok =
        nl_bitmap_or(&copy, before) && nl_bitmap_subtract(before, after) && nl_bitmap_subtract(after, &copy);
    nl_bitmap_free(&copy);
    for (int side = 0; ok && side < 2; side++) {
        if (nl_bitmap_count(&work->only[side][pair]) == 0) continue;
        const nl_task *whole = &work->plans[side]->tasks[pair];
        nl_task part = {.data = whole->data, .all_match = whole->all_match};
        part.rows = nl_plan_keep_rows(diff->plans[side], &work->only[side][pair]);
        ok = part.rows && nl_plan_add(diff->plans[side], work->plans[side], &part);
    }
    return ok;
}

static bool line_up(const nl_file_diff *diff, resolving *work)
{
    for (int side = 0; side < 2; side++) {
        work->plans[side] = nl_plan_new(diff->plans[side]->metadata, diff->plans[side]->filter);
        work->only[side] = calloc(diff->pairs.len, sizeof(nl_bitmap));
        if (!work->plans[side] || !work->only[side]) return false;
    }
    for (size_t i = 0; i < diff->pairs.len; i++) {
        const nl_task_pair *pair = &diff->pairs.items[i];
        bool by_key = false;
        for (int side = 0; side < 2; side++) {
            const nl_task *task = &pair->plans[side]->tasks[pair->tasks[side]];
            by_key |= nl_task_has_key_deletes(task);
            if (!nl_plan_add(work->plans[side], pair->plans[side], task)) return false;
        }
        if (!(by_key ? NL_VEC_PUSH(&work->by_key, i) : NL_VEC_PUSH(&work->by_position, i))) return false;
    }
    return true;
}

nilas_status nl_file_diff_resolve(nl_ctx *ctx, nl_file_diff *diff, nl_scan_stats *stats, nilas_error *err)
{
    if (diff->pairs.len == 0) return NILAS_OK;
    nilas_status status = NILAS_OK;
    resolving work = {0};
    NL_CHECK_ALLOC(line_up(diff, &work));
    for (int side = 0; side < 2; side++) {
        if (work.by_key.len) NL_CHECK(scan_live(ctx, &work, side, stats, err));
        NL_CHECK(nl_deletes_open_tasks(ctx, work.plans[side], work.by_position.items, work.by_position.len,
                                       &work.deletes[side], err));
    }
    nl_ctx readers = {.threads = nl_plan_io_threads(ctx, work.plans[0])};
    NL_CHECK(nl_parallel_for(&readers, work.by_position.len, read_positions, &work, err));
    for (size_t i = 0; i < diff->pairs.len; i++) NL_CHECK_ALLOC(add_parts(diff, &work, i));
cleanup:
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; work.only[side] && i < diff->pairs.len; i++) nl_bitmap_free(&work.only[side][i]);
        free(work.only[side]);
        nl_deletes_close(work.deletes[side]);
        nl_plan_release(work.plans[side]);
    }
    free(work.by_position.items);
    free(work.by_key.items);
    return status;
}

void nl_file_diff_free(nl_file_diff *diff)
{
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < diff->pairs.len; i++) nl_plan_release(diff->pairs.items[i].plans[side]);
        nl_plan_release(diff->plans[side]);
    }
    free(diff->pairs.items);
    *diff = (nl_file_diff){0};
}
