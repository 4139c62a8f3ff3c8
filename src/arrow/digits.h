/* Reading and writing ASCII digits, for the parsers and printers of values. */
#ifndef NL_ARROW_DIGITS_H
#define NL_ARROW_DIGITS_H

#include "base/buf.h"

static inline bool nl_is_digit(uint8_t byte)
{
    return (uint8_t)(byte - '0') < 10;
}

static inline bool nl_is_letter(uint8_t byte)
{
    return (uint8_t)((byte | 0x20) - 'a') < 26;
}

/* Moves past `byte` if it comes next. */
static inline bool nl_cursor_eat(nl_cursor *cursor, uint8_t byte)
{
    if (cursor->at == cursor->end || *cursor->at != byte) return false;
    cursor->at++;
    return true;
}

static inline bool nl_cursor_at_digit(const nl_cursor *cursor)
{
    return cursor->at != cursor->end && nl_is_digit(*cursor->at);
}

/* Reads up to `max` digits, at most 18, and returns how many there were. */
static inline int nl_cursor_digits(nl_cursor *cursor, int max, int64_t *out)
{
    int count = 0;
    int64_t value = 0;
    for (; count < max && nl_cursor_at_digit(cursor); count++) value = value * 10 + (*cursor->at++ - '0');
    *out = value;
    return count;
}

/* Exactly `count` digits, with leading zeros. Returns their end. */
static inline char *nl_print_digits(char *out, uint64_t value, int count)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    int left = count;
    for (; left >= 2; left -= 2, value /= 100) memcpy(out + left - 2, pairs + value % 100 * 2, 2);
    if (left) out[0] = (char)('0' + value % 10);
    return out + count;
}

#endif
