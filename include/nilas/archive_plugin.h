/* Plugins that add columns to an archive's index from a file's content. A plugin needs only this header: it
 * calls nothing in libnilas, so it links against nothing. */
#ifndef NILAS_ARCHIVE_PLUGIN_H
#define NILAS_ARCHIVE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

/* The file that a plugin is asked about. Good only during that call. */
typedef struct nilas_archive_file {
    size_t size;      /* Of this struct. Later releases may add members at the end. */
    const char *path; /* Inside the archive. */
    uint64_t length;
    /* Exactly `len` bytes. NILAS_INVALID for a range past the end. */
    nilas_status (*read)(struct nilas_archive_file *file, uint64_t offset, void *out, size_t len);
    /* Copies `value`. NILAS_INVALID unless `column` is one of the plugin's and `value` is UTF-8 of at most
     * 4,095 bytes. An empty value, like one that is never set, is null. */
    nilas_status (*set)(struct nilas_archive_file *file, const char *column, const char *value);
} nilas_archive_file;

typedef struct nilas_archive_plugin {
    size_t size; /* sizeof(nilas_archive_plugin) */
    const char *name;
    uint32_t version;            /* Raise it whenever the same file would be described differently. */
    const char *const *suffixes; /* Ends of the paths that it wants, then NULL; "" wants every file. */
    const char *const *columns;  /* Names of lower-case letters, digits and underscores, then NULL. */
    /* Runs on several threads at once. What it sets must depend only on the file's path and bytes.
     * NILAS_INVALID means "not one of mine": what it set is dropped, and the file is archived all the same.
     * Any other failure stops the command. */
    nilas_status (*describe)(void *user, nilas_archive_file *file);
    void *user;
} nilas_archive_plugin;

/* A shared library given to `nilas archive ... --plugin` exports a nilas_archive_plugin under this name. */
#define NILAS_ARCHIVE_PLUGIN_SYMBOL "nilas_plugin"

#endif
