/* A record is: origin, position, the order_by key, the label's index + 1 (0 for a bad row), for an edge the
 * key of each end, and the properties. Numbers are varints; the order_by key follows its length. */
#include "graph/job/row.h"

#include <math.h>
#include <stdio.h>

#include "arrow/text.h"
#include "base/clock.h"
#include "base/str.h"

#define MAX_RECORD_BYTES ((size_t)64 << 20)
/* 0001-01-01 and 9999-12-31. */
#define FIRST_DAY (-719162)
#define LAST_DAY 2932896
#define DAY_SECONDS 86400

static bool fault(nl_encoder *encoder, const nl_prop *prop, const char *role, const char *cause)
{
    (void)snprintf(encoder->fault, sizeof encoder->fault, "the %s in column '%.100s' %s", role,
                   prop->field->name, cause);
    return false;
}

/* The column that holds the row's value, or NULL if that is null. */
static inline const nl_column *column_of(const nl_encoder *encoder, const nl_prop *prop)
{
    const nl_column *column = encoder->batch->children[prop->column];
    for (size_t i = 0; !nl_column_is_null(column, encoder->row);
         column = column->children[prop->members[i++]])
        if (i == prop->member_count) return column;
    return NULL;
}

static nl_view cell_text(nl_encoder *encoder, const nl_field *field, const nl_column *column, size_t row)
{
    if (field->kind == NL_STRING) return nl_column_bytes(column, row);
    encoder->text.len = 0;
    nl_buf_put_cell(&encoder->text, field, column, row);
    return nl_buf_view(&encoder->text);
}

/* Text must be the number's own spelling, or two keys would become one. */
static bool as_integer(nl_encoder *encoder, const nl_field *field, const nl_column *column, size_t row,
                       int64_t *out)
{
    nl_value value = nl_column_value(column, row);
    if (field->kind == NL_INT || field->kind == NL_LONG) {
        *out = value.integer;
        return true;
    }
    if (field->kind == NL_FLOAT || field->kind == NL_DOUBLE) {
        if (value.real != floor(value.real) || fabs(value.real) >= 0x1p63) return false;
        *out = (int64_t)value.real;
        return true;
    }
    char digits[NL_NUMBER_TEXT_SIZE];
    nl_view text = cell_text(encoder, field, column, row);
    return nl_parse_i64(text, out) &&
           nl_view_equal(text, nl_view_of(digits, (size_t)(nl_print_i64(digits, *out) - digits)));
}

static bool pack_key(nl_encoder *encoder, const nl_props *key, nl_buf *out)
{
    for (const nl_prop *part = key->items; part < key->items + key->count; part++) {
        const nl_column *column = column_of(encoder, part);
        int64_t integer = 0;
        if (!column) return fault(encoder, part, "key", "is null");
        if (part->form == NL_FORM_TEXT) {
            nl_view text = cell_text(encoder, part->field, column, encoder->row);
            const char *cause = nl_cypher_key_fault(text);
            if (cause) {
                char whole[200];
                (void)snprintf(whole, sizeof whole, "%s, so FalkorDB cannot index it (\"%.*s\")", cause,
                               (int)nl_utf8_valid_len(nl_view_of(text.data, NL_MIN(text.len, 60))),
                               text.len ? (const char *)text.data : "");
                return fault(encoder, part, "key", whole);
            }
            nl_cypher_pack_string(out, text);
        } else if (as_integer(encoder, part->field, column, encoder->row, &integer)) {
            nl_cypher_pack_integer(out, integer);
        } else {
            return fault(
                encoder, part, "key",
                "is not a 64-bit integer, as this key must be (to store it as text, give its vertices "
                "types: {KEY: string})");
        }
    }
    return true;
}

static const char *pack_text(nl_encoder *encoder, const nl_field *field, const nl_column *column, size_t row)
{
    nl_view text = cell_text(encoder, field, column, row);
    if (text.len && memchr(text.data, 0, text.len))
        return "holds a NUL character, which FalkorDB cannot store";
    nl_cypher_pack_string(&encoder->record, text);
    return NULL;
}

/* A decimal becomes a number only if that number prints back as the same decimal. */
static const char *pack_decimal(nl_encoder *encoder, const nl_field *field, const nl_column *column,
                                size_t row)
{
    static const char too_fine[] =
        "has more digits than FalkorDB's numbers (keep them with types: {NAME: string})";
    int64_t integer = 0;
    double real = 0;
    if (!field->scale) {
        if (!as_integer(encoder, field, column, row, &integer)) return too_fine;
        nl_cypher_pack_integer(&encoder->record, integer);
        return NULL;
    }
    char text[NL_NUMBER_TEXT_SIZE];
    nl_i128 back = 0;
    if (!nl_parse_double(cell_text(encoder, field, column, row), &real) ||
        !nl_parse_decimal(nl_view_of(text, (size_t)(nl_print_double(text, real) - text)), 38, field->scale,
                          &back) ||
        back != nl_column_value(column, row).decimal)
        return too_fine;
    nl_cypher_pack_word(&encoder->record, NL_TAG_DOUBLE, &real);
    return NULL;
}

/* Returns why the value, which is not null, cannot be stored; or NULL. */
static const char *pack_value(nl_encoder *encoder, const nl_field *field, const nl_column *column, size_t row)
{
    nl_buf *out = &encoder->record;
    switch (field->kind) {
    case NL_BOOL:
        nl_buf_put(out, (uint8_t[]){NL_TAG_BOOL, nl_bit_get(column->data.data, row)}, 2);
        return NULL;
    case NL_INT: nl_cypher_pack_integer(out, NL_VALUES(column, int32_t)[row]); return NULL;
    case NL_LONG: nl_cypher_pack_integer(out, NL_VALUES(column, int64_t)[row]); return NULL;
    case NL_FLOAT:
        nl_cypher_pack_word(out, NL_TAG_DOUBLE, &(double){NL_VALUES(column, float)[row]});
        return NULL;
    case NL_DOUBLE: nl_cypher_pack_word(out, NL_TAG_DOUBLE, NL_VALUES(column, double) + row); return NULL;
    case NL_DECIMAL: return pack_decimal(encoder, field, column, row);
    case NL_LIST: break;
    default: return pack_text(encoder, field, column, row);
    }
    const int32_t *offsets = nl_column_offsets(column) + row;
    nl_cypher_pack_word(out, NL_TAG_LIST, &(int64_t){offsets[1] - offsets[0]});
    for (size_t i = (size_t)offsets[0]; i < (size_t)offsets[1]; i++) {
        if (nl_column_is_null(column->children[0], i))
            return "is a list that holds a null, which FalkorDB cannot store";
        const char *cause = pack_value(encoder, field->children[0], column->children[0], i);
        if (cause) return cause;
    }
    return NULL;
}

static double degrees(nl_encoder *encoder, const nl_field *field, const nl_column *column)
{
    nl_value value = nl_column_value(column, encoder->row);
    double real = NAN;
    if (field->kind != NL_DECIMAL) return field->kind <= NL_LONG ? (double)value.integer : value.real;
    (void)nl_parse_double(cell_text(encoder, field, column, encoder->row), &real);
    return real;
}

static const char *pack_point(nl_encoder *encoder, const nl_prop *prop, const nl_column *latitudes)
{
    const nl_column *longitudes = column_of(encoder, prop->longitude);
    if (!longitudes) {
        nl_buf_put_u8(&encoder->record, NL_TAG_NULL);
        return NULL;
    }
    double place[] = {degrees(encoder, prop->field, latitudes),
                      degrees(encoder, prop->longitude->field, longitudes)};
    if (!(fabs(place[0]) <= 90)) return "is a latitude outside -90 to 90";
    if (!(fabs(place[1]) <= 180)) return "has a longitude outside -180 to 180";
    nl_cypher_pack_word(&encoder->record, NL_TAG_LIST, &(int64_t){2});
    for (size_t i = 0; i < 2; i++) nl_cypher_pack_word(&encoder->record, NL_TAG_DOUBLE, &place[i]);
    return NULL;
}

/* A date or a timestamp, rounded down to the form's unit. */
static const char *pack_moment(nl_encoder *encoder, const nl_prop *prop, const nl_column *column)
{
    static const char too_far[] =
        "is a date outside the years 1 to 9999 (keep it with types: {NAME: string})";
    int64_t value = nl_column_value(column, encoder->row).integer;
    int64_t has = column->kind >= NL_TIMESTAMP_NS ? 1000000000 : 1000000;
    int64_t wants = prop->form == NL_FORM_EPOCH_US ? 1000000 : 1;
    if (prop->form == NL_FORM_EPOCH_MS) wants = 1000;
    if (column->kind == NL_DATE && (value < FIRST_DAY || value > LAST_DAY)) return too_far;
    if (prop->form == NL_FORM_DATE) return pack_text(encoder, prop->field, column, encoder->row);
    value = column->kind == NL_DATE ? value * DAY_SECONDS * wants : nl_floor_div(value, has / wants);
    if (prop->form != NL_FORM_DATETIME) {
        nl_cypher_pack_integer(&encoder->record, value);
        return NULL;
    }
    char text[NL_NUMBER_TEXT_SIZE];
    int64_t day = nl_floor_div(value, DAY_SECONDS);
    if (day < FIRST_DAY || day > LAST_DAY) return too_far;
    const char *end = nl_print_moment(text, NL_TIMESTAMP, value * 1000000);
    nl_cypher_pack_string(&encoder->record, nl_view_of(text, (size_t)(end - text)));
    return NULL;
}

static const char *pack_vector(nl_encoder *encoder, nl_prop *prop, const nl_column *column)
{
    const int32_t *offsets = nl_column_offsets(column) + encoder->row;
    int64_t dimension = offsets[1] - offsets[0];
    if (prop->dimension && dimension != prop->dimension)
        return "is a vector of another dimension than its index";
    if (!prop->dimension_seen) prop->dimension_seen = dimension;
    return pack_value(encoder, prop->field, column, encoder->row);
}

static const char *pack_prop(nl_encoder *encoder, nl_prop *prop, const nl_column *column)
{
    switch (prop->form) {
    case NL_FORM_PLAIN: return pack_value(encoder, prop->field, column, encoder->row);
    case NL_FORM_TEXT: return pack_text(encoder, prop->field, column, encoder->row);
    case NL_FORM_VECTOR: return pack_vector(encoder, prop, column);
    case NL_FORM_POINT: return pack_point(encoder, prop, column);
    default: return pack_moment(encoder, prop, column);
    }
}

static void note_magnitude(nl_prop *prop, const uint8_t *value)
{
    double real = 0;
    if (*value == NL_TAG_DOUBLE) memcpy(&real, value + 1, sizeof real);
    if (fabs(real) > prop->largest && isfinite(real)) prop->largest = fabs(real);
}

static bool pack_props(nl_encoder *encoder)
{
    const nl_props *props = &encoder->feed->props;
    for (nl_prop *prop = props->items; prop < props->items + props->count; prop++) {
        const nl_column *column = column_of(encoder, prop);
        size_t start = encoder->record.len;
        const char *cause = column ? pack_prop(encoder, prop, column) : NULL;
        if (!column) nl_buf_put_u8(&encoder->record, NL_TAG_NULL);
        if (encoder->record.len > start) note_magnitude(prop, encoder->record.data + start);
        if (!cause && encoder->record.len > MAX_RECORD_BYTES) cause = "makes the row larger than 64 MiB";
        if (cause) return fault(encoder, prop, "value", cause);
    }
    return true;
}

static nilas_status find_label(nl_encoder *encoder, nilas_error *err)
{
    const nl_feed *feed = encoder->feed;
    encoder->label = feed->label;
    if (feed->label) return NILAS_OK;
    const nl_column *column = column_of(encoder, &feed->label_column);
    const char *cause = "is null";
    if (column) {
        nl_view name = cell_text(encoder, feed->label_column.field, column, encoder->row);
        if (encoder->last_label && nl_view_equal(name, nl_view_str(encoder->last_label->name))) {
            encoder->label = encoder->last_label;
            return NILAS_OK;
        }
        cause = nl_cypher_name_fault(name);
        if (!cause) NL_TRY(nl_label_intern(encoder->job, feed->entry->is_edge, name, &encoder->label, err));
        encoder->last_label = encoder->label;
    }
    if (cause) fault(encoder, &feed->label_column, feed->entry->is_edge ? "edge type" : "label", cause);
    return NILAS_OK;
}

bool nl_encode_end(nl_encoder *encoder, size_t side)
{
    encoder->key.len = 0;
    return pack_key(encoder, &encoder->feed->ends[side].key, &encoder->key);
}

nilas_status nl_encode_key(nl_encoder *encoder, nilas_error *err)
{
    const nl_feed *feed = encoder->feed;
    *encoder->fault = 0;
    encoder->key.len = 0;
    if (feed->key.count) {
        pack_key(encoder, &feed->key, &encoder->key);
    } else if (pack_key(encoder, &feed->ends[0].key, &encoder->key) &&
               pack_key(encoder, &feed->ends[1].key, &encoder->key)) {
        NL_TRY(find_label(encoder, err));
        if (encoder->label) nl_buf_put(&encoder->key, &encoder->label->index, sizeof encoder->label->index);
    }
    NL_TRY_ALLOC(!encoder->key.failed && !encoder->text.failed);
    return NILAS_OK;
}

const nl_label *nl_edge_key_split(const nl_job *job, const nl_feed *feed, nl_view key, nl_view ends[2])
{
    uint16_t type = 0;
    for (size_t side = 0; side < 2; side++) ends[side] = nl_cypher_take(&key, feed->ends[side].key.count);
    memcpy(&type, key.data, sizeof type);
    return job->labels.items[type];
}

static void pack_content(nl_encoder *encoder)
{
    const nl_feed *feed = encoder->feed;
    nl_buf_put_varint(&encoder->record, (uint64_t)encoder->label->index + 1);
    for (size_t side = 0; feed->entry->is_edge && side < 2; side++)
        if (!pack_key(encoder, &feed->ends[side].key, &encoder->record)) return;
    pack_props(encoder);
}

nilas_status nl_encode_record(nl_encoder *encoder, size_t origin, int64_t position, nilas_error *err)
{
    const nl_props *order = &encoder->feed->order;
    nl_buf *record = &encoder->record;
    record->len = encoder->text.len = 0;
    nl_buf_put_varint(record, origin);
    nl_buf_put_varint(record, (uint64_t)position);
    for (size_t i = 0; i < order->count; i++)
        nl_buf_put_row_key(&encoder->text, encoder->batch->children[order->items[i].column], encoder->row);
    nl_buf_put_varint(record, encoder->text.len);
    nl_buf_put_view(record, nl_buf_view(&encoder->text));

    size_t content_start = record->len;
    NL_TRY(find_label(encoder, err));
    if (encoder->label) pack_content(encoder);
    if (*encoder->fault) {
        encoder->label = NULL;
        record->len = content_start;
        nl_buf_put_varint(record, 0);
        nl_buf_put_str(record, encoder->fault);
    }
    NL_TRY_ALLOC(!record->failed && !encoder->text.failed);
    return NILAS_OK;
}

void nl_encoder_free(nl_encoder *encoder)
{
    nl_buf_free(&encoder->key);
    nl_buf_free(&encoder->record);
    nl_buf_free(&encoder->text);
}

void nl_row_decode(const nl_job *job, const nl_feed *feed, nl_view record, nl_row *out)
{
    nl_cursor cursor = nl_cursor_of(record);
    out->feed = feed;
    out->origin = (size_t)nl_cursor_varint(&cursor);
    out->position = (int64_t)nl_cursor_varint(&cursor);
    out->order = nl_cursor_bytes(&cursor, nl_cursor_varint(&cursor));
    out->content = nl_view_of(cursor.at, nl_cursor_left(&cursor));
    uint64_t label = nl_cursor_varint(&cursor);
    out->label = label ? job->labels.items[label - 1] : NULL;
    out->values = nl_view_of(cursor.at, nl_cursor_left(&cursor));
    for (size_t side = 0; label && feed->entry->is_edge && side < 2; side++)
        out->ends[side] = nl_cypher_take(&out->values, feed->ends[side].key.count);
}

nilas_status nl_row_fetch(nl_job *job, const nl_feed *feed, nl_spool_reader *reader, uint64_t place,
                          nl_row *out, nilas_error *err)
{
    nl_view record = {0};
    *out = (nl_row){0};
    if (!place) return NILAS_OK;
    NL_TRY(nl_spool_get(&job->spool, reader, place, &record, err));
    nl_row_decode(job, feed, record, out);
    return NILAS_OK;
}

bool nl_row_beats(const nl_job *job, const nl_row *a, const nl_row *b)
{
    const nl_row_origin *files[] = {&job->origins.items[a->origin], &job->origins.items[b->origin]};
    int order = nl_view_compare(a->order, b->order);
    if (order) return order > 0;
    if (files[0]->sequence_number != files[1]->sequence_number)
        return files[0]->sequence_number > files[1]->sequence_number;
    order = nl_view_compare(files[0]->identity, files[1]->identity);
    return order ? order > 0 : a->position > b->position;
}

void nl_row_blame(const nl_job *job, const nl_feed *feed, size_t origin, int64_t position, nilas_error *err)
{
    nl_error_prefix(err, "%s, row %lld of %.*s", feed->table, (long long)position + 1,
                    NL_VIEW_ARGS(job->origins.items[origin].identity));
}

nilas_status nl_row_refuse(const nl_job *job, const nl_feed *feed, size_t origin, int64_t position,
                           nl_view fault, nilas_error *err)
{
    nl_error_set(err, NILAS_INVALID, "%.*s; correct or delete the row, or put bad_rows: skip in the mapping",
                 (int)fault.len, (const char *)fault.data);
    nl_row_blame(job, feed, origin, position, err);
    return NILAS_INVALID;
}
