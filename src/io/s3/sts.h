/* Short-lived credentials for S3, from AWS's Security Token Service or a store that imitates it. */
#ifndef NL_IO_S3_STS_H
#define NL_IO_S3_STS_H

#include "base/ctx.h"
#include "base/json.h"
#include "io/s3/sign.h"

/* The caller's own credentials sign the request. */
typedef struct nl_sts_wish {
    const char *endpoint; /* NULL: that of S3 if one is set, else AWS's for the region. */
    const char *role;     /* An ARN; NULL where the store needs none. */
    const char *external_id;
    const char *session; /* Who it is for, as the store's own logs will say. */
    int64_t duration_ms;
    const char *readable; /* An s3:// folder. */
    const char *writable; /* A folder of the same bucket, or NULL. */
    /* Patterns below `readable` that may be written too, but for the names that match one of `spared`. Each
     * is NULL, or ends with it. They are left out if a policy has no room for them all. */
    const char *const *also_writable;
    const char *const *spared;
} nl_sts_wish;

/* *out has the key, its secret and its token under Iceberg's names. They allow nothing beyond the wish. */
nilas_status nl_sts_assume_role(const nl_ctx *ctx, const nl_sts_wish *wish, json_t **out, nilas_error *err);
/* Any request for credentials; without keys it goes unsigned. *out has them under the names that STS uses. */
nilas_status nl_sts_ask(const nl_ctx *ctx, const char *url, const char *region, const char *ca_file,
                        const nl_aws_keys *keys, const nl_buf *form, json_t **out, nilas_error *err);

#endif
