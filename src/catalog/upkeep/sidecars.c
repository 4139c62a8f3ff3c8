#include "catalog/upkeep/sidecars.h"

#include <inttypes.h>

#include "base/str.h"
#include "catalog/store/commit.h"
#include "catalog/upkeep/backup.h"
#include "io/local.h"
#include "io/path.h"

#define ID_DIGITS (2 * NL_SIDECAR_ID_SIZE)
#define FOLDER "sidecars"

typedef struct sidecar_start {
    char magic[8];
    uint64_t version;
    uint64_t ends[2][2]; /* Each with its check. */
    uint8_t id[NL_SIDECAR_ID_SIZE];
    uint64_t generation;
} sidecar_start;

_Static_assert(offsetof(sidecar_start, generation) == NL_SIDECAR_GENERATION_AT, "it is a stored form");

nilas_status nl_sidecars_note(nl_map *sidecars, const nl_metadata *table, nilas_error *err)
{
    const char *id = nl_metadata_property(table, NL_SIDECAR_PROPERTY, "");
    if (strlen(id) != (size_t)ID_DIGITS || id[strspn(id, "0123456789abcdef")]) return NILAS_OK;
    char *key = nl_format("%s%s", id, nl_metadata_property(table, NL_SIDECAR_LOCATION_PROPERTY, ""));
    bool noted = key && nl_map_put(sidecars, nl_view_str(key), NULL);
    free(key);
    NL_TRY_ALLOC(noted);
    return NILAS_OK;
}

static bool is_first_of_its_id(const nl_map *sidecars, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (memcmp(sidecars->entries[i].key.data, sidecars->entries[index].key.data, (size_t)ID_DIGITS) == 0)
            return false;
    return true;
}

/* NULL unless it is that sidecar. Its size is cut to its end, past which a writer may take bytes back. */
static nl_file *open_sidecar(nl_ctx *ctx, const char *location, const char *id, sidecar_start *out)
{
    char found[ID_DIGITS + 1];
    nl_file *file = NULL;
    *out = (sidecar_start){0};
    if (nl_file_open(ctx, location, &file, NULL) != NILAS_OK) return NULL;
    bool read = nl_file_read(file, 0, out, (size_t)NL_MIN(file->size, sizeof *out), NULL) == NILAS_OK;
    nl_hex_encode(out->id, sizeof out->id, found);
    if (out->version == 1) out->generation = 0;
    file->size = NL_MIN(file->size, NL_MAX(out->ends[0][0], out->ends[1][0]));
    if (read && memcmp(out->magic, "NILASBLB", sizeof out->magic) == 0 &&
        memcmp(found, id, (size_t)ID_DIGITS) == 0 && file->size >= NL_SIDECAR_GENERATION_AT)
        return file;
    nl_file_close(file);
    return NULL;
}

/* It has the header as it was before the rest was read, since a writer may move the end meanwhile. */
typedef struct steady_file {
    nl_file file;
    nl_file *from;
    const sidecar_start *start;
} steady_file;

static nilas_status read_steady(nl_file *file, uint64_t offset, void *out, size_t len, nilas_error *err)
{
    const steady_file *steady = (const steady_file *)file;
    NL_TRY(nl_file_read(steady->from, offset, out, len, err));
    if (offset == 0) memcpy(out, steady->start, NL_MIN(len, NL_SIDECAR_GENERATION_AT));
    return NILAS_OK;
}

static nilas_status copy_to(nl_ctx *ctx, nl_file *file, const sidecar_start *start, const char *location,
                            nilas_error *err)
{
    nilas_status status = NILAS_OK;
    steady_file steady = {{file->location, file->size, .read = read_steady}, file, start};
    nl_sink *sink = NULL;
    bool unreadable = false;
    char *folder = nl_path_parent(location);
    NL_TRY_ALLOC(folder);
    if (nl_path_local(folder)) NL_CHECK(nl_local_make_folders(nl_path_local(folder), true, err));
    NL_CHECK(nl_sink_replace(ctx, location, &sink, err));
    NL_CHECK(nl_backup_copy(ctx, &steady.file, sink, &unreadable, err));
cleanup:
    nl_sink_close(sink);
    free(folder);
    return status;
}

/* The furthest of several copies of one sidecar. Starts as {ctx, id}. */
typedef struct best_copy {
    nl_ctx *ctx;
    const char *id;
    nl_file *file;
    sidecar_start start;
} best_copy;

static void offer(best_copy *best, const char *location)
{
    sidecar_start start;
    nl_file *file = open_sidecar(best->ctx, location, best->id, &start);
    if (file && (!best->file ||
                 (start.generation == best->start.generation ? file->size > best->file->size
                                                             : start.generation > best->start.generation))) {
        nl_file_close(best->file);
        *best = (best_copy){best->ctx, best->id, file, start};
    } else {
        nl_file_close(file);
    }
}

static nilas_status back_up_one(nl_ctx *ctx, const nl_catalog *catalog, const nl_map *sidecars,
                                const char *id, const char *backup, nl_sidecar_copies *out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_arena arena = {0};
    best_copy best = {ctx, id};
    nl_file_info copy = {0};
    const char *named = "";
    const char *home = nl_catalog_is_shared(catalog) ? catalog->storage : catalog->folder;
    const char *restored = nl_arena_printf(&arena, "%s/" FOLDER "/%.*s.blobs", home, ID_DIGITS, id);
    NL_CHECK_ALLOC(restored);
    offer(&best, restored);
    bool has_own = best.file != NULL; /* Then the others are the original warehouse's. */
    for (size_t i = 0; !has_own && i < sidecars->len; i++) {
        const char *key = nl_survey_text(sidecars, i);
        if (memcmp(key, id, (size_t)ID_DIGITS) != 0 || key[ID_DIGITS] != '/') continue;
        named = key + ID_DIGITS;
        offer(&best, named);
    }
    if (!best.file) {
        nl_ctx_message(ctx,
                       "the sidecar of a live archive is not in the backup: %s%s; compressing into it once "
                       "more records where it is",
                       *named ? "it is no longer at " : "its place is not known", named);
        out->missing++;
        goto cleanup;
    }
    const char *to = nl_arena_printf(&arena, "%s/" FOLDER "/%.*s-%" PRIu64 ".blobs", backup, ID_DIGITS, id,
                                     best.start.generation);
    NL_CHECK_ALLOC(to);
    status = nl_file_stat(ctx, to, &copy, err);
    if (status != NILAS_OK && status != NILAS_NOT_FOUND) goto cleanup;
    out->present++;
    if (copy.size >= best.file->size) goto cleanup;
    NL_CHECK(copy_to(ctx, best.file, &best.start, to, err));
    out->copied_files++;
    out->copied_bytes += (int64_t)best.file->size;
cleanup:
    nl_file_close(best.file);
    nl_arena_free(&arena);
    return status;
}

nilas_status nl_sidecars_back_up(nl_ctx *ctx, const nl_catalog *catalog, const nl_map *sidecars,
                                 const char *backup, nl_sidecar_copies *out, nilas_error *err)
{
    for (size_t i = 0; i < sidecars->len; i++)
        if (is_first_of_its_id(sidecars, i))
            NL_TRY(back_up_one(ctx, catalog, sidecars, nl_survey_text(sidecars, i), backup, out, err));
    return NILAS_OK;
}

static nilas_status offer_listed(void *best, const char *location, const nl_file_info *info, nilas_error *err)
{
    (void)info, (void)err;
    if (strncmp(nl_path_name(location), ((best_copy *)best)->id, (size_t)ID_DIGITS) == 0 &&
        nl_ends_with(location, ".blobs"))
        offer(best, location);
    return NILAS_OK;
}

static nilas_status restore_one(nl_ctx *ctx, const char *key, const char *backup, const char *folder,
                                nilas_error *err)
{
    nilas_status status = NILAS_OK;
    best_copy best = {ctx, key};
    const char *was = key[ID_DIGITS] ? key + ID_DIGITS : "of a live archive";
    char *from = nl_path_join(backup, FOLDER);
    char *to = nl_format("%s/" FOLDER "/%.*s.blobs", folder, ID_DIGITS, key);
    NL_CHECK_ALLOC(from && to);
    NL_CHECK(nl_file_list(ctx, from, false, offer_listed, &best, err));
    if (best.file) NL_CHECK(copy_to(ctx, best.file, &best.start, to, err));
    nl_ctx_message(ctx, "the sidecar %s is %s%s", was, best.file ? "restored as " : "not in the backup",
                   best.file ? to : "");
cleanup:
    nl_file_close(best.file);
    free(from);
    free(to);
    return status;
}

nilas_status nl_sidecars_restore(nl_ctx *ctx, const nl_map *sidecars, const char *backup, const char *folder,
                                 nilas_error *err)
{
    for (size_t i = 0; i < sidecars->len; i++)
        if (is_first_of_its_id(sidecars, i))
            NL_TRY(restore_one(ctx, nl_survey_text(sidecars, i), backup, folder, err));
    return NILAS_OK;
}

typedef struct commit_list {
    nl_db_txn txn;
    nl_stops *out;
} commit_list;

static nilas_status add_if_retained(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err)
{
    commit_list *list = arg;
    nl_cursor bytes = nl_cursor_of(key);
    nl_id id = nl_cursor_id(&bytes);
    nl_commit commit;
    bool retained = false;
    (void)value, (void)stop;
    NL_TRY(nl_commit_load(&list->txn, &id, &commit, err));
    NL_TRY(nl_object_exists(&list->txn, NL_DB_NODES, &commit.root, &retained, err));
    if (retained) NL_TRY_ALLOC(NL_VEC_PUSH(list->out, (nl_revision){id, commit.root}));
    return NILAS_OK;
}

nilas_status nl_retained_commits(nl_catalog *catalog, nl_stops *out, nilas_error *err)
{
    commit_list list = {.out = out};
    NL_TRY(nl_db_read(catalog->db, &list.txn, err));
    nilas_status status = nl_db_scan(&list.txn, NL_DB_COMMITS, (nl_view){0}, add_if_retained, &list, err);
    nl_db_end(&list.txn);
    return status;
}
