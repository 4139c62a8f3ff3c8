/* What all calls share: options, results, and the context of long calls. Part of nilas.h. */
#ifndef NILAS_CONTEXT_H
#define NILAS_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arrow.h"
#include "status.h"

#ifdef __cplusplus
#define NILAS_API extern "C" __attribute__((visibility("default")))
#else
#define NILAS_API __attribute__((visibility("default")))
#endif

/* A pointer to options that last until the end of the enclosing block, for C callers:
 *     nilas_table_scan(NULL, table, NILAS_OPTIONS(nilas_scan_options, .where = "id > 7"), &stream, &err); */
#define NILAS_OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

/* The version of the library that is running, such as "0.1.0". */
NILAS_API const char *nilas_version(void);
/* Frees a string that the library returned. */
NILAS_API void nilas_free(void *text);

/* Threads, memory, cancellation and progress. Wherever a call takes a context, NULL means the defaults. */
typedef struct nilas_context nilas_context;

typedef struct nilas_context_options {
    size_t size;
    size_t threads;      /* Default: NILAS_THREADS, else all cores. */
    size_t memory_bytes; /* What one call may buffer. Default: NILAS_MEMORY_MB, else 256 MiB. */
    /* Any thread may make these two calls, and several at once. `total` is 0 when it is not known. */
    void (*on_progress)(void *user, const char *stage, const char *unit, uint64_t done, uint64_t total);
    void (*on_message)(void *user, const char *text); /* A warning or advice. */
    void *user;
} nilas_context_options;

NILAS_API nilas_status nilas_context_new(const nilas_context_options *options, nilas_context **out,
                                         nilas_error *err);
/* Makes the calls, transactions and streams that use it fail soon with NILAS_CANCELLED, now and from now on.
 * Safe in a signal handler. */
NILAS_API void nilas_context_cancel(nilas_context *context);
/* Transactions and streams that use it may go on; so may its callbacks, until they end. */
NILAS_API void nilas_context_free(nilas_context *context);

#endif
