/* Waiting for a commit. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/str.h"
#include "catalog/history/history.h"
#include "catalog/history/route.h"
#include "scratch_warehouse.h"

/* LMDB's lock file has the number of the last commit that readers may see among so many words. */
#define HEAD_WORDS 8

/* LMDB writes a commit's meta page, syncs it, and only then lets readers see it. */
static void a_commit_that_is_still_being_synced_ends_the_wait(void **state)
{
    scratch_warehouse *w = *state;
    nl_revision before;
    uint64_t heads[2][HEAD_WORDS];
    char *path = nl_format("%s/.nilas/catalog.mdb-lock", nl_catalog_folder(w->catalog));
    int fd = open(path, O_RDWR | O_CLOEXEC);
    free(path);
    OK(nl_ref_create(&w->ctx, w->catalog, NL_REF_BRANCH, "side", NULL, NULL, err));
    assert_int_equal(pread(fd, heads[0], sizeof heads[0], 0), sizeof heads[0]);
    OK(nl_ref_drop(&w->ctx, w->catalog, NL_REF_BRANCH, "side", NULL, err));
    assert_int_equal(pread(fd, heads[1], sizeof heads[1], 0), sizeof heads[1]);
    size_t word = 0;
    while (word < HEAD_WORDS - 1 && heads[1][word] != heads[0][word] + 1) word++;
    off_t at = (off_t)(word * sizeof(uint64_t));
    assert_int_equal(pwrite(fd, &heads[0][word], sizeof(uint64_t), at), sizeof(uint64_t));
    OK(nl_catalog_resolve(w->catalog, "side", &before, err));
    uint64_t stamp = nl_route_stamp(w->catalog, true);

    pid_t writer = fork();
    if (writer == 0) _exit(usleep(100000) || pwrite(fd, &heads[1][word], sizeof(uint64_t), at) < 0);
    alarm(60);
    OK(nl_route_await(&w->ctx, w->catalog, "side", &before.commit, -1, err));
    alarm(0);
    assert_int_equal(nl_catalog_resolve(w->catalog, "side", &before, NULL), NILAS_NOT_FOUND);
    assert_int_not_equal(nl_route_stamp(w->catalog, true), stamp);
    assert_int_equal(waitpid(writer, NULL, 0), writer);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_commit_that_is_still_being_synced_ends_the_wait,
                                        scratch_warehouse_setup, scratch_warehouse_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
