/* Turning a TABLE|PATH argument into something to read. */
#ifndef NL_CLI_SOURCE_H
#define NL_CLI_SOURCE_H

#include "cli/cli.h"
#include "source/query.h"

/* Unless --catalog names a REST catalog, an argument with a slash is a path, and any other is a table of the
 * warehouse at --ref, or failing that a path. End *out with nl_target_free(). */
nilas_status cli_open_target(cli_call *cli, const char *argument, nl_target *out, nilas_error *err);

#endif
