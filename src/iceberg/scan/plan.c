/* Delete manifests are read first. Each data file then finds its deletes while its metrics are at hand, so
 * that a plan need not keep them. */
#include "base/pool.h"
#include "iceberg/scan/plan_internal.h"
#include "iceberg/scan/prune.h"
#include "io/remote.h"

typedef struct nl_plan_store {
    nl_arena arena;
    NL_VEC(nl_task) tasks;
    nl_plan_files delete_files;
    NL_VEC(nl_bitmap *) bitmaps;
    NL_VEC(nl_plan *) owners;
    nl_heirs heirs;
} store;

nl_plan *nl_plan_new(const nl_metadata *metadata, const nl_expr *filter)
{
    nl_plan *plan = calloc(1, sizeof *plan);
    if (plan) plan->store = calloc(1, sizeof *plan->store);
    if (!plan || !plan->store) {
        free(plan);
        return NULL;
    }
    atomic_init(&plan->holders, 1);
    plan->metadata = metadata ? nl_metadata_retain(metadata) : NULL;
    plan->filter = nl_expr_retain(filter);
    return plan;
}

nl_plan *nl_plan_retain(const nl_plan *plan)
{
    nl_plan *held = (nl_plan *)plan;
    atomic_fetch_add(&held->holders, 1);
    return held;
}

void nl_plan_release(nl_plan *plan)
{
    if (!plan || atomic_fetch_sub(&plan->holders, 1) != 1) return;
    store *kept = plan->store;
    for (size_t i = 0; i < kept->bitmaps.len; i++) nl_bitmap_free(kept->bitmaps.items[i]);
    for (size_t i = 0; i < kept->owners.len; i++) nl_plan_release(kept->owners.items[i]);
    free((void *)kept->bitmaps.items);
    free((void *)kept->owners.items);
    free((void *)kept->delete_files.items);
    free(kept->tasks.items);
    free(kept->heirs.items);
    nl_arena_free(&kept->arena);
    free(kept);
    nl_expr_release(plan->filter);
    nl_metadata_release(plan->metadata);
    free(plan);
}

bool nl_plan_add(nl_plan *plan, const nl_plan *owner, const nl_task *task)
{
    store *kept = plan->store;
    if (owner != plan && (kept->owners.len == 0 || kept->owners.items[kept->owners.len - 1] != owner)) {
        if (!NL_VEC_RESERVE(&kept->owners, 1)) return false;
        kept->owners.items[kept->owners.len++] = nl_plan_retain(owner);
    }
    if (!NL_VEC_PUSH(&kept->tasks, *task)) return false;
    plan->tasks = kept->tasks.items;
    plan->task_count = kept->tasks.len;
    return true;
}

bool nl_plan_add_heirs(nl_plan *plan, const nl_heirs *heirs)
{
    for (size_t i = 0; i < heirs->len; i++)
        if (!NL_VEC_PUSH(&plan->store->heirs, heirs->items[i])) return false;
    return true;
}

const nl_bitmap *nl_plan_keep_rows(nl_plan *plan, nl_bitmap *rows)
{
    nl_bitmap *kept = NL_ARENA_NEW(&plan->store->arena, nl_bitmap, 1);
    if (!kept || !NL_VEC_PUSH(&plan->store->bitmaps, kept)) {
        nl_bitmap_free(rows);
        return NULL;
    }
    *kept = *rows;
    *rows = (nl_bitmap){0};
    return kept;
}

int nl_plan_io_threads(const nl_ctx *ctx, const nl_plan *plan)
{
    return plan->task_count ? nl_io_threads(ctx, plan->tasks[0].data->location) : 1;
}

static int compare_tasks(const void *left, const void *right)
{
    const nl_plan_file *a = ((const nl_task *)left)->data, *b = ((const nl_task *)right)->data;
    if (a->entry.sequence_number != b->entry.sequence_number)
        return a->entry.sequence_number < b->entry.sequence_number ? -1 : 1;
    return nl_view_compare(a->identity, b->identity);
}

void nl_plan_sort(nl_plan *plan)
{
    if (plan->task_count > 1) qsort(plan->tasks, plan->task_count, sizeof *plan->tasks, compare_tasks);
}

typedef struct reading {
    nl_ctx *ctx;
    nl_plan *plan;
    const nl_snapshot *added_by;
    nl_delete_index index;
    NL_VEC(struct yield) yields;
} reading;

/* What one manifest gives. A delete file comes as the `data` of a task. */
typedef struct yield {
    const reading *shared;
    const nl_manifest *manifest;
    bool all_match;
    nl_arena arena;
    NL_VEC(nl_task) tasks;
    nl_plan_files found;
    nl_buf scratch;
} yield;

static nl_plan_file *keep_file(const nl_plan_file *file, nl_arena *arena)
{
    nl_plan_file *kept = NL_ARENA_NEW(arena, nl_plan_file, 1);
    if (!kept) return NULL;
    *kept = *file;
    if (kept->entry.content == NL_CONTENT_DATA) kept->entry.metrics_count = 0;
    if (!nl_data_file_keep(&kept->entry, arena)) return NULL;
    kept->identity = nl_metadata_identity(file->metadata, nl_view_str(kept->entry.path));
    char *location = nl_metadata_resolve(file->metadata, kept->entry.path);
    kept->location = location && strcmp(location, kept->entry.path) == 0 ? kept->entry.path
                                                                         : nl_arena_str(arena, location);
    free(location);
    return kept->location ? kept : NULL;
}

/* Neighbours often have the same deletes, and then share one list. */
static nilas_status attach_deletes(yield *out, const nl_plan_file *file, nl_task *task, nilas_error *err)
{
    NL_TRY(nl_delete_index_find(&out->shared->index, file, &out->scratch, &out->found, err));
    task->delete_count = out->found.len;
    if (task->delete_count == 0) return NILAS_OK;
    size_t size = task->delete_count * sizeof(nl_plan_file *);
    const nl_task *before = out->tasks.len ? &out->tasks.items[out->tasks.len - 1] : NULL;
    if (before && before->delete_count == task->delete_count &&
        memcmp((const void *)before->deletes, (const void *)out->found.items, size) == 0) {
        task->deletes = before->deletes;
        return NILAS_OK;
    }
    void *list = nl_arena_alloc(&out->arena, size, 1);
    NL_TRY_ALLOC(list);
    task->deletes = memcpy(list, (const void *)out->found.items, size);
    return NILAS_OK;
}

static nilas_status visit_entry(void *arg, const nl_data_file *entry, nilas_error *err)
{
    yield *out = arg;
    const nl_plan *plan = out->shared->plan;
    const nl_snapshot *added_by = out->shared->added_by;
    if (added_by && entry->snapshot_id != added_by->id) return NILAS_OK;
    if (out->manifest->has_deletes == (entry->content == NL_CONTENT_DATA))
        return nl_fail(err, NILAS_CORRUPT, "%s: it mixes data files and delete files", out->manifest->path);
    nl_outcomes outcomes = out->all_match ? NL_MAY_TRUE : nl_prune_file(plan->filter, plan->metadata, entry);
    if (!nl_outcomes_some(outcomes)) return NILAS_OK;

    nl_plan_file file = {.entry = *entry, .metadata = plan->metadata, .heirs = &plan->store->heirs};
    nl_task task = {.data = keep_file(&file, &out->arena), .all_match = nl_outcomes_all(outcomes)};
    NL_TRY_ALLOC(task.data);
    file.identity = task.data->identity;
    if (!out->manifest->has_deletes && plan->delete_file_count)
        NL_TRY(attach_deletes(out, &file, &task, err));
    NL_TRY_ALLOC(NL_VEC_PUSH(&out->tasks, task));
    return NILAS_OK;
}

static nilas_status read_manifest(void *arg, size_t index, nilas_error *err)
{
    reading *shared = arg;
    yield *out = &shared->yields.items[index];
    unsigned flags = !out->all_match || shared->index.has_keys ? NL_READ_METRICS : 0;
    return nl_manifest_read(shared->ctx, shared->plan->metadata, out->manifest, flags, visit_entry, out, err);
}

static bool collect(reading *shared, const yield *from)
{
    nl_plan *plan = shared->plan;
    nl_plan_files *deletes = &plan->store->delete_files;
    for (size_t i = 0; i < from->tasks.len; i++) {
        const nl_task *task = &from->tasks.items[i];
        bool ok = from->manifest->has_deletes
                      ? nl_delete_index_add(&shared->index, (nl_plan_file *)task->data) &&
                            NL_VEC_PUSH(deletes, task->data)
                      : nl_plan_add(plan, plan, task);
        if (!ok) return false;
    }
    plan->delete_files = deletes->items;
    plan->delete_file_count = deletes->len;
    return true;
}

static nilas_status read_kind(reading *shared, const nl_manifest *manifests, size_t count, bool deletes,
                              nilas_error *err)
{
    nl_plan *plan = shared->plan;
    shared->yields.len = 0;
    for (const nl_manifest *manifest = manifests; count > 0; manifest++, count--) {
        if (manifest->has_deletes != deletes) continue;
        nl_outcomes outcomes = nl_prune_manifest(plan->filter, plan->metadata, manifest);
        if (!nl_outcomes_some(outcomes)) continue;
        NL_TRY_ALLOC(NL_VEC_PUSH(&shared->yields, (yield){shared, manifest, nl_outcomes_all(outcomes)}));
    }
    nl_ctx readers = {.threads = shared->yields.len
                                     ? nl_io_threads(shared->ctx, shared->yields.items[0].manifest->path)
                                     : 1};
    nilas_status status = nl_parallel_for(&readers, shared->yields.len, read_manifest, shared, err);
    for (size_t i = 0; i < shared->yields.len; i++) {
        yield *one = &shared->yields.items[i];
        nl_arena_absorb(&plan->store->arena, &one->arena);
        if (status == NILAS_OK && !collect(shared, one)) status = nl_no_memory(err);
        free(one->tasks.items);
        free((void *)one->found.items);
        nl_buf_free(&one->scratch);
    }
    return status;
}

nilas_status nl_plan_add_manifests(nl_ctx *ctx, nl_plan *plan, const nl_manifest *manifests, size_t count,
                                   const nl_snapshot *added_by, nilas_error *err)
{
    reading shared = {.ctx = ctx, .plan = plan, .added_by = added_by};
    nilas_status status = read_kind(&shared, manifests, count, true, err);
    if (status == NILAS_OK) status = read_kind(&shared, manifests, count, false, err);
    nl_delete_index_free(&shared.index);
    free(shared.yields.items);
    return status;
}

nilas_status nl_plan_scan(nl_ctx *ctx, const nl_metadata *metadata, const nl_snapshot *snapshot,
                          const nl_expr *filter, nl_plan **out, nilas_error *err)
{
    nilas_status status;
    nl_manifest_list list = {0};
    nl_plan *plan = nl_plan_new(metadata, filter);
    NL_CHECK_ALLOC(plan);
    NL_CHECK(nl_manifest_list_read(ctx, metadata, snapshot, &list, err));
    NL_CHECK(nl_plan_add_manifests(ctx, plan, list.items, list.len, NULL, err));
    nl_plan_sort(plan);
    *out = nl_plan_retain(plan);
cleanup:
    nl_manifest_list_free(&list);
    nl_plan_release(plan);
    return status;
}

nilas_status nl_plan_of_parquet(const char *location, int64_t rows, const nl_expr *filter, nl_plan **out,
                                nilas_error *err)
{
    nl_plan *plan = nl_plan_new(NULL, filter);
    nl_plan_file *file = plan ? NL_ARENA_NEW(&plan->store->arena, nl_plan_file, 1) : NULL;
    if (file) file->location = file->entry.path = nl_arena_str(&plan->store->arena, location);
    if (!file || !file->location ||
        !nl_plan_add(plan, plan, &(nl_task){.data = file, .all_match = !filter})) {
        nl_plan_release(plan);
        return nl_no_memory(err);
    }
    file->entry.record_count = rows;
    *out = plan;
    return NILAS_OK;
}
