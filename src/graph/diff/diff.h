/* The steps of a job. graph/job/job.h defines the terms and states. In the live graph, the order is:
 *
 *   1. Read the added and removed rows of each feed, and form the groups.    read_rows.c, job/groups.c
 *   2. Find the keys that changed.                                           winners.c
 *   3. Find the nodes of those keys, and of the ends of changed edges.       locate.c
 *   4. Resolve the vertices' winners, and give each its node.                winners.c, vertices.c
 *   5. Do the same for edges, with those that must follow a changed vertex.  edges.c
 *      An edge may need more nodes, so 3 and 4 run again for those.
 *   6. Find the strays, and the nodes that will lose their last edge.        locate.c
 *   7. Record in the ledger that a sync is under way.                        steps.c
 *   8. Send the removals of edges, and then of nodes; free the unique        edges.c, vertices.c
 *      values that change; send the nodes, and then the edges. In one query
 *      the removals come last.
 *   9. Make the indexes right, and move the ledger's cursor.                 indexes.c, steps.c
 *
 * A staged job has nothing to find in the graph. It sends the vertices before it reads the edges, and at its
 * end renames its graph over the live one, in one step with the move of the cursor. */
#ifndef NL_GRAPH_DIFF_DIFF_H
#define NL_GRAPH_DIFF_DIFF_H

#include "graph/send/send.h"

/* read_rows.c: rows from the tables into slots. */
nilas_status nl_feed_read_changes(nl_job *job, nl_feed *feed, nilas_error *err);
void nl_slot_note_shared(nl_job *job, nl_key_slot *slot);
/* Learns the winners of the slots that are NL_WINNER_QUEUED. With `above_floor`, each has a candidate. */
nilas_status nl_feed_look_up(nl_job *job, nl_feed *feed, bool above_floor, nilas_error *err);
/* Marks as changed the edges whose end has a vertex key with one of `flags`. */
nilas_status nl_feed_read_incident(nl_job *job, nl_feed *feed, size_t side, unsigned flags, nilas_error *err);

/* winners.c: which keys changed, and their winners in each feed of a group. */
nilas_status nl_group_find_changes(nl_job *job, nl_group *group, nilas_error *err);
/* Passes NL_SLOT_CHANGED on to the group's own slots, as the above does at its end. */
nilas_status nl_group_spread_changes(nl_job *job, nl_group *group, nilas_error *err);
/* Resolves the slots that are NL_PLAN_NEEDED. Those that changed must have been located. */
nilas_status nl_group_resolve(nl_job *job, nl_group *group, nilas_error *err);
/* Fills job->rows for the group's feeds, for a slot of its first feed. Fails on a winner that is a bad row.
 */
nilas_status nl_group_winners(nl_job *job, const nl_group *group, size_t slot, nilas_error *err);

/* locate.c: what the graph holds. */
/* Covers the slots that are NL_SEARCH_WANTED; for edges, after their ends. */
nilas_status nl_locate_wanted(nl_job *job, nl_group *group, nilas_error *err);
/* Sets `isolated` on each EX_VERTEX, and each key-only node that will lose an edge, that will have none. */
nilas_status nl_locate_isolated(nl_job *job, nl_group *group, nilas_error *err);
/* Marks as changed every key that the graph has under the group's swept labels. */
nilas_status nl_locate_swept(nl_job *job, nl_group *group, nilas_error *err);
nilas_status nl_locate_strays(nl_job *job, nilas_error *err);

/* confirm.c: elements that a scan shows to be right. */
bool nl_confirm_is_possible(const nl_job *job, const nl_group *group, const nl_label *label);
/* A clause for before the RETURN, if the columns need one. */
void nl_confirm_put_projection(const nl_group *group, bool is_edge, nl_buf *query);
/* The columns that follow the one with the number of an element's properties. */
void nl_confirm_put_columns(const nl_group *group, char variable, nl_buf *query);
/* May set `confirmed`. `column` is that one, and `index` the element's place in the lists. */
nilas_status nl_confirm_element(nl_job *job, const nl_group *group, size_t slot, nl_reply result,
                                size_t column, size_t index, nl_element *element, nilas_error *err);

/* What a walk over the nodes or edges that stay sends. */
typedef enum nl_pass {
    NL_PASS_BULK,   /* The nodes that GRAPH.BULK can take. */
    NL_PASS_VACATE, /* For those that will be updated, the freeing of their unique values. */
    NL_PASS_WRITE   /* All that is left. */
} nl_pass;

/* vertices.c */
/* Locates the keys that are wanted, resolves those that are needed, and gives each winner its node. */
nilas_status nl_vertices_plan(nl_job *job, nilas_error *err);
/* Asks the next plan for a node that an edge may need. */
nilas_status nl_vertices_want(nl_job *job, const nl_end *end, nl_view key, nilas_error *err);
/* Asks for a located key's winners, unless the graph shows which node the end means. */
nilas_status nl_vertices_disambiguate(nl_job *job, const nl_feed *feed, size_t side, nl_view key,
                                      nilas_error *err);
/* The node at one end of an edge, which becomes a stub if need be; 0 if the edge is skipped. */
nilas_status nl_vertices_endpoint(nl_job *job, const nl_row *edge, size_t side, uint32_t *out,
                                  nilas_error *err);
/* After the edges are planned: learns which nodes will be left with none. */
nilas_status nl_vertices_plan_removals(nl_job *job, nilas_error *err);
nilas_status nl_vertices_send_removals(nl_job *job, nl_action action, nilas_error *err);
nilas_status nl_vertices_send(nl_job *job, nl_pass pass, nilas_error *err);

/* edges.c */
nilas_status nl_edges_want_ends(nl_job *job, nilas_error *err);
nilas_status nl_edges_plan(nl_job *job, nilas_error *err);
/* Tells the groups of an edge's nodes that it will be deleted. Those of a stray, whose `feed` is NULL, or of
 * a swept type may be any. */
nilas_status nl_edge_note_lost(nl_job *job, const nl_feed *feed, const nl_element *edge, nilas_error *err);
nilas_status nl_edges_send_removals(nl_job *job, nl_action action, nilas_error *err);
nilas_status nl_edges_send(nl_job *job, nl_pass pass, nilas_error *err);

/* indexes.c. `inventory` describes job->graph. */
/* Starts the indexes of the keys of the vertices, or of the edges. */
nilas_status nl_indexes_start(nl_job *job, bool is_edge, nl_inventory *inventory, nilas_error *err);
/* Makes all that the keys need and the mapping declares, and waits for them. */
nilas_status nl_indexes_finish(nl_job *job, nl_inventory *inventory, nilas_error *err);
/* Drops those that only an earlier mapping declared. */
nilas_status nl_indexes_retire(nl_job *job, nilas_error *err);
/* Gives the staging graph the others that the live graph has. */
nilas_status nl_indexes_carry(nl_job *job, nl_inventory *staged, nilas_error *err);

/* unique.c: adds to the error of a broken constraint a value that breaks it, if it finds one. */
void nl_unique_explain(nl_job *job, nilas_error *err);

/* steps.c: all of the above in order, with the ledger's writes if the effect is NL_EFFECT_WRITE.
 * *out_applied is false when a staged load found, at its end, that the live graph is no longer wholly ours.
 */
nilas_status nl_job_apply(nl_job *job, bool *out_applied, nilas_error *err);

#endif
