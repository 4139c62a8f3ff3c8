/* What upkeep knows of live archives, whose content lies in a file outside the warehouse: its sidecar. A
 * table's properties name it, and anyone who may write the table can set those. So a file is copied only if
 * it starts as the sidecar with that id does. docs/archive-format.md has the layout.
 *
 *   BACKUP/sidecars/ID-GENERATION.blobs   replaced when it has grown; compacting starts a new generation
 *   FOLDER/sidecars/ID.blobs              where a restore puts the newest */
#ifndef NL_CATALOG_UPKEEP_SIDECARS_H
#define NL_CATALOG_UPKEEP_SIDECARS_H

#include "base/map.h"
#include "catalog/catalog.h"

#define NL_SIDECAR_PROPERTY "nilas.archive.sidecar"
#define NL_SIDECAR_LOCATION_PROPERTY "nilas.archive.location"
#define NL_SIDECAR_ID_SIZE 16
/* After the header and the id. Only a sidecar of version 2 has one; in version 1 the blobs start there. */
#define NL_SIDECAR_GENERATION_AT 64

/* If the table is a live archive's index, puts its sidecar's id in hex, and then its location, into
 * `sidecars`. */
nilas_status nl_sidecars_note(nl_map *sidecars, const struct nl_metadata *table, nilas_error *err);

typedef struct nl_sidecar_copies {
    int64_t present; /* In the backup, and up to date. */
    int64_t missing; /* Each is named in a message. */
    int64_t copied_files;
    int64_t copied_bytes;
} nl_sidecar_copies;

/* Call it after the catalog was read, so that each copy has every blob that those commits name. */
nilas_status nl_sidecars_back_up(nl_ctx *ctx, const nl_catalog *catalog, const nl_map *sidecars,
                                 const char *backup, nl_sidecar_copies *out, nilas_error *err);
/* Into the warehouse's `folder`. One whose catalog is in PostgreSQL has only that of its storage. */
nilas_status nl_sidecars_restore(nl_ctx *ctx, const nl_map *sidecars, const char *backup, const char *folder,
                                 nilas_error *err);

/* Appends every commit that gc has left readable. */
nilas_status nl_retained_commits(nl_catalog *catalog, nl_stops *out, nilas_error *err);

#endif
