/* FalkorDB says only that a unique constraint is broken. This finds a value that breaks one: among the job's
 * own rows, or between one of them and an element that the job leaves as it is. */
#include "base/str.h"
#include "graph/diff/diff.h"
#include "graph/job/row.h"

#define QUERY_ROWS 2000

typedef struct holder {
    const nl_feed *feed;
    size_t slot; /* Of its group's lead. */
} holder;

typedef struct inquiry {
    nl_job *job;
    const nl_label *label;
    const char *properties; /* With backticks between. */
    nl_map values;          /* The number is a place in `holders`. */
    NL_VEC(holder) holders;
    nl_map rewritten; /* The ids of the elements that the job changes or deletes. */
    nl_buf *finding;
} inquiry;

/* False if it has none that a constraint covers. */
static bool put_value(const nl_props *props, nl_view values, nl_view name, nl_buf *out)
{
    for (const nl_prop *prop = props->items; prop < props->items + props->count; prop++) {
        nl_view value = nl_cypher_take(&values, 1);
        if (!nl_view_equal(nl_view_str(prop->name), name)) continue;
        nl_buf_put_view(out, value);
        return value.data[0] != NL_TAG_NULL && value.data[0] != NL_TAG_LIST && !nl_prop_is_converted(prop);
    }
    return false;
}

static bool put_values(const inquiry *q, const nl_row *row, nl_view key, nl_buf *out)
{
    bool has_label = row->label == q->label;
    for (size_t i = 0; row->label && !q->label->is_edge && i < row->feed->entry->extra_count; i++)
        has_label |= strcmp(row->feed->entry->extra_labels[i], q->label->name) == 0;
    out->len = 0;
    for (const char *at = q->properties; has_label && *at;) {
        nl_view name = nl_index_take_name(&at);
        if (!put_value(&row->feed->key, key, name, out) &&
            !put_value(&row->feed->props, row->values, name, out))
            return false;
    }
    return has_label;
}

static void put_holder(const inquiry *q, holder of)
{
    const nl_feed *lead = nl_group_lead(of.feed->group);
    nl_buf_put_str(q->finding, "the key ");
    nl_key_describe(q->finding, lead, lead->keys.entries[of.slot].key);
    nl_buf_printf(q->finding, " of %s", of.feed->table);
}

static void put_finding(const inquiry *q, const nl_map_entry *value)
{
    put_holder(q, q->holders.items[value->number]);
    nl_buf_put_str(q->finding, " has ");
    for (const char *at = q->properties; *at; at++)
        nl_buf_put_u8(q->finding, *at == '`' ? ',' : (uint8_t)*at);
    nl_buf_put_str(q->finding, " = ");
    nl_cypher_put_values(q->finding, value->key);
    nl_buf_put_str(q->finding, ", and so has ");
}

static nilas_status gather_slot(inquiry *q, const nl_group *group, size_t slot, nl_buf *bytes,
                                nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(group);
    NL_EACH_ELEMENT (q->job, &lead->slots.items[slot], at) {
        int64_t id = q->job->elements.items[at].id;
        NL_TRY_ALLOC(nl_map_put(&q->rewritten, nl_view_of(&id, sizeof id), NULL));
    }
    NL_TRY(nl_group_winners(q->job, group, slot, err));
    for (size_t f = group->feeds.len; f-- > 0;) {
        holder next = {group->feeds.items[f], slot};
        bool added = false;
        if (!put_values(q, &q->job->rows[next.feed->index], lead->keys.entries[slot].key, bytes)) continue;
        nl_map_entry *value = bytes->failed ? NULL : nl_map_put(&q->values, nl_buf_view(bytes), &added);
        NL_TRY_ALLOC(value && NL_VEC_PUSH(&q->holders, next));
        if (added) {
            value->number = (int64_t)q->holders.len - 1;
        } else {
            put_finding(q, value);
            put_holder(q, next);
        }
        break;
    }
    return NILAS_OK;
}

/*     CYPHER rows=[[0,"a"]] UNWIND $rows AS r WITH r[0] AS i, r[1] AS v1 MATCH (x:`L` {`p`: v1})
 *     RETURN collect(i), collect(id(x))
 */
static void put_query(const inquiry *q, size_t first, nl_buf *query)
{
    size_t count = 1;
    query->len = 0;
    for (size_t i = first; i < NL_MIN(first + QUERY_ROWS, q->values.len); i++) {
        nl_buf_printf(query, "%s[%zu,", i == first ? "CYPHER rows=[" : ",", i);
        nl_cypher_put_values(query, q->values.entries[i].key);
        nl_buf_put_u8(query, ']');
    }
    nl_buf_put_str(query, "] UNWIND $rows AS r WITH r[0] AS i");
    for (const char *at = q->properties; nl_index_take_name(&at).len; count++)
        nl_buf_printf(query, ", r[%zu] AS v%zu", count, count);
    nl_buf_printf(query, " MATCH %sx:`%s`", q->label->is_edge ? "()-[" : "(", q->label->name);
    count = 1;
    for (const char *at = q->properties; *at; count++) {
        nl_view name = nl_index_take_name(&at);
        nl_buf_printf(query, "%s`%.*s`: v%zu", count == 1 ? " {" : ", ", NL_VIEW_ARGS(name), count);
    }
    nl_buf_printf(query, "}%s RETURN collect(i), collect(id(x))", q->label->is_edge ? "]->()" : ")");
}

static nilas_status ask_graph(const inquiry *q, size_t first, nl_buf *query, nilas_error *err)
{
    nl_reply result = NULL;
    put_query(q, first, query);
    const char *text = nl_buf_cstr(query);
    NL_TRY_ALLOC(!query->failed);
    NL_TRY(nl_falkor_query(q->job->session->client, q->job->graph, false, text, &result, err));
    for (size_t i = 0; !q->finding->len && i < nl_reply_len(nl_reply_cell(result, 0, 0)); i++) {
        uint64_t place = (uint64_t)nl_reply_integer(nl_reply_item(nl_reply_cell(result, 0, 0), i));
        int64_t id = nl_reply_integer(nl_reply_item(nl_reply_cell(result, 0, 1), i));
        if (place >= q->values.len || nl_map_find(&q->rewritten, nl_view_of(&id, sizeof id))) continue;
        put_finding(q, &q->values.entries[place]);
        nl_buf_printf(q->finding, "%s that stays as it is", q->label->is_edge ? "an edge" : "a node");
    }
    return NILAS_OK;
}

static nilas_status inquire(inquiry q, nilas_error *err)
{
    nl_buf scratch = {0};
    nilas_status status = NILAS_OK;
    for (size_t g = 0; g < q.job->groups[q.label->is_edge].len; g++) {
        const nl_group *group = q.job->groups[q.label->is_edge].items[g];
        const nl_feed *lead = nl_group_lead(group);
        for (size_t i = 0; !q.finding->len && i < lead->slots.len; i++)
            if (lead->slots.items[i].flags & NL_SLOT_CHANGED)
                NL_CHECK(gather_slot(&q, group, i, &scratch, err));
    }
    /* Edges that were just created have no id here, so only a query that was undone leaves them apart. */
    bool can_tell = !q.job->staging && (q.job->in_one_query || !q.label->is_edge);
    for (size_t i = 0; can_tell && !q.finding->len && i < q.values.len; i += QUERY_ROWS)
        NL_CHECK(ask_graph(&q, i, &scratch, err));
cleanup:
    nl_buf_free(&scratch);
    nl_map_free(&q.values);
    nl_map_free(&q.rewritten);
    free(q.holders.items);
    return status;
}

void nl_unique_explain(nl_job *job, nilas_error *err)
{
    nl_buf finding = {0};
    nl_falkor_abandon(job->session->client);
    for (size_t i = 0; !finding.len && i < job->inventory.indexes.len; i++) {
        nl_view name = {0};
        nl_graph_index index = nl_index_of_key(job->inventory.indexes.entries[i].key, &name);
        const nl_map_entry *known = nl_map_find(&job->label_names[index.is_edge], name);
        if (index.kind == NL_INDEX_UNIQUE && known)
            (void)inquire((inquiry){job, known->pointer, index.properties, .finding = &finding}, NULL);
    }
    for (const nl_feed *feed = job->feeds; feed < job->feeds + job->feed_count; feed++)
        for (size_t i = 0; i < feed->indexes.len; i++)
            for (size_t l = 0; feed->indexes.items[i].kind == NL_INDEX_UNIQUE && l < feed->labels.len; l++)
                if (!finding.len)
                    (void)inquire((inquiry){job, feed->labels.items[l], feed->indexes.items[i].properties,
                                            .finding = &finding},
                                  NULL);
    if (finding.len && !finding.failed)
        nl_error_append(err, "; %.*s",
                        (int)nl_utf8_valid_len(nl_view_of(finding.data, NL_MIN(finding.len, 400))),
                        (const char *)finding.data);
    nl_buf_free(&finding);
}
