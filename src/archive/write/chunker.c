/* A cheap sum of the 8 bytes before a place, taken for many places at once, lets about one in 1,024 through.
 * Of those, the one whose 64 bytes before it have the lowest hash wins. A rolling hash would cost several
 * times as much, and one that cuts below a threshold must cut blindly when it finds none. */
#include "archive/write/chunker.h"

#include <xxhash.h>

#include "base/cpu.h"

#define CONTEXT_BYTES 64
#define STEP 64
/* Multiplying by this gathers the lowest bit of each byte in the top byte. */
#define GATHER_BITS 0x0102040810204080U

typedef uint16_t lanes __attribute__((vector_size(32), aligned(1), may_alias));
typedef uint64_t quarters __attribute__((vector_size(32)));

/* A bit for each of the STEP places from `start` on. */
static inline __attribute__((always_inline)) uint64_t candidates(const uint8_t *start)
{
    lanes hits[4]; /* The even places of the first half, its odd ones, and the same of the second. */
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        const uint8_t *at = start + i / 2 * sizeof(lanes) + i % 2;
#define WORD(back) (*(const lanes *)(at - (back)))
        lanes sum = WORD(8) * 0x9E37 + WORD(6) * 0x85EB + WORD(4) * 0xC2B3 + WORD(2) * 0x27D5 + 0x8000;
#undef WORD
        hits[i] = (sum >> 6) - 1; /* Only a sum below 64 sets the top bit. */
    }
    quarters any = (quarters)((hits[0] | hits[1] | hits[2] | hits[3]) & 0x8000);
    if (__builtin_expect(!(any[0] | any[1] | any[2] | any[3]), 1)) return 0;
    uint64_t found = 0;
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        quarters flags = (quarters)(hits[2 * half] >> 15 | hits[2 * half + 1] >> 15 << 8);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) found |= flags[i] * GATHER_BITS >> 56 << (32 * half + 8 * i);
    }
    return found;
}

static inline __attribute__((always_inline)) uint32_t find_cut(const uint8_t *block)
{
    uint32_t cut = NL_BLOCK_BYTES;
    uint64_t lowest = UINT64_MAX;
    for (uint32_t start = NL_CHUNK_MIN_BYTES + 1; start < NL_BLOCK_BYTES; start += STEP) {
        for (uint64_t found = candidates(block + start); found; found &= found - 1) {
            uint32_t at = start + (uint32_t)__builtin_ctzll(found);
            uint64_t hash = XXH3_64bits(block + at - CONTEXT_BYTES, CONTEXT_BYTES);
            if (hash > lowest) continue;
            lowest = hash;
            cut = at;
        }
    }
    return cut;
}

#if NL_HAVE_AVX2
NL_TARGET_AVX2 static uint32_t find_cut_avx2(const uint8_t *block)
{
    return find_cut(block);
}
#endif

uint32_t nl_chunk_cut(const uint8_t *block)
{
#if NL_HAVE_AVX2
    if (nl_cpu_has_avx2()) return find_cut_avx2(block);
#endif
    return find_cut(block);
}
