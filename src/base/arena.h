/* Many small allocations that end together. Not for several threads at once. */
#ifndef NL_BASE_ARENA_H
#define NL_BASE_ARENA_H

#include "base/buf.h"

/* Starts as {0}, and may be moved by assignment. A call that runs out of memory returns NULL and sets
 * `failed`, which stays set. */
typedef struct nl_arena {
    struct nl_arena_block *blocks;
    uint8_t *next;
    size_t left;
    size_t total_bytes;
    bool failed;
} nl_arena;

/* `count` zeroed items, aligned for any type; never NULL for a count of 0. */
void *nl_arena_alloc(nl_arena *arena, size_t count, size_t item_size);
#define NL_ARENA_NEW(arena, type, count) ((type *)nl_arena_alloc((arena), (count), sizeof(type)))
/* A copy with a NUL after it; not aligned. */
char *nl_arena_copy(nl_arena *arena, const void *data, size_t len);
/* NULL gives NULL. */
char *nl_arena_str(nl_arena *arena, const char *text);
char *nl_arena_printf(nl_arena *arena, const char *format, ...) NL_PRINTF(2);
/* Moves all that `from` holds into `into`; pointers stay good. */
void nl_arena_absorb(nl_arena *into, nl_arena *from);
/* Leaves `arena` as {0}. */
void nl_arena_free(nl_arena *arena);

#endif
