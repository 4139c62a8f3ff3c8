/* One table's own history: the snapshots, branches and tags of Iceberg, which other engines see too.
 * Part of nilas.h. Ages are written as "7d" or "12h". */
#ifndef NILAS_TABLE_HISTORY_H
#define NILAS_TABLE_HISTORY_H

#include "history.h"

/* The snapshot `as_of` (NULL: the current one) and its ancestors. */
NILAS_API nilas_status nilas_table_log(const nilas_table *table, const char *as_of, char **out_json,
                                       nilas_error *err);
NILAS_API nilas_status nilas_table_refs(const nilas_table *table, char **out_json, nilas_error *err);
NILAS_API nilas_status nilas_table_diff(nilas_context *context, const nilas_table *table, const char *from,
                                        const char *to, char **out_json, nilas_error *err);

typedef struct nilas_table_ref_options {
    size_t size;
    const char *at; /* Default: the current snapshot. */
    const char *max_ref_age;
    const char *max_snapshot_age; /* Only for a branch. */
    int64_t min_snapshots;        /* Only for a branch. */
} nilas_table_ref_options;

/* On a ref that exists, it only sets the retention given. */
NILAS_API nilas_status nilas_txn_table_ref_create(nilas_txn *txn, const char *table, nilas_ref_kind kind,
                                                  const char *name, const nilas_table_ref_options *options,
                                                  nilas_error *err);
NILAS_API nilas_status nilas_txn_table_ref_drop(nilas_txn *txn, const char *table, nilas_ref_kind kind,
                                                const char *name, nilas_error *err);
/* NILAS_CONFLICT unless the head of `branch` is an ancestor of `to`. */
NILAS_API nilas_status nilas_txn_fast_forward(nilas_txn *txn, const char *table, const char *branch,
                                              const char *to, nilas_error *err);
/* These apply one snapshot's change to the table's main. NILAS_CONFLICT: it is there already, or does not
 * merge. */
NILAS_API nilas_status nilas_txn_cherry_pick(nilas_txn *txn, const char *table, const char *snapshot,
                                             nilas_error *err);
NILAS_API nilas_status nilas_txn_publish(nilas_txn *txn, const char *table, const char *wap_id,
                                         nilas_error *err);
/* These move the table's main: back to an ancestor, or to any snapshot. */
NILAS_API nilas_status nilas_txn_rollback_table(nilas_txn *txn, const char *table, const char *to,
                                                nilas_error *err);
NILAS_API nilas_status nilas_txn_set_current(nilas_txn *txn, const char *table, const char *to,
                                             nilas_error *err);

/* The defaults are the table's settings. */
typedef struct nilas_expire_options {
    size_t size;
    const char *older_than;
    int64_t min_snapshots;
} nilas_expire_options;

/* Drops snapshots and refs that retention no longer keeps. Only nilas_gc() deletes their files. */
NILAS_API nilas_status nilas_txn_expire(nilas_txn *txn, const char *table,
                                        const nilas_expire_options *options, nilas_error *err);

#endif
