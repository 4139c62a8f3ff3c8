/* An open store, and the locks that its transactions take. Private to db*.c.
 *
 * LMDB keeps a table of readers, so that a writer reuses no page that they see. Two kinds of process cannot
 * use it: one that may not write to the folder, and one whose pid a process in another container has too.
 * Such a reader PINS its stamp instead, by a lock on a byte of the store's file. Pages that it sees are safe
 * for two more commits, and the third waits for it; but only for some seconds, after which the reader is
 * OVERTAKEN, and fails.
 *
 * Writers queue on a lock of the same file before LMDB's own, which also confuses equal pids. */
#ifndef NL_CATALOG_STORE_DB_FILE_H
#define NL_CATALOG_STORE_DB_FILE_H

#include <lmdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "catalog/store/db.h"

struct nl_db {
    struct nl_pg *shared; /* If it is set, only `path` is too. */
    nl_db *next;
    char *path;
    dev_t device;
    ino_t inode;
    size_t users;
    atomic_uint opened_at_fork; /* The rest is good only while this equals nl_db_fork_count(). */

    int fd; /* For the map and for pins. */
    const uint8_t *own_map;
    const uint8_t *_Atomic map; /* That, or LMDB's once a writer has found it. */
    size_t map_bytes;
    size_t page_bytes;
    atomic_long measured_ns; /* When nl_db_stamp() last looked at the file's size. */
    atomic_uint pins;
    MDB_env *env; /* NULL if the file can only be read. */
    MDB_dbi dbi;
    atomic_int last_failure; /* Of the last commit, or 0. */

    pthread_mutex_t writer; /* Over the rest. */
    int writer_fd;
    bool free_list_checked;
    nl_checked_pages checked;
    int64_t checked_until_ms;
    uint64_t checked_pages; /* The size of the file then. */
    off_t reserved_bytes;
};

/* nl_db_stamp() of a file. */
nilas_status nl_db_file_stamp(nl_db *db, uint64_t *out, nilas_error *err);
/* For one of LMDB's codes. */
nilas_status nl_db_check_code(const nl_db *db, int code, nilas_error *err);
/* These set `pages` and `handle` or `pin`. */
nilas_status nl_db_begin_reader(nl_db_txn *txn, nilas_error *err);
nilas_status nl_db_begin_writer(nl_db_txn *txn, nilas_error *err);
/* After LMDB's transaction has ended. */
void nl_db_unlock(nl_db_txn *txn);
/* Whether a pinned reader's pages may have been reused. */
bool nl_db_is_overtaken(const nl_db_txn *txn);
/* Whether a reader has pinned a stamp below `stamp`. For a writer. */
bool nl_db_has_pin_below(const nl_db *db, uint64_t stamp);
/* For a writer that has committed. */
void nl_db_reserve_room(nl_db *db);

#endif
