#include "ops/erase/erase.h"

#include "base/json.h"
#include "base/str.h"
#include "catalog/upkeep/erasure.h"
#include "ops/erase/columns.h"
#include "ops/erase/erased_values.h"
#include "ops/rows/delete.h"
#include "ops/rows/keys.h"

#define MAX_FILES_NAMED 1000

typedef struct erase_job {
    nl_ctx *ctx;
    nl_catalog *catalog;
    const nl_erase_options *options;
    nl_erasure *erasure;
    nl_eraser *eraser;
    nl_known_columns columns;
    nl_key_set keys;
    NL_VEC(nl_expr *) filters; /* Those whose literals have not been added to `values` yet. */
    nl_erased_values values;
    nl_map unreached;
} erase_job;

/* The column of a version's `schema` that has the name of the key's leaf `at`. */
static nilas_status find_leaf(const erase_job *job, const nl_field *schema, const nl_field_path *at,
                              nl_field_path *out, nilas_error *err)
{
    const nl_field *wanted = job->keys.columns;
    const nl_field *column = schema;
    for (size_t i = 0; i < at->depth; i++) {
        size_t index = 0;
        wanted = wanted->children[at->steps[i]];
        NL_TRY(nl_field_resolve(column, wanted->name, &index, err));
        column = column->children[index];
    }
    if (!nl_type_promotes(wanted, column, NL_MAX_FORMAT_VERSION) ||
        (wanted->kind == NL_DATE && column->kind != NL_DATE))
        return nl_fail(err, NILAS_INVALID, "its column '%s' is a %s, and elsewhere a %s", column->name,
                       nl_kind_name(column->kind), nl_kind_name(wanted->kind));
    out->field = column;
    return NILAS_OK;
}

static nilas_status select_keys(erase_job *job, const nl_field *schema, nl_selection *out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_key_set keys = job->keys;
    NL_TRY_ALLOC(keys.leaves.items = calloc(keys.leaves.len, sizeof *keys.leaves.items));
    for (size_t i = 0; i < keys.leaves.len; i++)
        NL_CHECK(find_leaf(job, schema, &job->keys.leaves.items[i], &keys.leaves.items[i], err));
    NL_CHECK_ALLOC(out->key = nl_key_set_schema(&keys, schema));
    status = nl_key_set_filter(&keys, schema, &out->filter, err);
cleanup:
    free(keys.leaves.items);
    return status;
}

static nilas_status select_rows(void *arg, const nl_metadata *version, nl_selection *out, nilas_error *err)
{
    erase_job *job = arg;
    nl_field *schema = NULL;
    NL_TRY(nl_known_columns_in(&job->columns, version, &schema, err));
    nilas_status status = job->options->where ? nl_expr_parse(job->options->where, schema, &out->filter, err)
                                              : select_keys(job, schema, out, err);
    nl_field_free(schema);
    if (status != NILAS_OK) nl_error_prefix(err, "in the version %s", version->file);
    NL_TRY(status);
    NL_TRY_ALLOC(NL_VEC_PUSH(&job->filters, out->filter));
    return NILAS_OK;
}

static nilas_status has_key(void *arg, const nl_column *batch, size_t row, bool *out, nilas_error *err)
{
    erase_job *job = arg;
    *out = nl_key_set_find(&job->keys, batch, row) != NULL;
    NL_TRY_ALLOC(!job->keys.scratch.failed);
    return NILAS_OK;
}

static nilas_status on_rows(void *arg, const nl_field *schema, const nl_column *batch, nilas_error *err)
{
    return nl_erased_values_add_rows(&((erase_job *)arg)->values, schema, batch, err);
}

static nilas_status on_text(void *arg, const char *text, nilas_error *err)
{
    return nl_erased_values_show_text(&((erase_job *)arg)->values, text, err);
}

static nilas_status on_catalog_text(void *arg, const char *text, const char *what, nilas_error *err)
{
    (void)what;
    return on_text(arg, text, err);
}

static nilas_status on_literal(void *arg, const nl_field *column, const nl_value *value, nilas_error *err)
{
    return nl_erased_values_add(&((erase_job *)arg)->values, column, value, true, err);
}

static void redact(void *arg, const char *text, nl_buf *out)
{
    nl_erased_values_redact(&((erase_job *)arg)->values, text, out);
}

static bool owns(void *arg, const char *location)
{
    return nl_catalog_owns(((erase_job *)arg)->catalog, location);
}

static nilas_status add_head(void *arg, const nl_metadata *version, nilas_error *err)
{
    return nl_known_columns_add(&((erase_job *)arg)->columns, version, err);
}

static nilas_status add_version(void *arg, const nl_metadata *version, nilas_error *err)
{
    return nl_eraser_add(((erase_job *)arg)->eraser, version, err);
}

static nilas_status rewrite_version(void *arg, const nl_metadata *version, nl_metadata **out,
                                    nilas_error *err)
{
    return nl_eraser_rewrite(((erase_job *)arg)->eraser, version, out, err);
}

static nilas_status read_keys(void *arg, nl_stream *keys, nilas_error *err)
{
    erase_job *job = arg;
    nl_key_set_free(&job->keys);
    return nl_read_keys(job->columns.primary, keys, &job->keys, err);
}

/* A mistake shows here, in the user's own terms, and not as one of some old version. */
static nilas_status read_request(erase_job *job, nilas_error *err)
{
    const nl_erase_options *options = job->options;
    nl_expr *filter = NULL;
    NL_TRY(nl_erasure_each_head(job->erasure, add_head, job, err));
    if (!job->columns.schema)
        return nl_fail(err, NILAS_NOT_FOUND, "the metadata of %s, outside the warehouse, is gone",
                       options->table);
    if (options->keys) return read_keys(job, options->keys, err);
    if (options->keys_file)
        return nl_with_key_file(job->ctx, options->keys_file, options->text, job->columns.primary, read_keys,
                                job, err);
    NL_TRY(nl_expr_parse(options->where, job->columns.schema, &filter, err));
    nl_expr_release(filter);
    return NILAS_OK;
}

/* For the versions that have not had a turn. */
static nilas_status erase_rows(erase_job *job, nilas_error *err)
{
    NL_TRY(nl_erasure_each_text(job->erasure, on_catalog_text, job, err));
    /* A merge may have given one file other row ids on each branch. Its copy gets those that are met first.
     */
    NL_TRY(nl_erasure_each_head(job->erasure, add_version, job, err));
    NL_TRY(nl_erasure_each_version(job->erasure, add_version, job, err));
    for (size_t i = 0; i < job->filters.len; i++)
        NL_TRY(nl_expr_each_literal(job->filters.items[i], on_literal, job, err));
    NL_TRY(nl_eraser_search(job->eraser, err));
    NL_TRY(nl_erased_values_judge(&job->values, job->eraser, err));
    return job->options->dry_run ? NILAS_OK : nl_erasure_replace(job->erasure, rewrite_version, job, err);
}

static nilas_status say_take(erase_job *job, char *sentence, nilas_error *err)
{
    bool said = sentence && nl_map_put(&job->unreached, nl_view_str(sentence), NULL);
    free(sentence);
    NL_TRY_ALLOC(said);
    return NILAS_OK;
}

static nilas_status note_fixed_text(void *arg, const char *text, const char *what, nilas_error *err)
{
    nl_buf redacted = {0};
    if (what) redact(arg, text, &redacted);
    nilas_status status =
        redacted.len ? say_take(arg, nl_format("%s, %.200s", what, nl_buf_cstr(&redacted)), err) : NILAS_OK;
    nl_buf_free(&redacted);
    return status;
}

static nilas_status note_kept_files(erase_job *job, nilas_error *err)
{
    const nl_map *files = &nl_eraser_found(job->eraser)->files;
    size_t count = 0;
    for (size_t i = 0; i < files->len; i++) {
        const char *file = (const char *)files->entries[i].key.data;
        bool outside = !nl_catalog_owns(job->catalog, file);
        if ((!outside && (job->options->dry_run || !nl_erasure_spared(job->erasure, file))) ||
            ++count > MAX_FILES_NAMED)
            continue;
        NL_TRY(say_take(job,
                        nl_format("%s, %s", file,
                                  outside ? "a registered file outside the warehouse, and the "
                                            "metadata there that describes it"
                                          : "a file that belongs to another table"),
                        err));
    }
    return count > MAX_FILES_NAMED
               ? say_take(job, nl_format("%zu more such files", count - MAX_FILES_NAMED), err)
               : NILAS_OK;
}

static nilas_status list_unreached(erase_job *job, json_t *out, nilas_error *err)
{
    static const char *const always[] = {
        "backups made before now: make a new one in a new place, and delete the old",
        "graphs of this table: sync each, and replace its server's saves",
        "copies kept by `changes`: it does not show an erasure, so erase the rows there too",
        "other tables, exports and input files that hold the same values"};
    NL_TRY(note_kept_files(job, err));
    NL_TRY(nl_erasure_each_text(job->erasure, note_fixed_text, job, err));
    for (size_t i = 0; i < job->unreached.len; i++)
        NL_TRY_ALLOC(
            json_array_append_new(out, nl_json_text((const char *)job->unreached.entries[i].key.data)) == 0);
    NL_TRY(nl_erasure_list_unreached(job->erasure, out, err));
    for (size_t i = 0; i < NL_COUNT(always); i++)
        NL_TRY_ALLOC(json_array_append_new(out, json_string(always[i])) == 0);
    return NILAS_OK;
}

static nilas_status run(erase_job *job, json_t **out, nilas_error *err)
{
    const nl_erase_options *options = job->options;
    nl_eraser_hooks hooks = {select_rows, has_key, on_rows, on_text, redact, owns, job};
    nl_erasure_result result;
    NL_TRY(nl_erasure_begin(job->ctx, job->catalog, options->table, &job->erasure, err));
    NL_TRY_ALLOC(job->eraser = nl_eraser_new(job->ctx, nl_erasure_writes(job->erasure), &hooks));
    NL_TRY(read_request(job, err));
    nilas_status status = erase_rows(job, err);
    if (status == NILAS_OK && !options->dry_run) status = nl_erasure_lock_out(job->erasure, err);
    if (status == NILAS_OK && !options->dry_run) status = erase_rows(job, err);
    if (status != NILAS_OK && status != NILAS_CANCELLED) nl_error_prefix(err, "nothing was erased");
    NL_TRY(status);
    NL_TRY(nl_erasure_commit(job->erasure, redact, job, options->dry_run, &result, err));
    const nl_eraser_findings *found = nl_eraser_found(job->eraser);
    *out = json_pack("{so sb sI sI sI sI sI s[]}", "table", nl_json_text(options->table), "dry_run",
                     options->dry_run, "stored_rows", (json_int_t)found->rows, "data_files",
                     (json_int_t)found->data_files, "replaced_versions", (json_int_t)result.versions,
                     "redacted_commits", (json_int_t)result.commits, "deleted_files",
                     (json_int_t)result.deleted_files, "unreached");
    NL_TRY_ALLOC(*out);
    return list_unreached(job, json_object_get(*out, "unreached"), err);
}

nilas_status nl_erase(nl_ctx *ctx, nl_catalog *catalog, const nl_erase_options *options, json_t **out,
                      nilas_error *err)
{
    erase_job job = {ctx, catalog, options};
    nilas_status status = run(&job, out, err);
    nl_eraser_free(job.eraser);
    nl_erasure_free(job.erasure);
    nl_known_columns_free(&job.columns);
    nl_key_set_free(&job.keys);
    free((void *)job.filters.items);
    nl_erased_values_free(&job.values);
    nl_map_free(&job.unreached);
    return status;
}
