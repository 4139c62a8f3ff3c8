/* A full job scans every element for its key. Where that scan can bring the properties too, an element that
 * they show to be right needs no further query. Whatever is in doubt is left to the server to compare or to
 * rewrite. */
#include <math.h>

#include "graph/diff/diff.h"
#include "graph/job/row.h"

#define MAX_PROPERTIES 64

/* Replies give a float to only 15 digits, and printing it is slow. So it comes as two integers: it is scaled
 * by a power of two, which is exact, and split at the point. That tells it exactly if the whole part fits an
 * integer, and is large enough for the fraction's bits to hold the rest. */
#define WHOLE_BITS 62
#define FRACTION_BITS 52
#define LEAST_WHOLE 16
#define MAX_SCALE_BITS 960

static nl_tag tag_of(const nl_prop *prop)
{
    nl_kind kind = prop->field->kind;
    if (prop->form != NL_FORM_PLAIN) return prop->form == NL_FORM_TEXT ? NL_TAG_STRING : NL_TAG_INTEGER;
    if (kind == NL_BOOL) return NL_TAG_BOOL;
    if (kind < NL_INT || kind > NL_DECIMAL) return NL_TAG_STRING;
    return kind == NL_FLOAT || kind == NL_DOUBLE || prop->field->scale ? NL_TAG_DOUBLE : NL_TAG_INTEGER;
}

bool nl_confirm_is_possible(const nl_job *job, const nl_group *group, const nl_label *label)
{
    const nl_feed *feed = nl_group_lead(group);
    if (!job->reload_reason || group->feeds.len > 1 || feed->props.count > MAX_PROPERTIES ||
        !label->feeds.len || feed->entry->extra_count || label->former_extras.len || label->former_key[0])
        return false;
    /* A new unique constraint must see every value. */
    for (size_t i = 0; job->effect == NL_EFFECT_WRITE && i < feed->indexes.len; i++)
        if (feed->indexes.items[i].kind == NL_INDEX_UNIQUE) return false;
    for (size_t i = 0; i < feed->props.count; i++)
        if (feed->props.items[i].depth || nl_prop_is_converted(&feed->props.items[i])) return false;
    return true;
}

/* Never negative, or a tiny number could become 0. */
static int scale_bits(const nl_prop *prop)
{
    return prop->largest > 0 ? NL_MIN(NL_MAX(WHOLE_BITS - 1 - ilogb(prop->largest), 0), MAX_SCALE_BITS) : 0;
}

/* A value of another type comes as one that cannot be taken for it. */
static void put_checked(const nl_prop *prop, char variable, nl_buf *query)
{
    static const char *const types[][2] = {[NL_TAG_BOOL] = {"Boolean", "0"},
                                           [NL_TAG_DOUBLE] = {"Float", "1e300"},
                                           [NL_TAG_STRING] = {"String", "0"},
                                           [NL_TAG_INTEGER] = {"Integer", "''"}};
    const char *const *type = types[tag_of(prop)];
    nl_buf_printf(query, "CASE typeOf(%c.`%s`) WHEN '%s' THEN %c.`%s` ELSE %s END", variable, prop->name,
                  type[0], variable, prop->name, type[1]);
}

/*     WITH n, CASE typeOf(n.`p`) WHEN 'Float' THEN n.`p` ELSE 1e300 END * 1024.0 AS f0 */
void nl_confirm_put_projection(const nl_group *group, bool is_edge, nl_buf *query)
{
    const nl_props *props = &nl_group_lead(group)->props;
    const char *opening = is_edge ? "WITH a, b, e " : "WITH n ";
    for (size_t i = 0; i < props->count; i++) {
        double scale = ldexp(1, scale_bits(&props->items[i]));
        uint8_t packed[9] = {NL_TAG_DOUBLE};
        if (tag_of(&props->items[i]) != NL_TAG_DOUBLE) continue;
        memcpy(packed + 1, &scale, sizeof scale);
        nl_buf_printf(query, "%s, ", opening);
        opening = "";
        put_checked(&props->items[i], is_edge ? 'e' : 'n', query);
        nl_buf_put_str(query, " * ");
        nl_cypher_put_values(query, nl_view_of(packed, sizeof packed));
        nl_buf_printf(query, " AS f%zu ", i);
    }
}

/* For an integer, and a float. The fraction is negated so that any at all shows. 1 is added since some
 * processors turn NaN into the integer 0.
 *
 *     , collect(CASE typeOf(n.`q`) WHEN 'Integer' THEN n.`q` ELSE '' END)
 *     , collect(toInteger(floor(f0))), collect(toInteger(floor((floor(f0) - f0) * 4503599627370496) + 1))
 */
void nl_confirm_put_columns(const nl_group *group, char variable, nl_buf *query)
{
    const nl_props *props = &nl_group_lead(group)->props;
    for (size_t i = 0; i < props->count; i++) {
        nl_buf_put_str(query, ", collect(");
        if (tag_of(&props->items[i]) == NL_TAG_DOUBLE)
            nl_buf_printf(
                query, "toInteger(floor(f%zu))), collect(toInteger(floor((floor(f%zu) - f%zu) * %lld) + 1)",
                i, i, i, 1LL << FRACTION_BITS);
        else
            put_checked(&props->items[i], variable, query);
        nl_buf_put_u8(query, ')');
    }
}

static bool is_integer(nl_reply got, int64_t wanted)
{
    return nl_reply_is_integer(got) && nl_reply_integer(got) == wanted;
}

static bool is_same_double(const nl_prop *prop, nl_reply whole, nl_reply fraction, nl_view value)
{
    double wanted = 0;
    memcpy(&wanted, value.data + 1, sizeof wanted);
    wanted = ldexp(wanted, scale_bits(prop));
    if (wanted != 0 && !(fabs(wanted) >= LEAST_WHOLE && fabs(wanted) < ldexp(1, WHOLE_BITS))) return false;
    return is_integer(whole, (int64_t)floor(wanted)) &&
           is_integer(fraction, (int64_t)ldexp(floor(wanted) - wanted, FRACTION_BITS) + 1);
}

static bool is_same(nl_reply got, nl_view value)
{
    if (value.data[0] == NL_TAG_INTEGER) return is_integer(got, (int64_t)nl_load_u64(value.data + 1));
    nl_view text = value.data[0] == NL_TAG_BOOL ? nl_view_str(value.data[1] ? "true" : "false")
                                                : nl_view_of(value.data + 1, value.len - 2);
    return nl_reply_is_text(got) && nl_view_equal(nl_reply_text(got), text);
}

nilas_status nl_confirm_element(nl_job *job, const nl_group *group, size_t slot, nl_reply result,
                                size_t column, size_t index, nl_element *element, nilas_error *err)
{
    nl_feed *feed = nl_group_lead(group);
    nl_row row;
    NL_TRY(nl_row_fetch(job, feed, &job->reader, (uint64_t)feed->keys.entries[slot].number, &row, err));
    if (!row.label || row.label->index != element->stored_label) return NILAS_OK;
    int64_t others =
        nl_reply_integer(nl_reply_item(nl_reply_cell(result, 0, column++), index)) - (int64_t)feed->key.count;
    for (size_t i = 0; i < feed->props.count; i++) {
        nl_view value = nl_cypher_take(&row.values, 1);
        bool is_double = tag_of(&feed->props.items[i]) == NL_TAG_DOUBLE;
        nl_reply got = nl_reply_item(nl_reply_cell(result, 0, column++), index);
        nl_reply fraction = is_double ? nl_reply_item(nl_reply_cell(result, 0, column++), index) : NULL;
        if (value.data[0] == NL_TAG_NULL) continue;
        if (is_double ? !is_same_double(&feed->props.items[i], got, fraction, value) : !is_same(got, value))
            return NILAS_OK;
        others--;
    }
    element->confirmed = !others;
    return NILAS_OK;
}
