#include "scratch_warehouse.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/str.h"
#include "catalog/postgres/connections.h"

static bool empty_database(const char *url)
{
    nl_sql sql = {0};
    nl_statement drop = {"DROP SCHEMA IF EXISTS nilas CASCADE"};
    bool is_empty = nl_sql_start(&sql, url, NULL) == NILAS_OK && nl_sql_run(&sql, &drop, 1, NULL) == NILAS_OK;
    nl_statements_clear(&drop, 1);
    nl_sql_end(&sql);
    return is_empty;
}

int scratch_warehouse_setup(void **state)
{
    scratch_warehouse *scratch = calloc(1, sizeof *scratch);
    if (!scratch) return -1;
    *state = scratch;
    nl_ctx_init(&scratch->ctx);
    /* In memory where possible, since thousands of syncs would take minutes on a busy disk. */
    const char *temporary = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : getenv("TMPDIR");
    scratch->folder = nl_format("%s/nilas-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!scratch->folder || !mkdtemp(scratch->folder)) return -1;
    const char *database = getenv("NILAS_TEST_DATABASE");
    scratch->address = database ? database : scratch->folder;
    if (database && !empty_database(database)) return -1;
    if (nl_catalog_init(&scratch->ctx, scratch->address, database ? scratch->folder : NULL, NULL) != NILAS_OK)
        return -1;
    return nl_catalog_open(scratch->address, &scratch->catalog, NULL) == NILAS_OK ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

int scratch_warehouse_teardown(void **state)
{
    scratch_warehouse *scratch = *state;
    nl_catalog_close(scratch->catalog);
    int failed = getenv("NILAS_TEST_KEEP") ? 0 : nftw(scratch->folder, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    free(scratch->folder);
    free(scratch);
    return failed;
}

size_t pick_below(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}
