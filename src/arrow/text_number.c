/* Booleans and numbers as text. */
#include <math.h>

#include "arrow/digits.h"
#include "arrow/floats.h"
#include "arrow/text.h"
#include "base/str.h"

bool nl_parse_bool(nl_view text, bool *out)
{
    *out = text.len == 4;
    return nl_view_equal_fold(text, nl_view_str(*out ? "true" : "false"));
}

/* Drops a plus sign, which fast_float does not take, and refuses "nan(...)", which it does. */
static bool prepare_real(nl_view *text)
{
    if (text->len > 1 && text->data[0] == '+' && text->data[1] != '-')
        *text = nl_view_of(text->data + 1, text->len - 1);
    return text->len && text->data[text->len - 1] != ')';
}

bool nl_parse_double(nl_view text, double *out)
{
    if (!prepare_real(&text)) return false;
    const char *end = (const char *)text.data + text.len;
    if (nl_floats_read_double((const char *)text.data, end, out) != end) return false;
    return !isinf(*out) || nl_is_letter((uint8_t)end[-1]);
}

bool nl_parse_float(nl_view text, float *out)
{
    if (!prepare_real(&text)) return false;
    const char *end = (const char *)text.data + text.len;
    if (nl_floats_read_float((const char *)text.data, end, out) != end) return false;
    return !isinf(*out) || nl_is_letter((uint8_t)end[-1]);
}

static bool eat_sign(nl_cursor *cursor)
{
    if (nl_cursor_eat(cursor, '-')) return true;
    nl_cursor_eat(cursor, '+');
    return false;
}

/* A number is `digits` times ten to the `exponent`; `digits` has `count` digits and no zero at its end. */
typedef struct mantissa {
    nl_i128 digits;
    int64_t count;
    int64_t exponent;
} mantissa;

static bool read_mantissa(nl_cursor *cursor, mantissa *out)
{
    bool any = false;
    bool fraction = false;
    int64_t zeros = 0;
    for (; cursor->at != cursor->end; cursor->at++) {
        uint8_t byte = *cursor->at;
        if (byte == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!nl_is_digit(byte)) break;
        any = true;
        out->exponent -= fraction;
        if (byte == '0') {
            zeros += out->count > 0;
            continue;
        }
        out->count += zeros + 1;
        if (out->count > 38) return false;
        out->digits = out->digits * (zeros ? nl_pow10((int32_t)zeros + 1) : 10) + (byte - '0');
        zeros = 0;
    }
    out->exponent += zeros;
    return any;
}

bool nl_parse_decimal(nl_view text, int32_t precision, int32_t scale, nl_i128 *out)
{
    nl_cursor cursor = nl_cursor_of(text);
    bool negative = eat_sign(&cursor);
    mantissa number = {0};
    if (!read_mantissa(&cursor, &number)) return false;
    if (nl_cursor_eat(&cursor, 'e') || nl_cursor_eat(&cursor, 'E')) {
        bool down = eat_sign(&cursor);
        int64_t exponent;
        if (!nl_cursor_digits(&cursor, 9, &exponent)) return false;
        number.exponent += down ? -exponent : exponent;
    }
    if (nl_cursor_left(&cursor)) return false;
    int64_t shift = number.count ? number.exponent + scale : 0;
    if (shift < 0 || number.count + shift > NL_MIN(precision, 38)) return false;
    nl_i128 value = number.digits * nl_pow10((int32_t)shift);
    *out = negative ? -value : value;
    return true;
}

static char *print_u64(char *out, uint64_t value)
{
    int count = 1;
    for (uint64_t limit = 10; count < 20 && value >= limit; limit *= 10) count++;
    return nl_print_digits(out, value, count);
}

char *nl_print_i64(char *out, int64_t value)
{
    if (value < 0) *out++ = '-';
    return print_u64(out, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

static char *print_word(char *out, const char *word)
{
    return mempcpy(out, word, strlen(word));
}

static char *print_real(char *out, double value, bool single)
{
    if (isnan(value)) return print_word(out, "NaN");
    if (isinf(value)) return print_word(out, value < 0 ? "-Infinity" : "Infinity");
    double size = fabs(value);
    bool scientific = size != 0 && (size < 1e-4 || size >= 1e16);
    char *limit = out + NL_NUMBER_TEXT_SIZE;
    char *end = single ? nl_floats_write_float(out, limit, (float)value, scientific)
                       : nl_floats_write_double(out, limit, value, scientific);
    return !scientific && value == (double)(int64_t)value ? print_word(end, ".0") : end;
}

char *nl_print_double(char *out, double value)
{
    return print_real(out, value, false);
}

char *nl_print_float(char *out, float value)
{
    return print_real(out, value, true);
}

static char *print_u128(char *out, nl_u128 value)
{
    const uint64_t step = 10000000000000000000ULL;
    if (value <= UINT64_MAX) return print_u64(out, (uint64_t)value);
    return nl_print_digits(print_u128(out, value / step), (uint64_t)(value % step), 19);
}

char *nl_print_decimal(char *out, nl_i128 value, int32_t scale)
{
    char digits[40];
    if (value < 0) *out++ = '-';
    int count = (int)(print_u128(digits, value < 0 ? 0 - (nl_u128)value : (nl_u128)value) - digits);
    if (scale <= 0 || scale > 38) {
        out = mempcpy(out, digits, (size_t)count);
        if (scale == 0) return out;
        *out++ = 'e';
        return nl_print_i64(out, -(int64_t)scale);
    }
    int whole = NL_MAX(count - scale, 0);
    out = whole ? mempcpy(out, digits, (size_t)whole) : print_word(out, "0");
    *out++ = '.';
    for (int i = count; i < scale; i++) *out++ = '0';
    return mempcpy(out, digits + whole, (size_t)(count - whole));
}
