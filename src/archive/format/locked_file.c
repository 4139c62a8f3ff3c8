/* A new file is PARTIAL, under another name, until its first commit renames it. An existing one is IN PLACE.
 *
 *   Call     PARTIAL                           IN PLACE
 *   put      `size` grows                      the same; the first write cuts off what lay past `kept`
 *   sync     `kept` becomes `size`             the same
 *   commit   header, sync, rename: IN PLACE    sync, then each copy of the end pointer with a sync of its own
 *   close    the file is removed               what was written past `kept` is cut off
 *
 * Invariants:
 * 1. The file is locked from before its first byte is read or written until it is closed.
 * 2. `pending` holds the last bytes that were put, and they all lie past `kept`.
 * 3. Nothing before `kept` is written again, but for the header and format 2's signature.
 * 4. No byte is written past `kept` of a file IN PLACE until its header names an end. */
#include "archive/format/locked_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/format/input.h"
#include "base/assert.h"
#include "base/str.h"
#include "io/local.h"
#include "io/path.h"
#include "io/web.h"

#define BUFFER_BYTES ((size_t)64 << 10)
/* The disk is kept busy in steps of this size, so that the last sync finds little to wait for. */
#define WRITE_BACK_BYTES ((uint64_t)2 << 20)
#define LOCK_POLL_MS 20

static bool is_sidecar(const nl_archive_output *output)
{
    return output->magic && strcmp(output->magic, NL_SIDECAR_MAGIC) == 0;
}

/* Whether the header of a new file can be written only once its size is known. */
static bool names_its_end(const nl_archive_output *output)
{
    return output->magic && (output->version == 1 || is_sidecar(output));
}

static nilas_status output_new(const char *location, const char *magic, nl_archive_output **out,
                               nilas_error *err)
{
    *out = calloc(1, sizeof **out);
    NL_TRY_ALLOC(*out);
    **out = (nl_archive_output){.magic = magic, .fd = -1, .sink_fd = -1};
    if (!nl_archive_output_is_stream(location))
        return nl_path_absolute(nl_path_local(location), &(*out)->path, err);
    NL_TRY_ALLOC((*out)->path = strdup(nl_archive_is_dash(location) ? "standard output" : location));
    return NILAS_OK;
}

bool nl_archive_output_is_stream(const char *location)
{
    return !nl_path_local(location) || nl_archive_is_stream(location);
}

nilas_status nl_archive_output_nowhere(uint64_t offset, nl_archive_output **out, nilas_error *err)
{
    *out = calloc(1, sizeof **out);
    NL_TRY_ALLOC(*out);
    **out = (nl_archive_output){.fd = -1, .sink_fd = -1, .size = offset};
    return NILAS_OK;
}

/* NILAS_CONFLICT when another holds the lock, or renamed the file while we were opening it. */
static nilas_status open_locked(const char *path, int flags, int *out_fd, nilas_error *err)
{
    struct stat opened;
    struct stat named;
    nilas_status status = NILAS_OK;
    int fd = open(path, flags | O_RDWR | O_CLOEXEC, 0666);
    if (fd < 0) return nl_fail_errno(err, "cannot open %s for writing", path);
    bool locked = flock(fd, LOCK_EX | LOCK_NB) == 0;
    if ((!locked && errno != EWOULDBLOCK) || fstat(fd, &opened) != 0)
        status = nl_fail_errno(err, "cannot lock %s", path);
    else if (!locked || stat(path, &named) != 0 || named.st_ino != opened.st_ino)
        status = nl_fail(err, NILAS_CONFLICT, "another process is writing %s; try again when it ends", path);
    if (status == NILAS_OK)
        *out_fd = fd;
    else
        close(fd);
    return status;
}

static nilas_status check_replaceable(const nl_archive_output *output, nilas_error *err)
{
    const char *path = output->path;
    struct stat info;
    char magic[NL_MAGIC_SIZE] = {0};
    if (stat(path, &info) != 0 || (is_sidecar(output) && output->version > 1)) return NILAS_OK;
    if (!S_ISREG(info.st_mode)) return nl_fail(err, NILAS_INVALID, "%s is not a regular file", path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return nl_fail_errno(err, "cannot open %s", path);
    nilas_status status = nl_fd_read_at(fd, path, 0, magic, sizeof magic, NULL);
    close(fd);
    if (status == NILAS_OK && memcmp(magic, NL_SIDECAR_MAGIC, sizeof magic) == 0)
        return nl_fail(err, NILAS_EXISTS,
                       "%s is the sidecar of a live archive, which would be lost; name another output, or "
                       "go on with `compress --meta-format iceberg`",
                       path);
    return NILAS_OK;
}

static nilas_status open_stream(nl_ctx *ctx, nl_archive_output *output, const char *location,
                                nilas_error *err)
{
    if (names_its_end(output)) NL_TRY(nl_local_scratch(&output->fd, err));
    if (!nl_path_local(location)) return nl_sink_replace(ctx, location, &output->sink, err);
    output->sink_fd = nl_archive_is_dash(location)
                          ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(nl_path_local(location), O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (output->sink_fd < 0) return nl_fail_errno(err, "cannot write to %s", output->path);
    if (isatty(output->sink_fd))
        return nl_fail(err, NILAS_INVALID, "%s is a terminal; name a file, or use a pipe", output->path);
    return nl_sink_of_fd(output->sink_fd, output->path, &output->sink, err);
}

static nilas_status open_partial(nl_archive_output *output, nilas_error *err)
{
    NL_TRY(check_replaceable(output, err));
    /* A fixed name, so that the next run takes over what a killed one left. */
    output->partial_path = nl_format("%s.nilas-partial", output->path);
    NL_TRY_ALLOC(output->partial_path);
    NL_TRY(open_locked(output->partial_path, O_CREAT | O_NOFOLLOW, &output->fd, err));
    return check_replaceable(output, err); /* Another run may have made a sidecar meanwhile. */
}

nilas_status nl_archive_output_create(nl_ctx *ctx, const char *location, const char *magic, int version,
                                      nl_archive_output **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_archive_output *output = NULL;
    nl_archive_header header = version > 1 ? nl_archive_header_of(magic, version, 0) : (nl_archive_header){0};
    NL_CHECK(output_new(location, magic, &output, err));
    output->version = version;
    NL_CHECK(nl_archive_output_is_stream(location) ? open_stream(ctx, output, location, err)
                                                   : open_partial(output, err));
    if (magic) NL_CHECK(nl_archive_output_put(output, nl_view_of(&header, sizeof header), err));
    *out = output;
    output = NULL;
cleanup:
    nl_archive_output_close(output);
    return status;
}

nilas_status nl_archive_output_lock(nl_ctx *ctx, const char *location, const char *magic, bool wait,
                                    nl_archive_output **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_archive_output *output = NULL;
    if (nl_archive_output_is_stream(location))
        return nl_fail(err, NILAS_UNSUPPORTED, "%s: only a local file can be changed in place; change a copy",
                       nl_archive_is_dash(location) ? "standard input"
                       : nl_web_has(location)       ? "a web address"
                                                    : location);
    NL_CHECK(output_new(location, magic, &output, err));
    for (bool told = false;; told = true) {
        status = open_locked(output->path, 0, &output->fd, err);
        if (status != NILAS_CONFLICT || !wait) break;
        if (!told) nl_ctx_message(ctx, "waiting for another process that is writing %s", location);
        NL_CHECK(nl_ctx_sleep(ctx, LOCK_POLL_MS, err));
    }
    if (status != NILAS_OK) goto cleanup;
    *out = output;
    output = NULL;
cleanup:
    nl_archive_output_close(output);
    return status;
}

void nl_archive_output_keep(nl_archive_output *output, const nl_archive_start *header, uint64_t len)
{
    NL_ASSERT(!output->pending.len && !output->written);
    output->kept = output->size = output->flushed = len;
    output->version = header->version;
    output->end_unset = header->end == 0;
}

nilas_status nl_archive_output_overwrite(nl_archive_output *output, uint64_t offset, nl_view bytes,
                                         nilas_error *err)
{
    NL_TRY(nl_fd_write_at(output->fd, output->path, offset, bytes.data, bytes.len, err));
    return nl_fd_sync(output->fd, output->path, err);
}

static nilas_status set_end(nl_archive_output *output, uint64_t end, nilas_error *err)
{
    nl_archive_header header = nl_archive_header_of(output->magic, output->version, end);
    size_t first_len = offsetof(nl_archive_header, pointers[1]);
    NL_TRY(nl_archive_output_overwrite(output, 0, nl_view_of(&header, first_len), err));
    return nl_archive_output_overwrite(output, first_len,
                                       nl_view_of(&header.pointers[1], sizeof header.pointers[1]), err);
}

static nilas_status write_at(nl_archive_output *output, uint64_t offset, nl_view bytes, nilas_error *err)
{
    struct stat info;
    NL_ASSERT(offset >= output->kept);
    if (output->fd < 0)
        return output->sink ? nl_sink_write(output->sink, bytes.data, bytes.len, err) : NILAS_OK;
    if (output->end_unset && !output->written) NL_TRY(set_end(output, output->kept, err));
    if (!output->written && (fstat(output->fd, &info) != 0 || (uint64_t)info.st_size > output->kept) &&
        ftruncate(output->fd, (off_t)output->kept) != 0)
        return nl_fail_errno(err, "cannot cut an unfinished write off %s", output->path);
    output->written = true;
    NL_TRY(nl_fd_write_at(output->fd, output->path, offset, bytes.data, bytes.len, err));
#ifdef SYNC_FILE_RANGE_WRITE
    uint64_t end = (offset + bytes.len) / WRITE_BACK_BYTES * WRITE_BACK_BYTES;
    if (end > output->flushed) {
        /* Only a hint: the sync that follows reports any failure. */
        (void)sync_file_range(output->fd, (off_t)output->flushed, (off_t)(end - output->flushed),
                              SYNC_FILE_RANGE_WRITE);
        output->flushed = end;
    }
#endif
    return NILAS_OK;
}

static nilas_status write_pending(nl_archive_output *output, nilas_error *err)
{
    nl_view bytes = nl_buf_view(&output->pending);
    output->pending.len = 0;
    return bytes.len ? write_at(output, output->size - bytes.len, bytes, err) : NILAS_OK;
}

nilas_status nl_archive_output_put(nl_archive_output *output, nl_view bytes, nilas_error *err)
{
    if (output->hash) nl_sha256_add(output->hash, bytes.data, bytes.len);
    if (output->pending.len + bytes.len > BUFFER_BYTES) NL_TRY(write_pending(output, err));
    if (bytes.len > BUFFER_BYTES)
        NL_TRY(write_at(output, output->size, bytes, err));
    else
        nl_buf_put_view(&output->pending, bytes);
    NL_TRY_ALLOC(!output->pending.failed);
    output->size += bytes.len;
    return NILAS_OK;
}

nilas_status nl_archive_output_put_blob(nl_archive_output *output, nl_view stored, nl_blob *blob,
                                        nilas_error *err)
{
    blob->offset = output->size;
    return nl_archive_output_put(output, stored, err);
}

nilas_status nl_archive_output_sync(nl_archive_output *output, nilas_error *err)
{
    NL_TRY(write_pending(output, err));
    NL_TRY(nl_fd_sync(output->fd, output->path, err));
    output->kept = output->size;
    output->written = output->end_unset = false;
    return NILAS_OK;
}

static nilas_status finish_stream(nl_archive_output *output, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_buf bytes = {0};
    NL_TRY_ALLOC(nl_buf_reserve(&bytes, WRITE_BACK_BYTES));
    for (uint64_t done = 0; output->fd >= 0 && done < output->size; done += bytes.len) {
        bytes.len = (size_t)NL_MIN(output->size - done, WRITE_BACK_BYTES);
        NL_CHECK(nl_fd_read_at(output->fd, "a scratch file in TMPDIR", done, bytes.data, bytes.len, err));
        NL_CHECK(nl_sink_write(output->sink, bytes.data, bytes.len, err));
    }
    status = nl_sink_finish(output->sink, err);
cleanup:
    nl_buf_free(&bytes);
    return status;
}

static nilas_status publish(nl_archive_output *output, nilas_error *err)
{
    struct stat old;
    NL_TRY(write_pending(output, err));
    if (names_its_end(output)) {
        nl_archive_header header = nl_archive_header_of(output->magic, output->version, output->size);
        NL_TRY(nl_fd_write_at(output->fd, output->path, 0, &header, sizeof header, err));
    }
    if (output->sink) return finish_stream(output, err);
    if (stat(output->path, &old) == 0 && fchmod(output->fd, old.st_mode & 0777) != 0)
        return nl_fail_errno(err, "cannot keep the permissions of %s", output->path);
    NL_TRY(nl_archive_output_sync(output, err));
    if (rename(output->partial_path, output->path) != 0)
        return nl_fail_errno(err, "cannot create %s", output->path);
    free(output->partial_path);
    output->partial_path = NULL;
    return nl_local_sync_parent(output->path, err);
}

nilas_status nl_archive_output_commit(nl_archive_output *output, nilas_error *err)
{
    if (output->partial_path || output->sink) return publish(output, err);
    NL_TRY(nl_archive_output_sync(output, err));
    return set_end(output, output->size, err);
}

void nl_archive_output_close(nl_archive_output *output)
{
    if (!output) return;
    if (output->fd >= 0) {
        /* None of this can do harm by failing: readers ignore what is left, and the next writer removes it.
         */
        if (output->partial_path)
            (void)unlink(output->partial_path);
        else if (output->written && ftruncate(output->fd, (off_t)output->kept) == 0 && output->end_unset &&
                 nl_fd_sync(output->fd, output->path, NULL) == NILAS_OK)
            (void)set_end(output, 0, NULL);
        close(output->fd);
    }
    nl_sink_close(output->sink);
    if (output->sink_fd >= 0) close(output->sink_fd);
    nl_buf_free(&output->pending);
    free(output->partial_path);
    free(output->path);
    free(output);
}
