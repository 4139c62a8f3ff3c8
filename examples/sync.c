/* The main job through the C API: load a file, add another on a branch, merge, follow the delta, and sync a
 * graph after each step.
 *
 *     cc sync.c $(pkg-config --cflags --libs nilas) -o sync
 *     ./sync WAREHOUSE FIRST.csv SECOND.csv MAPPING.yml
 *
 * The files go into the table demo.items, which the mapping should name. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <nilas.h>

static nilas_error err;

static void check(nilas_status status)
{
    if (status == NILAS_OK) return;
    fprintf(stderr, "sync: %s\n", err.message);
    exit(1);
}

static void load(nilas_warehouse *warehouse, const char *branch, const char *file)
{
    nilas_txn *txn = NULL;
    check(nilas_txn_begin(NULL, warehouse, branch, &txn, &err));
    check(nilas_txn_load_files(txn, "demo.items", (const char *[]){file, NULL}, NULL, &err));
    check(nilas_txn_commit(txn, NILAS_OPTIONS(nilas_commit_options, .message = file), NULL, &err));
    nilas_txn_free(txn);
}

/* Reads the rows that came since `cursor`, and returns the next cursor. */
static int64_t follow(nilas_warehouse *warehouse, int64_t cursor)
{
    nilas_table *table = NULL;
    nilas_delta *delta = NULL;
    struct ArrowArrayStream rows;
    check(nilas_table_load(NULL, warehouse, "main", "demo.items", &table, &err));
    check(nilas_delta_plan(NULL, table, cursor, NULL, &delta, &err));
    check(nilas_delta_scan(NULL, delta, &rows, &err));
    int64_t count = 0;
    for (struct ArrowArray batch;; batch.release(&batch)) {
        if (rows.get_next(&rows, &batch) != 0) {
            fprintf(stderr, "sync: %s\n", rows.get_last_error(&rows));
            exit(1);
        }
        if (!batch.release) break;
        count += batch.length;
    }
    printf("%s: %" PRId64 " rows\n", nilas_delta_kind_of(delta) == NILAS_DELTA_FULL ? "whole table" : "new",
           count);
    cursor = nilas_delta_cursor(delta);
    rows.release(&rows);
    nilas_delta_free(delta);
    nilas_table_free(table);
    return cursor;
}

static void sync_graph(nilas_warehouse *warehouse, const char *mapping)
{
    char *result = NULL;
    check(nilas_graph_sync(NULL, warehouse, NILAS_OPTIONS(nilas_graph_options, .mapping = mapping), &result,
                           &err));
    puts(result);
    nilas_free(result);
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: sync WAREHOUSE FIRST.csv SECOND.csv MAPPING.yml\n", stderr);
        return 2;
    }
    nilas_warehouse *warehouse = NULL;
    check(nilas_warehouse_init(NULL, argv[1], NULL, &err));
    check(nilas_warehouse_open(argv[1], &warehouse, &err));

    load(warehouse, "main", argv[2]);
    int64_t cursor = follow(warehouse, NILAS_NO_SNAPSHOT);
    sync_graph(warehouse, argv[4]);

    check(nilas_ref_create(NULL, warehouse, NILAS_BRANCH, "more", "main", NULL, &err));
    load(warehouse, "more", argv[3]);
    check(nilas_merge(NULL, warehouse, "more", NULL, NULL, &err));
    follow(warehouse, cursor);
    sync_graph(warehouse, argv[4]);

    nilas_warehouse_close(warehouse);
    return 0;
}
