/* Strings, and the encodings of bytes as text. Nothing here depends on the locale. */
#ifndef NL_BASE_STR_H
#define NL_BASE_STR_H

#include "base/buf.h"

/* A new string for free(), or NULL when memory ran out. */
char *nl_format(const char *format, ...) NL_PRINTF(1);
bool nl_starts_with(const char *text, const char *prefix);
bool nl_ends_with(const char *text, const char *suffix);
/* As strcmp() == 0, but either may be NULL. */
bool nl_str_equal(const char *a, const char *b);
/* Ignoring the case of ASCII letters. */
bool nl_view_equal_fold(nl_view a, nl_view b);
/* Without the ASCII white space at both ends. */
nl_view nl_view_trim(nl_view text);
/* The whole of `text` as a decimal integer with an optional sign; false on anything else or overflow. */
bool nl_parse_i64(nl_view text, int64_t *out);
/* The one of `choices` that `word` is probably a typo of, or NULL. */
const char *nl_suggest(const char *word, const char *const *choices, size_t count);

/* How many leading bytes are well-formed UTF-8. */
size_t nl_utf8_valid_len(nl_view text);

static inline bool nl_utf8_valid(nl_view text)
{
    return nl_utf8_valid_len(text) == text.len;
}

void nl_buf_put_utf8(nl_buf *buf, uint32_t code_point);

/* Writes 2 * len lower-case digits and a NUL. */
void nl_hex_encode(const void *data, size_t len, char *out);
/* Writes text.len / 2 bytes; false unless `text` is pairs of hex digits. */
bool nl_hex_decode(nl_view text, uint8_t *out);
void nl_buf_put_base64(nl_buf *buf, nl_view data);
bool nl_base64_decode(nl_view text, nl_buf *out);
/* Percent-encodes all but letters, digits, "-._~" and the characters of `keep`. */
void nl_buf_put_percent(nl_buf *buf, nl_view text, const char *keep);
/* False on a malformed escape. */
bool nl_percent_decode(nl_view text, bool plus_is_space, nl_buf *out);

#endif
