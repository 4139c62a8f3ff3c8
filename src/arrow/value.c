#include "arrow/value.h"

#include <math.h>

#define SIGN_BIT ((uint64_t)1 << 63)

/* A number whose unsigned order is Iceberg's order of floats. */
static uint64_t real_rank(double real)
{
    if (isnan(real)) return UINT64_MAX;
    uint64_t bits = nl_load_u64(&real);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int nl_value_compare(const nl_value *a, const nl_value *b)
{
    if (nl_value_is_null(a) || nl_value_is_null(b)) return nl_value_is_null(b) - nl_value_is_null(a);
    if (nl_value_has_bytes(a)) return nl_view_compare(a->bytes, b->bytes);
    if (a->kind == NL_DECIMAL) return ORDER(a->decimal, b->decimal);
    if (a->kind == NL_FLOAT || a->kind == NL_DOUBLE) return ORDER(real_rank(a->real), real_rank(b->real));
    return ORDER(a->integer, b->integer);
}

bool nl_value_keep(nl_value *value, nl_arena *arena)
{
    if (!nl_value_has_bytes(value)) return true;
    const char *copy = nl_arena_copy(arena, value->bytes.data, value->bytes.len);
    if (copy) value->bytes.data = (const uint8_t *)copy;
    return copy;
}

static void put_big_endian(nl_buf *buf, uint64_t value)
{
    nl_buf_put_u64(buf, __builtin_bswap64(value));
}

/* A zero byte becomes 00 01 and the end is 00 00, so a prefix sorts first whatever follows it. */
static void put_ended_bytes(nl_buf *buf, nl_view bytes)
{
    for (const uint8_t *zero; bytes.len && (zero = memchr(bytes.data, 0, bytes.len));) {
        size_t len = (size_t)(zero - bytes.data) + 1;
        nl_buf_put(buf, bytes.data, len);
        nl_buf_put_u8(buf, 1);
        bytes = nl_view_of(zero + 1, bytes.len - len);
    }
    nl_buf_put_view(buf, bytes);
    nl_buf_fill(buf, 0, 2);
}

void nl_buf_put_key(nl_buf *buf, const nl_value *value)
{
    nl_buf_put_u8(buf, !nl_value_is_null(value));
    if (nl_value_is_null(value)) return;
    if (nl_value_has_bytes(value)) {
        put_ended_bytes(buf, value->bytes);
    } else if (value->kind == NL_DECIMAL) {
        put_big_endian(buf, (uint64_t)((nl_u128)value->decimal >> 64) ^ SIGN_BIT);
        put_big_endian(buf, (uint64_t)value->decimal);
    } else if (value->kind == NL_FLOAT || value->kind == NL_DOUBLE) {
        put_big_endian(buf, real_rank(value->real));
    } else {
        put_big_endian(buf, (uint64_t)value->integer ^ SIGN_BIT);
    }
}

/* Whether a byte only repeats the sign of the one after it. */
static bool is_sign_padding(const uint8_t *at)
{
    return at[0] == (at[1] & 0x80 ? 0xff : 0);
}

size_t nl_decimal_to_bytes(nl_i128 value, uint8_t out[16])
{
    for (int i = 0; i < 16; i++) out[i] = (uint8_t)((nl_u128)value >> (120 - 8 * i));
    size_t len = 16;
    while (len > 1 && is_sign_padding(out + 16 - len)) len--;
    return len;
}

bool nl_decimal_from_bytes(nl_view bytes, nl_i128 *out)
{
    while (bytes.len > 16 && is_sign_padding(bytes.data)) bytes = nl_view_of(bytes.data + 1, bytes.len - 1);
    if (bytes.len > 16) return false;
    nl_u128 value = bytes.len && (bytes.data[0] & 0x80) ? ~(nl_u128)0 : 0;
    for (size_t i = 0; i < bytes.len; i++) value = value << 8 | bytes.data[i];
    *out = (nl_i128)value;
    return true;
}

size_t nl_decimal_size(int32_t precision)
{
    uint8_t bytes[16];
    return nl_decimal_to_bytes(nl_pow10(precision) - 1, bytes);
}

nl_i128 nl_pow10(int32_t exponent)
{
    static const uint64_t small[] = {1,      10,      100,      1000,      10000,
                                     100000, 1000000, 10000000, 100000000, 1000000000};
    nl_i128 power = small[exponent % 10];
    for (; exponent >= 10; exponent -= 10) power *= 10000000000;
    return power;
}
