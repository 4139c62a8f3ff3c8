#include "iceberg/write/file_writer.h"

#include "arrow/bounds.h"
#include "base/str.h"
#include "formats/parquet/remains.h"
#include "iceberg/spec/write_properties.h"
#include "iceberg/write/lookups.h"
#include "io/path.h"

#define DEFAULT_FILE_BYTES ((int64_t)512 << 20)
/* Long enough for a UUID or a SHA-256 in hex, so that look-ups by such keys skip files. */
#define BOUND_BYTES 64
#define ENCODINGS_PROPERTY "nilas.parquet.encodings"

json_t *nl_new_table_properties(void)
{
    return json_pack("{ss ss}", ENCODINGS_PROPERTY, "v2", "read.parquet.vectorization.enabled", "false");
}

int64_t nl_target_file_bytes(const nl_metadata *metadata)
{
    int64_t bytes = nl_metadata_property_int(metadata, "write.target-file-size-bytes", DEFAULT_FILE_BYTES);
    return bytes > 0 ? bytes : DEFAULT_FILE_BYTES;
}

static void lower_to_property(size_t *value, const nl_metadata *metadata, const char *key)
{
    int64_t wanted = nl_metadata_property_int(metadata, key, 0);
    if (wanted > 0) *value = NL_MIN(*value, (size_t)wanted);
}

static nilas_status table_options(const nl_metadata *metadata, nl_parquet_options *options, nilas_error *err)
{
    *options = nl_parquet_defaults();
    const char *codec = nl_metadata_property(metadata, "write.parquet.compression-codec", NULL);
    if (codec) NL_TRY(nl_parquet_codec_parse(codec, &options->codec, err));
    int64_t level = nl_metadata_property_int(metadata, "write.parquet.compression-level", 0);
    options->level = (int)NL_MAX(NL_MIN(level, 100), -100);
    options->bound_bytes = BOUND_BYTES;
    options->v1_encodings = !nl_str_equal(nl_metadata_property(metadata, ENCODINGS_PROPERTY, NULL), "v2");
    lower_to_property(&options->group_bytes, metadata, "write.parquet.row-group-size-bytes");
    lower_to_property(&options->group_rows, metadata, "write.parquet.row-group-limit");
    lower_to_property(&options->page_bytes, metadata, NL_PAGE_BYTES_PROPERTY);
    options->page_rows = (size_t)NL_MAX(nl_metadata_property_int(metadata, NL_PAGE_ROWS_PROPERTY, 0), 0);
    return NILAS_OK;
}

char *nl_write_target_path(const nl_write_target *target, const char *stem, const char *ending)
{
    char *folder = nl_data_folder(target->metadata, target->folder);
    char *path = folder ? nl_format("%s%s/%s%s", nl_path_scheme(folder), folder, stem, ending) : NULL;
    free(folder);
    return path;
}

/* Iceberg leaves a column of type unknown out of data files, and Java cannot read one that has it. A struct
 * with nothing else goes too, since Parquet has no empty ones. */
static bool is_stored(const nl_field *field)
{
    bool stored = field->kind != NL_UNKNOWN && (field->kind != NL_STRUCT || !field->child_count);
    for (size_t i = 0; !stored && i < field->child_count; i++) stored = is_stored(field->children[i]);
    return stored;
}

/* The elements of a list or a map cannot go, and neither can all the columns. */
static void drop_unstored(nl_field *field)
{
    for (size_t i = is_stored(field) ? field->child_count : 0; i-- > 0;) {
        if (field->kind == NL_STRUCT && !is_stored(field->children[i]))
            nl_field_remove(field, i);
        else
            drop_unstored(field->children[i]);
    }
}

static void release_owner(void *column)
{
    nl_column_release(column);
}

/* `column`, of type `field`, with the members of `stored` alone. It shares the buffers. */
static nl_column *stored_part(const nl_column *column, const nl_field *field, const nl_field *stored)
{
    if (!field->child_count || field->kind == NL_VARIANT) return nl_column_retain(column);
    nl_column *part = nl_batch_new(stored->child_count, column->length);
    if (!part) return NULL;
    part->kind = column->kind;
    part->null_count = column->null_count;
    part->validity = (nl_buf){.data = column->validity.data, .len = column->validity.len};
    part->offsets = (nl_buf){.data = column->offsets.data, .len = column->offsets.len};
    part->owner = nl_column_retain(column);
    part->release_owner = release_owner;
    for (size_t i = 0, from = 0; i < stored->child_count; i++, from++) {
        while (field->children[from]->id != stored->children[i]->id) from++;
        part->children[i] = stored_part(column->children[from], field->children[from], stored->children[i]);
        if (part->children[i]) continue;
        nl_column_release(part);
        return NULL;
    }
    return part;
}

static bool has_unknown(const nl_field *field)
{
    bool found = field->kind == NL_UNKNOWN;
    for (size_t i = 0; !found && i < field->child_count; i++) found = has_unknown(field->children[i]);
    return found;
}

static nilas_status start_file(nl_file_writer *writer, nilas_error *err)
{
    const nl_write_target *target = writer->target;
    nl_parquet_options options;
    char ending[32];
    NL_TRY(nl_refuse_encrypted(target->metadata, err));
    NL_TRY(table_options(target->metadata, &options, err));
    options.one_group_ahead = writer->among_others;
    options.remains = target->remains;
    /* Readers learn from equal, whole bounds that position deletes are about one file. */
    if (writer->model.content != NL_CONTENT_DATA) options.bound_bytes = INT32_MAX;
    if (writer->model.content != NL_CONTENT_POSITION_DELETES)
        NL_TRY_ALLOC(nl_metrics_modes(target->metadata, &writer->metrics_modes));
    for (size_t i = 0; i < writer->metrics_modes.len; i++)
        options.bound_bytes = (size_t)NL_MAX((int64_t)options.bound_bytes,
                                             NL_MIN(writer->metrics_modes.entries[i].number * 4, INT32_MAX));
    if (has_unknown(writer->schema)) {
        NL_TRY_ALLOC(writer->stored = nl_field_copy(writer->schema));
        drop_unstored(writer->stored);
    }
    snprintf(ending, sizeof ending, "-%05zu.parquet", writer->files.len);
    NL_TRY_ALLOC(writer->path = nl_write_target_path(target, writer->stem, ending));
    NL_TRY(nl_writes_create(target->writes, nl_path_bare(writer->path), &writer->sink, err));
    nl_parquet_lookup *lookups = NULL;
    nilas_status status = NILAS_OK;
    if (writer->model.content == NL_CONTENT_DATA && !nl_table_lookups(target->metadata, &options, &lookups))
        status = nl_no_memory(err);
    if (status == NILAS_OK)
        status = nl_parquet_writer_open(target->ctx, writer->stored ? writer->stored : writer->schema,
                                        &options, writer->sink, &writer->parquet, err);
    free(lookups);
    return status;
}

static void end_file(nl_file_writer *writer)
{
    nl_parquet_writer_free(writer->parquet);
    nl_sink_close(writer->sink);
    free(writer->path);
    nl_field_free(writer->stored);
    nl_map_free(&writer->metrics_modes);
    writer->stored = NULL;
    writer->parquet = NULL;
    writer->sink = NULL;
    writer->path = NULL;
}

static nl_view bound_of(const nl_value *value, nl_arena *arena)
{
    if (nl_value_is_null(value)) return (nl_view){0};
    nl_buf bytes = {0};
    nl_buf_put_bound(&bytes, value);
    nl_view bound = nl_view_of(nl_arena_copy(arena, bytes.data, bytes.len), bytes.len);
    arena->failed |= bytes.failed;
    nl_buf_free(&bytes);
    return bound;
}

/* How many bytes the first `count` characters take. */
static size_t prefix_bytes(nl_view value, int64_t count, bool text)
{
    size_t len = 0;
    for (; len < value.len; len++)
        if ((!text || (value.data[len] & 0xc0) != 0x80) && count-- == 0) break;
    return len;
}

static void truncate_bounds(nl_metrics *metrics, int64_t length, bool text, nl_arena *arena)
{
    nl_buf upper = {0};
    size_t upper_len = prefix_bytes(metrics->upper, length, text);
    metrics->lower.len = prefix_bytes(metrics->lower, length, text);
    if (upper_len == metrics->upper.len) return;
    bool exists = nl_bound_shorten_upper(metrics->upper, upper_len, text, &upper);
    metrics->upper =
        exists ? nl_view_of(nl_arena_copy(arena, upper.data, upper.len), upper.len) : (nl_view){0};
    arena->failed |= upper.failed;
    nl_buf_free(&upper);
}

static nl_metrics metrics_of(const nl_parquet_metrics *leaf, int64_t mode, nl_arena *arena)
{
    nl_kind kind = leaf->field->kind;
    if (leaf->repeated) return (nl_metrics){leaf->field->id, leaf->stored_bytes, -1, -1, -1, {0}, {0}};
    nl_metrics counts = {leaf->field->id, leaf->stored_bytes, leaf->value_count, leaf->null_count,
                         leaf->nan_count};
    if (mode == NL_METRICS_COUNTS) return counts;
    nl_metrics metrics = counts;
    metrics.lower = bound_of(&leaf->lower, arena);
    metrics.upper = bound_of(&leaf->upper, arena);
    if (!metrics.lower.data || !metrics.upper.data) return counts;
    if (kind == NL_UUID &&
        !nl_uuid_bounds_widen((uint8_t *)metrics.lower.data, (uint8_t *)metrics.upper.data))
        return counts;
    if (mode > 0 && (kind == NL_STRING || kind == NL_BINARY))
        truncate_bounds(&metrics, mode, kind == NL_STRING, arena);
    return metrics;
}

/* Where another column needs long bounds, Parquet's are long for all. */
static int64_t mode_of(const nl_file_writer *writer, int32_t id)
{
    const nl_map_entry *mode = nl_map_find(&writer->metrics_modes, nl_view_of(&id, sizeof id));
    return mode ? mode->number : writer->metrics_modes.len ? BOUND_BYTES : NL_METRICS_UNSET;
}

static bool describe(nl_file_writer *writer, const nl_parquet_summary *summary)
{
    nl_arena arena = {0};
    nl_metrics *metrics = NL_ARENA_NEW(&arena, nl_metrics, summary->leaf_count);
    nl_data_file file = writer->model;
    file.format = NL_FILE_PARQUET;
    file.path = writer->path;
    file.record_count = summary->rows;
    file.size_bytes = summary->file_bytes;
    file.split_offsets = summary->split_offsets;
    file.split_count = summary->group_count;
    file.metrics = metrics;
    for (size_t i = 0; metrics && i < summary->leaf_count; i++) {
        int32_t id = summary->leaves[i].field->id;
        if (id != NL_NO_FIELD_ID && mode_of(writer, id) != NL_METRICS_NONE)
            metrics[file.metrics_count++] = metrics_of(&summary->leaves[i], mode_of(writer, id), &arena);
    }
    bool added = !arena.failed && nl_data_files_add(&writer->files, &file);
    nl_arena_free(&arena);
    return added;
}

nilas_status nl_file_writer_finish(nl_file_writer *writer, nilas_error *err)
{
    if (!writer->parquet) return NILAS_OK;
    nl_parquet_summary summary = {0};
    NL_TRY(nl_parquet_writer_finish(writer->parquet, &summary, err));
    NL_TRY_ALLOC(describe(writer, &summary));
    nl_sink *sink = writer->sink;
    writer->sink = NULL;
    end_file(writer);
    return nl_writes_finish_soon_take(writer->target->writes, writer->puts, sink, err);
}

static nilas_status add_slice(nl_file_writer *writer, const nl_column *batch, size_t start, size_t count,
                              nilas_error *err)
{
    nl_column *slice = nl_column_slice(batch, start, count);
    NL_TRY_ALLOC(slice);
    nilas_status status = nl_file_writer_add(writer, slice, err);
    nl_column_release(slice);
    return status;
}

nilas_status nl_file_writer_add(nl_file_writer *writer, const nl_column *batch, nilas_error *err)
{
    if (!batch->length) return NILAS_OK;
    size_t due = nl_parquet_remains_due(writer->target->remains);
    if (due && due < batch->length) {
        for (size_t start = 0, count = 0; start < batch->length; start += count) {
            due = nl_parquet_remains_due(writer->target->remains);
            count = due ? NL_MIN(due, batch->length - start) : batch->length - start;
            NL_TRY(add_slice(writer, batch, start, count, err));
        }
        return NILAS_OK;
    }
    if (!writer->parquet) NL_TRY(start_file(writer, err));
    nl_column *rows =
        writer->stored ? stored_part(batch, writer->schema, writer->stored) : nl_column_retain(batch);
    NL_TRY_ALLOC(rows);
    nilas_status status = nl_parquet_write(writer->parquet, rows, err);
    nl_column_release(rows);
    NL_TRY(status);
    bool full =
        writer->model.content == NL_CONTENT_DATA && !writer->one_file && due <= batch->length &&
        nl_parquet_writer_size(writer->parquet) >= (uint64_t)nl_target_file_bytes(writer->target->metadata);
    return full ? nl_file_writer_finish(writer, err) : NILAS_OK;
}

void nl_file_writer_leave_remains(nl_file_writer *writer)
{
    if (!writer->parquet || nl_parquet_writer_flush(writer->parquet, NULL) == NILAS_OK)
        nl_parquet_remains_hold(writer->target->remains);
}

void nl_file_writer_free(nl_file_writer *writer)
{
    end_file(writer);
    nl_data_files_free(&writer->files);
}

bool nl_data_files_add_all(nl_data_files *files, const nl_data_files *from)
{
    for (size_t i = 0; i < from->len; i++)
        if (!nl_data_files_add(files, &from->items[i])) return false;
    return true;
}
