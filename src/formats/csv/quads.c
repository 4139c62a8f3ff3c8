/* Each field takes a lane of 64 bits, with its first character in the lowest byte. */
#include "formats/csv/quads.h"

#include "base/cpu.h"
#include "formats/text/numeral.h"

#if NL_HAVE_AVX2
#include <immintrin.h>

#define INLINE NL_TARGET_AVX2 static inline __attribute__((always_inline))
#define LANES(value) _mm256_set1_epi64x((long long)(value))
#define BYTES(value) _mm256_set1_epi8((char)(value))
#define TABLE(...) _mm256_broadcastsi128_si256(_mm_setr_epi8(__VA_ARGS__))

typedef struct quad {
    const uint8_t *at[NL_CSV_QUAD];
    __m256i len;
} quad;

INLINE __m256i load_lanes(const void *a, const void *b, const void *c, const void *d)
{
    __m256i low = _mm256_blend_epi32(LANES(nl_load_u64(a)), LANES(nl_load_u64(b)), 0x0c);
    __m256i high = _mm256_blend_epi32(LANES(nl_load_u64(c)), LANES(nl_load_u64(d)), 0xc0);
    return _mm256_blend_epi32(low, high, 0xf0);
}

INLINE quad quad_at(nl_csv_cells cells, size_t row)
{
    const uint32_t *a = cells.starts + cells.rows[row], *b = cells.starts + cells.rows[row + 1];
    const uint32_t *c = cells.starts + cells.rows[row + 2], *d = cells.starts + cells.rows[row + 3];
    __m256i both = load_lanes(a, b, c, d);
    __m256i span = _mm256_sub_epi64(_mm256_srli_epi64(both, 32), _mm256_and_si256(both, LANES(UINT32_MAX)));
    return (quad){{cells.text + *a, cells.text + *b, cells.text + *c, cells.text + *d},
                  _mm256_sub_epi64(span, LANES(1))};
}

INLINE __m256i words_at(quad fields, size_t skip)
{
    return load_lanes(fields.at[0] + skip, fields.at[1] + skip, fields.at[2] + skip, fields.at[3] + skip);
}

INLINE bool any_set(__m256i bits)
{
    return !_mm256_testz_si256(bits, bits);
}

/* A number of at most 8 characters, without its sign. */
typedef struct number {
    __m256i negative; /* All ones, or none. */
    __m256i len;
    __m256i bytes; /* Each less '0', with the last in the highest byte and zeros before the first. */
    __m256i begins_with_zero;
    __m256i wrong;
} number;

INLINE number numbers_of(quad fields)
{
    __m256i words = words_at(fields, 0);
    __m256i negative = _mm256_cmpeq_epi64(_mm256_and_si256(words, LANES(0xff)), LANES('-'));
    __m256i len = _mm256_add_epi64(fields.len, negative);
    words = _mm256_xor_si256(_mm256_srlv_epi64(words, _mm256_and_si256(negative, LANES(8))), BYTES('0'));
    return (number){
        negative, len, _mm256_sllv_epi64(words, _mm256_slli_epi64(_mm256_sub_epi64(LANES(8), len), 3)),
        _mm256_cmpeq_epi64(_mm256_and_si256(words, LANES(0xff)), _mm256_setzero_si256()),
        _mm256_or_si256(_mm256_cmpgt_epi64(fields.len, LANES(8)), _mm256_cmpgt_epi64(LANES(1), len))};
}

INLINE __m256i not_digits(__m256i bytes)
{
    return _mm256_subs_epu8(bytes, BYTES(9));
}

/* Each two digits as one number of 16 bits. */
INLINE __m256i sum_pairs(__m256i digits)
{
    return _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
}

INLINE __m256i sum_digits(__m256i digits)
{
    __m256i fours = _mm256_madd_epi16(sum_pairs(digits), _mm256_set1_epi32(1 << 16 | 100));
    return _mm256_add_epi64(_mm256_mul_epu32(fours, LANES(10000)), _mm256_srli_epi64(fours, 32));
}

/* "007" may be a code. */
INLINE __m256i leading_zeros(number in, __m256i whole_digits)
{
    return _mm256_and_si256(in.begins_with_zero, _mm256_cmpgt_epi64(whole_digits, LANES(1)));
}

INLINE bool read_longs(quad fields, uint8_t *to)
{
    number in = numbers_of(fields);
    if (any_set(_mm256_or_si256(_mm256_or_si256(in.wrong, not_digits(in.bytes)), leading_zeros(in, in.len))))
        return false;
    _mm256_storeu_si256((void *)to,
                        _mm256_sub_epi64(_mm256_xor_si256(sum_digits(in.bytes), in.negative), in.negative));
    return true;
}

/* Of numbers below 2^52. */
INLINE __m256d as_doubles(__m256i numbers)
{
    __m256d offset = _mm256_set1_pd(0x1p52);
    return _mm256_sub_pd(_mm256_or_pd(_mm256_castsi256_pd(numbers), offset), offset);
}

/* `seen` gains a bit for each spelling: twice the fraction's length, and 1 if it ends with a zero. */
INLINE bool read_doubles(quad fields, uint8_t mark, uint8_t *to, __m256i *seen)
{
    const __m256i none = _mm256_setzero_si256();
    number in = numbers_of(fields);
    __m256i marks = _mm256_cmpeq_epi8(in.bytes, BYTES(mark ^ '0'));
    __m256i mark_bits = _mm256_and_si256(marks, BYTES(1));
    __m256i has_mark = _mm256_xor_si256(_mm256_cmpeq_epi64(marks, none), BYTES(0xff));
    __m256i before = _mm256_and_si256(_mm256_sub_epi64(mark_bits, LANES(1)), has_mark);
    __m256i not_after = _mm256_or_si256(before, marks);
    __m256i digits = _mm256_or_si256(_mm256_slli_epi64(_mm256_and_si256(in.bytes, before), 8),
                                     _mm256_andnot_si256(not_after, in.bytes));
    __m256i places =
        _mm256_and_si256(_mm256_sad_epu8(_mm256_andnot_si256(not_after, BYTES(1)), none), has_mark);
    __m256i whole = _mm256_add_epi64(_mm256_sub_epi64(in.len, places), has_mark);
    __m256i wrong = _mm256_or_si256(in.wrong, _mm256_andnot_si256(marks, not_digits(in.bytes)));
    wrong = _mm256_or_si256(wrong, _mm256_and_si256(mark_bits, before)); /* A second mark. */
    wrong = _mm256_or_si256(wrong, _mm256_and_si256(has_mark, _mm256_cmpeq_epi64(places, none)));
    wrong = _mm256_or_si256(wrong, _mm256_cmpeq_epi64(whole, none));
    if (any_set(_mm256_or_si256(wrong, leading_zeros(in, whole)))) return false;

    __m256i powers = _mm256_setr_epi32(1, 10, 100, 1000, 10000, 100000, 1000000, 10000000);
    __m256i power = _mm256_and_si256(_mm256_permutevar8x32_epi32(powers, places), LANES(UINT32_MAX));
    /* Both are exact doubles, so the quotient is correctly rounded. */
    __m256d value = _mm256_div_pd(as_doubles(sum_digits(digits)), as_doubles(power));
    _mm256_storeu_pd((void *)to,
                     _mm256_or_pd(value, _mm256_castsi256_pd(_mm256_slli_epi64(in.negative, 63))));
    __m256i ends_with_zero = _mm256_cmpeq_epi64(_mm256_srli_epi64(digits, 56), none);
    __m256i spelling = _mm256_sub_epi64(_mm256_add_epi64(places, places), ends_with_zero);
    *seen = _mm256_or_si256(*seen, _mm256_sllv_epi64(LANES(1), spelling));
    return true;
}

INLINE uint8_t shapes_of(__m256i seen)
{
    __m128i half = _mm_or_si128(_mm256_castsi256_si128(seen), _mm256_extracti128_si256(seen, 1));
    uint8_t shapes = 0;
    for (uint64_t bits = (uint64_t)(_mm_cvtsi128_si64(half) | _mm_extract_epi64(half, 1)); bits;
         bits &= bits - 1) {
        size_t spelling = (size_t)__builtin_ctzll(bits);
        shapes |= nl_fraction_shape(spelling / 2, spelling % 2 ? '0' : '1');
    }
    return shapes;
}

/* The days are counted as in nl_quick_days(), which also leaves out the leap day. */
INLINE bool read_dates(quad fields, uint8_t *to)
{
    if (any_set(_mm256_xor_si256(fields.len, LANES(10)))) return false;
    __m256i head = _mm256_and_si256(_mm256_xor_si256(words_at(fields, 0), BYTES('0')), LANES(UINT32_MAX));
    __m256i tail = _mm256_xor_si256(words_at(fields, 2), LANES(nl_load_u64("00-00-00")));
    __m256i digits = _mm256_or_si256(
        head, _mm256_shuffle_epi8(tail, TABLE(-1, -1, -1, -1, 3, 4, 6, 7, -1, -1, -1, -1, 11, 12, 14, 15)));
    __m256i pairs = sum_pairs(digits);
    __m256i month = _mm256_and_si256(_mm256_srli_epi64(pairs, 32), LANES(0xffff));
    __m256i day = _mm256_srli_epi64(pairs, 48);
    __m256i lengths = TABLE(0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0, 0, 0);
    __m256i wrong = _mm256_or_si256(not_digits(digits), _mm256_and_si256(tail, LANES(0xff0000ff0000)));
    wrong = _mm256_or_si256(wrong, _mm256_cmpgt_epi64(month, LANES(12)));
    wrong = _mm256_or_si256(wrong, _mm256_cmpgt_epi64(day, _mm256_shuffle_epi8(lengths, month)));
    if (any_set(_mm256_or_si256(wrong, _mm256_cmpeq_epi64(day, _mm256_setzero_si256())))) return false;

    __m256i early = _mm256_cmpgt_epi64(LANES(3), month);
    __m256i year = _mm256_madd_epi16(pairs, LANES(1 << 16 | 100));
    year = _mm256_add_epi64(_mm256_add_epi64(year, LANES(400)), early);
    month = _mm256_add_epi64(month, _mm256_and_si256(early, LANES(12)));
    __m256i century = _mm256_srli_epi64(_mm256_mul_epu32(year, LANES(5243)), 19);
    __m256i days = _mm256_sub_epi64(_mm256_srli_epi64(_mm256_mul_epu32(year, LANES(1461)), 2), century);
    /* From March, which is 3, each month adds 30.6 days. */
    __m256i since_march =
        _mm256_srli_epi64(_mm256_sub_epi64(_mm256_mul_epu32(month, LANES(979)), LANES(2919)), 5);
    days = _mm256_add_epi64(_mm256_add_epi64(days, _mm256_srli_epi64(century, 2)),
                            _mm256_add_epi64(since_march, day));
    days = _mm256_permutevar8x32_epi32(_mm256_sub_epi64(days, LANES(719468 + 146097 + 1)),
                                       _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(days));
    return true;
}

NL_TARGET_AVX2 static size_t read_avx2(nl_kind kind, uint8_t mark, nl_csv_cells cells, uint8_t *values,
                                       uint8_t *shapes)
{
    size_t end = cells.count - cells.count % NL_CSV_QUAD;
    size_t row = 0;
    if (kind == NL_LONG) {
        while (row < end && read_longs(quad_at(cells, row), values + row * sizeof(int64_t)))
            row += NL_CSV_QUAD;
    } else if (kind == NL_DATE) {
        while (row < end && read_dates(quad_at(cells, row), values + row * sizeof(int32_t)))
            row += NL_CSV_QUAD;
    } else if (kind == NL_DOUBLE && mark) {
        __m256i seen = _mm256_setzero_si256();
        while (row < end && read_doubles(quad_at(cells, row), mark, values + row * sizeof(double), &seen))
            row += NL_CSV_QUAD;
        *shapes |= shapes_of(seen);
    }
    return row;
}
#endif

size_t nl_csv_read_quads(nl_kind kind, uint8_t mark, nl_csv_cells cells, uint8_t *values, uint8_t *shapes)
{
#if NL_HAVE_AVX2
    if (nl_cpu_has_avx2()) return read_avx2(kind, mark, cells, values, shapes);
#endif
    (void)kind, (void)mark, (void)cells, (void)values, (void)shapes;
    return 0;
}
