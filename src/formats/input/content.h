/* Telling from its bytes what a file is. */
#ifndef NL_FORMATS_INPUT_CONTENT_H
#define NL_FORMATS_INPUT_CONTENT_H

#include "base/buf.h"

/* "UTF-16LE" and the like, by a byte-order mark or by the pattern of zeros; NULL for any other text. */
const char *nl_content_wide_encoding(nl_view head);
bool nl_content_is_parquet(nl_view head);
/* For what is not rows of text: "a PDF document", with advice where there is some. Otherwise NULL. */
const char *nl_content_foreign(nl_view head);

/* What the bytes above 127 of a text are like. Starts as {0}. */
typedef struct nl_byte_census {
    uint64_t size;
    uint64_t first_invalid; /* The offset of the first byte that is not UTF-8, if `runs` is not 0. */
    uint64_t valid;         /* Characters that are good UTF-8. */
    uint64_t runs;          /* Stretches that are not, */
    uint64_t odd_runs;      /* and those of them that no Western text would have in Windows-1252. */
} nl_byte_census;

/* Counts a piece and returns how much of it; unless it is the `last`, the rest must start the next. */
size_t nl_byte_census_add(nl_byte_census *census, nl_view piece, bool last);
bool nl_byte_census_is_western(const nl_byte_census *census);

#endif
