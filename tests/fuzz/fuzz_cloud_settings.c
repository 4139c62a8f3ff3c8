/* Reads any bytes as an AWS profile file, and as Azure's connection string. Nothing is sent or run. */
#include <stdio.h>

#include "io/azure/account.h"
#include "io/s3/identity.h"

static void read_profiles(nl_view text)
{
    nl_aws_profiles profiles = {.chosen = "default"};
    nl_arena arena = {0};
    nl_aws_identity who;
    nilas_error err;
    const char *endpoint = NULL;
    if (nl_aws_profiles_parse(&profiles, "config", text, &err) != NILAS_OK) abort();
    if (nl_aws_endpoint(&profiles, "s3", NULL, &arena, &endpoint, &err) == NILAS_OK && endpoint &&
        !strstr(endpoint, "://"))
        abort();
    /* A file alone leads to a metadata service only as the source of a role. */
    if (nl_aws_identity_find(&profiles, &arena, &who, &err) == NILAS_OK && who.kind == NL_AWS_INSTANCE)
        abort();
    nl_arena_free(&arena);
    nl_aws_profiles_free(&profiles);
}

static void read_connection_string(nl_view text)
{
    /* setenv() would keep every value. */
    static char variable[1 << 17];
    (void)snprintf(variable, sizeof variable, "AZURE_STORAGE_CONNECTION_STRING=%.*s", (int)text.len,
                   (const char *)text.data);
    putenv(variable);
    nl_azure_blob blob;
    nilas_error err;
    if (nl_azure_blob_open(NULL, "abfss://lake@shop.dfs.core.windows.net/a", &blob, &err) == NILAS_OK &&
        (!strstr(blob.endpoint, "://") || (blob.key.len && blob.sas)))
        abort();
    nl_azure_blob_close(&blob);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    clearenv();
    read_profiles(nl_view_of(data, size));
    read_connection_string(nl_view_of(data, size));
    return 0;
}
