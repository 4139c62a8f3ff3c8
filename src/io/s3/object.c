#include "io/s3/object.h"

#include "base/clock.h"
#include "base/str.h"
#include "io/s3/keys.h"
#include "io/setting.h"
#include "io/xml.h"

#define MAX_XML_BYTES ((size_t)16 << 20)

/* Buckets that proved to lie in another region than the settings say: "endpoint bucket", a NUL, the region.
 * Entries are never changed or freed, so reading takes no lock. */
static _Atomic(char *) moved_buckets[64];

nilas_status nl_s3_object_open(const nl_ctx *ctx, const char *location, nl_s3_object *object,
                               nilas_error *err)
{
    nilas_status status = NILAS_OK;
    *object = (nl_s3_object){.ctx = ctx};
    nl_s3_settings *settings = &object->settings;
    NL_CHECK(nl_s3_settings_load(ctx, location, settings, err));
    NL_CHECK_ALLOC(object->location = nl_arena_str(&settings->arena, location));
    const char *bucket = strstr(object->location, "://") + 3;
    size_t len = strcspn(bucket, "/");
    NL_CHECK_ALLOC(object->bucket = nl_arena_copy(&settings->arena, bucket, len));
    object->key = bucket + len + (bucket[len] == '/');
    /* Both become part of a host name. */
    if (!nl_is_host_part(nl_view_str(object->bucket)))
        status = nl_fail(err, NILAS_INVALID, "'%.100s' is no name for a bucket", object->bucket);
    else if (!nl_is_host_part(nl_view_str(settings->region)))
        status = nl_fail(err, NILAS_INVALID, "'%.100s' is no name for a region", settings->region);
cleanup:
    if (status != NILAS_OK) nl_error_prefix(err, "%s", location);
    return status;
}

void nl_s3_object_close(nl_s3_object *object)
{
    nl_s3_settings_free(&object->settings);
}

static const char *region_of(const nl_s3_object *object, const char *bucket_id)
{
    const char *region = object->settings.region;
    for (size_t i = 0; i < NL_COUNT(moved_buckets); i++) {
        const char *entry = atomic_load(&moved_buckets[i]);
        if (!entry) break;
        if (strcmp(entry, bucket_id) == 0) region = entry + strlen(entry) + 1;
    }
    return region;
}

static void remember_region(const char *bucket_id, nl_view region)
{
    char *entry = nl_format("%s%c%.*s", bucket_id, 0, NL_VIEW_ARGS(region));
    for (size_t i = 0; entry && i < NL_COUNT(moved_buckets); i++) {
        char *empty = NULL;
        if (atomic_compare_exchange_strong(&moved_buckets[i], &empty, entry)) return;
    }
    free(entry);
}

static void put_url(nl_buf *url, const nl_s3_object *object, const nl_s3_call *call, const char *region)
{
    const char *endpoint = object->settings.endpoint;
    const char *host = endpoint ? strstr(endpoint, "://") + 3 : NULL;
    /* A certificate for *.s3 does not cover a name with dots, and a host name has no case. */
    bool in_path = object->settings.path_style || strpbrk(object->bucket, "._ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    nl_buf_put_view(url,
                    endpoint ? nl_view_of(endpoint, (size_t)(host - endpoint)) : nl_view_str("https://"));
    if (!in_path) nl_buf_printf(url, "%s.", object->bucket);
    if (endpoint)
        nl_buf_put_str(url, host);
    else
        nl_buf_printf(url, "s3.%s.amazonaws.com%s", region, nl_starts_with(region, "cn-") ? ".cn" : "");
    if (in_path) nl_buf_printf(url, "/%s", object->bucket);
    if (!in_path || !call->on_bucket) nl_buf_put_u8(url, '/');
    if (!call->on_bucket) nl_buf_put_percent(url, nl_view_str(object->key), "/");
    if (call->query) nl_buf_printf(url, "?%s", call->query);
}

static nl_view error_part(const nl_http_response *response, const char *name)
{
    return nl_xml_find(nl_xml_find(nl_buf_view(&response->body), "Error"), name);
}

static bool has_code(const nl_http_response *response, const char *code)
{
    return nl_view_equal(error_part(response, "Code"), nl_view_str(code));
}

static bool timed_out(const nl_http_response *response)
{
    return !nl_http_ok(response) &&
           (has_code(response, "RequestTimeout") || has_code(response, "ConditionalRequestConflict"));
}

/* Joining an upload's parts can fail after its status of 200 was sent: with an error in the body, or with
 * nothing there but the white space that kept the connection alive. So only a whole result is a success. */
static bool failed_late(const nl_http_response *response)
{
    nl_view body = nl_buf_view(&response->body);
    nl_view contents;
    if (!nl_http_ok(response)) return timed_out(response);
    return !nl_xml_next(&(nl_view){body.data, body.len}, "CompleteMultipartUploadResult", &contents) &&
           !nl_xml_next(&body, "InitiateMultipartUploadResult", &contents);
}

static nilas_status send_signed(const nl_s3_object *object, const nl_s3_call *call, const char *region,
                                const nl_aws_keys *keys, nl_http_response *response, nilas_error *err)
{
    nl_buf url = {0};
    put_url(&url, object, call, region);
    bool post = nl_str_equal(call->method, "POST");
    nl_http_request request = {
        .method = call->method,
        .url = nl_buf_cstr(&url),
        .body = call->body,
        .max_bytes = call->max_bytes ? call->max_bytes : MAX_XML_BYTES,
        .into = call->into,
        .max_attempts = object->settings.max_attempts,
        .ca_file = object->settings.ca_file,
        .is_transient = post ? failed_late : timed_out,
    };
    if (!url.failed) nl_aws_sign(&request, call->headers, keys, region, "s3", nl_now_ms());
    nilas_status status = url.failed ? nl_no_memory(err) : nl_http_send(object->ctx, &request, response, err);
    if (status == NILAS_OK && post && nl_http_ok(response) && failed_late(response)) {
        response->status = 500;
        if (!error_part(response, "Code").len) {
            response->body.len = 0;
            nl_buf_put_str(
                &response->body,
                "<Error><Code>Incomplete</Code><Message>the reply ended with no result</Message></Error>");
        }
    }
    if (status == NILAS_IO)
        nl_error_append(err, "; check the network, and %s if you set it",
                        object->settings.is_google ? "NILAS_GCS_ENDPOINT" : "AWS_ENDPOINT_URL");
    nl_buf_free(&request.headers);
    nl_buf_free(&url);
    return status;
}

/* A reply to HEAD has no body to give the cause. */
static bool may_have_expired(const nl_http_response *response)
{
    if (response->status != 400 && response->status != 403) return false;
    return (response->status == 400 && !response->body.len) || has_code(response, "ExpiredToken") ||
           has_code(response, "TokenRefreshRequired") || has_code(response, "InvalidAccessKeyId");
}

static nilas_status send_to_region(const nl_s3_object *object, const nl_s3_call *call, const char *region,
                                   nl_http_response *response, nilas_error *err)
{
    const nl_aws_identity *who = &object->settings.identity;
    for (bool is_first = true;; is_first = false) {
        nl_aws_keys keys = {0};
        NL_TRY(nl_aws_keys_get(object->ctx, who, &keys, err));
        nilas_status status = send_signed(object, call, region, &keys, response, err);
        bool again =
            is_first && status == NILAS_OK && may_have_expired(response) && nl_aws_keys_refused(who, &keys);
        nl_aws_keys_free(&keys);
        if (!again) return status;
    }
}

nilas_status nl_s3_send(const nl_s3_object *object, const nl_s3_call *call, nl_http_response *response,
                        nilas_error *err)
{
    nilas_status status = NILAS_OK;
    const char *endpoint = object->settings.endpoint;
    char *bucket_id = nl_format("%s %s", endpoint ? endpoint : "", object->bucket);
    char *true_region = NULL;
    NL_CHECK_ALLOC(bucket_id);
    const char *region = region_of(object, bucket_id);
    NL_CHECK(send_to_region(object, call, region, response, err));
    if (response->status != 301 && response->status != 307 && response->status != 400) goto cleanup;
    nl_view named = nl_http_header(response, "x-amz-bucket-region");
    if (!named.len) named = error_part(response, "Region");
    if (!nl_is_host_part(named) || nl_view_equal(named, nl_view_str(region))) goto cleanup;
    remember_region(bucket_id, named);
    NL_CHECK_ALLOC(true_region = nl_format("%.*s", NL_VIEW_ARGS(named)));
    status = send_to_region(object, call, true_region, response, err);
cleanup:
    if (status != NILAS_OK && status != NILAS_CANCELLED) nl_error_prefix(err, "%s", object->location);
    free(bucket_id);
    free(true_region);
    return status;
}

static const char *advice_for(const nl_s3_object *object, const nl_http_response *response)
{
    if (has_code(response, "NoSuchBucket")) return "; create the bucket first";
    if (has_code(response, "ExpiredToken")) return "; get new credentials";
    if (has_code(response, "RequestTimeTooSkewed")) return "; set this machine's clock";
    if (response->status / 100 == 3) return "; check AWS_REGION and AWS_ENDPOINT_URL";
    if (response->status != 401 && response->status != 403) return "";
    if (object->settings.identity.kind != NL_AWS_NOBODY)
        return "; check the credentials and what they may do";
    if (object->settings.is_google)
        return "; set NILAS_GCS_ACCESS_KEY_ID and NILAS_GCS_SECRET to an HMAC key";
    return "; no credentials were found, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "
           "or on EC2 NILAS_AWS_INSTANCE_ROLE=true";
}

nilas_status nl_s3_check(const nl_s3_object *object, const nl_http_response *response, nilas_error *err)
{
    if (nl_http_ok(response)) return NILAS_OK;
    nl_view code = error_part(response, "Code");
    /* A missing bucket must not pass for a missing file or an empty folder. */
    if (response->status == 404 && (!response->body.len || has_code(response, "NoSuchKey")))
        return nl_fail(err, NILAS_NOT_FOUND, "%s: no such object", object->location);
    nl_buf message = {0};
    if (code.len) nl_buf_printf(&message, " %.*s: ", NL_VIEW_ARGS(code));
    nl_xml_put_text(&message, error_part(response, "Message"));
    if (message.len && message.data[message.len - 1] == '.') message.len--;
    for (size_t i = 0; i < message.len; i++) message.data[i] = NL_MAX(message.data[i], (uint8_t)' ');
    nl_error_set(err, NILAS_IO, "%s: %s answered %d%.300s", object->location,
                 object->settings.is_google ? "Cloud Storage" : "S3", response->status,
                 nl_buf_cstr(&message));
    if (response->attempts > 1) nl_error_append(err, " (after %d attempts)", response->attempts);
    nl_error_append(err, "%s", advice_for(object, response));
    nl_buf_free(&message);
    return NILAS_IO;
}

nilas_status nl_s3_request(const nl_s3_object *object, const nl_s3_call *call, nl_http_response *response,
                           nilas_error *err)
{
    NL_TRY(nl_s3_send(object, call, response, err));
    return nl_s3_check(object, response, err);
}
