/* Showing one version of a table to engines that are given only its folder.
 *
 * Some of them follow metadata/version-hint.text, which Java takes only as a number N that names
 * metadata/vN.metadata.json. Others take the file with the highest number, in any folder below metadata/. So
 * the version is copied, or linked, to the next vN.metadata.json, and the hint is set to N. These numbers
 * start above all that a catalog's own files have, whichever branch wrote those. They have no gaps, since
 * Java refreshes by looking for N + 1, and a file never changes, since engines cache by name.
 *
 * `file` is a metadata file in the table's metadata/ folder. Nothing here is synced. */
#ifndef NL_ICEBERG_SPEC_FOLDER_H
#define NL_ICEBERG_SPEC_FOLDER_H

#include "base/arena.h"
#include "base/ctx.h"

/* Readers hold the number in 31 bits. */
#define NL_FIRST_SHOWN_NUMBER 1000000000

/* `text` is the file's, or empty to have it read. `previous` is the file shown so far, or NULL; it only saves
 * a request. Several writers may do this at once; each takes a number of its own. */
nilas_status nl_folder_show(nl_ctx *ctx, const char *file, nl_view text, const char *previous,
                            nilas_error *err);
/* Reads ahead what nl_folder_show() would have to, in an object store. */
void nl_folder_prepare(nl_ctx *ctx, const char *file, const char *previous);
/* Whether every kind of reader finds `file`. If not, showing it again with `previous` NULL mends that. */
bool nl_folder_shows(nl_ctx *ctx, const char *file);
/* Removes the hint. */
nilas_status nl_folder_hide(nl_ctx *ctx, const char *file, nilas_error *err);
/* What readers need: the hint, the file that it names, and the next, which a writer may be about to name. */
#define NL_SHOWN_FILES 3
nilas_status nl_folder_files(nl_ctx *ctx, const char *file, nl_arena *arena, const char *out[NL_SHOWN_FILES],
                             nilas_error *err);

#endif
