#include "server/team/reach.h"

#include <pthread.h>

#include "base/str.h"
#include "iceberg/scan/reachable_files.h"
#include "io/path.h"

#define MAX_REMEMBERED ((size_t)1 << 20)
#define MAX_UNSEARCHED 64

struct nl_reach {
    pthread_mutex_t lock;
    nl_map folders;
    nl_map files;
    /* The latest versions that were shown, the newest last. Their files are listed only when one is missed.
     */
    char *unsearched[MAX_UNSEARCHED];
    size_t unsearched_count;
};

nl_reach *nl_reach_new(void)
{
    nl_reach *reach = calloc(1, sizeof *reach);
    if (reach) pthread_mutex_init(&reach->lock, NULL);
    return reach;
}

void nl_reach_free(nl_reach *reach)
{
    if (!reach) return;
    for (size_t i = 0; i < reach->unsearched_count; i++) free(reach->unsearched[i]);
    nl_map_free(&reach->folders);
    nl_map_free(&reach->files);
    pthread_mutex_destroy(&reach->lock);
    free(reach);
}

static bool has_known_name(const char *location)
{
    const char *name = nl_path_name(location);
    return strcmp(name, "version-hint.text") == 0 || (name[0] == 'v' && nl_ends_with(name, ".metadata.json"));
}

static bool has(const nl_reach *reach, const char *location)
{
    if (nl_map_find(&reach->files, nl_view_str(location))) return true;
    for (const char *slash = location; (slash = strchr(slash + 1, '/'));)
        if (nl_map_find(&reach->folders, nl_view_of(location, (size_t)(slash - location))))
            return nl_path_is_plain(slash + 1) && !has_known_name(location);
    return false;
}

static bool add_entry(nl_reach *reach, const nl_entry *entry)
{
    if (reach->folders.len > MAX_REMEMBERED) nl_map_free(&reach->folders);
    if (!nl_map_put(&reach->folders, nl_view_str(entry->folder), NULL)) return false;
    for (size_t i = 0; i < reach->unsearched_count; i++)
        if (strcmp(reach->unsearched[i], entry->metadata_location) == 0) return true;
    if (reach->unsearched_count == MAX_UNSEARCHED) {
        free(reach->unsearched[0]);
        memmove((void *)reach->unsearched, (void *)(reach->unsearched + 1),
                --reach->unsearched_count * sizeof(char *));
    }
    char *location = strdup(entry->metadata_location);
    if (location) reach->unsearched[reach->unsearched_count++] = location;
    return location;
}

nilas_status nl_reach_add(nl_reach *reach, const nl_entry *entry, nilas_error *err)
{
    if (!reach || entry->kind != NL_ENTRY_TABLE) return NILAS_OK;
    pthread_mutex_lock(&reach->lock);
    bool added = add_entry(reach, entry);
    pthread_mutex_unlock(&reach->lock);
    NL_TRY_ALLOC(added);
    return NILAS_OK;
}

static nilas_status add_file(void *arg, const char *location, nl_reached_kind kind, int64_t size_bytes,
                             nilas_error *err)
{
    (void)kind, (void)size_bytes;
    nl_reach *reach = arg;
    NL_TRY_ALLOC(has(reach, nl_path_bare(location)) ||
                 nl_map_put(&reach->files, nl_view_str(nl_path_bare(location)), NULL));
    return NILAS_OK;
}

/* What is wrong with a table's files shows when they are read. */
static nilas_status search_newest(nl_reach *reach, nl_ctx *ctx, nl_catalog *view, nilas_error *err)
{
    nl_metadata *table = NULL;
    nl_map seen = {0};
    char *location = reach->unsearched[--reach->unsearched_count];
    if (reach->files.len > MAX_REMEMBERED) nl_map_free(&reach->files);
    nilas_status status = add_file(reach, location, NL_REACHED_METADATA, -1, err);
    if (status == NILAS_OK) status = nl_catalog_load_metadata(ctx, view, location, &table, err);
    if (status == NILAS_OK) status = nl_metadata_reach(ctx, table, &seen, add_file, reach, err);
    nl_map_free(&seen);
    nl_metadata_release(table);
    free(location);
    return status == NILAS_NO_MEMORY ? status : NILAS_OK;
}

static nilas_status search(nl_reach *reach, nl_ctx *ctx, nl_catalog *view, const char *location,
                           nilas_error *err)
{
    nl_arena arena = {0};
    nl_entry entry = {0};
    while (reach->unsearched_count && !has(reach, location)) NL_TRY(search_newest(reach, ctx, view, err));
    if (has(reach, location)) return NILAS_OK;
    /* The table was shown before a reload, or by another server. */
    nilas_status status = nl_catalog_find_folder(view, location, &arena, &entry, err);
    if (status == NILAS_OK && entry.kind == NL_ENTRY_TABLE && !add_entry(reach, &entry))
        status = nl_no_memory(err);
    nl_arena_free(&arena);
    if (status != NILAS_OK || has(reach, location)) return status;
    return nl_fail(err, NILAS_FORBIDDEN, "%.500s is no file of a table that your grants show", location);
}

nilas_status nl_reach_need(nl_reach *reach, nl_ctx *ctx, nl_catalog *view, const char *location,
                           nilas_error *err)
{
    if (!reach) return NILAS_OK;
    if (!*location) return nl_fail(err, NILAS_INVALID, "a file's location is empty");
    pthread_mutex_lock(&reach->lock);
    nilas_status status = search(reach, ctx, view, nl_path_bare(location), err);
    pthread_mutex_unlock(&reach->lock);
    return status;
}
