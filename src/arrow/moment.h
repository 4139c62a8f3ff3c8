/* The parts of an ISO 8601 timestamp, for parsers of other spellings. Each moves the cursor past what it
 * read and fills its part of `out`; after false, the cursor is anywhere. */
#ifndef NL_ARROW_MOMENT_H
#define NL_ARROW_MOMENT_H

#include "arrow/text.h"

#define NL_NANOS_PER_SECOND INT64_C(1000000000)
#define NL_SECONDS_PER_DAY INT64_C(86400)

/* False for a day that the calendar lacks. */
bool nl_moment_set_date(nl_moment *out, int64_t year, int64_t month, int64_t day);
/* "9:30", "09:30:00", "09:30:00.25" */
bool nl_moment_read_time(nl_cursor *cursor, nl_moment *out);
/* The digits after a second's decimal mark. */
bool nl_moment_read_fraction(nl_cursor *cursor, int64_t *out_nanos);
/* "Z", "UTC", "GMT", "+01", "+0100", "+01:00" */
bool nl_moment_read_offset(nl_cursor *cursor, nl_moment *out);
/* The inverse of nl_moment_value(). */
nl_moment nl_moment_of(nl_kind kind, int64_t value);

static inline bool nl_kind_is_moment(nl_kind kind)
{
    return kind >= NL_DATE && kind <= NL_TIMESTAMPTZ_NS;
}

static inline bool nl_kind_has_zone(nl_kind kind)
{
    return kind == NL_TIMESTAMPTZ || kind == NL_TIMESTAMPTZ_NS;
}

#endif
