/* Where S3 is and who asks: from the context's storage settings, else the AWS variables, else the AWS profile
 * files. Nothing is looked up over the network. */
#ifndef NL_IO_S3_SETTINGS_H
#define NL_IO_S3_SETTINGS_H

#include "base/arena.h"
#include "base/ctx.h"
#include "io/s3/identity.h"

/* In the storage settings, an object from location prefixes to settings that win for the files below them. */
#define NL_S3_BY_PREFIX "by-prefix"

typedef struct nl_s3_settings {
    const char *endpoint; /* NULL for AWS; else a URL with no slash at its end. */
    const char *region;
    const char *ca_file; /* Or NULL. */
    bool path_style;     /* The bucket goes in the path, not the host name. */
    bool is_google;      /* A gs:// location, to which no setting for AWS applies. */
    nl_aws_identity identity;
    int max_attempts; /* 0 when not set. */
    nl_arena arena;
} nl_s3_settings;

/* `location` may be NULL. Having no credentials is no failure. The caller frees `out`, on failure too. */
nilas_status nl_s3_settings_load(const nl_ctx *ctx, const char *location, nl_s3_settings *out,
                                 nilas_error *err);
void nl_s3_settings_free(nl_s3_settings *settings);

#endif
