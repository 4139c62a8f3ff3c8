#include "io/s3/profile.h"

#include "base/json.h"
#include "base/str.h"
#include "io/path.h"
#include "io/setting.h"
#include "io/store.h"

#define MAX_PROFILE_BYTES ((uint64_t)4 << 20)
#define UTF8_MARK "\xef\xbb\xbf"

typedef struct parser {
    nl_aws_profiles *into;
    json_t *section;
    nl_view group; /* The last "NAME =" with no value, under which deeper lines belong. */
    size_t group_indent;
    bool failed;
} parser;

/* Of "[name]", which the config file spells "[profile name]". */
static nl_view section_name(nl_view inside)
{
    nl_view name = nl_view_trim(inside), word = nl_view_str("profile");
    if (name.len > word.len && memcmp(name.data, word.data, word.len) == 0 && name.data[word.len] <= ' ')
        name = nl_view_of(name.data + word.len, name.len - word.len);
    return nl_unquoted(name);
}

/* `values` leads from a section's name to a JSON object of its settings. */
static bool open_section(parser *self, nl_view line)
{
    const uint8_t *end = memchr(line.data, ']', line.len);
    self->section = NULL;
    self->group.len = 0;
    if (!end) return false;
    bool added = false;
    nl_view name = section_name(nl_view_of(line.data + 1, (size_t)(end - line.data) - 1));
    nl_map_entry *entry = nl_map_put(&self->into->values, name, &added);
    if (entry && added) entry->pointer = json_object();
    self->section = entry ? entry->pointer : NULL;
    self->failed |= !self->section;
    return true;
}

static nl_view without_comment(nl_view value)
{
    for (size_t i = 1; i < value.len; i++)
        if ((value.data[i] == '#' || value.data[i] == ';') && value.data[i - 1] <= ' ') value.len = i;
    return value;
}

static bool add_setting(parser *self, nl_view line, size_t indent)
{
    size_t at = 0;
    while (at < line.len && line.data[at] != '=' && line.data[at] != ':') at++;
    if (!self->section || !at || at == line.len) return false;
    nl_view key = nl_view_trim(nl_view_of(line.data, at));
    nl_view value = nl_view_of(line.data + at + 1, line.len - at - 1);
    /* A command's quotes and semicolons are the shell's. */
    value = nl_view_equal_fold(key, nl_view_str("credential_process")) ? nl_view_trim(value)
                                                                       : nl_unquoted(without_comment(value));
    if (!self->group.len || indent <= self->group_indent) {
        self->group = nl_view_of(key.data, value.len ? 0 : key.len);
        self->group_indent = indent;
    }
    nl_view group = self->group;
    if (indent == self->group_indent) group.len = 0;
    char *name = nl_format("%.*s%s%.*s", NL_VIEW_ARGS(group), group.len ? "." : "", NL_VIEW_ARGS(key));
    for (char *letter = name; name && *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z') *letter += 'a' - 'A';
    self->failed |=
        !name || json_object_set_new_nocheck(self->section, name,
                                             json_stringn_nocheck((const char *)value.data, value.len));
    free(name);
    return true;
}

static nl_view next_line(nl_cursor *rest)
{
    size_t len = 0;
    while (len < nl_cursor_left(rest) && rest->at[len] != '\n' && rest->at[len] != '\r') len++;
    nl_view line = nl_cursor_bytes(rest, len);
    if (nl_cursor_u8(rest) == '\r' && nl_cursor_left(rest) && *rest->at == '\n') rest->at++;
    return line;
}

nilas_status nl_aws_profiles_parse(nl_aws_profiles *into, const char *path, nl_view text, nilas_error *err)
{
    parser self = {into, .group = nl_view_str("")};
    nl_cursor rest = nl_cursor_of(text);
    if (nl_view_equal(nl_view_of(text.data, NL_MIN(text.len, strlen(UTF8_MARK))), nl_view_str(UTF8_MARK)))
        rest.at += strlen(UTF8_MARK);
    for (size_t number = 1; nl_cursor_left(&rest) && !self.failed; number++) {
        nl_view whole = next_line(&rest), line = nl_view_trim(whole);
        if (!line.len || line.data[0] == '#' || line.data[0] == ';') continue;
        bool is_text = !memchr(line.data, 0, line.len);
        if (is_text && (line.data[0] == '[' ? open_section(&self, line)
                                            : add_setting(&self, line, (size_t)(line.data - whole.data))))
            continue;
        /* The line is not quoted, since it may be a secret. */
        if (!into->flaw)
            NL_TRY_ALLOC(into->flaw = nl_format("%s: line %zu is %s", path, number,
                                                is_text ? "neither a [profile] nor a NAME = VALUE below one"
                                                        : "not in UTF-8"));
    }
    NL_TRY_ALLOC(!self.failed);
    return NILAS_OK;
}

static nilas_status read_file(const char *path, nl_aws_profiles *into, nilas_error *err)
{
    const char *home = nl_variable("HOME");
    bool is_at_home = nl_starts_with(path, "~/");
    if (is_at_home && !home) return NILAS_OK;
    char *whole = nl_format("%s%s", is_at_home ? home : "", path + is_at_home);
    NL_TRY_ALLOC(whole);
    nl_ctx trusted = {.threads = 1};
    nl_buf text = {0};
    nilas_status status =
        nl_path_local(whole) ? nl_file_load(&trusted, whole, MAX_PROFILE_BYTES, &text, err) : NILAS_NOT_FOUND;
    if (status == NILAS_OK) status = nl_aws_profiles_parse(into, whole, nl_buf_view(&text), err);
    nl_buf_free(&text);
    free(whole);
    /* As the AWS tools do, pass over a file that is missing or cannot be read. */
    return status == NILAS_NO_MEMORY ? status : NILAS_OK;
}

nilas_status nl_aws_profiles_load(nl_aws_profiles *out, nilas_error *err)
{
    const char *chooser = nl_variable("AWS_PROFILE") ? "AWS_PROFILE" : "AWS_DEFAULT_PROFILE";
    out->chosen = nl_either(nl_variable(chooser), "default");
    NL_TRY(read_file(nl_either(nl_variable("AWS_CONFIG_FILE"), "~/.aws/config"), out, err));
    NL_TRY(read_file(nl_either(nl_variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"), out, err));
    if (nl_map_find(&out->values, nl_view_str(out->chosen)) || nl_str_equal(out->chosen, "default"))
        return NILAS_OK;
    NL_TRY(nl_aws_profiles_check(out, err));
    return nl_fail(err, NILAS_INVALID, "%s is '%.100s', but the AWS files have no such profile", chooser,
                   out->chosen);
}

void nl_aws_profiles_free(nl_aws_profiles *profiles)
{
    for (size_t i = 0; i < profiles->values.len; i++) json_decref(profiles->values.entries[i].pointer);
    nl_map_free(&profiles->values);
    free(profiles->flaw);
}

nilas_status nl_aws_profiles_check(const nl_aws_profiles *profiles, nilas_error *err)
{
    return profiles->flaw ? nl_fail(err, NILAS_INVALID, "%s", profiles->flaw) : NILAS_OK;
}

const char *nl_aws_profile_get(const nl_aws_profiles *profiles, const char *name, const char *key)
{
    const nl_map_entry *entry = nl_map_find(&profiles->values, nl_view_str(name));
    return entry ? nl_present(nl_json_str(entry->pointer, key, NULL)) : NULL;
}

static nilas_status profile_endpoint(const nl_aws_profiles *profiles, const char *service, nl_arena *arena,
                                     const char **out, nilas_error *err)
{
    const char *services = nl_aws_profile_get(profiles, profiles->chosen, "services");
    const char *section = nl_arena_printf(arena, "services %s", nl_either(services, ""));
    const char *key = nl_arena_printf(arena, "%s.endpoint_url", service);
    NL_TRY_ALLOC(section && key);
    if (services && !nl_map_find(&profiles->values, nl_view_str(section)))
        return nl_fail(err, NILAS_INVALID, "the AWS profile '%.100s' needs a section [%.100s]",
                       profiles->chosen, section);
    *out = nl_either(nl_aws_profile_get(profiles, section, key),
                     nl_either(nl_aws_profile_get(profiles, profiles->chosen, key),
                               nl_aws_profile_get(profiles, profiles->chosen, "endpoint_url")));
    return NILAS_OK;
}

nilas_status nl_aws_endpoint(const nl_aws_profiles *profiles, const char *service, const char *given,
                             nl_arena *arena, const char **out, nilas_error *err)
{
    const char *own =
        nl_variable(nl_str_equal(service, "s3") ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS");
    const char *url = nl_either(given, nl_either(own, nl_variable("AWS_ENDPOINT_URL")));
    if (!url) NL_TRY(profile_endpoint(profiles, service, arena, &url, err));
    *out = NULL;
    return url ? nl_endpoint_copy(service, url, arena, out, err) : NILAS_OK;
}

const char *nl_aws_ca_file(const nl_aws_profiles *profiles, nl_arena *arena)
{
    return nl_arena_str(arena, nl_either(nl_variable("AWS_CA_BUNDLE"),
                                         nl_aws_profile_get(profiles, profiles->chosen, "ca_bundle")));
}
