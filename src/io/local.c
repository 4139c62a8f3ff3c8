#include "io/local.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/str.h"
#include "io/file.h"
#include "io/path.h"

nilas_status nl_fd_read_at(int fd, const char *name, uint64_t offset, void *out, size_t len, nilas_error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t got = pread(fd, (char *)out + done, len - done, (off_t)(offset + done));
        if (got == 0)
            return nl_fail(err, NILAS_CORRUPT, "%s: the file is cut off at byte %" PRIu64, name,
                           offset + done);
        if (got < 0 && errno != EINTR) return nl_fail_errno(err, "cannot read %s", name);
        if (got > 0) done += (size_t)got;
    }
    return NILAS_OK;
}

nilas_status nl_fd_read(int fd, const char *name, void *out, size_t len, size_t *out_len, nilas_error *err)
{
    size_t done = 0;
    while (done < len) {
        ssize_t got = read(fd, (char *)out + done, len - done);
        if (got == 0) break;
        if (got < 0 && errno != EINTR) return nl_fail_errno(err, "cannot read %s", name);
        if (got > 0) done += (size_t)got;
    }
    *out_len = done;
    return NILAS_OK;
}

nilas_status nl_fd_write(int fd, const char *name, const void *data, size_t len, nilas_error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t put = write(fd, (const char *)data + done, NL_MIN(len - done, NL_WRITE_BYTES));
        if (put < 0 && errno != EINTR) return nl_fail_errno(err, "cannot write %s", name);
        if (put > 0) done += (size_t)put;
    }
    return NILAS_OK;
}

nilas_status nl_fd_write_at(int fd, const char *name, uint64_t offset, const void *data, size_t len,
                            nilas_error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t put =
            pwrite(fd, (const char *)data + done, NL_MIN(len - done, NL_WRITE_BYTES), (off_t)(offset + done));
        if (put < 0 && errno != EINTR) return nl_fail_errno(err, "cannot write %s", name);
        if (put > 0) done += (size_t)put;
    }
    return NILAS_OK;
}

nilas_status nl_fd_sync(int fd, const char *name, nilas_error *err)
{
    while (fsync(fd) != 0)
        if (errno != EINTR) return nl_fail_errno(err, "cannot sync %s", name);
    return NILAS_OK;
}

nilas_status nl_local_sync(const char *path, nilas_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return nl_fail_errno(err, "cannot sync %s", path);
    nilas_status status = nl_fd_sync(fd, path, err);
    close(fd);
    return status;
}

nilas_status nl_local_sync_parent(const char *path, nilas_error *err)
{
    char *parent = nl_path_parent(path);
    NL_TRY_ALLOC(parent);
    nilas_status status = nl_local_sync(parent, err);
    free(parent);
    return status;
}

nilas_status nl_local_make_folders(const char *path, bool durable, nilas_error *err)
{
    int result = mkdir(path, 0777);
    if (result != 0 && errno == ENOENT && *path && strcmp(path, ".") != 0) {
        char *parent = nl_path_parent(path);
        NL_TRY_ALLOC(parent);
        nilas_status status = nl_local_make_folders(parent, durable, err);
        free(parent);
        NL_TRY(status);
        result = mkdir(path, 0777);
    }
    if (result == 0) return durable ? nl_local_sync_parent(path, err) : NILAS_OK;
    int code = errno;
    struct stat info;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode)) return NILAS_OK;
    errno = code == EEXIST ? ENOTDIR : code;
    return nl_fail_errno(err, "cannot make the folder %s", path);
}

nilas_status nl_local_scratch(int *out_fd, nilas_error *err)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) folder = "/tmp";
    char *path = nl_format("%s/nilas-XXXXXX", folder);
    NL_TRY_ALLOC(path);
    int fd = mkostemp(path, O_CLOEXEC);
    nilas_status status = NILAS_OK;
    if (fd < 0) {
        status = nl_fail_errno(err, "cannot make a scratch file in %s (TMPDIR chooses the folder)", folder);
    } else {
        unlink(path);
        *out_fd = fd;
    }
    free(path);
    return status;
}
