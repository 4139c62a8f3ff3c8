/* Where AWS credentials come from. Finding that out sends nothing; io/s3/keys.h fetches them. */
#ifndef NL_IO_S3_IDENTITY_H
#define NL_IO_S3_IDENTITY_H

#include "io/s3/profile.h"

typedef enum nl_aws_identity_kind {
    NL_AWS_NOBODY,
    NL_AWS_FIXED,
    NL_AWS_PROCESS,
    NL_AWS_WEB_IDENTITY,
    NL_AWS_ROLE,
    NL_AWS_CONTAINER,
    NL_AWS_INSTANCE,
    NL_AWS_UNSUPPORTED
} nl_aws_identity_kind;

/* What a kind does not use is NULL. */
typedef struct nl_aws_identity {
    nl_aws_identity_kind kind;
    const char *id; /* Of its lease; NULL for credentials that are not fetched. */
    const char *access_key;
    const char *secret_key;
    const char *session_token;
    const char *command;
    const char *url;
    const char *region; /* Of STS. */
    const char *ca_file;
    const char *token;
    const char *token_file;
    const char *role;
    const char *session;
    const char *external_id;
    const char *duration_s;
    const struct nl_aws_identity *caller; /* Who assumes the role. */
    const char *unsupported;              /* The profile's setting that cannot be followed. */
} nl_aws_identity;

/* The strings of *out are in `arena`, which the caller checks for failure. */
nilas_status nl_aws_identity_fixed(const char *access_key, const char *secret_key, const char *session_token,
                                   nl_arena *arena, nl_aws_identity *out, nilas_error *err);
/* From the variables and the profiles, in the order of the AWS CLI. */
nilas_status nl_aws_identity_find(const nl_aws_profiles *profiles, nl_arena *arena, nl_aws_identity *out,
                                  nilas_error *err);

#endif
