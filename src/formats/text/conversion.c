#include "formats/text/conversion.h"

#include "base/str.h"
#include "formats/text/numeral.h"
#include "formats/text/words.h"

static bool is_number(nl_kind kind)
{
    return kind >= NL_INT && kind <= NL_DECIMAL;
}

static bool read_bool(nl_view text, nl_value *out)
{
    static const char *const truths[] = {"true", "t", "yes", "y", "1"};
    static const char *const falsehoods[] = {"false", "f", "no", "n", "0"};
    out->integer = nl_is_one_of(text, truths, NL_COUNT(truths));
    return out->integer || nl_is_one_of(text, falsehoods, NL_COUNT(falsehoods));
}

static bool read_plain_number(const nl_field *field, nl_view text, nl_value *out)
{
    float single = 0;
    nl_i128 whole = 0;
    if (field->kind == NL_DECIMAL)
        return nl_parse_decimal(text, field->precision, field->scale, &out->decimal);
    if (field->kind == NL_DOUBLE) return nl_parse_double(text, &out->real);
    if (field->kind == NL_FLOAT) {
        bool read = nl_parse_float(text, &single);
        out->real = single;
        return read;
    }
    if (!nl_parse_decimal(text, 19, 0, &whole)) return false;
    out->integer = (int64_t)whole;
    return whole == (field->kind == NL_INT ? (int32_t)whole : (int64_t)whole);
}

/* A spreadsheet saves an id of twelve digits or more as 1.23457E+11, and the other digits are lost. */
static bool is_mangled_id(nl_view text)
{
    nl_numeral numeral;
    nl_i128 whole;
    if (!memchr(text.data, 'E', text.len) || !memchr(text.data, '+', text.len)) return false;
    if (!nl_numeral_read(text, '.', &numeral) && !nl_numeral_read(text, ',', &numeral)) return false;
    return numeral.significant_digits <= 6 && nl_parse_decimal(nl_numeral_view(&numeral), 38, 0, &whole) &&
           whole >= nl_pow10(11);
}

static bool read_number(const nl_conversion *plan, nl_view text, nl_token token, nl_value *out)
{
    uint8_t mark = token == NL_TOKEN_WORD ? '.' : plan->mark;
    bool has_mark = memchr(text.data, '.', text.len) || memchr(text.data, ',', text.len);
    nl_numeral numeral;
    if (has_mark && !mark) return false;
    if (plan->field->kind == NL_LONG && token == NL_TOKEN_FIELD && is_mangled_id(text)) return false;
    if (plan->origin == NL_TYPE_ORIGIN_GROWN && plan->field->kind == NL_DOUBLE &&
        nl_numeral_read(text, mark ? mark : '.', &numeral) && !nl_numeral_fits_double(&numeral))
        return false;
    if ((mark == '.' || !has_mark) && read_plain_number(plan->field, text, out)) return true;
    return nl_numeral_read(text, mark ? mark : '.', &numeral) &&
           (plan->drops_currency || !numeral.has_currency) &&
           read_plain_number(plan->field, nl_numeral_view(&numeral), out);
}

typedef enum verdict { FITS, MISFITS, SKIPPED_BY_CLOCKS } verdict;

static verdict read_moment(const nl_conversion *plan, nl_view text, nl_value *out)
{
    const nl_text_settings *settings = plan->settings;
    nl_date date;
    if (!nl_date_read(text, &settings->dates, plan->order, &date) &&
        !nl_date_read_digits(text, &settings->dates, &date))
        return MISFITS;
    if (date.by_order && !plan->order) return MISFITS;
    nl_moment *moment = &date.moment;
    if (settings->zone && nl_kind_has_zone(plan->field->kind) && !moment->has_offset) {
        if (!nl_zone_place(settings->zone, moment) && moment->has_time) return SKIPPED_BY_CLOCKS;
    }
    return nl_moment_value(moment, plan->field->kind, &out->integer) ? FITS : MISFITS;
}

/* Whether the guess would be the same with this value among its rows. */
static bool keeps_guess(const nl_conversion *plan, nl_view text, nl_token token)
{
    nl_evidence all = nl_evidence_of(text, token, plan->settings);
    nl_evidence evidence = nl_evidence_with_mark(&all, token == NL_TOKEN_WORD ? '.' : plan->mark);
    unsigned left = ~(unsigned)evidence.ruled_out;
    switch (plan->field->kind) {
    case NL_BOOL: return left & NL_AS_BOOL;
    case NL_LONG: return left & NL_AS_LONG;
    case NL_DOUBLE: return left & NL_AS_DOUBLE;
    case NL_DECIMAL: return left & NL_AS_DECIMAL;
    case NL_DATE: return left & NL_AS_DATE;
    case NL_TIME: return left & NL_AS_TIME;
    case NL_TIMESTAMP: return left & NL_AS_TIMESTAMP && !(evidence.seen & NL_SAW_OFFSET);
    default: return left & NL_AS_TIMESTAMP;
    }
}

static void advise(const nl_conversion *plan, nl_view text, nilas_error *err)
{
    nl_kind kind = plan->field->kind;
    nl_numeral numeral;
    bool numeric = nl_numeral_read(text, '.', &numeral) || nl_numeral_read(text, ',', &numeral);
    bool has_digit = false;
    for (size_t i = 0; i < text.len; i++) has_digit |= nl_is_digit(text.data[i]);
    if (kind == NL_LONG && is_mangled_id(text))
        nl_error_append(err, "; a spreadsheet has rounded it, so save the column with all its digits");
    else if (kind == NL_INT && numeric && nl_numeral_is_integer(&numeral))
        nl_error_append(err,
                        "; it is too large, and " NL_SWITCH("evolve") " widens a table's column to long");
    else if (is_number(kind) && numeric && memchr(text.data, plan->mark == ',' ? '.' : ',', text.len))
        nl_error_append(err, "; name the decimal mark with " NL_OPTION("decimal"));
    else if ((kind == NL_INT || kind == NL_LONG) && numeric && numeral.fraction_digits &&
             plan->origin == NL_TYPE_ORIGIN_GIVEN)
        nl_error_append(
            err, "; it would lose digits, and " NL_SWITCH(
                     "evolve") " lets a table's column take fractions, or " NL_OPTION("types") " a new one");
    else if (is_number(kind) && numeric)
        nl_error_append(err, "; it would lose digits");
    else if (nl_kind_is_moment(kind) && numeric)
        nl_error_append(err, "; add " NL_OPTION_IS("date-format",
                                                   "serial") " for a spreadsheet's day numbers, or epoch or "
                                                             "epoch-ms for Unix times");
    else if (nl_kind_is_moment(kind) && has_digit)
        nl_error_append(err, "; describe its spelling with " NL_OPTION("date-format"));
    else if (kind >= NL_FIXED && kind <= NL_GEOGRAPHY)
        nl_error_append(err, "; bytes are written in base64");
    else if (text.len <= 20 && !nl_kind_is_nested(kind))
        nl_error_append(err,
                        "; correct it or, if it stands for no value, add " NL_OPTION_IS("null", "'%.*s'"),
                        NL_VIEW_ARGS(text));
}

nilas_status nl_conversion_refuse(const nl_conversion *plan, nl_view text, nl_fault *fault, nilas_error *err)
{
    char value[NL_VALUE_TEXT_SIZE];
    char type[NL_TYPE_TEXT_SIZE];
    fault->may_widen = plan->origin >= NL_TYPE_ORIGIN_GUESSED;
    nl_error_set(err, NILAS_INVALID, "column '%s': '%s' is not a valid %s", plan->field->name,
                 nl_value_text(NULL, &(nl_value){.kind = NL_STRING, .bytes = text}, value),
                 nl_type_text(plan->field, type));
    advise(plan, text, err);
    return NILAS_INVALID;
}

/* Whether reading the rest of the file could find a spelling or a wider type that takes this value. */
static bool survey_may_help(const nl_conversion *plan, nl_view text)
{
    nl_evidence evidence = nl_evidence_of(text, NL_TOKEN_FIELD, plan->settings);
    if (nl_kind_is_moment(plan->field->kind))
        return evidence.orders_ruled_out || evidence.seen & NL_SAW_DOUBTFUL_ORDER;
    return is_number(plan->field->kind) &&
           (evidence.ruled_out != NL_AS_ANYTHING || evidence.seen & NL_SAW_CODE);
}

nilas_status nl_conversion_read(const nl_conversion *plan, nl_view text, nl_token token, nl_arena *arena,
                                nl_value *out, nl_fault *fault, nilas_error *err)
{
    nl_kind kind = plan->field->kind;
    verdict result = MISFITS;
    *out = (nl_value){.kind = kind};
    if (plan->origin >= NL_TYPE_ORIGIN_GUESSED && !keeps_guess(plan, text, token)) {
        result = MISFITS;
    } else if (kind == NL_BOOL) {
        result = read_bool(text, out) ? FITS : MISFITS;
    } else if (is_number(kind)) {
        result = read_number(plan, text, token, out) ? FITS : MISFITS;
    } else if (nl_kind_is_moment(kind)) {
        result = read_moment(plan, text, out);
    } else {
        nilas_status status = nl_value_parse(plan->field, text, arena, out, err);
        if (status != NILAS_INVALID) return status;
    }
    if (result == FITS) return NILAS_OK;
    if (result == SKIPPED_BY_CLOCKS)
        return nl_fail(err, NILAS_INVALID,
                       "column '%s': clocks skipped '%.*s' in that time zone; check " NL_OPTION(
                           "timezone") ", or give it an offset",
                       plan->field->name, NL_VIEW_ARGS(text));
    nl_conversion_refuse(plan, text, fault, err);
    fault->may_widen |= survey_may_help(plan, text);
    return NILAS_INVALID;
}
