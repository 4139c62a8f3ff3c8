/* The inner loops that Parquet's encodings share. Private to formats/parquet/. */
#ifndef NL_FORMATS_PARQUET_BITS_H
#define NL_FORMATS_PARQUET_BITS_H

#include "base/buf.h"

static inline unsigned nl_pq_bit_width(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* Packed values come in groups of 8, which take `width` bytes, so `count` is a multiple of 8.
 * These read, or write, up to 32 bytes past the last group: use them within an nl_buf. */
void nl_pq_unpack32(const uint8_t *from, unsigned width, uint32_t *to, size_t count);
void nl_pq_unpack64(const uint8_t *from, unsigned width, uint64_t *to, size_t count);
void nl_pq_pack32(const uint32_t *from, unsigned width, uint8_t *to, size_t count);
void nl_pq_pack64(const uint64_t *from, unsigned width, uint8_t *to, size_t count);

/* Writes `count` bits from bit `start` on, set where a byte is at least `threshold`, and returns how many
 * are set. Clears the rest of the last byte, and may write 8 bytes past it. */
size_t nl_pq_bits_from_bytes(const uint8_t *from, size_t count, uint8_t threshold, uint8_t *bits,
                             size_t start);

/* Between values of `width` bytes and `width` streams of one byte a value, `stride` bytes apart. */
void nl_pq_split_streams(const uint8_t *values, size_t width, size_t count, uint8_t *streams, size_t stride);
void nl_pq_join_streams(const uint8_t *streams, size_t stride, size_t width, size_t count, uint8_t *values);

#endif
