/* What the fuzzers of CSV and JSON rows share. */
#ifndef NL_TESTS_FUZZ_TEXT_ROWS_H
#define NL_TESTS_FUZZ_TEXT_ROWS_H

#include "formats/input.h"

/* Reads `data` as a file. Its first byte picks flags and table types. Aborts if small chunks give other
 * rows than one large chunk does, or if the rows, printed as JSON Lines, read back as others. */
void fuzz_text_rows(const uint8_t *data, size_t size);

#endif
