/* A caller's Arrow type, and how its arrays become columns. Private to the C data import. */
#ifndef NL_ARROW_FOREIGN_H
#define NL_ARROW_FOREIGN_H

#include "arrow/column.h"
#include "nilas/arrow.h"

typedef enum nl_layout {
    NL_LAYOUT_NULL,
    NL_LAYOUT_SAME,   /* Values of a fixed size that need no change. */
    NL_LAYOUT_SIGNED, /* Integers of `width` bytes, to scale by `times` / `over`. */
    NL_LAYOUT_UNSIGNED,
    NL_LAYOUT_HALF,
    NL_LAYOUT_DECIMAL, /* Of `width` bytes. */
    NL_LAYOUT_BYTES,   /* By offsets of `width` bytes. */
    NL_LAYOUT_BYTE_VIEWS,
    NL_LAYOUT_STRUCT,
    NL_LAYOUT_LIST, /* By offsets of `width` bytes; a map too. */
    NL_LAYOUT_LIST_VIEWS,
    NL_LAYOUT_FIXED_LIST /* Of `width` elements. */
} nl_layout;

typedef struct nl_foreign {
    nl_layout layout;
    size_t width;
    int64_t times;
    int64_t over;
    const nl_field *field;
    /* If set, the layout above is that of indexes into values of this type. */
    struct nl_foreign *dictionary;
    nl_column *words; /* The current batch's dictionary, converted. */
    struct nl_foreign *children;
    size_t child_count;
} nl_foreign;

/* `type` is filled in with memory from `arena`, and points into *out, which the caller frees. */
nilas_status nl_foreign_describe(const struct ArrowSchema *schema, nl_arena *arena, nl_foreign *type,
                                 nl_field **out, nilas_error *err);

/* Checks the shape of a batch's arrays, and converts its dictionaries. */
nilas_status nl_foreign_prepare(nl_foreign *type, const struct ArrowArray *array, nilas_error *err);
/* Copies some rows of a prepared array, checking their offsets, indexes and text. */
nilas_status nl_foreign_append(const nl_foreign *type, const struct ArrowArray *array, int64_t start,
                               int64_t count, nl_column *to, nilas_error *err);
/* Releases the converted dictionaries. */
void nl_foreign_forget(nl_foreign *type);

#endif
