#include "archive/report.h"

#include "archive/format/signature.h"
#include "base/str.h"

json_t *nl_archive_result_json(const nl_archive_result *result)
{
    char id[2 * sizeof result->id + 1];
    nl_hex_encode(result->id, sizeof result->id, id);
    return json_pack("{s:s,s:I,s:I,s:I,s:I,s:I,s:I}", "id", id, "files", (json_int_t)result->files,
                     "bytes_in", (json_int_t)result->bytes_in, "bytes_written",
                     (json_int_t)result->bytes_written, "rows_replaced", (json_int_t)result->rows_replaced,
                     "rows_removed", (json_int_t)result->rows_removed, "size", (json_int_t)result->size);
}

static json_t *report_json(const nl_archive_report *report)
{
    char name[NL_ARC_ENTRY_NAME_SIZE];
    json_t *damaged = json_array();
    json_t *faults = json_array();
    bool good = true;
    for (size_t i = 0; good && i < report->damage.len; i++) {
        const nl_damage *damage = &report->damage.items[i];
        const char *path = damage->path;
        if (path && !nl_utf8_valid(nl_view_str(path))) path = nl_arc_entry_name(path, name);
        good = (!path || json_array_append_new(damaged, nl_json_text(path)) == 0) &&
               json_array_append_new(faults, json_pack("{s:o,s:o}", "path", nl_json_text(path), "cause",
                                                       nl_json_text(damage->cause))) == 0;
    }
    json_t *json =
        json_pack("{s:b,s:I,s:I,s:o,s:o}", "ok", report->damage.len == 0, "files", (json_int_t)report->files,
                  "bytes", (json_int_t)report->bytes, "damaged", damaged, "faults", faults);
    if (report->updated)
        good = good && json_object_update_new(json, json_pack("{s:I,s:I,s:I}", "written",
                                                              (json_int_t)(report->files - report->unchanged),
                                                              "unchanged", (json_int_t)report->unchanged,
                                                              "deleted", (json_int_t)report->deleted)) == 0;
    if (!good) json_decref(json);
    return good ? json : NULL;
}

nilas_status nl_archive_report_take(nilas_status status, nl_archive_report *report, json_t **out,
                                    nilas_error *err)
{
    bool whole = status == NILAS_OK ||
                 (report->damage.len && (status == NILAS_CORRUPT || status == NILAS_CHECK_FAILED));
    if (whole) *out = report_json(report);
    nl_archive_report_end(report);
    NL_TRY_ALLOC(!whole || *out);
    return status;
}

nilas_status nl_archive_info_json(const nl_archive *archive, json_t **out, nilas_error *err)
{
    const nl_archive_totals *totals = &archive->totals;
    bool is_signed = archive->signature_state != NL_UNSIGNED;
    char id[2 * sizeof archive->footer.id + 1];
    char signer[2 * NL_KEY_SIZE + 1];
    NL_TRY(nl_archive_check_signature(archive, NULL, err));
    nl_hex_encode(archive->footer.id, sizeof archive->footer.id, id);
    nl_hex_encode(archive->signature.public_key, NL_KEY_SIZE, signer);
    *out = json_pack("{s:s,s:I,s:I,s:I,s:I,s:I,s:I,s:i,s:b,s:s?,s:o}", "id", id, "files",
                     (json_int_t)totals->files, "folders", (json_int_t)totals->folders, "bytes",
                     (json_int_t)totals->bytes, "size", (json_int_t)nl_archive_len(archive), "dead_bytes",
                     (json_int_t)totals->dead_bytes, "dead_tail_bytes", (json_int_t)totals->dead_tail_bytes,
                     "format_version", archive->profile.format, "signed", is_signed, "signed_by",
                     is_signed ? signer : NULL, "profile", nl_archive_profile_to_json(&archive->profile));
    NL_TRY_ALLOC(*out);
    json_t *meta = json_object_get(archive->profile.notes, "meta");
    json_t *labels = json_pack("{s:o,s:s?}", "meta", meta ? json_deep_copy(meta) : json_object(), "message",
                               nl_json_str(archive->profile.notes, "message", NULL));
    if (json_object_update_new(*out, labels) == 0) return NILAS_OK;
    json_decref(*out);
    *out = NULL;
    return nl_no_memory(err);
}
