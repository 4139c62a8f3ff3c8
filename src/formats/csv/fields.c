/* Fields are found 64 bytes at a time, as bit masks: the parity of the quotes before a byte says whether it
 * is quoted. That holds only if every quote that opens stands at the start of a field, so each block checks
 * it, and drops the quotes that do not. */
#include "formats/csv/fields.h"

#include "base/cpu.h"

#if NL_HAVE_AVX2
#include <immintrin.h>
#endif

#define BLOCK 64

typedef struct masks {
    uint64_t quotes;
    uint64_t delimiters;
    uint64_t feeds;
    uint64_t returns;
} masks;

typedef masks (*find_fn)(const uint8_t *block, uint8_t delimiter, uint8_t quote);
/* Writes the positions after the set bits of the block at `at`, and up to eight numbers more. */
typedef void (*put_fn)(uint32_t *out, uint64_t bits, size_t at);

NL_ALWAYS_INLINE uint64_t match_portable(const uint8_t *block, uint8_t byte)
{
    uint64_t mask = 0;
    for (size_t i = 0; i < BLOCK; i += 8) {
        uint64_t word = nl_load_u64(block + i) ^ NL_EACH_BYTE(byte);
        uint64_t zeros = ~(((word & NL_EACH_BYTE(0x7f)) + NL_EACH_BYTE(0x7f)) | word) & NL_EACH_BYTE(0x80);
        mask |= (zeros * UINT64_C(0x0002040810204081)) >> 56 << i;
    }
    return mask;
}

static inline masks find_portable(const uint8_t *block, uint8_t delimiter, uint8_t quote)
{
    return (masks){match_portable(block, quote), match_portable(block, delimiter),
                   match_portable(block, '\n'), match_portable(block, '\r')};
}

typedef struct scan {
    nl_view text;
    uint8_t delimiter;
    uint8_t quote;
    uint64_t quoted;   /* All ones if the last block ended inside quotes. */
    uint64_t may_open; /* 1 if a quote may open at the next block's first byte. */
    uint64_t any_quotes;
    uint64_t ended;       /* 1 if the last block's last byte ends a field, or none came before. */
    uint64_t inner_quote; /* 1 if that byte is a quote that begins no field. */
    uint64_t any_inner_quotes;
    uint64_t breaks; /* The last block's line ends inside quotes. */
} scan;

static inline scan scan_of(nl_view text, const nl_csv_dialect *dialect)
{
    return (scan){
        .text = text, .delimiter = dialect->delimiter, .quote = dialect->quote, .may_open = 1, .ended = 1};
}

static bool needs_walk(const nl_csv_dialect *dialect)
{
    return dialect->escape || dialect->comment.len;
}

NL_ALWAYS_INLINE uint64_t prefix_parity(uint64_t bits)
{
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    return bits ^ bits << 32;
}

static bool only_spaces_precede(const scan *self, size_t at)
{
    const uint8_t *text = self->text.data;
    while (at && text[at - 1] == ' ') at--;
    return !at || text[at - 1] == self->delimiter || text[at - 1] == '\n' || text[at - 1] == '\r';
}

/* Returns the bytes of a block that are quoted, and drops from *quotes those that are plain characters. */
NL_ALWAYS_INLINE uint64_t find_quoted(const scan *self, size_t at, uint64_t *quotes, uint64_t separators)
{
    uint64_t excused = self->may_open;
    for (;;) {
        uint64_t quoted = prefix_parity(*quotes) ^ self->quoted;
        uint64_t strays = *quotes & quoted & ~((separators | *quotes) << 1 | excused);
        if (!strays) return quoted;
        uint64_t first = strays & (0 - strays);
        if (only_spaces_precede(self, at + (size_t)__builtin_ctzll(strays)))
            excused |= first;
        else
            *quotes ^= first;
    }
}

/* Returns the bytes of the block at `at` that end a field, and sets those that end a row. */
NL_ALWAYS_INLINE uint64_t scan_block(scan *self, size_t at, find_fn find, uint64_t *row_ends)
{
    masks found = find(self->text.data + at, self->delimiter, self->quote);
    size_t left = self->text.len - at;
    uint64_t valid = left < BLOCK ? (UINT64_C(1) << left) - 1 : UINT64_MAX;
    uint64_t line_ends = found.feeds;
    uint64_t quoted = self->quoted;
    if (found.returns) {
        uint64_t feed_follows = left >= BLOCK && self->text.data[at + BLOCK] == '\n';
        line_ends |= found.returns & ~(found.feeds >> 1 | feed_follows << 63);
    }
    uint64_t separators = (found.delimiters | line_ends) & valid;
    found.quotes &= valid;
    uint64_t all_quotes = found.quotes;
    if (found.quotes && self->quote) {
        quoted = find_quoted(self, at, &found.quotes, separators);
        self->quoted = 0 - (quoted >> 63);
        self->any_quotes = 1;
    }
    self->may_open = (separators | found.quotes) >> 63;
    self->breaks = line_ends & valid & quoted;
    *row_ends = line_ends & valid & ~quoted;
    uint64_t ends = separators & ~quoted;
    uint64_t late_quotes = all_quotes & ~(ends << 1 | self->ended);
    self->any_inner_quotes |=
        (late_quotes << 1 | self->inner_quote) & ~(ends | (found.returns & ~quoted)) & valid;
    self->inner_quote = late_quotes >> 63;
    self->ended = ends >> 63;
    return ends;
}

NL_ALWAYS_INLINE size_t cut_with(scan self, find_fn find)
{
    size_t whole = 0;
    for (size_t at = 0; at < self.text.len; at += BLOCK) {
        uint64_t row_ends;
        scan_block(&self, at, find, &row_ends);
        if (row_ends) whole = at + BLOCK - (size_t)__builtin_clzll(row_ends);
    }
    return whole;
}

/* Eight at a time, whether or not there are so many, to spare the branches. */
static inline void put_portable(uint32_t *out, uint64_t bits, size_t at)
{
    do {
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) {
            out[i] = (uint32_t)at + 1 + (uint32_t)__builtin_ctzll(bits | UINT64_C(1) << 63);
            bits &= bits - 1;
        }
        out += 8;
    } while (bits);
}

NL_ALWAYS_INLINE bool split_with(scan *state, nl_csv_fields *out, find_fn find, put_fn put)
{
    enum { STRETCH = 16384 };
    scan self = *state;
    size_t field_count = 0;
    size_t row_count = 0;
    for (size_t at = 0; at < self.text.len;) {
        size_t stop = NL_MIN(at + STRETCH, self.text.len);
        size_t most = (stop - at + BLOCK) * sizeof(uint32_t);
        if (!nl_buf_reserve(&out->starts, most) || !nl_buf_reserve(&out->rows, most)) return false;
        uint32_t *starts = nl_csv_starts(out) + 1;
        uint32_t *rows = nl_csv_rows(out) + 1;
        for (; at < stop; at += BLOCK) {
            uint64_t row_ends;
            uint64_t ends = scan_block(&self, at, find, &row_ends);
            put(starts + field_count, ends, at);
            for (; self.breaks && out->break_count < NL_CSV_BREAKS; self.breaks &= self.breaks - 1)
                nl_csv_add_break(out, at + (size_t)__builtin_ctzll(self.breaks));
            for (; row_ends; row_ends &= row_ends - 1)
                rows[row_count++] = (uint32_t)field_count +
                                    (uint32_t)__builtin_popcountll(ends & (row_ends ^ (row_ends - 1)));
            field_count += (size_t)__builtin_popcountll(ends);
        }
        out->starts.len = (field_count + 1) * sizeof(uint32_t);
        out->rows.len = (row_count + 1) * sizeof(uint32_t);
    }
    out->row_count = row_count;
    *state = self;
    return true;
}

#if NL_HAVE_AVX2
NL_TARGET_AVX2 static inline uint64_t match_avx2(__m256i low, __m256i high, uint8_t byte)
{
    __m256i wanted = _mm256_set1_epi8((char)byte);
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, wanted)) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, wanted)) << 32;
}

NL_TARGET_AVX2 static inline masks find_avx2(const uint8_t *block, uint8_t delimiter, uint8_t quote)
{
    __m256i low = _mm256_loadu_si256((const void *)block);
    __m256i high = _mm256_loadu_si256((const void *)(block + 32));
    return (masks){match_avx2(low, high, quote), match_avx2(low, high, delimiter),
                   match_avx2(low, high, '\n'), match_avx2(low, high, '\r')};
}

/* For each value of a byte, its set bits' places, counted from 1: a byte each, the lowest first. */
#define BIT(byte, i) ((byte) >> (i)&1)
#define PUSH(byte, i, later) ((later) << 8 * BIT(byte, i) | (uint64_t)((i) + 1) * BIT(byte, i))
#define PUSH_4(byte, i, later) \
    PUSH(byte, i, PUSH(byte, (i) + 1, PUSH(byte, (i) + 2, PUSH(byte, (i) + 3, later))))
#define PLACES(byte) PUSH_4(byte, 0, PUSH_4(byte, 4, UINT64_C(0)))
#define PLACES_4(byte) PLACES(byte), PLACES((byte) + 1), PLACES((byte) + 2), PLACES((byte) + 3)
#define PLACES_16(byte) PLACES_4(byte), PLACES_4((byte) + 4), PLACES_4((byte) + 8), PLACES_4((byte) + 12)
#define PLACES_64(byte) \
    PLACES_16(byte), PLACES_16((byte) + 16), PLACES_16((byte) + 32), PLACES_16((byte) + 48)

static const uint64_t places[] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};

NL_TARGET_AVX2 static inline void put_avx2(uint32_t *out, uint64_t bits, size_t at)
{
    __m256i base = _mm256_set1_epi32((int)at);
#pragma GCC unroll 8
    for (size_t i = 0; i < BLOCK; i += 8) {
        size_t byte = bits >> i & 0xff;
        __m256i found = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&places[byte]));
        _mm256_storeu_si256((void *)out, _mm256_add_epi32(found, base));
        out += __builtin_popcountll(byte);
        base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
    }
}

NL_TARGET_AVX2 static size_t cut_avx2(const scan *state)
{
    return cut_with(*state, find_avx2);
}

NL_TARGET_AVX2 static bool split_avx2(scan *state, nl_csv_fields *out)
{
    return split_with(state, out, find_avx2, put_avx2);
}
#endif

static size_t cut(nl_view text, const nl_csv_dialect *dialect)
{
    scan state = scan_of(text, dialect);
#if NL_HAVE_AVX2
    if (nl_cpu_has_avx2()) return cut_avx2(&state);
#endif
    return cut_with(state, find_portable);
}

/* A late place where a field is sure to begin, whatever came before; or 0. It follows a lone quote that ends
 * a field and begins none: that quote closes the field if it is quoted, and is a plain character if not. */
static size_t late_field_start(nl_view text, const nl_csv_dialect *dialect)
{
    enum { NEAREST = 2048, FARTHEST = 8192 };
    const uint8_t *bytes = text.data;
    for (size_t at = text.len - NEAREST; text.len > FARTHEST && at > text.len - FARTHEST; at--) {
        uint8_t before = bytes[at - 1];
        if (bytes[at] == dialect->quote &&
            (bytes[at + 1] == dialect->delimiter || bytes[at + 1] == '\n' ||
             (bytes[at + 1] == '\r' && bytes[at + 2] == '\n')) &&
            before > ' ' && before != dialect->quote && before != dialect->delimiter)
            return at + 2;
    }
    return 0;
}

size_t nl_csv_cut(nl_view text, const nl_csv_dialect *dialect)
{
    if (needs_walk(dialect)) return nl_csv_walk(text, dialect, NULL);
    const uint8_t *feed =
        memchr(text.data, dialect->quote, text.len) ? NULL : memrchr(text.data, '\n', text.len);
    if (feed) return (size_t)(feed + 1 - text.data);
    size_t start = dialect->quote ? late_field_start(text, dialect) : 0;
    size_t whole = start ? cut(nl_view_of(text.data + start, text.len - start), dialect) : 0;
    return whole ? start + whole : cut(text, dialect);
}

static bool split(scan *state, nl_csv_fields *out)
{
#if NL_HAVE_AVX2
    if (nl_cpu_has_avx2()) return split_avx2(state, out);
#endif
    return split_with(state, out, find_portable, put_portable);
}

bool nl_csv_split(nl_view text, const nl_csv_dialect *dialect, nl_csv_fields *out)
{
    *out = (nl_csv_fields){text.data, *dialect, out->starts, out->rows};
    out->starts.len = out->rows.len = 0;
    if (!nl_buf_reserve(&out->starts, text.len / 4 * 3) || !nl_buf_reserve(&out->rows, text.len / 8))
        return false;
    nl_buf_put_u32(&out->starts, 0);
    nl_buf_put_u32(&out->rows, 0);
    if (out->starts.failed || out->rows.failed) return false;
    if (needs_walk(dialect)) {
        nl_csv_walk(text, dialect, out);
        out->has_inner_quotes = true;
        if (out->starts.failed || out->rows.failed) return false;
    } else {
        scan state = scan_of(text, dialect);
        if (!split(&state, out)) return false;
        out->has_quotes = state.any_quotes;
        out->has_inner_quotes = state.any_inner_quotes;
        out->ends_in_quotes = state.quoted;
    }
    if (!out->ends_in_quotes && nl_csv_starts(out)[nl_csv_rows(out)[out->row_count]] < text.len) {
        nl_buf_put_u32(&out->starts, (uint32_t)text.len + 1);
        nl_buf_put_u32(&out->rows, (uint32_t)(out->starts.len / sizeof(uint32_t) - 1));
        out->row_count++;
    }
    return !out->starts.failed && !out->rows.failed;
}

void nl_csv_fields_reset(nl_csv_fields *fields)
{
    nl_buf_free(&fields->starts);
    nl_buf_free(&fields->rows);
    *fields = (nl_csv_fields){0};
}
