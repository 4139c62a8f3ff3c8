#include "io/s3/identity.h"

#include <arpa/inet.h>

#include "io/setting.h"

#define MAX_CHAIN 8
#define CONTAINER_HOST "169.254.170.2"
#define INSTANCE_URL "http://169.254.169.254"

typedef struct finder {
    const nl_aws_profiles *profiles;
    nl_arena *arena;
} finder;

static const char *get(const finder *self, const char *profile, const char *key)
{
    return nl_arena_str(self->arena, nl_aws_profile_get(self->profiles, profile, key));
}

static const char *variable(const finder *self, const char *name)
{
    return nl_arena_str(self->arena, nl_variable(name));
}

static nilas_status name_lease(const finder *self, nl_aws_identity *who, nilas_error *err)
{
    const char *caller = who->caller ? nl_either(who->caller->id, who->caller->access_key) : NULL;
    const char *const parts[] = {who->command, who->url,         who->token,      who->token_file, who->role,
                                 who->session, who->external_id, who->duration_s, caller};
    who->id = nl_arena_printf(self->arena, "aws %d", (int)who->kind);
    for (size_t i = 0; who->id && i < NL_COUNT(parts); i++)
        who->id = nl_arena_printf(self->arena, "%s\n%s", who->id, nl_either(parts[i], ""));
    NL_TRY_ALLOC(!self->arena->failed);
    return NILAS_OK;
}

/* A secret that was read from a file often keeps the end of its line. */
static const char *copy_line(nl_arena *arena, const char *text)
{
    size_t len = text ? strlen(text) : 0;
    while (len && (text[len - 1] == '\n' || text[len - 1] == '\r')) len--;
    return text ? nl_arena_copy(arena, text, len) : NULL;
}

nilas_status nl_aws_identity_fixed(const char *access_key, const char *secret_key, const char *session_token,
                                   nl_arena *arena, nl_aws_identity *out, nilas_error *err)
{
    if (!nl_present(secret_key))
        return nl_fail(err, NILAS_INVALID, "the access key has no secret; set AWS_SECRET_ACCESS_KEY");
    *out = (nl_aws_identity){NL_AWS_FIXED, .access_key = copy_line(arena, access_key),
                             .secret_key = copy_line(arena, secret_key),
                             .session_token = nl_present(copy_line(arena, session_token))};
    return NILAS_OK;
}

static nilas_status from_variables(const finder *self, nl_aws_identity *out, nilas_error *err)
{
    const char *key = nl_variable("AWS_ACCESS_KEY_ID");
    return key ? nl_aws_identity_fixed(key, nl_variable("AWS_SECRET_ACCESS_KEY"),
                                       nl_variable("AWS_SESSION_TOKEN"), self->arena, out, err)
               : NILAS_OK;
}

/* Without TLS, a token and the keys may travel only within the machine, or to the agents of ECS and EKS. */
static bool is_safe_for_container(const char *url)
{
    static const char *const hosts[] = {"localhost", "[::1]", CONTAINER_HOST, "169.254.170.23",
                                        "[fd00:ec2::23]"};
    if (!nl_starts_with(url, "http://")) return nl_starts_with(url, "https://");
    const char *start = url + strlen("http://");
    char host[INET6_ADDRSTRLEN] = {0};
    size_t len = *start == '[' ? strcspn(start, "]") + 1 : strcspn(start, ":/?#");
    if (len >= sizeof host || len > strlen(start) || memchr(start, '@', strcspn(start, "/"))) return false;
    memcpy(host, start, len);
    for (size_t i = 0; i < NL_COUNT(hosts); i++)
        if (nl_str_equal(host, hosts[i])) return true;
    uint8_t address[4];
    return inet_pton(AF_INET, host, address) == 1 && address[0] == 127;
}

static nilas_status from_container(const finder *self, nl_aws_identity *out, nilas_error *err)
{
    const char *path = nl_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    if (path && *path != '/')
        return nl_fail(err, NILAS_INVALID, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must start with a slash");
    const char *url = path ? nl_arena_printf(self->arena, "http://" CONTAINER_HOST "%s", path)
                           : variable(self, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!url) return NILAS_OK;
    if (!is_safe_for_container(url))
        return nl_fail(err, NILAS_INVALID,
                       "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name this machine or the agent "
                       "of ECS or EKS");
    *out = (nl_aws_identity){NL_AWS_CONTAINER, .url = url,
                             .token = variable(self, "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
                             .token_file = variable(self, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")};
    return name_lease(self, out, err);
}

static nilas_status from_instance(const finder *self, nl_aws_identity *out, nilas_error *err)
{
    if (nl_says_true(nl_variable("AWS_EC2_METADATA_DISABLED")))
        return nl_fail(err, NILAS_INVALID,
                       "the instance's role is asked for, but AWS_EC2_METADATA_DISABLED is true");
    const char *url = nl_either(variable(self, "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
                                get(self, self->profiles->chosen, "ec2_metadata_service_endpoint"));
    *out = (nl_aws_identity){NL_AWS_INSTANCE, .url = nl_either(url, INSTANCE_URL)};
    return name_lease(self, out, err);
}

/* A catalog's settings have no say here, or it could have a token sent to itself. */
static nilas_status at_sts(const finder *self, nl_aws_identity *who, nilas_error *err)
{
    const char *chosen = self->profiles->chosen;
    who->region = nl_either(nl_either(variable(self, "AWS_REGION"), variable(self, "AWS_DEFAULT_REGION")),
                            nl_either(get(self, chosen, "region"), "us-east-1"));
    if (!nl_is_host_part(nl_view_str(who->region)))
        return nl_fail(err, NILAS_INVALID, "'%.100s' is no name for a region", who->region);
    const char *url = NULL;
    NL_TRY(nl_aws_endpoint(self->profiles, "sts", NULL, self->arena, &url, err));
    who->ca_file = nl_aws_ca_file(self->profiles, self->arena);
    who->url = url ? nl_arena_printf(self->arena, "%s/", url)
                   : nl_arena_printf(self->arena, "https://sts.%s.amazonaws.com%s/", who->region,
                                     nl_starts_with(who->region, "cn-") ? ".cn" : "");
    return name_lease(self, who, err);
}

static nilas_status from_named_source(const finder *self, const char *name, nl_aws_identity *out,
                                      nilas_error *err)
{
    if (nl_view_equal_fold(nl_view_str(name), nl_view_str("Environment")))
        return from_variables(self, out, err);
    if (nl_view_equal_fold(nl_view_str(name), nl_view_str("EcsContainer")))
        return from_container(self, out, err);
    if (nl_view_equal_fold(nl_view_str(name), nl_view_str("Ec2InstanceMetadata")))
        return from_instance(self, out, err);
    return nl_fail(err, NILAS_INVALID,
                   "credential_source is '%.100s', and not Environment, EcsContainer or Ec2InstanceMetadata",
                   name);
}

/* What a profile has apart from a role. */
static nilas_status from_own_settings(const finder *self, const char *profile, nl_aws_identity *out,
                                      nilas_error *err)
{
    const char *key = get(self, profile, "aws_access_key_id");
    const char *command = get(self, profile, "credential_process");
    const char *secret = get(self, profile, "aws_secret_access_key");
    if (key && !secret) {
        NL_TRY(nl_aws_profiles_check(self->profiles, err));
        return nl_fail(err, NILAS_INVALID, "the AWS profile '%.100s' has no aws_secret_access_key", profile);
    }
    if (key)
        return nl_aws_identity_fixed(key, secret, get(self, profile, "aws_session_token"), self->arena, out,
                                     err);
    if (command) {
        *out = (nl_aws_identity){NL_AWS_PROCESS, .command = command};
        return name_lease(self, out, err);
    }
    if (get(self, profile, "sso_session") || get(self, profile, "sso_start_url"))
        *out = (nl_aws_identity){NL_AWS_UNSUPPORTED, .unsupported = "SSO"};
    return out->kind == NL_AWS_NOBODY ? nl_aws_profiles_check(self->profiles, err) : NILAS_OK;
}

static nilas_status from_profile(const finder *self, const char *profile, int depth, nl_aws_identity *out,
                                 nilas_error *err)
{
    const char *role = get(self, profile, "role_arn");
    if (!role || (depth && get(self, profile, "aws_access_key_id")))
        return from_own_settings(self, profile, out, err);
    if (get(self, profile, "mfa_serial")) {
        *out = (nl_aws_identity){NL_AWS_UNSUPPORTED, .unsupported = "mfa_serial"};
        return NILAS_OK;
    }
    const char *token_file = get(self, profile, "web_identity_token_file");
    const char *parent = get(self, profile, "source_profile");
    const char *source = get(self, profile, "credential_source");
    if (!!token_file + !!parent + !!source != 1)
        return nl_fail(err, NILAS_INVALID,
                       "the AWS profile '%.100s' has role_arn, so it needs just one of source_profile, "
                       "credential_source and web_identity_token_file",
                       profile);
    *out = (nl_aws_identity){token_file ? NL_AWS_WEB_IDENTITY : NL_AWS_ROLE, .role = role,
                             .token_file = token_file, .session = get(self, profile, "role_session_name"),
                             .duration_s = get(self, profile, "duration_seconds")};
    if (token_file) return at_sts(self, out, err);
    if (depth == MAX_CHAIN)
        return nl_fail(
            err, NILAS_INVALID,
            "source_profile leads in a circle, or through more than %d roles, at the AWS profile '%.100s'",
            MAX_CHAIN, profile);
    nl_aws_identity *caller = NL_ARENA_NEW(self->arena, nl_aws_identity, 1);
    NL_TRY_ALLOC(out->caller = caller);
    out->external_id = get(self, profile, "external_id");
    if (source)
        NL_TRY(from_named_source(self, source, caller, err));
    else if (nl_str_equal(parent, profile))
        NL_TRY(from_own_settings(self, profile, caller, err));
    else
        NL_TRY(from_profile(self, parent, depth + 1, caller, err));
    if (caller->kind == NL_AWS_NOBODY)
        return nl_fail(err, NILAS_INVALID,
                       "the AWS profile '%.100s' takes its credentials from '%.100s', which has none",
                       profile, nl_either(source, parent));
    return at_sts(self, out, err);
}

nilas_status nl_aws_identity_find(const nl_aws_profiles *profiles, nl_arena *arena, nl_aws_identity *out,
                                  nilas_error *err)
{
    const finder self = {profiles, arena};
    *out = (nl_aws_identity){0};
    NL_TRY(from_variables(&self, out, err));
    if (out->kind != NL_AWS_NOBODY) return NILAS_OK;
    const char *token_file = variable(&self, "AWS_WEB_IDENTITY_TOKEN_FILE");
    if (token_file && !get(&self, profiles->chosen, "role_arn")) {
        *out = (nl_aws_identity){NL_AWS_WEB_IDENTITY, .token_file = token_file,
                                 .role = variable(&self, "AWS_ROLE_ARN"),
                                 .session = variable(&self, "AWS_ROLE_SESSION_NAME")};
        if (!out->role) return nl_fail(err, NILAS_INVALID, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
        return at_sts(&self, out, err);
    }
    NL_TRY(from_profile(&self, profiles->chosen, 0, out, err));
    if (out->kind == NL_AWS_NOBODY) NL_TRY(from_container(&self, out, err));
    if (out->kind == NL_AWS_NOBODY && nl_says_true(nl_variable("NILAS_AWS_INSTANCE_ROLE")))
        return from_instance(&self, out, err);
    return NILAS_OK;
}
