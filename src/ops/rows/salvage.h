/* When a late value changes a column's type, a load starts again. It then parses and encodes only the columns
 * that changed, as far as it had come, and copies the others from the files that it had begun. */
#ifndef NL_OPS_ROWS_SALVAGE_H
#define NL_OPS_ROWS_SALVAGE_H

#include "formats/input.h"
#include "iceberg/write/file_writer.h"

/* Set `input`, zero the rest, and end with nl_salvage_free(). */
typedef struct nl_salvage {
    nl_input *input;
    nl_parquet_remains *remains;
    uint64_t rows; /* That the try before has left. */
} nl_salvage;

/* Before each pass over the input. */
void nl_salvage_turn(nl_salvage *salvage);
/* Before the first row of `pass`, if each of its rows goes to `target` in its order. `chosen` has those of
 * its columns that are loaded. */
nilas_status nl_salvage_apply(nl_salvage *salvage, const nl_stream *pass, const nl_field *chosen,
                              nl_write_target *target, nilas_error *err);
void nl_salvage_free(nl_salvage *salvage);

#endif
