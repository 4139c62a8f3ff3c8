/* What Azure's variables and connection string say of one account. Private to io/azure/. */
#ifndef NL_IO_AZURE_SETTINGS_H
#define NL_IO_AZURE_SETTINGS_H

#include "base/arena.h"
#include "base/error.h"

/* What is not set is NULL. */
typedef struct nl_azure_settings {
    const char *endpoint; /* With no slash at its end. */
    const char *key;      /* In base64. */
    const char *sas;      /* A query, without its '?'. */
} nl_azure_settings;

/* Fails if they are meant for another account than `account` of the cloud `suffix` ("core.windows.net").
 * The strings are in `arena`. No message quotes a setting that may be secret. */
nilas_status nl_azure_settings_load(const char *account, const char *suffix, nl_arena *arena,
                                    nl_azure_settings *out, nilas_error *err);
/* Whether a URL's query holds a SAS. */
bool nl_azure_is_sas(const char *query);

#endif
