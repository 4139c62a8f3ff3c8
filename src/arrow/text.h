/* Values as text, in both directions: exact, whatever the locale, and what is printed parses back to the
 * same value. Any thread may call these.
 *
 *   boolean           true, false (parsed in any case)
 *   float, double     the shortest digits that read back, with ".0" when whole; NaN, Infinity, -Infinity
 *   decimal           all the digits of the scale: 12.50
 *   date, time        2024-05-01, 12:30:00, 12:30:00.250000; years past 0 to 9999 carry a sign
 *   timestamp         2024-05-01T12:30:00, with 6 or 9 digits of fraction unless it is zero
 *   timestamptz       the same in UTC, with +00:00
 *   uuid              f79c3e09-677c-4bbd-a479-3f349cb785e7
 *   other bytes       base64 */
#ifndef NL_ARROW_TEXT_H
#define NL_ARROW_TEXT_H

#include "arrow/column.h"

/* Reads the whole of `text` as a value of a field that does not nest. It never rounds a decimal or a time,
 * and never gives null. A timestamp may have a space for the T, and may end after the minutes or the date.
 * An offset is converted to UTC, also for a timestamp with no zone; with none, UTC is meant.
 * A string borrows `text`; other bytes go to `arena`. NILAS_INVALID quotes the text and names the type. */
nilas_status nl_value_parse(const nl_field *field, nl_view text, nl_arena *arena, nl_value *out,
                            nilas_error *err);
/* Null is "null"; a string is its bytes as they are. `field` gives a decimal's scale, and may otherwise
 * be NULL. */
void nl_buf_put_value(nl_buf *buf, const nl_field *field, const nl_value *value);
/* The same for a message, cut to fit. Returns `out`. */
#define NL_VALUE_TEXT_SIZE 96
const char *nl_value_text(const nl_field *field, const nl_value *value, char out[NL_VALUE_TEXT_SIZE]);

/* As JSON: booleans and numbers are bare; NaN, infinities and all else are strings; binary, and text that
 * is not UTF-8, is base64. */
void nl_buf_put_value_json(nl_buf *buf, const nl_field *field, const nl_value *value);
/* A row of any column. Structs and variants are objects, lists are arrays, and maps are objects whose
 * names are the keys as text. */
void nl_buf_put_cell_json(nl_buf *buf, const nl_field *field, const nl_column *column, size_t row);
/* nl_buf_put_value() of a flat column's row, and nl_buf_put_cell_json() of a nested one's. */
void nl_buf_put_cell(nl_buf *buf, const nl_field *field, const nl_column *column, size_t row);

/* An ISO 8601 date or timestamp, UTC unless it has an offset, rounded down to milliseconds. */
nilas_status nl_time_parse_ms(const char *text, int64_t *out_ms, nilas_error *err);

/* The pieces, for hot loops. Each parser takes the whole of `text` or returns false. */
bool nl_parse_bool(nl_view text, bool *out);
/* Correctly rounded. False for a finite number beyond the type's range. */
bool nl_parse_double(nl_view text, double *out);
bool nl_parse_float(nl_view text, float *out);
/* Takes an exponent too. False when a digit would be lost. */
bool nl_parse_decimal(nl_view text, int32_t precision, int32_t scale, nl_i128 *out);

/* A date, a time of day or both, as written. */
typedef struct nl_moment {
    int64_t days;     /* Since 1970. */
    int64_t nanos;    /* Since midnight. */
    int32_t offset_s; /* East of UTC. */
    bool has_date;
    bool has_time;
    bool has_offset;
} nl_moment;

/* ISO 8601. */
bool nl_parse_moment(nl_view text, nl_moment *out);
/* As a value of a date, time or timestamp kind. False when it is out of range or a part would be lost. */
bool nl_moment_value(const nl_moment *moment, nl_kind kind, int64_t *out);

/* These write at most NL_NUMBER_TEXT_SIZE bytes, with no NUL, and return their end. */
#define NL_NUMBER_TEXT_SIZE 64
char *nl_print_i64(char *out, int64_t value);
char *nl_print_double(char *out, double value);
char *nl_print_float(char *out, float value);
char *nl_print_decimal(char *out, nl_i128 value, int32_t scale);
/* For a date, time or timestamp kind. */
char *nl_print_moment(char *out, nl_kind kind, int64_t value);

#endif
