/* Where a location leads when nothing says otherwise. No request is sent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/str.h"
#include "io/azure/account.h"
#include "io/s3/settings.h"

static void an_azure_location_names_its_account_and_cloud(void **state)
{
    (void)state;
    nl_azure_blob blob;
    clearenv();
    setenv("AZURE_TENANT_ID", "t", 1);
    setenv("AZURE_CLIENT_ID", "c", 1);
    setenv("AZURE_CLIENT_SECRET", "s", 1);
    assert_int_equal(nl_azure_blob_open(NULL, "abfs://lake@shop.dfs.core.windows.net/a/b", &blob, NULL),
                     NILAS_OK);
    assert_string_equal(blob.endpoint, "https://shop.blob.core.windows.net");
    assert_string_equal(blob.login_url, "https://login.microsoftonline.com/t/oauth2/v2.0/token");
    assert_string_equal(blob.container, "lake");
    assert_string_equal(blob.name, "a/b");
    nl_azure_blob_close(&blob);
    static const char *const bad[] = {"abfss://", "abfss://lake@", "abfss://lake@shop.dfs.example/a",
                                      "abfss://lake@shop.dfs.core.windows.net/a//b"};
    for (size_t i = 0; i < NL_COUNT(bad); i++) {
        assert_int_equal(nl_azure_blob_open(NULL, bad[i], &blob, NULL), NILAS_INVALID);
        nl_azure_blob_close(&blob);
    }
}

/* `cause` is NULL if the account "shop" may use these settings. */
static void assert_connection(const char *text, const char *cause)
{
    nl_azure_blob blob;
    nilas_error err = {0};
    setenv("AZURE_STORAGE_CONNECTION_STRING", text, 1);
    nilas_status status = nl_azure_blob_open(NULL, "abfss://lake@shop.dfs.core.windows.net/a", &blob, &err);
    assert_int_equal(status == NILAS_OK, !cause);
    if (cause) assert_non_null(strstr(err.message, cause));
    if (!cause) assert_true(blob.key.len == 4 || nl_str_equal(blob.sas, "sv=1&sig=hide"));
    assert_null(strstr(err.message, "hide"));
    nl_azure_blob_close(&blob);
}

#define PORTAL_SAS(account)                                                                                 \
    "BlobEndpoint=https://" account ".blob.core.windows.net/;QueueEndpoint=https://" account ".queue.core." \
    "windows.net/;SharedAccessSignature=sv=1&sig=hide"

static void a_connection_string_is_for_one_account(void **state)
{
    (void)state;
    clearenv();
    assert_connection(PORTAL_SAS("shop"), NULL);
    assert_connection(PORTAL_SAS("shop-secondary"), NULL);
    assert_connection(PORTAL_SAS("other"), "for the account 'other'");
    assert_connection("AccountName=shop;AccountKey=hideAA==;EndpointSuffix=core.chinacloudapi.cn", "Suffix");
    setenv("AZURE_STORAGE_ACCOUNT", "shop", 1);
    assert_connection("AccountName=other;AccountKey=hideAA==", "for the account 'other'");
    setenv("AZURE_STORAGE_KEY", "hideAA==\n", 1);
    assert_connection("AccountName=other;AccountKey=AAAA", NULL);
    setenv("AZURE_STORAGE_SERVICE_ENDPOINT", "https://other.blob.core.windows.net", 1);
    assert_connection("", "for the account 'other'");
}

static void a_connection_string_is_read_whole_or_refused(void **state)
{
    (void)state;
    clearenv();
    assert_connection("\"DefaultEndpointsProtocol=https; accountname = shop;AccountKey=hideAA==;\"\r\n",
                      NULL);
    assert_connection("SharedAccessSignature=https://shop.blob.core.windows.net/lake?sv=1&sig=hide", NULL);
    assert_connection("hideAA==", "part 1");
    assert_connection("AccountName=shop;AcountKey=hideAA==", "part 2");
    assert_connection("AccountName=shop AccountKey=hideAA==", "AccountName is malformed");
    assert_connection("UseDevelopmentStorage=true", "give BlobEndpoint");
    assert_connection("SharedAccessSignature=hide", "sig=...");
    assert_connection("BlobEndpoint=https://127.0.0.1/shop?sig=hide", "no password or query");
}

static void google_gets_no_key_of_aws(void **state)
{
    (void)state;
    nl_s3_settings settings;
    clearenv();
    setenv("AWS_ACCESS_KEY_ID", "key", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
    assert_int_equal(nl_s3_settings_load(&(nl_ctx){.threads = 1}, "gs://lake/a", &settings, NULL), NILAS_OK);
    assert_string_equal(settings.endpoint, "https://storage.googleapis.com");
    assert_int_equal(settings.identity.kind, NL_AWS_NOBODY);
    nl_s3_settings_free(&settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_azure_location_names_its_account_and_cloud),
        cmocka_unit_test(a_connection_string_is_for_one_account),
        cmocka_unit_test(a_connection_string_is_read_whole_or_refused),
        cmocka_unit_test(google_gets_no_key_of_aws),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
