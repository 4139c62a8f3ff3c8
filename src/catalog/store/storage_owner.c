/* The record names the catalog by the inode of its folder, which a rename keeps and a copy does not; and by
 * the epoch of its journal, since inodes repeat between machines. A shared store's identity takes the inode's
 * place. */
#include "catalog/store/storage_owner.h"

#include <sys/stat.h>

#include "base/str.h"
#include "catalog/postgres/store.h"
#include "catalog/store/position.h"
#include "io/path.h"

#define MAX_OWNER_BYTES 65536

nilas_status nl_marker_load(nl_ctx *ctx, const char *location, json_t **out, nilas_error *err)
{
    nl_buf text = {0};
    *out = NULL;
    nilas_status status = nl_file_load(ctx, location, MAX_OWNER_BYTES, &text, err);
    if (status == NILAS_OK)
        status = nl_json_parse(nl_buf_view(&text), location, out, err);
    else if (status == NILAS_NOT_FOUND)
        status = NILAS_OK;
    long long format = nl_json_int(*out, "format-version", 0);
    if (format > NL_CATALOG_FORMAT)
        status =
            nl_fail(err, NILAS_UNSUPPORTED, "%s has format version %lld; upgrade nilas", location, format);
    nl_buf_free(&text);
    return status;
}

nilas_status nl_owner_load(nl_ctx *ctx, const char *storage, json_t **out, nilas_error *err)
{
    char *location = nl_path_join(storage, NL_OWNER_FILE);
    NL_TRY_ALLOC(location);
    nilas_status status = nl_marker_load(ctx, location, out, err);
    free(location);
    return status;
}

static nilas_status refuse_file(void *folder, const char *location, const nl_file_info *info,
                                nilas_error *err)
{
    (void)info;
    return nl_fail(err, NILAS_EXISTS, "%s already holds files, such as %s; choose another place",
                   (const char *)folder, nl_path_name(location));
}

nilas_status nl_owner_check_free(nl_ctx *ctx, const char *storage, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    json_t *owner = NULL;
    char *tables = nl_path_join(storage, NL_TABLES_FOLDER);
    NL_CHECK_ALLOC(tables);
    NL_CHECK(nl_owner_load(ctx, storage, &owner, err));
    if (owner)
        NL_CHECK(nl_fail(err, NILAS_EXISTS, "%s belongs to the warehouse in %s; choose another prefix",
                         storage, nl_json_str(owner, "folder", "another folder")));
    status = nl_file_list(ctx, tables, true, refuse_file, tables, err);
cleanup:
    json_decref(owner);
    free(tables);
    return status;
}

static nilas_status inode_of(const nl_db *db, const char *folder, json_int_t *out, nilas_error *err)
{
    struct stat info;
    if (nl_db_shared(db)) {
        *out = nl_pg_identity(nl_db_shared(db));
        return NILAS_OK;
    }
    if (stat(folder, &info) != 0) return nl_fail_errno(err, "%s", folder);
    *out = (json_int_t)info.st_ino;
    return NILAS_OK;
}

nilas_status nl_owner_record(nl_ctx *ctx, const char *storage, const char *uuid, const char *folder,
                             const nl_db *db, const char *state_folder, uint64_t epoch, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    json_int_t inode = 0;
    nl_buf text = {0};
    NL_TRY(inode_of(db, state_folder, &inode, err));
    char *location = nl_path_join(storage, NL_OWNER_FILE);
    json_t *owner = json_pack("{si ss so sI sI}", "format-version", NL_CATALOG_FORMAT, "uuid", uuid, "folder",
                              nl_json_text(folder), "inode", inode, "epoch", (json_int_t)epoch);
    NL_CHECK_ALLOC(location && owner);
    nl_buf_put_json(&text, owner);
    NL_CHECK_ALLOC(!text.failed);
    status = nl_file_replace(ctx, location, nl_buf_view(&text), true, err);
cleanup:
    nl_buf_free(&text);
    json_decref(owner);
    free(location);
    return status;
}

nilas_status nl_owner_forget(nl_ctx *ctx, const char *storage, nilas_error *err)
{
    char *location = nl_path_join(storage, NL_OWNER_FILE);
    NL_TRY_ALLOC(location);
    nilas_status status = nl_file_remove(ctx, location, err);
    free(location);
    return status;
}

static nilas_status epoch_of(nl_catalog *catalog, json_int_t *out, nilas_error *err)
{
    nl_db_txn txn;
    nl_position position = {0};
    NL_TRY(nl_db_read(catalog->db, &txn, err));
    nilas_status status = nl_position_load(&txn, &position, err);
    nl_db_end(&txn);
    *out = (json_int_t)position.epoch;
    return status;
}

nilas_status nl_owner_check(nl_ctx *ctx, nl_catalog *catalog, bool afresh, nilas_error *err)
{
    if (catalog->state->owner_checked && !afresh) return NILAS_OK;
    nilas_status status = NILAS_OK;
    json_t *owner = NULL;
    json_int_t inode = 0;
    json_int_t epoch = 0;
    char *state_folder = nl_path_join(catalog->folder, NL_STATE_FOLDER);
    NL_CHECK_ALLOC(state_folder);
    nl_ctx unconfined = {.threads = 1, .storage_settings = ctx->storage_settings};
    NL_CHECK(nl_owner_load(ctx->may_read ? &unconfined : ctx, catalog->storage, &owner, err));
    if (catalog->remote) NL_CHECK(inode_of(catalog->db, state_folder, &inode, err));
    if (owner) NL_CHECK(epoch_of(catalog, &epoch, err));
    /* A warehouse's own folder has a record only if it was recovered into another. */
    catalog->state->owner_checked = !catalog->remote
                                        ? nl_json_int(owner, "epoch", epoch) <= epoch
                                        : nl_str_equal(nl_json_str(owner, "uuid", NULL), catalog->uuid) &&
                                              nl_json_int(owner, "inode", 0) == inode &&
                                              nl_json_int(owner, "epoch", epoch) == epoch;
    /* A take-over would give up all that its successor has committed. */
    if (!catalog->state->owner_checked && nl_json_int(owner, "epoch", 0) > epoch &&
        nl_str_equal(nl_json_str(owner, "uuid", NULL), catalog->uuid))
        status = nl_fail(
            err, NILAS_INVALID,
            "the warehouse in %s has recovered or taken over %s, and this catalog may only read it; use that "
            "one, or move the work back here with " NL_RECOVER_COMMAND,
            nl_json_str(owner, "folder", "another folder"), catalog->storage, catalog->folder,
            catalog->storage);
    else if (!catalog->state->owner_checked)
        status =
            nl_fail(err, NILAS_INVALID,
                    "%s belongs to the warehouse made in %s, and this copy may only read it; if this copy "
                    "has replaced that one, run " NL_RECOVER_COMMAND ", which gets the commits made since "
                    "it was copied, or " NL_TAKE_OVER_COMMAND ", which gives them up",
                    catalog->storage, nl_json_str(owner, "folder", "another folder"), catalog->folder,
                    catalog->storage, catalog->folder);
cleanup:
    json_decref(owner);
    free(state_folder);
    return status;
}
