/* A job's cursor: the versions of the tables that the ledger says the graph reflects. */
#ifndef NL_GRAPH_JOB_CURSOR_H
#define NL_GRAPH_JOB_CURSOR_H

#include "graph/job/job.h"

/* Connects, and reads the ledger and the graph's inventory. */
nilas_status nl_cursor_read(nl_job *job, nilas_error *err);
/* The same, and chooses between a delta and a full load; `reload_reason` forces one. */
nilas_status nl_cursor_choose(nl_job *job, const char *reload_reason, nilas_error *err);
#define NL_REASON_EXPIRED "the snapshot of the last sync has expired"
/* Why the job is more than a delta, or NULL. */
const char *nl_cursor_reason(const nl_job *job);
/* The snapshot that the last finished sync read, or NL_NO_SNAPSHOT. */
int64_t nl_cursor_snapshot(const nl_feed *feed);

typedef struct nl_lag {
    int64_t snapshots;
    int64_t oldest_ms; /* When the first change that the graph lacks was made; INT64_MAX if none was. */
} nl_lag;

nl_lag nl_cursor_lag(const nl_feed *feed);
/* The same time for all feeds, or 0. What no snapshot dates, such as an erasure, counts from the last sync.
 */
int64_t nl_cursor_behind_since(const nl_job *job);
/* For a ledger that another mapping wrote, in the tables that both have. The job may have failed to open. */
int64_t nl_cursor_other_behind_since(nl_job *job);
bool nl_cursor_is_behind(const nl_job *job);
/* Whether the ledger already says all that nl_cursor_record() would. */
nilas_status nl_cursor_is_recorded(const nl_job *job, bool *out, nilas_error *err);
/* New ledger records, or NULL when memory ran out: for before the writes, and for after them. */
json_t *nl_cursor_pending(const nl_job *job);
json_t *nl_cursor_record(const nl_job *job, const nl_inventory *inventory);
/* Whether the graph holds nothing but owned labels and types. */
bool nl_cursor_owns_all(const nl_job *job, const nl_inventory *inventory);
/* The same, and no user's property can be on those: a new graph may take its place. */
bool nl_cursor_may_replace(const nl_job *job, const nl_inventory *inventory);
/* [{"table", "from_snapshot_id", "to_snapshot_id"}], by feed; or NULL when memory ran out. */
json_t *nl_cursor_tables(const nl_job *job);

#endif
