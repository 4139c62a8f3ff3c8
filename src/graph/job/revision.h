/* What the ledger records of each feed, and what a job must do when the mapping now says something else. */
#ifndef NL_GRAPH_JOB_REVISION_H
#define NL_GRAPH_JOB_REVISION_H

#include "graph/job/job.h"

typedef NL_VEC(nl_graph_index) nl_graph_indexes;

/* record.c: a new object for the ledger's list "feeds", or NULL when memory ran out. */
json_t *nl_feed_record(const nl_feed *feed);
json_t *nl_index_record(const nl_graph_index *index);
/* Tells a snapshot from what an erasure left of it, which has the same id. `snapshot` may be NULL. */
const char *nl_snapshot_files_name(const nl_snapshot *snapshot);

/* Pairs each feed with its record, and chooses between a delta, a revision and a full load. */
nilas_status nl_revision_plan(nl_job *job, nilas_error *err);
/* Tells each label what the mappings before this one may have written, and who inherits its nodes. */
nilas_status nl_revision_recall(nl_job *job, nilas_error *err);
/* The list "former" of a ledger that is pending: the feeds of every mapping that has written since the last
 * finished sync. NULL when memory ran out. */
json_t *nl_revision_former(const nl_job *job);
/* The indexes that those declared and this one does not. Their strings are the ledger's. */
nilas_status nl_revision_retired_indexes(const nl_job *job, nl_graph_indexes *out, nilas_error *err);

#endif
