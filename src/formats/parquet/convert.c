#include "formats/parquet/convert.h"

#include "arrow/half.h"

#define JULIAN_DAY_OF_1970 2440588
#define MICROS_PER_DAY 86400000000ULL

static int64_t load_signed(const uint8_t *from, size_t width)
{
    return width == 4 ? (int32_t)nl_load_u32(from) : (int64_t)nl_load_u64(from);
}

/* Spark's own arithmetic wraps for the farthest years, and so this must too. */
static int64_t int96_micros(const uint8_t *from)
{
    uint64_t days = (uint64_t)(load_signed(from + 8, 4) - JULIAN_DAY_OF_1970);
    return (int64_t)(days * MICROS_PER_DAY + (uint64_t)(load_signed(from, 8) / 1000));
}

static nilas_status too_far(nilas_error *err)
{
    return nl_fail(err, NILAS_UNSUPPORTED, "a timestamp lies too far from 1970 for microseconds");
}

static bool wide_micros(const uint8_t *from, int unit, int64_t *out)
{
    nl_i128 time = (nl_i128)load_signed(from + 8, 4) * ((nl_i128)1 << 64) + nl_load_u64(from);
    if (unit == NL_PQ_MILLIS) time *= 1000;
    if (unit == NL_PQ_NANOS) time = time / 1000 - (time % 1000 < 0);
    *out = (int64_t)time;
    return time == *out;
}

static nilas_status convert_decimals(const nl_pq_node *leaf, const uint8_t *from, size_t width, size_t count,
                                     nl_i128 *to, nilas_error *err)
{
    if (leaf->type < NL_PQ_BYTE_ARRAY) {
        for (size_t i = 0; i < count; i++) to[i] = load_signed(from + i * width, width);
        return NILAS_OK;
    }
    nl_i128 limit = nl_pow10(38);
    for (size_t i = 0; i < count; i++) {
        to[i] = 0;
        if ((width && !nl_decimal_from_bytes(nl_view_of(from + i * width, width), &to[i])) ||
            to[i] >= limit || to[i] <= -limit)
            return nl_fail(err, NILAS_UNSUPPORTED, "a decimal has more than 38 digits");
    }
    return NILAS_OK;
}

nilas_status nl_pq_convert(const nl_pq_node *leaf, const uint8_t *from, size_t width, size_t count, void *to,
                           nilas_error *err)
{
    int64_t *longs = to;
    switch (leaf->conversion) {
    case NL_PQ_AS_STORED: break;
    case NL_PQ_FROM_DECIMAL: return convert_decimals(leaf, from, width, count, to, err);
    case NL_PQ_FROM_UINT32:
        for (size_t i = 0; i < count; i++) longs[i] = nl_load_u32(from + i * 4);
        break;
    case NL_PQ_FROM_UINT64:
        for (size_t i = 0; i < count; i++) ((nl_i128 *)to)[i] = nl_load_u64(from + i * 8);
        break;
    case NL_PQ_FROM_MILLIS:
        for (size_t i = 0; i < count; i++)
            if (__builtin_mul_overflow(load_signed(from + i * width, width), 1000, &longs[i]))
                return too_far(err);
        break;
    case NL_PQ_FROM_WIDE_TIMESTAMP:
        for (size_t i = 0; i < count; i++)
            if (!wide_micros(from + i * 12, leaf->unit, &longs[i])) return too_far(err);
        break;
    case NL_PQ_FROM_NANOS:
        for (size_t i = 0; i < count; i++) longs[i] = load_signed(from + i * 8, 8) / 1000;
        break;
    case NL_PQ_FROM_INT96:
        for (size_t i = 0; i < count; i++) longs[i] = int96_micros(from + i * 12);
        break;
    case NL_PQ_FROM_FLOAT16:
        for (size_t i = 0; i < count; i++)
            ((float *)to)[i] = nl_float_from_half((uint16_t)(from[2 * i] | from[2 * i + 1] << 8));
        break;
    }
    return NILAS_OK;
}

nl_value nl_pq_value_of(const nl_pq_node *leaf, nl_view bytes)
{
    nl_value value = {.kind = leaf->field->kind, .bytes = bytes};
    if (!bytes.data || (leaf->stored_width && bytes.len != leaf->stored_width)) return (nl_value){0};
    if (nl_value_has_bytes(&value)) return value;
    union {
        nl_i128 decimal;
        int64_t integer;
        int32_t narrow;
        double real;
        float single;
    } slot = {0};
    if (leaf->conversion == NL_PQ_AS_STORED)
        memcpy(&slot, bytes.data, bytes.len);
    else if (!bytes.len || nl_pq_convert(leaf, bytes.data, bytes.len, 1, &slot, NULL) != NILAS_OK)
        return (nl_value){0};
    nl_column cell = {
        .kind = value.kind, .width = nl_field_width(leaf->field), .data.data = (uint8_t *)&slot};
    return nl_column_value(&cell, 0);
}
