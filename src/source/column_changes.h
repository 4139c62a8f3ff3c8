/* The changes of a table's columns that no changed row shows, for whoever keeps a copy by its changes.
 * Either version may be NULL. */
#ifndef NL_SOURCE_COLUMN_CHANGES_H
#define NL_SOURCE_COLUMN_CHANGES_H

#include "base/ctx.h"
#include "iceberg/spec/metadata.h"

/* Whether the changed rows can bring a copy of `from` to `to`. They cannot if that is another table, if a
 * column has taken the place of one of its name, or if old rows have values in a column that `from` lacks. */
bool nl_columns_continue(const nl_metadata *from, const nl_metadata *to);
/* Says which columns were dropped or renamed. */
void nl_columns_note_changes(const nl_ctx *ctx, const char *table, const nl_metadata *from,
                             const nl_metadata *to);
/* Says which columns of `from` have taken fractions in `now`. */
void nl_columns_note_retyped(const nl_ctx *ctx, const nl_metadata *table, const nl_field *from,
                             const nl_field *now);

#endif
