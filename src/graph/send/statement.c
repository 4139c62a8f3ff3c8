/* The Cypher that goes with a batch. Names are in backticks, and values only ever in $rows. The comments show
 * whole queries, for nodes `L` with the key `k` and the property `p`, and edges `T` with only `p`. */
#include <stdio.h>

#include "graph/send/send.h"

#define MAX_QUICK_PROPERTIES 32

static size_t first_value(const nl_batch *batch)
{
    return (batch->model.action != NL_DO_CREATE) + (batch->model.label->is_edge ? 2U : 0U);
}

/* Turns the text or the list in `item` into the property's type. FalkorDB cannot parse the second before
 * 1970. */
static void put_conversion(const nl_prop *prop, const char *item, nl_buf *out)
{
    if (prop->form == NL_FORM_POINT)
        nl_buf_printf(out, "point(CASE WHEN %s IS NOT NULL THEN {latitude: %s[0], longitude: %s[1]} END)",
                      item, item, item);
    else if (prop->form == NL_FORM_DATETIME)
        nl_buf_printf(out,
                      "localdatetime(CASE %s WHEN '1969-12-31T23:59:59' THEN "
                      "{year: 1969, month: 12, day: 31, hour: 23, minute: 59, second: 59} ELSE %s END)",
                      item, item);
    else
        nl_buf_printf(out, "%s(%s)", prop->form == NL_FORM_DATE ? "date" : "vecf32", item);
}

static void put_value(const nl_batch *batch, size_t index, nl_buf *out)
{
    const nl_prop *prop = batch->props.items[index];
    char item[32];
    (void)snprintf(item, sizeof item, "r[%zu]", first_value(batch) + index);
    bool is_vector = prop->form == NL_FORM_VECTOR;
    if (batch->has_nan && index >= batch->key_count && (is_vector || !nl_prop_is_converted(prop))) {
        nl_buf_put_str(out, is_vector ? "vecf32(" : "(");
        nl_cypher_put_with_nan(out, item, prop->depth);
        nl_buf_put_u8(out, ')');
    } else if (nl_prop_is_converted(prop)) {
        put_conversion(prop, item, out);
    } else {
        nl_buf_put_str(out, item);
    }
}

/* Prints each name in backticks, between `before` and `after`. */
static void put_names(const nl_map *names, const char *before, const char *after, nl_buf *out)
{
    for (size_t i = 0; i < names->len; i++)
        nl_buf_printf(out, "%s`%s`%s", before, names->entries[i].key.data, after);
}

static void put_properties(const nl_batch *batch, nl_buf *out)
{
    nl_buf_put_u8(out, '{');
    put_names(&batch->absent, "", ": null, ", out);
    for (size_t i = 0; i < batch->props.len; i++) {
        nl_cypher_put_name(out, batch->props.items[i]->name);
        nl_buf_put_str(out, ": ");
        put_value(batch, i, out);
        nl_buf_put_str(out, ", ");
    }
    if (!out->failed && batch->props.len + batch->absent.len) out->len -= strlen(", ");
    nl_buf_put_u8(out, '}');
}

/* Binds x to the row's node or edge, and a and b to an edge's ends. The ids are projected first, or FalkorDB
 * scans; and the two seeks share one MATCH, or a failed one drops the rest of the batch. With `made`, a list
 * of that name has the ids that negative ones stand for. */
static void put_match(const nl_batch *batch, const char *rows, bool made, nl_buf *out)
{
    const nl_graph_change *model = &batch->model;
    bool exists = model->action != NL_DO_CREATE;
    nl_buf_printf(out, "UNWIND $%s AS r ", rows);
    if (!model->label->is_edge) {
        if (exists) nl_buf_put_str(out, "WITH r[0] AS i, r MATCH (x) WHERE id(x) = i ");
        return;
    }
    if (made)
        nl_buf_put_str(out, "WITH CASE WHEN r[0] < 0 THEN made[-2 - r[0]] ELSE r[0] END AS s, "
                            "CASE WHEN r[1] < 0 THEN made[-2 - r[1]] ELSE r[1] END AS d");
    else
        nl_buf_printf(out, "WITH r[%d] AS s, r[%d] AS d", exists, exists + 1);
    nl_buf_put_str(out, ", r MATCH (a), (b) WHERE id(a) = s AND id(b) = d ");
    if (!exists) return;
    nl_buf_put_str(out, "WITH a, b, r MATCH (a)-[x:");
    nl_cypher_put_name(out, model->label->name);
    nl_buf_put_str(out, "]->(b) WHERE id(x) = r[0] ");
}

/* A node that changes its label leaves one constraint for another, so it gives up even what it keeps. A value
 * that may not be null gives way to one that no other element has. An extra label may be what a key is unique
 * under.
 *
 *     SET x = properties(x) + {`p`: CASE WHEN x.`p` = r[2] THEN x.`p` ELSE null END}
 */
static void put_vacating(const nl_batch *batch, nl_buf *out)
{
    const nl_graph_change *model = &batch->model;
    bool relabels = model->stored_label && model->stored_label != model->label;
    size_t count = 0;
    for (const nl_map_entry *unique = batch->unique.entries;
         unique < batch->unique.entries + batch->unique.len; unique++) {
        const char *name = (const char *)unique->key.data;
        size_t i = 0;
        while (i < batch->props.len && strcmp(batch->props.items[i]->name, name) != 0) i++;
        bool is_set = i < batch->props.len;
        if (i < batch->key_count || (relabels && nl_props_find(nl_label_key(model->stored_label), name)) ||
            (!is_set && model->action == NL_DO_VACATE && model->group->keeps_others &&
             !nl_map_find(&batch->absent, unique->key)))
            continue;
        nl_buf_printf(out, "%s`%s`: ", count++ ? ", " : "SET x = properties(x) + {", name);
        if (is_set && !relabels) {
            nl_buf_printf(out, "CASE WHEN x.`%s` = ", name);
            put_value(batch, i, out);
            nl_buf_printf(out, " THEN x.`%s` ELSE ", name);
        }
        nl_buf_put_str(out, unique->number ? "'nilas' + toString(id(x)) " : "null ");
        if (is_set && !relabels) nl_buf_put_str(out, "END ");
    }
    if (count) nl_buf_put_str(out, "} ");
    for (size_t i = 0; model->stored_label && i < batch->unwanted.len; i++)
        if (!nl_view_equal(batch->unwanted.entries[i].key, nl_view_str(model->stored_label->name)))
            nl_buf_printf(out, "REMOVE x:`%s` ", batch->unwanted.entries[i].key.data);
}

/* Nodes: create, update, update with a new label, delete, and remove a label.
 *
 *     UNWIND $rows AS r CREATE (x:`L`{`k`: r[0], `p`: r[1]}) RETURN count(r), collect(id(x)), collect(r[-1])
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r MATCH (x) WHERE id(x) = i
 *     SET x = {`k`: r[1], `p`: r[2]} RETURN count(r)
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r MATCH (x) WHERE id(x) = i
 *     SET x = {`k`: r[1], `p`: r[2]} SET x:`L` REMOVE x:`Old` RETURN count(r)
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r MATCH (x) WHERE id(x) = i DELETE x RETURN count(r)
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r MATCH (x) WHERE id(x) = i REMOVE x:`L` RETURN count(r)
 *
 * Edges: create, update and delete.
 *
 *     UNWIND $rows AS r WITH r[0] AS s, r[1] AS d, r MATCH (a), (b) WHERE id(a) = s AND id(b) = d
 *     CREATE (a)-[x:`T`{`p`: r[2]}]->(b) RETURN count(r)
 *
 *     UNWIND $rows AS r WITH r[1] AS s, r[2] AS d, r MATCH (a), (b) WHERE id(a) = s AND id(b) = d
 *     WITH a, b, r MATCH (a)-[x:`T`]->(b) WHERE id(x) = r[0] SET x = {`p`: r[3]} RETURN count(r)
 *
 *     UNWIND $rows AS r WITH r[1] AS s, r[2] AS d, r MATCH (a), (b) WHERE id(a) = s AND id(b) = d
 *     WITH a, b, r MATCH (a)-[x:`T`]->(b) WHERE id(x) = r[0] DELETE x RETURN count(r)
 *
 * With `own: mapped` an update is SET x = properties(x) + {`gone`: null, `k`: r[1], `p`: r[2]}. It must
 * not be +=, or a list of assignments: asked to remove several properties so, FalkorDB 4.16 may remove
 * others. A date is written date(r[1]); see put_conversion(), and for NaN nl_cypher_put_with_nan(). */
static void put_change(const nl_batch *batch, nl_buf *out)
{
    const nl_graph_change *model = &batch->model;
    bool is_edge = model->label->is_edge;
    switch (model->action) {
    case NL_DO_CREATE:
        nl_buf_put_str(out, is_edge ? "CREATE (a)-[x:" : "CREATE (x:");
        nl_cypher_put_name(out, model->label->name);
        put_names(&batch->extras, ":", "", out);
        put_properties(batch, out);
        nl_buf_put_str(out, is_edge ? "]->(b)" : ")");
        break;
    case NL_DO_UPDATE:
        /* The old labels go first, since their constraints may not suit the new values. */
        put_names(&batch->unwanted, "REMOVE x:", " ", out);
        nl_buf_put_str(out, model->group->keeps_others ? "SET x = properties(x) + " : "SET x = ");
        put_properties(batch, out);
        if (!is_edge && model->stored_label != model->label)
            nl_buf_printf(out, " SET x:`%s`", model->label->name);
        put_names(&batch->extras, " SET x:", "", out);
        break;
    case NL_DO_VACATE: put_vacating(batch, out); break;
    case NL_DO_EXEMPT:
        if (is_edge) put_vacating(batch, out);
        put_names(&batch->unwanted, "REMOVE x:", " ", out);
        break;
    case NL_DO_DELETE: nl_buf_put_str(out, "DELETE x"); break;
    case NL_DO_UNLABEL: nl_buf_printf(out, "REMOVE x:`%s`", model->label->name);
    }
}

void nl_statement_write(const nl_batch *batch, nl_buf *out)
{
    put_match(batch, "rows", false, out);
    put_change(batch, out);
    nl_buf_put_str(out, batch->model.action == NL_DO_CREATE && !batch->model.label->is_edge
                            ? " RETURN count(r), collect(id(x)), collect(r[-1])"
                            : " RETURN count(r)");
}

/* For a node, and an edge from it to one that exists:
 *
 *     CYPHER r0=[[7,0]] r1=[[-2,5,0]]
 *     CALL { UNWIND $r0 AS r CREATE (x:`L`{`k`: r[0]})
 *            WITH id(x) AS i, r[-1] AS n ORDER BY n RETURN collect(i) AS m0 }
 *     CALL { WITH m0 WITH m0 AS made UNWIND $r1 AS r WITH CASE ... END AS s, CASE ... END AS d, r
 *            MATCH (a), (b) WHERE id(a) = s AND id(b) = d CREATE (a)-[x:`T`{}]->(b)
 *            WITH count(r) AS n RETURN 1 / CASE n WHEN 1 THEN 1 ELSE 0 END AS c1 }
 *     RETURN 1
 */
void nl_statement_add(const nl_batch *batch, nl_script *script)
{
    nl_buf *out = &script->text;
    size_t number = script->statements++;
    bool creates = batch->model.action == NL_DO_CREATE;
    bool needs_made = creates && batch->model.label->is_edge && script->made.len;
    char rows[24];
    (void)snprintf(rows, sizeof rows, "r%zu", number);
    nl_buf_printf(&script->parameters, "%s%s=", number ? "" : "CYPHER ", rows);
    nl_buf_put_view(&script->parameters, nl_buf_view(&batch->rows));
    nl_buf_put_str(&script->parameters, "] ");

    nl_buf_put_str(out, "CALL { ");
    if (needs_made) {
        nl_buf_printf(out, "WITH %s WITH ", nl_buf_cstr(&script->made));
        for (const char *at = nl_buf_cstr(&script->made); *at; at++)
            nl_buf_put_u8(out, *at == ',' ? '+' : (uint8_t)*at);
        nl_buf_put_str(out, " AS made ");
    }
    put_match(batch, rows, needs_made, out);
    put_change(batch, out);
    if (creates && !batch->model.label->is_edge) {
        nl_buf_printf(out, " WITH id(x) AS i, r[-1] AS n ORDER BY n RETURN collect(i) AS m%zu } ", number);
        nl_buf_printf(&script->made, "%sm%zu", script->made.len ? "," : "", number);
    } else {
        nl_buf_printf(out, " WITH count(r) AS n RETURN 1 / CASE n WHEN %zu THEN 1 ELSE 0 END AS c%zu } ",
                      batch->row_count, number);
    }
}

static void put_labels_right(const nl_batch *batch, nl_buf *out)
{
    put_names(&batch->extras, " AND x:", "", out);
    put_names(&batch->unwanted, " AND NOT x:", "", out);
}

/* A quick test that passes most rows that are right. */
static void put_same(const nl_batch *batch, nl_buf *out)
{
    if (batch->model.group->keeps_others)
        nl_buf_put_str(out, "WITH r, x WHERE NOT coalesce(true");
    else
        nl_buf_printf(out, "WITH r, x WHERE NOT coalesce(size(keys(x)) = %zu", batch->props.len);
    put_names(&batch->absent, " AND x.", " IS NULL", out);
    put_labels_right(batch, out);
    for (size_t i = 0; i < batch->props.len; i++) {
        nl_buf_put_str(out, " AND x.");
        nl_cypher_put_name(out, batch->props.items[i]->name);
        nl_buf_put_str(out, " = ");
        put_value(batch, i, out);
        nl_buf_put_str(out, " AND typeOf(x.");
        nl_cypher_put_name(out, batch->props.items[i]->name);
        nl_buf_put_str(out, ") = typeOf(");
        put_value(batch, i, out);
        nl_buf_put_u8(out, ')');
    }
    nl_buf_put_str(out, ", false) ");
}

/* The server compares, because its replies round doubles. 1 equals 1.0 there, and NaN equals nothing. For a
 * node with only its key; an edge is matched as for an update:
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r MATCH (x) WHERE id(x) = i
 *     WITH r, x WHERE NOT coalesce(size(keys(x)) = 1 AND x.`k` = r[1] AND
 *                                  typeOf(x.`k`) = typeOf(r[1]), false)
 *     WITH r, x, {`k`: r[1]} AS want
 *     WITH r, [k IN keys(want) + keys(x) WHERE NOT (typeOf(x[k]) = typeOf(want[k]) AND
 *                                                   (want[k] IS NULL OR x[k] = want[k]))] AS wrong
 *     WHERE size(wrong) > 0 RETURN collect(r[-1]), collect(wrong[0])
 */
void nl_statement_compare(const nl_batch *batch, nl_buf *out)
{
    put_match(batch, "rows", false, out);
    if (batch->props.len + batch->absent.len <= MAX_QUICK_PROPERTIES) put_same(batch, out);
    nl_buf_put_str(out, "WITH r, x, ");
    put_properties(batch, out);
    nl_buf_printf(out,
                  " AS want WITH r, [k IN keys(want)%s WHERE NOT (typeOf(x[k]) = typeOf(want[k]) AND "
                  "(want[k] IS NULL OR x[k] = want[k]",
                  batch->model.group->keeps_others ? "" : " + keys(x)");
    if (batch->has_nan) nl_buf_put_str(out, " OR (want[k] <> want[k] AND toJSON(x[k]) = toJSON(want[k]))");
    nl_buf_put_str(out, "))]");
    if (batch->extras.len + batch->unwanted.len) {
        nl_buf_put_str(out, " + CASE WHEN true");
        put_labels_right(batch, out);
        nl_buf_put_str(out, " THEN [] ELSE ['its labels'] END");
    }
    nl_buf_put_str(out, " AS wrong WHERE size(wrong) > 0 RETURN collect(r[-1]), collect(wrong[0])");
}

/* For a date:
 *
 *     MATCH (x) WHERE id(x) >= $low AND id(x) < $high SET x.`p` = date(x.`p`)
 */
bool nl_statement_convert(const nl_batch *batch, int64_t first_id, nl_buf *out)
{
    size_t count = 0;
    nl_buf_printf(out, "CYPHER low=%lld high=%lld MATCH (x) WHERE id(x) >= $low AND id(x) < $high",
                  (long long)first_id, (long long)first_id + (long long)batch->row_count);
    for (size_t i = 0; i < batch->props.len; i++) {
        const nl_prop *prop = batch->props.items[i];
        if (!nl_prop_is_converted(prop)) continue;
        char item[NL_CYPHER_MAX_NAME + 8];
        (void)snprintf(item, sizeof item, "x.`%s`", prop->name);
        nl_buf_printf(out, "%s%s = ", count++ ? ", " : " SET ", item);
        put_conversion(prop, item, out);
    }
    return count;
}
