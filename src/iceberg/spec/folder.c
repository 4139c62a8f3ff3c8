#include "iceberg/spec/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/str.h"
#include "iceberg/spec/metadata.h"
#include "io/path.h"

#define SUFFIX ".metadata.json"
#define MAX_HINT_BYTES 4096
/* Steps past numbers that other writers took, before a listing is quicker. */
#define MAX_STEPS 8
#define MAX_TRIES 1000
#define MEMORY_MS 30000
#define NO_NUMBER (NL_FIRST_SHOWN_NUMBER - 1)

static const char *hint_path(const char *file, nl_arena *arena)
{
    return nl_arena_printf(arena, "%.*sversion-hint.text", (int)(nl_path_name(file) - file), file);
}

static const char *numbered_path(const char *file, int64_t number, nl_arena *arena)
{
    return nl_arena_printf(arena, "%.*sv%lld" SUFFIX, (int)(nl_path_name(file) - file), file,
                           (long long)number);
}

static int64_t number_in(nl_view text)
{
    int64_t number = 0;
    return nl_parse_i64(text, &number) && number > NO_NUMBER && number <= INT32_MAX ? number : NO_NUMBER;
}

static nilas_status read_hint(nl_ctx *ctx, const char *file, nl_arena *arena, int64_t *out, nilas_error *err)
{
    nl_buf text = {0};
    const char *path = hint_path(file, arena);
    NL_TRY_ALLOC(path);
    nilas_status status = nl_file_load(ctx, path, MAX_HINT_BYTES, &text, err);
    *out = status == NILAS_OK ? number_in(nl_view_trim(nl_buf_view(&text))) : NO_NUMBER;
    nl_buf_free(&text);
    return status == NILAS_IO || status == NILAS_CANCELLED || status == NILAS_NO_MEMORY ? status : NILAS_OK;
}

static nilas_status note_number(void *highest, const char *location, const nl_file_info *info,
                                nilas_error *err)
{
    (void)info, (void)err;
    const char *name = nl_path_name(location);
    if (*name == 'v' && nl_ends_with(name, SUFFIX))
        *(int64_t *)highest =
            NL_MAX(*(int64_t *)highest, number_in(nl_view_of(name + 1, strlen(name) - sizeof SUFFIX)));
    return NILAS_OK;
}

static nilas_status raise_to_highest(nl_ctx *ctx, const char *file, int64_t *number, nilas_error *err)
{
    char *folder = nl_path_parent(file);
    NL_TRY_ALLOC(folder);
    nilas_status status = nl_file_list(ctx, folder, false, note_number, number, err);
    free(folder);
    return status;
}

/* The numbers under which this process has just shown files in an object store, so that a run of commits need
 * not read the hint. Each is the upper bits of a key, and the number. Keys change with time, since gc may
 * remove the numbers that follow an old one. */
static _Atomic uint64_t remembered[256];

static uint64_t memory_key(const char *file)
{
    return nl_hash64(file, strlen(file)) + ((uint64_t)(nl_now_ms() / MEMORY_MS) << 31);
}

static void remember(const char *file, int64_t number)
{
    uint64_t key = memory_key(file);
    atomic_store(&remembered[key % NL_COUNT(remembered)], (key & ~(uint64_t)INT32_MAX) | (uint64_t)number);
}

static bool recall(const char *file, int64_t *out)
{
    uint64_t key = memory_key(file);
    uint64_t known = atomic_exchange(&remembered[key % NL_COUNT(remembered)], 0);
    *out = known >> 31 == key >> 31 ? (int64_t)(known & INT32_MAX) : NO_NUMBER;
    return known >> 31 == key >> 31;
}

static nilas_status find_last(nl_ctx *ctx, const char *file, const char *previous, nl_arena *arena,
                              int64_t *out, nilas_error *err)
{
    *out = NO_NUMBER;
    if (!nl_path_local(file) && recall(previous ? previous : file, out)) return NILAS_OK;
    if (previous) NL_TRY(read_hint(ctx, file, arena, out, err));
    const char *last = numbered_path(file, *out, arena);
    NL_TRY_ALLOC(last);
    /* A power cut may have set a local hint back, to before files that gc has removed. */
    if (*out != NO_NUMBER && (!nl_path_local(last) || access(nl_path_local(last), F_OK) == 0))
        return NILAS_OK;
    return raise_to_highest(ctx, file, out, err);
}

void nl_folder_prepare(nl_ctx *ctx, const char *file, const char *previous)
{
    nl_arena arena = {0};
    int64_t number = NO_NUMBER;
    if (find_last(ctx, file, previous, &arena, &number, NULL) == NILAS_OK)
        remember(previous ? previous : file, number);
    nl_arena_free(&arena);
}

/* Readers see all of `path` or nothing. NILAS_EXISTS if it is taken. `loaded` keeps the bytes between tries.
 */
static nilas_status copy_to(nl_ctx *ctx, const char *file, nl_view text, nl_buf *loaded, const char *path,
                            nilas_error *err)
{
    const char *local = nl_path_local(path);
    if (local && link(nl_path_local(file), local) == 0) return NILAS_OK;
    if (local && access(local, F_OK) == 0) return nl_fail(err, NILAS_EXISTS, "%s already exists", path);
    if (!text.len && !loaded->len) NL_TRY(nl_file_load(ctx, file, NL_MAX_METADATA_BYTES, loaded, err));
    if (!text.len) text = nl_buf_view(loaded);
    if (local) return nl_file_replace(ctx, path, text, true, err);
    nl_writes *writes = nl_writes_new(ctx);
    NL_TRY_ALLOC(writes);
    nilas_status status = nl_writes_put(writes, path, text, err);
    nl_writes_keep(writes, true);
    nl_writes_free(writes);
    return status;
}

/* One small write over text of the same length. Unlike a new file and a rename, it costs no inode and cannot
 * leave an empty hint after a power cut. */
static bool overwrite_hint(const char *location, nl_view text)
{
    struct stat info;
    const char *path = nl_path_local(location);
    int fd = path ? open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd < 0) return false;
    /* With more links, the file is also the hint of a copy of the warehouse. */
    bool done = fstat(fd, &info) == 0 && info.st_nlink == 1 && info.st_size == (off_t)text.len &&
                pwrite(fd, text.data, text.len, 0) == (ssize_t)text.len;
    close(fd);
    return done;
}

nilas_status nl_folder_show(nl_ctx *ctx, const char *file, nl_view text, const char *previous,
                            nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_arena arena = {0};
    nl_buf loaded = {0};
    int64_t number = NO_NUMBER;
    NL_CHECK(find_last(ctx, file, previous, &arena, &number, err));
    for (int tries = 1;; tries++) {
        const char *path = numbered_path(file, ++number, &arena);
        NL_CHECK_ALLOC(path);
        status = copy_to(ctx, file, text, &loaded, path, err);
        if (status != NILAS_EXISTS || tries == MAX_TRIES) break;
        if (tries % MAX_STEPS == 0) NL_CHECK(raise_to_highest(ctx, file, &number, err));
    }
    NL_CHECK(status);
    const char *hint = hint_path(file, &arena);
    const char *digits = nl_arena_printf(&arena, "%lld", (long long)number);
    NL_CHECK_ALLOC(hint && digits);
    if (!overwrite_hint(hint, nl_view_str(digits)))
        NL_CHECK(nl_file_replace(ctx, hint, nl_view_str(digits), false, err));
    if (!nl_path_local(file)) remember(file, number);
cleanup:
    nl_buf_free(&loaded);
    nl_arena_free(&arena);
    return status;
}

static bool same_bytes(nl_ctx *ctx, const char *a, const char *b)
{
    struct stat infos[2];
    if (nl_path_local(a) && stat(nl_path_local(a), &infos[0]) == 0 &&
        stat(nl_path_local(b), &infos[1]) == 0 && infos[0].st_ino == infos[1].st_ino)
        return true;
    nl_buf texts[2] = {0};
    bool same = nl_file_load(ctx, a, NL_MAX_METADATA_BYTES, &texts[0], NULL) == NILAS_OK &&
                nl_file_load(ctx, b, NL_MAX_METADATA_BYTES, &texts[1], NULL) == NILAS_OK &&
                nl_view_equal(nl_buf_view(&texts[0]), nl_buf_view(&texts[1]));
    nl_buf_free(&texts[0]);
    nl_buf_free(&texts[1]);
    return same;
}

bool nl_folder_shows(nl_ctx *ctx, const char *file)
{
    nl_arena arena = {0};
    int64_t hinted = NO_NUMBER;
    int64_t highest = NO_NUMBER;
    bool on_top = read_hint(ctx, file, &arena, &hinted, NULL) == NILAS_OK && hinted != NO_NUMBER &&
                  raise_to_highest(ctx, file, &highest, NULL) == NILAS_OK && highest == hinted;
    const char *shown = on_top ? numbered_path(file, hinted, &arena) : NULL;
    bool right = shown && same_bytes(ctx, file, shown);
    nl_arena_free(&arena);
    return right;
}

nilas_status nl_folder_hide(nl_ctx *ctx, const char *file, nilas_error *err)
{
    nl_arena arena = {0};
    const char *hint = hint_path(file, &arena);
    nilas_status status = hint ? nl_file_remove(ctx, hint, err) : nl_no_memory(err);
    nl_arena_free(&arena);
    return status;
}

nilas_status nl_folder_files(nl_ctx *ctx, const char *file, nl_arena *arena, const char *out[NL_SHOWN_FILES],
                             nilas_error *err)
{
    int64_t number = NO_NUMBER;
    NL_TRY(read_hint(ctx, file, arena, &number, err));
    out[0] = hint_path(file, arena);
    out[1] = numbered_path(file, number, arena);
    out[2] = numbered_path(file, number + 1, arena);
    NL_TRY_ALLOC(!arena->failed);
    return NILAS_OK;
}
