#include "graph/operations.h"

typedef struct graph_args {
    nl_graph_options graph;
    const char *const *tables;
    const char *cypher;
    int64_t max_lag_ms;
} graph_args;

/* clang-format off */
static const nl_option init_options[] = {
    {"tables", "TABLE", "Tables, or their folders", NL_AS_LIST(graph_args, tables), .required = true},
    {"url", "URL", "The server to write into the mapping", NL_AS_TEXT(graph_args, graph.url)},
    {"graph", "NAME", "The graph's name", NL_AS_TEXT(graph_args, graph.graph)},
    {0},
};

static const nl_option mapping_options[] = {
    {"mapping", "FILE", "The mapping", NL_AS_TEXT(graph_args, graph.mapping)},
    {"mapping-yaml", "YAML", "The mapping as text, in place of a file", NL_AS_TEXT(graph_args, graph.mapping_text)},
    {"url", "URL", "The server: redis://, rediss:// or unix:///PATH", NL_AS_TEXT(graph_args, graph.url)},
    {"graph", "NAME", "The graph, in place of the mapping's", NL_AS_TEXT(graph_args, graph.graph)},
    {0},
};

#define LEDGER {"ledger", "server|FILE", "Where the cursor is kept (default: the server)", \
                NL_AS_TEXT(graph_args, graph.ledger)}
#define FULL {"full", NULL, "Reload every row, although a delta would do", NL_AS_SWITCH(graph_args, graph.full)}
#define REBIND {"rebind", NULL, "Take over a graph that something else filled", NL_AS_SWITCH(graph_args, graph.rebind)}

static const nl_option ledger_options[] = {LEDGER, {0}};

static const nl_option status_options[] = {
    LEDGER,
    {"max-lag", "AGE", "Fail the check if the graph lacks a change older than this", NL_AS_AGE(graph_args, max_lag_ms)},
    {0},
};

static const nl_option sync_options[] = {
    LEDGER, FULL, REBIND,
    {"dry-run", NULL, "Print the plan, and write nothing", NL_AS_SWITCH(graph_args, graph.dry_run)},
    {0},
};

static const nl_option watch_options[] = {
    LEDGER, FULL, REBIND,
    {"interval", "AGE", "Between rounds (default: until the next commit, and at most 1s)", NL_AS_AGE(graph_args, graph.interval_ms), .min = 1},
    {0},
};

static const nl_option query_options[] = {
    {"cypher", "CYPHER", "A query that only reads", NL_AS_TEXT(graph_args, cypher), .required = true},
    {0},
};

static const nl_option drop_options[] = {
    LEDGER, REBIND,
    {"dry-run", NULL, "Count what would be deleted", NL_AS_SWITCH(graph_args, graph.dry_run)},
    {0},
};
/* clang-format on */

static nilas_status check_mapping(nl_op_call *call, nilas_error *err)
{
    const graph_args *args = call->args;
    if (!args->graph.mapping != !args->graph.mapping_text) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID, "give either a mapping's file or its YAML");
}

static const nl_graph_options *options_of(nl_op_call *call)
{
    graph_args *args = call->args;
    args->graph.warehouse = call->warehouse;
    args->graph.ref = call->ref;
    return &args->graph;
}

static nilas_status run_init(nl_op_call *call, nilas_error *err)
{
    const graph_args *args = call->args;
    char *yaml = NULL;
    size_t count = 0;
    while (args->tables[count]) count++;
    NL_TRY(nl_graph_init(call->ctx, options_of(call), args->tables, count, &yaml, err));
    call->result = json_pack("{so}", "mapping", nl_json_text(yaml));
    free(yaml);
    NL_TRY_ALLOC(call->result);
    return NILAS_OK;
}

static nilas_status run_sync(nl_op_call *call, nilas_error *err)
{
    return nl_graph_sync(call->ctx, options_of(call), &call->result, err);
}

static nilas_status run_watch(nl_op_call *call, nilas_error *err)
{
    return nl_graph_watch(call->ctx, options_of(call), call->attached, err);
}

static nilas_status run_status(nl_op_call *call, nilas_error *err)
{
    const graph_args *args = call->args;
    NL_TRY(nl_graph_status(call->ctx, options_of(call), &call->result, err));
    double lag = json_number_value(json_object_get(call->result, "lag_seconds"));
    if (!nl_op_given(call, "max-lag") || lag == 0 || lag * 1000 < (double)args->max_lag_ms) return NILAS_OK;
    return nl_fail(err, NILAS_CHECK_FAILED,
                   "the graph '%s' is %.1f s behind its tables, and %.1f s are allowed",
                   nl_json_str(call->result, "graph", ""), lag, (double)args->max_lag_ms / 1000);
}

static nilas_status run_verify(nl_op_call *call, nilas_error *err)
{
    NL_TRY(nl_graph_verify(call->ctx, options_of(call), &call->result, err));
    const json_t *result = call->result;
    if (nl_json_bool(result, "equal", true)) return NILAS_OK;
    return nl_fail(err, NILAS_CHECK_FAILED, "the graph '%s' differs from its tables in %lld place(s); %s",
                   nl_json_str(result, "graph", ""), (long long)nl_json_int(result, "differences", 0),
                   nl_json_bool(result, "behind", false)
                       ? "it is behind them, so sync it first"
                       : NL_SPELT("a sync with " NL_SWITCH("full") " repairs it"));
}

static nilas_status run_query(nl_op_call *call, nilas_error *err)
{
    const graph_args *args = call->args;
    return nl_graph_query(call->ctx, options_of(call), args->cypher, &call->result, err);
}

static nilas_status run_drop(nl_op_call *call, nilas_error *err)
{
    return nl_graph_drop(call->ctx, options_of(call), &call->result, err);
}

#define GRAPH .scope = NL_ON_ITS_OWN, .args_size = sizeof(graph_args), .local = true
#define MAPPED(own) GRAPH, .options = {mapping_options, (own)}, .check = check_mapping

const nl_op nl_op_graph_init = {"graph init", GRAPH, .options = {init_options}, .run = run_init};
const nl_op nl_op_graph_sync = {"graph sync", MAPPED(sync_options), .run = run_sync};
const nl_op nl_op_graph_watch = {"graph watch", MAPPED(watch_options), .run = run_watch};
const nl_op nl_op_graph_status = {"graph status", MAPPED(status_options), .run = run_status};
const nl_op nl_op_graph_verify = {"graph verify", MAPPED(ledger_options), .run = run_verify};
const nl_op nl_op_graph_query = {"graph query", MAPPED(query_options), .run = run_query};
const nl_op nl_op_graph_drop = {"graph drop", MAPPED(drop_options), .run = run_drop};
