#include "io/azure/account.h"

#include "io/azure/settings.h"
#include "io/http.h"
#include "io/oidc.h"
#include "io/path.h"
#include "io/setting.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz0123456789"

/* A location may come from a table's metadata, so credentials follow it only to Azure's own hosts. */
static const char *const CLOUDS[][2] = {
    {"core.windows.net", "https://login.microsoftonline.com"},
    {"core.usgovcloudapi.net", "https://login.microsoftonline.us"},
    {"core.chinacloudapi.cn", "https://login.chinacloudapi.cn"},
};

static bool is_plain(nl_azure_blob *blob)
{
    const char *name =
        nl_arena_copy(&blob->arena, blob->name, strlen(blob->name) - nl_ends_with(blob->name, "/"));
    return !*blob->name || (name && nl_path_is_plain(name) && !strchr(name, '\\'));
}

static nilas_status split(nl_azure_blob *blob, size_t *out_cloud, nilas_error *err)
{
    const char *at = strstr(blob->location, "://") + 3, *query = strchr(at, '?');
    if (query && nl_azure_is_sas(query + 1))
        return nl_fail(err, NILAS_INVALID, "a SAS belongs in AZURE_STORAGE_SAS_TOKEN, not in the location");
    size_t len = strspn(at, LOWER_CASE "-$");
    NL_TRY_ALLOC(blob->container = nl_arena_copy(&blob->arena, at, len));
    at += len + (at[len] == '@');
    len = strspn(at, LOWER_CASE);
    NL_TRY_ALLOC(blob->account = nl_arena_copy(&blob->arena, at, len));
    at += len;
    at += nl_starts_with(at, ".dfs.") ? strlen(".dfs.") : nl_starts_with(at, ".blob.") ? strlen(".blob.") : 0;
    len = strcspn(at, "/");
    blob->name = at + len + (at[len] == '/');
    for (size_t i = 0; *blob->container && *blob->account && i < NL_COUNT(CLOUDS); i++) {
        if (at[-1] != '.' || !nl_view_equal(nl_view_of(at, len), nl_view_str(CLOUDS[i][0]))) continue;
        *out_cloud = i;
        /* Azure would resolve these, and reach another file than the one named. */
        return is_plain(blob) ? NILAS_OK
                              : nl_fail(err, NILAS_INVALID,
                                        "on Azure a path has no backslash, and no empty, '.' or '..' part");
    }
    return nl_fail(err, NILAS_INVALID,
                   "it is not of the form abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH");
}

static const char *without_slash(nl_azure_blob *blob, const char *url)
{
    return nl_arena_copy(&blob->arena, url, strlen(url) - nl_ends_with(url, "/"));
}

static nilas_status take_key(nl_azure_blob *blob, const char *text, nilas_error *err)
{
    nl_buf key = {0};
    bool ok = nl_base64_decode(nl_view_str(text), &key) && key.len;
    if (ok) blob->key = nl_view_of(nl_arena_copy(&blob->arena, key.data, key.len), key.len);
    nl_buf_free(&key);
    return ok ? NILAS_OK : nl_fail(err, NILAS_INVALID, "the account's key is not in base64");
}

static nilas_status take_principal(nl_azure_blob *blob, const char *usual_authority, nilas_error *err)
{
    const char *tenant = nl_variable("AZURE_TENANT_ID"), *client = nl_variable("AZURE_CLIENT_ID");
    const char *authority = nl_either(nl_variable("AZURE_AUTHORITY_HOST"), usual_authority);
    if (!tenant || !client || !nl_is_host_part(nl_view_str(tenant)))
        return nl_fail(err, NILAS_INVALID,
                       "AZURE_CLIENT_SECRET needs AZURE_CLIENT_ID, and a tenant's id in AZURE_TENANT_ID");
    NL_TRY_ALLOC(authority = without_slash(blob, authority));
    NL_TRY_ALLOC(blob->login_url =
                     nl_arena_printf(&blob->arena, "%s%s/%s/oauth2/v2.0/token",
                                     strstr(authority, "://") ? "" : "https://", authority, tenant));
    if (!nl_url_is_private(blob->login_url) || !nl_url_is_private(blob->endpoint))
        return nl_fail(err, NILAS_INVALID,
                       "a service principal needs https, for AZURE_AUTHORITY_HOST and for the storage");
    nl_buf form = {0};
    nl_buf_put_str(&form, "grant_type=client_credentials");
    nl_http_put_field(&form, "client_id", client);
    nl_http_put_field(&form, "client_secret", nl_variable("AZURE_CLIENT_SECRET"));
    nl_http_put_field(&form, "scope", "https://storage.azure.com/.default");
    blob->login_form = nl_arena_str(&blob->arena, nl_buf_cstr(&form));
    blob->arena.failed |= form.failed;
    nl_buf_free(&form);
    return NILAS_OK;
}

static nilas_status find_account(nl_azure_blob *blob, size_t cloud, nilas_error *err)
{
    nl_azure_settings given;
    NL_TRY(nl_azure_settings_load(blob->account, CLOUDS[cloud][0], &blob->arena, &given, err));
    NL_TRY_ALLOC(blob->endpoint =
                     nl_either(given.endpoint, nl_arena_printf(&blob->arena, "https://%s.blob.%s",
                                                               blob->account, CLOUDS[cloud][0])));
    if (given.key) return take_key(blob, given.key, err);
    blob->sas = given.sas;
    return !given.sas && nl_variable("AZURE_CLIENT_SECRET") ? take_principal(blob, CLOUDS[cloud][1], err)
                                                            : NILAS_OK;
}

nilas_status nl_azure_blob_open(const nl_ctx *ctx, const char *location, nl_azure_blob *blob,
                                nilas_error *err)
{
    nilas_status status = NILAS_OK;
    size_t cloud = 0;
    *blob = (nl_azure_blob){.ctx = ctx};
    NL_CHECK_ALLOC(blob->location = nl_arena_str(&blob->arena, location));
    NL_CHECK(split(blob, &cloud, err));
    NL_CHECK(find_account(blob, cloud, err));
    NL_CHECK_ALLOC(!blob->arena.failed);
cleanup:
    if (status != NILAS_OK) nl_error_prefix(err, "%s", location);
    return status;
}

nilas_status nl_azure_file_open(const nl_ctx *ctx, const char *location, nl_azure_blob *blob,
                                nilas_error *err)
{
    NL_TRY(nl_azure_blob_open(ctx, location, blob, err));
    if (*blob->name && !nl_ends_with(location, "/")) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID, "%s is a folder, and no file", location);
}

void nl_azure_blob_close(nl_azure_blob *blob)
{
    nl_arena_free(&blob->arena);
}
