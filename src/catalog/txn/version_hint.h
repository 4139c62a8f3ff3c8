/* A table's folder shows main to other engines, by the files of iceberg/spec/folder.h. They are written after
 * the commit and not synced: a crash can leave them behind, until the table's next commit or the next gc or
 * `maintain`. The catalog itself never reads them. */
#ifndef NL_CATALOG_TXN_VERSION_HINT_H
#define NL_CATALOG_TXN_VERSION_HINT_H

#include "catalog/store/record.h"

/* Saves a round trip after main has left `record` for `next`, if it is made beside another. */
void nl_hint_prepare(nl_ctx *ctx, const nl_catalog *catalog, nl_view key, nl_view record,
                     const nl_entry *next);
/* Whether the entry's folder should show its metadata file. */
bool nl_hint_applies(const nl_entry *entry);
/* Writes those of main's hints that are wrong. Writers may go on meanwhile. Failures are only reported. */
void nl_hints_repair(nl_ctx *ctx, nl_catalog *catalog);
/* After main went from tree `from` to tree `to`. `known` is NULL, or all that differs between them, and is
 * used up. Failures are only reported, since the commit stands. */
void nl_hints_follow(nl_ctx *ctx, nl_catalog *catalog, const nl_id *from, const nl_id *to,
                     nl_differences *known);

#endif
