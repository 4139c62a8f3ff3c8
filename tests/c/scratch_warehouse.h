/* A warehouse in a temporary folder, for cmocka tests. Include cmocka.h first. If NILAS_TEST_DATABASE has a
 * URL, the catalog takes the place of the one in that database. */
#ifndef NL_TESTS_C_SCRATCH_WAREHOUSE_H
#define NL_TESTS_C_SCRATCH_WAREHOUSE_H

#include "catalog/txn/txn.h"

typedef struct scratch_warehouse {
    nl_ctx ctx;
    nl_catalog *catalog;
    char *folder;
    const char *address; /* What opens it. */
} scratch_warehouse;

/* A set-up and a tear-down whose state is a scratch_warehouse. */
int scratch_warehouse_setup(void **state);
int scratch_warehouse_teardown(void **state);

/* Fails the test with the error's message. `call` uses the `err` that this declares. */
#define OK(call)                                                \
    do {                                                        \
        nilas_error error_ = {0}, *err = &error_;               \
        if ((call) != NILAS_OK) fail_msg("%s", error_.message); \
    } while (0)

/* A seeded number below `bound`. */
size_t pick_below(uint64_t *seed, size_t bound);

#endif
