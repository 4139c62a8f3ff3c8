/* Matching the names of columns as people retype them. */
#ifndef NL_FORMATS_INPUT_NAMES_H
#define NL_FORMATS_INPUT_NAMES_H

#include "base/arena.h"

/* For each of `names`, the index in `targets` of the same name; else of the only free one that differs in
 * case, in padding, or in having spaces or hyphens for underscores; else -1. No target is given twice.
 * The result lies in `arena`, and is NULL when memory ran out. */
int *nl_names_match(const char *const *names, size_t count, const char *const *targets, size_t target_count,
                    nl_arena *arena);

#endif
