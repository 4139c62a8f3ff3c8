/* A job: one attempt to make a graph equal its tables. Private to graph/.
 *
 * A job finds the keys whose rows may have changed, learns which row wins for each, finds what the graph
 * holds under those keys, and sends the difference. A full load and `verify` are the same job with every key.
 *
 * TERMS
 *
 *   feed         An entry of the mapping: a table, and the nodes or edges that its rows give.
 *   winner       Of a feed's rows with one key, the last by order_by and then by table order. An edge with no
 *                key of its own has the key (from, to, type).
 *   old row      A row that the table had at the last sync, and still has. Others were added or removed.
 *   group        Feeds that can give the same node or edge. Their winners for one key merge, where they agree
 *                on the label, or on the type and endpoints. The first feed is the group's LEAD.
 *   slot         What the job knows of one key of one feed. The lead's slots also stand for the group.
 *   element      A node or edge under a slot's key, which the graph holds or will hold.
 *   vertex       A node that a winner gives.
 *   stub         A node with only its key, which exists because an edge needs it.
 *   stray        A node or edge with an owned label or type, under no key of the tables.
 *   end          `from` or `to` of a feed of edges. A FIXED end names a label. A POLYMORPHIC end names a
 *                table whose rows have several labels, and means whichever node that table gives for the
 *                key. A STRICT end (`missing: error` or `skip`) must not be a stub.
 *   extra label  A label after an entry's first. It is written like a property, and finds no node.
 *   whole feed   One whose every row is read, so that a key with no slot has no row.
 *   swept label  One whose elements are all in play, also those under no key of the tables.
 *
 * KINDS OF JOB
 *
 *   Kind           reload_reason  recovering  staging  Keys in play
 *   delta          NULL           no          no       of rows added or removed since the ledger's cursor
 *   recovery       NULL           yes         no       the same, and since each unfinished sync's target
 *   revision       NULL           no          no       a delta's, and those of whole feeds and swept labels
 *   full, in place set            no          no       all; strays are removed too
 *   full, staged   set            no          yes      all, into an empty graph that replaces the live one
 *
 * Any kind writes, counts or compares, by its `effect`. A delta that fails and sets `retry_reason` is
 * followed by a full job, and a staged job that finds foreign data in the live graph by one in place
 * (graph/sync.c). graph/diff/diff.h lists a job's steps in order.
 *
 * STATES OF A SLOT
 *
 * A slot has three states, each of which only moves forward. In a full job it starts as FINAL, WANTED,
 * RESOLVED and changed, since all rows are read.
 *
 *   State   From      To        When                                                   In graph/diff/
 *   winner  UNSURE    FINAL     an added row must win, or the key can have no old row  winners.c
 *           UNSURE    QUEUED    an old row may win                                     winners.c
 *           QUEUED    FINAL     the key's old rows have been read                      read_rows.c
 *   search  UNWANTED  WANTED    the key changed, or a changed edge ends at it          winners.c, vertices.c
 *           WANTED    DONE      the graph's elements for the key are in the slot       locate.c
 *   plan    UNNEEDED  NEEDED    the key changed, or the graph cannot show which node   winners.c, vertices.c,
 *                               an end means, or whether a node is a stub              locate.c
 *           NEEDED    RESOLVED  `winner` is FINAL in every feed of the group           winners.c
 *           RESOLVED  ASSIGNED  each winner has its node (vertices only)               vertices.c
 *
 * FATES OF A NODE
 *
 *   role       in_use  Otherwise         What is sent
 *   VERTEX     any                       created if it is new, updated if its key changed
 *   EX_VERTEX  yes                       reduced to a stub
 *   EX_VERTEX  no      isolated          deleted
 *   EX_VERTEX  no      has other edges   reduced to a stub
 *   UNDECIDED  yes                       created as a stub if it is new
 *   UNDECIDED  no      isolated          deleted: a stub that lost its last edge
 *
 * A full job has seen every edge, so it deletes an EX_VERTEX that is not in use without asking the graph.
 *
 * INVARIANTS
 *
 * 1. What the graph should hold is a function of the tables alone. A job never relies on what an earlier one
 *    wrote for the keys in play, so repeating it is harmless.
 * 2. A group's winners are used only when its slot is RESOLVED, and a changed key is resolved only after its
 *    search is DONE. A staged job searches for nothing, and only creates.
 * 3. Every write is made under the lock. The live graph is written only after every row that could be refused
 *    has been read, and while the ledger says that a sync is under way (graph/session/ledger.h).
 * 4. All that is asked of the graph is asked before the first write, so the writes can be one query.
 * 5. What goes is removed, or exempted, before anything comes; and a unique value that changes is taken
 *    from its old holder first. So no state on the way breaks a unique constraint that the last one keeps.
 * 6. An edge is sent after its nodes have their ids. */
#ifndef NL_GRAPH_JOB_JOB_H
#define NL_GRAPH_JOB_JOB_H

#include "base/assert.h"
#include "graph/falkor/cypher.h"
#include "graph/job/spool.h"
#include "graph/session/inventory.h"
#include "graph/session/ledger.h"
#include "iceberg/scan/scan.h"

#define NL_MAX_LABELS 4096
#define NL_NO_ID (-1)

/* How a column's values are stored. For a key, NL_FORM_PLAIN is an integer. */
typedef enum nl_form { /* Ledgers hold these numbers. */
                       NL_FORM_PLAIN,
                       NL_FORM_TEXT,
                       NL_FORM_DATE,
                       NL_FORM_VECTOR,
                       NL_FORM_DATETIME,
                       NL_FORM_POINT,
                       NL_FORM_EPOCH_S,
                       NL_FORM_EPOCH_MS,
                       NL_FORM_EPOCH_US
} nl_form;

typedef struct nl_prop {
    const char *name;
    const nl_field *field;
    size_t column;         /* In the feed's batches. */
    const size_t *members; /* The way from that column down to `field`, through structs. */
    size_t member_count;
    bool has_default; /* It, or a struct around it, has a value in rows older than itself. */
    nl_form form;
    int depth;                       /* How many lists its values lie in. */
    const struct nl_prop *longitude; /* Of a point, whose own column is the latitude. */
    int64_t dimension;               /* Of a vector: what its index demands, or 0. */
    int64_t dimension_seen;          /* That of the first one that was read. */
    double largest; /* Of a number that is stored as a float: the greatest finite magnitude that was read. */
} nl_prop;

typedef struct nl_props {
    nl_prop *items;
    size_t count;
} nl_props;

typedef struct nl_feed nl_feed;
typedef struct nl_group nl_group;
typedef NL_VEC(nl_feed *) nl_feeds;

/* A label, or an edge type. */
typedef struct nl_label {
    const char *name;
    uint16_t index;
    bool is_edge;
    bool owned;     /* The ledger lists it, or a feed has claimed it. */
    nl_feeds feeds; /* That have claimed it. A label's key is the first one's. */
    int64_t count;  /* In the graph, when the job began. */
    int64_t located;
    bool written;
    bool is_extra; /* Some entry has, or had, it as an extra label. */
    bool swept;
    nl_map former_properties,
        former_extras; /* What the ledger says that nilas may have given its elements. */
    /* With `own: mapped`: what the parts of its key were called, if their names or types have changed. */
    const char *former_key[NL_MAPPING_MAX_KEY_PARTS];
    const nl_feed *heir; /* No entry has the label now, and its nodes pass to this one's. */
} nl_label;

typedef NL_VEC(nl_label *) nl_labels;

typedef struct nl_end {
    nl_props key;
    nl_feeds feeds;  /* If it is polymorphic: it means the node of the first of these that has the key. */
    nl_label *label; /* If it is polymorphic, that of its stubs; NULL when it may make none. */
    nl_group *group;
} nl_end;

static inline bool nl_end_is_polymorphic(const nl_end *end)
{
    return end->feeds.len > 0;
}

/* Whether the best row read so far is the key's winner. */
typedef enum nl_winner_state { NL_WINNER_UNSURE, NL_WINNER_QUEUED, NL_WINNER_FINAL } nl_winner_state;
/* Whether it is known what the graph holds under the key. */
typedef enum nl_search_state { NL_SEARCH_UNWANTED, NL_SEARCH_WANTED, NL_SEARCH_DONE } nl_search_state;
/* Whether it is known what the graph should hold under the key. */
typedef enum nl_plan_state {
    NL_PLAN_UNNEEDED,
    NL_PLAN_NEEDED,
    NL_PLAN_RESOLVED,
    NL_PLAN_ASSIGNED
} nl_plan_state;

/* Facts about a key. None is ever cleared. */
enum {
    NL_SLOT_ADDED_LAST = 1,     /* An added row follows every old row in table order. */
    NL_SLOT_HAS_OLD_ROW = 2,    /* A look-up met an old row. */
    NL_SLOT_CHANGED = 4,        /* The graph must be made right for this key. */
    NL_SLOT_VERTEX_REMOVED = 8, /* One of its nodes is an EX_VERTEX, so strict ends must be checked. */
    NL_SLOT_ENDS_MAY_MOVE = 16, /* A polymorphic end may now mean another of its nodes. */
    NL_SLOT_LOST_ROW = 32,      /* A row was removed, of which only the key has been read. */
    NL_SLOT_VERTEX_ADDED = 64,  /* One of its vertices may be new, so edges that were skipped may appear. */
    NL_SLOT_SHARED = 128        /* It is known to have several rows. */
};

/* There is one for every key, so it is packed. */
typedef struct __attribute__((packed, aligned(4))) nl_key_slot {
    uint64_t removed : 48; /* The spool's place of the best removed row, or 0. */
    uint64_t flags : 8;
    uint64_t winner : 2; /* An nl_winner_state. */
    uint64_t search : 2; /* An nl_search_state. This and `plan` count only in a group's lead. */
    uint64_t plan : 2;   /* An nl_plan_state. */
    uint32_t first;      /* A chain of elements, or 0. */
} nl_key_slot;
_Static_assert(sizeof(nl_key_slot) == 12, "a slot's size is paid for every key");

static inline void nl_slot_want_search(nl_key_slot *slot)
{
    if (slot->search == NL_SEARCH_UNWANTED) slot->search = NL_SEARCH_WANTED;
}

static inline void nl_slot_need_plan(nl_key_slot *slot)
{
    if (slot->plan == NL_PLAN_UNNEEDED) slot->plan = NL_PLAN_NEEDED;
}

/* How much a feed's added and removed rows tell. Each is less than the one before. */
typedef enum nl_detail {
    NL_DETAIL_EXACT,
    /* Some were read from files that a compaction has since replaced, so they cannot be ranked against the
     * rows of today's files. */
    NL_DETAIL_UNRANKED,
    /* And there were more than appends, so a row may have come and gone. They tell only which keys changed.
     */
    NL_DETAIL_KEYS_ONLY
} nl_detail;

struct nl_feed {
    const nl_mapping_entry *entry;
    size_t index;
    const char *table; /* Its name or path. */
    nl_metadata *metadata;
    const nl_snapshot *snapshot;
    const nl_field *schema;
    NL_VEC(nl_version) bases; /* Versions that the graph may reflect, other than this one. */
    const json_t *recorded;   /* Its part of the ledger, or NULL. */
    bool whole;
    bool has_other_rows; /* Than its record took, so that the cursor tells nothing. */

    nl_field *columns;       /* What scans give: the task, the position, then what the mapping uses. */
    size_t key_column_count; /* So many of the first are enough for a row's key. */
    nl_expr *where;
    nl_props key, props, order;
    nl_label *label; /* NULL when it comes from `label_column`. */
    nl_prop label_column;
    nl_end ends[2];
    NL_VEC(nl_graph_index) indexes; /* Those that the entry declares, for each of its labels. */
    nl_labels labels;               /* All that it has claimed since the last full load. */
    nl_group *group;

    nl_map keys; /* The number is the winner's place in the spool, or 0. */
    NL_VEC(nl_key_slot) slots;
    nl_spool_reader reader;
    nl_detail detail;
    bool adds_before_old; /* Some added row may precede an old one in table order. */
    bool has_floor;       /* `floor` is set. */
    nl_value floor;       /* The least order_by value that was added. An old row below it cannot win. */
};

/* The ends that point at a group of vertices. Each case allows fewer short cuts than the one before. */
typedef enum nl_end_mix {
    /* All are polymorphic over all its feeds. A node that changes its label keeps its edges. */
    NL_ENDS_POLYMORPHIC,
    /* Some are fixed. A key's only vertex is still the one that every polymorphic end means. */
    NL_ENDS_SOME_FIXED,
    /* Some are polymorphic over only a part of its feeds, so only the winners tell what those mean. */
    NL_ENDS_SOME_PARTIAL
} nl_end_mix;

struct nl_group {
    nl_feeds feeds;
    nl_labels labels;
    bool keeps_others; /* Some feed has `own: mapped`. */

    /* Of vertices. */
    nl_end_mix end_mix;
    bool may_have_stubs; /* Some end is not strict. */
    bool stubs_matter;   /* Some end is polymorphic or strict, so a stub must be told from a vertex. */
    nl_label *stub_label;
    NL_VEC(int64_t) lost_edge_ids; /* The node at each end of each edge that will be deleted. */

    /* Of edges: the two elements of each winner, in the order of slots and feeds; 0 for one that is skipped.
     */
    NL_VEC(uint32_t) end_nodes;
    size_t ends_taken;
};

/* Decided at most once, when the node's slot becomes ASSIGNED. */
typedef enum nl_node_role {
    NL_NODE_UNDECIDED,
    NL_NODE_VERTEX,   /* A winner gives it. */
    NL_NODE_EX_VERTEX /* It is in the graph, its key changed, and no winner gives it. */
} nl_node_role;

/* A node or an edge that the graph holds, or a node that it will. */
typedef struct nl_element {
    int64_t id : 40; /* FalkorDB's, or NL_NO_ID. */
    uint64_t label : 12;
    uint64_t stored_label : 12; /* What the graph has now. */
    int64_t from : 40;
    uint64_t confirmed : 1; /* It has just the properties of its key's winner. */
    uint64_t role : 3;      /* An nl_node_role. */
    /* A node: an edge of this job ends at it. An edge: a winner gives it. A stray: it stays under another
     * label. */
    uint64_t in_use : 1;
    uint64_t key_only : 1; /* It has no other property of ours: a stub, or a vertex of nulls. */
    uint64_t isolated : 1; /* It will have no edge of an owned type. */
    uint64_t sent : 1;
    int64_t to : 40;
    uint32_t next;
} __attribute__((packed, aligned(8))) nl_element;
_Static_assert(sizeof(nl_element) == 24, "an element's size is paid for every node");

/* A data file that a feed read. */
typedef struct nl_row_origin {
    nl_view identity;
    int64_t sequence_number;
    bool added; /* It is new to the graph, and all its rows have been read. */
} nl_row_origin;

/* A row in the spool. Its views are good until its feed's next row is fetched. */
typedef struct nl_row {
    const nl_feed *feed; /* NULL for no row. */
    size_t origin;
    int64_t position;
    nl_view order;
    nl_view content; /* All that follows, for comparing. */
    nl_label *label; /* NULL for a row that FalkorDB cannot take; `values` is then the reason. */
    nl_view ends[2];
    nl_view values;
    uint32_t nodes[2]; /* The elements of an edge's ends, once they are known. */
} nl_row;

typedef enum nl_effect { NL_EFFECT_WRITE, NL_EFFECT_COUNT, NL_EFFECT_COMPARE } nl_effect;

typedef struct nl_tally {
    int64_t vertices, edges, deleted, stubs, skipped, dangling, shared_keys, differences;
} nl_tally;

typedef struct nl_job {
    nl_session *session;
    nl_ctx *ctx;
    nl_effect effect;
    nl_arena arena;
    nl_source *source; /* Holds the credentials that a REST catalog hands out. */
    const char *commit;
    nl_feed *feeds; /* Those of vertices come first. */
    size_t feed_count;
    nl_ledger ledger;
    nl_inventory inventory;

    const char *reload_reason; /* Not NULL: every key is in play. */
    const char *revise_reason; /* Not NULL: a delta that also follows a change of the mapping. */
    bool has_drifted;          /* The graph is wrong for a reason that no snapshot dates. */
    bool reindexes;            /* The mapping declares other indexes than it did. */
    bool owns_every_node;
    bool in_one_query;        /* Its writes are gathered, and sent as one query. */
    bool too_large;           /* Set when it failed because they do not fit in one. */
    bool in_batches;          /* An earlier try found that. */
    bool recovering;          /* An earlier delta stopped midway. */
    bool staging;             /* It fills an empty graph, which then replaces the live one. */
    const char *retry_reason; /* Set when it failed in a way that a full load may not. */
    const char *graph;        /* Where writes go. */

    nl_labels labels;
    nl_map label_names[2];
    NL_VEC(nl_group *) groups[2]; /* Of vertices, and of edges. */
    NL_VEC(nl_element) elements;  /* The first is not used. */
    NL_VEC(nl_element) strays;    /* Under no key of the tables. */
    nl_buf located_ids[2];        /* Bits. */
    NL_VEC(nl_row_origin) origins;
    nl_map origin_names;
    nl_map files_read;
    nl_spool spool;
    nl_spool_reader reader;
    nl_row *rows;         /* Scratch, by the index of a feed. */
    const nl_row **parts; /* Scratch, as long. */

    struct nl_sender *sender; /* Lives as long as nl_job_apply() runs. */
    nl_scan_stats scan_stats;
    nl_tally tally;
    json_t *examples; /* Of differences. */
} nl_job;

/* job.c. `job` starts as {0}, and is closed whatever happened. Opening loads the tables at one commit. */
nilas_status nl_job_open(nl_session *session, nl_effect effect, nl_job *job, nilas_error *err);
void nl_job_close(nl_job *job);
/* Finds the slot of `key`, or adds it. */
nilas_status nl_feed_slot(const nl_job *job, nl_feed *feed, nl_view key, size_t *out, nilas_error *err);
/* After this the feed's keys can be listed, but not found or added to. */
void nl_feed_drop_hash(nl_feed *feed);
/* Puts an element with no id at the end of a slot's chain. */
nilas_status nl_element_add(nl_job *job, nl_key_slot *slot, const nl_label *label, uint32_t *out,
                            nilas_error *err);

static inline nl_feed *nl_group_lead(const nl_group *group)
{
    return group->feeds.items[0];
}

#define NL_EACH_ELEMENT(job, slot, at) \
    for (uint32_t at = (slot)->first; (at); (at) = (job)->elements.items[(at)].next)

/* bind.c: checks an entry against its table's schema. */
nilas_status nl_feed_bind(nl_job *job, nl_feed *feed, nilas_error *err);
/* NULL when there is none of that name. */
nl_prop *nl_props_find(const nl_props *props, const char *name);
/* Why a property cannot hold a column of this type as it is, or NULL. */
const char *nl_prop_type_fault(const nl_field *field);

/* groups.c: labels, ends and groups. */
nilas_status nl_label_intern(nl_job *job, bool is_edge, nl_view name, nl_label **out, nilas_error *err);
bool nl_label_has_feed(const nl_label *label, const nl_feed *feed);
/* The key of a label's nodes. */
const nl_props *nl_label_key(const nl_label *label);
/* Add the names of the properties, or the extra labels, that are nilas's on a label's elements. */
nilas_status nl_label_properties(const nl_label *label, nl_map *names, nilas_error *err);
nilas_status nl_label_extras(const nl_label *label, nl_map *names, nilas_error *err);
/* NILAS_CONFLICT: the graph holds someone else's nodes or edges under that name. */
nilas_status nl_label_claim(nl_job *job, nl_feed *feed, nl_label *label, nilas_error *err);
/* Finds the feeds of a polymorphic end, or the label of a fixed one. */
nilas_status nl_end_bind(nl_job *job, nl_feed *feed, size_t side, nilas_error *err);
/* Each comes after the changes of its feeds were read, since those may bring new labels. */
nilas_status nl_group_vertex_feeds(nl_job *job, nilas_error *err);
nilas_status nl_group_edge_feeds(nl_job *job, nilas_error *err);

#endif
