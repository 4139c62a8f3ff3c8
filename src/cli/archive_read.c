/* archive list, info, cat, extract, verify and diff. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "archive/archive.h"
#include "base/clock.h"
#include "base/str.h"
#include "cli/archive.h"
#include "cli/show.h"

#define HASH_TEXT_SIZE (2 * NL_SHA256_SIZE + 1)
#define PRINT_BYTES 65536

typedef struct listing {
    cli_call *cli;
    const nl_archive *archive;
    bool as_json;
    bool in_full;
    size_t count;
    nl_buf text;
    nl_buf scratch;
} listing;

/* A name that is not UTF-8 has its bytes beside it, in base64. */
static void put_json_name(listing *l, const char *key, const char *name)
{
    l->scratch.len = 0;
    nl_buf_put_entry_path(&l->scratch, name, true);
    nl_buf_printf(&l->text, "\"%s\":", key);
    nl_buf_put_json_string(&l->text, nl_buf_view(&l->scratch));
    if (nl_utf8_valid(nl_view_str(name))) return;
    nl_buf_printf(&l->text, ",\"%s_bytes\":\"", key);
    nl_buf_put_base64(&l->text, nl_view_str(name));
    nl_buf_put_u8(&l->text, '"');
}

static const char *time_text(const nl_arc_entry *entry, char out[NL_TIME_TEXT_SIZE])
{
    nl_time_format_ms(entry->modified_s * 1000 + entry->modified_ns / 1000000, out);
    return out;
}

static void put_json_exact(listing *l, const nl_arc_exact *exact)
{
    const char *const names[][2] = {
        {"user_name", exact->user}, {"group_name", exact->group}, {"hard_link", exact->hard_link}};
    nl_buf_printf(&l->text, ",\"uid\":%" PRIu32 ",\"gid\":%" PRIu32 ",\"sparse\":%s", exact->uid, exact->gid,
                  exact->sparse ? "true" : "false");
    for (size_t i = 0; i < NL_COUNT(names); i++) {
        nl_buf_put_u8(&l->text, ',');
        if (names[i][1])
            put_json_name(l, names[i][0], names[i][1]);
        else
            nl_buf_printf(&l->text, "\"%s\":null", names[i][0]);
    }
}

static void put_json_entry(listing *l, const nl_arc_entry *entry)
{
    const nl_archive_profile *profile = &l->archive->profile;
    char hash[HASH_TEXT_SIZE];
    char modified[NL_TIME_TEXT_SIZE];
    nl_buf_put_str(&l->text, l->count ? ",\n{" : "\n{");
    put_json_name(l, "path", entry->path);
    nl_buf_printf(&l->text, ",\"kind\":\"%s\",\"size\":%" PRIu64 ",\"mode\":%u",
                  nl_arc_entry_kind_name(entry), entry->size, entry->mode);
    nl_hex_encode(entry->hash, sizeof entry->hash, hash);
    nl_buf_printf(&l->text, !nl_arc_entry_has_hash(entry) ? ",\"hash\":null" : ",\"hash\":\"%s\"", hash);
    if (profile->preserve) nl_buf_printf(&l->text, ",\"modified\":\"%s\"", time_text(entry, modified));
    if (entry->target) {
        nl_buf_put_u8(&l->text, ',');
        put_json_name(l, "target", entry->target);
    }
    if (entry->exact) put_json_exact(l, entry->exact);
    for (size_t i = 0; i < profile->columns.len; i++) {
        const char *value = nl_arc_entry_value(entry, i);
        nl_buf_printf(&l->text, ",\"%s\":%s", profile->columns.items[i], value ? "" : "null");
        if (value) nl_buf_put_json_string(&l->text, nl_view_str(value));
    }
    nl_buf_put_u8(&l->text, '}');
}

static void put_line(listing *l, const nl_arc_entry *entry)
{
    const nl_archive_profile *profile = &l->archive->profile;
    char modified[NL_TIME_TEXT_SIZE];
    if (l->in_full) nl_buf_printf(&l->text, "%04o %12" PRIu64 "  ", entry->mode, entry->size);
    if (l->in_full && entry->exact)
        nl_buf_printf(&l->text, "%5" PRIu32 ":%-5" PRIu32 "  ", entry->exact->uid, entry->exact->gid);
    if (l->in_full && profile->preserve) nl_buf_printf(&l->text, "%s  ", time_text(entry, modified));
    nl_buf_put_entry_path(&l->text, entry->path, false);
    if (entry->kind == NL_ARC_ENTRY_FOLDER) nl_buf_put_u8(&l->text, '/');
    if (l->in_full && entry->target) {
        nl_buf_put_str(&l->text, " -> ");
        nl_buf_put_entry_path(&l->text, entry->target, false);
    }
    if (l->in_full && entry->kind > NL_ARC_ENTRY_FOLDER)
        nl_buf_printf(&l->text, "  kind=%s", nl_arc_entry_kind_name(entry));
    if (l->in_full && entry->kind >= NL_ARC_ENTRY_CHAR_DEVICE)
        nl_buf_printf(&l->text, "  device=%" PRIu32 ",%" PRIu32, entry->exact->major, entry->exact->minor);
    for (size_t i = 0; l->in_full && i < entry->value_count; i++) {
        if (!entry->values[i]) continue;
        nl_buf_printf(&l->text, "  %s=", profile->columns.items[i]);
        nl_buf_put_entry_path(&l->text, entry->values[i], false);
    }
    nl_buf_put_u8(&l->text, '\n');
}

static nilas_status print_text(listing *l, nilas_error *err)
{
    const char *text = nl_buf_cstr(&l->text);
    NL_TRY_ALLOC(!l->text.failed && !l->scratch.failed);
    cli_print(l->cli, "%s", text);
    l->text.len = 0;
    return NILAS_OK;
}

static nilas_status list_entry(void *arg, const nl_arc_entry *entry, nilas_error *err)
{
    listing *l = arg;
    (l->as_json ? put_json_entry : put_line)(l, entry);
    l->count++;
    return l->text.len >= PRINT_BYTES ? print_text(l, err) : NILAS_OK;
}

nilas_status cli_archive_list(cli_call *cli, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_archive *archive = NULL;
    NL_TRY(nl_archive_open(cli_ctx(cli), cli_argument(cli, 0), &archive, err));
    listing l = {cli, archive, cli_wants_json(cli), cli_flag(cli, "long")};
    if (l.as_json) nl_buf_put_u8(&l.text, '[');
    NL_CHECK(nl_archive_list(cli_ctx(cli), archive, cli_arguments(cli) + 1, cli_value(cli, "where"),
                             list_entry, &l, err));
    if (l.as_json) nl_buf_put_str(&l.text, l.count ? "\n]\n" : "]\n");
    NL_CHECK(print_text(&l, err));
cleanup:
    nl_buf_free(&l.text);
    nl_buf_free(&l.scratch);
    nl_archive_close(archive);
    return status;
}

static const char *bytes_text(const json_t *result, const char *key, char out[CLI_NUMBER_SIZE])
{
    return cli_bytes_text((uint64_t)nl_json_int(result, key, 0), out);
}

void cli_show_archive_info(cli_call *cli, const json_t *info, nl_buf *rows)
{
    const json_t *profile = json_object_get(info, "profile");
    const char *signer = nl_json_str(info, "signed_by", NULL);
    char a[CLI_NUMBER_SIZE];
    char b[CLI_NUMBER_SIZE];
    (void)cli;
    nl_buf_printf(rows, "id\t%s\nfiles\t%s\n", nl_json_str(info, "id", ""),
                  nl_count_text(nl_json_int(info, "files", 0), a));
    nl_buf_printf(rows, "content\t%s\nsize\t%s\n", bytes_text(info, "bytes", a), bytes_text(info, "size", b));
    nl_buf_printf(rows, "dead\t%s of content, %s of old indexes\n", bytes_text(info, "dead_bytes", a),
                  bytes_text(info, "dead_tail_bytes", b));
    nl_buf_printf(rows, "profile\tzstd %s, level %d%s\n", nl_json_str(profile, "zstd", ""),
                  (int)nl_json_int(profile, "level", 0),
                  nl_json_bool(profile, "exact", false)      ? ", with modes, times, owners and attributes"
                  : nl_json_bool(profile, "preserve", false) ? ", with modes and times"
                                                             : "");
    nl_buf_printf(rows, "format\t%d\n", (int)nl_json_int(info, "format_version", 0));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(info, "meta"), key, value) {
        nl_buf_put_str(rows, "meta\t");
        cli_put_line(rows, key);
        nl_buf_put_u8(rows, '=');
        cli_put_line(rows, json_is_string(value) ? json_string_value(value) : "");
        nl_buf_put_u8(rows, '\n');
    }
    if (nl_json_str(info, "message", NULL)) {
        nl_buf_put_str(rows, "message\t");
        cli_put_line(rows, nl_json_str(info, "message", ""));
        nl_buf_put_u8(rows, '\n');
    }
    nl_buf_printf(rows, "signed\t%s%s\n", signer ? "by " : "no", signer ? signer : "");
}

/* As in HTTP: A-B includes B, A- runs to the end, and -N is the last N bytes. An absent side is -1. */
static nilas_status parse_range(cli_call *cli, const char *text, int64_t *first, int64_t *last,
                                nilas_error *err)
{
    const char *dash = strchr(text, '-');
    bool good = dash && strspn(text, "0123456789-") == strlen(text) && !strchr(dash + 1, '-') && text[1];
    *first = *last = -1;
    if (good && dash > text) good = nl_parse_i64(nl_view_of(text, (size_t)(dash - text)), first);
    if (good && dash[1]) good = nl_parse_i64(nl_view_str(dash + 1), last) && *last >= *first;
    if (good) return NILAS_OK;
    return cli_usage(cli, err, "--range takes A-B (bytes A to B, counted from 0), A- or -N, not '%s'", text);
}

nilas_status cli_archive_cat(cli_call *cli, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_archive *archive = NULL;
    nl_arc_entry_list found = {0};
    nl_sink *sink = NULL;
    int64_t first = 0;
    int64_t last = -1;
    if (cli_value(cli, "range")) NL_TRY(parse_range(cli, cli_value(cli, "range"), &first, &last, err));
    NL_CHECK(nl_archive_open(cli_ctx(cli), cli_argument(cli, 0), &archive, err));
    NL_CHECK(nl_archive_find(cli_ctx(cli), archive, cli_argument(cli, 1), &found, err));
    uint64_t size = found.all.items->size;
    uint64_t start = first < 0 ? size - NL_MIN((uint64_t)last, size) : (uint64_t)first;
    uint64_t end = first < 0 || last < 0 ? size : NL_MIN((uint64_t)last + 1, size);
    NL_CHECK(nl_sink_of_fd(STDOUT_FILENO, "standard output", &sink, err));
    NL_CHECK(
        nl_archive_read(cli_ctx(cli), archive, found.all.items, start, end - NL_MIN(start, end), sink, err));
    NL_CHECK(nl_sink_finish(sink, err));
cleanup:
    nl_sink_close(sink);
    nl_arc_entry_list_free(&found);
    nl_archive_close(archive);
    return status;
}

static void put_report(const json_t *report, const char *verb, nl_buf *rows)
{
    const json_t *faults = json_object_get(report, "faults");
    char name[NL_ARC_ENTRY_NAME_SIZE];
    char files[NL_COUNTED_SIZE];
    char bytes[CLI_NUMBER_SIZE];
    for (size_t i = 0; i < json_array_size(faults); i++) {
        const char *path = nl_json_str(json_array_get(faults, i), "path", NULL);
        if (path) nl_buf_printf(rows, "damaged: %s: ", nl_arc_entry_name(path, name));
        cli_put_line(rows, nl_json_str(json_array_get(faults, i), "cause", ""));
        nl_buf_put_u8(rows, '\n');
    }
    if (nl_json_bool(report, "ok", false))
        nl_buf_printf(rows, "%s %s (%s)\n", verb, nl_counted(nl_json_int(report, "files", 0), "file", files),
                      bytes_text(report, "bytes", bytes));
}

void cli_show_extracted(cli_call *cli, const json_t *report, nl_buf *rows)
{
    char counts[3][CLI_NUMBER_SIZE];
    (void)cli;
    if (json_object_get(report, "deleted") && nl_json_bool(report, "ok", false))
        nl_buf_printf(rows, "%s written, %s deleted, %s unchanged\n",
                      nl_count_text(nl_json_int(report, "written", 0), counts[0]),
                      nl_count_text(nl_json_int(report, "deleted", 0), counts[1]),
                      nl_count_text(nl_json_int(report, "unchanged", 0), counts[2]));
    else
        put_report(report, "Extracted", rows);
}

void cli_show_archive_diff(cli_call *cli, const json_t *result, nl_buf *rows)
{
    const json_t *changes = json_object_get(result, "changes");
    (void)cli;
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        const json_t *differs = json_object_get(change, "differs");
        nl_buf_printf(rows, "%s\t", nl_json_str(change, "change", ""));
        nl_buf_put_entry_path(rows, nl_json_str(change, "path", ""), false);
        if (strcmp(nl_json_str(change, "kind", ""), "folder") == 0) nl_buf_put_u8(rows, '/');
        for (size_t j = 0; j < json_array_size(differs); j++)
            nl_buf_printf(rows, "%s%s", j ? ", " : " (", json_string_value(json_array_get(differs, j)));
        nl_buf_put_str(rows, json_array_size(differs) ? ")\n" : "\n");
    }
}

void cli_show_verified(cli_call *cli, const json_t *report, nl_buf *rows)
{
    put_report(report, cli_flag(cli, "key") ? "Verified the signature and" : "Verified", rows);
}
