#include "io/s3/keys.h"

#include "base/clock.h"
#include "io/command.h"
#include "io/lease.h"
#include "io/s3/sts.h"
#include "io/setting.h"
#include "io/stamp.h"

#define MAX_REPLY_BYTES ((size_t)64 << 10)
#define ATTEMPTS 3

/* Each of the functions that ask gives an object with AccessKeyId, SecretAccessKey, and perhaps Expiration,
 * and SessionToken or Token. */

/* The parser's own message would quote the text. */
static nilas_status parse_reply(nl_view text, json_t **out, nilas_error *err)
{
    return nl_json_parse(text, "", out, NULL) == NILAS_OK ? NILAS_OK
                                                          : nl_fail(err, NILAS_IO, "it gave no JSON");
}

static nilas_status ask_process(const nl_ctx *ctx, const nl_aws_identity *who, json_t **out, nilas_error *err)
{
    nl_buf text = {0};
    nilas_status status = nl_command_output(ctx, who->command, MAX_REPLY_BYTES, &text, err);
    if (status == NILAS_OK) status = parse_reply(nl_buf_view(&text), out, err);
    if (status == NILAS_OK && nl_json_int(*out, "Version", 0) != 1)
        status = nl_fail(err, NILAS_IO, "its Version is not 1");
    nl_buf_free(&text);
    return status;
}

static nilas_status ask_agent(const nl_ctx *ctx, const char *method, const char *url, nl_s3_header header,
                              nl_http_response *response, nilas_error *err)
{
    NL_TRY_ALLOC(url);
    nl_http_request request = {method, url, .max_bytes = MAX_REPLY_BYTES, .max_attempts = ATTEMPTS,
                               .shuns_proxy = nl_starts_with(url, "http:")};
    if (header.value) nl_http_add_header(&request, header.name, header.value);
    nilas_status status = nl_http_send(ctx, &request, response, err);
    nl_buf_free(&request.headers);
    if (status != NILAS_OK || nl_http_ok(response)) return status;
    return nl_fail(err, NILAS_IO, "it answered %d", response->status);
}

static nilas_status ask_container(const nl_ctx *ctx, const nl_aws_identity *who, json_t **out,
                                  nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_http_response response = {0};
    char *token = NULL;
    if (who->token_file) NL_CHECK(nl_lease_read_token(who->token_file, &token, err));
    nl_s3_header header = {"Authorization", nl_either(token, who->token)};
    NL_CHECK(ask_agent(ctx, "GET", who->url, header, &response, err));
    status = parse_reply(nl_buf_view(&response.body), out, err);
cleanup:
    nl_http_response_free(&response);
    free(token);
    return status;
}

/* Version 2 of the metadata service: a token, the role's name, and then its keys. */
static nilas_status ask_instance(const nl_ctx *ctx, const nl_aws_identity *who, json_t **out,
                                 nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_http_response response = {0};
    nl_arena arena = {0};
    const char *slash = nl_ends_with(who->url, "/") ? "" : "/";
    NL_CHECK(ask_agent(ctx, "PUT", nl_arena_printf(&arena, "%s%slatest/api/token", who->url, slash),
                       (nl_s3_header){"X-aws-ec2-metadata-token-ttl-seconds", "300"}, &response, err));
    nl_s3_header token = {"X-aws-ec2-metadata-token", nl_arena_str(&arena, nl_buf_cstr(&response.body))};
    const char *roles =
        nl_arena_printf(&arena, "%s%slatest/meta-data/iam/security-credentials/", who->url, slash);
    NL_CHECK_ALLOC(!arena.failed);
    status = ask_agent(ctx, "GET", roles, token, &response, err);
    if (response.status == 404) nl_error_append(err, "; the instance has no role");
    if (status != NILAS_OK) goto cleanup;
    const char *name = nl_buf_cstr(&response.body);
    NL_CHECK(ask_agent(ctx, "GET", nl_arena_printf(&arena, "%s%.*s", roles, (int)strcspn(name, "\r\n"), name),
                       token, &response, err));
    status = parse_reply(nl_buf_view(&response.body), out, err);
cleanup:
    nl_http_response_free(&response);
    nl_arena_free(&arena);
    return status;
}

static nilas_status ask_sts(const nl_ctx *ctx, const nl_aws_identity *who, json_t **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_aws_keys caller = {0};
    nl_buf form = {0};
    char *token = NULL;
    if (who->caller) NL_CHECK(nl_aws_keys_get(ctx, who->caller, &caller, err));
    if (who->token_file) NL_CHECK(nl_lease_read_token(who->token_file, &token, err));
    nl_buf_printf(&form, "Action=AssumeRole%s&Version=2011-06-15", token ? "WithWebIdentity" : "");
    nl_http_put_field(&form, "RoleArn", who->role);
    nl_http_put_field(&form, "RoleSessionName", nl_either(who->session, "nilas"));
    nl_http_put_field(&form, "ExternalId", who->external_id);
    nl_http_put_field(&form, "DurationSeconds", who->duration_s);
    nl_http_put_field(&form, "WebIdentityToken", token);
    status = nl_sts_ask(ctx, who->url, who->region, who->ca_file, &caller, &form, out, err);
cleanup:
    nl_aws_keys_free(&caller);
    nl_buf_free(&form);
    free(token);
    return status;
}

static nilas_status fetch(const nl_ctx *ctx, const void *arg, json_t **out, int64_t *out_expires_ms,
                          nilas_error *err)
{
    const nl_aws_identity *who = arg;
    nilas_status status = NILAS_OK;
    json_t *reply = NULL;
    NL_CHECK(who->kind == NL_AWS_PROCESS     ? ask_process(ctx, who, &reply, err)
             : who->kind == NL_AWS_CONTAINER ? ask_container(ctx, who, &reply, err)
             : who->kind == NL_AWS_INSTANCE  ? ask_instance(ctx, who, &reply, err)
                                             : ask_sts(ctx, who, &reply, err));
    if (!*nl_json_str(reply, "AccessKeyId", "") || !*nl_json_str(reply, "SecretAccessKey", ""))
        NL_CHECK(nl_fail(err, NILAS_IO, "it gave no AccessKeyId and SecretAccessKey"));
    const json_t *ends = json_object_get(reply, "Expiration");
    *out_expires_ms = ends && !json_is_null(ends)
                          ? nl_stamp_parse_iso(nl_view_str(nl_json_str(reply, "Expiration", "")))
                          : NL_LEASE_FOREVER;
    if (*out_expires_ms < 0) NL_CHECK(nl_fail(err, NILAS_IO, "its Expiration is no time"));
    *out = json_incref(reply);
cleanup:
    if (status != NILAS_OK && status != NILAS_CANCELLED)
        nl_error_prefix(err, "cannot get credentials from %s",
                        who->kind == NL_AWS_CONTAINER ? "the container's agent"
                                                      : nl_either(who->url, "credential_process"));
    json_decref(reply);
    return status;
}

nilas_status nl_aws_keys_get(const nl_ctx *ctx, const nl_aws_identity *who, nl_aws_keys *out,
                             nilas_error *err)
{
    if (who->kind == NL_AWS_UNSUPPORTED)
        return nl_fail(
            err, NILAS_UNSUPPORTED,
            "the AWS profile uses %s, which is not supported; use another that has: credential_process "
            "= aws configure export-credentials --profile NAME",
            who->unsupported);
    *out = (nl_aws_keys){who->access_key, who->secret_key, who->session_token};
    if (!who->id) return NILAS_OK;
    NL_TRY(nl_lease_get(ctx, &(nl_lessor){who->id, fetch, who}, &out->holder, err));
    out->access_key = nl_json_str(out->holder, "AccessKeyId", NULL);
    out->secret_key = nl_json_str(out->holder, "SecretAccessKey", NULL);
    out->session_token =
        nl_present(nl_json_str(out->holder, "SessionToken", nl_json_str(out->holder, "Token", NULL)));
    return NILAS_OK;
}

bool nl_aws_keys_refused(const nl_aws_identity *who, const nl_aws_keys *keys)
{
    if (who->id) nl_lease_end(who->id, keys->holder);
    return who->id != NULL;
}

void nl_aws_keys_free(nl_aws_keys *keys)
{
    json_decref(keys->holder);
    *keys = (nl_aws_keys){0};
}
