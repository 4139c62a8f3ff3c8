#include "io/store.h"

#include "base/str.h"
#include "io/path.h"

nilas_status nl_store_for(const char *location, const nl_store **out, nilas_error *err)
{
    if (nl_path_local(location)) {
        *out = &nl_local_store;
        return NILAS_OK;
    }
    if (nl_path_is_s3(location) || nl_starts_with(location, "gs://")) {
        *out = &nl_s3_store;
        return NILAS_OK;
    }
    if (nl_starts_with(location, "abfss://") || nl_starts_with(location, "abfs://")) {
        *out = &nl_azure_store;
        return NILAS_OK;
    }
    if (nl_link_store_has(location)) {
        *out = &nl_link_store;
        return NILAS_OK;
    }
    return nl_fail(err, NILAS_UNSUPPORTED,
                   "%s: %.*s:// storage is not supported; use a local folder, s3://, gs:// or abfss://",
                   location, (int)strcspn(location, ":"), location);
}

nilas_status nl_store_within(const nl_ctx *ctx, const char *location, const nl_store **out, nilas_error *err)
{
    if (ctx->may_read && !ctx->may_read(ctx->user, location))
        return nl_fail(err, NILAS_INVALID, "%s lies outside the storage of the warehouse", location);
    return nl_store_for(location, out, err);
}
