/* Columns of whole numbers that took fractions. Iceberg has no such promotion, so the values live on in an
 * heir: a new column of the same name. NL_RETYPED_PROPERTY marks the one that it replaced. */
#ifndef NL_ICEBERG_SPEC_RETYPED_H
#define NL_ICEBERG_SPEC_RETYPED_H

#include "iceberg/spec/metadata.h"

/* Whether whole numbers of `from` can become values of `to`. */
static inline bool nl_takes_fractions(const nl_field *from, const nl_field *to)
{
    return (from->kind == NL_INT || from->kind == NL_LONG) &&
           (to->kind == NL_DOUBLE || to->kind == NL_DECIMAL);
}

bool nl_was_retyped(const nl_metadata *table, int32_t id);
/* Whether the column gave way to a new one because it had no value. It has no heir then. */
bool nl_was_replaced(const nl_metadata *table, int32_t id);
/* The member of the struct `now` that is the heir of `old`, under any name; or NULL. `table` is a version
 * from after the change. */
const nl_field *nl_retyped_heir(const nl_metadata *table, const nl_field *old, const nl_field *now);
/* Visits each column of `old`, members of structs too, that has an heir in `now`. False once a visit is. */
typedef bool (*nl_heir_fn)(void *arg, const nl_field *old, const nl_field *heir);
bool nl_retyped_each(const nl_metadata *table, const nl_field *old, const nl_field *now, nl_heir_fn visit,
                     void *arg);
/* The schema of `snapshot`, which may be NULL, if a column of it has an heir in the current one; else NULL.
 */
const nl_schema *nl_schema_before_retyping(const nl_metadata *table, const nl_snapshot *snapshot);

#endif
