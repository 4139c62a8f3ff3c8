/* The options that name an Iceberg REST catalog to read from. */
#ifndef NL_CLI_REST_H
#define NL_CLI_REST_H

#include "cli/cli.h"
#include "source/source.h"

// clang-format off
#define CLI_REST_OPTIONS \
    {"catalog", "URL", "Take the table from this Iceberg REST catalog"}, \
    {"catalog-option", "KEY=VALUE", "A setting for that catalog, such as warehouse=NAME", 0, true}
// clang-format on

/* *out is NULL when the command names no such catalog. Close it only after the last row is read. */
nilas_status cli_open_rest(cli_call *cli, nl_source **out, nilas_error *err);

#endif
