/* Literals, and predicates that compare a column with them. Private to expr/. */
#ifndef NL_EXPR_LITERAL_H
#define NL_EXPR_LITERAL_H

#include "expr/node.h"

typedef enum nl_literal_kind {
    NL_LITERAL_NULL,
    NL_LITERAL_BOOL,
    NL_LITERAL_NUMBER,
    NL_LITERAL_STRING, /* Takes the type of the column that it meets. */
    NL_LITERAL_BYTES,
    NL_LITERAL_TYPED /* DATE '2024-05-01' */
} nl_literal_kind;

typedef struct nl_literal {
    nl_literal_kind kind;
    nl_kind type; /* NL_LITERAL_TYPED */
    nl_view text; /* With no quotes or escapes. */
} nl_literal;

/* `column <orders> literal`, exact even where the column's type cannot hold the literal. */
nilas_status nl_literal_compare(const nl_path *column, unsigned orders, const nl_literal *literal,
                                nl_expr **out, nilas_error *err);
nilas_status nl_literal_in(const nl_path *column, const nl_literal *literals, size_t count, nl_expr **out,
                           nilas_error *err);
/* `escape` is a byte, or -1. */
nilas_status nl_literal_like(const nl_path *column, nl_view pattern, int escape, nl_expr **out,
                             nilas_error *err);
/* Compares two literals, as in `1 = 1`. */
nilas_status nl_literal_fold(const nl_literal *a, unsigned orders, const nl_literal *b, nl_expr **out,
                             nilas_error *err);

#endif
