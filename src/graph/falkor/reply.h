/* A server's replies, as trees that are safe to take apart. */
#ifndef NL_GRAPH_FALKOR_REPLY_H
#define NL_GRAPH_FALKOR_REPLY_H

#include "base/arena.h"

/* A part of a reply, or NULL. Looking at a part that is absent or of another type gives NULL, 0 or no text.
 */
typedef const struct nl_reply_part *nl_reply;

size_t nl_reply_len(nl_reply array);
nl_reply nl_reply_at(nl_reply array, size_t index);
bool nl_reply_is_array(nl_reply reply);
bool nl_reply_is_text(nl_reply reply);
bool nl_reply_is_integer(nl_reply reply);
int64_t nl_reply_integer(nl_reply reply);
/* With a NUL after it. */
nl_view nl_reply_text(nl_reply reply);
/* The error that the reply is, or ends with; else NULL. */
const char *nl_reply_fault(nl_reply reply);

/* Queries ask for compact replies, where each value is wrapped with its type. These unwrap it. */
size_t nl_reply_rows(nl_reply result);
nl_reply nl_reply_cell(nl_reply result, size_t row, size_t column);
nl_reply nl_reply_item(nl_reply list, size_t index);

typedef struct nl_reply_reader nl_reply_reader;

/* NULL when memory ran out. */
nl_reply_reader *nl_reply_reader_new(void);
void nl_reply_reader_free(nl_reply_reader *reader);
nilas_status nl_reply_reader_feed(nl_reply_reader *reader, nl_view bytes, nilas_error *err);
/* *out is NULL until a whole reply has been fed. Then it lies in `memory`, which must be the same for each
 * call until then. */
nilas_status nl_reply_reader_next(nl_reply_reader *reader, nl_arena *memory, nl_reply *out, nilas_error *err);

#endif
