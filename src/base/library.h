/* Shared libraries that are loaded on first use, because loading them would slow every start. */
#ifndef NL_BASE_LIBRARY_H
#define NL_BASE_LIBRARY_H

/* A handle for dlsym(): of the system's library `soname`, such as "libcurl.so.4", or else of the copy that
 * the Python package bundles. NULL when there is neither. */
void *nl_library_open(const char *soname);

#endif
