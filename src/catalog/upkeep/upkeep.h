/* Looking after a warehouse's files. Every `out` is a new value, and may be NULL. */
#ifndef NL_CATALOG_UPKEEP_UPKEEP_H
#define NL_CATALOG_UPKEEP_UPKEEP_H

#include "catalog/catalog.h"

#define NL_GC_KEEP_MS ((int64_t)30 * 24 * 3600 * 1000)
#define NL_GC_GRACE_MS ((int64_t)3 * 24 * 3600 * 1000)

typedef struct nl_gc_options {
    int64_t keep_ms;  /* Commits, and moves of refs, younger than this stay readable. */
    int64_t grace_ms; /* No file younger than this is deleted, for writers that take no lock. */
    bool dry_run;
} nl_gc_options;

/* Deletes what no branch, tag, merge base or retained commit needs, only ever below the `tables` folder. It
 * waits for open transactions, so the calling thread must have none. A table whose metadata cannot be read
 * keeps its files; if a ref has that version, it is a failure, after the others are collected. Gives
 * {"dry_run", "deleted_files", "deleted_bytes", "kept_files", "young_files", "spared_files",
 * "retained_commits"}; a dry run adds "files", those that would go. */
nilas_status nl_gc(nl_ctx *ctx, nl_catalog *catalog, const nl_gc_options *options, json_t **out,
                   nilas_error *err);

/* Checks the hash of every commit and tree node, and that each needed file is there and not cut short. Gives
 * {"ok", "commits", "nodes", "files", "problems": [text]}, also with NILAS_CHECK_FAILED. */
nilas_status nl_fsck(nl_ctx *ctx, nl_catalog *catalog, json_t **out, nilas_error *err);
/* The part of that which reads only the catalog. */
nilas_status nl_fsck_catalog(nl_ctx *ctx, nl_catalog *catalog, nilas_error *err);
/* Whether the catalog can be read right now. It does not wait for a database that is away. */
nilas_status nl_catalog_probe(nl_catalog *catalog, nilas_error *err);

/* Copies the warehouse as it is at one moment to `destination`, a folder or a URL, while writers go on. Files
 * that an earlier backup put there are not copied again, and that backup stays good until this one is.
 * Gives {"destination", "files", "copied_files", "copied_bytes", "outside_files", "problems"}; outside are
 * the files of registered tables that lie outside the warehouse, and are not copied. Damage stops nothing; if
 * a ref needs what is damaged, it gives all that with NILAS_CHECK_FAILED. NILAS_EXISTS: the backup there has
 * commits that this warehouse never had. */
nilas_status nl_backup(nl_ctx *ctx, nl_catalog *catalog, const char *destination, json_t **out,
                       nilas_error *err);
/* nl_catalog_init() from a backup: the same commits, with every stored path leading to the new place.
 * NILAS_CHECK_FAILED: the warehouse was made, but nl_fsck() finds data files missing or cut short. */
nilas_status nl_backup_restore(nl_ctx *ctx, const char *backup, const char *folder, const char *storage,
                               nilas_error *err);

/* Rebuilds in `folder` the catalog of the tables in `storage`, from its journal, and makes it their owner. A
 * damaged or former catalog in `folder` is moved aside. NILAS_EXISTS: the one there is sound.
 * NILAS_CHECK_FAILED: the warehouse was made, but damage to the journal has cut off its last commits. */
nilas_status nl_catalog_recover(nl_ctx *ctx, const char *folder, const char *storage, nilas_error *err);
/* Makes the warehouse in `folder` the owner of its storage, in place of the one that it was copied from. */
nilas_status nl_owner_take_over(nl_ctx *ctx, const char *folder, nilas_error *err);

#endif
