/* One value of a type that does not nest: a literal, a bound, a partition value, a cell. */
#ifndef NL_ARROW_VALUE_H
#define NL_ARROW_VALUE_H

#include "arrow/field.h"
#include "base/arena.h"

/* {0} is null. A value does not carry a decimal's scale: its field does. */
typedef struct nl_value {
    nl_kind kind; /* NL_UNKNOWN for a null of any type. */
    union {
        int64_t integer; /* NL_BOOL (0 or 1), NL_INT, NL_LONG, and dates, times and timestamps. */
        double real;     /* NL_FLOAT, NL_DOUBLE */
        nl_i128 decimal; /* NL_DECIMAL, unscaled. */
        nl_view bytes;   /* NL_UUID to NL_GEOGRAPHY; borrowed. */
    };
} nl_value;

static inline bool nl_value_is_null(const nl_value *value)
{
    return value->kind == NL_UNKNOWN;
}

static inline bool nl_value_has_bytes(const nl_value *value)
{
    return value->kind >= NL_UUID && value->kind <= NL_GEOGRAPHY;
}

/* Iceberg's order, for two values that use the same member: null first, -0.0 before 0.0, NaN last and
 * equal to itself, bytes unsigned. */
int nl_value_compare(const nl_value *a, const nl_value *b);
/* Copies the bytes that `value` borrows into `arena`. False when memory ran out. */
bool nl_value_keep(nl_value *value, nl_arena *arena);
/* Appends bytes that are equal exactly when the values are (null equals null, and a promoted int or float
 * equals its long or double), that sort by memcmp() as nl_value_compare() does, and that can be
 * joined into a key of several columns. For use in memory; never store them. */
void nl_buf_put_key(nl_buf *buf, const nl_value *value);

/* The shortest big-endian two's complement form, as Iceberg, Avro and Parquet hold decimals. Returns its
 * length; the bytes are the last ones of `out`, which is sign-extended to 16. */
size_t nl_decimal_to_bytes(nl_i128 value, uint8_t out[16]);
/* False when the number needs more than 128 bits. */
bool nl_decimal_from_bytes(nl_view bytes, nl_i128 *out);
/* The fewest bytes that hold every decimal of this precision. */
size_t nl_decimal_size(int32_t precision);
/* For an exponent of 0 to 38. */
nl_i128 nl_pow10(int32_t exponent);

#endif
