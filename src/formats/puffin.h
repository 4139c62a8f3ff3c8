/* Puffin files, and the deletion vectors in them. */
#ifndef NL_FORMATS_PUFFIN_H
#define NL_FORMATS_PUFFIN_H

#include "base/json.h"
#include "formats/roaring.h"
#include "io/file.h"

/* The footer: an object whose "blobs" each have a "type", and an "offset" and "length" inside the file. */
nilas_status nl_puffin_read_footer(nl_file *file, json_t **out, nilas_error *err);
/* Reads the deletion vector that a manifest entry places at `offset`, checking its length, magic and
 * checksum. `out` is empty, and the caller frees it after a failure too. */
nilas_status nl_puffin_read_vector(nl_file *file, int64_t offset, int64_t length, nl_bitmap *out,
                                   nilas_error *err);

/* Writes deletion vectors to a borrowed sink. Starts as {.sink = sink}. */
typedef struct nl_puffin_writer {
    nl_sink *sink;
    json_t *blobs;
} nl_puffin_writer;

/* Sets what the manifest entry needs as `content_offset` and `content_size_in_bytes`. `data_file` is the
 * data file's path as its manifest spells it. */
nilas_status nl_puffin_write_vector(nl_puffin_writer *writer, const char *data_file,
                                    const nl_bitmap *positions, int64_t *out_offset, int64_t *out_length,
                                    nilas_error *err);
/* Writes the footer. The caller then finishes the sink, whose `size` is the file's. */
nilas_status nl_puffin_finish(nl_puffin_writer *writer, nilas_error *err);
void nl_puffin_writer_free(nl_puffin_writer *writer);

#endif
