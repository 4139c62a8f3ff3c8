#include "graph/graph.h"
#include "api/api.h"

typedef nilas_status (*graph_call)(nl_ctx *ctx, const nl_graph_options *options, json_t **out,
                                   nilas_error *err);

static nilas_status call(graph_call run, nilas_context *context, nilas_warehouse *warehouse,
                         const nilas_graph_options *options, char **out_json, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nilas_graph_options given;
    json_t *json = NULL;
    NL_CHECK(NL_API_OPTIONS(options, &given, err));
    if (!given.mapping == !given.mapping_yaml)
        NL_CHECK(nl_fail(err, NILAS_INVALID, "give either a mapping's file or its YAML"));
    nl_graph_options graph = {.mapping = given.mapping,
                              .mapping_text = given.mapping_yaml,
                              .warehouse = warehouse ? nilas_warehouse_folder(warehouse) : NULL,
                              .ref = given.ref ? given.ref : "main",
                              .url = given.url,
                              .graph = given.graph,
                              .ledger = given.ledger,
                              .full = given.full,
                              .rebind = given.rebind,
                              .dry_run = given.dry_run};
    NL_CHECK(run(nl_api_ctx(context), &graph, &json, err));
    if (!nl_json_bool(json, "equal", true))
        status = nl_fail(err, NILAS_CHECK_FAILED, "the graph differs from its tables");
cleanup:
    return nl_api_json(status, &json, out_json, err);
}

nilas_status nilas_graph_sync(nilas_context *context, nilas_warehouse *warehouse,
                              const nilas_graph_options *options, char **out_json, nilas_error *err)
{
    return call(nl_graph_sync, context, warehouse, options, out_json, err);
}

nilas_status nilas_graph_status(nilas_context *context, nilas_warehouse *warehouse,
                                const nilas_graph_options *options, char **out_json, nilas_error *err)
{
    return call(nl_graph_status, context, warehouse, options, out_json, err);
}

nilas_status nilas_graph_verify(nilas_context *context, nilas_warehouse *warehouse,
                                const nilas_graph_options *options, char **out_json, nilas_error *err)
{
    return call(nl_graph_verify, context, warehouse, options, out_json, err);
}

nilas_status nilas_graph_drop(nilas_context *context, nilas_warehouse *warehouse,
                              const nilas_graph_options *options, char **out_json, nilas_error *err)
{
    return call(nl_graph_drop, context, warehouse, options, out_json, err);
}
