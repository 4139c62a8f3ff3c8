/* Dates and times as people write them: ISO 8601, 31/01/2024, 1/31/24 9:05 PM, 31.01.2024, 2024/01/31,
 * 31 Jan 2024, January 31st, 2024, and patterns. */
#ifndef NL_FORMATS_TEXT_DATES_H
#define NL_FORMATS_TEXT_DATES_H

#include "arrow/moment.h"

/* Bits, so that a set of them fits one value. */
enum { NL_DAY_FIRST = 1, NL_MONTH_FIRST = 2, NL_EITHER_ORDER = 3, NL_YEAR_FIRST = 4 };

/* What --date-format says. {0} when it was not given. */
typedef struct nl_date_format {
    uint8_t order;
    bool serial;          /* Spreadsheets' day numbers. */
    int32_t epoch_digits; /* For Unix times: 9 if they count seconds, 6 if milliseconds. */
    char pattern[96];     /* With % directives, or empty. */
} nl_date_format;

nilas_status nl_date_format_parse(const char *text, nl_date_format *out, nilas_error *err);

typedef struct nl_date {
    nl_moment moment;
    bool by_order;   /* The other order would give another day, or none. */
    bool short_year; /* The century was guessed: 69 to 99 are 19xx. */
    bool like_score; /* "3:45", with no date, seconds, AM or PM. */
} nl_date;

/* Reads all of `text`. `order` is used where neither the text nor `format` settles it. */
bool nl_date_read(nl_view text, const nl_date_format *format, uint8_t order, nl_date *out);
/* Forms that only a column known to hold dates takes: 20240131, 20240131T103000Z, day numbers and Unix times.
 */
bool nl_date_read_digits(nl_view text, const nl_date_format *format, nl_date *out);

#endif
