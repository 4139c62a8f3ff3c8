#include "io/s3/settings.h"

#include "base/json.h"
#include "base/map.h"
#include "base/str.h"
#include "io/path.h"
#include "io/store.h"

#define MAX_PROFILE_BYTES ((uint64_t)4 << 20)
#define MAX_ATTEMPTS 100

typedef struct sources {
    const json_t *near; /* For this location. */
    const json_t *given;
    nl_map profile;
    bool profile_found;
    nl_arena *arena;
} sources;

static const char *present(const char *text)
{
    return text && *text ? text : NULL;
}

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

static const char *variable(const char *name)
{
    return present(getenv(name));
}

static const char *setting(const sources *from, const char *key)
{
    return either(present(nl_json_str(from->near, key, NULL)), present(nl_json_str(from->given, key, NULL)));
}

static const char *profile_setting(const sources *from, const char *key)
{
    const nl_map_entry *entry = nl_map_find(&from->profile, nl_view_str(key));
    return entry ? present(entry->pointer) : NULL;
}

/* "[name]", which the config file spells "[profile name]". */
static bool is_section(nl_view line, const char *profile)
{
    const uint8_t *end = memchr(line.data, ']', line.len);
    if (!end) return false;
    nl_view name = nl_view_trim(nl_view_of(line.data + 1, (size_t)(end - line.data) - 1));
    nl_view word = nl_view_str("profile ");
    if (name.len > word.len && memcmp(name.data, word.data, word.len) == 0)
        name = nl_view_trim(nl_view_of(name.data + word.len, name.len - word.len));
    return nl_view_equal(name, nl_view_str(profile));
}

/* Settings that are indented below a service count only if that service is s3. */
static bool parse_profile(const char *text, const char *profile, sources *into)
{
    bool inside = false;
    bool other_service = false;
    for (size_t len = 0; *text; text += len + (text[len] != 0)) {
        len = strcspn(text, "\n");
        nl_view line = nl_view_trim(nl_view_of(text, len));
        if (!line.len || line.data[0] == '#' || line.data[0] == ';') continue;
        if (line.data[0] == '[') into->profile_found |= inside = is_section(line, profile);
        const uint8_t *equals = memchr(line.data, '=', line.len);
        if (!inside || !equals) continue;
        nl_view key = nl_view_trim(nl_view_of(line.data, (size_t)(equals - line.data)));
        nl_view value = nl_view_trim(nl_view_of(equals + 1, line.len - (size_t)(equals + 1 - line.data)));
        if (line.data == (const uint8_t *)text)
            other_service = !value.len && !nl_view_equal(key, nl_view_str("s3"));
        if (other_service) continue;
        nl_map_entry *entry = nl_map_put(&into->profile, key, NULL);
        if (!entry || !(entry->pointer = nl_arena_copy(into->arena, value.data, value.len))) return false;
    }
    return true;
}

static nilas_status read_profile(const char *path_variable, const char *name, const char *profile,
                                 sources *into, nilas_error *err)
{
    const char *path = variable(path_variable);
    if (!path && variable("HOME"))
        NL_TRY_ALLOC(path = nl_arena_printf(into->arena, "%s/.aws/%s", variable("HOME"), name));
    if (!path || !nl_path_local(path)) return NILAS_OK;
    nl_ctx trusted = {.threads = 1};
    nl_buf text = {0};
    nilas_status status = nl_file_load(&trusted, path, MAX_PROFILE_BYTES, &text, err);
    if (status == NILAS_OK && (!parse_profile(nl_buf_cstr(&text), profile, into) || text.failed))
        status = nl_no_memory(err);
    nl_buf_free(&text);
    /* As the AWS tools do, pass over a file that is missing or cannot be read. */
    return status == NILAS_NO_MEMORY ? status : NILAS_OK;
}

static const json_t *settings_near(const json_t *given, const char *location)
{
    const json_t *best = NULL;
    size_t best_len = 0;
    const char *prefix = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(given, NL_S3_BY_PREFIX), prefix, value) {
        /* s3:// and s3a:// are the same place, and the bare prefix "s3" is all of it. */
        const char *below = either(strchr(prefix, ':'), "");
        if (!location || !nl_starts_with(either(strchr(location, ':'), ""), below)) continue;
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
    const char *const choices[][3] = {
        {present(nl_json_str(given, "s3.access-key-id", NULL)),
         nl_json_str(given, "s3.secret-access-key", NULL), nl_json_str(given, "s3.session-token", NULL)},
        {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN")},
        {profile_setting(from, "aws_access_key_id"), profile_setting(from, "aws_secret_access_key"),
         profile_setting(from, "aws_session_token")},
    };
    static const char *const helpers[] = {"role_arn", "sso_session", "sso_start_url", "credential_process"};
    for (size_t i = 0; !choices[0][0] && !choices[1][0] && i < NL_COUNT(helpers); i++)
        if (profile_setting(from, helpers[i]) && (i == 0 || !choices[2][0])) out->unsupported = helpers[i];
    for (size_t i = 0; !out->unsupported && !out->access_key && i < NL_COUNT(choices); i++) {
        if (!choices[i][0]) continue;
        if (!present(choices[i][1]))
            return nl_fail(err, NILAS_INVALID, "the access key has no secret; set AWS_SECRET_ACCESS_KEY");
        out->access_key = nl_arena_str(&out->arena, choices[i][0]);
        out->secret_key = nl_arena_str(&out->arena, choices[i][1]);
        out->session_token = nl_arena_str(&out->arena, present(choices[i][2]));
    }
    return NILAS_OK;
}

static bool says_true(const char *text)
{
    return nl_view_equal_fold(nl_view_str(text), nl_view_str("true"));
}

static nilas_status find_server(const sources *from, nl_s3_settings *out, nilas_error *err)
{
    const char *endpoint =
        either(either(setting(from, "s3.endpoint"), variable("AWS_ENDPOINT_URL_S3")),
               either(variable("AWS_ENDPOINT_URL"), profile_setting(from, "endpoint_url")));
    if (endpoint) {
        if (!nl_starts_with(endpoint, "http://") && !nl_starts_with(endpoint, "https://"))
            return nl_fail(err, NILAS_INVALID, "the S3 endpoint '%.200s' must start with http:// or https://",
                           endpoint);
        size_t len = strlen(endpoint);
        while (endpoint[len - 1] == '/' && endpoint[len - 2] != '/') len--;
        out->endpoint = nl_arena_copy(&out->arena, endpoint, len);
    }
    const char *region = either(either(setting(from, "s3.region"), setting(from, "client.region")),
                                either(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION")));
    out->region =
        nl_arena_str(&out->arena, either(region, either(profile_setting(from, "region"), "us-east-1")));

    const char *style = either(profile_setting(from, "addressing_style"), "");
    out->path_style = nl_str_equal(style, "path") || (endpoint && !nl_str_equal(style, "virtual"));
    if (setting(from, "s3.force-virtual-addressing") &&
        says_true(setting(from, "s3.force-virtual-addressing")))
        out->path_style = false;
    if (setting(from, "s3.path-style-access"))
        out->path_style = says_true(setting(from, "s3.path-style-access"));

    const char *attempts = either(variable("AWS_MAX_ATTEMPTS"), profile_setting(from, "max_attempts"));
    int64_t count = 0;
    if (attempts && (!nl_parse_i64(nl_view_str(attempts), &count) || count < 1 || count > MAX_ATTEMPTS))
        return nl_fail(err, NILAS_INVALID, "AWS_MAX_ATTEMPTS must be a number from 1 to %d", MAX_ATTEMPTS);
    out->max_attempts = (int)count;
    return NILAS_OK;
}

nilas_status nl_s3_settings_load(const nl_ctx *ctx, const char *location, nl_s3_settings *out,
                                 nilas_error *err)
{
    nilas_status status = NILAS_OK;
    *out = (nl_s3_settings){0};
    sources from = {settings_near(ctx->storage_settings, location), ctx->storage_settings,
                    .arena = &out->arena};
    const char *profile = either(variable("AWS_PROFILE"), "default");
    NL_CHECK(read_profile("AWS_CONFIG_FILE", "config", profile, &from, err));
    NL_CHECK(read_profile("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile, &from, err));
    if (!from.profile_found && !nl_str_equal(profile, "default"))
        NL_CHECK(nl_fail(err, NILAS_INVALID,
                         "AWS_PROFILE is '%.100s', but the AWS files have no such profile", profile));
    NL_CHECK(find_server(&from, out, err));
    NL_CHECK(find_credentials(&from, out, err));
    NL_CHECK_ALLOC(!out->arena.failed);
cleanup:
    nl_map_free(&from.profile);
    return status;
}

void nl_s3_settings_free(nl_s3_settings *settings)
{
    nl_arena_free(&settings->arena);
}
