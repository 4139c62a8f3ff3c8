/* Names of namespaces, tables and views.
 *
 * Everywhere a name is text: its parts joined by dots, as in air.routes. A part that holds a dot or a double
 * quote is written in double quotes, as in SQL: air."v1.2". A part is any non-empty UTF-8 text. Names are
 * case-sensitive, and never become part of a path as they are. */
#ifndef NL_CATALOG_NAME_H
#define NL_CATALOG_NAME_H

#include "base/arena.h"
#include "base/json.h"

#define NL_NAME_MAX_BYTES 2048
#define NL_NAME_MAX_PARTS 32

/* A parsed name, which is also its key in a tree: the number of parts, then each part with a NUL after it.
 * So the children of one namespace sort together, by their bytes. */
typedef struct nl_key {
    size_t len;
    uint8_t bytes[NL_NAME_MAX_BYTES + 2];
} nl_key;

static inline nl_view nl_key_view(const nl_key *key)
{
    return nl_view_of(key->bytes, key->len);
}

/* NILAS_INVALID says what is wrong with `name`. */
nilas_status nl_key_parse(const char *name, nl_key *out, nilas_error *err);
/* The enclosing namespace; false for a name of one part. `out` may hold `key`. */
bool nl_key_parent(nl_view key, nl_key *out);
/* What the keys of the direct children of `key` start with. An empty `key` is the top level. */
void nl_key_children(nl_view key, nl_key *out);
/* The last part, borrowed from `key`. */
const char *nl_key_leaf(nl_view key);
/* Whether stored bytes have the shape of a key. */
bool nl_key_valid(nl_view key);
/* The name as text, quoted only where it must be. */
void nl_key_print(nl_buf *buf, nl_view key);
/* The same in `arena`; "" when memory ran out, which sets its `failed`. */
const char *nl_key_text(nl_view key, nl_arena *arena);

/* Appends one part to the name that `buf` holds, with a dot and quotes as needed. */
void nl_buf_put_name_part(nl_buf *buf, nl_view part);
/* The parts of `name` as a new array of strings. */
nilas_status nl_name_split(const char *name, json_t **out, nilas_error *err);

#endif
