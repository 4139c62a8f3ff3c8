/* Shredded variants: Parquet groups that keep part of each value in typed columns. */
#ifndef NL_FORMATS_VARIANT_H
#define NL_FORMATS_VARIANT_H

#include "arrow/column.h"

/* Whether a struct, as the Parquet reader gives such a group, has a `typed_value`. */
bool nl_variant_is_shredded(const nl_field *group);
/* Puts each value together again, as a column of `variant`, a field of kind NL_VARIANT.
 * NILAS_CORRUPT: the group or a value breaks the rules of shredding. */
nilas_status nl_variant_unshred(const nl_field *group, const nl_column *column, const nl_field *variant,
                                nl_column **out, nilas_error *err);

#endif
