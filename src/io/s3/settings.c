#include "io/s3/settings.h"

#include "base/json.h"
#include "io/setting.h"

#define MAX_ATTEMPTS 100

typedef struct sources {
    const json_t *near; /* For this location. */
    const json_t *given;
    nl_aws_profiles profiles;
} sources;

static const char *setting(const sources *from, const char *key)
{
    return nl_either(nl_present(nl_json_str(from->near, key, NULL)),
                     nl_present(nl_json_str(from->given, key, NULL)));
}

/* `key` is "s3.NAME", which wins over a plain NAME. */
static const char *profile_setting(const sources *from, const char *key)
{
    const nl_aws_profiles *all = &from->profiles;
    return nl_either(nl_aws_profile_get(all, all->chosen, key),
                     nl_aws_profile_get(all, all->chosen, key + strlen("s3.")));
}

static const json_t *settings_near(const json_t *given, const char *location)
{
    const json_t *best = NULL;
    size_t best_len = 0;
    const char *prefix = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(given, NL_S3_BY_PREFIX), prefix, value) {
        /* s3:// and s3a:// are the same place, and the bare prefix "s3" is all of it. */
        const char *below = nl_either(strchr(prefix, ':'), "");
        if (!location || !nl_starts_with(nl_either(strchr(location, ':'), ""), below)) continue;
        if (best && strlen(below) < best_len) continue;
        best = value;
        best_len = strlen(below);
    }
    return best;
}

/* A key, its secret and its token always come from one place. */
static nilas_status find_credentials(const sources *from, nl_s3_settings *out, nilas_error *err)
{
    const json_t *given = json_object_get(from->near, "s3.access-key-id") ? from->near : from->given;
    const char *key = nl_present(nl_json_str(given, "s3.access-key-id", NULL));
    if (!key) return nl_aws_identity_find(&from->profiles, &out->arena, &out->identity, err);
    return nl_aws_identity_fixed(key, nl_json_str(given, "s3.secret-access-key", NULL),
                                 nl_json_str(given, "s3.session-token", NULL), &out->arena, &out->identity,
                                 err);
}

static nilas_status find_google(nl_s3_settings *out, nilas_error *err)
{
    const char *key = nl_variable("NILAS_GCS_ACCESS_KEY_ID"), *secret = nl_variable("NILAS_GCS_SECRET");
    out->is_google = out->path_style = true;
    out->region = "auto";
    if (!key != !secret)
        return nl_fail(err, NILAS_INVALID,
                       "set both NILAS_GCS_ACCESS_KEY_ID and NILAS_GCS_SECRET, or neither");
    const char *endpoint = nl_either(nl_variable("NILAS_GCS_ENDPOINT"), "https://storage.googleapis.com");
    NL_TRY(nl_endpoint_copy("Cloud Storage", endpoint, &out->arena, &out->endpoint, err));
    if (key) NL_TRY(nl_aws_identity_fixed(key, secret, NULL, &out->arena, &out->identity, err));
    NL_TRY_ALLOC(!out->arena.failed);
    return NILAS_OK;
}

static nilas_status find_server(const sources *from, nl_s3_settings *out, nilas_error *err)
{
    NL_TRY(nl_aws_endpoint(&from->profiles, "s3", setting(from, "s3.endpoint"), &out->arena, &out->endpoint,
                           err));
    out->ca_file = nl_aws_ca_file(&from->profiles, &out->arena);
    const char *region = nl_either(nl_either(setting(from, "s3.region"), setting(from, "client.region")),
                                   nl_either(nl_variable("AWS_REGION"), nl_variable("AWS_DEFAULT_REGION")));
    out->region = nl_arena_str(&out->arena,
                               nl_either(region, nl_either(profile_setting(from, "s3.region"), "us-east-1")));

    const char *style = nl_either(profile_setting(from, "s3.addressing_style"), "");
    out->path_style = nl_str_equal(style, "path") || (out->endpoint && !nl_str_equal(style, "virtual"));
    if (nl_says_true(setting(from, "s3.force-virtual-addressing"))) out->path_style = false;
    if (setting(from, "s3.path-style-access"))
        out->path_style = nl_says_true(setting(from, "s3.path-style-access"));

    const char *attempts =
        nl_either(nl_variable("AWS_MAX_ATTEMPTS"), profile_setting(from, "s3.max_attempts"));
    int64_t count = 0;
    if (attempts && (!nl_parse_i64(nl_view_str(attempts), &count) || count < 1 || count > MAX_ATTEMPTS))
        return nl_fail(err, NILAS_INVALID, "%s must be a number from 1 to %d",
                       nl_variable("AWS_MAX_ATTEMPTS") ? "AWS_MAX_ATTEMPTS"
                                                       : "the AWS profile's max_attempts",
                       MAX_ATTEMPTS);
    out->max_attempts = (int)count;
    return NILAS_OK;
}

nilas_status nl_s3_settings_load(const nl_ctx *ctx, const char *location, nl_s3_settings *out,
                                 nilas_error *err)
{
    nilas_status status = NILAS_OK;
    *out = (nl_s3_settings){0};
    if (location && nl_starts_with(location, "gs://")) return find_google(out, err);
    sources from = {settings_near(ctx->storage_settings, location), ctx->storage_settings};
    NL_CHECK(nl_aws_profiles_load(&from.profiles, err));
    NL_CHECK(find_server(&from, out, err));
    NL_CHECK(find_credentials(&from, out, err));
    NL_CHECK_ALLOC(!out->arena.failed);
cleanup:
    nl_aws_profiles_free(&from.profiles);
    return status;
}

void nl_s3_settings_free(nl_s3_settings *settings)
{
    nl_arena_free(&settings->arena);
}
