/* Crossing the Arrow C data interface, in both directions. */
#ifndef NL_ARROW_CDATA_H
#define NL_ARROW_CDATA_H

#include "arrow/stream.h"
#include "nilas/arrow.h"

/* Hands `stream` over with no copy of its rows. It is closed on failure too. */
nilas_status nl_stream_export_take(nl_stream *stream, struct ArrowArrayStream *out, nilas_error *err);
/* Moves a caller's stream in, also on failure. Its batches are checked, and types that Iceberg lacks
 * (small and unsigned integers, dictionaries, views, large offsets, other time units) are converted. */
nilas_status nl_stream_import_take(struct ArrowArrayStream *source, nl_stream **out, nilas_error *err);

#endif
