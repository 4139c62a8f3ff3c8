/* graph init, sync, watch, status, verify, query and drop. */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/str.h"
#include "cli/operation.h"
#include "graph/operations.h"
#include "server/graph_monitor.h"

/* `after` may be "SINGULAR|PLURAL". */
static void print_count(cli_call *cli, const json_t *result, const char *key, const char *before,
                        const char *after)
{
    char number[CLI_NUMBER_SIZE];
    int64_t count = nl_json_int(result, key, 0);
    const char *plural = strchr(after, '|');
    if (plural && count != 1) after = plural + 1;
    cli_print(cli, "%s%s %.*s", before, cli_count_text(count, number), (int)strcspn(after, "|"), after);
}

static void print_commit(cli_call *cli, const json_t *result, const char *key, const char *before)
{
    const char *commit = nl_json_str(result, key, NULL);
    if (commit) cli_print(cli, "%s%.*s", before, NL_ID_SHORT, commit);
}

static void print_tables(cli_call *cli, const json_t *result)
{
    const json_t *tables = json_object_get(result, "tables");
    nl_buf rows = {0};
    nl_buf_put_str(&rows, "TABLE\tGRAPH AT\tTABLE AT\n");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        nl_buf_put_str(&rows, nl_json_str(table, "table", ""));
        for (size_t side = 0; side < 2; side++) {
            int64_t id = nl_json_int(table, side ? "to_snapshot_id" : "from_snapshot_id", -1);
            if (id == -1)
                nl_buf_put_str(&rows, "\t-");
            else
                nl_buf_printf(&rows, "\t%lld", (long long)id);
        }
        nl_buf_put_u8(&rows, '\n');
    }
    cli_print_columns(cli, nl_buf_cstr(&rows));
    nl_buf_free(&rows);
}

static void print_sync(cli_call *cli, const json_t *result)
{
    const char *mode = nl_json_str(result, "mode", "");
    const char *reason = nl_json_str(result, "reason", NULL);
    bool planned = cli_flag(cli, "dry-run");
    cli_print(cli, "%s: ", nl_json_str(result, "graph", ""));
    if (strcmp(mode, "none") == 0) {
        cli_print(cli, "up to date");
        print_commit(cli, result, "commit", " at ");
        cli_print(cli, "\n");
        return;
    }
    cli_print(cli, "%s%s", planned ? "would run a " : "", strcmp(mode, "full") == 0 ? "full load" : "delta");
    print_commit(cli, result, "commit", " to ");
    if (reason) cli_print(cli, " (%s)", reason);
    print_count(cli, result, "vertices", ": ", "vertex|vertices");
    print_count(cli, result, "edges", ", ", "edge|edges");
    if (nl_json_int(result, "deleted", 0)) print_count(cli, result, "deleted", ", ", "deleted");
    if (nl_json_int(result, "stubs", 0)) print_count(cli, result, "stubs", ", ", "stub|stubs");
    if (nl_json_int(result, "skipped", 0))
        print_count(cli, result, "skipped", ", ", "bad row skipped|bad rows skipped");
    if (nl_json_int(result, "dangling", 0))
        print_count(cli, result, "dangling", ", ", "edge lacks an endpoint|edges lack an endpoint");
    if (nl_json_int(result, "shared_keys", 0))
        print_count(cli, result, "shared_keys", ", rows share ", "key|keys");
    print_count(cli, result, "rows_read", "; read ", "row|rows");
    print_count(cli, result, "files_read", " of ", "file|files");
    cli_print(cli, " in %.2f s\n", json_number_value(json_object_get(result, "seconds")));
    if (planned) print_tables(cli, result);
}

static void show_status(cli_call *cli, const json_t *result, nl_buf *rows)
{
    (void)rows;
    const char *synced = nl_json_str(result, "synced_at", NULL);
    const char *reason = nl_json_str(result, "reason", NULL);
    cli_print(cli, "%s: %s", nl_json_str(result, "graph", ""), nl_json_str(result, "state", ""));
    if (nl_json_int(result, "snapshots_behind", 0)) {
        print_count(cli, result, "snapshots_behind", "; lag of ", "snapshot|snapshots");
        cli_print(cli, " and %.0f s", json_number_value(json_object_get(result, "lag_seconds")));
    }
    if (synced) cli_print(cli, "\nlast sync: %s", synced);
    print_commit(cli, result, "commit", ", to ");
    print_commit(cli, result, "head", "\ntables at: ");
    if (reason)
        cli_print(cli, "\nnext sync: a %s (%s)",
                  strcmp(nl_json_str(result, "next_mode", ""), "full") == 0 ? "full load" : "delta", reason);
    if (nl_json_str(result, "last_error", NULL))
        cli_print(cli, "\nlast error: %s %s", nl_json_str(result, "last_error_at", ""),
                  nl_json_str(result, "last_error", ""));
    cli_print(cli, "\n");
    print_tables(cli, result);
}

static void show_verdict(cli_call *cli, const json_t *result, nl_buf *rows)
{
    (void)rows;
    const json_t *examples = json_object_get(result, "examples");
    for (size_t i = 0; i < json_array_size(examples); i++) {
        const json_t *example = json_array_get(examples, i);
        const char *property = nl_json_str(example, "property", NULL);
        cli_print(cli, "%s %s: %s %s%s%s\n", nl_json_str(example, "problem", ""),
                  nl_json_str(example, "kind", ""), nl_json_str(example, "label", ""),
                  nl_json_str(example, "key", ""), property ? ", in " : "", property ? property : "");
    }
    if (!nl_json_bool(result, "equal", false)) return;
    cli_print(cli, "%s equals its tables", nl_json_str(result, "graph", ""));
    print_commit(cli, result, "commit", " at ");
    print_count(cli, result, "vertices", ": ", "vertex|vertices");
    print_count(cli, result, "edges", ", ", "edge\n|edges\n");
}

static void show_drop(cli_call *cli, const json_t *result, nl_buf *rows)
{
    (void)rows;
    cli_print(cli, "%s: %s", nl_json_str(result, "graph", ""),
              cli_flag(cli, "dry-run") ? "would delete" : "deleted");
    print_count(cli, result, "deleted", " ", "nodes and edges");
    cli_print(cli, nl_json_bool(result, "whole", false) ? ", and the graph\n" : "\n");
}

static void show_sync(cli_call *cli, const json_t *result, nl_buf *rows)
{
    (void)rows;
    print_sync(cli, result);
}

static bool log_round(void *user, const json_t *result, const nilas_error *failure)
{
    cli_call *cli = user;
    char now[NL_TIME_TEXT_SIZE];
    nl_time_format_ms(nl_now_ms(), now);
    if (failure) {
        cli_note(cli, "%s sync failed, and will be tried again: %s", now, failure->message);
    } else if (cli_wants_json(cli)) {
        nl_buf line = {0};
        nl_buf_put_json(&line, result);
        cli_print(cli, "%s\n", nl_buf_cstr(&line));
        nl_buf_free(&line);
    } else {
        cli_print(cli, "%s ", now);
        print_sync(cli, result);
    }
    return fflush(stdout) == 0;
}

static atomic_bool hung_up;

static void on_hangup(int number)
{
    (void)number;
    hung_up = true;
}

static nilas_status run_watch(cli_call *cli, nilas_error *err)
{
    nl_op_call *call = NULL;
    nl_graph_monitor *monitor = NULL;
    nl_graph_health health = {0};
    const nl_graph_listener listener = {log_round, cli, &health, &hung_up};
    nilas_status status = NILAS_OK;
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = on_hangup, .sa_flags = SA_RESTART}, NULL);
    if (cli_value(cli, "listen")) {
        NL_TRY(nl_graph_monitor_start(cli_value(cli, "listen"), &health, &monitor, err));
        cli_note(cli, "health and metrics at %s", nl_graph_monitor_url(monitor));
    }
    NL_CHECK(cli_op_start(cli, &nl_op_graph_watch, "mapping", &call, err));
    call->attached = &listener;
    status = cli_op_finish(cli, call, NULL, err);
cleanup:
    nl_graph_monitor_stop(monitor);
    return status;
}

static const cli_option watch_options[] = {{"listen", "HOST:PORT", "Serve /health and /metrics there"}, {0}};

static void put_line(nl_buf *table, const json_t *cells)
{
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        const char *text = json_string_value(cell);
        if (i) nl_buf_put_u8(table, '\t');
        if (text && !strpbrk(text, "\t\r\n\033"))
            nl_buf_put_str(table, text);
        else
            nl_buf_put_json(table, cell);
    }
    nl_buf_put_u8(table, '\n');
}

static void put_csv_line(nl_buf *out, const json_t *cells)
{
    nl_buf json = {0};
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        json.len = 0;
        if (i) nl_buf_put_u8(out, ',');
        if (json_is_null(cell)) continue;
        if (!json_is_string(cell)) nl_buf_put_json(&json, cell);
        const char *text = json_is_string(cell) ? json_string_value(cell) : nl_buf_cstr(&json);
        const char *quote = !*text || strpbrk(text, ",\"\r\n") ? "\"" : "";
        nl_buf_put_str(out, quote);
        for (; *text; text++) nl_buf_fill(out, (uint8_t)*text, *text == '"' ? 2 : 1);
        nl_buf_put_str(out, quote);
    }
    nl_buf_put_u8(out, '\n');
    out->failed |= json.failed;
    nl_buf_free(&json);
}

static void put_json_line(nl_buf *out, const json_t *columns, const json_t *cells)
{
    for (size_t i = 0; i < json_array_size(cells); i++) {
        nl_buf_put_u8(out, i ? ',' : '{');
        nl_buf_put_json(out, json_array_get(columns, i));
        nl_buf_put_u8(out, ':');
        nl_buf_put_json(out, json_array_get(cells, i));
    }
    nl_buf_put_str(out, "}\n");
}

static void show_query(cli_call *cli, const json_t *result, nl_buf *out)
{
    const json_t *columns = json_object_get(result, "columns");
    const json_t *rows = json_object_get(result, "rows");
    bool is_csv = nl_str_equal(cli_value(cli, "format"), "csv");
    bool is_jsonl = nl_str_equal(cli_value(cli, "format"), "jsonl");
    if (!is_jsonl) (is_csv ? put_csv_line : put_line)(out, columns);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (is_jsonl)
            put_json_line(out, columns, json_array_get(rows, i));
        else
            (is_csv ? put_csv_line : put_line)(out, json_array_get(rows, i));
    }
    if (!is_csv && !is_jsonl) return;
    cli_print(cli, "%s", nl_buf_cstr(out));
    out->len = 0;
}

static const cli_option query_options[] = {
    {"format", "table|csv|jsonl", "How rows are printed (default: table)"}, {0}};

static void show_init(cli_call *cli, const json_t *result, nl_buf *rows)
{
    (void)rows;
    cli_print(cli, "%s", nl_json_str(result, "mapping", ""));
}

/* No argument is left for mapping-yaml, which is for programs. */
#define ON_MAPPING                                                                           \
    .arguments = "MAPPING", .min_arguments = 1, .max_arguments = 1, .shared = CLI_WAREHOUSE, \
    .fills = "mapping mapping-yaml"

const cli_command cli_graph_commands[] = {
    {.name = "graph init",
     .arguments = "TABLE...",
     .min_arguments = 1,
     .max_arguments = CLI_MANY,
     .summary = "Propose a mapping from tables to a graph",
     .details =
         "Reads the rows, to find a unique key for each table and the columns that refer to one. An argument "
         "with a slash is a table's folder.",
     .example = "nilas graph init air.airports air.routes > mapping.yml",
     .shared = CLI_WAREHOUSE,
     .operation = &nl_op_graph_init,
     .fills = "tables",
     .show = show_init},
    {.name = "graph sync",
     ON_MAPPING,
     .summary = "Make a FalkorDB graph equal its tables",
     .details =
         "The first sync is a bulk load. Later ones send only the keys that changed, whatever changed them. "
         "A sync that fails or is killed leaves the cursor where it was, and the next one completes it.",
     .example = "nilas graph sync mapping.yml\nnilas graph sync mapping.yml --ref trial --graph air_trial",
     .operation = &nl_op_graph_sync,
     .show = show_sync},
    {.name = "graph watch",
     ON_MAPPING,
     .summary = "Keep a graph in sync, until stopped",
     .details =
         "Prints a line for each round that changes the graph; with --json, an object on each line. It "
         "reconnects by itself, reads the mapping again on SIGHUP, and exits with 0 on SIGTERM.",
     .example = "nilas graph watch mapping.yml --interval 5s",
     .options = watch_options,
     .operation = &nl_op_graph_watch,
     .run = run_watch},
    {.name = "graph status",
     ON_MAPPING,
     .summary = "Show how far a graph is behind its tables",
     .example = "nilas graph status mapping.yml --max-lag 5m",
     .operation = &nl_op_graph_status,
     .show = show_status},
    {.name = "graph verify",
     ON_MAPPING,
     .summary = "Compare a graph with its tables",
     .details =
         "Compares every node, edge and property of the mapped labels and types, and exits with 4 on a "
         "difference. It writes nothing.",
     .example = "nilas graph verify mapping.yml",
     .operation = &nl_op_graph_verify,
     .show = show_verdict},
    {.name = "graph query",
     .arguments = "MAPPING CYPHER",
     .min_arguments = 2,
     .max_arguments = 2,
     .summary = "Run a Cypher query that only reads",
     .example = "nilas graph query mapping.yml 'MATCH (a:Airport) RETURN a.code LIMIT 5'",
     .shared = CLI_WAREHOUSE,
     .options = query_options,
     .operation = &nl_op_graph_query,
     .fills = "mapping cypher mapping-yaml",
     .show = show_query},
    {.name = "graph drop",
     ON_MAPPING,
     .summary = "Remove what nilas put in a graph, and its ledger",
     .details = "Other labels and edge types stay. If there are none, the graph itself is deleted.",
     .example = "nilas graph drop mapping.yml",
     .operation = &nl_op_graph_drop,
     .show = show_drop},
    {0}};
