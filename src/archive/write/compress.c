#include "archive/write/compress.h"

#include "archive/format/index_write.h"

nilas_status nl_archive_choose_profile(const nl_archive_options *options, const char *location,
                                       nl_archive_profile *out, nilas_error *err)
{
    NL_TRY(nl_archive_profile_init(out, options->level, options->preserve, err));
    if (options->format_version == 1 && options->exact)
        return nl_fail(
            err, NILAS_INVALID,
            "format 1 has no place for " NL_SWITCH("exact") "; use " NL_OPTION_INT("format-version", "2"));
    if (options->format_version ? options->format_version > 1
                                : options->exact || nl_archive_output_is_stream(location))
        nl_archive_profile_use_format_2(out, options->exact);
    return nl_archive_profile_label(out, options->meta, options->message, err);
}

nilas_status nl_archive_write(nl_ctx *ctx, const nl_pack_job *job, nl_archive_result *out, nilas_error *err)
{
    NL_TRY(nl_pack(ctx, job, err));
    NL_TRY_ALLOC(nl_arc_entry_list_name_links(job->entries));
    nl_archive_tail tail = {job->entries, job->profile, nl_archive_count(job->entries)};
    *out = (nl_archive_result){.files = tail.totals.files, .bytes_in = tail.totals.bytes};
    NL_TRY(nl_archive_put_tail(ctx, job->output, &tail, out->id, err));
    NL_TRY(nl_archive_output_commit(job->output, err));
    out->bytes_written = out->size = job->output->size;
    return NILAS_OK;
}
