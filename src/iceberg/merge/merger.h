/* The parts of one table's merge, in the order that merge.c runs them. Private to iceberg/merge/.
 *
 *   lineage.c     which changes each side holds that the base and the other side lack
 *   base.c        adds to the base the changes that both sides hold, by small merges of their own
 *   field_ids.c   which columns of the three states are the same
 *   key.c         the key
 *   columns.c     how each state is read in the same columns; whether a dropped column was written
 *   schema.c      the merged schema;  settings.c: specs, sort orders, properties and refs
 *   rows.c        the DELTAS: by files, the rows that each side has removed and added since the base
 *   groups.c      gathers the rows of all three states that share a key, or that are equal
 *   keyed.c       decides each such group that both sides changed; bag.c does so where there is no key
 *   sequence.c    in a table with a sequence, which side changed a key later
 *   conflicts.c   settles, or reports, what those cannot decide
 *   files.c       the files that give the result; copy.c writes rows anew; snapshots.c commits them all
 *
 * Rows are named by their places. The result is our rows less `doomed`, then their rows in `taken`, then
 * `new_rows`. Their delta gives most of that without a row being read. Only the CONTESTED rows, whose group
 * may have been changed by both sides, are read whole and decided by their values.
 *
 * Invariants:
 * 1. `doomed` holds only rows that are live in ours, and `taken` only rows that are live in theirs.
 * 2. A group is contested whole or not at all. Contesting one too many costs time, and changes no result.
 * 3. Field ids are the result's, which as a rule are ours, everywhere but in the schemas that nl_merge_view()
 * gives.
 * 4. The result names no file of the base that neither side has: the base may be virtual. */
#ifndef NL_ICEBERG_MERGE_MERGER_H
#define NL_ICEBERG_MERGE_MERGER_H

#include "formats/batch_spool.h"
#include "iceberg/merge/merge.h"
#include "iceberg/scan/places.h"
#include "iceberg/spec/retyped.h"
#include "iceberg/update/change_ids.h"

#define nl_conflict(err, ...) nl_fail((err), NILAS_CONFLICT, __VA_ARGS__)
#define NL_ID32(id) nl_view_of(&(int32_t){id}, sizeof(int32_t))
#define NL_ID64(id) nl_view_of(&(int64_t){id}, sizeof(int64_t))
#define NL_EACH_SIDE(side) for (nl_merge_state side = NL_OURS; side <= NL_THEIRS; side++)

static inline nl_merge_state nl_other_side(nl_merge_state side)
{
    return side == NL_OURS ? NL_THEIRS : NL_OURS;
}

typedef NL_VEC(int32_t) nl_id_list;

/* Rows by their places, and as a plan that reads them. */
typedef struct nl_planned_rows {
    nl_plan *plan;
    nl_places places;
} nl_planned_rows;

typedef struct nl_table_state {
    nl_version version;
    const nl_schema *schema;
    int32_t last_schema_id; /* Later ones in its metadata are not of its time. */
    int64_t head_id;        /* Of the snapshot whose lineage it has. That may have expired. */
    nl_lineage lineage;
    nl_map to_result; /* Field ids, where they differ; and back: */
    nl_map from_result;
    nl_field *columns; /* `schema`, with the result's field ids. */
    nl_plan *whole;    /* All its rows; see nl_merge_whole(). */

    /* Of a side: */
    nl_held_changes own;     /* That neither the base nor the other side holds. */
    bool undid;              /* It lacks changes to rows that the base holds. */
    bool forgot;             /* Its record of expired snapshots does not reach back to the base. */
    nl_planned_rows removed; /* Of the base's rows, and: */
    nl_planned_rows added;   /* of its own. A row that a rewrite carried over is in both. */
} nl_table_state;

/* What a merge is for. */
typedef enum nl_merge_purpose {
    NL_FOR_BRANCH,
    NL_FOR_BASES,    /* Merging merge bases: conflicts become disputes. */
    NL_FOR_SNAPSHOT, /* Applying one snapshot's rows: settings are not merged. */
    NL_FOR_SHARED    /* The same, to a base: theirs wins, and that base needs no adding to. */
} nl_merge_purpose;

/* The ranks of witnesses. A copy shows only what the change did where it was picked. */
enum { NL_WITNESS_AMONG_OTHERS = 1, NL_WITNESS_COPY, NL_WITNESS_ORIGINAL };

/* What one change did: the table before and after it. `after` has no metadata if nothing tells. */
typedef struct nl_witness {
    nl_version before;
    nl_version after;
    int rank;
} nl_witness;

/* Rows that are in no file yet: the compared columns, then the row id. */
typedef struct nl_new_rows {
    nl_field *schema;
    nl_batch_spool *spool;
    nl_column *open;
    nl_bitmap row_ids;
} nl_new_rows;

typedef struct nl_merger {
    nl_ctx *ctx;
    const nl_merge_request *request;
    nl_merge_purpose purpose;
    nl_merge_mode mode;
    nl_merge_rules rules;
    nl_writes *writes;
    nl_table_state states[NL_STATES];
    const nl_metadata *base_settings; /* The real base; NULL if it lacks the table. */
    nl_merge_state base_rows; /* NL_BASE; or the side that stands in, where nothing tells what both hold. */
    const nl_data_files *disputed; /* By the merge bases. May be NULL. */
    NL_VEC(nl_metadata *) held;

    nl_held_changes
        arriving;           /* What the result records: their own changes, and ours in undoing or settling. */
    bool has_settled;       /* A conflict. */
    bool was_done;          /* We hold the changes of this pick or revert already. */
    bool rows_differ;       /* By the record, their rows may differ from the base's. */
    nl_id_list key;         /* Empty with no key. */
    bool key_is_undeclared; /* The user gave it, and no state has one. */
    nl_buf key_text;
    const struct nl_merger *outer; /* The merge whose base this one adds to, or NULL. */
    bool narrows;                  /* A revert would make a column narrower. */
    bool mappings_differ;

    nl_field *compared; /* The result's columns, each in its widest type and optional. */
    /* For each of `compared`, a bit for each state that is SILENT on it: it has dropped the column, or never
     * had it, and the result has it all the same. Such a state's nulls there are no change. */
    uint8_t *silent;
    bool any_silent;
    bool any_unseen;      /* Only the base is silent on some column: both sides have brought it back. */
    bool borrows_columns; /* A pick brings one that we never had, with only the values of its own rows. */

    nl_planned_rows net_removed; /* Their delta, less the rows that were carried over. */
    nl_planned_rows net_added;
    nl_places contested;
    nl_places doomed;
    nl_places taken;
    nl_new_rows new_rows;
    nl_new_rows disputed_rows;
    struct nl_merge_sequence *sequence; /* NULL unless one settles conflicts. */
    struct nl_conflict_log *conflicts;
    int64_t conflicting_rows; /* That are not settled. */
    uint64_t rows_read;
    nl_buf scratch;
    NL_VEC(const struct nl_placed_row *) chosen_cells;

    nl_metadata *table; /* The result so far. */
    json_t *updates;    /* All that led to it from ours. May be NULL. */
} nl_merger;

/* Whether an overwrite conflicts with the other side's new rows. Those that a revert brings back are not new.
 */
static inline bool nl_merge_guards_overwrites(const nl_merger *m)
{
    return !m->rules.keep_added_rows && m->mode != NL_MERGE_REVERT;
}

/* merge.c */
/* Sets a state to a snapshot of `table`. `schema` is NULL for the current one. */
void nl_merge_set_state(nl_merger *m, nl_merge_state state, const nl_metadata *table, int64_t head_id,
                        const nl_schema *schema);
/* Merges the states into m->table. */
nilas_status nl_merge_run(nl_merger *m, nilas_error *err);
void nl_merger_free(nl_merger *m);
/* Applies `updates` to the result so far. What the result cannot take is a conflict. */
nilas_status nl_merge_update(nl_merger *m, json_t *updates, nilas_error *err);

/* lineage.c */
nilas_status nl_merge_read_lineages(nl_merger *m, nilas_error *err);
/* Whether a side has made a change of a kind among the letters of `kinds`. */
bool nl_side_did(const nl_table_state *side, const char *kinds);
bool nl_side_adds_rows(const nl_merger *m, nl_merge_state side);
/* Adds a change of the merge's own to `arriving`, for rows that no side had so. */
nilas_status nl_merge_add_own_change(nl_merger *m, nilas_error *err);

/* Adds one such change for all the conflicts that the merge settles: two branches that hold the same changes
 * may have settled them differently. */
nilas_status nl_merge_record_settling(nl_merger *m, nilas_error *err);
/* Where the user's key has joined two sides' rows in a table with none, records it in a change of the merge's
 * own; or a later merge would take those rows for additions. */
nilas_status nl_merge_record_key(nl_merger *m, nilas_error *err);

/* witnesses.c */
/* Gives one for each of `changes`, for free(). A snapshot that also made changes that are not among them is
 * no witness, unless `loosely`. */
nilas_status nl_merge_find_witnesses(nl_merger *m, const nl_held_changes *changes, bool loosely,
                                     nl_witness **out, nilas_error *err);
bool nl_was_made_before(const nl_snapshot *a, const nl_snapshot *b);
/* Holds `table` until the merge ends. */
nilas_status nl_merge_hold(nl_merger *m, const nl_metadata *table, nilas_error *err);

/* base.c */
nilas_status nl_merge_complete_base(nl_merger *m, nilas_error *err);
/* A virtual version: `version` without the files that snapshot `append_id` added. */
nilas_status nl_merge_without_append(nl_merger *m, nl_version version, int64_t append_id, nl_version *out,
                                     nilas_error *err);
/* `table`, such that new files go to `folder`. */
nilas_status nl_merge_relocate(const nl_metadata *table, const char *folder, nl_metadata **out,
                               nilas_error *err);

/* field_ids.c */
nilas_status nl_merge_match_columns(nl_merger *m, nilas_error *err);
int32_t nl_result_field_id(const nl_table_state *state, int32_t own_id);
/* NL_NO_FIELD_ID if the state has given that id to another column. */
int32_t nl_own_field_id(const nl_table_state *state, int32_t result_id);
/* Whether any schema of the state's table has had the result's field. */
bool nl_state_knew(const nl_table_state *state, int32_t result_id);
/* Whether it is certain that none has. */
bool nl_state_never_had(const nl_table_state *state, int32_t result_id);

/* key.c */
/* Sets m->key, and appends the update that makes the table remember theirs. */
nilas_status nl_merge_find_key(nl_merger *m, json_t *updates, nilas_error *err);
/* Whether `text`, field ids of `side` with one character between each two, is the merge's key. */
bool nl_merge_is_key(const nl_merger *m, const nl_table_state *side, nl_view text);
/* Appends the ids of the columns that `names` lists or, if that is NULL, of the table's key. */
nilas_status nl_table_key_ids(const nl_metadata *table, const char *names, nl_id_list *out, nilas_error *err);
/* Only those columns of `schema`. NULL when memory ran out. */
nl_field *nl_key_schema(const nl_id_list *key, const nl_field *schema);

/* columns.c */
/* A copy of `columns`, each as wide as any state has it, and optional. NULL when memory ran out. */
nl_field *nl_merge_widen(const nl_merger *m, const nl_field *columns);
/* The schema in which a scan of a state's files gives `columns`. NULL when memory ran out. */
nl_field *nl_merge_view(const nl_merger *m, nl_merge_state state, const nl_field *columns);
/* The column of `batch`, at any depth, whose field in `schema` has the id; or NULL. */
const nl_column *nl_column_with_id(const nl_field *schema, const nl_column *batch, int32_t id);
/* Whether the result keeps a column that only the base and `holder` have. */
nilas_status nl_merge_keeps_column(nl_merger *m, nl_merge_state holder, const nl_field *column, bool *out,
                                   nilas_error *err);
/* Sets `compared` and `silent` from the result's schema. */
nilas_status nl_merge_choose_columns(nl_merger *m, nilas_error *err);

/* schema.c */
nilas_status nl_merge_schema(nl_merger *m, json_t *updates, nilas_error *err);
/* After the rows of a revert. */
nilas_status nl_merge_narrow_columns(nl_merger *m, nilas_error *err);

/* settings.c */
nilas_status nl_merge_check_frame(const nl_merger *m, nilas_error *err);
nilas_status nl_merge_settings(nl_merger *m, json_t *updates, nilas_error *err);
/* The ids in the result of their spec, which is added if need be, or is -1; and of their sort order. */
nilas_status nl_merge_spec_id(nl_merger *m, const nl_spec *spec, int32_t *out, nilas_error *err);
int32_t nl_merge_order_id(const nl_merger *m, int32_t id);

/* rows.c */
/* Reads `removed` and `added` of a side, once. */
nilas_status nl_merge_read_delta(nl_merger *m, nl_merge_state side, nilas_error *err);
/* The rows of a side's delta that stay when those equal in `columns` cancel out, or all if that is NULL:
 * removed, then added. */
nilas_status nl_merge_net(nl_merger *m, nl_merge_state side, const nl_field *columns, nl_plan *out[2],
                          nilas_error *err);
/* Plans all of a state's rows, once. */
nilas_status nl_merge_whole(nl_merger *m, nl_merge_state state, const nl_plan **out, nilas_error *err);
/* Counts rows that were read, and fails once the merge is cancelled. */
nilas_status nl_merge_progress(nl_merger *m, size_t rows, nilas_error *err);
/* Sets `doomed`, `taken` and `new_rows`. */
nilas_status nl_merge_rows(nl_merger *m, nilas_error *err);

/* keyed.c. *out_null_keys: rows with a null in their key may need a decision too. */
nilas_status nl_merge_keyed_rows(nl_merger *m, bool *out_null_keys, nilas_error *err);
/* bag.c. With a key, only of rows with a null in it. */
nilas_status nl_merge_bag_rows(nl_merger *m, nilas_error *err);

/* copy.c: whether our files may hold values of a column of the result that we do not have. */
bool nl_merge_may_hold_unseen(const nl_merger *m, const nl_field *column);

/* snapshots.c */
/* Commits `doomed`, `taken` and `new_rows`, and records `arriving`. */
nilas_status nl_merge_commit_rows(nl_merger *m, nilas_error *err);
/* Where their rows are the base's: takes over their compaction, if its inputs are still ours. */
nilas_status nl_merge_commit_rewrite(nl_merger *m, nilas_error *err);

#endif
