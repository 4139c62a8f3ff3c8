/* Changing the type of a column: exactly, or not at all.
 *
 *   numbers         to any number type that holds the value; a double becomes a float only if its shortest
 *                   digits read back the same, and becomes a decimal by those digits
 *   dates           to timestamps at midnight, and back when there is no time of day
 *   timestamps      between units, and with or without a zone, taking UTC
 *   bytes           between binary, fixed, uuid and geometry when the length fits; binary to string if UTF-8
 *   string          to binary as its bytes; to any other flat type by arrow/text.h
 *   any other type  to string, by arrow/text.h
 *   unknown         to anything, as nulls
 *   structs         by member name, exact or else differing in case; a member that the source lacks is null,
 *                   and one that the target lacks is an error. Lists and maps by their children.
 *
 * Ids and `required` are ignored. Any thread may call these. */
#ifndef NL_ARROW_CAST_H
#define NL_ARROW_CAST_H

#include "arrow/column.h"

/* NILAS_INVALID, naming the column, when no value of `from` could become a `to`. */
nilas_status nl_cast_check(const nl_field *from, const nl_field *to, nilas_error *err);
/* The caller releases *out, which is `column` itself when nothing changes. A batch is a struct, so this
 * also fits a batch to a schema. NILAS_INVALID names the column, the value and the row, counting the
 * column's first as `first_row` + 1. */
nilas_status nl_column_cast(const nl_column *column, const nl_field *from, const nl_field *to,
                            uint64_t first_row, nl_column **out, nilas_error *err);
/* One flat value, which may be null. New bytes go to `arena`. */
nilas_status nl_value_cast(const nl_value *value, const nl_field *from, const nl_field *to, nl_arena *arena,
                           nl_value *out, nilas_error *err);

#endif
