/* A file's bytes in order: unpacked if it is gzip or zstd, and converted to UTF-8 if asked. */
#ifndef NL_FORMATS_INPUT_BYTES_H
#define NL_FORMATS_INPUT_BYTES_H

#include "io/file.h"

typedef struct nl_input_bytes nl_input_bytes;

/* Closes `file`, on failure too. `encoding` is borrowed; NULL leaves the bytes as they are. */
nilas_status nl_input_bytes_open_take(nl_ctx *ctx, nl_file *file, const char *encoding, nl_input_bytes **out,
                                      nilas_error *err);
/* Appends `len` bytes or more, or else all that are left and sets *ended. NL_BUF_SLACK zeros follow them. */
nilas_status nl_input_bytes_read(nl_input_bytes *bytes, size_t len, nl_buf *out, bool *ended,
                                 nilas_error *err);
/* Goes on from `offset`. False, and no change, unless the file is local and its bytes are taken as they are.
 */
bool nl_input_bytes_seek(nl_input_bytes *bytes, uint64_t offset);
/* How much of the file itself has been read. */
uint64_t nl_input_bytes_position(const nl_input_bytes *bytes);
bool nl_input_bytes_are_packed(const nl_input_bytes *bytes);
void nl_input_bytes_close(nl_input_bytes *bytes);

#endif
