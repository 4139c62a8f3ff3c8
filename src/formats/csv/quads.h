/* Short numbers and dates, four rows of a column at once. The results are those of text/quick.h. */
#ifndef NL_FORMATS_CSV_QUADS_H
#define NL_FORMATS_CSV_QUADS_H

#include "arrow/field.h"

#define NL_CSV_QUAD 4

/* The field of row i lies from starts[rows[i]] to the byte before starts[rows[i] + 1]. */
typedef struct nl_csv_cells {
    const uint8_t *text;
    const uint32_t *starts;
    const uint32_t *rows;
    size_t count;
} nl_csv_cells;

/* Fills the first slots of `values`, up to the first quad that has any other spelling, and returns how many.
 * That is 0 for other kinds than long, double and date, and where the CPU has no vectors for it. A double's
 * nl_fraction_shape() is added to *shapes. */
size_t nl_csv_read_quads(nl_kind kind, uint8_t mark, nl_csv_cells cells, uint8_t *values, uint8_t *shapes);

#endif
