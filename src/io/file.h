/* Files by location, local or remote: ranged reads, streamed writes, listing and removal.
 * Errors name the location; a missing file is NILAS_NOT_FOUND. */
#ifndef NL_IO_FILE_H
#define NL_IO_FILE_H

#include "base/buf.h"
#include "base/ctx.h"

/* A file open for reading; several threads may read at once. A store embeds this as its first member. */
typedef struct nl_file {
    const char *location;
    uint64_t size;
    bool remote; /* Each read is a round trip, so join nearby ranges. */
    nilas_status (*read)(struct nl_file *file, uint64_t offset, void *out, size_t len, nilas_error *err);
    void (*close)(struct nl_file *file);
} nl_file;

nilas_status nl_file_open(nl_ctx *ctx, const char *location, nl_file **out, nilas_error *err);
/* Over borrowed bytes, which must outlive the file. */
nilas_status nl_file_of_memory(nl_view bytes, const char *name, nl_file **out, nilas_error *err);
/* Exactly `len` bytes. A range past the end is NILAS_CORRUPT, and is refused before any allocation. */
nilas_status nl_file_read(nl_file *file, uint64_t offset, void *out, size_t len, nilas_error *err);
nilas_status nl_file_read_append(nl_file *file, uint64_t offset, uint64_t len, nl_buf *out, nilas_error *err);
void nl_file_close(nl_file *file);
/* Appends a whole file to `out`; one longer than `max_bytes` is refused. */
nilas_status nl_file_load(nl_ctx *ctx, const char *location, uint64_t max_bytes, nl_buf *out,
                          nilas_error *err);

/* The best size for one write to a local file. A tenth of it costs the kernel twice as much a byte. From 1
 * MiB on, it takes huge pages, and base/prefault.c says why those are slow. */
#define NL_WRITE_BYTES ((size_t)500 << 10)

/* Where bytes go, in order and unbuffered: write large pieces. One thread at a time uses a sink. */
typedef struct nl_sink {
    const char *location;
    uint64_t size; /* Bytes written so far. */
    nilas_status (*write)(struct nl_sink *sink, const void *data, size_t len, nilas_error *err);
    nilas_status (*finish)(struct nl_sink *sink, nilas_error *err);
    void (*close)(struct nl_sink *sink);
} nl_sink;

/* A file that takes the place of any old one, whole and durably, when it is finished. For files that a
 * commit will name, use io/writes.h instead. */
nilas_status nl_sink_replace(nl_ctx *ctx, const char *location, nl_sink **out, nilas_error *err);
/* Onto a borrowed descriptor, such as standard output. */
nilas_status nl_sink_of_fd(int fd, const char *name, nl_sink **out, nilas_error *err);
/* Appends to a borrowed buffer. */
nilas_status nl_sink_of_buf(nl_buf *buf, nl_sink **out, nilas_error *err);
nilas_status nl_sink_write(nl_sink *sink, const void *data, size_t len, nilas_error *err);
nilas_status nl_sink_finish(nl_sink *sink, nilas_error *err);
/* A file that was not finished is removed. */
void nl_sink_close(nl_sink *sink);
/* Writes `bytes`, finishes, and closes whatever happens. */
nilas_status nl_sink_put_take(nl_sink *sink, nl_view bytes, nilas_error *err);
/* A whole small file that readers see old or new, never in part. Unless `durable`, nothing is synced. */
nilas_status nl_file_replace(nl_ctx *ctx, const char *location, nl_view bytes, bool durable,
                             nilas_error *err);

typedef struct nl_file_info {
    uint64_t size;
    int64_t modified_ms;
    bool is_folder;
} nl_file_info;

typedef nilas_status (*nl_list_fn)(void *arg, const char *location, const nl_file_info *info,
                                   nilas_error *err);

nilas_status nl_file_stat(nl_ctx *ctx, const char *location, nl_file_info *out, nilas_error *err);
/* Visits, in no order, the files and folders in `folder`; if `recursive`, the files at every depth and no
 * folders. Links to folders are not followed. A missing folder is empty. */
nilas_status nl_file_list(nl_ctx *ctx, const char *folder, bool recursive, nl_list_fn visit, void *arg,
                          nilas_error *err);
/* A file that is already gone is no failure. */
nilas_status nl_file_remove(nl_ctx *ctx, const char *location, nilas_error *err);

#endif
