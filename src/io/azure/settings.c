#include "io/azure/settings.h"

#include "io/setting.h"

#define CONNECTION "AZURE_STORAGE_CONNECTION_STRING"

enum { ACCOUNT, SUFFIX, ENDPOINT, KEY, SAS, PART_COUNT };

static const char *const PARTS[PART_COUNT] = {"AccountName", "EndpointSuffix", "BlobEndpoint", "AccountKey",
                                              "SharedAccessSignature"};

static const char *copy(nl_arena *arena, nl_view text)
{
    return nl_present(nl_arena_copy(arena, text.data, text.len));
}

/* An env file may leave quotes around a value, and a secret that was read from a file a line's end. */
static const char *variable(nl_arena *arena, const char *name)
{
    return nl_variable(name) ? copy(arena, nl_unquoted(nl_view_str(nl_variable(name)))) : NULL;
}

static bool is_named(nl_view name, const char *word)
{
    return nl_view_equal_fold(name, nl_view_str(word));
}

/* Such as QueueEndpoint. */
static bool is_of_no_use(nl_view name)
{
    size_t len = NL_MIN(name.len, strlen("Endpoint"));
    return is_named(nl_view_of(name.data + name.len - len, len), "Endpoint") ||
           is_named(name, "DefaultEndpointsProtocol") || is_named(name, "AccountKeyName");
}

static nilas_status parse_connection(const char *text, nl_arena *arena, const char *parts[PART_COUNT],
                                     nilas_error *err)
{
    for (size_t len = 0, number = 1; *text; text += len + (text[len] != 0), number++) {
        len = strcspn(text, ";");
        size_t name_len = strcspn(text, "=;"), part = 0;
        nl_view name = nl_view_trim(nl_view_of(text, name_len));
        if (name_len == len && !name.len) continue;
        if (is_named(name, "UseDevelopmentStorage"))
            return nl_fail(err, NILAS_UNSUPPORTED,
                           CONNECTION
                           ": in place of UseDevelopmentStorage, give BlobEndpoint and AccountKey");
        while (part < PART_COUNT && !is_named(name, PARTS[part])) part++;
        if (name_len == len || (part == PART_COUNT && !is_of_no_use(name)))
            return nl_fail(err, NILAS_INVALID,
                           CONNECTION ": part %zu is not a known NAME=VALUE, such as AccountKey=...", number);
        if (part < PART_COUNT)
            parts[part] = copy(arena, nl_view_trim(nl_view_of(text + name_len + 1, len - name_len - 1)));
    }
    return NILAS_OK;
}

static nilas_status check_account(nl_view named, const char *account, nilas_error *err)
{
    if (!named.len || is_named(named, account)) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID, "the Azure settings are for the account '%.*s'", NL_VIEW_ARGS(named));
}

/* "shop" of "https://shop.blob.core.windows.net". Empty for a host that is not Azure's own. */
static nl_view account_of(const char *endpoint)
{
    const char *host = endpoint ? strstr(endpoint, "://") : NULL;
    host = host ? host + 3 : "";
    const char *domain = host + strcspn(host, "./");
    bool is_azure = nl_starts_with(domain, ".blob.core.") || nl_starts_with(domain, ".dfs.core.") ||
                    nl_starts_with(domain, ".privatelink.blob.core.");
    /* A replica is at ACCOUNT-secondary. */
    return nl_view_of(host, is_azure ? strcspn(host, ".-") : 0);
}

bool nl_azure_is_sas(const char *query)
{
    return nl_starts_with(query, "sig=") || strstr(query, "&sig=");
}

/* The portal gives a SAS alone, after a '?', and in a whole URL. */
static nilas_status take_sas(const char *text, nl_azure_settings *out, nilas_error *err)
{
    bool has_query = *text == '?' || (nl_starts_with(text, "http") && strchr(text, '?'));
    out->sas = has_query ? strchr(text, '?') + 1 : text;
    if (nl_azure_is_sas(out->sas) && !strpbrk(out->sas, " \t\r\n#")) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID, "the SAS is not of the form sv=...&sig=...");
}

nilas_status nl_azure_settings_load(const char *account, const char *suffix, nl_arena *arena,
                                    nl_azure_settings *out, nilas_error *err)
{
    const char *parts[PART_COUNT] = {0};
    NL_TRY(parse_connection(nl_either(variable(arena, CONNECTION), ""), arena, parts, err));
    /* A lost semicolon leaves the key in the name. */
    if (parts[ACCOUNT] && !nl_is_host_part(nl_view_str(parts[ACCOUNT])))
        return nl_fail(err, NILAS_INVALID, CONNECTION ": its AccountName is malformed");
    const char *endpoint = variable(arena, "AZURE_STORAGE_SERVICE_ENDPOINT");
    const char *key = variable(arena, "AZURE_STORAGE_KEY"), *sas = variable(arena, "AZURE_STORAGE_SAS_TOKEN");
    bool gives_secret = !key && (parts[KEY] || (!sas && parts[SAS]));
    if (gives_secret || (!endpoint && parts[ENDPOINT])) {
        NL_TRY(check_account(nl_view_str(nl_either(parts[ACCOUNT], "")), account, err));
        NL_TRY(check_account(account_of(parts[ENDPOINT]), account, err));
    }
    endpoint = nl_either(endpoint, parts[ENDPOINT]);
    if (gives_secret && !endpoint && parts[SUFFIX] && !nl_str_equal(parts[SUFFIX], suffix))
        return nl_fail(err, NILAS_INVALID, CONNECTION ": its EndpointSuffix is not %s", suffix);
    *out = (nl_azure_settings){.key = nl_either(key, parts[KEY])};
    sas = out->key ? NULL : nl_either(sas, parts[SAS]);
    if (sas) NL_TRY(take_sas(sas, out, err));
    if (endpoint) NL_TRY(nl_endpoint_copy("Azure", endpoint, arena, &out->endpoint, err));
    const char *named = nl_either(variable(arena, "AZURE_STORAGE_ACCOUNT"), parts[ACCOUNT]);
    if (named && (endpoint || out->key || sas)) NL_TRY(check_account(nl_view_str(named), account, err));
    NL_TRY_ALLOC(!arena->failed);
    return check_account(account_of(endpoint), account, err);
}
