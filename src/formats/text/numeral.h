/* Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5; (12) and 12- and −12. */
#ifndef NL_FORMATS_TEXT_NUMERAL_H
#define NL_FORMATS_TEXT_NUMERAL_H

#include "base/buf.h"

#define NL_NUMERAL_SIZE 128

typedef struct nl_numeral {
    char text[NL_NUMERAL_SIZE]; /* The same number as arrow/text.h reads it. */
    size_t len;
    int whole_digits;
    int fraction_digits;
    int significant_digits; /* From the first that is not zero to the last. */
    bool has_exponent;
    bool grouped;
    bool has_currency;
    bool like_code; /* "007", "+4420", "3.": as a number it would lose what may matter. */
    bool unusual;   /* "(5)", "5-", "555 123", "10.100.100.100": by itself, probably no number. */
} nl_numeral;

/* Reads all of `text`, in which `mark` ('.' or ',') begins the fraction. */
bool nl_numeral_read(nl_view text, uint8_t mark, nl_numeral *out);

static inline nl_view nl_numeral_view(const nl_numeral *numeral)
{
    return nl_view_of(numeral->text, numeral->len);
}

static inline bool nl_numeral_is_integer(const nl_numeral *numeral)
{
    return !numeral->fraction_digits && !numeral->has_exponent;
}

/* Whether a double keeps all that the number says. */
bool nl_numeral_fits_double(const nl_numeral *numeral);

#endif
