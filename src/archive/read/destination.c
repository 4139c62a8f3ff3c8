#include "archive/read/destination.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define PROC_PATH_SIZE (NL_ARC_ENTRY_MAX_TEXT + 32)

void nl_parent_leave(nl_parent *at)
{
    if (at->len) close(at->fd);
    *at = (nl_parent){""};
}

nilas_status nl_destination_folder_failed(const nl_destination *to, const char *path, nilas_error *err)
{
    char name[NL_ARC_ENTRY_NAME_SIZE];
    if (errno != ENOTDIR && errno != ELOOP) return nl_arc_fail_errno("write", to->folder, path, err);
    return nl_fail(err, NILAS_EXISTS,
                   "cannot write %s/%s: a link or a file stands where it needs a folder, and links are never "
                   "followed; remove that, or extract into another folder",
                   to->folder, nl_arc_entry_name(path, name));
}

nilas_status nl_parent_enter(const nl_destination *to, nl_parent *at, const char *path, bool create,
                             nilas_error *err)
{
    if (strncmp(path, at->path, at->len) != 0) nl_parent_leave(at);
    if (at->len == 0) at->fd = to->root;
    for (const char *slash; (slash = strchr(path + at->len, '/'));) {
        char name[NL_ARC_ENTRY_MAX_TEXT + 1];
        size_t len = (size_t)(slash - path) - at->len;
        memcpy(name, path + at->len, len);
        name[len] = '\0';
        int fd = openat(at->fd, name, FOLDER_FLAGS);
        if (fd < 0 && errno == ENOENT && create && (mkdirat(at->fd, name, 0777) == 0 || errno == EEXIST))
            fd = openat(at->fd, name, FOLDER_FLAGS);
        if (fd < 0) return nl_destination_folder_failed(to, path, err);
        nl_parent_leave(at);
        *at = (nl_parent){path, (size_t)(slash - path) + 1, fd};
    }
    return NILAS_OK;
}

int nl_destination_open_up(int above, const char *name, mode_t *out_mode)
{
    struct stat info;
    if (fstatat(above, name, &info, AT_SYMLINK_NOFOLLOW) != 0) return -1;
    *out_mode = info.st_mode & 07777;
    bool closed = S_ISDIR(info.st_mode) && (info.st_mode & S_IRWXU) != S_IRWXU && geteuid() != 0;
    int fd = openat(above, name, FOLDER_FLAGS);
    /* If it is another's, what is written into it fails and says so. */
    if (closed && fd >= 0) (void)fchmod(fd, *out_mode | S_IRWXU);
    if (closed && fd < 0 && fchmodat(above, name, *out_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(above, name, FOLDER_FLAGS);
    return fd;
}

static uint32_t owner_of(nl_destination *to, const nl_arc_exact *exact, bool group)
{
    uint32_t number = group ? exact->gid : exact->uid;
    if (to->options->numeric_owner) return number;
    return nl_owners_number(&to->owners, group, group ? exact->group : exact->user, number);
}

/* A set-ID bit lends the rights of the file's owner, so it must not pass to another. Where the owner is not
 * known, a user may vouch for it, but root may not. */
static mode_t mode_for(nl_destination *to, const nl_arc_entry *entry, const struct stat *info)
{
    mode_t dropped = entry->kind == NL_ARC_ENTRY_FOLDER ? 0 : entry->mode & (S_ISUID | S_ISGID);
    if (dropped && (to->options->set_id || to->exact)) {
        const nl_arc_exact *exact = entry->exact;
        if (exact ? info->st_uid == owner_of(to, exact, false) : geteuid() != 0) dropped &= ~(mode_t)S_ISUID;
        if (exact ? info->st_gid == owner_of(to, exact, true) : geteuid() != 0) dropped &= ~(mode_t)S_ISGID;
    }
    return entry->mode & ~dropped;
}

/* The same for a file that stays. */
static mode_t final_mode(nl_destination *to, const nl_arc_entry *entry, const struct stat *info)
{
    mode_t mode = mode_for(to, entry, info);
    if (mode != entry->mode) to->dropped_set_id = true;
    return mode;
}

/* No call takes a descriptor of a folder and a name for extended attributes. */
static const char *proc_path(int fd, const nl_parent *at, const nl_arc_entry *entry, char out[PROC_PATH_SIZE])
{
    if (fd >= 0) return NULL;
    (void)snprintf(out, PROC_PATH_SIZE, "/proc/self/fd/%d/%s", at->fd, entry->path + at->len);
    return out;
}

/* The rest is still worth writing, so a refusal is told at the end. */
static void restore_exact(nl_destination *to, int fd, const nl_parent *at, const nl_arc_entry *entry)
{
    char path[PROC_PATH_SIZE];
    uid_t uid = owner_of(to, entry->exact, false);
    gid_t gid = owner_of(to, entry->exact, true);
    bool owned = (fd >= 0 ? fchown(fd, uid, gid)
                          : fchownat(at->fd, entry->path + at->len, uid, gid, AT_SYMLINK_NOFOLLOW)) == 0;
    int code = errno;
    /* A new file may have inherited an access control list. */
    bool marked = (fd < 0 && !entry->exact->xattrs.len) ||
                  nl_xattrs_write(fd, proc_path(fd, at, entry, path), entry->exact->xattrs, true);
    if (!owned) errno = code;
    if ((!owned || !marked) && atomic_fetch_add(&to->unrestored, 1) == 0)
        (void)nl_arc_fail_errno(owned ? "set the extended attributes of" : "set the owner of", to->folder,
                                entry->path, &to->refusal);
}

nilas_status nl_destination_set_attributes(nl_destination *to, int fd, const nl_parent *at,
                                           const nl_arc_entry *entry, nilas_error *err)
{
    const struct timespec times[] = {{0, UTIME_OMIT}, {entry->modified_s, entry->modified_ns}};
    struct stat info = {0};
    bool good = true;
    if (!to->preserve) return NILAS_OK;
    if (to->exact) restore_exact(to, fd, at, entry);
    if (fd >= 0) {
        good = (!(entry->mode & (S_ISUID | S_ISGID)) || fstat(fd, &info) == 0) &&
               fchmod(fd, final_mode(to, entry, &info)) == 0 && futimens(fd, times) == 0;
    } else {
        const char *name = entry->path + at->len;
        if (entry->kind != NL_ARC_ENTRY_LINK)
            good = fstatat(at->fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
                   fchmodat(at->fd, name, final_mode(to, entry, &info), AT_SYMLINK_NOFOLLOW) == 0;
        good = good && utimensat(at->fd, name, times, AT_SYMLINK_NOFOLLOW) == 0;
    }
    return good ? NILAS_OK : nl_arc_fail_errno("write", to->folder, entry->path, err);
}

bool nl_destination_has_attributes(nl_destination *to, int fd, const nl_parent *at, const nl_arc_entry *entry,
                                   const struct stat *info)
{
    char path[PROC_PATH_SIZE];
    nl_buf xattrs = {0};
    if (!to->preserve)
        return entry->kind != NL_ARC_ENTRY_FILE ||
               !((info->st_mode ^ entry->mode) & (S_IXUSR | S_ISUID | S_ISGID));
    if ((info->st_mode & 07777) != mode_for(to, entry, info) || info->st_mtim.tv_sec != entry->modified_s ||
        info->st_mtim.tv_nsec != entry->modified_ns)
        return false;
    if (!to->exact) {
        (void)final_mode(to, entry, info);
        return true;
    }
    bool same = info->st_uid == owner_of(to, entry->exact, false) &&
                info->st_gid == owner_of(to, entry->exact, true) &&
                nl_xattrs_read(fd, proc_path(fd, at, entry, path), &xattrs) &&
                nl_view_equal(nl_buf_view(&xattrs), entry->exact->xattrs);
    nl_buf_free(&xattrs);
    return same;
}
