/* Taking one small member out of a package. NILAS_INVALID means that the file is not of that format, has no
 * such member, or is past a limit. */
#ifndef NL_ARCHIVE_PLUGINS_UNPACK_H
#define NL_ARCHIVE_PLUGINS_UNPACK_H

#include "base/buf.h"
#include "nilas/archive_plugin.h"

#define NL_UNPACK_MAX_MEMBER_BYTES ((size_t)4 << 20)
#define NL_UNPACK_MAX_TAR_BYTES ((uint64_t)1 << 30)

/* Of a gzipped tar: the member `name` of a top-level folder. */
nilas_status nl_unpack_tar_member(nilas_archive_file *file, const char *name, nl_buf *out);

/* Of a zip: calls `visit` with each member whose name matches the fnmatch() `pattern`, until it returns
 * anything but NILAS_INVALID. */
nilas_status nl_unpack_zip_members(nilas_archive_file *file, const char *pattern,
                                   nilas_status (*visit)(nilas_archive_file *file, nl_view content));

#endif
