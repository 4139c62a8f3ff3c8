/* Words and lines. */
#ifndef NL_FORMATS_TEXT_WORDS_H
#define NL_FORMATS_TEXT_WORDS_H

#include "base/buf.h"

/* Ignoring the case of ASCII letters. */
bool nl_is_one_of(nl_view text, const char *const *words, size_t count);

/* Counts LF, CRLF and CR over the pieces of a text. Starts as {0}. */
typedef struct nl_line_count {
    uint64_t ends;
    bool after_return;
} nl_line_count;

void nl_line_count_add(nl_line_count *count, nl_view text);

#endif
