/* A live archive into a sealed one. The packer plans as it would for the folder, and finds every block made.
 */
#include "archive/live/tables.h"
#include "archive/write/compress.h"

#define RESUME "run `nilas archive compress --meta-format iceberg` again, then seal"

static nilas_status refuse_load(const nl_pack_source *source, const nl_arc_entry *entry, uint64_t start,
                                size_t len, nl_blob_decoder *decoder, nl_buf *out, nilas_error *err)
{
    char name[NL_ARC_ENTRY_NAME_SIZE];
    (void)source, (void)start, (void)len, (void)decoder, (void)out;
    return nl_fail(err, NILAS_INVALID,
                   "no block holds '%s', since the tables were changed by other means; " RESUME,
                   nl_arc_entry_name(entry->path, name));
}

nl_pack_job nl_live_pack_job(nl_live_index *index)
{
    static const nl_pack_source nothing = {.load = refuse_load};
    return (nl_pack_job){
        .entries = &index->entries, .source = &nothing, .cache = &index->cache, .profile = &index->profile};
}

static nilas_status check_sealable(const nl_live_index *index, const char *ref, nilas_error *err)
{
    char name[NL_ARC_ENTRY_NAME_SIZE];
    if (!index->files)
        return nl_fail(err, NILAS_NOT_FOUND,
                       "there is no table %s at %s; check " NL_OPTION("namespace") " and " NL_OPTION(
                           "ref") ", or to resume, " RESUME,
                       index->files_table, ref);
    if (!index->complete)
        return nl_fail(err, NILAS_INVALID,
                       "the compress into %s had not finished at %s; to resume it, " RESUME,
                       index->files_table, ref);
    const nl_arc_entry *clash = nl_arc_entry_list_find_clash(&index->entries);
    if (clash)
        return nl_fail(err, NILAS_INVALID, "rows of %s disagree on '%s', as after a merge; " RESUME,
                       index->files_table, nl_arc_entry_name(clash->path, name));
    return NILAS_OK;
}

static nilas_status open_sidecar(nl_ctx *ctx, const nl_live_target *target, nl_file **file,
                                 nl_live_sidecar *out, nilas_error *err)
{
    nl_file_close(*file);
    *file = NULL;
    NL_TRY(nl_file_open(ctx, target->sidecar, file, err));
    return nl_live_sidecar_read(*file, out, err);
}

nilas_status nl_live_seal(nl_ctx *ctx, const nl_live_target *target, const char *location,
                          const nl_archive_options *labels, nl_archive_result *out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_live_index index = {0};
    nl_live_sidecar sidecar = {0};
    nl_pack_job job = nl_live_pack_job(&index);
    /* Its id finds the index. Opened again, it has every blob that the index names, even while a run goes on.
     */
    NL_CHECK(open_sidecar(ctx, target, &index.cache.file, &sidecar, err));
    NL_CHECK(nl_live_index_read(ctx, target, sidecar.id, false, &index, err));
    NL_CHECK(open_sidecar(ctx, target, &index.cache.file, &sidecar, err));
    NL_CHECK(nl_live_index_attach(&index, index.cache.file, &sidecar, err));
    NL_CHECK(check_sealable(&index, target->ref ? target->ref : NL_MAIN_BRANCH, err));
    NL_CHECK(nl_archive_profile_label(&index.profile, labels->meta, labels->message, err));
    NL_CHECK(
        nl_archive_output_create(ctx, location, NL_ARCHIVE_MAGIC, index.profile.format, &job.output, err));
    NL_CHECK(nl_archive_write(ctx, &job, out, err));
cleanup:
    nl_archive_output_close(job.output);
    nl_file_close(index.cache.file);
    free(sidecar.ranges.items);
    nl_live_index_end(&index);
    return status;
}
