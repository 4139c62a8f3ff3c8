/* System calls on local files, with short transfers and EINTR handled and errors that name the file. */
#ifndef NL_IO_LOCAL_H
#define NL_IO_LOCAL_H

#include "base/error.h"

/* Exactly `len` bytes; NILAS_CORRUPT when the file ends first. */
nilas_status nl_fd_read_at(int fd, const char *name, uint64_t offset, void *out, size_t len,
                           nilas_error *err);
/* Up to `len` bytes from the current position, of a pipe too; fewer only at the end. */
nilas_status nl_fd_read(int fd, const char *name, void *out, size_t len, size_t *out_len, nilas_error *err);
nilas_status nl_fd_write(int fd, const char *name, const void *data, size_t len, nilas_error *err);
nilas_status nl_fd_write_at(int fd, const char *name, uint64_t offset, const void *data, size_t len,
                            nilas_error *err);
nilas_status nl_fd_sync(int fd, const char *name, nilas_error *err);
/* Syncs a file, or a folder's entries. */
nilas_status nl_local_sync(const char *path, nilas_error *err);
/* Syncs the entry that names `path`. */
nilas_status nl_local_sync_parent(const char *path, nilas_error *err);
/* Makes `path` and its missing parents; if `durable`, syncs the entry of each one made. */
nilas_status nl_local_make_folders(const char *path, bool durable, nilas_error *err);
/* A descriptor of a file with no name in TMPDIR, for data that does not fit in memory. */
nilas_status nl_local_scratch(int *out_fd, nilas_error *err);

#endif
