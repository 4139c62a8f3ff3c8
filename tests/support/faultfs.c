/* An LD_PRELOAD library that makes a program's writes fail, and records what it made durable. faults.py
 * drives it. For 64-bit Linux.
 *
 * Every call that changes or syncs something under FAULTFS_ROOT is a step. Step number FAULTFS_STEP meets
 * FAULTFS_FAULT: "kill", "full" (ENOSPC from then on) or "eio" (that call alone).
 *
 * A sync never reaches the disk. It appends to FAULTFS_STATE/journal what a disk would now have to keep:
 *   file INODE COPY             the whole content, which is in FAULTFS_STATE/COPY
 *   range INODE COPY OFFSET     one write through an O_DSYNC descriptor
 *   folder INODE COPY           its entries, each "KIND INODE NAME\0"
 * Whatever is removed is first pinned, so that no inode number comes to mean two things. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define NAME_SIZE 32
#define PAGE 4096L

static const char *root, *fault;
static long fault_step;
static int state = -1, journal = -1;
static struct {
    atomic_long steps, copies;
} * counters; /* Shared with child processes, and read by the driver. */
static pthread_mutex_t sync_lock = PTHREAD_MUTEX_INITIALIZER;

static int raw_open(int folder, const char *path, int flags)
{
    return (int)syscall(SYS_openat, folder, path, flags | O_CLOEXEC, 0600);
}

static void raw_write(int fd, const void *data, size_t len)
{
    if (syscall(SYS_write, fd, data, len) != (long)len) abort();
}

__attribute__((constructor)) static void start(void)
{
    const char *state_path = getenv("FAULTFS_STATE"), *step = getenv("FAULTFS_STEP");
    fault = getenv("FAULTFS_FAULT");
    if (!state_path || !step || !fault) return;
    fault_step = strtol(step, NULL, 10);
    state = raw_open(AT_FDCWD, state_path, O_DIRECTORY);
    journal = raw_open(state, "journal", O_WRONLY | O_APPEND);
    int fd = raw_open(state, "counters", O_RDWR);
    counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counters == MAP_FAILED) abort();
    close(fd);
    root = getenv("FAULTFS_ROOT");
}

static bool watches_fd(int fd)
{
    char link[NAME_SIZE], path[PATH_MAX];
    if (!root) return false;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, path, sizeof path), root_len = (ssize_t)strlen(root);
    return len >= root_len && memcmp(path, root, (size_t)root_len) == 0 &&
           (len == root_len || path[root_len] == '/');
}

/* Goes by the folder that holds `path`, which need not exist itself. */
static bool watches_path(int folder, const char *path)
{
    char parent[PATH_MAX];
    if (!root) return false;
    const char *slash = strrchr(path, '/');
    snprintf(parent, sizeof parent, "%.*s.", slash ? (int)(slash - path + 1) : 0, path);
    int fd = raw_open(folder, parent, O_PATH);
    bool watched = fd >= 0 && watches_fd(fd);
    if (fd >= 0) close(fd);
    return watched;
}

/* Counts a step. True when it must fail, with errno set. */
static bool step_fails(bool needs_space)
{
    long step = ++counters->steps;
    if (fault_step == 0 || step < fault_step) return false;
    if (strcmp(fault, "kill") == 0) {
        kill(getpid(), SIGKILL);
        pause();
    }
    bool full = strcmp(fault, "full") == 0;
    errno = full ? ENOSPC : EIO;
    return full ? needs_space : step == fault_step;
}

static bool fd_step_fails(int fd)
{
    return watches_fd(fd) && step_fails(true);
}

static bool path_step_fails(int folder, const char *path)
{
    return watches_path(folder, path) && step_fails(true);
}

static void name_copy(char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%ld", ++counters->copies);
}

static void pin(int folder, const char *path)
{
    char name[NAME_SIZE];
    name_copy(name);
    /* A folder cannot be linked, so it is held open. */
    if (syscall(SYS_linkat, folder, path, state, name, 0) != 0) raw_open(folder, path, O_PATH | O_NOFOLLOW);
}

static void copy_entries(int from, int copy)
{
    DIR *folder = fdopendir(dup(from));
    if (!folder) abort();
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat info;
        char line[PATH_MAX];
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        if (fstatat(from, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
        int len = snprintf(line, sizeof line, "%s %lu %s", S_ISDIR(info.st_mode) ? "folder" : "file",
                           (unsigned long)info.st_ino, entry->d_name);
        raw_write(copy, line, (size_t)len + 1);
    }
    closedir(folder);
}

/* Journals `len` bytes of `path` from `offset`, or all of it when `offset` is negative. */
static void record(const char *path, off_t offset, size_t len)
{
    char name[NAME_SIZE], line[4 * NAME_SIZE];
    struct stat info;
    int from = raw_open(AT_FDCWD, path, O_RDONLY);
    if (from < 0 || fstat(from, &info) != 0) return;
    pthread_mutex_lock(&sync_lock);
    name_copy(name);
    int copy = raw_open(state, name, O_WRONLY | O_CREAT);
    off_t at = offset < 0 ? 0 : offset;
    if (S_ISDIR(info.st_mode))
        copy_entries(from, copy);
    else if (syscall(SYS_sendfile, copy, from, &at, offset < 0 ? (size_t)info.st_size : len) < 0)
        abort();
    const char *kind = offset < 0 ? "file" : "range";
    int line_len = snprintf(line, sizeof line, "%s %lu %s %ld\n", S_ISDIR(info.st_mode) ? "folder" : kind,
                            (unsigned long)info.st_ino, name, (long)offset);
    raw_write(journal, line, (size_t)line_len);
    pthread_mutex_unlock(&sync_lock);
    close(copy);
    close(from);
}

static void record_fd(int fd, off_t offset, size_t len)
{
    char path[NAME_SIZE];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    record(path, offset, len);
}

static int record_visit(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)kind, (void)walk;
    if (S_ISDIR(info->st_mode) || S_ISREG(info->st_mode)) record(path, -1, 0);
    return 0;
}

/* Every kind of write. An offset of -1 is the current position. */
static ssize_t write_parts(int fd, const struct iovec *parts, int count, off_t offset)
{
    bool watched = watches_fd(fd);
    if (watched && counters->steps + 1 == fault_step && count > 0 && parts[0].iov_len >= 2 * PAGE) {
        /* A long write is cut short, at a page's end. */
        struct iovec half = {parts[0].iov_base, parts[0].iov_len / 2 / PAGE * PAGE};
        syscall(SYS_pwritev2, fd, &half, 1, offset, 0, 0);
    }
    if (watched && step_fails(true)) return -1;
    ssize_t len = syscall(SYS_pwritev2, fd, parts, count, offset, 0, 0);
    if (watched && len > 0 && (fcntl(fd, F_GETFL) & O_DSYNC))
        record_fd(fd, offset >= 0 ? offset : lseek(fd, 0, SEEK_CUR) - len, (size_t)len);
    return len;
}

ssize_t write(int fd, const void *data, size_t len)
{
    return write_parts(fd, &(struct iovec){(void *)data, len}, 1, -1);
}

ssize_t pwrite(int fd, const void *data, size_t len, off_t offset)
{
    return write_parts(fd, &(struct iovec){(void *)data, len}, 1, offset);
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    return write_parts(fd, parts, count, -1);
}

ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset)
{
    return write_parts(fd, parts, count, offset);
}

ssize_t copy_file_range(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t len,
                        unsigned flags)
{
    return fd_step_fails(to) ? -1
                             : syscall(SYS_copy_file_range, from, from_offset, to, to_offset, len, flags);
}

ssize_t sendfile(int to, int from, off_t *offset, size_t len)
{
    return fd_step_fails(to) ? -1 : syscall(SYS_sendfile, to, from, offset, len);
}

int ftruncate(int fd, off_t size)
{
    return watches_fd(fd) && step_fails(false) ? -1 : (int)syscall(SYS_ftruncate, fd, size);
}

int fallocate(int fd, int mode, off_t offset, off_t len)
{
    return fd_step_fails(fd) ? -1 : (int)syscall(SYS_fallocate, fd, mode, offset, len);
}

int fsync(int fd)
{
    if (!watches_fd(fd)) return (int)syscall(SYS_fsync, fd);
    if (step_fails(true)) return -1;
    record_fd(fd, -1, 0);
    return 0;
}

int syncfs(int fd)
{
    if (!watches_fd(fd)) return (int)syscall(SYS_syncfs, fd);
    return step_fails(true) ? -1 : nftw(root, record_visit, 16, FTW_PHYS);
}

/* It starts writing, and promises nothing. */
int sync_file_range(int fd, off64_t offset, off64_t len, unsigned flags)
{
    (void)fd, (void)offset, (void)len, (void)flags;
    return 0;
}

static int open_with(int folder, const char *path, int flags, va_list rest)
{
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(rest, mode_t) : 0;
    bool changes = (flags & O_TRUNC) || ((flags & O_CREAT) && faccessat(folder, path, F_OK, 0) != 0);
    return changes && path_step_fails(folder, path) ? -1
                                                    : (int)syscall(SYS_openat, folder, path, flags, mode);
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(folder, path, flags, rest);
    va_end(rest);
    return fd;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    if (watches_path(to_folder, to)) {
        if (step_fails(true)) return -1;
        pin(to_folder, to);
    }
    return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return renameat2(from_folder, from, to_folder, to, 0);
}

int rename(const char *from, const char *to)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return path_step_fails(to_folder, to) ? -1
                                          : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int link(const char *from, const char *to)
{
    return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int mkdirat(int folder, const char *path, mode_t mode)
{
    bool is_new = faccessat(folder, path, F_OK, 0) != 0;
    return is_new && path_step_fails(folder, path) ? -1 : (int)syscall(SYS_mkdirat, folder, path, mode);
}

int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

int unlinkat(int folder, const char *path, int flags)
{
    if (watches_path(folder, path)) {
        if (step_fails(false)) return -1;
        pin(folder, path);
    }
    return (int)syscall(SYS_unlinkat, folder, path, flags);
}

int unlink(const char *path)
{
    return unlinkat(AT_FDCWD, path, 0);
}

int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

#define ALIAS(name, target) extern __typeof__(name) name __attribute__((alias(#target)))
ALIAS(fdatasync, fsync);
ALIAS(pwrite64, pwrite);
ALIAS(pwritev64, pwritev);
ALIAS(sendfile64, sendfile);
ALIAS(ftruncate64, ftruncate);
ALIAS(fallocate64, fallocate);
ALIAS(open64, open);
ALIAS(openat64, openat);
