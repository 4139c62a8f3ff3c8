/* What a graph holds, by label and type, and its indexes and constraints. */
#ifndef NL_GRAPH_SESSION_INVENTORY_H
#define NL_GRAPH_SESSION_INVENTORY_H

#include "base/map.h"
#include "graph/session/session.h"

/* Starts as {0}. Arrays of two are indexed by "is an edge". */
typedef struct nl_inventory {
    bool exists;
    int64_t totals[2];
    nl_map counts[2];   /* By name. */
    nl_map indexes;     /* And constraints, by nl_index_put_key(). The number is an nl_index_state. */
    nl_map constrained; /* Each property of each constraint, likewise. */
    bool building;      /* One of them is not ready. */
    /* The label of an index that covers no node. It tells a graph that nilas loaded from one that took its
     * name, and travels with RENAME. "" when there is none. */
    char marker[32];
} nl_inventory;

typedef enum nl_index_state { NL_INDEX_ABSENT, NL_INDEX_BUILDING, NL_INDEX_READY } nl_index_state;

/* Replaces what `inventory` held. */
nilas_status nl_inventory_read(nl_session *session, const char *graph, nl_inventory *inventory,
                               nilas_error *err);
void nl_inventory_free(nl_inventory *inventory);
int64_t nl_inventory_count(const nl_inventory *inventory, bool is_edge, const char *label);
void nl_index_put_key(nl_buf *key, const nl_graph_index *index);
/* The reverse, for a key of a map. The label has no NUL after it, so it goes to *out_label. */
nl_graph_index nl_index_of_key(nl_view key, nl_view *out_label);
/* Takes the first of some names that have backticks between them. */
nl_view nl_index_take_name(const char **properties);
nl_index_state nl_inventory_index(const nl_inventory *inventory, const nl_graph_index *index);
/* Whether a unique constraint that is not among the keys of `leaving` rests on this range index. */
bool nl_inventory_needs(const nl_inventory *inventory, const nl_graph_index *index, const nl_map *leaving);

/* These start to build what `graph` lacks, and note it in `inventory`, which describes `graph`. A unique
 * constraint needs a range index on each property to be ready. */
nilas_status nl_index_create(nl_session *session, const char *graph, nl_inventory *inventory,
                             const nl_graph_index *index, nilas_error *err);
nilas_status nl_index_mark(nl_session *session, const char *graph, nl_inventory *inventory, nilas_error *err);
/* Gives `graph` the indexes and constraints that the session's own graph has, but for the keys of `unwanted`,
 * and waits for them. */
nilas_status nl_index_copy(nl_session *session, const char *graph, nl_inventory *inventory,
                           const nl_map *unwanted, nilas_error *err);
/* Reads `inventory` again until every index is ready. NILAS_INVALID: the graph breaks a new constraint. */
nilas_status nl_index_wait(nl_session *session, const char *graph, nl_inventory *inventory, nilas_error *err);
/* From the session's own graph. */
nilas_status nl_index_drop(nl_session *session, const nl_graph_index *index, nilas_error *err);
nilas_status nl_index_unmark(nl_session *session, const nl_inventory *inventory, nilas_error *err);

#endif
