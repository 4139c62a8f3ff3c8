/* The AWS profile files. Private to io/s3/. */
#ifndef NL_IO_S3_PROFILE_H
#define NL_IO_S3_PROFILE_H

#include "base/arena.h"
#include "base/map.h"

/* Starts as {0}. */
typedef struct nl_aws_profiles {
    const char *chosen; /* The name of the one in use. */
    nl_map values;
    char *flaw; /* The first thing in the files that could not be read, with its place; or NULL. */
} nl_aws_profiles;

/* The caller frees `out`, on failure too. A flaw is no failure yet, since the files may not be needed. */
nilas_status nl_aws_profiles_load(nl_aws_profiles *out, nilas_error *err);
/* Adds what one file says. */
nilas_status nl_aws_profiles_parse(nl_aws_profiles *into, const char *path, nl_view text, nilas_error *err);
void nl_aws_profiles_free(nl_aws_profiles *profiles);
/* For when something was not found in the files: fails if they have a flaw, which may be the cause. */
nilas_status nl_aws_profiles_check(const nl_aws_profiles *profiles, nilas_error *err);
/* NULL when it is absent or empty. One that is indented below "s3 =" is called "s3.KEY". */
const char *nl_aws_profile_get(const nl_aws_profiles *profiles, const char *name, const char *key);

/* The next two look at the variables and then at the chosen profile. Their strings are in `arena`. */

/* Where `service` ("s3" or "sts") is: `given` unless that is NULL. *out is NULL for AWS's own address, and
 * else has no slash at its end. */
nilas_status nl_aws_endpoint(const nl_aws_profiles *profiles, const char *service, const char *given,
                             nl_arena *arena, const char **out, nilas_error *err);
/* The certificates to trust, or NULL. */
const char *nl_aws_ca_file(const nl_aws_profiles *profiles, nl_arena *arena);

#endif
