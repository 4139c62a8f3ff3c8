/* An archive's files as a tar stream. Tasks turn runs of small files into bytes, ahead of the one thread that
 * writes. A stream that fails is left with no end mark. */
#include <sys/stat.h>

#include "archive/format/index_write.h"
#include "archive/format/input.h"
#include "archive/read/choose.h"
#include "archive/read/holes.h"
#include "archive/tar/tar.h"
#include "base/pool.h"

#define TASK_BYTES ((uint64_t)4 << 20)
#define MAX_TASKS 8
#define RECORD_BYTES 10240
/* No more than this is left of a piece that is all zeros. */
#define ZEROS_STORED_BYTES 128

typedef struct tar_output {
    nl_sink sink;
    nl_sweep sweep;
    const nl_extract_options *options;
    nl_archive_output *output;
    size_t *first_names;
    nl_pipeline *tasks;
    atomic_bool dropped_set_id;
} tar_output;

typedef struct tar_task {
    tar_output *to;
    size_t first;
    size_t count;
    nl_buf bytes;
} tar_task;

/* tar sets a folder's mode and time when the next member lies outside it, so "a/b" must precede "a.txt". */
static int compare_as_tree(const void *left, const void *right)
{
    const uint8_t *a = (const uint8_t *)((const nl_arc_entry *)left)->path;
    const uint8_t *b = (const uint8_t *)((const nl_arc_entry *)right)->path;
    for (; *a && *a == *b; b++) a++;
    return (*a == '/' ? 1 : *a * 2) - (*b == '/' ? 1 : *b * 2);
}

static bool may_have_holes(const nl_arc_entry *entry)
{
    if (entry->exact) return entry->exact->sparse;
    for (size_t i = 0; nl_arc_entry_is_large(entry) && i + 1 < nl_arc_entry_blob_count(entry); i++)
        if (entry->place->blobs[i].stored_len <= ZEROS_STORED_BYTES) return true;
    return false;
}

/* Regions are whole blocks, as GNU tar needs; a piece may start or end within one. */
static nilas_status find_regions(const tar_output *to, const nl_arc_entry *entry, nl_blob_decoder *decoder,
                                 nl_tar_regions *out, nilas_error *err)
{
    for (size_t i = 0; i < nl_arc_entry_blob_count(entry); i++) {
        uint64_t base = nl_arc_entry_piece_start(entry, i);
        nl_view bytes = {0};
        bool hole = false;
        NL_TRY(nl_ctx_check(to->sweep.ctx, err));
        NL_TRY(nl_archive_piece_view(to->sweep.archive, entry, i, decoder, &bytes, err));
        for (size_t done = 0, len = 0; done < bytes.len; done += len) {
            len = nl_hole_stretch(nl_view_of(bytes.data + done, bytes.len - done), base + done, &hole);
            if (hole) continue;
            uint64_t start = (base + done) / NL_HOLE_BYTES * NL_HOLE_BYTES;
            uint64_t end =
                NL_MIN((base + done + len + NL_HOLE_BYTES - 1) / NL_HOLE_BYTES * NL_HOLE_BYTES, entry->size);
            nl_range *last = out->len ? &out->items[out->len - 1] : NULL;
            if (last && last->offset + last->len >= start)
                last->len = end - last->offset;
            else
                NL_TRY_ALLOC(NL_VEC_PUSH(out, (nl_range){start, end - start}));
        }
    }
    return NILAS_OK;
}

/* Without its owner a member is root's, and so may have no set-ID bit. */
static void put_header(tar_output *to, nl_tar_member *member, bool sparse, nl_buf *out)
{
    nl_arc_entry *entry = &member->entry;
    nl_arc_exact *kept = entry->exact;
    nl_arc_exact exact = kept ? *kept : (nl_arc_exact){0};
    if (!kept || !to->options->exact) {
        exact = (nl_arc_exact){.major = exact.major, .minor = exact.minor};
        if (entry->kind != NL_ARC_ENTRY_FOLDER && (entry->mode & (S_ISUID | S_ISGID))) {
            entry->mode &= (uint16_t) ~(S_ISUID | S_ISGID);
            to->dropped_set_id = true;
        }
    }
    if (to->options->numeric_owner) exact.user = exact.group = NULL;
    exact.sparse = sparse;
    entry->exact = &exact;
    nl_tar_put_header(member, out);
    entry->exact = kept;
}

static nilas_status put_regions(tar_output *to, const nl_tar_member *member, nl_blob_decoder *decoder,
                                nl_sink *sink, nilas_error *err)
{
    const nl_arc_entry *entry = &member->entry;
    for (size_t i = 0; i < member->regions.len; i++) {
        uint64_t end = member->regions.items[i].offset + member->regions.items[i].len;
        for (uint64_t at = member->regions.items[i].offset, len = 0; at < end; at += len) {
            size_t piece = nl_arc_entry_piece_at(entry, at);
            nl_view bytes = {0};
            len = NL_MIN(end, nl_arc_entry_piece_end(entry, piece)) - at;
            NL_TRY(nl_ctx_check(to->sweep.ctx, err));
            NL_TRY(nl_archive_piece_view(to->sweep.archive, entry, piece, decoder, &bytes, err));
            NL_TRY(nl_sink_write(sink, bytes.data + (at - nl_arc_entry_piece_start(entry, piece)),
                                 (size_t)len, err));
        }
    }
    return NILAS_OK;
}

static bool is_left_out(const tar_output *to, const nl_arc_entry *entry)
{
    return entry->kind >= NL_ARC_ENTRY_CHAR_DEVICE && !to->options->exact;
}

static nilas_status put_member(tar_output *to, size_t index, nl_blob_decoder *decoder, nl_sink *sink,
                               nilas_error *err)
{
    static const uint8_t zeros[NL_TAR_BLOCK];
    nilas_status status = NILAS_OK;
    char name[NL_ARC_ENTRY_NAME_SIZE];
    const nl_arc_entry *entries = to->sweep.entries.all.items;
    const nl_arc_entry *entry = &entries[index];
    nl_tar_member member = {
        *entry, .same_as = to->first_names[index] == index ? NULL : entries[to->first_names[index]].path};
    nl_buf header = {0};
    bool has_content = nl_arc_entry_blob_count(entry) && !member.same_as;
    if (is_left_out(to, entry)) {
        nl_ctx_message(to->sweep.ctx, "left out the device '%s'; " NL_SWITCH("exact") " keeps it",
                       nl_arc_entry_name(entry->path, name));
        return NILAS_OK;
    }
    if (has_content && may_have_holes(entry))
        NL_CHECK(find_regions(to, entry, decoder, &member.regions, err));
    else if (has_content)
        NL_CHECK_ALLOC(NL_VEC_PUSH(&member.regions, (nl_range){0, entry->size}));
    bool sparse = has_content && (member.regions.len != 1 || member.regions.items[0].len != entry->size);
    put_header(to, &member, sparse, &header);
    NL_CHECK_ALLOC(!header.failed);
    NL_CHECK(nl_sink_write(sink, header.data, header.len, err));
    if (has_content && !sparse && nl_arc_entry_is_large(entry))
        NL_CHECK(nl_archive_read(to->sweep.ctx, to->sweep.archive, entry, 0, entry->size, sink, err));
    else if ((status = put_regions(to, &member, decoder, sink, err)) == NILAS_CORRUPT)
        nl_error_prefix(err, "'%s' is damaged", nl_arc_entry_name(entry->path, name));
    if (status == NILAS_OK) status = nl_sink_write(sink, zeros, nl_tar_padding(sink->size), err);
cleanup:
    free(member.regions.items);
    nl_buf_free(&header);
    return status;
}

static nilas_status run_task(void *arg, nilas_error *err)
{
    tar_task *task = arg;
    nl_decoder_set decoders = {0};
    nl_sink *sink = NULL;
    nilas_status status = nl_sink_of_buf(&task->bytes, &sink, err);
    for (size_t i = task->first; status == NILAS_OK && i < task->first + task->count; i++) {
        const nl_place *place = task->to->sweep.entries.all.items[i].place;
        status =
            put_member(task->to, i, place ? nl_decoder_set_pick(&decoders, place->blobs) : NULL, sink, err);
    }
    nl_sink_close(sink);
    nl_decoder_set_free(&decoders);
    return status;
}

static void free_task(void *task)
{
    if (task) nl_buf_free(&((tar_task *)task)->bytes);
    free(task);
}

static nilas_status retire_tasks(tar_output *to, size_t left, nilas_error *err)
{
    while (nl_pipeline_len(to->tasks) > left) {
        void *popped = NULL;
        nilas_status status = nl_pipeline_pop(to->tasks, &popped, err);
        const tar_task *task = popped;
        if (status == NILAS_OK) status = nl_sink_write(&to->sink, task->bytes.data, task->bytes.len, err);
        free_task(popped);
        NL_TRY(status);
    }
    return NILAS_OK;
}

/* Takes at least one entry, and moves *next past them. */
static nilas_status put_some(tar_output *to, size_t *next, nilas_error *err)
{
    const nl_arc_entry_list *entries = &to->sweep.entries;
    if (nl_arc_entry_is_large(&entries->all.items[*next])) {
        nl_blob_decoder decoder = {0};
        NL_TRY(retire_tasks(to, 0, err));
        nilas_status status = put_member(to, (*next)++, &decoder, &to->sink, err);
        nl_blob_decoder_free(&decoder);
        return status;
    }
    NL_TRY(retire_tasks(to, NL_MIN((size_t)to->sweep.ctx->threads * 2, MAX_TASKS) - 1, err));
    tar_task *task = calloc(1, sizeof *task);
    NL_TRY_ALLOC(task);
    *task = (tar_task){to, *next};
    for (uint64_t bytes = 0;
         bytes < TASK_BYTES && *next < entries->all.len && !nl_arc_entry_is_large(&entries->all.items[*next]);
         task->count++)
        bytes += entries->all.items[(*next)++].size + NL_TAR_BLOCK;
    nilas_status status = nl_pipeline_push(to->tasks, run_task, task, err);
    if (status != NILAS_OK) free_task(task);
    return status;
}

static nilas_status put_all(tar_output *to, bool whole, nilas_error *err)
{
    static const uint8_t zeros[RECORD_BYTES + 2 * NL_TAR_BLOCK];
    nl_arc_entry_list *entries = &to->sweep.entries;
    nl_archive_report *report = to->sweep.report;
    nl_arc_entry root = {0};
    if (entries->all.len) qsort(entries->all.items, entries->all.len, sizeof root, compare_as_tree);
    if (whole && to->options->exact)
        NL_TRY(nl_archive_profile_root(&to->sweep.archive->profile, &entries->arena, &root, err));
    if (root.exact) {
        NL_TRY_ALLOC(NL_VEC_RESERVE(&entries->all, 1));
        memmove(entries->all.items + 1, entries->all.items, entries->all.len++ * sizeof root);
        entries->all.items[0] = root;
    }
    NL_TRY(nl_choose_first_names(entries, &to->first_names, err));
    nl_archive_totals totals = nl_archive_count(entries);
    report->files = totals.files;
    report->bytes = totals.bytes;
    for (size_t i = 0; i < entries->all.len; i++) report->files -= is_left_out(to, &entries->all.items[i]);
    for (size_t next = 0; next < entries->all.len;) {
        NL_TRY(nl_ctx_check(to->sweep.ctx, err));
        NL_TRY(put_some(to, &next, err));
        nl_ctx_progress(to->sweep.ctx, "extracting", "files", next, entries->all.len);
    }
    NL_TRY(retire_tasks(to, 0, err));
    size_t mark = (size_t)2 * NL_TAR_BLOCK;
    NL_TRY(nl_sink_write(&to->sink, zeros,
                         mark + (RECORD_BYTES - (to->sink.size + mark) % RECORD_BYTES) % RECORD_BYTES, err));
    return nl_archive_output_commit(to->output, err);
}

static nilas_status write_output(nl_sink *sink, const void *data, size_t len, nilas_error *err)
{
    return nl_archive_output_put(((tar_output *)sink)->output, nl_view_of(data, len), err);
}

nilas_status nl_archive_extract_tar(nl_ctx *ctx, const nl_archive *archive, const char *location,
                                    const nl_extract_options *options, nl_archive_report *report,
                                    nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_globs globs = {0};
    tar_output to = {{location, .write = write_output}, nl_sweep_init(ctx, archive, report), options};
    NL_CHECK(nl_archive_need_other_file(archive->file->location, location, err));
    NL_CHECK(nl_choose_entries(&to.sweep, options, &globs, err));
    NL_CHECK(nl_sweep_conclude(&to.sweep, archive->file->location, NILAS_CORRUPT, err));
    NL_CHECK_ALLOC(to.tasks = nl_pipeline_new(ctx));
    NL_CHECK(nl_archive_output_create(ctx, location, NULL, 0, &to.output, err));
    NL_CHECK(put_all(&to, !globs.all.len && !options->where, err));
    if (to.dropped_set_id)
        nl_ctx_message(
            ctx,
            "left set-user-ID and set-group-ID bits off files, since the stream has no owners; " NL_SWITCH(
                "exact") " keeps both");
cleanup:
    if (to.tasks) nl_pipeline_free(to.tasks, free_task);
    nl_archive_output_close(to.output);
    free(to.first_names);
    nl_globs_free(&globs);
    nl_arc_entry_list_free(&to.sweep.entries);
    return status;
}
