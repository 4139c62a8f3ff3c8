/* Writing objects. A small one is one request at the end. A large one is a multipart upload, whose parts are
 * sent while more is written.
 *
 *   From       To         On                            Requests
 *   buffering  published  finish                        PutObject
 *   buffering  uploading  a write past the first part   CreateMultipartUpload, then UploadPart for each
 *   uploading  published  finish                        the last UploadPart, and CompleteMultipartUpload
 *   uploading  aborted    close                         AbortMultipartUpload
 *
 * `upload_query` is set exactly while the store has an upload open. A part's task or the finish sets it.
 *
 * Invariants:
 * 1. Nothing is visible until the last request succeeds, and then it is durable.
 * 2. A part is sent only when more bytes follow it, or at the finish. So none is empty, and all but the last
 *    are full.
 * 3. At most `waiting.threads` parts are in flight. They are collected in order, so `receipts` lists them as
 * S3 requires.
 * 4. An upload is aborted only after its parts have stopped, so that none arrives later and stays.
 * 5. The object carries `write_id`, so a retry that meets its own earlier success counts as one. */
#include <stdio.h>

#include <openssl/evp.h>

#include "base/assert.h"
#include "base/hash.h"
#include "base/pool.h"
#include "base/str.h"
#include "io/remote_cache.h"
#include "io/s3/object.h"
#include "io/xml.h"

#define FIRST_PART_BYTES ((size_t)8 << 20)
/* The least that S3 takes. A commit waits for its files, whose uploads so start and end sooner. */
#define NEW_FILE_PART_BYTES ((size_t)5 << 20)
/* Some stores, such as R2, take only parts of one size. Only an object that would not fit in S3's 10,000
 * parts otherwise, past 62 GiB or a new file's 39, has larger ones; they then double again and again. */
#define PARTS_OF_ONE_SIZE 8000
#define PARTS_PER_DOUBLING 100
#define MAX_DOUBLINGS 9
#define MAX_PARTS 10000
#define BYTES_AT_ONCE ((size_t)32 << 20)
#define CHECKSUM_TEXT_SIZE 25
#define WRITE_ID_HEADER "x-amz-meta-nilas-write"

typedef struct s3_sink {
    nl_sink sink;
    nl_s3_object object;
    bool must_be_new;
    size_t first_part_bytes;
    char write_id[NL_UUID_TEXT_SIZE]; /* Tells our object from another's when a reply was lost. */
    nl_buf pending;
    char *upload_query; /* "uploadId=...", while an upload of parts is open. */
    pthread_mutex_t start_lock;
    nilas_error start_outcome;
    nl_ctx waiting;
    nl_pipeline *parts;
    int part_count;
    nl_buf receipts;
} s3_sink;

typedef struct part {
    s3_sink *to;
    int number;
    nl_buf bytes;
    nl_http_response response;
} part;

static void free_part(void *arg)
{
    part *one = arg;
    nl_buf_free(&one->bytes);
    nl_http_response_free(&one->response);
    free(one);
}

/* A bucket with Object Lock refuses an upload without a checksum, and this is the one that every store knows.
 */
static nl_s3_header checksum_header(nl_view body, char text[CHECKSUM_TEXT_SIZE])
{
    uint8_t digest[NL_MD5_SIZE];
    nl_md5(body, digest);
    EVP_EncodeBlock((uint8_t *)text, digest, sizeof digest);
    return (nl_s3_header){"content-md5", text};
}

static nilas_status start_upload(s3_sink *to, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_http_response response = {0};
    nl_buf id = {0};
    nl_buf query = {0};
    nl_s3_call call = {
        "POST", .query = "uploads=",
        .headers = {{"content-type", "application/octet-stream"}, {WRITE_ID_HEADER, to->write_id}}};
    NL_CHECK(nl_s3_request(&to->object, &call, &response, err));
    if (!nl_xml_put_text(&id, nl_xml_find(nl_buf_view(&response.body), "UploadId")) || !id.len)
        NL_CHECK(nl_fail(err, NILAS_IO, "%s: the server did not start an upload", to->sink.location));
    nl_buf_put_str(&query, "uploadId=");
    nl_buf_put_percent(&query, nl_buf_view(&id), "");
    to->upload_query = nl_buf_take_str(&query);
    NL_CHECK_ALLOC(!id.failed && to->upload_query);
cleanup:
    nl_buf_free(&id);
    nl_http_response_free(&response);
    return status;
}

/* The first to get here starts the upload, so that no write has to wait for that. */
static nilas_status ensure_started(s3_sink *to, nilas_error *err)
{
    pthread_mutex_lock(&to->start_lock);
    nilas_error *outcome = &to->start_outcome;
    if (!to->upload_query && outcome->status == NILAS_OK) outcome->status = start_upload(to, outcome);
    pthread_mutex_unlock(&to->start_lock);
    return outcome->status == NILAS_OK ? NILAS_OK : nl_fail(err, outcome->status, "%s", outcome->message);
}

static nilas_status send_part(void *arg, nilas_error *err)
{
    part *one = arg;
    char checksum[CHECKSUM_TEXT_SIZE];
    nl_s3_header checked = checksum_header(nl_buf_view(&one->bytes), checksum);
    NL_TRY(ensure_started(one->to, err));
    char *query = nl_format("partNumber=%d&%s", one->number, one->to->upload_query);
    NL_TRY_ALLOC(query);
    nl_s3_call call = {"PUT", .query = query, .headers = {checked}, .body = nl_buf_view(&one->bytes)};
    nilas_status status = nl_s3_request(&one->to->object, &call, &one->response, err);
    free(query);
    nl_buf_free(&one->bytes);
    return status;
}

static nilas_status collect_part(s3_sink *to, nilas_error *err)
{
    void *arg = NULL;
    nilas_status status = nl_pipeline_pop(to->parts, &arg, err);
    const part *one = arg;
    nl_view tag = nl_http_header(&one->response, "ETag");
    nl_buf_printf(&to->receipts, "<Part><PartNumber>%d</PartNumber><ETag>%.*s</ETag></Part>", one->number,
                  NL_VIEW_ARGS(tag));
    free_part(arg);
    return status;
}

static nilas_status push_part(s3_sink *to, nilas_error *err)
{
    if (!to->parts) {
        NL_TRY_ALLOC(to->parts = nl_pipeline_new(&to->waiting));
        nl_buf_put_str(&to->receipts, "<CompleteMultipartUpload>");
    }
    if (to->part_count == MAX_PARTS)
        return nl_fail(err, NILAS_INVALID, "%s is too large for S3", to->sink.location);
    if (nl_pipeline_len(to->parts) == (size_t)to->waiting.threads) NL_TRY(collect_part(to, err));
    NL_ASSERT(to->pending.len && nl_pipeline_len(to->parts) < (size_t)to->waiting.threads);
    part *one = calloc(1, sizeof *one);
    NL_TRY_ALLOC(one);
    *one = (part){to, ++to->part_count, to->pending};
    to->pending = (nl_buf){0};
    nilas_status status = nl_pipeline_push(to->parts, send_part, one, err);
    if (status != NILAS_OK) free_part(one);
    return status;
}

static size_t part_bytes(const s3_sink *to)
{
    int index = to->part_count;
    int doublings = index < PARTS_OF_ONE_SIZE ? 0 : (index - PARTS_OF_ONE_SIZE) / PARTS_PER_DOUBLING + 1;
    return to->first_part_bytes << NL_MIN(doublings, MAX_DOUBLINGS);
}

static nilas_status s3_write(nl_sink *sink, const void *data, size_t len, nilas_error *err)
{
    s3_sink *to = (s3_sink *)sink;
    for (nl_cursor rest = nl_cursor_of(nl_view_of(data, len)); nl_cursor_left(&rest);) {
        size_t room = part_bytes(to) - to->pending.len;
        if (!room) {
            NL_TRY(push_part(to, err));
            continue;
        }
        if (to->parts || to->pending.len + len > to->first_part_bytes / 8)
            NL_TRY_ALLOC(nl_buf_reserve(&to->pending, room));
        nl_buf_put_view(&to->pending, nl_cursor_bytes(&rest, NL_MIN(room, nl_cursor_left(&rest))));
        NL_TRY_ALLOC(!to->pending.failed);
    }
    return NILAS_OK;
}

static bool holds_our_write(const s3_sink *to)
{
    nl_http_response response = {0};
    bool ours = nl_s3_request(&to->object, &(nl_s3_call){.method = "HEAD"}, &response, NULL) == NILAS_OK &&
                nl_view_equal(nl_http_header(&response, WRITE_ID_HEADER), nl_view_str(to->write_id));
    nl_http_response_free(&response);
    return ours;
}

/* Sends the request that makes the object visible; its last header is left for the condition. */
static nilas_status publish(const s3_sink *to, nl_s3_call call, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_http_response response = {0};
    nl_s3_header *condition = &call.headers[NL_S3_MAX_HEADERS - 1];
    *condition = (nl_s3_header){"if-none-match", to->must_be_new ? "*" : NULL};
    NL_ASSERT(!to->parts || (!nl_pipeline_len(to->parts) && !to->pending.len));
    /* Google's interface takes no such condition on a write, so look first. */
    if (condition->value && to->object.settings.is_google) {
        status = nl_s3_request(&to->object, &(nl_s3_call){.method = "HEAD"}, &response, err);
        if (status == NILAS_OK) status = nl_fail(err, NILAS_EXISTS, "%s already exists", to->sink.location);
        if (status != NILAS_NOT_FOUND) goto cleanup;
        condition->value = NULL;
    }
    NL_CHECK(nl_s3_send(&to->object, &call, &response, err));
    if (response.status == 501 && condition->value) {
        condition->value = NULL; /* This server has no conditional writes. */
        NL_CHECK(nl_s3_send(&to->object, &call, &response, err));
    }
    /* libcurl itself repeats a request whose kept connection closed, so even a first attempt can meet its own
     * result. */
    if ((response.status == 412 || response.status == 404) && holds_our_write(to)) goto cleanup;
    /* The parts may have been joined although no reply said so. */
    if (to->parts && response.status >= 500 && holds_our_write(to)) goto cleanup;
    status = response.status == 412 ? nl_fail(err, NILAS_EXISTS, "%s already exists", to->sink.location)
                                    : nl_s3_check(&to->object, &response, err);
cleanup:
    nl_http_response_free(&response);
    return status;
}

static nilas_status s3_finish(nl_sink *sink, nilas_error *err)
{
    s3_sink *to = (s3_sink *)sink;
    if (!to->parts) {
        nl_s3_call put = {
            "PUT", .body = nl_buf_view(&to->pending),
            .headers = {{"content-type", "application/octet-stream"}, {WRITE_ID_HEADER, to->write_id}}};
        char checksum[CHECKSUM_TEXT_SIZE];
        put.headers[2] = checksum_header(put.body, checksum);
        NL_TRY(publish(to, put, err));
        if (to->must_be_new && put.body.len <= NL_REMOTE_TAIL_BYTES)
            nl_remote_cache_put(to->object.ctx, sink->location, put.body.len, put.body);
        return NILAS_OK;
    }
    NL_TRY(push_part(to, err));
    NL_TRY(ensure_started(to, err)); /* While the parts are hashed. */
    while (nl_pipeline_len(to->parts)) NL_TRY(collect_part(to, err));
    nl_buf_put_str(&to->receipts, "</CompleteMultipartUpload>");
    NL_TRY_ALLOC(!to->receipts.failed);
    nl_s3_call join = {"POST", .query = to->upload_query, .headers = {{"content-type", "application/xml"}},
                       .body = nl_buf_view(&to->receipts)};
    NL_TRY(publish(to, join, err));
    free(to->upload_query);
    to->upload_query = NULL;
    return NILAS_OK;
}

static void s3_close(nl_sink *sink)
{
    s3_sink *to = (s3_sink *)sink;
    nl_pipeline_free(to->parts, free_part);
    if (to->sink.location && !to->must_be_new) nl_remote_cache_forget(to->sink.location);
    if (to->upload_query) {
        /* The parts of an open upload are charged for, and no listing shows them. */
        nl_http_response response = {0};
        to->object.settings.max_attempts = 2;
        nl_s3_send(&to->object, &(nl_s3_call){"DELETE", .query = to->upload_query}, &response, NULL);
        nl_http_response_free(&response);
    }
    nl_s3_object_close(&to->object);
    nl_buf_free(&to->pending);
    nl_buf_free(&to->receipts);
    free(to->upload_query);
    pthread_mutex_destroy(&to->start_lock);
    free(to);
}

nilas_status nl_s3_create(nl_ctx *ctx, const char *location, nl_create_mode mode, nl_sink **out,
                          nilas_error *err)
{
    s3_sink *to = calloc(1, sizeof *to);
    NL_TRY_ALLOC(to);
    pthread_mutex_init(&to->start_lock, NULL);
    nilas_status status = nl_s3_object_open(ctx, location, &to->object, err);
    if (status == NILAS_OK && (!*to->object.key || nl_ends_with(location, "/")))
        status = nl_fail(err, NILAS_INVALID, "%s is a folder, and no file", location);
    if (status != NILAS_OK) {
        s3_close(&to->sink);
        return status;
    }
    to->sink = (nl_sink){to->object.location, 0, s3_write, s3_finish, s3_close};
    to->must_be_new = mode == NL_CREATE_NEW;
    to->first_part_bytes = to->must_be_new ? NEW_FILE_PART_BYTES : FIRST_PART_BYTES;
    to->waiting.threads = (int)(BYTES_AT_ONCE / to->first_part_bytes);
    nl_uuid_random(to->write_id);
    *out = &to->sink;
    return NILAS_OK;
}
