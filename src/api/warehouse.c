#include "api/api.h"
#include "catalog/catalog.h"

nilas_status nilas_warehouse_init(nilas_context *context, const char *folder,
                                  const nilas_init_options *options, nilas_error *err)
{
    nilas_init_options given;
    NL_API_NEED(folder);
    NL_TRY(NL_API_OPTIONS(options, &given, err));
    return nl_catalog_init(nl_api_ctx(context), folder, given.storage, err);
}

nilas_status nilas_warehouse_open(const char *folder, nilas_warehouse **out, nilas_error *err)
{
    nl_catalog *catalog = NULL;
    NL_API_NEED(out);
    nilas_status status = nl_catalog_open(folder, &catalog, err);
    *out = (nilas_warehouse *)catalog;
    return status;
}

void nilas_warehouse_close(nilas_warehouse *warehouse)
{
    nl_catalog_close(nl_api_catalog(warehouse));
}

const char *nilas_warehouse_folder(const nilas_warehouse *warehouse)
{
    return nl_catalog_folder(nl_api_catalog(warehouse));
}

nilas_status nilas_table_exists(nilas_warehouse *warehouse, const char *ref, const char *table, bool *out,
                                nilas_error *err)
{
    nl_entry_kind kind = NL_ENTRY_NONE;
    NL_API_NEED(warehouse && table && out);
    NL_TRY(nl_catalog_kind(nl_api_catalog(warehouse), ref, table, &kind, err));
    *out = kind == NL_ENTRY_TABLE;
    return NILAS_OK;
}
