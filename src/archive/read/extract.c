/* Writing an archive's files into a folder, and nowhere else.
 *
 * 1. The index refuses a path that is absolute or has a ".." part.
 * 2. A folder is reached one part at a time, by descriptor, and never through a link.
 * 3. A file is always created anew, so an existing link, hard or symbolic, is replaced and not written to.
 * 4. The archive's own links are made last, and a hard link only to a file that is known to be right.
 * 5. No file gets its name unless all its content matched its hashes.
 * 6. An update deletes only what stands in the way, until all else is written. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "archive/format/input.h"
#include "archive/read/destination.h"
#include "archive/read/holes.h"
#include "io/local.h"
#include "io/path.h"

#define UNIT_PIECES 8
#define TEMPORARY_NAME_SIZE 64
#define CREATE_FLAGS (O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC)

static size_t index_of(const nl_destination *to, const nl_arc_entry *entry)
{
    return (size_t)(entry - to->sweep.entries.all.items);
}

static nilas_status cannot_write(const nl_destination *to, const nl_arc_entry *entry, nilas_error *err)
{
    return nl_arc_fail_errno("write", to->folder, entry->path, err);
}

/* Kept modes are set once the content is there; until then only the owner has any right. */
static mode_t first_mode(const nl_destination *to, const nl_arc_entry *entry)
{
    if (to->preserve) return entry->kind == NL_ARC_ENTRY_FOLDER ? 0700 : 0600;
    return entry->kind == NL_ARC_ENTRY_FOLDER || (entry->mode & S_IXUSR) ? 0777 : 0666;
}

/* Into a new file. An archive that knows which files were sparse leaves the others whole. */
static nilas_status write_at(const nl_destination *to, int fd, const nl_arc_entry *entry, uint64_t offset,
                             nl_view bytes, nilas_error *err)
{
    bool sparse = entry->exact ? entry->exact->sparse : entry->size >= NL_HOLE_BYTES;
    bool hole = false;
    for (size_t done = 0, len = 0; done < bytes.len; done += len) {
        nl_view rest = nl_view_of(bytes.data + done, bytes.len - done);
        len = sparse ? nl_hole_stretch(rest, offset + done, &hole) : rest.len;
        if (!hole && nl_fd_write_at(fd, "", offset + done, rest.data, len, NULL) != NILAS_OK)
            return cannot_write(to, entry, err);
    }
    bool ends_in_hole = hole && offset + bytes.len == entry->size;
    return ends_in_hole && ftruncate(fd, (off_t)entry->size) != 0 ? cannot_write(to, entry, err) : NILAS_OK;
}

static nilas_status write_small(nl_destination *to, nl_parent *at, const nl_arc_entry *entry,
                                nl_blob_decoder *decoder, nilas_error *err)
{
    nl_view bytes = nl_view_str("");
    if (entry->size) NL_TRY(nl_sweep_piece_view(&to->sweep, entry, 0, decoder, &bytes, err));
    if (!bytes.data) return NILAS_OK;
    NL_TRY(nl_parent_enter(to, at, entry->path, true, err));
    const char *name = entry->path + at->len;
    int fd = openat(at->fd, name, CREATE_FLAGS | O_EXCL, first_mode(to, entry));
    if (fd < 0 && errno == EEXIST && unlinkat(at->fd, name, 0) == 0)
        fd = openat(at->fd, name, CREATE_FLAGS | O_EXCL, first_mode(to, entry));
    if (fd < 0) return cannot_write(to, entry, err);
    nilas_status status = write_at(to, fd, entry, 0, bytes, err);
    if (status == NILAS_OK) status = nl_destination_set_attributes(to, fd, at, entry, err);
    if (close(fd) != 0 && status == NILAS_OK) status = cannot_write(to, entry, err);
    if (status != NILAS_OK) (void)unlinkat(at->fd, name, 0);
    to->states[index_of(to, entry)].in_place = status == NILAS_OK;
    return status;
}

static const char *temporary_name(const nl_destination *to, size_t index, char out[TEMPORARY_NAME_SIZE])
{
    (void)snprintf(out, TEMPORARY_NAME_SIZE, ".nilas-partial-%016" PRIx64 "-%zu", to->run_id, index);
    return out;
}

static nilas_status write_pieces(nl_destination *to, nl_parent *at, const nl_sweep_unit *unit,
                                 nl_blob_decoder *decoder, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    const nl_arc_entry *entry = unit->files[0];
    nl_extracted *state = &to->states[index_of(to, entry)];
    char name[TEMPORARY_NAME_SIZE];
    NL_TRY(nl_parent_enter(to, at, entry->path, true, err));
    int fd =
        openat(at->fd, temporary_name(to, index_of(to, entry), name), CREATE_FLAGS, first_mode(to, entry));
    if (fd < 0) return cannot_write(to, entry, err);
    state->started = true;
    for (size_t i = unit->first_piece; i < unit->first_piece + unit->piece_count; i++) {
        nl_view bytes = {0};
        NL_CHECK(nl_sweep_piece_view(&to->sweep, entry, i, decoder, &bytes, err));
        if (!bytes.data) goto cleanup;
        NL_CHECK(write_at(to, fd, entry, nl_arc_entry_piece_start(entry, i), bytes, err));
    }
    if (atomic_fetch_add(&state->pieces_done, unit->piece_count) + unit->piece_count <
        nl_arc_entry_blob_count(entry))
        goto cleanup;
    NL_CHECK(nl_destination_set_attributes(to, fd, at, entry, err));
    if (renameat(at->fd, name, at->fd, entry->path + at->len) != 0) NL_CHECK(cannot_write(to, entry, err));
    state->started = false;
    state->in_place = true;
cleanup:
    if (close(fd) != 0 && status == NILAS_OK) status = cannot_write(to, entry, err);
    return status;
}

static nilas_status write_unit(nl_sweep *sweep, const nl_sweep_unit *unit, nl_blob_decoder *decoder,
                               nilas_error *err)
{
    nl_destination *to = (nl_destination *)sweep;
    nilas_status status = NILAS_OK;
    nl_parent at = {""};
    if (nl_arc_entry_is_large(unit->files[0]))
        status = write_pieces(to, &at, unit, decoder, err);
    else
        for (size_t i = 0; i < unit->file_count && status == NILAS_OK; i++)
            status = write_small(to, &at, unit->files[i], decoder, err);
    nl_parent_leave(&at);
    return status;
}

static void remove_unfinished(const nl_destination *to)
{
    nl_parent at = {""};
    char name[TEMPORARY_NAME_SIZE];
    for (size_t i = 0; i < to->sweep.entries.all.len; i++)
        if (to->states[i].started &&
            nl_parent_enter(to, &at, to->sweep.entries.all.items[i].path, false, NULL) == NILAS_OK)
            (void)unlinkat(at.fd, temporary_name(to, i, name), 0);
    nl_parent_leave(&at);
}

static int create_node(const nl_parent *at, const nl_arc_entry *entry)
{
    const char *name = entry->path + at->len;
    if (entry->kind == NL_ARC_ENTRY_LINK) return symlinkat(entry->target, at->fd, name);
    if (entry->kind == NL_ARC_ENTRY_PIPE) return mkfifoat(at->fd, name, 0600);
    return mknodat(at->fd, name, (entry->kind == NL_ARC_ENTRY_CHAR_DEVICE ? S_IFCHR : S_IFBLK) | 0600,
                   makedev(entry->exact->major, entry->exact->minor));
}

/* A symbolic link, a pipe or a device. */
static nilas_status make_node(nl_destination *to, const nl_parent *at, const nl_arc_entry *entry,
                              nilas_error *err)
{
    char name[NL_ARC_ENTRY_NAME_SIZE];
    bool device = entry->kind >= NL_ARC_ENTRY_CHAR_DEVICE;
    if (device && !to->exact) {
        to->sweep.report->files--;
        nl_ctx_message(to->sweep.ctx, "left out the device '%s'; " NL_SWITCH("exact") " makes it",
                       nl_arc_entry_name(entry->path, name));
        return NILAS_OK;
    }
    if (create_node(at, entry) == 0 ||
        (errno == EEXIST && unlinkat(at->fd, entry->path + at->len, 0) == 0 && create_node(at, entry) == 0)) {
        to->states[index_of(to, entry)].in_place = true;
        return nl_destination_set_attributes(to, -1, at, entry, err);
    }
    if (!device || errno != EPERM) return cannot_write(to, entry, err);
    to->sweep.report->files--;
    if (to->unrestored++ == 0)
        (void)nl_arc_fail_errno("make the device", to->folder, entry->path, &to->refusal);
    return NILAS_OK;
}

static nilas_status make_hard_link(nl_destination *to, const nl_parent *at, const nl_arc_entry *entry,
                                   nilas_error *err)
{
    size_t index = to->first_names[index_of(to, entry)];
    const char *first = to->sweep.entries.all.items[index].path;
    const char *name = entry->path + at->len;
    nl_parent from = {""};
    if (!to->states[index].in_place) {
        if (entry->kind == NL_ARC_ENTRY_FILE)
            return nl_sweep_damage(&to->sweep, entry->path, "it is another name of a damaged file", err);
        to->sweep.report->files--; /* Of a device that was left out. */
        return NILAS_OK;
    }
    nilas_status status = nl_parent_enter(to, &from, first, false, err);
    if (status == NILAS_OK && linkat(from.fd, first + from.len, at->fd, name, 0) != 0 &&
        (errno != EEXIST || unlinkat(at->fd, name, 0) != 0 ||
         linkat(from.fd, first + from.len, at->fd, name, 0) != 0))
        status = cannot_write(to, entry, err);
    nl_parent_leave(&from);
    return status;
}

/* A folder whose mode is kept may be closed to its owner from an earlier run. */
static nilas_status start_folder(nl_destination *to, const nl_parent *at, const nl_arc_entry *entry,
                                 nilas_error *err)
{
    nl_extracted *state = &to->states[index_of(to, entry)];
    const char *name = entry->path + at->len;
    mode_t mode = 0;
    state->in_place = mkdirat(at->fd, name, first_mode(to, entry)) == 0;
    if (state->in_place) return NILAS_OK;
    if (errno != EEXIST) return cannot_write(to, entry, err);
    int fd = to->preserve ? nl_destination_open_up(at->fd, name, &mode)
                          : openat(at->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return nl_destination_folder_failed(to, entry->path, err);
    close(fd);
    state->in_place = state->existed = true;
    state->old_mode = (uint16_t)mode;
    return NILAS_OK;
}

/* A folder that was there keeps its own mode if it was not asked for, or if the extract failed. */
static nilas_status finish_folder(nl_destination *to, int fd, const nl_arc_entry *entry,
                                  const nl_extracted *state, bool failed, nilas_error *err)
{
    struct stat info;
    if (fstat(fd, &info) != 0) return cannot_write(to, entry, err);
    if (state->existed && (failed || entry->stamp == NL_CHOSEN_AS_PARENT))
        return (info.st_mode & 07777) == state->old_mode || fchmod(fd, state->old_mode) == 0
                   ? NILAS_OK
                   : cannot_write(to, entry, err);
    if (failed || (state->existed && nl_destination_has_attributes(to, fd, NULL, entry, &info)))
        return NILAS_OK;
    return nl_destination_set_attributes(to, fd, NULL, entry, err);
}

/* It runs backwards, so that a folder gets its mode and time after all that lies in it. */
static nilas_status finish_folders(nl_destination *to, bool failed, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_parent at = {""};
    for (size_t i = to->sweep.entries.all.len; to->preserve && i-- > 0;) {
        const nl_arc_entry *entry = &to->sweep.entries.all.items[i];
        if (entry->kind != NL_ARC_ENTRY_FOLDER || !to->states[i].in_place) continue;
        NL_CHECK(nl_parent_enter(to, &at, entry->path, false, err));
        int fd = openat(at.fd, entry->path + at.len, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0) NL_CHECK(nl_destination_folder_failed(to, entry->path, err));
        status = finish_folder(to, fd, entry, &to->states[i], failed, err);
        close(fd);
        if (status != NILAS_OK) break;
    }
cleanup:
    nl_parent_leave(&at);
    return status;
}

/* The folders, parents before children; or else all that is neither a folder nor written by the sweep. */
static nilas_status make_others(nl_destination *to, bool folders, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_parent at = {""};
    for (size_t i = 0; i < to->sweep.entries.all.len; i++) {
        const nl_arc_entry *entry = &to->sweep.entries.all.items[i];
        bool linked = to->first_names[i] != i;
        if ((entry->kind == NL_ARC_ENTRY_FOLDER) != folders || to->states[i].in_place ||
            (entry->kind == NL_ARC_ENTRY_FILE && !linked))
            continue;
        NL_CHECK(nl_ctx_check(to->sweep.ctx, err));
        NL_CHECK(nl_parent_enter(to, &at, entry->path, true, err));
        NL_CHECK((folders ? start_folder : linked ? make_hard_link : make_node)(to, &at, entry, err));
    }
cleanup:
    nl_parent_leave(&at);
    return status;
}

static nilas_status write_all(nl_destination *to, nilas_error *err)
{
    const nl_archive_report *report = to->sweep.report;
    /* With a damaged index, nobody knows what the archive lacks. */
    if (to->options->update && report->damage.len == 0) NL_TRY(nl_destination_delete(to, false, err));
    NL_TRY(make_others(to, true, err));
    if (to->options->update) NL_TRY(nl_destination_find_unchanged(to, err));
    nilas_status status = nl_sweep_run(&to->sweep, "extracting", UNIT_PIECES, write_unit, err);
    remove_unfinished(to);
    NL_TRY(status);
    NL_TRY(make_others(to, false, err));
    return to->options->update && report->damage.len == 0 ? nl_destination_delete(to, true, err) : NILAS_OK;
}

/* Only a whole, exact extract gives the folder itself the attributes of the one that was packed. */
static nilas_status fill_root(nl_destination *to, nilas_error *err)
{
    nl_arc_entry root = {0};
    nl_extracted state = {.existed = true};
    mode_t mode = 0;
    if (to->exact && !to->globs.all.len && !to->options->where)
        NL_TRY(nl_archive_profile_root(&to->sweep.archive->profile, &to->sweep.entries.arena, &root, err));
    NL_TRY(nl_local_make_folders(to->folder, false, err));
    int fd = open(to->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    to->root = fd >= 0 && root.exact ? nl_destination_open_up(fd, ".", &mode) : fd;
    nilas_status status =
        to->root < 0 ? nl_fail_errno(err, "cannot open the folder %s", to->folder) : NILAS_OK;
    if (fd >= 0 && fd != to->root) close(fd);
    NL_TRY(status);
    state.old_mode = (uint16_t)mode;
    status = write_all(to, err);
    bool failed = status != NILAS_OK;
    nilas_status finished = finish_folders(to, failed, failed ? NULL : err);
    if (finished == NILAS_OK && root.exact)
        finished = finish_folder(to, to->root, &root, &state, failed, failed ? NULL : err);
    return failed ? status : finished;
}

static nilas_status conclude(nl_destination *to, nilas_error *err)
{
    if (to->dropped_set_id && to->exact)
        nl_ctx_message(to->sweep.ctx,
                       "left set-user-ID and set-group-ID bits off files whose owner could not be set");
    else if (to->dropped_set_id && to->options->set_id)
        nl_ctx_message(
            to->sweep.ctx,
            "left set-user-ID and set-group-ID bits off files that may have had another owner; " NL_SWITCH(
                "exact") " keeps and restores owners");
    else if (to->dropped_set_id)
        nl_ctx_message(to->sweep.ctx, "left set-user-ID and set-group-ID bits off files; " NL_SWITCH(
                                          "set-id") " restores them");
    NL_TRY(nl_sweep_conclude(&to->sweep, to->sweep.archive->file->location, NILAS_CORRUPT, err));
    if (to->unrestored == 0) return NILAS_OK;
    return nl_fail(err, NILAS_IO, "%s (1 of %zu such paths); all else is written", to->refusal.message,
                   (size_t)to->unrestored);
}

nilas_status nl_archive_extract(nl_ctx *ctx, const nl_archive *archive, const char *folder,
                                const nl_extract_options *options, nl_archive_report *report,
                                nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_destination to = {.sweep = nl_sweep_init(ctx, archive, report),
                         .options = options,
                         .folder = nl_path_local(folder),
                         .root = -1,
                         .preserve = archive->profile.preserve,
                         .exact = archive->profile.exact && options->exact,
                         .run_id = nl_random_u64(),
                         .owners = NL_OWNERS_INIT};
    if (!to.folder)
        return nl_fail(err, NILAS_UNSUPPORTED, "%s: files are extracted to local folders", folder);
    if (nl_archive_is_dash(folder))
        return nl_fail(err, NILAS_INVALID,
                       "standard output is no folder; add " NL_SWITCH(
                           "tar") ", or for one file use " NL_COMMAND("archive cat", "read()"));
    report->updated = options->update;
    NL_CHECK(nl_choose_entries(&to.sweep, options, &to.globs, err));
    NL_CHECK(nl_choose_first_names(&to.sweep.entries, &to.first_names, err));
    size_t count = to.sweep.entries.all.len;
    to.states = calloc(count + 1, sizeof *to.states);
    to.sweep.skipped = to.skipped = calloc(count + 1, sizeof *to.skipped);
    NL_CHECK_ALLOC(to.states && to.skipped);
    for (size_t i = 0; i < count; i++) to.skipped[i] = to.first_names[i] != i;
    NL_CHECK(fill_root(&to, err));
    NL_CHECK(conclude(&to, err));
cleanup:
    if (to.root >= 0) close(to.root);
    free(to.states);
    free(to.skipped);
    free(to.first_names);
    nl_owners_end(&to.owners);
    nl_globs_free(&to.globs);
    nl_arc_entry_list_free(&to.sweep.entries);
    return status;
}
