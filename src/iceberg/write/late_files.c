#include "iceberg/write/late_files.h"

#include "base/str.h"
#include "iceberg/scan/file_probe.h"
#include "iceberg/spec/own_properties.h"

/* The id of the column that a property says was replaced, or NL_NO_FIELD_ID. */
static int32_t replaced_id(const char *key)
{
    static const char *const prefixes[] = {NL_RETYPED_PROPERTY, NL_REPLACED_PROPERTY};
    int64_t id = 0;
    for (size_t i = 0; i < NL_COUNT(prefixes); i++)
        if (nl_starts_with(key, prefixes[i]) && nl_parse_i64(nl_view_str(key + strlen(prefixes[i])), &id) &&
            id > 0 && id <= INT32_MAX)
            return (int32_t)id;
    return NL_NO_FIELD_ID;
}

bool nl_may_have_late_files(const nl_metadata *table)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)table->properties, key, value)
        if (replaced_id(key) != NL_NO_FIELD_ID) return true;
    return false;
}

typedef struct inspection {
    nl_ctx *ctx;
    const nl_metadata *table;
} inspection;

static nilas_status inspect_file(void *arg, const nl_data_file *file, nilas_error *err)
{
    const inspection *of = arg;
    const char *key;
    const json_t *value;
    if (file->content != NL_CONTENT_DATA || file->format != NL_FILE_PARQUET) return NILAS_OK;
    json_object_foreach ((json_t *)of->table->properties, key, value) {
        int32_t id = replaced_id(key);
        if (id == NL_NO_FIELD_ID || nl_field_find_id(of->table->schema->root, id)) continue;
        const nl_metrics *metrics = nl_data_file_metrics(file, id);
        if (metrics && metrics->null_count == file->record_count) continue;
        bool has_it = false;
        NL_TRY(nl_file_has_field(of->ctx, of->table, file, id, &has_it, err));
        const nl_field *old = has_it ? nl_metadata_field(of->table, id) : NULL;
        if (has_it)
            return nl_fail(err, NILAS_CONFLICT,
                           "column '%s' changed its type after these rows were written, and would lose their "
                           "values; nothing was committed, so write them again",
                           old ? old->name : key);
    }
    return NILAS_OK;
}

nilas_status nl_refuse_late_files(nl_ctx *ctx, const nl_metadata *table, const nl_data_files *files,
                                  nilas_error *err)
{
    for (size_t i = 0; i < files->len; i++)
        NL_TRY(inspect_file(&(inspection){ctx, table}, &files->items[i], err));
    return NILAS_OK;
}

static nilas_status inspect_entry(void *arg, const nl_data_file *file, nilas_error *err)
{
    return file->status == NL_ENTRY_ADDED ? inspect_file(arg, file, err) : NILAS_OK;
}

nilas_status nl_refuse_late_snapshot(nl_ctx *ctx, const nl_metadata *table, const nl_snapshot *snapshot,
                                     nilas_error *err)
{
    nl_manifest_list list = {0};
    nilas_status status = nl_manifest_list_read(ctx, table, snapshot, &list, err);
    for (size_t i = 0; status == NILAS_OK && i < list.len; i++)
        if (list.items[i].snapshot_id == snapshot->id && !list.items[i].has_deletes)
            status = nl_manifest_read(ctx, table, &list.items[i], NL_READ_METRICS, inspect_entry,
                                      &(inspection){ctx, table}, err);
    nl_manifest_list_free(&list);
    return status;
}
