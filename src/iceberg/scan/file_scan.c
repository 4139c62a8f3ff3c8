#include "iceberg/scan/file_scan.h"

#include "formats/parquet/prefetch.h"
#include "iceberg/scan/sieve.h"
#include "io/path.h"
#include "io/remote.h"

/* A file whose chosen groups lose no row is streamed column by column; any other goes through the sieve. */
struct nl_file_scan {
    const nl_scan_job *job;
    size_t index;
    const nl_task *task;
    nl_sieve sieve;
    nl_projector projector;
    NL_VEC(size_t) groups;
    int64_t stored_bytes; /* Of `groups`. */
    bool loses_rows;
    nl_sifter *sifter;
    nl_stream *stream;
    size_t next_group;
    int64_t position;
    int64_t group_end;
};

bool nl_task_has_key_deletes(const nl_task *task)
{
    for (size_t i = 0; i < task->delete_count; i++)
        if (task->deletes[i]->entry.content == NL_CONTENT_EQUALITY_DELETES) return true;
    return false;
}

static nilas_status liveness_load(nl_deletes *deletes, const nl_plan *plan, size_t task, nl_liveness *out,
                                  nilas_error *err)
{
    NL_TRY(nl_deletes_positions(deletes, task, &out->positions, err));
    if (!plan->tasks[task].rows) return NILAS_OK;
    nl_bitmap gone = out->positions;
    *out = (nl_liveness){.listed = true};
    bool ok =
        nl_bitmap_or(&out->positions, plan->tasks[task].rows) && nl_bitmap_subtract(&out->positions, &gone);
    nl_bitmap_free(&gone);
    return ok ? NILAS_OK : nl_no_memory(err);
}

nilas_status nl_task_live_rows(nl_deletes *deletes, const nl_plan *plan, size_t task, int64_t *out,
                               nilas_error *err)
{
    nl_liveness live = {0};
    nilas_status status = liveness_load(deletes, plan, task, &live, err);
    if (status == NILAS_OK) *out = nl_liveness_count(&live, 0, plan->tasks[task].data->entry.record_count);
    nl_bitmap_free(&live.positions);
    return status;
}

static nilas_status choose_groups(nl_file_scan *scan, int64_t *out_bytes, nilas_error *err)
{
    const nl_sieve *sieve = &scan->sieve;
    int64_t certain_rows = 0;
    /* To probe a local Bloom filter costs less than to hand its group to another thread. */
    bool probes = nl_path_local(sieve->file->location) != NULL;
    for (size_t i = 0; i < nl_parquet_group_count(sieve->reader) && certain_rows < scan->job->limit; i++) {
        nl_parquet_group group = nl_parquet_group_at(sieve->reader, i);
        int64_t rows = nl_liveness_count(&sieve->live, group.first_row, group.rows);
        bool some = rows > 0, all = true;
        for (size_t t = 0; some && t < sieve->tests.len; t++) {
            const nl_sieve_test *test = &sieve->tests.items[t];
            nl_outcomes outcomes = NL_MAY_ANY;
            if (test->filter && probes)
                NL_TRY(nl_projection_probe(sieve->reader, test->projection, test->filter, i, &outcomes, err));
            else if (test->filter)
                outcomes = nl_projection_test(sieve->reader, test->projection, test->filter, i);
            some = nl_outcomes_some(outcomes);
            all &= nl_outcomes_all(outcomes);
        }
        if (!some) continue;
        NL_TRY_ALLOC(NL_VEC_PUSH(&scan->groups, i));
        scan->loses_rows |= !all || rows < group.rows;
        if (all) certain_rows += rows;
        *out_bytes += NL_MIN(group.stored_bytes, INT32_MAX);
    }
    return NILAS_OK;
}

static nilas_status start_reading(nl_file_scan *scan, nilas_error *err)
{
    const nl_scan_job *job = scan->job;
    if (scan->stream || scan->sifter || scan->groups.len == 0) return NILAS_OK;
    if (scan->loses_rows)
        return nl_sifter_open(job->ctx, &scan->sieve, scan->groups.items, scan->groups.len, job->limit,
                              &scan->sifter, err);
    return nl_parquet_read(job->ctx, scan->sieve.reader, scan->sieve.to_read, scan->groups.items,
                           scan->groups.len, &scan->stream, err);
}

static nilas_status add_test(nl_file_scan *scan, nl_sieve_test test, nilas_error *err)
{
    NL_TRY(nl_projector_plan(&scan->projector, test.schema, &test.projection, err));
    NL_TRY_ALLOC(NL_VEC_RESERVE(&scan->sieve.tests, 1) &&
                 (test.to_read = nl_projector_take_read(&scan->projector)));
    scan->sieve.tests.items[scan->sieve.tests.len++] = test;
    return NILAS_OK;
}

static nilas_status plan_tests(nl_file_scan *scan, nilas_error *err)
{
    const nl_scan_job *job = scan->job;
    for (size_t i = 0; !scan->task->all_match && i < job->parts.len; i++) {
        const nl_filter_part *part = &job->parts.items[i];
        NL_TRY(add_test(scan, (nl_sieve_test){.filter = part->filter, .schema = part->schema}, err));
    }
    nl_key_deletes_list keys = {0};
    nilas_status status = nl_deletes_keys(job->deletes, scan->index, &keys, err);
    for (size_t i = 0; status == NILAS_OK && i < keys.len; i++)
        status = add_test(
            scan, (nl_sieve_test){.keys = keys.items[i], .schema = nl_key_deletes_schema(keys.items[i])},
            err);
    free((void *)keys.items);
    return status;
}

static nilas_status prepare(nl_file_scan *scan, nilas_error *err)
{
    const nl_scan_job *job = scan->job;
    nl_sieve *sieve = &scan->sieve;
    const nl_plan_file *file = sieve->file = scan->task->data;
    NL_TRY(liveness_load(job->deletes, job->plan, scan->index, &sieve->live, err));
    if (file->entry.record_count > 0 && nl_liveness_count(&sieve->live, 0, file->entry.record_count) == 0)
        return NILAS_OK;
    NL_TRY(nl_plan_file_open(job->ctx, file, &sieve->reader, err));
    NL_TRY(nl_projector_init(&scan->projector, file, scan->index, sieve->reader, err));
    NL_TRY(nl_projector_plan(&scan->projector, job->schema, &sieve->output, err));
    NL_TRY_ALLOC(sieve->to_read = nl_projector_take_read(&scan->projector));
    NL_TRY(plan_tests(scan, err));
    return choose_groups(scan, &scan->stored_bytes, err);
}

nilas_status nl_file_scan_start(nl_file_scan *scan, uint64_t max_bytes, uint64_t *out_bytes, nilas_error *err)
{
    const nl_sieve *sieve = &scan->sieve;
    const nl_field *columns = sieve->to_read;
    if (!scan->groups.len) return NILAS_OK;
    /* A filter may leave little else to read, and an index little of its own column. */
    if (scan->loses_rows && sieve->tests.len && sieve->tests.items[0].filter) {
        columns = sieve->tests.items[0].to_read;
        max_bytes = NL_MIN(max_bytes, (uint64_t)NL_REMOTE_PART_BYTES / 4);
    }
    if (max_bytes)
        NL_TRY(nl_parquet_prefetch(sieve->reader, columns, scan->groups.items, scan->groups.len, max_bytes,
                                   out_bytes, err));
    return scan->stored_bytes <= scan->job->eager_bytes ? start_reading(scan, err) : NILAS_OK;
}

nilas_status nl_file_scan_open(const nl_scan_job *job, size_t task, nl_file_scan **out, nilas_error *err)
{
    nl_file_scan *scan = calloc(1, sizeof *scan);
    NL_TRY_ALLOC(scan);
    *scan = (nl_file_scan){.job = job, .index = task, .task = &job->plan->tasks[task]};
    nilas_status status = prepare(scan, err);
    if (status == NILAS_OK)
        *out = scan;
    else
        nl_file_scan_close(scan);
    return status;
}

bool nl_file_scan_opened_file(const nl_file_scan *scan)
{
    return scan->sieve.reader != NULL;
}

void nl_file_scan_close(nl_file_scan *scan)
{
    if (!scan) return;
    nl_sieve *sieve = &scan->sieve;
    nl_sifter_close(scan->sifter);
    nl_stream_close(scan->stream);
    nl_projector_free(&scan->projector);
    nl_parquet_close(sieve->reader);
    nl_deletes_keys_done(scan->job->deletes, scan->index);
    nl_bitmap_free(&sieve->live.positions);
    for (size_t i = 0; i < sieve->tests.len; i++) nl_field_free(sieve->tests.items[i].to_read);
    free(sieve->tests.items);
    nl_field_free(sieve->to_read);
    free(scan->groups.items);
    free(scan);
}

nilas_status nl_file_scan_next(nl_file_scan *scan, nl_raw_batch *out, nilas_error *err)
{
    *out = (nl_raw_batch){.finished = scan->loses_rows};
    NL_TRY(start_reading(scan, err));
    if (scan->sifter) return nl_sifter_next(scan->sifter, &out->columns, &out->examined, err);
    if (scan->stream) NL_TRY(nl_stream_next(scan->stream, &out->columns, err));
    if (!out->columns) return NILAS_OK;
    if (scan->position >= scan->group_end && scan->next_group < scan->groups.len) {
        nl_parquet_group group =
            nl_parquet_group_at(scan->sieve.reader, scan->groups.items[scan->next_group++]);
        scan->position = group.first_row;
        scan->group_end = group.first_row + group.rows;
    }
    out->position = scan->position;
    scan->position += out->examined = (int64_t)out->columns->length;
    return NILAS_OK;
}

nilas_status nl_file_scan_finish(const nl_file_scan *scan, const nl_raw_batch *raw, nl_column **out,
                                 nilas_error *err)
{
    if (raw->finished) {
        *out = nl_column_retain(raw->columns);
        return NILAS_OK;
    }
    nilas_status status =
        nl_projection_apply(scan->sieve.output, raw->columns, (nl_parquet_picks){raw->position}, out, err);
    if (status != NILAS_OK) nl_error_prefix(err, "%s", scan->task->data->location);
    return status;
}
