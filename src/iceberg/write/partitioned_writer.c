#include "iceberg/write/partitioned_writer.h"

#include "base/block.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/pool.h"
#include "formats/batch_spool.h"
#include "formats/parquet/remains.h"
#include "iceberg/spec/transform.h"

#define RECENT_COUNT 1024

/* Rows of one partition, in one of the waiting batches. */
typedef struct run {
    uint32_t batch;
    uint32_t start;
    uint32_t count;
} run;

typedef struct partition {
    nl_file_writer writer;
    NL_VEC(size_t) chunks; /* Its batches in the spool. */
    NL_VEC(run) runs;      /* Its rows that are not there yet. */
} partition;

typedef struct fanout {
    const nl_write_target *target;
    const nl_spec *spec;
    const nl_field *schema;
    const char *stem;
    bool rewrites;     /* The table has the rows already. */
    nl_map partitions; /* By their values; the pointers are to `partition`s in `arena`. */
    nl_arena arena;
    NL_VEC(nl_column *) waiting; /* Each has its rows grouped by partition. */
    NL_VEC(uint32_t) places;     /* For each partition; 0 except while a batch is grouped. */
    size_t waiting_bytes;
    uint64_t rows;
    uint64_t first_rows; /* Of those, the first partition's. */
    bool first_waits;    /* Like the others, from now on. */
    nl_batch_spool *spool;
    nl_puts puts;
} fanout;

static partition *partition_at(const fanout *fan, size_t index)
{
    return fan->partitions.entries[index].pointer;
}

static partition *new_partition(fanout *fan, const nl_value *values)
{
    size_t count = fan->spec->field_count;
    partition *part = NL_ARENA_NEW(&fan->arena, partition, 1);
    nl_value *kept = NL_ARENA_NEW(&fan->arena, nl_value, count);
    size_t number = fan->partitions.len - 1;
    const char *stem = count ? nl_arena_printf(&fan->arena, "%s-%05zu", fan->stem, number) : fan->stem;
    for (size_t i = 0; kept && i < count; i++) {
        kept[i] = values[i];
        nl_value_keep(&kept[i], &fan->arena);
    }
    if (fan->arena.failed) return NULL;
    part->writer =
        (nl_file_writer){.target = fan->target,
                         .schema = fan->schema,
                         .stem = stem,
                         .puts = fan->target->puts ? fan->target->puts : &fan->puts,
                         .model = {.spec_id = fan->spec->id, .partition = kept, .partition_count = count}};
    return part;
}

static nilas_status find_partition(fanout *fan, nl_view key, const nl_value *values, uint32_t *out,
                                   nilas_error *err)
{
    nl_map_entry *entry = nl_map_put(&fan->partitions, key, NULL);
    NL_TRY_ALLOC(entry);
    if (fan->partitions.len > NL_MAX_WRITE_PARTITIONS)
        return nl_fail(err, NILAS_INVALID,
                       "the rows fall into more than %d partitions, the limit for one write; partition more "
                       "coarsely, as by month(COLUMN) or bucket(64,COLUMN)",
                       NL_MAX_WRITE_PARTITIONS);
    if (!entry->pointer) NL_TRY_ALLOC(entry->pointer = new_partition(fan, values));
    *out = (uint32_t)(entry - fan->partitions.entries);
    return NILAS_OK;
}

nl_column *nl_source_column(const nl_field *field, const nl_column *column, int32_t id)
{
    if (field->id == id) return nl_column_retain(column);
    for (size_t i = 0; field->kind == NL_STRUCT && i < field->child_count; i++) {
        if (field->children[i]->id != id && !nl_field_find_id(field->children[i], id)) continue;
        nl_column *found = nl_source_column(field->children[i], column->children[i], id);
        if (!found || !column->null_count) return found;
        nl_column *masked = nl_column_new_like(found);
        bool ok = masked;
        for (size_t row = 0; ok && row < found->length; row++)
            ok = nl_column_is_null(column, row) ? nl_column_append_nulls(masked, 1)
                                                : nl_column_append_range(masked, found, row, 1);
        nl_column_release(found);
        if (ok) return masked;
        nl_column_release(masked);
    }
    return NULL;
}

/* A partition value that has wrapped around lies on the wrong side of every filter, so engines skip its rows.
 */
static nilas_status refuse_wrapped(const nl_partition_field *field, const nl_field *source,
                                   const nl_column *values, const nl_column *partitions, nilas_error *err)
{
    const int64_t micros_an_hour = 3600000000;
    bool truncates =
        field->transform.kind == NL_TRANSFORM_TRUNCATE && (source->kind == NL_INT || source->kind == NL_LONG);
    bool hours = field->transform.kind == NL_TRANSFORM_HOUR && source->kind <= NL_TIMESTAMPTZ;
    for (size_t row = 0; (truncates || hours) && row < values->length; row++) {
        if (nl_column_is_null(values, row)) continue;
        int64_t value = nl_column_value(values, row).integer;
        int64_t ordinal = nl_column_value(partitions, row).integer;
        if (truncates ? ordinal > value : ordinal != nl_floor_div(value, micros_an_hour))
            return nl_fail(
                err, NILAS_INVALID,
                "column '%s' has a value (%lld) so near the end of its type that %s of it overflows, and "
                "other engines would skip its row; use a wider type, or partition in another way",
                source->name, (long long)value, field->transform_text);
    }
    return NILAS_OK;
}

/* A column for each field of the spec; those of void fields stay NULL. */
static nilas_status transform_batch(const fanout *fan, const nl_column *batch, nl_column *into,
                                    nilas_error *err)
{
    for (size_t i = 0; i < fan->spec->field_count; i++) {
        const nl_partition_field *field = &fan->spec->fields[i];
        if (field->transform.kind == NL_TRANSFORM_VOID) continue;
        const nl_field *source = nl_field_find_id(fan->schema, field->source_id);
        if (!source)
            return nl_fail(err, NILAS_INVALID,
                           "the table is partitioned by '%s', whose column it no longer has", field->name);
        nl_column *column = nl_source_column(fan->schema, batch, field->source_id);
        NL_TRY_ALLOC(column);
        nilas_status status = nl_transform_column(field->transform, source, column, &into->children[i], err);
        if (status == NILAS_OK && !fan->rewrites)
            status = refuse_wrapped(field, source, column, into->children[i], err);
        nl_column_release(column);
        NL_TRY(status);
    }
    return NILAS_OK;
}

/* The slots of a spec's only field, if they are integers with no null among them. */
static const nl_column *plain_integers(const nl_column *transformed)
{
    const nl_column *only = transformed->child_count == 1 ? transformed->children[0] : NULL;
    bool plain = only && !only->null_count && (only->kind == NL_INT || only->kind == NL_DATE);
    return plain ? only : NULL;
}

static nilas_status find_owners(fanout *fan, const nl_column *batch, uint32_t *owners, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    size_t count = fan->spec->field_count;
    nl_buf key = {0};
    nl_value *values = calloc(count + 1, sizeof *values);
    nl_column *transformed = nl_batch_new(count, batch->length);
    NL_CHECK_ALLOC(values && transformed);
    NL_CHECK(transform_batch(fan, batch, transformed, err));
    const nl_column *ordinals = plain_integers(transformed);
    uint32_t recent[RECENT_COUNT] = {0}; /* By an ordinal's low bits, an earlier row. */
    for (size_t row = 0; row < batch->length; row++) {
        if (ordinals) {
            const int32_t *all = NL_VALUES(ordinals, int32_t);
            uint32_t *earlier = &recent[(uint32_t)all[row] % RECENT_COUNT];
            if (row && all[*earlier] == all[row]) {
                owners[row] = owners[*earlier];
                continue;
            }
            *earlier = (uint32_t)row;
        }
        key.len = 0;
        for (size_t i = 0; i < count; i++) {
            if (transformed->children[i]) values[i] = nl_column_value(transformed->children[i], row);
            nl_buf_put_key(&key, &values[i]);
        }
        NL_CHECK_ALLOC(!key.failed);
        if (row && nl_view_equal(nl_buf_view(&key), fan->partitions.entries[owners[row - 1]].key))
            owners[row] = owners[row - 1];
        else
            NL_CHECK(find_partition(fan, nl_buf_view(&key), values, &owners[row], err));
    }
cleanup:
    nl_column_release(transformed);
    nl_buf_free(&key);
    free(values);
    return status;
}

static void drop_waiting(fanout *fan)
{
    while (fan->waiting.len) nl_column_release(fan->waiting.items[--fan->waiting.len]);
    fan->waiting_bytes = 0;
}

/* Hands on one partition's waiting rows: to the spool, or straight to its file. */
static nilas_status take_waiting(const fanout *fan, partition *part, bool to_file, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_column *chunk = NULL;
    for (size_t i = 0; i < part->runs.len; i++) {
        run rows = part->runs.items[i];
        if (!chunk) NL_CHECK_ALLOC(chunk = nl_column_new(fan->schema));
        NL_CHECK_ALLOC(nl_column_append_range(chunk, fan->waiting.items[rows.batch], rows.start, rows.count));
        if (chunk->length < NL_BATCH_ROWS && i + 1 < part->runs.len) continue;
        if (to_file) {
            NL_CHECK(nl_file_writer_add(&part->writer, chunk, err));
        } else {
            NL_CHECK_ALLOC(NL_VEC_PUSH(&part->chunks, 0));
            NL_CHECK(nl_batch_spool_put(fan->spool, chunk, &part->chunks.items[part->chunks.len - 1], err));
        }
        nl_column_release(chunk);
        chunk = NULL;
    }
cleanup:
    free(part->runs.items);
    part->runs.items = NULL;
    part->runs.len = part->runs.cap = 0;
    nl_column_release(chunk);
    return status;
}

static nilas_status spool_partition(void *fan, size_t index, nilas_error *err)
{
    return take_waiting(fan, partition_at(fan, index), false, err);
}

static nilas_status spool_waiting(fanout *fan, nilas_error *err)
{
    if (!fan->spool) fan->spool = nl_batch_spool_new(fan->schema, fan->target->ctx->memory_bytes / 4);
    NL_TRY_ALLOC(fan->spool);
    NL_TRY(nl_parallel_for(fan->target->ctx, fan->partitions.len, spool_partition, fan, err));
    drop_waiting(fan);
    /* Its writer would hold a row group's worth of scraps, to spare the spool little. */
    fan->first_waits |= fan->first_rows < fan->rows / 8;
    return NILAS_OK;
}

/* A counting sort. Fills `rows` with the *out_first that go straight to the first partition's file, and then
 * with the others, whose runs it notes as those of the next waiting batch. False when memory ran out. */
static bool group_rows(fanout *fan, const uint32_t *owners, size_t count, uint32_t *rows, size_t *out_first)
{
    while (fan->places.len < fan->partitions.len)
        if (!NL_VEC_PUSH(&fan->places, 0)) return false;
    uint32_t *places = fan->places.items;
    size_t met = 0; /* `rows` lists the partitions at first. */
    for (size_t row = 0; row < count; row++)
        if (!places[owners[row]]++ && (owners[row] || fan->first_waits)) rows[met++] = owners[row];
    uint32_t first = fan->first_waits ? 0 : places[0];
    places[0] -= first;
    for (uint32_t i = 0, start = 0; i < met; i++) {
        run next = {(uint32_t)fan->waiting.len, start, places[rows[i]]};
        if (!NL_VEC_PUSH(&partition_at(fan, rows[i])->runs, next)) return false;
        places[rows[i]] = first + start;
        start += next.count;
    }
    for (size_t row = 0; row < count; row++) rows[places[owners[row]]++] = (uint32_t)row;
    for (size_t row = 0; row < count; row++) places[owners[row]] = 0;
    fan->waiting_bytes += met * 2 * sizeof(run);
    *out_first = first;
    return true;
}

static nilas_status add_partitioned(fanout *fan, const nl_column *batch, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_column *first = NULL;
    size_t first_count = 0;
    nl_buf scratch = {0};
    uint32_t *owners = nl_buf_extend(&scratch, 2 * batch->length * sizeof *owners);
    NL_CHECK_ALLOC(owners && NL_VEC_RESERVE(&fan->waiting, 1));
    uint32_t *rows = owners + batch->length;
    NL_CHECK(find_owners(fan, batch, owners, err));
    NL_CHECK_ALLOC(group_rows(fan, owners, batch->length, rows, &first_count));
    fan->rows += batch->length;
    fan->first_rows += first_count;
    NL_CHECK_ALLOC(first = nl_column_select(batch, rows, first_count));
    NL_CHECK(nl_file_writer_add(&partition_at(fan, 0)->writer, first, err));
    if (first_count == batch->length) goto cleanup;
    nl_column *others = nl_column_select(batch, rows + first_count, batch->length - first_count);
    NL_CHECK_ALLOC(others);
    fan->waiting.items[fan->waiting.len++] = others;
    fan->waiting_bytes += nl_column_size(others);
    if (fan->waiting_bytes >= fan->target->ctx->memory_bytes / 4) status = spool_waiting(fan, err);
cleanup:
    nl_column_release(first);
    nl_buf_free(&scratch);
    return status;
}

static nilas_status add_batch(fanout *fan, const nl_column *batch, nilas_error *err)
{
    NL_TRY(nl_ctx_check(fan->target->ctx, err));
    if (!batch->length) return NILAS_OK;
    if (fan->spec->field_count) return add_partitioned(fan, batch, err);
    uint32_t only = 0;
    NL_TRY(find_partition(fan, nl_view_str(""), NULL, &only, err));
    return nl_file_writer_add(&partition_at(fan, only)->writer, batch, err);
}

static nilas_status add_all(fanout *fan, nl_stream *rows, nilas_error *err)
{
    nl_parquet_remains *remains = fan->target->remains;
    for (;;) {
        nl_column *batch = NULL;
        nilas_status status = nl_stream_next(rows, &batch, err);
        if (status == NILAS_INVALID && remains && fan->partitions.len)
            nl_file_writer_leave_remains(&partition_at(fan, 0)->writer);
        NL_TRY(status);
        if (!batch) break;
        status = add_batch(fan, batch, err);
        nl_column_release(batch);
        NL_TRY(status);
    }
    return nl_parquet_remains_due(remains) ? nl_fail(err, NILAS_IO, "the input changed while it was read")
                                           : NILAS_OK;
}

static nilas_status finish_partition(void *arg, size_t index, nilas_error *err)
{
    const fanout *fan = arg;
    partition *part = partition_at(fan, index);
    part->writer.among_others = fan->partitions.len >= 2 * (size_t)fan->target->ctx->threads;
    if (index) nl_ctx_progress(fan->target->ctx, "Writing", "partitions", index, fan->partitions.len);
    for (size_t i = 0; i < part->chunks.len; i++) {
        nl_column *chunk = NULL;
        NL_TRY(nl_ctx_check(fan->target->ctx, err));
        NL_TRY(nl_batch_spool_read(fan->spool, part->chunks.items[i], &chunk, err));
        nilas_status status = nl_file_writer_add(&part->writer, chunk, err);
        nl_column_release(chunk);
        NL_TRY(status);
    }
    NL_TRY(take_waiting(fan, part, true, err));
    return nl_file_writer_finish(&part->writer, err);
}

nilas_status nl_write_rows(const nl_write_target *target, nl_stream *rows, const char *stem,
                           nl_data_files *out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    char drawn[NL_UUID_TEXT_SIZE];
    if (!stem) nl_uuid_random(drawn);
    fanout fan = {.target = target,
                  .spec = target->metadata->spec,
                  .schema = rows->schema,
                  .stem = stem ? stem : drawn,
                  .rewrites = stem != NULL};
    NL_CHECK(add_all(&fan, rows, err));
    /* The writers of large partitions need the memory that the waiting rows take. */
    if (fan.spool) {
        NL_CHECK(spool_waiting(&fan, err));
        nl_blocks_trim();
    }
    NL_CHECK(nl_parallel_for(target->ctx, fan.partitions.len, finish_partition, &fan, err));
    NL_CHECK(nl_writes_put_waiting(&fan.puts, err));
cleanup:
    nl_puts_free(&fan.puts);
    for (size_t i = 0; i < fan.partitions.len; i++) {
        partition *part = partition_at(&fan, i);
        if (!part) continue;
        if (status == NILAS_OK && !nl_data_files_add_all(out, &part->writer.files))
            status = nl_no_memory(err);
        nl_file_writer_free(&part->writer);
        free(part->chunks.items);
        free(part->runs.items);
    }
    drop_waiting(&fan);
    free((void *)fan.waiting.items);
    free(fan.places.items);
    nl_batch_spool_free(fan.spool);
    nl_map_free(&fan.partitions);
    nl_arena_free(&fan.arena);
    return status;
}
