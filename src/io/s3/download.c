/* Reading objects. Opening one fetches its end, which gives its size and, for most files, the footer. */
#include <inttypes.h>
#include <stdio.h>

#include "base/pool.h"
#include "base/str.h"
#include "io/s3/object.h"

#define TAIL_BYTES ((size_t)256 << 10)
#define PART_BYTES ((size_t)4 << 20)
#define RANGE_TEXT_SIZE 64

typedef struct s3_file {
    nl_file file;
    nl_s3_object object;
    const char *version; /* The ETag, so that all reads are of one version; or NULL. */
    nl_buf tail;
} s3_file;

typedef struct download {
    const s3_file *from;
    uint64_t offset;
    uint8_t *into;
    size_t len;
} download;

static bool has_range(const nl_http_response *response, uint64_t offset, uint64_t len, uint64_t size)
{
    if (response->status != 206) return len == size;
    char wanted[2 * RANGE_TEXT_SIZE];
    (void)snprintf(wanted, sizeof wanted, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, offset, offset + len - 1,
                   size);
    return nl_view_equal(nl_http_header(response, "Content-Range"), nl_view_str(wanted));
}

static nilas_status wrong_range(const s3_file *from, nilas_error *err)
{
    return nl_fail(err, NILAS_IO, "%s: the server sent other bytes than were asked for",
                   from->object.location);
}

static nilas_status read_part(void *arg, size_t index, nilas_error *err)
{
    const download *whole = arg;
    const s3_file *from = whole->from;
    size_t skip = index * PART_BYTES;
    size_t len = NL_MIN(whole->len - skip, PART_BYTES);
    uint64_t offset = whole->offset + skip;
    char range[RANGE_TEXT_SIZE];
    (void)snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + len - 1);
    nl_s3_call call = {"GET", .headers = {{"range", range}, {"if-match", from->version}}, .max_bytes = len,
                       .into = whole->into + skip};
    nl_http_response response = {0};
    nilas_status status = nl_s3_request(&from->object, &call, &response, err);
    if (response.status == 412)
        status = nl_fail(err, NILAS_IO, "%s was replaced while it was being read", from->object.location);
    else if (status == NILAS_OK &&
             (response.received != len || !has_range(&response, offset, len, from->file.size)))
        status = wrong_range(from, err);
    nl_http_response_free(&response);
    return status;
}

static nilas_status s3_read(nl_file *file, uint64_t offset, void *out, size_t len, nilas_error *err)
{
    const s3_file *from = (const s3_file *)file;
    uint64_t tail_offset = file->size - from->tail.len;
    download missing = {from, offset, out,
                        offset < tail_offset ? (size_t)NL_MIN(len, tail_offset - offset) : 0};
    if (missing.len < len)
        memcpy(missing.into + missing.len, from->tail.data + (offset + missing.len - tail_offset),
               len - missing.len);
    nl_ctx waiting = {.threads = NL_S3_PARALLEL_REQUESTS};
    return nl_parallel_for(&waiting, (missing.len + PART_BYTES - 1) / PART_BYTES, read_part, &missing, err);
}

static void s3_close(nl_file *file)
{
    s3_file *from = (s3_file *)file;
    nl_s3_object_close(&from->object);
    nl_buf_free(&from->tail);
    free(from);
}

static nilas_status take_tail(s3_file *from, nl_http_response *response, nilas_error *err)
{
    /* An empty object has no range to give. */
    if (response->status == 416) return NILAS_OK;
    NL_TRY(nl_s3_check(&from->object, response, err));
    int64_t size = (int64_t)response->body.len;
    nl_view range = nl_http_header(response, "Content-Range");
    const uint8_t *slash = memchr(range.data, '/', range.len);
    if (slash && !nl_parse_i64(nl_view_of(slash + 1, range.len - (size_t)(slash + 1 - range.data)), &size))
        size = -1;
    size_t len = response->body.len;
    if (size < (int64_t)len || (size && !has_range(response, (uint64_t)size - len, len, (uint64_t)size)))
        return wrong_range(from, err);
    from->file.size = (uint64_t)size;
    from->tail = response->body;
    response->body = (nl_buf){0};
    nl_view version = nl_http_header(response, "ETag");
    if (version.len && version.data[0] == '"')
        NL_TRY_ALLOC(from->version = nl_arena_copy(&from->object.settings.arena, version.data, version.len));
    return NILAS_OK;
}

static nilas_status open_with_tail(nl_ctx *ctx, const char *location, size_t tail_bytes, nl_file **out,
                                   nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_http_response response = {0};
    s3_file *from = calloc(1, sizeof *from);
    NL_TRY_ALLOC(from);
    NL_CHECK(nl_s3_object_open(ctx, location, &from->object, err));
    if (!*from->object.key || nl_ends_with(location, "/"))
        NL_CHECK(nl_fail(err, NILAS_INVALID, "%s is a folder, and no file", location));
    from->file = (nl_file){from->object.location, 0, true, s3_read, s3_close};
    char range[RANGE_TEXT_SIZE];
    (void)snprintf(range, sizeof range, "bytes=-%zu", tail_bytes);
    nl_s3_call call = {"GET", .headers = {{"range", range}}, .max_bytes = tail_bytes};
    NL_CHECK(nl_s3_send(&from->object, &call, &response, err));
    NL_CHECK(take_tail(from, &response, err));
    *out = &from->file;
    from = NULL;
cleanup:
    if (from) s3_close(&from->file);
    nl_http_response_free(&response);
    return status;
}

nilas_status nl_s3_open(nl_ctx *ctx, const char *location, nl_file **out, nilas_error *err)
{
    return open_with_tail(ctx, location, TAIL_BYTES, out, err);
}

nilas_status nl_s3_load(nl_ctx *ctx, const char *location, uint64_t max_bytes, nl_buf *out, nilas_error *err)
{
    nl_file *file = NULL;
    NL_TRY(open_with_tail(ctx, location, PART_BYTES, &file, err));
    nilas_status status = file->size > max_bytes ? nl_fail(err, NILAS_INVALID,
                                                           "%s is longer than the limit of %" PRIu64 " bytes",
                                                           location, max_bytes)
                                                 : nl_file_read_append(file, 0, file->size, out, err);
    nl_file_close(file);
    return status;
}
