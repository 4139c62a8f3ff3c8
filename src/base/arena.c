#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>

#define ALIGNMENT 16
/* With its header, the most that glibc serves as a small request. A larger one first sweeps its free lists.
 */
#define MIN_BLOCK_BYTES ((size_t)976)
#define MAX_BLOCK_BYTES ((size_t)1 << 20)

typedef struct nl_arena_block {
    struct nl_arena_block *next;
    _Alignas(ALIGNMENT) uint8_t bytes[];
} block;

static void *take_from_new_block(nl_arena *arena, size_t size)
{
    size_t usual = NL_MIN(NL_MAX(arena->total_bytes, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES);
    size_t cap = NL_MAX(size, usual);
    block *fresh = cap < SIZE_MAX / 2 ? malloc(sizeof *fresh + cap) : NULL;
    if (!fresh) {
        arena->failed = true;
        return NULL;
    }
    fresh->next = arena->blocks;
    arena->blocks = fresh;
    arena->total_bytes += cap;
    if (cap - size >= arena->left) {
        arena->next = fresh->bytes + size;
        arena->left = cap - size;
    }
    return fresh->bytes;
}

static void *take(nl_arena *arena, size_t size, size_t alignment)
{
    size_t padding = (0 - (uintptr_t)arena->next) & (alignment - 1);
    if (padding >= arena->left || size > arena->left - padding) return take_from_new_block(arena, size);
    void *bytes = arena->next + padding;
    arena->next += padding + size;
    arena->left -= padding + size;
    return bytes;
}

void *nl_arena_alloc(nl_arena *arena, size_t count, size_t item_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size)) size = SIZE_MAX;
    void *bytes = take(arena, size, ALIGNMENT);
    return bytes ? memset(bytes, 0, size) : NULL;
}

char *nl_arena_copy(nl_arena *arena, const void *data, size_t len)
{
    char *copy = take(arena, len + 1, 1);
    if (!copy) return NULL;
    if (len) memcpy(copy, data, len);
    copy[len] = 0;
    return copy;
}

char *nl_arena_str(nl_arena *arena, const char *text)
{
    return text ? nl_arena_copy(arena, text, strlen(text)) : NULL;
}

char *nl_arena_printf(nl_arena *arena, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    if (len < 0) {
        arena->failed = true;
        return NULL;
    }
    char *copy = nl_arena_copy(arena, text, (size_t)len);
    free(text);
    return copy;
}

void nl_arena_absorb(nl_arena *into, nl_arena *from)
{
    block **end = &from->blocks;
    while (*end) end = &(*end)->next;
    *end = into->blocks;
    into->blocks = from->blocks;
    into->total_bytes += from->total_bytes;
    into->failed |= from->failed;
    *from = (nl_arena){0};
}

void nl_arena_free(nl_arena *arena)
{
    for (block *at = arena->blocks, *next; at; at = next) {
        next = at->next;
        free(at);
    }
    *arena = (nl_arena){0};
}
