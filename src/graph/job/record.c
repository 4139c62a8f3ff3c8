/* A feed as the ledger records it.
 *
 * Its "shape" is a hash of all that decides which nodes or edges it gives, by field id. So renaming a column,
 * and the mapping with it, changes nothing. Its "frame" leaves out which rows it takes: feeds of one frame
 * differ no more than two versions of a table can. Its properties are listed apart, because a column that is
 * new since the cursor is null in every old row. */
#include "base/hash.h"
#include "base/str.h"
#include "graph/job/revision.h"
#include "io/path.h"

/* Types that print alike share a name, so that widening a column needs no reload. */
static void put_type(nl_buf *buf, const nl_field *field, bool as_text)
{
    if (field->kind == NL_LIST) {
        nl_buf_put_str(buf, "list of ");
        put_type(buf, field->children[0], as_text);
    } else if (field->kind == NL_INT || field->kind == NL_LONG) {
        nl_buf_put_str(buf, "integer");
    } else if (!as_text && (field->kind == NL_FLOAT || field->kind == NL_DOUBLE)) {
        nl_buf_put_str(buf, "real");
    } else if (field->kind == NL_DECIMAL) {
        nl_buf_printf(buf, "decimal %d", field->scale);
    } else {
        nl_buf_put_type(buf, field);
    }
}

static void put_prop(nl_buf *buf, const nl_prop *prop, bool named)
{
    nl_buf_printf(buf, "%d:%d:", prop->field->id, (int)prop->form);
    put_type(buf, prop->field, prop->form == NL_FORM_TEXT);
    if (prop->longitude) nl_buf_printf(buf, ",%d", prop->longitude->field->id);
    if (named) nl_buf_printf(buf, ":%s", prop->name);
}

static void put_columns(nl_buf *buf, const nl_props *props)
{
    for (size_t i = 0; i < props->count; i++) nl_buf_printf(buf, "%d,", props->items[i].field->id);
    nl_buf_put_u8(buf, 0);
}

static bool put_filter(nl_buf *buf, const nl_feed *feed)
{
    nl_field *columns = nl_field_new("", NL_STRUCT);
    bool done = columns && nl_expr_add_columns(feed->where, columns, NULL) == NILAS_OK;
    for (size_t i = 0; done && i < columns->child_count; i++)
        nl_buf_printf(buf, "%d,", columns->children[i]->id);
    nl_buf_put_str(buf, feed->entry->where->text);
    nl_field_free(columns);
    return done;
}

static json_t *hash_take(nl_buf *text)
{
    uint8_t hash[NL_SHA256_SIZE];
    char digits[NL_ID_TEXT_SIZE];
    bool failed = text->failed;
    nl_sha256(text->data, text->len, hash);
    nl_hex_encode(hash, 16, digits);
    nl_buf_free(text);
    return failed ? NULL : json_string(digits);
}

static void put_end(nl_buf *text, const nl_end *end)
{
    nl_buf_printf(text, "`%s`", end->label ? end->label->name : "");
    for (size_t i = 0; i < end->feeds.len; i++) nl_buf_printf(text, "%zu;", end->feeds.items[i]->index);
}

static json_t *frame_of(const nl_feed *feed)
{
    const nl_mapping_entry *entry = feed->entry;
    nl_buf text = {0};
    nl_buf_printf(&text, "%d %d `%s`", entry->is_edge, entry->strict + entry->skips_missing,
                  entry->label ? entry->label : "");
    for (size_t i = 0; i < feed->key.count; i++)
        nl_buf_printf(&text, "%d`%s`", (int)feed->key.items[i].form, feed->key.items[i].name);
    for (size_t side = 0; entry->is_edge && side < 2; side++) put_end(&text, &feed->ends[side]);
    return hash_take(&text);
}

static json_t *shape_of(const nl_feed *feed)
{
    const nl_mapping_entry *entry = feed->entry;
    nl_buf text = {0};
    nl_buf_printf(&text, "%s %d %d %d %d `%s`", feed->metadata->uuid, entry->is_edge,
                  entry->strict + entry->skips_missing, entry->skip_bad_rows,
                  entry->label ? 0 : feed->label_column.field->id, entry->label ? entry->label : "");
    for (size_t i = 0; i < feed->key.count; i++) {
        put_prop(&text, &feed->key.items[i], true);
        nl_buf_put_u8(&text, 0);
    }
    put_columns(&text, &feed->order);
    for (const nl_end *end = feed->ends; entry->is_edge && end < feed->ends + 2; end++) {
        put_end(&text, end);
        put_columns(&text, &end->key);
    }
    if (feed->where && !put_filter(&text, feed)) text.failed = true;
    /* These must see every value. */
    for (size_t i = 0; i < feed->indexes.len; i++) {
        const nl_graph_index *index = &feed->indexes.items[i];
        if (index->kind >= NL_INDEX_VECTOR)
            nl_buf_printf(&text, "%c%s %lld %s", 0, index->properties, (long long)index->dimension,
                          index->similarity ? index->similarity : "");
    }
    return hash_take(&text);
}

/* Releases `json` and gives NULL if anything failed. */
static json_t *unless(bool failed, json_t *json)
{
    if (failed) json_decref(json);
    return failed ? NULL : json;
}

static json_t *prop_json(const nl_prop *prop)
{
    nl_buf text = {0};
    put_prop(&text, prop, false);
    json_t *json = nl_json_text(nl_buf_cstr(&text));
    json = unless(text.failed, json);
    nl_buf_free(&text);
    return json;
}

const char *nl_snapshot_files_name(const nl_snapshot *snapshot)
{
    return snapshot && snapshot->manifest_list ? nl_path_name(snapshot->manifest_list) : "";
}

static json_t *version_json(const nl_feed *feed)
{
    return json_pack("{sI,so,so}", "snapshot_id",
                     (json_int_t)(feed->snapshot ? feed->snapshot->id : NL_NO_SNAPSHOT), "metadata",
                     nl_json_text(feed->metadata->file), "files",
                     nl_json_text(nl_snapshot_files_name(feed->snapshot)));
}

json_t *nl_index_record(const nl_graph_index *index)
{
    return json_pack("{ss,ss,sI,ss*}", "kind", nl_index_kind_name(index->kind), "properties",
                     index->properties, "dimension", (json_int_t)index->dimension, "similarity",
                     index->similarity);
}

/* Adds to the list of that name, which is left out while it is empty. */
static bool append_take(json_t *record, const char *list, json_t *item)
{
    if (!json_object_get(record, list)) (void)json_object_set_new(record, list, json_array());
    return !json_array_append_new(json_object_get(record, list), item);
}

/* A feed is "plain" if neither its label nor those at its ends can vary. */
static json_t *with_details(const nl_feed *feed, json_t *record)
{
    const nl_mapping_entry *entry = feed->entry;
    bool plain = entry->is_edge
                     ? !nl_end_is_polymorphic(&feed->ends[0]) && !nl_end_is_polymorphic(&feed->ends[1])
                     : feed->label != NULL;
    bool done = !json_object_update_new(record, json_pack("{so,sb,sb,sb}", "frame", frame_of(feed), "edge",
                                                          entry->is_edge, "plain", plain, "keeps_others",
                                                          entry->keeps_others));
    for (const nl_prop *part = feed->key.items; part < feed->key.items + feed->key.count; part++)
        done &= append_take(record, "key", json_string(part->name)) &&
                append_take(record, "key_columns",
                            json_pack("{si,si}", "id", part->field->id, "form", (int)part->form));
    for (size_t i = 0; i < entry->extra_count; i++)
        done &= append_take(record, "extra_labels", json_string(entry->extra_labels[i]));
    for (size_t i = 0; i < feed->indexes.len; i++)
        done &= append_take(record, "indexes", nl_index_record(&feed->indexes.items[i]));
    return unless(!done, record);
}

json_t *nl_feed_record(const nl_feed *feed)
{
    json_t *props = json_object();
    json_t *labels = json_array();
    bool failed = false;
    for (size_t i = 0; i < feed->props.count; i++)
        failed |=
            json_object_set_new(props, feed->props.items[i].name, prop_json(&feed->props.items[i])) != 0;
    for (size_t i = 0; i < feed->labels.len; i++)
        failed |= json_array_append_new(labels, json_string(feed->labels.items[i]->name)) != 0;
    return with_details(
        feed, unless(failed, json_pack("{so,ss,so,so,si,so,so,s[]}", "table", nl_json_text(feed->table),
                                       "uuid", feed->metadata->uuid, "shape", shape_of(feed), "properties",
                                       props, "last_column_id", feed->metadata->last_column_id, "labels",
                                       labels, "cursor", version_json(feed), "pending")));
}
