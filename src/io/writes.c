#include "io/writes.h"

#include <pthread.h>

#include "base/map.h"
#include "base/pool.h"
#include "io/local.h"
#include "io/path.h"
#include "io/store.h"

/* Syncs wait for the disk, not for a core, and those that arrive together share a journal commit. */
#define SYNC_THREADS 8

typedef struct new_file {
    char *location;
    bool synced;
} new_file;

struct nl_writes {
    nl_ctx *ctx;
    pthread_mutex_t lock;
    NL_VEC(new_file) files;
    bool keep;
};

nl_writes *nl_writes_new(nl_ctx *ctx)
{
    nl_writes *writes = calloc(1, sizeof *writes);
    if (!writes) return NULL;
    writes->ctx = ctx;
    pthread_mutex_init(&writes->lock, NULL);
    return writes;
}

nilas_status nl_writes_create(nl_writes *writes, const char *location, nl_sink **out, nilas_error *err)
{
    const nl_store *store = NULL;
    nl_sink *sink = NULL;
    NL_TRY(nl_store_within(writes->ctx, location, &store, err));
    NL_TRY(store->create(writes->ctx, location, NL_CREATE_NEW, &sink, err));
    new_file file = {strdup(location), false};
    pthread_mutex_lock(&writes->lock);
    bool listed = file.location && NL_VEC_PUSH(&writes->files, file);
    pthread_mutex_unlock(&writes->lock);
    if (!listed) {
        free(file.location);
        nl_sink_close(sink);
        return nl_no_memory(err);
    }
    *out = sink;
    return NILAS_OK;
}

nilas_status nl_writes_put(nl_writes *writes, const char *location, nl_view bytes, nilas_error *err)
{
    nl_sink *sink = NULL;
    NL_TRY(nl_writes_create(writes, location, &sink, err));
    return nl_sink_put_take(sink, bytes, err);
}

static void close_sink(void *sink)
{
    nl_sink_close(sink);
}

void nl_puts_free(nl_puts *puts)
{
    nl_pipeline_free(puts->uploads, close_sink);
    puts->uploads = NULL;
    puts->bytes = 0;
}

static nilas_status finish_sink(void *sink, nilas_error *err)
{
    return nl_sink_finish(sink, err);
}

static nilas_status collect_upload(nl_puts *puts, nilas_error *err)
{
    void *sink = NULL;
    nilas_status status = nl_pipeline_pop(puts->uploads, &sink, err);
    puts->bytes -= (size_t)((nl_sink *)sink)->size;
    nl_sink_close(sink);
    return status;
}

nilas_status nl_writes_put_waiting(nl_puts *puts, nilas_error *err)
{
    while (puts && puts->uploads && nl_pipeline_len(puts->uploads)) NL_TRY(collect_upload(puts, err));
    return NILAS_OK;
}

static nilas_status start_upload(nl_puts *puts, nl_sink *sink, size_t max_bytes, nilas_error *err)
{
    if (!puts->uploads) {
        puts->waiting.threads = NL_REMOTE_REQUESTS;
        NL_TRY_ALLOC(puts->uploads = nl_pipeline_new(&puts->waiting));
    }
    while (nl_pipeline_len(puts->uploads) >= NL_REMOTE_REQUESTS ||
           (nl_pipeline_len(puts->uploads) && puts->bytes + sink->size > max_bytes))
        NL_TRY(collect_upload(puts, err));
    NL_TRY(nl_pipeline_push(puts->uploads, finish_sink, sink, err));
    puts->bytes += (size_t)sink->size;
    return NILAS_OK;
}

nilas_status nl_writes_finish_soon_take(nl_writes *writes, nl_puts *puts, nl_sink *sink, nilas_error *err)
{
    if (!puts || nl_path_local(sink->location)) return nl_sink_put_take(sink, (nl_view){0}, err);
    pthread_mutex_lock(&puts->lock);
    nilas_status status = start_upload(puts, sink, writes->ctx->memory_bytes / 4, err);
    pthread_mutex_unlock(&puts->lock);
    if (status != NILAS_OK) nl_sink_close(sink);
    return status;
}

nilas_status nl_writes_put_soon_take(nl_writes *writes, nl_puts *puts, const char *location, nl_buf *bytes,
                                     nilas_error *err)
{
    nl_sink *sink = NULL;
    nilas_status status = nl_writes_create(writes, location, &sink, err);
    if (status == NILAS_OK) status = nl_sink_write(sink, bytes->data, bytes->len, err);
    nl_buf_free(bytes);
    if (status == NILAS_OK) return nl_writes_finish_soon_take(writes, puts, sink, err);
    nl_sink_close(sink);
    return status;
}

/* The local files that are not yet synced, then their folders. An object store's files need no sync. */
static bool list_unsynced(const nl_writes *writes, nl_map *paths)
{
    for (size_t i = 0; i < writes->files.len; i++) {
        const char *path = nl_path_local(writes->files.items[i].location);
        if (path && !writes->files.items[i].synced && !nl_map_put(paths, nl_view_str(path), NULL))
            return false;
    }
    for (size_t i = 0, count = paths->len; i < count; i++) {
        char *folder = nl_path_parent((const char *)paths->entries[i].key.data);
        bool listed = folder && nl_map_put(paths, nl_view_str(folder), NULL);
        free(folder);
        if (!listed) return false;
    }
    return true;
}

static nilas_status sync_one(void *paths, size_t index, nilas_error *err)
{
    return nl_local_sync((const char *)((const nl_map *)paths)->entries[index].key.data, err);
}

nilas_status nl_writes_sync(nl_writes *writes, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_map paths = {0};
    /* Those who sync at once keep the disk busy between them, and a helper would only cost its waking. */
    static atomic_int syncing;
    int threads = SYNC_THREADS / ++syncing;
    nl_ctx waiting = {.threads = NL_MAX(threads, 1)};
    pthread_mutex_lock(&writes->lock);
    NL_CHECK_ALLOC(list_unsynced(writes, &paths));
    NL_CHECK(nl_parallel_for(&waiting, paths.len, sync_one, &paths, err));
    for (size_t i = 0; i < writes->files.len; i++) writes->files.items[i].synced = true;
cleanup:
    pthread_mutex_unlock(&writes->lock);
    syncing--;
    nl_map_free(&paths);
    return status;
}

size_t nl_writes_count(nl_writes *writes)
{
    pthread_mutex_lock(&writes->lock);
    size_t count = writes->files.len;
    pthread_mutex_unlock(&writes->lock);
    return count;
}

/* A file that cannot be removed now is named by nothing, so garbage collection takes it later. */
static void drop_since(nl_writes *writes, size_t mark, bool remove)
{
    pthread_mutex_lock(&writes->lock);
    while (writes->files.len > mark) {
        char *location = writes->files.items[--writes->files.len].location;
        if (remove) nl_file_remove(writes->ctx, location, NULL);
        free(location);
    }
    pthread_mutex_unlock(&writes->lock);
}

void nl_writes_undo(nl_writes *writes, size_t mark)
{
    drop_since(writes, mark, true);
}

void nl_writes_keep(nl_writes *writes, bool keep)
{
    writes->keep = keep;
}

bool nl_writes_absorb(nl_writes *into, nl_writes *from)
{
    pthread_mutex_lock(&into->lock);
    bool room = NL_VEC_RESERVE(&into->files, from->files.len);
    for (size_t i = 0; room && i < from->files.len; i++)
        into->files.items[into->files.len++] = from->files.items[i];
    pthread_mutex_unlock(&into->lock);
    if (room) from->files.len = 0;
    return room;
}

void nl_writes_free(nl_writes *writes)
{
    if (!writes) return;
    drop_since(writes, 0, !writes->keep);
    free(writes->files.items);
    pthread_mutex_destroy(&writes->lock);
    free(writes);
}
