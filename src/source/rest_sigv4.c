#include "source/rest_sigv4.h"

#include "base/clock.h"
#include "io/s3/keys.h"
#include "io/s3/settings.h"
#include "io/setting.h"

struct nl_rest_signer {
    nl_s3_settings aws;
    const char *region;
    const char *service;
};

static const char *setting(const json_t *settings, const char *key)
{
    return nl_present(nl_json_str(settings, key, NULL));
}

static bool is_wanted(const json_t *settings)
{
    return nl_says_true(setting(settings, "rest.sigv4-enabled")) ||
           nl_json_bool(settings, "rest.sigv4-enabled", false) ||
           nl_view_equal_fold(nl_view_str(nl_json_str(settings, "rest.auth.type", "")), nl_view_str("sigv4"));
}

nilas_status nl_rest_signer_new(const json_t *settings, nl_rest_signer **out, nilas_error *err)
{
    if (!is_wanted(settings)) return NILAS_OK;
    nl_rest_signer *self = *out = calloc(1, sizeof *self);
    NL_TRY_ALLOC(self);
    nl_arena *arena = &self->aws.arena;
    NL_TRY(nl_s3_settings_load(&(nl_ctx){.threads = 1}, NULL, &self->aws, err));
    if (setting(settings, "rest.access-key-id"))
        NL_TRY(nl_aws_identity_fixed(
            setting(settings, "rest.access-key-id"), setting(settings, "rest.secret-access-key"),
            setting(settings, "rest.session-token"), arena, &self->aws.identity, err));
    if (self->aws.identity.kind == NL_AWS_NOBODY)
        return nl_fail(
            err, NILAS_INVALID,
            "SigV4 needs AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
    const char *region =
        nl_either(setting(settings, "rest.signing-region"), setting(settings, "client.region"));
    self->region = nl_arena_str(arena, nl_either(region, self->aws.region));
    self->service = nl_arena_str(arena, nl_either(setting(settings, "rest.signing-name"), "execute-api"));
    NL_TRY_ALLOC(!arena->failed);
    return NILAS_OK;
}

void nl_rest_signer_free(nl_rest_signer *self)
{
    if (self) nl_s3_settings_free(&self->aws);
    free(self);
}

static nilas_status send_signed(const nl_rest_signer *self, const nl_ctx *ctx, const nl_aws_keys *keys,
                                const nl_http_request *request, nl_http_response *response, nilas_error *err)
{
    nl_http_request copy = *request;
    copy.ca_file = nl_either(copy.ca_file, self->aws.ca_file);
    copy.headers = (nl_buf){.failed = request->headers.failed};
    nl_buf_put_view(&copy.headers, nl_buf_view(&request->headers));
    nl_aws_sign(&copy, (nl_s3_header[NL_S3_MAX_HEADERS]){0}, keys, self->region, self->service, nl_now_ms());
    nilas_status status = nl_http_send(ctx, &copy, response, err);
    nl_buf_free(&copy.headers);
    return status;
}

static bool has_expired(const nl_http_response *response)
{
    nl_view type = nl_http_header(response, "x-amzn-ErrorType"), expired = nl_view_str("ExpiredToken");
    return !nl_http_ok(response) &&
           nl_view_equal(nl_view_of(type.data, NL_MIN(type.len, expired.len)), expired);
}

nilas_status nl_rest_signer_send(const nl_rest_signer *self, const nl_ctx *ctx,
                                 const nl_http_request *request, nl_http_response *response, nilas_error *err)
{
    const nl_aws_identity *who = &self->aws.identity;
    for (bool is_first = true;; is_first = false) {
        nl_aws_keys keys = {0};
        NL_TRY(nl_aws_keys_get(ctx, who, &keys, err));
        nilas_status status = send_signed(self, ctx, &keys, request, response, err);
        bool again =
            is_first && status == NILAS_OK && has_expired(response) && nl_aws_keys_refused(who, &keys);
        nl_aws_keys_free(&keys);
        if (!again) return status;
    }
}
