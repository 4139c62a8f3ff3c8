/* The data files are written once, before the plan. If the table moves before the commit, only the plan runs
 * again: it reshapes the new head, checks that the files still fit, and finds the rows to replace there. */
#include "ops/rows/load.h"

#include "base/str.h"
#include "formats/envelope/events.h"
#include "iceberg/scan/narrow_dates.h"
#include "iceberg/spec/write_properties.h"
#include "iceberg/update/change_ids.h"
#include "iceberg/write/late_files.h"
#include "iceberg/write/partitioned_writer.h"
#include "ops/rows/compact.h"
#include "ops/rows/fit.h"
#include "ops/rows/retype.h"
#include "ops/rows/row_edit.h"
#include "ops/rows/salvage.h"
#include "ops/rows/shape.h"
#include "ops/rows/upsert.h"

static const char *const mode_names[] = {"append", "overwrite", "upsert"};

typedef struct load_job {
    nl_ctx *ctx;
    nl_arena arena;
    const char *name;
    const char *folder;
    nl_load_options options; /* Its own copy. */
    json_t *summary;
    nl_field *columns;
    nl_field_ids ids;
    bool creates;
    bool reshapes;
    nl_metadata *written_for;
    nl_data_files files;
    nl_puts uploads; /* Of those. They go on while the plan first runs. */
    nl_change_feed feed;
    nl_change_result *result;
} load_job;

const char *nl_load_mode_name(nl_load_mode mode)
{
    return mode_names[mode];
}

nilas_status nl_load_options_check(const nl_load_options *options, nilas_error *err)
{
    if (options->mode != NL_LOAD_UPSERT && (options->order_by || options->delete_when))
        return nl_fail(err, NILAS_INVALID, "%s goes only with " NL_OPTION_IS("mode", "upsert"),
                       NL_SPELT_OPTION(options->order_by ? "order-by" : "delete-when"));
    if (options->mode != NL_LOAD_UPSERT && (options->partial || options->envelope))
        return nl_fail(err, NILAS_INVALID, "%s goes only with " NL_OPTION_IS("mode", "upsert"),
                       NL_SPELT_OPTION(options->partial ? "partial" : "envelope"));
    if (options->envelope && strcmp(options->envelope, "debezium") != 0)
        return nl_fail(err, NILAS_INVALID, "the only " NL_OPTION("envelope") " is debezium, not '%.60s'",
                       options->envelope);
    if (options->envelope && options->order_by)
        return nl_fail(err, NILAS_INVALID,
                       "events are ordered by " NL_OPTION("sequence") ", and not by " NL_OPTION("order-by"));
    if (options->table_branch && options->wap_id)
        return nl_fail(
            err, NILAS_INVALID,
            NL_OPTION("stage") " moves no branch, so it does not go with " NL_OPTION("table-branch"));
    if (options->format_version &&
        (options->format_version < 2 || options->format_version > NL_MAX_FORMAT_VERSION))
        return nl_fail(err, NILAS_INVALID, "the format version is 2 or 3, not %d", options->format_version);
    return NILAS_OK;
}

static void free_job(void *arg)
{
    load_job *job = arg;
    if (!job) return;
    nl_puts_free(&job->uploads);
    nl_feed_free(&job->feed);
    nl_data_files_free(&job->files);
    nl_metadata_release(job->written_for);
    nl_field_free(job->columns);
    nl_field_ids_free(&job->ids);
    json_decref(job->summary);
    nl_arena_free(&job->arena);
    free(job);
}

static load_job *new_job(nl_txn *txn, const char *name, const nl_load_options *given)
{
    load_job *job = calloc(1, sizeof *job);
    if (!job) return NULL;
    nl_load_options *options = &job->options;
    if (given) *options = *given;
    job->ctx = nl_txn_ctx(txn);
    job->name = name;
    const char **texts[] = {
        &job->name,         &options->key,          &options->order_by,     &options->delete_when,
        &options->exclude,  &options->partition_by, &options->table_branch, &options->wap_id,
        &options->sequence, &options->envelope};
    for (size_t i = 0; i < NL_COUNT(texts); i++) *texts[i] = nl_arena_str(&job->arena, *texts[i]);
    job->ids = (nl_field_ids){txn, job->name};
    job->summary =
        options->mode == NL_LOAD_OVERWRITE ? json_pack("{ss}", NL_SUMMARY_OVERWRITE, "true") : json_object();
    if (!job->arena.failed && job->summary) return job;
    free_job(job);
    return NULL;
}

static nilas_status reshape(load_job *job, nl_steps *steps, nilas_error *err)
{
    if (!job->creates && !(steps->table && strcmp(steps->table->uuid, job->written_for->uuid) == 0))
        return nl_fail(err, NILAS_CONFLICT, "%s was dropped or replaced during the load; nothing was loaded",
                       job->name);
    nilas_status status =
        job->reshapes ? nl_shape_table(steps, job->folder, job->columns, &job->options, err) : NILAS_OK;
    if (status != NILAS_OK && status != NILAS_INVALID) return status;
    if (status == NILAS_OK && nl_shape_accepts(steps->table, job->written_for)) return NILAS_OK;
    return nl_fail(
        err, NILAS_CONFLICT,
        "the columns or partitioning of %s changed during the load; nothing was loaded, so run it again",
        job->name);
}

static bool same_property(const nl_metadata *a, const nl_metadata *b, const char *key)
{
    return nl_str_equal(nl_metadata_property(a, key, NULL), nl_metadata_property(b, key, NULL));
}

static nilas_status upsert(load_job *job, nl_row_edit *edit, json_t *updates, nilas_error *err)
{
    const nl_metadata *table = edit->target.metadata;
    nl_change_feed *feed = &job->feed;
    if (!same_property(table, job->written_for, NL_SEQUENCE_PROPERTY) ||
        (feed->keeps_values && !nl_field_equal(table->schema->root, job->written_for->schema->root)))
        return nl_fail(
            err, NILAS_CONFLICT,
            "the columns or the sequence of %s changed during the load; nothing was loaded, so run it again",
            job->name);
    return nl_upsert_reads_table(feed) ? nl_upsert_apply(feed, edit, updates, err)
                                       : nl_row_edit_delete_keys(edit, &feed->rounds, err);
}

static nilas_status plan_load(void *arg, nl_metadata *base, nl_writes *writes, json_t *updates,
                              nilas_error *err)
{
    nilas_status status = NILAS_OK;
    load_job *job = arg;
    const nl_load_options *options = &job->options;
    nl_steps steps = {0};
    nl_row_edit edit = {0};
    NL_CHECK(nl_steps_start(&steps, base, updates, err));
    steps.ids = &job->ids;
    NL_CHECK(reshape(job, &steps, err));
    if (base && nl_widens_dates(base->schema->root, steps.table->schema->root))
        NL_CHECK(nl_rewrite_narrow_dates(job->ctx, &steps, writes, err));
    NL_CHECK(nl_row_edit_start(&edit, &(nl_write_target){job->ctx, steps.table, writes, job->folder},
                               options->table_branch, err));
    edit.copies_on_write = nl_copies_on_write(steps.table, NL_MERGE_MODE_PROPERTY);
    if (options->mode == NL_LOAD_UPSERT) NL_CHECK(upsert(job, &edit, updates, err));
    NL_CHECK_ALLOC(nl_data_files_add_all(&edit.added, &job->files));
    if (nl_may_have_late_files(steps.table) &&
        !nl_field_equal(steps.table->schema->root, job->written_for->schema->root)) {
        NL_CHECK(nl_writes_put_waiting(&job->uploads, err));
        NL_CHECK(nl_refuse_late_files(job->ctx, steps.table, &edit.added, err));
    }
    nl_snapshot_change change = {.operation =
                                     options->mode == NL_LOAD_APPEND ? NL_OP_APPEND : NL_OP_OVERWRITE,
                                 .remove_all = options->mode == NL_LOAD_OVERWRITE,
                                 .wap_id = options->wap_id,
                                 .summary = job->summary};
    NL_CHECK(nl_row_edit_finish(&edit, change, updates, job->result, err));
    status = nl_writes_put_waiting(&job->uploads, err);
cleanup:
    nl_puts_free(&job->uploads);
    nl_row_edit_free(&edit);
    nl_steps_end(&steps);
    return status;
}

/* Works out the table that the files will be written for. */
static nilas_status shape(load_job *job, const nl_metadata *base, const nl_field *input, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_steps steps = {0};
    nl_field *given = NULL;
    json_t *updates = json_array();
    NL_CHECK(nl_steps_start(&steps, base, updates, err));
    steps.ids = &job->ids;
    NL_CHECK(nl_shape_columns(input, base, &job->options, &job->columns, err));
    NL_CHECK(nl_shape_table(&steps, job->folder, job->columns, &job->options, err));
    /* Deletes, and updates that keep values, need not have what the table requires. */
    if (job->options.partial || job->options.envelope)
        NL_CHECK_ALLOC(given = nl_fit_given(job->columns, steps.table->schema->root));
    NL_CHECK(nl_fit_check(job->columns, given ? given : steps.table->schema->root, err));
    job->creates = !base;
    job->reshapes = json_array_size(updates) > 0;
    job->written_for = nl_metadata_retain(steps.table);
cleanup:
    nl_steps_end(&steps);
    nl_field_free(given);
    json_decref(updates);
    return status;
}

static nilas_status refuse_keyless(const char *table, nilas_error *err)
{
    return nl_fail(err, NILAS_INVALID,
                   "an upsert needs a key, and %s remembers none; name it with " NL_OPTION("key"), table);
}

/* *out stays NULL if the plan has to write the rows. */
static nilas_status start_upsert(load_job *job, nl_stream *rows, nl_stream **out, nilas_error *err)
{
    const nl_load_options *options = &job->options;
    nl_field *key = NULL;
    NL_TRY(nl_key_columns(job->written_for, NULL, &key, err));
    if (!key) return refuse_keyless(job->name, err);
    char *ids = nl_key_ids_text(key);
    int failed = json_object_set_new(job->summary, NL_SUMMARY_UPSERT_KEY, json_string(ids));
    free(ids);
    nl_field_free(key);
    NL_TRY_ALLOC(!failed);
    NL_TRY(nl_feed_read(&job->feed, job->ctx, job->written_for, rows, job->columns, options, err));
    if (job->feed.truncation_number && (options->table_branch || options->wap_id))
        return nl_fail(err, NILAS_INVALID,
                       "a truncation holds for all of a table's own branches, so it does not go with %s",
                       NL_SPELT_OPTION(options->wap_id ? "stage" : "table-branch"));
    if (nl_upsert_reads_table(&job->feed) && !options->dry_run) return NILAS_OK;
    return nl_upsert_winners(&job->feed, out, err);
}

static nilas_status count_rows(void *count, const nl_column *batch, nilas_error *err)
{
    (void)err;
    *(int64_t *)count += (int64_t)batch->length;
    return NILAS_OK;
}

static nilas_status report_dry_run(const load_job *job, nl_stream *rows, nilas_error *err)
{
    nl_change_result found = {.snapshot_id = NL_NO_SNAPSHOT};
    NL_TRY(nl_stream_each(rows, count_rows, &found.rows, err));
    if (!job->result) return NILAS_OK;
    NL_TRY_ALLOC(found.schema = nl_field_copy(job->written_for->schema->root));
    *job->result = found;
    return NILAS_OK;
}

static nilas_status write_files(load_job *job, nl_writes *writes, nl_stream *rows, nl_salvage *salvage,
                                nilas_error *err)
{
    nl_stream *winners = NULL;
    nl_fitted fitted = nl_fit_stream(rows, job->columns, job->written_for->schema->root);
    if (job->options.mode == NL_LOAD_UPSERT) NL_TRY(start_upsert(job, rows, &winners, err));
    if (job->options.mode == NL_LOAD_UPSERT && !winners) return NILAS_OK;
    nl_stream *final = winners ? winners : &fitted.stream;
    nl_write_target target = {job->ctx, job->written_for, writes, job->folder, .puts = &job->uploads};
    if (salvage && !winners && !job->options.dry_run)
        NL_TRY(nl_salvage_apply(salvage, rows, job->columns, &target, err));
    nilas_status status = job->options.dry_run ? report_dry_run(job, final, err)
                                               : nl_write_rows(&target, final, NULL, &job->files, err);
    nl_stream_close(winners);
    return status;
}

static void mention_missing_columns(const load_job *job)
{
    const nl_field *schema = job->written_for->schema->root;
    nl_buf names = {0};
    for (size_t i = 0; i < schema->child_count; i++)
        if (nl_fit_partner(schema, i, job->columns) < 0 && !schema->children[i]->write_default)
            nl_buf_printf(&names, "%s%s", names.len ? ", " : "", schema->children[i]->name);
    if (names.len && (job->files.len || job->feed.writes_rows) && !job->options.partial)
        nl_ctx_message(job->ctx, "%s: the rows lack these columns, which are null in them: %s", job->name,
                       nl_buf_cstr(&names));
    nl_buf_free(&names);
}

static nilas_status load_existing(nl_txn *txn, const char *table, nl_metadata **out, nilas_error *err)
{
    nl_entry entry;
    NL_TRY(nl_txn_lookup(txn, table, &entry, err));
    if (entry.kind == NL_ENTRY_NONE) return NILAS_OK;
    if (entry.kind == NL_ENTRY_TABLE) return nl_txn_load_table(txn, table, out, err);
    return nl_fail(err, NILAS_EXISTS, "%s is a %s, not a table", table, nl_entry_kind_name(entry.kind));
}

/* With `salvage`, the rows are a pass over its input. They then have the table's types, but where another was
 * asked for or is needed. */
static nilas_status load_rows(nl_txn *txn, const char *table, nl_stream *rows, nl_salvage *salvage,
                              const nl_load_options *options, nl_change_result *result, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_stream *again = NULL;
    nl_metadata *base = NULL;
    size_t mark = nl_writes_count(nl_txn_writes(txn));
    load_job *job = new_job(txn, table, options);
    NL_TRY_ALLOC(job);
    job->result = result;
    NL_CHECK(nl_load_options_check(&job->options, err));
    NL_CHECK(load_existing(txn, table, &base, err));
    if (base) NL_CHECK(nl_retype_for(txn, table, rows, salvage != NULL, &job->options, &base, &again, err));
    if (again) rows = again;
    mark = nl_writes_count(nl_txn_writes(txn));
    NL_CHECK(nl_txn_table_folder(txn, table, &job->folder, err));
    NL_CHECK(shape(job, base, rows->schema, err));
    NL_CHECK(write_files(job, nl_txn_writes(txn), rows, again ? NULL : salvage, err));
    if (job->options.dry_run) goto cleanup;
    mention_missing_columns(job);
    if (job->reshapes) nl_mention_case_twins(job->ctx, table, job->written_for->schema->root);
    if (!base) NL_CHECK(nl_txn_ensure_parents(txn, table, err));
    status = nl_txn_change_table(txn, table, plan_load, job, free_job, err);
    job = NULL;
cleanup:
    free_job(job);
    if (status != NILAS_OK) nl_writes_undo(nl_txn_writes(txn), mark);
    nl_stream_close(again);
    nl_metadata_release(base);
    return status;
}

nilas_status nl_load_stream(nl_txn *txn, const char *table, nl_stream *rows, const nl_load_options *options,
                            nl_change_result *result, nilas_error *err)
{
    if (options && options->envelope)
        return nl_fail(err, NILAS_INVALID,
                       NL_OPTION("envelope") " reads events from files, and not from an Arrow stream");
    return load_rows(txn, table, rows, NULL, options, result, err);
}

/* Tells the reader of events what it must know of the table. The caller frees `key`. */
static nilas_status describe_events(const char *name, const nl_metadata *table, nl_load_options *options,
                                    nl_names *key, nl_event_options *out, nilas_error *err)
{
    nl_field *columns = NULL;
    options->events.snapshot_lsn =
        table ? NL_MAX(nl_metadata_property_int(table, NL_EVENT_SNAPSHOT_PROPERTY, 0), (int64_t)0) : 0;
    (void)snprintf(options->events.source, sizeof options->events.source, "%s",
                   table ? nl_metadata_property(table, NL_EVENT_SOURCE_PROPERTY, "") : "");
    *out = (nl_event_options){key, options->sequence, &options->events, options->partial};
    if (table && !out->sequence)
        out->sequence = nl_metadata_property(table, NL_EVENT_SEQUENCE_PROPERTY, NULL);
    if (options->key && !table) return nl_names_parse(options->key, key, err);
    if (table) NL_TRY(nl_key_columns(table, options->key, &columns, err));
    if (!columns) return refuse_keyless(name, err);
    bool ok = true;
    for (size_t i = 0; ok && i < columns->child_count; i++)
        ok = nl_names_add(key, columns->children[i]->name);
    nl_field_free(columns);
    return ok ? NILAS_OK : nl_no_memory(err);
}

nilas_status nl_load_files(nl_txn *txn, const char *table, const char *const *files, size_t file_count,
                           const nl_input_options *text, const nl_load_options *options,
                           nl_change_result *result, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_metadata *base = NULL;
    nl_input *input = NULL;
    nl_salvage salvage = {0};
    nl_names excluded = {0};
    nl_names key = {0};
    nl_event_options events;
    nl_retype_offer offer = {0};
    nl_load_options load = options ? *options : (nl_load_options){0};
    nl_input_options reading = text ? *text : (nl_input_options){0};
    NL_CHECK(load_existing(txn, table, &base, err));
    if (load.exclude && !load.order_by &&
        !load.delete_when) { /* Nothing reads them, so they need no parsing. */
        NL_CHECK(nl_names_parse(load.exclude, &excluded, err));
        load.exclude = NULL;
    }
    reading.exclude = excluded.len ? &excluded : NULL;
    reading.table = base ? base->schema->root : NULL;
    reading.evolve = load.evolve;
    if (base) NL_CHECK(nl_retype_offer_to(&offer, nl_txn_ctx(txn), base, &load, &reading, err));
    if (load.envelope) {
        NL_CHECK(describe_events(table, base, &load, &key, &events, err));
        reading.events = &events;
    }
    reading.may_be_empty = load.envelope || (base && load.mode == NL_LOAD_UPSERT);
    NL_CHECK(nl_input_open(nl_txn_ctx(txn), files, file_count, &reading, &input, err));
    if (!input) {
        if (result)
            *result =
                (nl_change_result){.snapshot_id = base && base->current ? base->current->id : NL_NO_SNAPSHOT};
        goto cleanup;
    }
    salvage.input = input;
    do {
        nl_stream *rows = NULL;
        nl_salvage_turn(&salvage);
        status = nl_input_read(input, &rows, err);
        if (status == NILAS_OK) status = load_rows(txn, table, rows, &salvage, &load, result, err);
        nl_stream_close(rows);
    } while (status != NILAS_OK && nl_input_widened(input));
    if (status == NILAS_INVALID) nl_name_input(err, files, file_count);
cleanup:
    nl_salvage_free(&salvage);
    nl_input_close(input);
    nl_field_free(offer.schema);
    nl_names_free(&excluded);
    nl_names_free(&key);
    nl_metadata_release(base);
    return status;
}
