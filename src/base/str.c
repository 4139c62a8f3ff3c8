#include "base/str.h"

#include <stdarg.h>
#include <stdio.h>

char *nl_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    return len < 0 ? NULL : text;
}

bool nl_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool nl_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text);
    size_t suffix_len = strlen(suffix);
    return len >= suffix_len && strcmp(text + len - suffix_len, suffix) == 0;
}

bool nl_str_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static int fold(int c)
{
    return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
}

bool nl_view_equal_fold(nl_view a, nl_view b)
{
    if (a.len != b.len) return false;
    for (size_t i = 0; i < a.len; i++)
        if (fold(a.data[i]) != fold(b.data[i])) return false;
    return true;
}

static bool is_space(uint8_t c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

nl_view nl_view_trim(nl_view text)
{
    while (text.len && is_space(text.data[text.len - 1])) text.len--;
    while (text.len && is_space(text.data[0])) text = nl_view_of(text.data + 1, text.len - 1);
    return text;
}

bool nl_parse_i64(nl_view text, int64_t *out)
{
    bool negative = text.len && text.data[0] == '-';
    size_t at = negative || (text.len && text.data[0] == '+');
    if (at == text.len) return false;
    int64_t value = 0; /* Kept negative, which has room for INT64_MIN. */
    for (; at < text.len; at++) {
        int digit = text.data[at] - '0';
        if (digit < 0 || digit > 9) return false;
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_sub_overflow(value, digit, &value))
            return false;
    }
    if (!negative && value == INT64_MIN) return false;
    *out = negative ? value : -value;
    return true;
}

#define MAX_SUGGESTED_LEN 64

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    uint8_t cost[MAX_SUGGESTED_LEN + 1][MAX_SUGGESTED_LEN + 1] = {{0}};
    for (size_t i = 0; i <= a_len; i++) cost[i][0] = (uint8_t)i;
    for (size_t j = 0; j <= b_len; j++) cost[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a_len; i++) {
        for (size_t j = 1; j <= b_len; j++) {
            int best = NL_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = NL_MIN(best, cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = NL_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_len][b_len];
}

const char *nl_suggest(const char *word, const char *const *choices, size_t count)
{
    size_t len = strlen(word);
    if (len > MAX_SUGGESTED_LEN) return NULL;
    const char *best = NULL;
    size_t allowed = len < 3 ? 0 : len < 6 ? 1 : 2;
    size_t best_distance = allowed + 1;
    for (size_t i = 0; i < count; i++) {
        size_t choice_len = strlen(choices[i]);
        if (choice_len > MAX_SUGGESTED_LEN) continue;
        size_t distance = edit_distance(word, len, choices[i], choice_len);
        if (len >= 3 && nl_starts_with(choices[i], word)) distance = NL_MIN(distance, allowed);
        if (distance >= best_distance) continue;
        best = choices[i];
        best_distance = distance;
    }
    return best;
}

/* The length of the well-formed sequence of several bytes at `at`, or 0. */
static size_t sequence_len(const uint8_t *at, size_t left)
{
    uint8_t lead = at[0];
    size_t len = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || left < len) return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < low || at[1] > high) return 0;
    for (size_t i = 2; i < len; i++)
        if ((at[i] & 0xc0) != 0x80) return 0;
    return len;
}

static bool is_ascii_32(const uint8_t *at)
{
    uint64_t any = nl_load_u64(at) | nl_load_u64(at + 8) | nl_load_u64(at + 16) | nl_load_u64(at + 24);
    return !(any & 0x8080808080808080U);
}

size_t nl_utf8_valid_len(nl_view text)
{
    size_t at = 0;
    while (at < text.len) {
        while (text.len - at >= 32 && is_ascii_32(text.data + at)) at += 32;
        for (size_t end = NL_MIN(at + 32, text.len); at < end;) {
            size_t len = text.data[at] < 0x80 ? 1 : sequence_len(text.data + at, text.len - at);
            if (!len) return at;
            at += len;
        }
    }
    return at;
}

void nl_buf_put_utf8(nl_buf *buf, uint32_t code_point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    nl_buf_put_u8(buf, (uint8_t)(leads[more] | code_point >> (6 * more)));
    while (more--) nl_buf_put_u8(buf, (uint8_t)(0x80 | ((code_point >> (6 * more)) & 0x3f)));
}

void nl_hex_encode(const void *data, size_t len, char *out)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *bytes = data;
    for (size_t i = 0; i < len; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 15];
    }
    *out = 0;
}

/* Without a branch, which the digits of a hash would defeat. */
static int hex_digit(int c)
{
    int valid = ((unsigned)c - '0' < 10) | (((unsigned)c | 0x20) - 'a' < 6);
    return ((c & 15) + (c >> 6 & 1) * 9) | (valid - 1);
}

bool nl_hex_decode(nl_view text, uint8_t *out)
{
    if (text.len % 2) return false;
    for (size_t i = 0; i < text.len; i += 2) {
        int high = hex_digit(text.data[i]);
        int low = hex_digit(text.data[i + 1]);
        if (high < 0 || low < 0) return false;
        *out++ = (uint8_t)(high << 4 | low);
    }
    return true;
}

static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void nl_buf_put_base64(nl_buf *buf, nl_view data)
{
    char *to = nl_buf_extend(buf, (data.len + 2) / 3 * 4);
    for (size_t at = 0; to && at < data.len; at += 3) {
        size_t count = NL_MIN(data.len - at, (size_t)3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++) group |= (uint32_t)data.data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            *to++ = (char)(i <= count ? base64_digits[(group >> (18 - 6 * i)) & 63] : '=');
    }
}

bool nl_base64_decode(nl_view text, nl_buf *out)
{
    for (int i = 0; i < 2 && text.len && text.data[text.len - 1] == '='; i++) text.len--;
    uint32_t group = 0;
    int bits = 0;
    for (size_t i = 0; i < text.len; i++) {
        const char *digit = memchr(base64_digits, text.data[i], 64);
        if (!digit) return false;
        group = group << 6 | (uint32_t)(digit - base64_digits);
        bits += 6;
        if (bits < 8) continue;
        bits -= 8;
        nl_buf_put_u8(out, (uint8_t)(group >> bits));
    }
    return bits < 6 && !out->failed;
}

void nl_buf_put_percent(nl_buf *buf, nl_view text, const char *keep)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        bool plain = (fold(c) >= 'a' && fold(c) <= 'z') || (c >= '0' && c <= '9');
        if (plain || (c && (strchr("-._~", c) || (keep && strchr(keep, c)))))
            nl_buf_put_u8(buf, c);
        else
            nl_buf_printf(buf, "%%%02X", c);
    }
}

bool nl_percent_decode(nl_view text, bool plus_is_space, nl_buf *out)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (c == '%') {
            if (text.len - i < 3 || !nl_hex_decode(nl_view_of(text.data + i + 1, 2), &c)) return false;
            i += 2;
        } else if (c == '+' && plus_is_space) {
            c = ' ';
        }
        nl_buf_put_u8(out, c);
    }
    return !out->failed;
}
