/* Paths and locations as text. A location is a local path, "file:" and a path, or "scheme://host/key". */
#ifndef NL_IO_PATH_H
#define NL_IO_PATH_H

#include "base/error.h"

/* The local path inside `location` ("/x", "x", "file:/x", "file:///x"), or NULL for another scheme. */
const char *nl_path_local(const char *location);
/* What follows the last slash. */
const char *nl_path_name(const char *location);
/* What follows `folder` and a slash in `location`, or NULL when it does not lie below. It compares text,
 * with "file:" ignored; see nl_path_is_plain(). */
const char *nl_path_below(const char *folder, const char *location);
/* Whether a relative path has no empty, "." or ".." part, and so stays below its folder. */
bool nl_path_is_plain(const char *relative);

/* These return a string for free(), or NULL when memory ran out. */
char *nl_path_join(const char *folder, const char *name);
/* "." when there is no slash. */
char *nl_path_parent(const char *location);

/* A local path made absolute, with links resolved as far as it exists; any other location as it is. */
nilas_status nl_path_absolute(const char *location, char **out, nilas_error *err);

#endif
