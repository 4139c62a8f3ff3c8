#include "iceberg/write/adopt.h"

#include "base/hash.h"
#include "base/pool.h"
#include "base/str.h"
#include "iceberg/manifest/write.h"
#include "iceberg/scan/file_probe.h"
#include "iceberg/spec/json_edit.h"
#include "iceberg/spec/uploads.h"
#include "iceberg/update/update.h"
#include "iceberg/write/redirect_deletes.h"
#include "iceberg/write/summary.h"
#include "io/path.h"
#include "io/remote.h"
#include "io/s3/copy.h"

/* What became of one manifest. */
typedef struct manifest_fate {
    bool is_replaced;
    size_t start, end; /* In `written`. */
    nl_summary_shift shift;
} manifest_fate;

typedef struct adopter {
    const nl_adoption *terms;
    nl_ctx ctx;
    nl_writes *writes;
    const nl_metadata *base;
    const nl_metadata *table; /* With the updates as they came. */
    nl_map copies;            /* From an upload to its copy, for free(). */
    size_t copied;            /* Those after so many are yet to be made. */
    nl_map trusted;           /* The manifests of stored parents. */
    nl_map fates;
    nl_map rewritten; /* From deletes of uploaded rows to their nl_data_files. */
    nl_manifest_list written;
    nl_arena arena;
} adopter;

/* What follows the owner's upload folder, of any table, since a new table's folder is settled only by its
 * commit. NULL if `location` lies in none. */
static const char *below_uploads(const nl_adoption *terms, const char *location)
{
    const char *rest = nl_path_below(terms->tables, location);
    if (!rest || !nl_path_is_plain(rest)) return NULL;
    rest += strcspn(rest, "/");
    if (!nl_starts_with(rest, "/" NL_UPLOADS "/")) return NULL;
    rest = nl_path_below(terms->owner, rest + strlen("/" NL_UPLOADS "/"));
    return rest && *rest && !nl_is_upload(nl_view_str(rest)) ? rest : NULL;
}

static bool may_read(void *user, const char *location)
{
    const nl_adoption *terms = ((const adopter *)user)->terms;
    if (nl_is_upload(nl_view_str(location))) return below_uploads(terms, location);
    return !terms->ctx->may_read || terms->ctx->may_read(terms->ctx->user, location);
}

/* A name among another catalog's files is out of every credential's reach. */
static bool is_stray(const adopter *self, const char *path)
{
    if (!nl_has_stray_name(path)) return false;
    const char *key = strstr(path, "://");
    char *location = nl_metadata_locate(self->table, path);
    bool is_ours =
        !location || nl_path_below(self->terms->tables, location) || (key && !nl_path_is_plain(key + 3));
    free(location);
    return is_ours;
}

/* Whether a credential may be able to change it. */
static bool is_loose(const adopter *self, const char *path)
{
    return path && (nl_is_upload(nl_view_str(path)) || is_stray(self, path));
}

/* What follows the owner's upload folder, or for a stray the table's; NULL if the file is not theirs to name.
 */
static const char *own_part(const adopter *self, const char *path)
{
    if (nl_is_upload(nl_view_str(path))) return below_uploads(self->terms, path);
    const char *rest = nl_path_below(self->table->folder, path);
    return rest && nl_path_is_plain(rest) ? rest : NULL;
}

static nilas_status claim(adopter *self, const char *path, nilas_error *err)
{
    if (!own_part(self, path))
        return nl_fail(err, NILAS_FORBIDDEN, "%.500s is not in an upload folder of yours", path);
    NL_TRY_ALLOC(nl_map_put(self->terms->adopted, nl_view_str(path), NULL));
    return NILAS_OK;
}

static nilas_status want_copy(adopter *self, const char *path, nilas_error *err)
{
    NL_TRY(claim(self, path, err));
    NL_TRY_ALLOC(nl_map_put(&self->copies, nl_view_str(path), NULL));
    return NILAS_OK;
}

/* A copy keeps its partition's folders, and its place among the names of the others. */
static nilas_status make_copy(void *arg, size_t index, nilas_error *err)
{
    adopter *self = arg;
    nl_map_entry *wanted = &self->copies.entries[self->copied + index];
    const char *from = (const char *)wanted->key.data, *rest = own_part(self, from);
    if (nl_starts_with(rest, "data/")) rest += strlen("data/");
    const char *dot = strrchr(nl_path_name(rest), '.'), *ending = dot ? dot : rest + strlen(rest);
    char *stem = nl_format("%s/data/%.*s", self->table->folder, (int)(ending - rest), rest), *copy = NULL;
    NL_TRY_ALLOC(stem);
    /* The same upload in another commit is another file: a table must not list one path twice. */
    size_t count = self->table->snapshot_count;
    nilas_status status = nl_s3_copy(&self->ctx, from, count ? self->table->snapshots[count - 1].id : 0, stem,
                                     ending, &copy, err);
    wanted->pointer = copy;
    free(stem);
    return status;
}

static nilas_status make_copies(adopter *self, nilas_error *err)
{
    nl_ctx waiting = {.threads = NL_REMOTE_REQUESTS};
    NL_TRY(nl_parallel_for(&waiting, self->copies.len - self->copied, make_copy, self, err));
    self->copied = self->copies.len;
    return NILAS_OK;
}

static nilas_status redirect(void *arg, const char *path, const char **out, nilas_error *err)
{
    adopter *self = arg;
    *out = path;
    if (!is_loose(self, path)) return NILAS_OK;
    NL_TRY(want_copy(self, path, err));
    NL_TRY(make_copies(self, err));
    *out = nl_map_find(&self->copies, nl_view_str(path))->pointer;
    return NILAS_OK;
}

/* Whether it is loose, and deletes rows of an upload by their positions. */
static nilas_status holds_uploads(adopter *self, const nl_data_file *file, bool *out, nilas_error *err)
{
    nl_map targets = {0};
    *out = false;
    if (file->content != NL_CONTENT_POSITION_DELETES || !is_loose(self, file->path)) return NILAS_OK;
    *out = is_loose(self, file->referenced_file);
    if (file->referenced_file) return NILAS_OK;
    nilas_status status = nl_file_delete_targets(&self->ctx, self->table, file, &targets, err);
    for (size_t i = 0; i < targets.len; i++) *out |= nl_is_upload(targets.entries[i].key);
    nl_map_free(&targets);
    return status;
}

/* Once, since several snapshots of one commit may name the file. */
static nilas_status rewrite_deletes(adopter *self, const nl_data_file *file, const nl_data_files **out,
                                    nilas_error *err)
{
    nl_write_target target = {&self->ctx, self->table, self->writes, self->table->folder};
    const char *key = nl_arena_printf(&self->arena, "%lld %s", (long long)file->content_offset, file->path);
    nl_map_entry *known = key ? nl_map_put(&self->rewritten, nl_view_str(key), NULL) : NULL;
    NL_TRY_ALLOC(known);
    if ((*out = known->pointer)) return NILAS_OK;
    NL_TRY(claim(self, file->path, err));
    NL_TRY_ALLOC(*out = known->pointer = NL_ARENA_NEW(&self->arena, nl_data_files, 1));
    return nl_redirect_deletes(&target, file, (nl_redirection){redirect, self}, known->pointer, err);
}

static nilas_status add_entry(adopter *self, nl_manifest_writer *writer, nl_data_file entry,
                              bool is_rewritten, manifest_fate *fate, nilas_error *err)
{
    const nl_data_files *made = NULL;
    if (is_rewritten) NL_TRY(rewrite_deletes(self, &entry, &made, err));
    NL_TRY(redirect(self, entry.referenced_file, &entry.referenced_file, err));
    if (!made) {
        NL_TRY(redirect(self, entry.path, &entry.path, err));
        return nl_manifest_writer_add(writer, &entry, err);
    }
    nl_summary_shift_by(&fate->shift, &entry, -1);
    for (size_t i = 0; i < made->len; i++) {
        nl_data_file_use_copy(&entry, &made->items[i]);
        nl_summary_shift_by(&fate->shift, &entry, 1);
        NL_TRY(nl_manifest_writer_add(writer, &entry, err));
    }
    return NILAS_OK;
}

static nilas_status keep_entry(void *entries, const nl_data_file *file, nilas_error *err)
{
    NL_TRY_ALLOC(nl_data_files_add(entries, file));
    return NILAS_OK;
}

static nilas_status adopt_manifest(adopter *self, const nl_manifest *manifest, manifest_fate *fate,
                                   nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_data_files entries = {0};
    nl_manifest_writer writer = nl_manifest_rewriter(self->table, self->writes, &self->written, manifest);
    fate->is_replaced = is_loose(self, manifest->path);
    if (fate->is_replaced) NL_TRY(claim(self, manifest->path, err));
    NL_CHECK(nl_manifest_read(&self->ctx, self->table, manifest, NL_READ_METRICS | NL_READ_DELETED,
                              keep_entry, &entries, err));
    bool *is_rewritten = NL_ARENA_NEW(&entries.arena, bool, entries.len);
    NL_CHECK_ALLOC(is_rewritten);
    for (size_t i = 0; i < entries.len; i++) {
        if (!is_loose(self, entries.items[i].path)) continue;
        fate->is_replaced = true;
        NL_CHECK(holds_uploads(self, &entries.items[i], &is_rewritten[i], err));
        if (!is_rewritten[i]) NL_CHECK(want_copy(self, entries.items[i].path, err));
    }
    if (!fate->is_replaced) goto cleanup;
    NL_CHECK(make_copies(self, err));
    fate->start = self->written.len;
    for (size_t i = 0; i < entries.len; i++)
        NL_CHECK(add_entry(self, &writer, entries.items[i], is_rewritten[i], fate, err));
    NL_CHECK(nl_manifest_writer_flush(&writer, err));
    fate->end = self->written.len;
cleanup:
    nl_manifest_writer_free(&writer);
    nl_data_files_free(&entries);
    return status;
}

/* Its entries inherit from the list, so two lists may read one manifest differently. */
static nilas_status find_fate(adopter *self, const nl_manifest *manifest, const manifest_fate **out,
                              nilas_error *err)
{
    static const manifest_fate stays = {0};
    *out = &stays;
    if (nl_map_find(&self->trusted, nl_view_str(manifest->path))) return NILAS_OK;
    const char *key = nl_arena_printf(&self->arena, "%lld %lld %lld %d %s", (long long)manifest->snapshot_id,
                                      (long long)manifest->sequence_number, (long long)manifest->first_row_id,
                                      manifest->spec_id, manifest->path);
    nl_map_entry *known = key ? nl_map_put(&self->fates, nl_view_str(key), NULL) : NULL;
    NL_TRY_ALLOC(known);
    bool is_new = !known->pointer;
    if (is_new) NL_TRY_ALLOC(known->pointer = NL_ARENA_NEW(&self->arena, manifest_fate, 1));
    *out = known->pointer;
    return is_new ? adopt_manifest(self, manifest, known->pointer, err) : NILAS_OK;
}

static nilas_status trust_parent(adopter *self, const nl_snapshot *snapshot, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_manifest_list list = {0};
    if (!self->base) return NILAS_OK;
    NL_CHECK(nl_manifest_list_read(&self->ctx, self->base,
                                   nl_metadata_snapshot(self->base, snapshot->parent_id), &list, err));
    for (size_t i = 0; i < list.len; i++)
        NL_CHECK_ALLOC(nl_map_put(&self->trusted, nl_view_str(list.items[i].path), NULL));
cleanup:
    nl_manifest_list_free(&list);
    return status;
}

/* `json` is the snapshot in the update that adds it. */
static nilas_status adopt_snapshot(adopter *self, json_t *json, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_manifest_list old = {0}, list = {0};
    const char *path = NULL;
    const nl_snapshot *snapshot =
        nl_metadata_snapshot(self->table, nl_json_int(json, "snapshot-id", NL_NO_SNAPSHOT));
    if (!snapshot) return NILAS_OK;
    bool is_replaced = is_loose(self, snapshot->manifest_list);
    if (is_replaced) NL_TRY(claim(self, snapshot->manifest_list, err));
    NL_TRY(trust_parent(self, snapshot, err));
    NL_CHECK(nl_manifest_list_read(&self->ctx, self->table, snapshot, &old, err));
    for (const nl_manifest *manifest = old.items; manifest < old.items + old.len; manifest++) {
        const manifest_fate *fate = NULL;
        NL_CHECK(find_fate(self, manifest, &fate, err));
        is_replaced |= fate->is_replaced;
        if (!fate->is_replaced) NL_CHECK_ALLOC(NL_VEC_PUSH(&list, *manifest));
        for (size_t i = fate->start; i < fate->end; i++) {
            NL_CHECK_ALLOC(NL_VEC_PUSH(&list, self->written.items[i]));
            list.items[list.len - 1].first_row_id = manifest->first_row_id;
        }
        if (fate->is_replaced)
            NL_CHECK_ALLOC(nl_summary_apply_shift(json_object_get(json, "summary"), &fate->shift,
                                                  manifest->snapshot_id == snapshot->id));
    }
    if (!is_replaced) goto cleanup;
    NL_CHECK(nl_manifest_list_write(self->table, snapshot, &list, self->writes, NULL, &path, err));
    json_object_del(json, "manifests");
    status = nl_edit_set_take(json, "manifest-list", nl_json_text(path), err);
cleanup:
    nl_manifest_list_free(&old);
    nl_manifest_list_free(&list);
    return status;
}

static nilas_status adopt_update(adopter *self, json_t *update, nilas_error *err)
{
    static const char *const STATISTICS[] = {"statistics", "partition-statistics"};
    for (size_t i = 0; i < NL_COUNT(STATISTICS); i++) {
        json_t *file = json_object_get(update, STATISTICS[i]);
        const char *path = nl_json_str(file, "statistics-path", NULL);
        if (!is_loose(self, path)) continue;
        NL_TRY(redirect(self, path, &path, err));
        NL_TRY(nl_edit_set_take(file, "statistics-path", nl_json_text(path), err));
    }
    bool adds_snapshot = nl_str_equal(nl_json_str(update, "action", NULL), "add-snapshot");
    return adds_snapshot ? adopt_snapshot(self, json_object_get(update, "snapshot"), err) : NILAS_OK;
}

static nilas_status need_no_upload(const json_t *updates, nilas_error *err)
{
    nl_buf text = {0};
    nl_buf_put_json(&text, updates);
    nilas_status status = NILAS_OK;
    if (text.failed)
        status = nl_no_memory(err);
    else if (strstr(nl_buf_cstr(&text), "/" NL_UPLOADS "/"))
        status = nl_fail(err, NILAS_FORBIDDEN,
                         "only a snapshot's files and statistics may lie in an upload folder");
    nl_buf_free(&text);
    return status;
}

static void free_adopter(adopter *self)
{
    for (size_t i = 0; i < self->copies.len; i++) free(self->copies.entries[i].pointer);
    for (size_t i = 0; i < self->rewritten.len; i++)
        if (self->rewritten.entries[i].pointer) nl_data_files_free(self->rewritten.entries[i].pointer);
    nl_map_free(&self->copies);
    nl_map_free(&self->rewritten);
    nl_map_free(&self->trusted);
    nl_map_free(&self->fates);
    nl_manifest_list_free(&self->written);
    nl_arena_free(&self->arena);
}

nilas_status nl_adopt_uploads(const nl_adoption *adoption, const nl_metadata *base, json_t *updates,
                              nl_writes *writes, nilas_error *err)
{
    nl_metadata *next = NULL;
    NL_TRY(nl_metadata_update(base, NULL, updates, &next, err));
    adopter self = {adoption, .writes = writes, .base = base, .table = next};
    self.ctx = (nl_ctx){.threads = adoption->ctx->threads,
                        .memory_bytes = adoption->ctx->memory_bytes,
                        .storage_settings = adoption->ctx->storage_settings,
                        .may_read = may_read,
                        .user = &self};
    nilas_status status = NILAS_OK;
    for (size_t i = 0; status == NILAS_OK && i < json_array_size(updates); i++)
        status = adopt_update(&self, json_array_get(updates, i), err);
    if (status == NILAS_OK) status = need_no_upload(updates, err);
    free_adopter(&self);
    nl_metadata_release(next);
    if (status != NILAS_NOT_FOUND && status != NILAS_CORRUPT) return status;
    if (err) err->status = NILAS_INVALID;
    return NILAS_INVALID;
}
