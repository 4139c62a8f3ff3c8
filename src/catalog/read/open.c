/* Finding, opening and closing a warehouse. */
#include <sys/stat.h>

#include "base/str.h"
#include "catalog/postgres/store.h"
#include "catalog/read/metadata_cache.h"
#include "catalog/read/name_index.h"
#include "catalog/served/served.h"
#include "io/link.h"
#include "io/path.h"

nilas_status nl_settings_load(nl_db_txn *txn, json_t **out, nilas_error *err)
{
    nl_view text;
    json_t *settings = NULL;
    NL_TRY(nl_db_get(txn, NL_DB_SETTINGS, nl_view_str(NL_SETTINGS_KEY), &text, err));
    if (!text.data) return nl_db_damaged(txn, err, "it has no settings");
    NL_TRY(nl_json_parse(text, nl_db_path(txn->db), &settings, err));
    long long format = nl_json_int(settings, "format-version", 0);
    if (format >= NL_FORMAT_1 && format <= NL_LATEST_FORMAT && nl_json_str(settings, "uuid", NULL) &&
        json_is_array(json_object_get(settings, "roots"))) {
        *out = settings;
        return NILAS_OK;
    }
    json_decref(settings);
    if (format <= NL_LATEST_FORMAT) return nl_db_damaged(txn, err, "its settings are malformed");
    return nl_fail(
        err, NILAS_UNSUPPORTED,
        "%s has warehouse format version %lld, and this nilas reads up to version %d; upgrade nilas",
        nl_db_path(txn->db), format, NL_LATEST_FORMAT);
}

nilas_status nl_settings_store(nl_db_txn *txn, const json_t *settings, nilas_error *err)
{
    nl_buf text = {0};
    nl_buf_put_json(&text, settings);
    nilas_status status =
        text.failed ? nl_no_memory(err)
                    : nl_db_put(txn, NL_DB_SETTINGS, nl_view_str(NL_SETTINGS_KEY), nl_buf_view(&text), err);
    nl_buf_free(&text);
    return status;
}

nilas_status nl_settings_need_format(nl_db_txn *txn, int format, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    json_t *settings = NULL;
    NL_TRY(nl_settings_load(txn, &settings, err));
    if (nl_json_int(settings, "format-version", 0) >= format) goto cleanup;
    NL_CHECK_ALLOC(json_object_set_new(settings, "format-version", json_integer(format)) == 0);
    status = nl_settings_store(txn, settings, err);
cleanup:
    json_decref(settings);
    return status;
}

nilas_status nl_settings_add_root(nl_db_txn *txn, const char *root, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    json_t *settings = NULL;
    NL_TRY(nl_settings_load(txn, &settings, err));
    json_t *roots = json_object_get(settings, "roots");
    for (size_t i = 0; i < json_array_size(roots); i++)
        if (nl_str_equal(json_string_value(json_array_get(roots, i)), root)) goto cleanup;
    if (!nl_utf8_valid(nl_view_str(root)))
        NL_CHECK(nl_fail(err, NILAS_INVALID, "%s: Iceberg needs a warehouse's path to be UTF-8", root));
    NL_CHECK_ALLOC(json_array_append_new(roots, json_string(root)) == 0);
    status = nl_settings_store(txn, settings, err);
cleanup:
    json_decref(settings);
    return status;
}

int nl_location_shown(const char *location)
{
    const char *scheme_end = strstr(location, "://");
    return (int)(scheme_end && strpbrk(scheme_end, "@?") ? (size_t)(scheme_end + 3 - location)
                                                         : strlen(location));
}

nilas_status nl_location_keep(const char *location, nl_arena *arena, const char **out, nilas_error *err)
{
    char *absolute = NULL;
    if (!*location) return nl_fail(err, NILAS_INVALID, "a location cannot be empty");
    if (nl_is_postgres_url(location))
        return nl_fail(err, NILAS_INVALID, "PostgreSQL can hold a catalog, but neither tables nor a backup");
    const char *local = nl_path_local(location);
    NL_TRY(nl_path_absolute(local ? local : location, &absolute, err));
    size_t len = strlen(absolute);
    while (len && absolute[len - 1] == '/') len--;
    *out = nl_arena_copy(arena, absolute, len);
    free(absolute);
    NL_TRY_ALLOC(*out);
    return len ? NILAS_OK
               : nl_fail(err, NILAS_INVALID, "the root folder cannot hold a warehouse or a backup");
}

nilas_status nl_catalog_place(nl_catalog *catalog, const json_t *settings, const char *storage,
                              nilas_error *err)
{
    nl_arena *arena = &catalog->arena;
    const json_t *roots = json_object_get(settings, "roots");
    const char **former = NL_ARENA_NEW(arena, const char *, json_array_size(roots));
    catalog->uuid = nl_arena_str(arena, nl_json_str(settings, "uuid", ""));
    catalog->storage = nl_arena_str(arena, storage);
    catalog->tables = nl_arena_printf(arena, "%s/" NL_TABLES_FOLDER, storage);
    NL_TRY_ALLOC(!arena->failed);
    catalog->roots = (nl_roots){.current = catalog->storage, .former = former};
    for (size_t i = 0; i < json_array_size(roots); i++) {
        const char *root = json_string_value(json_array_get(roots, i));
        if (nl_str_equal(root, catalog->storage))
            catalog->root_recorded = true;
        else if (root)
            former[catalog->roots.former_count++] = nl_arena_str(arena, root);
    }
    NL_TRY_ALLOC(!arena->failed);
    return NILAS_OK;
}

static bool holds(const char *folder, const char *name)
{
    struct stat file;
    char *path = nl_path_join(folder, name);
    bool found = path && stat(path, &file) == 0;
    free(path);
    return found;
}

/* Whether a folder with no catalog has been a warehouse. */
static bool has_remains(const char *folder)
{
    return holds(folder, NL_STATE_FOLDER) || holds(folder, NL_JOURNAL_FOLDER);
}

static nilas_status read_settings(nl_catalog *catalog, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_db_txn txn = {0};
    json_t *settings = NULL;
    NL_CHECK(nl_db_reread(catalog->db, &txn, err));
    NL_CHECK(nl_settings_load(&txn, &settings, err));
    catalog->remote = nl_json_str(settings, "storage", NULL) != NULL;
    NL_CHECK(nl_catalog_place(catalog, settings, nl_json_str(settings, "storage", catalog->folder), err));
cleanup:
    nl_db_end(&txn);
    json_decref(settings);
    return status;
}

static nilas_status open_shared(nl_catalog *catalog, const char *url, nilas_error *err)
{
    nilas_status status = nl_db_open(url, false, &catalog->db, err);
    if (status == NILAS_NOT_FOUND)
        nl_error_append(err, ", so it is not a warehouse; make one with " NL_COMMAND(
                                 "init URL --storage STORAGE", "nilas.init(URL, storage=STORAGE)"));
    NL_TRY(status);
    catalog->folder = nl_db_path(catalog->db);
    return read_settings(catalog, err);
}

static nilas_status open_in(nl_catalog *catalog, const char *folder, nilas_error *err)
{
    catalog->folder = nl_arena_str(&catalog->arena, folder);
    catalog->locks_path = nl_arena_printf(&catalog->arena, "%s/" NL_STATE_FOLDER "/" NL_LOCKS_FILE, folder);
    const char *path = nl_arena_printf(&catalog->arena, "%s/" NL_STATE_FOLDER "/" NL_DB_FILE, folder);
    NL_TRY_ALLOC(!catalog->arena.failed);
    nilas_status status = nl_db_open(path, false, &catalog->db, err);
    if (status == NILAS_NOT_FOUND && has_remains(folder))
        return nl_fail(err, NILAS_NOT_FOUND,
                       "%s is not a warehouse, since its catalog is missing; " NL_RECOVERY_ADVICE, folder);
    if (status == NILAS_NOT_FOUND)
        return nl_fail(err, NILAS_NOT_FOUND,
                       "%s is not a warehouse; make one with " NL_INIT_COMMAND NL_COMMAND_PART("`", "\")`"),
                       folder, folder);
    NL_TRY(status);
    return read_settings(catalog, err);
}

nilas_status nl_catalog_open(const char *folder, nl_catalog **out, nilas_error *err)
{
    char *absolute = NULL;
    if (!folder) folder = getenv("NILAS_WAREHOUSE");
    if (folder) NL_TRY(nl_postgres_refuse_lookalike(folder, err));
    if (!folder || !*folder)
        NL_TRY(nl_catalog_find(".", &absolute, err));
    else if (nl_path_local(folder))
        NL_TRY(nl_path_absolute(nl_path_local(folder), &absolute, err));
    else if (!nl_is_server_url(folder) && !nl_is_postgres_url(folder))
        return nl_fail(
            err, NILAS_INVALID,
            "%.*s: a warehouse is a local folder, a server's URL or a postgresql:// URL; " NL_COMMAND(
                "init DIR --storage URL", "nilas.init(DIR, storage=URL)") " keeps its tables elsewhere",
            nl_location_shown(folder), folder);
    nilas_status status = NILAS_OK;
    nl_catalog *catalog = calloc(1, sizeof *catalog);
    if (catalog && !(catalog->state = NL_ARENA_NEW(&catalog->arena, nl_catalog_state, 1))) {
        free(catalog);
        catalog = NULL;
    }
    NL_CHECK_ALLOC(catalog);
    pthread_mutex_init(&catalog->state->lock, NULL);
    catalog->state->made_at_fork = nl_db_fork_count();
    if (absolute)
        NL_CHECK(open_in(catalog, absolute, err));
    else
        NL_CHECK((nl_is_postgres_url(folder) ? open_shared : nl_served_open)(catalog, folder, err));
    *out = catalog;
    catalog = NULL;
cleanup:
    nl_catalog_close(catalog);
    free(absolute);
    return status;
}

nilas_status nl_catalog_find(const char *start, char **out_folder, nilas_error *err)
{
    char *folder = NULL;
    NL_TRY(nl_path_absolute(start, &folder, err));
    /* A warehouse that has lost its catalog must not pass for a plain folder inside another. */
    while (!holds(folder, NL_STATE_FOLDER "/" NL_DB_FILE) && !holds(folder, NL_JOURNAL_FOLDER)) {
        char *slash = strrchr(folder, '/');
        if (!slash || slash == folder) {
            free(folder);
            return nl_fail(
                err, NILAS_NOT_FOUND,
                "no warehouse in this folder or above it; name one with " NL_OPTION(
                    "warehouse") " or NILAS_WAREHOUSE, or make one with " NL_COMMAND("init DIR",
                                                                                     "nilas.init()"));
        }
        *slash = 0;
    }
    *out_folder = folder;
    return NILAS_OK;
}

/* A fork may have caught another thread half way through a change, so the child forgets all of it. */
static void start_afresh(nl_catalog *catalog)
{
    static pthread_mutex_t afresh_lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&afresh_lock);
    if (catalog->state->made_at_fork != nl_db_fork_count()) {
        pthread_mutex_init(&catalog->state->lock, NULL);
        catalog->state->metadata_cache = NULL;
        catalog->state->name_index = NULL;
        catalog->state->waiting = NULL;
        catalog->state->publishing = false;
        catalog->state->made_at_fork = nl_db_fork_count();
    }
    pthread_mutex_unlock(&afresh_lock);
}

void nl_catalog_lock(nl_catalog *catalog)
{
    if (catalog->state->made_at_fork != nl_db_fork_count()) start_afresh(catalog);
    pthread_mutex_lock(&catalog->state->lock);
}

void nl_catalog_unlock(nl_catalog *catalog)
{
    pthread_mutex_unlock(&catalog->state->lock);
}

void nl_catalog_close(nl_catalog *catalog)
{
    if (!catalog) return;
    nl_catalog_lock(catalog);
    nl_metadata_cache_free(catalog->state->metadata_cache);
    nl_name_index_free(catalog->state->name_index);
    nl_catalog_unlock(catalog);
    pthread_mutex_destroy(&catalog->state->lock);
    nl_db_close(catalog->db);
    nl_arena_free(&catalog->arena);
    free(catalog);
}

const char *nl_catalog_run_prefix(const nl_catalog *catalog)
{
    return catalog->run_prefix ? catalog->run_prefix : NL_RUN_PREFIX;
}

const nl_link *nl_catalog_link(const nl_catalog *catalog)
{
    return catalog->link;
}

nilas_status nl_catalog_need_local(const nl_catalog *catalog, const char *work, nilas_error *err)
{
    if (!catalog->link) return NILAS_OK;
    return nl_fail(err, NILAS_UNSUPPORTED,
                   "%s needs the warehouse's folder, and %s is a server; run it on the server's machine",
                   work, catalog->folder);
}

json_t *nl_catalog_describe(const nl_catalog *catalog)
{
    json_t *json =
        json_pack("{ss so s[]}", "uuid", catalog->uuid, "storage", nl_json_text(catalog->storage), "roots");
    for (size_t i = 0; i < catalog->roots.former_count; i++) {
        if (json_array_append_new(json_object_get(json, "roots"), nl_json_text(catalog->roots.former[i])) ==
            0)
            continue;
        json_decref(json);
        return NULL;
    }
    return json;
}

const char *nl_catalog_folder(const nl_catalog *catalog)
{
    return catalog->folder;
}

const char *nl_catalog_address(const nl_catalog *catalog)
{
    return nl_db_shared(catalog->db) ? nl_pg_url(nl_db_shared(catalog->db)) : catalog->folder;
}

int64_t nl_catalog_now_ms(const nl_catalog *catalog)
{
    return nl_db_now_ms(catalog->db);
}

bool nl_catalog_is_shared(const nl_catalog *catalog)
{
    return nl_db_shared(catalog->db) != NULL;
}

void nl_catalog_expect_many(nl_catalog *catalog)
{
    if (nl_db_shared(catalog->db)) nl_pg_leases(nl_db_shared(catalog->db))->linger = true;
}

nilas_status nl_catalog_claim(nl_catalog *catalog, const char *name, bool *out_first, nilas_error *err)
{
    *out_first = true;
    return nl_db_shared(catalog->db)
               ? nl_pg_claim(nl_db_shared(catalog->db), nl_view_str(name), out_first, err)
               : NILAS_OK;
}

const char *nl_catalog_storage(const nl_catalog *catalog)
{
    return catalog->storage;
}

const char *nl_catalog_uuid(const nl_catalog *catalog)
{
    return catalog->uuid;
}

const char *nl_catalog_tables(const nl_catalog *catalog)
{
    return catalog->tables;
}

bool nl_catalog_owns(const nl_catalog *catalog, const char *location)
{
    const char *below = nl_path_below(catalog->tables, location);
    return below && nl_path_is_plain(below);
}
