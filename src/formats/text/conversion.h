/* How the values of one column of one file become values of the column's type. Immutable once made.
 *
 * A plan takes a value only if the value leaves the plan as it is: had it been among the rows that the
 * guess came from, the type and the spelling would be the same. Any other is a failure that may widen. */
#ifndef NL_FORMATS_TEXT_CONVERSION_H
#define NL_FORMATS_TEXT_CONVERSION_H

#include "formats/text/guess.h"
#include "formats/text/quick.h"

typedef enum nl_type_origin {
    NL_TYPE_ORIGIN_GIVEN,   /* By the user, the table or a Parquet file: it takes whatever it can hold. */
    NL_TYPE_ORIGIN_GROWING, /* The same, but the table's column may be widened. */
    NL_TYPE_ORIGIN_GROWN,   /* A table's whole numbers gave way to it, so it may round none of the values. */
    NL_TYPE_ORIGIN_GUESSED,
    NL_TYPE_ORIGIN_VACANT /* No value was seen, so the type is string for want of a better one. */
} nl_type_origin;

enum {
    NL_MEMBER_EXCLUDED = -1,
    NL_MEMBER_EMPTY = -2 /* Left out for having neither a name nor a value so far. */
};

/* A column or key as a file names it. */
typedef struct nl_conversion_member {
    nl_view name;
    int child; /* Its index in the field, or one of the above. */
} nl_conversion_member;

typedef struct nl_conversion {
    const nl_field *field;
    const nl_text_settings *settings;
    nl_type_origin origin;
    uint8_t mark;                   /* 0 while no value has shown it. */
    uint8_t order;                  /* The same. */
    bool drops_currency;            /* The guess saw a currency sign, so the user will hear of it. */
    struct nl_conversion *children; /* One for each of the field's. */
    nl_conversion_member *members;  /* For a struct: the file's own in order, then the field's other names. */
    size_t member_count;
    const nl_map *member_index;
} nl_conversion;

/* Reads a value of a flat field other than a string. `text` is not padded; new bytes go to `arena`.
 * NILAS_INVALID names the column and the value, and sets fault->may_widen. */
nilas_status nl_conversion_read(const nl_conversion *plan, nl_view text, nl_token token, nl_arena *arena,
                                nl_value *out, nl_fault *fault, nilas_error *err);
/* The failure for a value that the column cannot take at all, such as an object where numbers go. */
nilas_status nl_conversion_refuse(const nl_conversion *plan, nl_view text, nl_fault *fault, nilas_error *err);

/* The `endings` that nl_quick_timestamp() may take for this plan. */
static inline unsigned nl_conversion_quick_endings(const nl_conversion *plan)
{
    if (*plan->settings->dates.pattern) return 0;
    if (plan->field->kind == NL_TIMESTAMP) return NL_QUICK_PLAIN;
    return NL_QUICK_OFFSET | (plan->settings->zone ? 0 : NL_QUICK_PLAIN);
}

#endif
