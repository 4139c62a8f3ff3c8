/* The tokens of JSON. A failure is NILAS_INVALID, and leaves `at` on its place. */
#ifndef NL_FORMATS_JSONL_SCANNER_H
#define NL_FORMATS_JSONL_SCANNER_H

#include "formats/jsonl/jsonl.h"

/* Leaves room, under NL_MAX_NESTING, for the row itself and for the innermost values. */
#define NL_JSON_MAX_DEPTH 60

/* Up to 8 bytes past `end` are read. */
typedef struct nl_json_scanner {
    const uint8_t *at;
    const uint8_t *end;
    int depth;
    nl_buf unescaped;
} nl_json_scanner;

/* Skips white space, and returns the byte after it; 0 at the end. */
static inline uint8_t nl_json_peek(nl_json_scanner *scanner)
{
    for (; scanner->at < scanner->end; scanner->at++) {
        uint8_t byte = *scanner->at;
        if (byte > ' ' || (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t')) return byte;
    }
    return 0;
}

/* Reads the string at whose quote the scanner stands. *out is good until the next string. */
nilas_status nl_json_scan_string(nl_json_scanner *scanner, nl_view *out, nilas_error *err);
/* Reads a number, true, false or null. */
nilas_status nl_json_scan_word(nl_json_scanner *scanner, nl_view *out, nilas_error *err);
/* Reads a member's name and the colon after it. */
nilas_status nl_json_scan_key(nl_json_scanner *scanner, nl_view *out, nilas_error *err);
/* Steps into the object or array at whose bracket the scanner stands, or on from one of its items. When no
 * item follows, they step out of it and set *more to false. `closer` is '}' or ']'. */
nilas_status nl_json_enter(nl_json_scanner *scanner, uint8_t closer, bool *more, nilas_error *err);
nilas_status nl_json_advance(nl_json_scanner *scanner, uint8_t closer, bool *more, nilas_error *err);
/* Checks and passes any value. */
nilas_status nl_json_skip(nl_json_scanner *scanner, nilas_error *err);
/* Moves to the next row's brace, or sets *more to false at the end of the chunk. */
nilas_status nl_json_next_row(nl_json_scanner *scanner, bool closes_array, bool *more, nilas_error *err);

static inline bool nl_json_is_null(nl_view word)
{
    return word.data[0] == 'n';
}

#endif
