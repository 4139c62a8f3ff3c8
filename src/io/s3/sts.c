#include "io/s3/sts.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/str.h"
#include "io/s3/keys.h"
#include "io/s3/object.h"
#include "io/xml.h"

#define MAX_REPLY_BYTES ((size_t)64 << 10)
#define MAX_POLICY_BYTES 2048
#define ATTEMPTS 3
#define MAX_SESSION_BYTES 64

/* "aws-cn" of "arn:aws-cn:iam::...". */
static nl_view partition_of(const char *role)
{
    if (!role || !nl_starts_with(role, "arn:aws")) return nl_view_str("aws");
    return nl_view_of(role + strlen("arn:"), strcspn(role + strlen("arn:"), ":"));
}

static json_t *resource(const nl_sts_wish *wish, const char *path, const char *ending)
{
    return json_sprintf("arn:%.*s:s3:::%s%s", NL_VIEW_ARGS(partition_of(wish->role)), path, ending);
}

/* These return false when memory ran out. */
static bool add_take(json_t *statements, const char *effect, json_t *actions, json_t *resources,
                     json_t *condition)
{
    return json_array_append_new(statements,
                                 json_pack("{s:s,s:o,s:o,s:o*}", "Effect", effect, "Action", actions,
                                           "Resource", resources, "Condition", condition)) == 0;
}

static bool add_patterns(json_t *statements, const nl_sts_wish *wish, const char *effect, const char *before,
                         const char *const *patterns)
{
    if (!patterns || !*patterns) return true;
    json_t *resources = json_array();
    bool ok = true;
    for (; *patterns; patterns++)
        ok &= json_array_append_new(resources, resource(wish, before, *patterns)) == 0;
    return add_take(statements, effect,
                    json_pack("[s,s,s]", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"),
                    resources, NULL) &&
           ok;
}

/* Without the right to list, a name that is free is a 403, which a writer does not take for that. */
static bool add_writing(json_t *statements, const nl_sts_wish *wish, const char *bucket)
{
    const char *path = strstr(wish->writable, "://") + 3;
    if (!add_patterns(statements, wish, "Allow", path, (const char *[]){"/*", NULL})) return false;
    json_t *below =
        json_pack("{s:{s:o}}", "StringLike", "s3:prefix", json_sprintf("%s/*", path + strlen(bucket) + 1));
    return below &&
           add_take(statements, "Allow", json_string("s3:ListBucket"), resource(wish, bucket, ""), below);
}

static void put_policy(nl_buf *out, const nl_sts_wish *wish, const char *bucket, bool with_patterns)
{
    char *readable = nl_format("%s/", strstr(wish->readable, "://") + 3);
    json_t *policy = json_pack("{s:s,s:[]}", "Version", "2012-10-17", "Statement");
    json_t *statements = json_object_get(policy, "Statement");
    bool ok =
        readable &&
        add_take(statements, "Allow", json_string("s3:GetObject"), resource(wish, readable, "*"), NULL) &&
        (!wish->writable || add_writing(statements, wish, bucket));
    if (ok && with_patterns)
        ok = add_patterns(statements, wish, "Allow", readable, wish->also_writable) &&
             add_patterns(statements, wish, "Deny", "", wish->spared);
    out->len = 0;
    out->failed |= !ok;
    if (ok) nl_buf_put_json(out, policy);
    json_decref(policy);
    free(readable);
}

static void put_form(nl_buf *form, const nl_sts_wish *wish, const nl_s3_object *folder)
{
    char session[MAX_SESSION_BYTES + 1] = "nilas-";
    size_t len = strlen(session);
    for (const char *at = wish->session; *at && len < MAX_SESSION_BYTES; at++)
        session[len++] = (char)((isascii(*at) && isalnum(*at)) || strchr("+=,.@-", *at) ? *at : '_');
    nl_buf text = {0};
    put_policy(&text, wish, folder->bucket, true);
    if (text.len > MAX_POLICY_BYTES) put_policy(&text, wish, folder->bucket, false);
    nl_buf_printf(form, "Action=AssumeRole&Version=2011-06-15&DurationSeconds=%lld",
                  (long long)(wish->duration_ms / 1000));
    nl_http_put_field(form, "RoleArn", wish->role);
    nl_http_put_field(form, "RoleSessionName", session);
    nl_http_put_field(form, "ExternalId", wish->external_id);
    nl_http_put_field(form, "Policy", nl_buf_cstr(&text));
    form->failed |= text.failed;
    nl_buf_free(&text);
}

static char *url_for(const nl_sts_wish *wish, const nl_s3_settings *settings)
{
    const char *endpoint = wish->endpoint ? wish->endpoint : settings->endpoint;
    if (endpoint) return nl_format("%s%s", endpoint, nl_ends_with(endpoint, "/") ? "" : "/");
    return nl_format("https://sts.%s.amazonaws.com%s/", settings->region,
                     nl_starts_with(settings->region, "cn-") ? ".cn" : "");
}

static nilas_status read_reply(const nl_http_response *response, json_t **out, nilas_error *err)
{
    static const char *const NAMES[] = {"AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"};
    nilas_status status = NILAS_OK;
    nl_view body = nl_buf_view(&response->body);
    if (!nl_http_ok(response))
        return nl_fail(err, NILAS_IO, "STS answered %d %.*s: %.*s", response->status,
                       NL_VIEW_ARGS(nl_xml_find(body, "Code")), NL_VIEW_ARGS(nl_xml_find(body, "Message")));
    nl_buf text = {0};
    json_t *credentials = json_object();
    for (size_t i = 0; i < NL_COUNT(NAMES); i++) {
        text.len = 0;
        nl_view found = nl_view_trim(nl_xml_find(nl_xml_find(body, "Credentials"), NAMES[i]));
        if (!found.len && i == NL_COUNT(NAMES) - 1) break;
        if (!nl_xml_put_text(&text, found) || !text.len)
            NL_CHECK(nl_fail(err, NILAS_IO, "STS gave no %s", NAMES[i]));
        NL_CHECK_ALLOC(json_object_set_new(credentials, NAMES[i], nl_json_text(nl_buf_cstr(&text))) == 0 &&
                       !text.failed);
    }
    *out = json_incref(credentials);
cleanup:
    json_decref(credentials);
    nl_buf_free(&text);
    return status;
}

nilas_status nl_sts_ask(const nl_ctx *ctx, const char *url, const char *region, const char *ca_file,
                        const nl_aws_keys *keys, const nl_buf *form, json_t **out, nilas_error *err)
{
    NL_TRY_ALLOC(!form->failed);
    if (!strstr(url, "://"))
        return nl_fail(err, NILAS_INVALID, "the address must start with http:// or https://");
    nl_http_request request = {"POST",
                               url,
                               .body = nl_buf_view(form),
                               .max_bytes = MAX_REPLY_BYTES,
                               .max_attempts = ATTEMPTS,
                               .ca_file = ca_file};
    nl_http_response response = {0};
    const nl_s3_header headers[NL_S3_MAX_HEADERS] = {{"content-type", "application/x-www-form-urlencoded"}};
    nl_aws_sign(&request, headers, keys, region, "sts", nl_now_ms());
    nilas_status status = nl_http_send(ctx, &request, &response, err);
    if (status == NILAS_OK) status = read_reply(&response, out, err);
    nl_http_response_free(&response);
    nl_buf_free(&request.headers);
    return status;
}

nilas_status nl_sts_assume_role(const nl_ctx *ctx, const nl_sts_wish *wish, json_t **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_s3_object folder;
    nl_buf form = {0};
    nl_aws_keys keys = {0};
    json_t *got = NULL;
    char *url = NULL;
    NL_CHECK(nl_s3_object_open(ctx, wish->readable, &folder, err));
    /* A policy would take these for wildcards and variables. */
    if (!*folder.key || strpbrk(folder.key, "*?$") || (wish->writable && strpbrk(wish->writable, "*?$")))
        NL_CHECK(nl_fail(err, NILAS_UNSUPPORTED, "no credential can be confined to %s", wish->readable));
    put_form(&form, wish, &folder);
    NL_CHECK_ALLOC(url = url_for(wish, &folder.settings));
    NL_CHECK(nl_aws_keys_get(ctx, &folder.settings.identity, &keys, err));
    status = nl_sts_ask(ctx, url, folder.settings.region, folder.settings.ca_file, &keys, &form, &got, err);
    if (status != NILAS_OK) nl_error_prefix(err, "cannot get credentials from %s", url);
    if (status != NILAS_OK) goto cleanup;
    NL_CHECK_ALLOC(*out = json_pack("{s:O,s:O,s:O}", "s3.access-key-id", json_object_get(got, "AccessKeyId"),
                                    "s3.secret-access-key", json_object_get(got, "SecretAccessKey"),
                                    "s3.session-token", json_object_get(got, "SessionToken")));
cleanup:
    json_decref(got);
    nl_aws_keys_free(&keys);
    nl_buf_free(&form);
    free(url);
    nl_s3_object_close(&folder);
    return status;
}
