/* Finds the ids of the nodes and edges that the graph holds under some keys. Writes then go by id, which is
 * many times faster than by key.
 *
 * Each query answers with one row of lists, which no RESULTSET_SIZE cuts short, and is small enough for the
 * usual TIMEOUT. The comments show whole queries, for nodes `L` or edges `T` with the key `k`. Parameters go
 * before the text: `CYPHER rows=[[7],[9]]`, or for a page of a scan `CYPHER low=0 high=10000`. */
#include "graph/diff/diff.h"
#include "graph/job/row.h"

#define PROBE_ROWS 2000
#define PAGE_ELEMENTS 10000
/* A look-up in an index costs as much as scanning this many nodes, or edges. */
#define NODES_PER_LOOK_UP 50
#define EDGES_PER_LOOK_UP 20
#define MAX_ID ((int64_t)1 << 36)

#define NODE_SEEK "UNWIND $rows AS r WITH r[0] AS i, r MATCH (n) WHERE id(n) = i WITH n, r "
#define EDGE_COLUMNS "RETURN collect(id(e)), collect(id(a)), collect(id(b))"

typedef struct subject {
    nl_job *job;
    nl_group *group;
    nl_label *label;
    const nl_buf *claimed; /* For strays: the ids that keys account for. */
    bool confirms;         /* The scan brings properties; see confirm.c. */
    const uint32_t
        *slots_by_id[2]; /* For edges with no key: 1 + the slot of each node at either end, or 0. */
    size_t id_count;
} subject;

/* One query, sent as often as its rows or pages need. */
typedef struct probe {
    subject subject;
    nl_reply_fn on_reply;
    nl_buf query;
    nl_buf text;
    size_t rows;
} probe;

static nilas_status probe_send(probe *p, nilas_error *err)
{
    nl_job *job = p->subject.job;
    NL_TRY(nl_lock_keep(job->session, err));
    subject *ticket = p->query.failed ? NULL : malloc(sizeof *ticket);
    NL_TRY_ALLOC(ticket);
    *ticket = p->subject;
    nl_buf_put_view(&p->text, nl_buf_view(&p->query));
    NL_TRY(nl_falkor_send_query(job->session->client, job->graph, false, &p->text, p->on_reply, ticket, err));
    p->text.len = p->rows = 0;
    return NILAS_OK;
}

static nilas_status probe_flush(probe *p, nilas_error *err)
{
    if (!p->rows) return NILAS_OK;
    nl_buf_put_str(&p->text, "] ");
    return probe_send(p, err);
}

/* Adds a row of `key`'s values, or else of numbers. */
static nilas_status probe_add(probe *p, nl_view key, const int64_t *numbers, size_t count, nilas_error *err)
{
    nl_buf_put_str(&p->text, p->rows ? ",[" : "CYPHER rows=[[");
    nl_cypher_put_values(&p->text, key);
    for (size_t i = 0; i < count; i++) {
        if (i) nl_buf_put_u8(&p->text, ',');
        nl_cypher_put_integer(&p->text, numbers[i]);
    }
    nl_buf_put_u8(&p->text, ']');
    return ++p->rows == PROBE_ROWS ? probe_flush(p, err) : NILAS_OK;
}

/* An id in a page's range costs the server time, whatever its label. So it pays to ask where a rare label's
 * nodes lie. */
static nilas_status find_span(const subject *s, int64_t *out_low, int64_t *out_high, nilas_error *err)
{
    nl_buf query = {0};
    nl_reply result = NULL;
    *out_low = 0;
    *out_high = s->job->inventory.totals[0];
    if (s->label->is_edge || *out_high <= PAGE_ELEMENTS || s->label->count > *out_high / 2) return NILAS_OK;
    nl_buf_printf(&query, "MATCH (n:`%s`) RETURN min(id(n)), max(id(n))", s->label->name);
    const char *text = nl_buf_cstr(&query);
    nilas_status status =
        query.failed ? nl_no_memory(err)
                     : nl_falkor_query(s->job->session->client, s->job->graph, false, text, &result, err);
    nl_buf_free(&query);
    *out_low = NL_MIN(NL_MAX(nl_reply_integer(nl_reply_cell(result, 0, 0)), 0), *out_high - 1);
    *out_high = NL_MIN(NL_MAX(nl_reply_integer(nl_reply_cell(result, 0, 1)), *out_low), *out_high - 1) + 1;
    return status;
}

/* Ids are reused, so they are nearly dense; the page that reaches the count takes those past it. */
static nilas_status probe_pages(probe *p, nilas_error *err)
{
    int64_t total = p->subject.job->inventory.totals[0];
    const nl_label *label = p->subject.label;
    int64_t degree = label->is_edge && total ? 1 + label->count / total : 1;
    int64_t step = NL_MAX(PAGE_ELEMENTS / degree, 1);
    int64_t low = 0;
    int64_t high = 0;
    NL_TRY(find_span(&p->subject, &low, &high, err));
    for (; low < high; low += step) {
        nl_buf_printf(&p->text, "CYPHER low=%lld high=%lld ", (long long)low,
                      (long long)(low + step < total ? low + step : MAX_ID));
        NL_TRY(probe_send(p, err));
    }
    return NILAS_OK;
}

static nilas_status probe_end(probe *p, nilas_status status, nilas_error *err)
{
    if (status == NILAS_OK) status = probe_flush(p, err);
    nl_buf_free(&p->query);
    nl_buf_free(&p->text);
    return status;
}

static void put_page_match(probe *p)
{
    const nl_label *label = p->subject.label;
    nl_buf_put_str(&p->query, label->is_edge
                                  ? "MATCH (a) WHERE id(a) >= $low AND id(a) < $high WITH a MATCH (a)-[e:"
                                  : "MATCH (n:");
    nl_cypher_put_name(&p->query, label->name);
    nl_buf_put_str(&p->query, label->is_edge ? "]->(b) " : ") WHERE id(n) >= $low AND id(n) < $high ");
}

static void put_key_match(probe *p, const nl_props *key)
{
    const nl_label *label = p->subject.label;
    nl_buf_put_str(&p->query, "UNWIND $rows AS r WITH ");
    for (size_t i = 0; i < key->count; i++) nl_buf_printf(&p->query, "%sr[%zu] AS k%zu", i ? ", " : "", i, i);
    nl_buf_put_str(&p->query, label->is_edge ? " MATCH (a)-[e:" : " MATCH (n:");
    nl_cypher_put_name(&p->query, label->name);
    for (size_t i = 0; i < key->count; i++) {
        nl_buf_put_str(&p->query, i ? ", " : " {");
        nl_cypher_put_name(&p->query, key->items[i].name);
        nl_buf_printf(&p->query, ": k%zu", i);
    }
    nl_buf_put_str(&p->query, label->is_edge ? "}]->(b) " : "}) ");
}

/* collect() drops nulls, and no key is empty. A key that has changed its name or type is read as the new one,
 * which some elements have already if a sync was interrupted:
 *
 *     , collect(coalesce(toStringOrNull(coalesce(n.`former`, n.`k`)), ''))
 */
static void put_key_columns(probe *p, const nl_props *key)
{
    const nl_label *label = p->subject.label;
    char variable = label->is_edge ? 'e' : 'n';
    for (size_t i = 0; i < key->count; i++) {
        const nl_prop *part = &key->items[i];
        if (label->former_key[i])
            nl_buf_printf(&p->query, ", collect(coalesce(%s(coalesce(%c.`%s`, %c.`%s`)), ''))",
                          part->form == NL_FORM_TEXT ? "toStringOrNull" : "toIntegerOrNull", variable,
                          label->former_key[i], variable, part->name);
        else
            nl_buf_printf(&p->query, ", collect(coalesce(%c.`%s`, ''))", variable, part->name);
    }
}

static int64_t number_at(nl_reply result, size_t column, size_t index)
{
    return nl_reply_integer(nl_reply_item(nl_reply_cell(result, 0, column), index));
}

static size_t result_len(nl_reply result)
{
    return nl_reply_len(nl_reply_cell(result, 0, 0));
}

/* Appends the key. False when what the graph holds is no key of this type. */
static bool read_key(nl_reply result, size_t first_column, size_t index, const nl_props *key, nl_buf *out)
{
    for (size_t i = 0; i < key->count; i++) {
        nl_reply part = nl_reply_item(nl_reply_cell(result, 0, first_column + i), index);
        if (key->items[i].form == NL_FORM_PLAIN && nl_reply_is_integer(part))
            nl_cypher_pack_integer(out, nl_reply_integer(part));
        else if (key->items[i].form == NL_FORM_TEXT && !nl_cypher_key_fault(nl_reply_text(part)))
            nl_cypher_pack_string(out, nl_reply_text(part));
        else
            return false;
    }
    return !out->failed;
}

static bool has_bit(const nl_buf *bits, int64_t id)
{
    return (uint64_t)id >> 3 < bits->len && nl_bit_get(bits->data, (size_t)id);
}

static nilas_status set_bit(nl_buf *bits, int64_t id, nilas_error *err)
{
    if (id < 0 || id >= MAX_ID)
        return nl_fail(err, NILAS_IO, "FalkorDB answered with the id %lld", (long long)id);
    size_t len = (size_t)(id >> 3) + 1;
    if (len > bits->len) nl_buf_fill(bits, 0, len - bits->len);
    NL_TRY_ALLOC(!bits->failed);
    nl_bit_set(bits->data, (size_t)id, true);
    return NILAS_OK;
}

static bool is_sought(const nl_key_slot *slot)
{
    return slot->search == NL_SEARCH_WANTED;
}

/* *out is NULL for an id that was met before, as when a node was given a second owned label by hand. */
static nilas_status add_found(const subject *s, nl_key_slot *slot, nl_reply result, size_t index,
                              nl_element **out, nilas_error *err)
{
    nl_buf *seen = &s->job->located_ids[s->label->is_edge];
    int64_t id = number_at(result, 0, index);
    uint32_t at = 0;
    *out = NULL;
    if (has_bit(seen, id)) return NILAS_OK;
    NL_TRY(set_bit(seen, id, err));
    NL_TRY(nl_element_add(s->job, slot, s->label, &at, err));
    *out = &s->job->elements.items[at];
    (*out)->id = id;
    if (!s->label->feeds.len) (*out)->label = s->label->heir->label->index;
    if (s->label->is_edge) {
        (*out)->from = number_at(result, 1, index);
        (*out)->to = number_at(result, 2, index);
    }
    s->label->located++;
    return NILAS_OK;
}

/* A plain delta also tells a stub from a vertex to see whether an appended row's key had another. */
static bool counts_properties(const subject *s)
{
    bool is_plain_delta = !s->job->reload_reason && !s->job->revise_reason;
    return s->confirms || (s->group->may_have_stubs && (s->group->stubs_matter || is_plain_delta));
}

static const nl_props *key_of(const subject *s)
{
    return s->label->is_edge ? &nl_group_lead(s->group)->key : nl_label_key(s->label);
}

/* How many of a node's properties are nilas's: size(keys(n)), or with `own: mapped`
 * size([p IN keys(n) WHERE p IN ["k","p"]]). */
static void put_property_count(probe *p)
{
    nl_map names = {0};
    char variable = p->subject.label->is_edge ? 'e' : 'n';
    if (!p->subject.group->keeps_others) {
        nl_buf_printf(&p->query, "size(keys(%c))", variable);
        return;
    }
    p->query.failed |= nl_label_properties(p->subject.label, &names, NULL) != NILAS_OK;
    nl_buf_printf(&p->query, "size([p IN keys(%c) WHERE p IN [", variable);
    for (size_t i = 0; i < names.len; i++) {
        if (i) nl_buf_put_u8(&p->query, ',');
        nl_cypher_put_string(&p->query, names.entries[i].key);
    }
    nl_buf_put_str(&p->query, "]])");
    nl_map_free(&names);
}

/* The entry of the key of the node at one end of an edge that has no key; NULL if that node has none. */
static const nl_map_entry *end_entry(const subject *s, nl_reply result, size_t index, size_t side)
{
    uint64_t id = (uint64_t)number_at(result, 1 + side, index);
    uint32_t slot = id < s->id_count ? s->slots_by_id[side][id] : 0;
    return slot ? &nl_group_lead(nl_group_lead(s->group)->ends[side].group)->keys.entries[slot - 1] : NULL;
}

/* Finds the slots of `count` elements at once, so that their waits for memory overlap. An element with no
 * proper key gets one that no slot has. */
static void find_keys(const subject *s, nl_reply result, size_t start, size_t count, nl_buf *bytes,
                      nl_map_entry **out)
{
    const nl_props *key = key_of(s);
    const nl_map_entry *ends[NL_MAP_BATCH][2] = {{NULL}};
    nl_view keys[NL_MAP_BATCH];
    for (size_t i = 0; !key->count && i < 2 * count; i++)
        __builtin_prefetch(ends[i / 2][i % 2] = end_entry(s, result, start + i / 2, i % 2));
    for (size_t i = 0; i < 2 * count; i++)
        if (ends[i / 2][i % 2]) __builtin_prefetch(ends[i / 2][i % 2]->key.data);
    bytes->len = 0;
    for (size_t i = 0; i < count; i++) {
        size_t before = bytes->len;
        if (ends[i][0] && ends[i][1]) {
            nl_buf_put_view(bytes, ends[i][0]->key);
            nl_buf_put_view(bytes, ends[i][1]->key);
            nl_buf_put(bytes, &s->label->index, sizeof s->label->index);
        } else if (!key->count || !read_key(result, s->label->is_edge ? 3 : 1, start + i, key, bytes)) {
            bytes->len = before;
            nl_buf_put_u8(bytes, NL_TAG_NULL);
        }
        keys[i].len = bytes->len - before;
    }
    if (bytes->failed) return;
    for (size_t i = 0; i < count; i++) keys[i].data = i ? keys[i - 1].data + keys[i - 1].len : bytes->data;
    nl_map_find_all(&nl_group_lead(s->group)->keys, keys, count, out);
}

/* Columns: the id, an edge's ends, the key, and perhaps the number of properties and their values. */
static nilas_status on_keys(void *ticket, nl_reply result, nilas_error *err)
{
    const subject *s = ticket;
    nl_feed *lead = nl_group_lead(s->group);
    const nl_props *key = key_of(s);
    size_t count_column = (s->label->is_edge ? 3 : 1) + key->count;
    size_t count = result_len(result);
    nl_map_entry *entries[NL_MAP_BATCH] = {NULL};
    nl_buf bytes = {0};
    nilas_status status = NILAS_OK;
    for (size_t i = 0; i < count; i++) {
        nl_element *element = NULL;
        if (i % NL_MAP_BATCH == 0) find_keys(s, result, i, NL_MIN(count - i, NL_MAP_BATCH), &bytes, entries);
        NL_CHECK_ALLOC(!bytes.failed);
        if (!entries[i % NL_MAP_BATCH]) continue;
        size_t slot = (size_t)(entries[i % NL_MAP_BATCH] - lead->keys.entries);
        if (is_sought(&lead->slots.items[slot]))
            NL_CHECK(add_found(s, &lead->slots.items[slot], result, i, &element, err));
        if (element && counts_properties(s) && number_at(result, count_column, i) == (int64_t)key->count)
            element->key_only = true;
        if (element && s->confirms)
            NL_CHECK(nl_confirm_element(s->job, s->group, slot, result, count_column, i, element, err));
    }
cleanup:
    nl_buf_free(&bytes);
    return status;
}

/* Where other groups use this edge type between other labels, their edges must not be taken for ours. */
static void put_end_filter(probe *p)
{
    const nl_label *type = p->subject.label;
    bool shared = false;
    for (size_t i = 0; i < type->feeds.len; i++) shared |= type->feeds.items[i]->group != p->subject.group;
    if (!shared) return;
    nl_buf_put_str(&p->query, "WITH e, startNode(e) AS a, endNode(e) AS b WHERE ");
    for (size_t side = 0; side < 2; side++) {
        const nl_labels *labels = &nl_group_lead(p->subject.group)->ends[side].group->labels;
        nl_buf_put_str(&p->query, side ? "AND (false" : "(false");
        for (size_t i = 0; i < labels->len; i++) {
            nl_buf_printf(&p->query, " OR %c:", "ab"[side]);
            nl_cypher_put_name(&p->query, labels->items[i]->name);
        }
        nl_buf_put_str(&p->query, ") ");
    }
}

/* Nodes, by index and by a scan:
 *
 *     UNWIND $rows AS r WITH r[0] AS k0 MATCH (n:`L` {`k`: k0})
 *     RETURN collect(id(n)), collect(coalesce(n.`k`, ''))
 *
 *     MATCH (n:`L`) WHERE id(n) >= $low AND id(n) < $high
 *     RETURN collect(id(n)), collect(coalesce(n.`k`, ''))
 *
 * Where stubs must be told from vertices, both end with `, collect(size(keys(n)))`. Edges, likewise:
 *
 *     UNWIND $rows AS r WITH r[0] AS k0 MATCH (a)-[e:`T` {`k`: k0}]->(b)
 *     RETURN collect(id(e)), collect(id(a)), collect(id(b)), collect(coalesce(e.`k`, ''))
 *
 *     MATCH (a) WHERE id(a) >= $low AND id(a) < $high WITH a MATCH (a)-[e:`T`]->(b)
 *     RETURN collect(id(e)), collect(id(a)), collect(id(b)), collect(coalesce(e.`k`, ''))
 *
 * Where groups share the type, this comes before the RETURN:
 *
 *     WITH e, startNode(e) AS a, endNode(e) AS b WHERE (false OR a:`L`) AND (false OR b:`L`)
 */
static nilas_status probe_keys(subject s, bool scans, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(s.group);
    s.confirms = nl_confirm_is_possible(s.job, s.group, s.label);
    probe p = {.subject = s, .on_reply = on_keys};
    if (scans)
        put_page_match(&p);
    else
        put_key_match(&p, key_of(&s));
    if (s.label->is_edge) put_end_filter(&p);
    if (s.confirms) nl_confirm_put_projection(s.group, s.label->is_edge, &p.query);
    nl_buf_put_str(&p.query, s.label->is_edge ? EDGE_COLUMNS : "RETURN collect(id(n))");
    put_key_columns(&p, key_of(&s));
    if (counts_properties(&s)) {
        nl_buf_put_str(&p.query, ", collect(");
        put_property_count(&p);
        nl_buf_put_u8(&p.query, ')');
    }
    if (s.confirms) nl_confirm_put_columns(s.group, s.label->is_edge ? 'e' : 'n', &p.query);

    nilas_status status = scans ? probe_pages(&p, err) : NILAS_OK;
    for (size_t i = 0; !scans && status == NILAS_OK && i < lead->slots.len; i++)
        if (is_sought(&lead->slots.items[i])) status = probe_add(&p, lead->keys.entries[i].key, NULL, 0, err);
    return probe_end(&p, status, err);
}

static bool has_zero(nl_view key)
{
    while (key.len) {
        nl_view part = nl_cypher_take(&key, 1);
        if (part.data[0] == NL_TAG_INTEGER && !nl_load_u64(part.data + 1)) return true;
    }
    return false;
}

/* An index that FalkorDB 4.16 has loaded from a save never finds the number 0. So for a key with a 0, only a
 * scan can show that it is absent. */
static nilas_status check_zeros(subject s, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(s.group);
    for (size_t i = 0; i < lead->slots.len; i++) {
        bool found = false;
        if (!is_sought(&lead->slots.items[i]) || !has_zero(lead->keys.entries[i].key)) continue;
        NL_TRY(nl_falkor_drain(s.job->session->client, err));
        NL_EACH_ELEMENT (s.job, &lead->slots.items[i], at) {
            found |= s.job->elements.items[at].stored_label == s.label->index;
        }
        if (!found) return probe_keys(s, true, err);
    }
    return NILAS_OK;
}

static nilas_status locate_by_key(subject s, size_t sought, nilas_error *err)
{
    const nl_props *key = key_of(&s);
    bool is_edge = s.label->is_edge;
    bool scans = (int64_t)sought * (is_edge ? EDGES_PER_LOOK_UP : NODES_PER_LOOK_UP) > s.label->count;
    scans |= s.label->former_key[0] != NULL;
    for (size_t i = 0; i < key->count; i++) {
        nl_graph_index index = {NL_INDEX_RANGE, is_edge, s.label->name, key->items[i].name};
        scans |= nl_inventory_index(&s.job->inventory, &index) != NL_INDEX_READY;
    }
    NL_TRY(probe_keys(s, scans, err));
    return scans ? NILAS_OK : check_zeros(s, err);
}

/* Columns: the id, the ends, and the slot. */
static nilas_status on_pairs(void *ticket, nl_reply result, nilas_error *err)
{
    const subject *s = ticket;
    nl_feed *lead = nl_group_lead(s->group);
    for (size_t i = 0; i < result_len(result); i++) {
        nl_element *element = NULL;
        uint64_t slot = (uint64_t)number_at(result, 3, i);
        if (slot < lead->slots.len) NL_TRY(add_found(s, &lead->slots.items[slot], result, i, &element, err));
    }
    return NILAS_OK;
}

static nilas_status add_pairs(probe *p, size_t slot, nilas_error *err)
{
    nl_job *job = p->subject.job;
    const nl_feed *lead = nl_group_lead(p->subject.group);
    nl_view keys[2];
    const nl_key_slot *ends[2];
    if (nl_edge_key_split(job, lead, lead->keys.entries[slot].key, keys) != p->subject.label) return NILAS_OK;
    for (size_t side = 0; side < 2; side++) {
        const nl_feed *vertices = nl_group_lead(lead->ends[side].group);
        const nl_map_entry *entry = nl_map_find(&vertices->keys, keys[side]);
        if (!entry) return NILAS_OK;
        ends[side] = &vertices->slots.items[entry - vertices->keys.entries];
    }
    NL_EACH_ELEMENT (job, ends[0], from) {
        NL_EACH_ELEMENT (job, ends[1], to) {
            int64_t row[] = {(int64_t)slot, job->elements.items[from].id, job->elements.items[to].id};
            if (row[1] != NL_NO_ID && row[2] != NL_NO_ID) NL_TRY(probe_add(p, (nl_view){0}, row, 3, err));
        }
    }
    return NILAS_OK;
}

/* Both ends are bound before the edge is matched, or FalkorDB walks all the edges of a hub. A row is a slot
 * and the ids of two nodes:
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r[1] AS s, r[2] AS d
 *     MATCH (a), (b) WHERE id(a) = s AND id(b) = d WITH a, b, i MATCH (a)-[e:`T`]->(b)
 *     RETURN collect(id(e)), collect(id(a)), collect(id(b)), collect(i)
 */
static nilas_status locate_by_ends(subject s, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(s.group);
    probe p = {.subject = s, .on_reply = on_pairs};
    nilas_status status = NILAS_OK;
    nl_buf_put_str(&p.query, "UNWIND $rows AS r WITH r[0] AS i, r[1] AS s, r[2] AS d "
                             "MATCH (a), (b) WHERE id(a) = s AND id(b) = d WITH a, b, i MATCH (a)-[e:");
    nl_cypher_put_name(&p.query, s.label->name);
    nl_buf_put_str(&p.query, "]->(b) " EDGE_COLUMNS ", collect(i)");
    for (size_t i = 0; status == NILAS_OK && i < lead->slots.len; i++)
        if (is_sought(&lead->slots.items[i])) status = add_pairs(&p, i, err);
    return probe_end(&p, status, err);
}

/* A full job has located every node, so one scan finds all the edges that have no key. */
static nilas_status scan_by_ends(subject s, nilas_error *err)
{
    s.id_count = 8 * s.job->located_ids[0].len;
    uint32_t *slots = calloc(2 * s.id_count + 1, sizeof *slots);
    NL_TRY_ALLOC(slots);
    for (size_t side = 0; side < 2; side++) {
        const nl_feed *vertices = nl_group_lead(nl_group_lead(s.group)->ends[side].group);
        s.slots_by_id[side] = slots + side * s.id_count;
        for (size_t i = 0; i < vertices->slots.len; i++) {
            NL_EACH_ELEMENT (s.job, &vertices->slots.items[i], at) {
                int64_t id = s.job->elements.items[at].id;
                if (id != NL_NO_ID) slots[side * s.id_count + (size_t)id] = (uint32_t)i + 1;
            }
        }
    }
    nilas_status status = probe_keys(s, true, err);
    if (status == NILAS_OK) status = nl_falkor_drain(s.job->session->client, err);
    nl_falkor_abandon(s.job->session->client);
    free(slots);
    return status;
}

nilas_status nl_locate_wanted(nl_job *job, nl_group *group, nilas_error *err)
{
    nl_feed *lead = nl_group_lead(group);
    size_t sought = 0;
    for (size_t i = 0; !job->staging && i < lead->slots.len; i++) sought += is_sought(&lead->slots.items[i]);
    if (!sought) return NILAS_OK;
    nl_ctx_progress(job->ctx, "finding", "rows", 0, 0);
    for (size_t i = 0; i < group->labels.len; i++) {
        subject s = {job, group, group->labels.items[i], NULL};
        if (!s.label->count) continue;
        if (lead->key.count)
            NL_TRY(locate_by_key(s, sought, err));
        else
            NL_TRY(job->reload_reason ? scan_by_ends(s, err) : locate_by_ends(s, err));
    }
    NL_TRY(nl_falkor_drain(job->session->client, err));
    for (size_t i = 0; i < lead->slots.len; i++)
        if (is_sought(&lead->slots.items[i])) lead->slots.items[i].search = NL_SEARCH_DONE;
    return NILAS_OK;
}

static nilas_status on_swept(void *ticket, nl_reply result, nilas_error *err)
{
    const subject *s = ticket;
    nl_feed *lead = nl_group_lead(s->group);
    nl_buf key = {0};
    nilas_status status = NILAS_OK;
    for (size_t i = 0; i < result_len(result); i++) {
        size_t slot = 0;
        key.len = 0;
        if (!read_key(result, 1, i, key_of(s), &key)) continue;
        NL_CHECK(nl_feed_slot(s->job, lead, nl_buf_view(&key), &slot, err));
        lead->slots.items[slot].flags |= NL_SLOT_CHANGED;
    }
    NL_CHECK_ALLOC(!key.failed);
cleanup:
    nl_buf_free(&key);
    return status;
}

nilas_status nl_locate_swept(nl_job *job, nl_group *group, nilas_error *err)
{
    for (size_t i = 0; i < group->labels.len; i++) {
        probe p = {.subject = {job, group, group->labels.items[i], NULL}, .on_reply = on_swept};
        if (!p.subject.label->swept || !p.subject.label->count) continue;
        put_page_match(&p);
        nl_buf_put_str(&p.query, "RETURN collect(id(n))");
        put_key_columns(&p, key_of(&p.subject));
        NL_TRY(probe_end(&p, probe_pages(&p, err), err));
    }
    NL_TRY(nl_falkor_drain(job->session->client, err));
    return nl_group_spread_changes(job, group, err);
}

/* How many ends of the edges that will be deleted a node is. The list is sorted. */
static int64_t count_lost(const nl_group *group, int64_t id)
{
    const int64_t *ids = group->lost_edge_ids.items;
    size_t low = 0;
    for (size_t high = group->lost_edge_ids.len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ids[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    size_t end = low;
    while (end < group->lost_edge_ids.len && ids[end] == id) end++;
    return (int64_t)(end - low);
}

/* Keeps the nodes that have no more edges than `lost`. Types that were empty are left out: the nodes of this
 * job's own edges are known to be in use. */
static void put_isolated_filter(probe *p, const char *lost)
{
    const nl_job *job = p->subject.job;
    nl_buf types = {0};
    for (size_t i = 0; i < job->labels.len; i++) {
        const nl_label *type = job->labels.items[i];
        if (!type->is_edge || !type->owned || !type->count) continue;
        if (types.len) nl_buf_put_u8(&types, ',');
        nl_cypher_put_string(&types, nl_view_str(type->name));
    }
    if (types.len)
        nl_buf_printf(&p->query, "WHERE outdegree(n, [%s]) + indegree(n, [%s]) <= %s ", nl_buf_cstr(&types),
                      nl_buf_cstr(&types), lost);
    p->query.failed |= types.failed;
    nl_buf_free(&types);
}

static nilas_status on_isolated_ex_vertices(void *ticket, nl_reply result, nilas_error *err)
{
    nl_job *job = ((const subject *)ticket)->job;
    (void)err;
    for (size_t i = 0; i < result_len(result); i++) {
        uint64_t at = (uint64_t)number_at(result, 0, i);
        if (at < job->elements.len) job->elements.items[at].isolated = true;
    }
    return NILAS_OK;
}

/* A row is a node's id, its element, and how many edges it will lose:
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r MATCH (n) WHERE id(n) = i WITH n, r
 *     WHERE outdegree(n, ["T"]) + indegree(n, ["T"]) <= r[2] RETURN collect(r[1])
 */
static nilas_status locate_isolated_ex_vertices(subject s, nilas_error *err)
{
    const nl_feed *lead = nl_group_lead(s.group);
    probe p = {.subject = s, .on_reply = on_isolated_ex_vertices};
    nilas_status status = NILAS_OK;
    nl_buf_put_str(&p.query, NODE_SEEK);
    put_isolated_filter(&p, "r[2]");
    nl_buf_put_str(&p.query, "RETURN collect(r[1])");
    for (size_t i = 0; i < lead->slots.len; i++) {
        NL_EACH_ELEMENT (s.job, &lead->slots.items[i], at) {
            const nl_element *node = &s.job->elements.items[at];
            if (node->role == NL_NODE_EX_VERTEX && !node->in_use)
                NL_CHECK(probe_add(&p, (nl_view){0}, (int64_t[]){node->id, at, count_lost(s.group, node->id)},
                                   3, err));
        }
    }
cleanup:
    return probe_end(&p, status, err);
}

static nilas_status mark_isolated(const subject *s, nl_view key, nl_reply result, size_t index,
                                  nilas_error *err)
{
    nl_feed *lead = nl_group_lead(s->group);
    nl_element *node = NULL;
    size_t slot_index = 0;
    NL_TRY(nl_feed_slot(s->job, lead, key, &slot_index, err));
    nl_key_slot *slot = &lead->slots.items[slot_index];
    NL_EACH_ELEMENT (s->job, slot, at) {
        if (s->job->elements.items[at].id == number_at(result, 0, index)) node = &s->job->elements.items[at];
    }
    if (!node) NL_TRY(add_found(s, slot, result, index, &node, err));
    if (!node || node->in_use) return NILAS_OK;
    node->isolated = true;
    /* It may be a vertex whose properties are all null. */
    nl_slot_want_search(slot);
    nl_slot_need_plan(slot);
    return NILAS_OK;
}

static nilas_status on_isolated_stubs(void *ticket, nl_reply result, nilas_error *err)
{
    nl_buf key = {0};
    nilas_status status = NILAS_OK;
    for (size_t i = 0; status == NILAS_OK && i < result_len(result); i++) {
        key.len = 0;
        if (read_key(result, 1, i, key_of(ticket), &key))
            status = mark_isolated(ticket, nl_buf_view(&key), result, i, err);
    }
    if (key.failed) status = nl_no_memory(err);
    nl_buf_free(&key);
    return status;
}

/* A row is the id of a node, and how many edges it will lose:
 *
 *     UNWIND $rows AS r WITH r[0] AS i, r MATCH (n) WHERE id(n) = i WITH n, r
 *     WHERE n:`L` AND size(keys(n)) = 1 WITH n, r
 *     WHERE outdegree(n, ["T"]) + indegree(n, ["T"]) <= r[1]
 *     RETURN collect(id(n)), collect(coalesce(n.`k`, ''))
 *
 * A sync that died may have left a stub that no row mentions, so a recovery also `scans` every node:
 *
 *     MATCH (n:`L`) WHERE id(n) >= $low AND id(n) < $high WITH n WHERE size(keys(n)) = 1 WITH n
 *     WHERE outdegree(n, ["T"]) + indegree(n, ["T"]) <= 0
 *     RETURN collect(id(n)), collect(coalesce(n.`k`, ''))
 */
static nilas_status locate_isolated_stubs(subject s, bool scans, nilas_error *err)
{
    probe p = {.subject = s, .on_reply = on_isolated_stubs};
    if (scans) {
        put_page_match(&p);
        nl_buf_put_str(&p.query, "WITH n WHERE ");
    } else {
        nl_buf_put_str(&p.query, NODE_SEEK "WHERE n:");
        nl_cypher_put_name(&p.query, s.label->name);
        nl_buf_put_str(&p.query, " AND ");
    }
    put_property_count(&p);
    nl_buf_printf(&p.query, " = %zu WITH n%s ", key_of(&s)->count, scans ? "" : ", r");
    put_isolated_filter(&p, scans ? "0" : "r[1]");
    nl_buf_put_str(&p.query, "RETURN collect(id(n))");
    put_key_columns(&p, key_of(&s));

    nilas_status status = scans ? probe_pages(&p, err) : NILAS_OK;
    for (size_t i = 0; !scans && status == NILAS_OK && i < s.group->lost_edge_ids.len;) {
        int64_t id = s.group->lost_edge_ids.items[i];
        int64_t row[] = {id, count_lost(s.group, id)};
        status = probe_add(&p, (nl_view){0}, row, 2, err);
        i += (size_t)row[1];
    }
    return probe_end(&p, status, err);
}

static int compare_ids(const void *a, const void *b)
{
    int64_t ids[] = {*(const int64_t *)a, *(const int64_t *)b};
    return (ids[0] > ids[1]) - (ids[0] < ids[1]);
}

nilas_status nl_locate_isolated(nl_job *job, nl_group *group, nilas_error *err)
{
    int64_t *ids = group->lost_edge_ids.items;
    if (ids) qsort(ids, group->lost_edge_ids.len, sizeof *ids, compare_ids);
    NL_TRY(locate_isolated_ex_vertices((subject){job, group, NULL, NULL}, err));
    for (size_t i = 0; i < group->labels.len; i++) {
        subject s = {job, group, group->labels.items[i], NULL};
        if (s.label->count) NL_TRY(locate_isolated_stubs(s, false, err));
        if (s.label->count && job->recovering) NL_TRY(locate_isolated_stubs(s, true, err));
    }
    return nl_falkor_drain(job->session->client, err);
}

/* A stray node that is in use under another label is marked `in_use`: it loses only this label. */
static nilas_status on_ids(void *ticket, nl_reply result, nilas_error *err)
{
    const subject *s = ticket;
    nl_buf *seen = &s->job->located_ids[s->label->is_edge];
    for (size_t i = 0; i < result_len(result); i++) {
        nl_element stray = {.id = number_at(result, 0, i),
                            .from = number_at(result, 1, i),
                            .to = number_at(result, 2, i),
                            .label = s->label->index};
        if (has_bit(s->claimed, stray.id)) continue;
        if (has_bit(seen, stray.id)) stray.in_use = true;
        NL_TRY(set_bit(seen, stray.id, err));
        NL_TRY_ALLOC(NL_VEC_PUSH(&s->job->strays, stray));
        if (s->label->is_edge) NL_TRY(nl_edge_note_lost(s->job, NULL, &stray, err));
    }
    return NILAS_OK;
}

/* Lists every id of a label or a type:
 *
 *     MATCH (n:`L`) WHERE id(n) >= $low AND id(n) < $high RETURN collect(id(n))
 *
 *     MATCH (a) WHERE id(a) >= $low AND id(a) < $high WITH a MATCH (a)-[e:`T`]->(b)
 *     RETURN collect(id(e)), collect(id(a)), collect(id(b))
 */
static nilas_status locate_strays(nl_job *job, nl_label *label, nilas_error *err)
{
    nl_buf claimed = {0};
    probe p = {.subject = {job, NULL, label, &claimed}, .on_reply = on_ids};
    nilas_status status = NILAS_OK;
    for (size_t i = 1; i < job->elements.len; i++) {
        const nl_element *element = &job->elements.items[i];
        if (element->stored_label == label->index && element->id != NL_NO_ID)
            NL_CHECK(set_bit(&claimed, element->id, err));
    }
    put_page_match(&p);
    nl_buf_put_str(&p.query, label->is_edge ? EDGE_COLUMNS : "RETURN collect(id(n))");
    NL_CHECK(probe_pages(&p, err));
    NL_CHECK(nl_falkor_drain(job->session->client, err));
cleanup:
    nl_buf_free(&claimed);
    return probe_end(&p, status, err);
}

nilas_status nl_locate_strays(nl_job *job, nilas_error *err)
{
    for (size_t i = 0; i < job->labels.len; i++) {
        nl_label *label = job->labels.items[i];
        bool in_play = job->reload_reason || (label->swept && (label->is_edge || !label->feeds.len));
        if (in_play && label->owned && label->located != label->count) NL_TRY(locate_strays(job, label, err));
    }
    return NILAS_OK;
}
