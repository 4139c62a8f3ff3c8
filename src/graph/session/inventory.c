#include "graph/session/inventory.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/str.h"
#include "graph/falkor/cypher.h"

#define MARKER_PREFIX "nilas_"
#define MARKER_DIGITS 16

static const char counts_query[] =
    "CALL db.meta.stats() YIELD labels, relTypes, nodeCount, relCount RETURN nodeCount, keys(labels), "
    "[k IN keys(labels) | labels[k]], relCount, keys(relTypes), [k IN keys(relTypes) | relTypes[k]]";

/* Each of these answers with one list of rows, which no RESULTSET_SIZE cuts short. A list in a row would nest
 * deeper than hiredis reads, so its items are joined by backticks. */
static const char indexes_query[] =
    "CALL db.indexes() YIELD label, entitytype, properties, types, status UNWIND properties AS p "
    "UNWIND types[p] AS t RETURN collect([label, entitytype, p, t, status])";

static const char constraints_query[] =
    "CALL db.constraints() YIELD type, entitytype, label, properties, status WHERE status <> 'FAILED' "
    "RETURN collect([label, entitytype, reduce(s = properties[0], p IN tail(properties) | s + '`' + p), "
    "type, "
    "status])";

/* The last column is the index's options, as Cypher. A text field's flags: 4 is no stemming, 8 phonetic. */
static const char definitions_query[] =
    "CALL db.indexes() YIELD label, entitytype, properties, types, options, language, stopwords, info "
    "UNWIND properties AS p UNWIND types[p] AS t "
    "WITH label, entitytype, p, t, language, stopwords, options[p] AS o, "
    "[f IN info.fields WHERE f.name = p][0] AS f "
    "RETURN collect([label, entitytype, p, t, language, "
    "reduce(s = '', w IN coalesce(stopwords, []) | s + w + '`'), CASE t "
    "WHEN 'VECTOR' THEN 'dimension: ' + o.dimension + ', similarityFunction: \"' + o.similarityFunction + "
    "'\", M: ' + o.M + ', efConstruction: ' + o.efConstruction + ', efRuntime: ' + o.efRuntime "
    "WHEN 'FULLTEXT' THEN 'weight: ' + f.textWeight + ', nostem: ' + (f.options % 8 >= 4) + "
    "CASE WHEN f.options % 16 >= 8 THEN ', phonetic: \"dm:en\"' ELSE '' END END])";

static size_t row_count(nl_reply result)
{
    return nl_reply_len(nl_reply_cell(result, 0, 0));
}

static nl_reply cell(nl_reply result, size_t row, size_t column)
{
    return nl_reply_item(nl_reply_item(nl_reply_cell(result, 0, 0), row), column);
}

static const char *cell_text(nl_reply result, size_t row, size_t column)
{
    return (const char *)nl_reply_text(cell(result, row, column)).data;
}

static bool cell_is(nl_reply result, size_t row, size_t column, const char *text)
{
    return nl_view_equal_fold(nl_reply_text(cell(result, row, column)), nl_view_str(text));
}

/* Of a kind that nilas does not know, the `kind` is NL_INDEX_KINDS. */
static nl_graph_index index_at(nl_reply result, size_t row)
{
    nl_graph_index index = {NL_INDEX_RANGE, !cell_is(result, row, 1, "NODE"), cell_text(result, row, 0),
                            cell_text(result, row, 2)};
    while (index.kind < NL_INDEX_KINDS && !cell_is(result, row, 3, nl_index_kind_name(index.kind)))
        index.kind++;
    return index;
}

void nl_index_put_key(nl_buf *key, const nl_graph_index *index)
{
    nl_buf_printf(key, "%d%d%s`%s", (int)index->kind, index->is_edge, index->label, index->properties);
}

nl_graph_index nl_index_of_key(nl_view key, nl_view *out_label)
{
    const char *text = (const char *)key.data;
    *out_label = nl_view_of(text + 2, strcspn(text + 2, "`"));
    return (nl_graph_index){(nl_index_kind)(text[0] - '0'), text[1] == '1', NULL, text + 3 + out_label->len};
}

static nl_map_entry *find_index(const nl_map *map, const nl_graph_index *index)
{
    nl_buf key = {0};
    nl_index_put_key(&key, index);
    nl_map_entry *entry = nl_map_find(map, nl_buf_view(&key));
    nl_buf_free(&key);
    return entry;
}

nl_view nl_index_take_name(const char **properties)
{
    nl_view first = nl_view_of(*properties, strcspn(*properties, "`"));
    *properties += first.len + ((*properties)[first.len] != 0);
    return first;
}

static nilas_status note_index(nl_inventory *inventory, const nl_graph_index *index, nl_index_state state,
                               nilas_error *err)
{
    nl_buf key = {0};
    nl_index_put_key(&key, index);
    nl_map_entry *entry = key.failed ? NULL : nl_map_put(&inventory->indexes, nl_buf_view(&key), NULL);
    if (entry) entry->number = state;
    inventory->building |= state != NL_INDEX_READY;
    for (const char *at = index->properties; entry && index->kind >= NL_INDEX_UNIQUE && *at;) {
        key.len = strlen("00`") + strlen(index->label);
        nl_buf_put_view(&key, nl_index_take_name(&at));
        entry = nl_map_put(&inventory->constrained, nl_buf_view(&key), NULL);
    }
    nl_buf_free(&key);
    return entry ? NILAS_OK : nl_no_memory(err);
}

static bool is_marker(const char *label)
{
    size_t prefix = strlen(MARKER_PREFIX);
    return nl_starts_with(label, MARKER_PREFIX) && strlen(label) == prefix + MARKER_DIGITS &&
           strspn(label + prefix, "0123456789abcdef") == MARKER_DIGITS;
}

static nilas_status read_counts(nl_reply result, nl_inventory *inventory, nilas_error *err)
{
    for (size_t kind = 0; kind < 2; kind++) {
        nl_reply names = nl_reply_cell(result, 0, 3 * kind + 1);
        inventory->totals[kind] = nl_reply_integer(nl_reply_cell(result, 0, 3 * kind));
        for (size_t i = 0; i < nl_reply_len(names); i++) {
            nl_map_entry *entry =
                nl_map_put(&inventory->counts[kind], nl_reply_text(nl_reply_item(names, i)), NULL);
            NL_TRY_ALLOC(entry);
            entry->number = nl_reply_integer(nl_reply_item(nl_reply_cell(result, 0, 3 * kind + 2), i));
        }
    }
    return NILAS_OK;
}

static nilas_status read_indexes(nl_session *session, const char *graph, const char *query,
                                 nl_inventory *inventory, nilas_error *err)
{
    nl_reply result = NULL;
    NL_TRY(nl_falkor_query(session->client, graph, false, query, &result, err));
    for (size_t row = 0; row < row_count(result); row++) {
        nl_graph_index index = index_at(result, row);
        bool ready = cell_is(result, row, 4, "OPERATIONAL");
        if (is_marker(index.label))
            (void)snprintf(inventory->marker, sizeof inventory->marker, "%s", index.label);
        NL_TRY(note_index(inventory, &index, ready ? NL_INDEX_READY : NL_INDEX_BUILDING, err));
    }
    return NILAS_OK;
}

nilas_status nl_inventory_read(nl_session *session, const char *graph, nl_inventory *inventory,
                               nilas_error *err)
{
    nl_reply result = NULL;
    nl_inventory_free(inventory);
    NL_TRY(nl_falkor_drain(session->client, err));
    nilas_status status = nl_falkor_query(session->client, graph, false, counts_query, &result, err);
    if (status == NILAS_NOT_FOUND) return NILAS_OK;
    if (status != NILAS_OK) {
        if (err && strstr(err->message, "WRONGTYPE"))
            return nl_fail(err, NILAS_INVALID,
                           "the key '%s' at %s is not a graph; choose another name with " NL_OPTION("graph"),
                           graph, session->url.shown);
        return status;
    }
    inventory->exists = true;
    NL_TRY(read_counts(result, inventory, err));
    NL_TRY(read_indexes(session, graph, indexes_query, inventory, err));
    return read_indexes(session, graph, constraints_query, inventory, err);
}

void nl_inventory_free(nl_inventory *inventory)
{
    nl_map_free(&inventory->counts[0]);
    nl_map_free(&inventory->counts[1]);
    nl_map_free(&inventory->indexes);
    nl_map_free(&inventory->constrained);
    *inventory = (nl_inventory){0};
}

int64_t nl_inventory_count(const nl_inventory *inventory, bool is_edge, const char *label)
{
    const nl_map_entry *entry = nl_map_find(&inventory->counts[is_edge], nl_view_str(label));
    return entry ? entry->number : 0;
}

nl_index_state nl_inventory_index(const nl_inventory *inventory, const nl_graph_index *index)
{
    const nl_map_entry *entry = find_index(&inventory->indexes, index);
    return entry ? (nl_index_state)entry->number : NL_INDEX_ABSENT;
}

bool nl_inventory_needs(const nl_inventory *inventory, const nl_graph_index *index, const nl_map *leaving)
{
    for (size_t i = 0; i < inventory->indexes.len; i++) {
        nl_view key = inventory->indexes.entries[i].key;
        nl_view label = {0};
        nl_graph_index held = nl_index_of_key(key, &label);
        if (held.kind != NL_INDEX_UNIQUE || held.is_edge != index->is_edge ||
            !nl_view_equal(label, nl_view_str(index->label)) || nl_map_find(leaving, key))
            continue;
        for (const char *at = held.properties; *at;)
            if (nl_view_equal(nl_index_take_name(&at), nl_view_str(index->properties))) return true;
    }
    return false;
}

static void put_index(nl_buf *cypher, const char *verb, const nl_graph_index *index)
{
    nl_buf_printf(cypher, "%s %s INDEX FOR %sn:", verb,
                  index->kind == NL_INDEX_RANGE ? "" : nl_index_kind_name(index->kind),
                  index->is_edge ? "()-[" : "(");
    nl_cypher_put_name(cypher, index->label);
    nl_buf_printf(cypher, "%s ON (n.", index->is_edge ? "]-()" : ")");
    nl_cypher_put_name(cypher, index->properties);
    nl_buf_put_u8(cypher, ')');
}

/* Frees `cypher`. */
static nilas_status send_definition(nl_session *session, const char *graph, nl_buf *cypher, nilas_error *err)
{
    nilas_status status = nl_falkor_send_query(session->client, graph, true, cypher, NULL, NULL, err);
    nl_buf_free(cypher);
    return status;
}

static nilas_status send_constraint(nl_session *session, const char *verb, const char *graph,
                                    const nl_graph_index *index, nilas_error *err)
{
    char count_text[24];
    size_t count = 1;
    for (const char *at = index->properties; *at; at++) count += *at == '`';
    (void)snprintf(count_text, sizeof count_text, "%zu", count);
    const char *head[] = {"GRAPH.CONSTRAINT",
                          verb,
                          graph,
                          nl_index_kind_name(index->kind),
                          index->is_edge ? "RELATIONSHIP" : "NODE",
                          index->label,
                          "PROPERTIES",
                          count_text};
    nl_view *words = calloc(NL_COUNT(head) + count, sizeof *words);
    NL_TRY_ALLOC(words);
    size_t len = 0;
    for (; len < NL_COUNT(head); len++) words[len] = nl_view_str(head[len]);
    for (const char *at = index->properties; len < NL_COUNT(head) + count;)
        words[len++] = nl_index_take_name(&at);
    nilas_status status = nl_falkor_send(session->client, words, len, NULL, NULL, err);
    free(words);
    return status;
}

nilas_status nl_index_create(nl_session *session, const char *graph, nl_inventory *inventory,
                             const nl_graph_index *index, nilas_error *err)
{
    nl_buf cypher = {0};
    if (nl_inventory_index(inventory, index) != NL_INDEX_ABSENT) return NILAS_OK;
    NL_TRY(note_index(inventory, index, NL_INDEX_BUILDING, err));
    if (index->kind >= NL_INDEX_UNIQUE) return send_constraint(session, "CREATE", graph, index, err);
    put_index(&cypher, "CREATE", index);
    if (index->kind == NL_INDEX_VECTOR)
        nl_buf_printf(&cypher, " OPTIONS {dimension: %lld, similarityFunction: '%s'}",
                      (long long)index->dimension, index->similarity);
    return send_definition(session, graph, &cypher, err);
}

nilas_status nl_index_drop(nl_session *session, const nl_graph_index *index, nilas_error *err)
{
    nl_buf cypher = {0};
    if (index->kind >= NL_INDEX_UNIQUE) return send_constraint(session, "DROP", session->graph, index, err);
    put_index(&cypher, "DROP", index);
    return send_definition(session, session->graph, &cypher, err);
}

static nl_graph_index marker_of(const nl_inventory *inventory)
{
    return (nl_graph_index){NL_INDEX_RANGE, false, inventory->marker, "nilas"};
}

nilas_status nl_index_mark(nl_session *session, const char *graph, nl_inventory *inventory, nilas_error *err)
{
    if (*inventory->marker) return NILAS_OK;
    (void)snprintf(inventory->marker, sizeof inventory->marker, MARKER_PREFIX "%016llx",
                   (unsigned long long)nl_random_u64());
    nl_graph_index marker = marker_of(inventory);
    return nl_index_create(session, graph, inventory, &marker, err);
}

nilas_status nl_index_unmark(nl_session *session, const nl_inventory *inventory, nilas_error *err)
{
    nl_graph_index marker = marker_of(inventory);
    return *inventory->marker ? nl_index_drop(session, &marker, err) : NILAS_OK;
}

static nilas_status pause_longer(nl_session *session, int64_t *pause_ms, nilas_error *err)
{
    NL_TRY(nl_lock_keep(session, err));
    NL_TRY(nl_ctx_sleep(session->ctx, *pause_ms, err));
    *pause_ms = NL_MIN(*pause_ms + 1, 25);
    return NILAS_OK;
}

/* A constraint that was being built, and is no longer listed, has failed. */
static nilas_status check_constraints(const nl_session *session, const nl_map *before, const nl_map *now,
                                      nilas_error *err)
{
    for (const nl_map_entry *entry = before->entries; entry && entry < before->entries + before->len;
         entry++) {
        nl_view label = {0};
        nl_graph_index index = nl_index_of_key(entry->key, &label);
        if (index.kind < NL_INDEX_UNIQUE || entry->number == NL_INDEX_READY || nl_map_find(now, entry->key))
            continue;
        char names[200];
        (void)snprintf(names, sizeof names, "%s", index.properties);
        for (char *at = names; (at = strchr(at, '`'));) *at = ',';
        return nl_fail(err, NILAS_INVALID,
                       NL_BROKEN_CONSTRAINT " '%s', on %.*s(%s); correct the rows or drop the constraint",
                       session->graph, NL_VIEW_ARGS(label), names);
    }
    return NILAS_OK;
}

nilas_status nl_index_wait(nl_session *session, const char *graph, nl_inventory *inventory, nilas_error *err)
{
    for (int64_t pause_ms = 1;;) {
        nl_map before = inventory->indexes;
        inventory->indexes = (nl_map){0};
        nilas_status status = nl_inventory_read(session, graph, inventory, err);
        if (status == NILAS_OK && inventory->exists)
            status = check_constraints(session, &before, &inventory->indexes, err);
        nl_map_free(&before);
        if (status != NILAS_OK || !inventory->building) return status;
        nl_ctx_progress(session->ctx, "indexing", "rows", 0, 0);
        NL_TRY(pause_longer(session, &pause_ms, err));
    }
}

/* The language and stop words belong to a label's whole index, and may be given only with its first field. */
static nilas_status put_text_options(nl_buf *cypher, nl_inventory *inventory, nl_reply result, size_t row,
                                     nilas_error *err)
{
    nl_graph_index whole = index_at(result, row);
    whole.properties = "";
    if (nl_inventory_index(inventory, &whole) != NL_INDEX_ABSENT) return NILAS_OK;
    nl_buf_put_str(cypher, ", language: ");
    nl_cypher_put_string(cypher, nl_view_str(cell_text(result, row, 4)));
    const char *words = cell_text(result, row, 5);
    for (const char *at = words; *at;) {
        nl_buf_put_str(cypher, at == words ? ", stopwords: [" : ", ");
        nl_cypher_put_string(cypher, nl_index_take_name(&at));
    }
    if (*words) nl_buf_put_u8(cypher, ']');
    return note_index(inventory, &whole, NL_INDEX_BUILDING, err);
}

static nilas_status copy_index(nl_session *session, const char *graph, nl_inventory *inventory,
                               nl_reply result, size_t row, nilas_error *err)
{
    nl_graph_index index = index_at(result, row);
    if (index.kind != NL_INDEX_FULLTEXT && index.kind != NL_INDEX_VECTOR)
        return nl_index_create(session, graph, inventory, &index, err);
    nl_buf cypher = {0};
    nilas_status status = NILAS_OK;
    put_index(&cypher, "CREATE", &index);
    nl_buf_printf(&cypher, " OPTIONS {%s", cell_text(result, row, 6));
    if (index.kind == NL_INDEX_FULLTEXT) NL_CHECK(put_text_options(&cypher, inventory, result, row, err));
    nl_buf_put_u8(&cypher, '}');
    NL_CHECK(send_definition(session, graph, &cypher, err));
    NL_CHECK(nl_falkor_drain(session->client, err));
cleanup:
    nl_buf_free(&cypher);
    return status;
}

nilas_status nl_index_copy(nl_session *session, const char *graph, nl_inventory *inventory,
                           const nl_map *unwanted, nilas_error *err)
{
    const char *const queries[] = {definitions_query, constraints_query};
    for (size_t i = 0; i < NL_COUNT(queries); i++) {
        nl_reply result = NULL;
        NL_TRY(nl_falkor_query(session->client, session->graph, false, queries[i], &result, err));
        for (size_t row = 0; row < row_count(result); row++) {
            nl_graph_index index = index_at(result, row);
            if (index.kind < NL_INDEX_KINDS && !is_marker(index.label) && !find_index(unwanted, &index))
                NL_TRY(copy_index(session, graph, inventory, result, row, err));
        }
        NL_TRY(nl_index_wait(session, graph, inventory, err));
    }
    return NILAS_OK;
}
