#include "cli/rest.h"

#include "source/rest.h"

nilas_status cli_open_rest(cli_call *cli, nl_source **out, nilas_error *err)
{
    *out = NULL;
    const char *uri = cli_value(cli, "catalog");
    if (!uri)
        return cli_value(cli, "catalog-option") ? cli_usage(cli, err, "--catalog-option needs --catalog")
                                                : NILAS_OK;
    if (cli_value(cli, "ref") || cli_value(cli, "warehouse"))
        return cli_usage(cli, err,
                         "--ref and --warehouse are for a local warehouse; with --catalog, use "
                         "--catalog-option warehouse=NAME");
    json_t *settings = NULL;
    NL_TRY(cli_pairs(cli, "catalog-option", &settings, err));
    nilas_status status = json_object_set_new(settings, "uri", nl_json_text(uri)) == 0
                              ? nl_source_of_rest(cli_ctx(cli), settings, out, err)
                              : nl_no_memory(err);
    json_decref(settings);
    return status;
}
