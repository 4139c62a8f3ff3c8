#include "base/block.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SMALLEST_BITS 16
#define LARGEST_BITS 25
#define STEPS 4 /* Sizes between one power of two and the next. */
#define SLOTS 1024
/* A few of each small size are kept even when a stock of another size has taken all the room. */
#define SURE_SLOTS 8
#define SURE_BYTES ((size_t)256 << 10)

/* A kept block would hide a use after free from the sanitizer. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(SANITIZED)
static const size_t max_kept_bytes = 0;
#else
static const size_t max_kept_bytes = (size_t)128 << 20;
#endif

/* Slots are exchanged and never locked, so a fork can happen at any moment. */
static _Atomic(void *) kept[(LARGEST_BITS - SMALLEST_BITS) * STEPS][SLOTS];
static atomic_size_t kept_bytes;

static int top_bit(size_t size)
{
    return 63 - __builtin_clzll(size);
}

static _Atomic(void *) *slots_for(size_t size)
{
    int bits = top_bit(size);
    if (!max_kept_bytes || bits < SMALLEST_BITS || bits >= LARGEST_BITS) return NULL;
    return kept[(size_t)(bits - SMALLEST_BITS) * STEPS + ((size >> (bits - 2)) & (STEPS - 1))];
}

static size_t round_size(size_t size)
{
    if (size < (size_t)1 << SMALLEST_BITS) return size;
    size_t step = (size_t)1 << (top_bit(size) - 2);
    return (size + step - 1) & ~(step - 1);
}

static void *take(size_t size)
{
    _Atomic(void *) *slots = slots_for(size);
    for (size_t i = 0; slots && i < SLOTS; i++) {
        if (!atomic_load_explicit(&slots[i], memory_order_relaxed)) continue;
        void *block = atomic_exchange(&slots[i], NULL);
        if (!block) continue;
        atomic_fetch_sub(&kept_bytes, size);
        return block;
    }
    return NULL;
}

/* Blocks of the sizes that are kept are mapped one by one. Long-lived as they are, in the C library's heap
 * they would pin the gaps between them, and a long load would grow. */
static void *map_block(size_t size)
{
    void *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return area == MAP_FAILED ? NULL : area;
}

void *nl_block_resize(void *block, size_t old_size, size_t used, size_t *size)
{
    size_t least = round_size(*size);
    *size = least;
    if (!slots_for(least) && (!block || !slots_for(old_size))) return realloc(block, least);
    /* A somewhat larger block will do, so that needs which vary do not leave a stock of every size. */
    void *fresh = NULL;
    for (size_t fit = least; !fresh && fit < 2 * least && slots_for(fit); fit = round_size(fit + 1))
        if ((fresh = take(fit))) *size = fit;
    if (!fresh) fresh = slots_for(least) ? map_block(least) : malloc(least);
    if (!fresh) return NULL;
    if (block) memcpy(fresh, block, used);
    nl_block_free(block, old_size);
    return fresh;
}

void nl_block_free(void *block, size_t size)
{
    _Atomic(void *) *slots = block ? slots_for(size) : NULL;
    if (!slots) {
        free(block);
        return;
    }
    bool room = atomic_fetch_add(&kept_bytes, size) + size <= max_kept_bytes;
    size_t usable = room ? SLOTS : size < SURE_BYTES ? SURE_SLOTS : 0;
    for (size_t i = 0; i < usable; i++) {
        void *empty = NULL;
        if (atomic_compare_exchange_strong(&slots[i], &empty, block)) return;
    }
    atomic_fetch_sub(&kept_bytes, size);
    munmap(block, size);
}

void nl_blocks_trim(void)
{
    for (size_t size = (size_t)1 << SMALLEST_BITS; slots_for(size); size = round_size(size + 1))
        for (void *block; (block = take(size));) munmap(block, size);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
