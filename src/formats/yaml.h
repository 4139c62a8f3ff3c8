/* YAML files that people write, as a tree that remembers lines. Every error is NILAS_INVALID and starts
 * with "FILE:LINE: ". A tree lives in the caller's arena and is immutable, so threads may share it.
 *
 * Refused: more than 4 MiB, nesting past 32, a repeated key, a second document, and aliases that
 * stand for more than a million values in all. */
#ifndef NL_FORMATS_YAML_H
#define NL_FORMATS_YAML_H

#include "base/arena.h"
#include "base/ctx.h"

#define NL_YAML_MAX_BYTES ((size_t)4 << 20)
#define NL_YAML_MAX_DEPTH 32

typedef enum nl_yaml_kind { NL_YAML_NULL, NL_YAML_TEXT, NL_YAML_LIST, NL_YAML_MAP } nl_yaml_kind;

/* Scalars stay text, so `no` and `007` are what was typed. Only a value that was left out is null. */
typedef struct nl_yaml {
    nl_yaml_kind kind;
    const char *file;
    int line;
    const char *key;  /* The key that it stands under; a list's items have the list's. NULL at the root. */
    const char *text; /* NL_YAML_TEXT */
    const struct nl_yaml **items; /* A list's items or a map's values, in order. */
    size_t count;
} nl_yaml;

nilas_status nl_yaml_parse(nl_view text, const char *name, nl_arena *arena, const nl_yaml **out,
                           nilas_error *err);
nilas_status nl_yaml_load(nl_ctx *ctx, const char *path, nl_arena *arena, const nl_yaml **out,
                          nilas_error *err);

/* `return nl_yaml_fail(node, err, "...", ...);` */
#define nl_yaml_fail(node, err, ...) (nl_yaml_error((node), (err), __VA_ARGS__), NILAS_INVALID)
void nl_yaml_error(const nl_yaml *node, nilas_error *err, const char *format, ...) NL_PRINTF(3);
/* Puts "FILE:LINE: " before another layer's error about this node's text. */
void nl_yaml_blame(const nl_yaml *node, nilas_error *err);

/* NULL when `map` is no map or lacks the key. */
const nl_yaml *nl_yaml_get(const nl_yaml *map, const char *key);
/* Fails unless `node` is of this kind. */
nilas_status nl_yaml_expect(const nl_yaml *node, nl_yaml_kind kind, nilas_error *err);
/* Fails unless `node` is a map with no key outside `keys`, which ends with NULL. Suggests a close one. */
nilas_status nl_yaml_keys(const nl_yaml *node, const char *const *keys, nilas_error *err);
/* Fails when `map` lacks the key. */
nilas_status nl_yaml_need(const nl_yaml *map, const char *key, const nl_yaml **out, nilas_error *err);

/* These read a member of `map`, and leave *out as it is when the key is absent. */
nilas_status nl_yaml_text(const nl_yaml *map, const char *key, const char **out, nilas_error *err);
/* The index of the member's text in `choices`, which ends with NULL. */
nilas_status nl_yaml_choice(const nl_yaml *map, const char *key, const char *const *choices, int *out,
                            nilas_error *err);
/* A list of texts, or one text as a list of one. The items are nodes, so that errors can name a line. */
nilas_status nl_yaml_texts(const nl_yaml *map, const char *key, const nl_yaml *const **out, size_t *out_count,
                           nilas_error *err);

/* Appends `text` as a scalar that reads back the same, also inside [] and {}. */
void nl_buf_put_yaml(nl_buf *buf, const char *text);

#endif
