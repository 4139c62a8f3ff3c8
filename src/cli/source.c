#include "cli/source.h"

#include <sys/stat.h>

#include "base/str.h"
#include "cli/rest.h"
#include "cli/warehouse.h"

static nilas_status load_from_warehouse(cli_call *cli, const char *name, nl_metadata **out, nilas_error *err)
{
    nilas_status status;
    cli_warehouse warehouse = {0};
    nl_source *source = NULL;
    NL_CHECK(cli_warehouse_open(cli, &warehouse, err));
    NL_CHECK(nl_source_of_catalog(cli_ctx(cli), warehouse.catalog, warehouse.ref, &source, err));
    status = nl_source_load(source, name, out, err);
cleanup:
    nl_source_close(source);
    cli_warehouse_close(&warehouse);
    return status;
}

static nilas_status load_from_rest(const char *name, nl_target *target, nilas_error *err)
{
    nilas_status status = nl_source_load(target->source, name, &target->table, err);
    if (status != NILAS_OK) nl_target_free(target);
    return status;
}

/* A path has one version, so a --ref beside it would be ignored in silence. */
static nilas_status open_path(cli_call *cli, const char *path, nl_target *out, nilas_error *err)
{
    if (cli_value(cli, "ref"))
        return cli_usage(cli, err, "--ref picks a version of a warehouse's table, and %s is a path", path);
    return nl_target_of_path(cli_ctx(cli), path, out, err);
}

nilas_status cli_open_target(cli_call *cli, const char *argument, nl_target *out, nilas_error *err)
{
    *out = (nl_target){0};
    NL_TRY(cli_open_rest(cli, &out->source, err));
    if (out->source) return load_from_rest(argument, out, err);
    if (strchr(argument, '/') && !strchr(argument, '"')) return open_path(cli, argument, out, err);
    nilas_status status = load_from_warehouse(cli, argument, &out->table, err);
    if (status != NILAS_NOT_FOUND && status != NILAS_INVALID) return status;
    struct stat info;
    bool is_path =
        stat(argument, &info) == 0 || nl_ends_with(argument, ".parquet") || nl_ends_with(argument, ".json");
    return is_path && !cli_value(cli, "ref") ? open_path(cli, argument, out, err) : status;
}
