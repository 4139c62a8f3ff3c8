#include "archive/format/profile.h"

#include <stdio.h>
#include <zstd.h>

#include "archive/format/entry_rows.h"
#include "base/str.h"

#define MAX_COLUMN_NAME 64
#define MAX_LABEL_BYTES 65536

static const char *const note_names[] = {"meta", "message", "root"};

nilas_status nl_archive_profile_init(nl_archive_profile *profile, int level, bool preserve, nilas_error *err)
{
    *profile = (nl_archive_profile){
        .format = 1, .level = level ? level : NL_ARCHIVE_DEFAULT_LEVEL, .preserve = preserve};
    if (level < 0 || level > NL_ARCHIVE_MAX_LEVEL)
        return nl_fail(err, NILAS_INVALID, "the level must be from 1 to %d, not %d", NL_ARCHIVE_MAX_LEVEL,
                       level);
    nl_archive_profile_make_current(profile);
    profile->plugins = json_object();
    NL_TRY_ALLOC(profile->plugins);
    return NILAS_OK;
}

void nl_archive_profile_use_format_2(nl_archive_profile *profile, bool exact)
{
    profile->format = 2;
    profile->exact = exact;
    profile->preserve |= exact;
    profile->chunker = NL_ARCHIVE_CHUNKER;
    profile->table = NL_ARCHIVE_TABLE;
}

static nilas_status set_note_take(nl_archive_profile *profile, const char *name, json_t *value,
                                  nilas_error *err)
{
    if (!profile->notes) profile->notes = json_object();
    NL_TRY_ALLOC(json_object_set_new(profile->notes, name, value) == 0);
    return NILAS_OK;
}

nilas_status nl_archive_profile_label(nl_archive_profile *profile, const json_t *meta, const char *message,
                                      nilas_error *err)
{
    if (message && !nl_utf8_valid(nl_view_str(message)))
        return nl_fail(err, NILAS_INVALID, NL_OPTION("message") " is not UTF-8");
    if (message) NL_TRY(set_note_take(profile, "message", json_string(message), err));
    if (json_object_size(meta)) {
        char *sorted = json_dumps(meta, JSON_SORT_KEYS);
        nilas_status status =
            set_note_take(profile, "meta", sorted ? json_loads(sorted, 0, NULL) : NULL, err);
        free(sorted);
        NL_TRY(status);
    }
    if (profile->notes && json_dumpb(profile->notes, NULL, 0, JSON_COMPACT) > MAX_LABEL_BYTES)
        return nl_fail(err, NILAS_INVALID,
                       NL_OPTION("meta") " and " NL_OPTION("message") " may have at most 64 KiB");
    return NILAS_OK;
}

/* It is kept as the record of a folder called "root", in base64. */
nilas_status nl_archive_profile_set_root(nl_archive_profile *profile, const nl_arc_entry *root,
                                         nilas_error *err)
{
    nl_buf record = {0};
    nl_buf text = {0};
    nl_arc_entry named = *root;
    named.path = "root";
    nl_arc_entry_encode(&named, "", profile->format, &record);
    nl_buf_put_base64(&text, nl_buf_view(&record));
    json_t *value = record.failed || text.failed ? NULL : json_stringn((const char *)text.data, text.len);
    nl_buf_free(&record);
    nl_buf_free(&text);
    return set_note_take(profile, "root", value, err);
}

nilas_status nl_archive_profile_root(const nl_archive_profile *profile, nl_arena *arena, nl_arc_entry *out,
                                     nilas_error *err)
{
    const char *text = nl_json_str(profile->notes, "root", NULL);
    nl_buf record = {0};
    *out = (nl_arc_entry){0};
    if (!text) return NILAS_OK;
    bool good = nl_base64_decode(nl_view_str(text), &record);
    nl_cursor in = nl_cursor_of(nl_buf_view(&record));
    good =
        good && nl_arc_entry_decode(&in, "", profile->format, arena, out) && out->kind == NL_ARC_ENTRY_FOLDER;
    bool failed = record.failed || arena->failed;
    nl_buf_free(&record);
    NL_TRY_ALLOC(!failed);
    out->path = ".";
    return good ? NILAS_OK : nl_fail(err, NILAS_CORRUPT, "the record of the top folder is malformed");
}

nilas_status nl_archive_profile_need_writable(const nl_archive_profile *profile, const char *name,
                                              nilas_error *err)
{
    if (profile->format == 1 ||
        (profile->chunker == NL_ARCHIVE_CHUNKER && profile->table == NL_ARCHIVE_TABLE))
        return NILAS_OK;
    return nl_fail(
        err, NILAS_UNSUPPORTED,
        "%s was packed with a newer chunker or table encoding, which this nilas can only read; upgrade it",
        name);
}

bool nl_archive_profile_is_current(const nl_archive_profile *profile)
{
    return strcmp(profile->zstd, ZSTD_versionString()) == 0;
}

void nl_archive_profile_make_current(nl_archive_profile *profile)
{
    (void)snprintf(profile->zstd, sizeof profile->zstd, "%s", ZSTD_versionString());
}

static bool is_made_of(const char *text, const char *characters, size_t max_len)
{
    size_t len = strspn(text, characters);
    return len > 0 && len <= max_len && !text[len];
}

nilas_status nl_archive_profile_column(nl_archive_profile *profile, const char *name, size_t *out_index,
                                       nilas_error *err)
{
    for (*out_index = 0; *out_index < profile->columns.len; ++*out_index)
        if (strcmp(profile->columns.items[*out_index], name) == 0) return NILAS_OK;
    if (!is_made_of(name, "abcdefghijklmnopqrstuvwxyz0123456789_", MAX_COLUMN_NAME))
        return nl_fail(err, NILAS_INVALID,
                       "a column's name must be 1 to %d lower-case letters, digits and underscores",
                       MAX_COLUMN_NAME);
    if (nl_rows_reserve(profile, name))
        return nl_fail(err, NILAS_INVALID, "the column name '%s' is the index's own", name);
    if (profile->columns.len == NL_ARC_ENTRY_MAX_VALUES)
        return nl_fail(err, NILAS_INVALID, "plugins may add at most %d columns", NL_ARC_ENTRY_MAX_VALUES);
    NL_TRY_ALLOC(nl_names_add(&profile->columns, name));
    return NILAS_OK;
}

json_t *nl_archive_profile_to_json(const nl_archive_profile *profile)
{
    json_t *columns = json_array();
    for (size_t i = 0; i < profile->columns.len; i++) {
        if (json_array_append_new(columns, json_string(profile->columns.items[i])) == 0) continue;
        json_decref(columns);
        return NULL;
    }
    json_t *json = json_pack("{s:s,s:i,s:b,s:O,s:o}", "zstd", profile->zstd, "level", profile->level,
                             "preserve", profile->preserve, "plugins", profile->plugins, "columns", columns);
    if (profile->format == 1) return json;
    json_t *more = json_pack("{s:i,s:b,s:I,s:I}", "format", profile->format, "exact", profile->exact,
                             "chunker", (json_int_t)profile->chunker, "table", (json_int_t)profile->table);
    if (json_object_update_new(json, more) == 0) return json;
    json_decref(json);
    return NULL;
}

nilas_status nl_archive_profile_from_json(const json_t *json, nl_archive_profile *profile, nilas_error *err)
{
    const char *zstd = nl_json_str(json, "zstd", "");
    int64_t level = nl_json_int(json, "level", 0);
    json_t *plugins = json_object_get(json, "plugins");
    const json_t *columns = json_object_get(json, "columns");
    int64_t format = nl_json_int(json, "format", 1);
    if (format < 1 || format > 2 || level < 1 || level > NL_ARCHIVE_MAX_LEVEL || !json_is_object(plugins) ||
        !json_is_array(columns) || !is_made_of(zstd, "0123456789." NL_ZSTD_MIXED, sizeof profile->zstd - 1))
        return nl_fail(err, NILAS_CORRUPT, "the profile is malformed");
    (void)snprintf(profile->zstd, sizeof profile->zstd, "%s", zstd);
    profile->level = (int)level;
    profile->preserve = nl_json_bool(json, "preserve", false);
    profile->format = (int)format;
    profile->exact = format > 1 && profile->preserve && nl_json_bool(json, "exact", false);
    profile->chunker = nl_json_int(json, "chunker", 0);
    profile->table = nl_json_int(json, "table", 0);
    profile->plugins = json_incref(plugins);
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        size_t index = 0;
        nilas_status status = nl_archive_profile_column(profile, name ? name : "", &index, err);
        if (status == NILAS_NO_MEMORY) return status;
        if (status != NILAS_OK || index != i)
            return nl_fail(err, NILAS_CORRUPT, "column %zu of the profile has a bad name", i + 1);
    }
    return NILAS_OK;
}

void nl_archive_profile_end(nl_archive_profile *profile)
{
    json_decref(profile->plugins);
    json_decref(profile->notes);
    nl_names_free(&profile->columns);
    *profile = (nl_archive_profile){0};
}

static bool put_span(json_t *json, const char *key, const nl_archive_span *span)
{
    char hash[2 * NL_SHA256_SIZE + 1];
    nl_hex_encode(span->hash, sizeof span->hash, hash);
    return json_object_set_new(json, key,
                               json_pack("{s:I,s:s}", "size", (json_int_t)span->len, "hash", hash)) == 0;
}

static bool put_notes(json_t *json, const nl_archive_profile *profile)
{
    for (size_t i = 0; i < NL_COUNT(note_names); i++) {
        json_t *note = json_object_get(profile->notes, note_names[i]);
        if (note && json_object_set(json, note_names[i], note) != 0) return false;
    }
    return true;
}

nilas_status nl_archive_manifest_encode(const nl_archive_profile *profile, const nl_archive_totals *totals,
                                        nl_buf *out, nilas_error *err)
{
    json_t *json = json_pack("{s:o,s:I,s:I,s:I,s:I,s:I}", "profile", nl_archive_profile_to_json(profile),
                             "files", (json_int_t)totals->files, "folders", (json_int_t)totals->folders,
                             "bytes", (json_int_t)totals->bytes, "dead_bytes", (json_int_t)totals->dead_bytes,
                             "dead_tail_bytes", (json_int_t)totals->dead_tail_bytes);
    NL_TRY_ALLOC(json);
    out->failed |= !put_notes(json, profile);
    if (profile->format > 1)
        out->failed |= !put_span(json, "table", &totals->table) ||
                       !put_span(json, "table_footer", &totals->table_footer);
    nl_buf_put_json(out, json);
    json_decref(json);
    NL_TRY_ALLOC(!out->failed);
    return NILAS_OK;
}

static nilas_status read_total(const json_t *json, const char *key, uint64_t *out, nilas_error *err)
{
    int64_t value = nl_json_int(json, key, -1);
    if (value < 0) return nl_fail(err, NILAS_CORRUPT, "the manifest has no count '%s'", key);
    *out = (uint64_t)value;
    return NILAS_OK;
}

static nilas_status read_span(const json_t *json, const char *key, nl_archive_span *out, nilas_error *err)
{
    nl_view hash = nl_view_str(nl_json_str(json_object_get(json, key), "hash", ""));
    if (hash.len != 2 * sizeof out->hash || !nl_hex_decode(hash, out->hash))
        return nl_fail(err, NILAS_CORRUPT, "the manifest has no hash of '%s'", key);
    return read_total(json_object_get(json, key), "size", &out->len, err);
}

static nilas_status read_notes(const json_t *json, nl_archive_profile *profile, nilas_error *err)
{
    for (size_t i = 0; i < NL_COUNT(note_names); i++) {
        json_t *note = json_object_get(json, note_names[i]);
        if (note && json_typeof(note) != (i == 0 ? JSON_OBJECT : JSON_STRING))
            return nl_fail(err, NILAS_CORRUPT, "the manifest's '%s' is malformed", note_names[i]);
        if (note) NL_TRY(set_note_take(profile, note_names[i], json_incref(note), err));
    }
    return NILAS_OK;
}

nilas_status nl_archive_manifest_decode(nl_view text, nl_archive_profile *profile, nl_archive_totals *totals,
                                        nilas_error *err)
{
    nilas_status status = NILAS_OK;
    json_t *json = NULL;
    NL_CHECK(nl_json_parse(text, "the manifest", &json, err));
    NL_CHECK(nl_archive_profile_from_json(json_object_get(json, "profile"), profile, err));
    NL_CHECK(read_total(json, "files", &totals->files, err));
    NL_CHECK(read_total(json, "folders", &totals->folders, err));
    NL_CHECK(read_total(json, "bytes", &totals->bytes, err));
    NL_CHECK(read_total(json, "dead_bytes", &totals->dead_bytes, err));
    NL_CHECK(read_total(json, "dead_tail_bytes", &totals->dead_tail_bytes, err));
    NL_CHECK(read_notes(json, profile, err));
    if (profile->format > 1) {
        NL_CHECK(read_span(json, "table", &totals->table, err));
        NL_CHECK(read_span(json, "table_footer", &totals->table_footer, err));
    }
cleanup:
    json_decref(json);
    return status;
}
