#include "formats/parquet/dictionary.h"

#include "base/cpu.h"
#include "base/hash.h"
#include "formats/parquet/bits.h"

#if NL_HAVE_AVX2
#include <immintrin.h>
#endif

#define MAX_ENTRIES ((size_t)UINT16_MAX)
#define MAX_BYTES ((size_t)1 << 20)
#define SHORT_BYTES 16
/* A table of this size stays in the nearest cache. */
#define FIRST_TABLE_BITS 14
/* Among n values drawn from d, about n * n / 2d repeat, and a sample notices nine in ten of those: here, d
 * may be up to 44,000. Fewer values need only half the sample, since no dictionary suits them at a large d.
 */
#define SHORT_COUNT 12000
#define SAMPLE_BITS 11
#define SAMPLE ((size_t)1 << SAMPLE_BITS)
#define LEAST_REPEATS 44
#define GOLDEN 0x9e3779b97f4a7c15ULL

/* Equal for equal values; and only for them, when they are short. */
typedef struct key {
    uint64_t low;
    uint64_t high;
    size_t len;
} key;

#define INLINE static inline __attribute__((always_inline))

INLINE key key_of(nl_view value)
{
    const uint8_t *at = value.data;
    size_t len = value.len;
    if (len > SHORT_BYTES) return (key){nl_hash64(at, len), 0, len};
    if (len >= 4) {
        /* Four overlapping words cover 4 to 16 bytes, with no branch on the length. */
        size_t inward = len / 8 * 4;
        const uint8_t *last = at + len - 4;
        return (key){nl_load_u32(at) | (uint64_t)nl_load_u32(at + inward) << 32,
                     nl_load_u32(last) | (uint64_t)nl_load_u32(last - inward) << 32, len};
    }
    return (key){len ? at[0] | (uint64_t)at[len / 2] << 8 | (uint64_t)at[len - 1] << 16 : 0, 0, len};
}

INLINE uint64_t hash_of(key value)
{
    nl_u128 product = (nl_u128)(value.low ^ GOLDEN) * (value.high ^ 0xc2b2ae3d27d4eb4fULL ^ value.len);
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) * GOLDEN;
}

/* Saves hashing every value of a column of ids. The sample is spread, since values often come in cycles. */
INLINE bool sample_is_distinct(const nl_pq_values *values, size_t width)
{
    size_t count = values->count < SHORT_COUNT ? SAMPLE / 2 : SAMPLE;
    size_t stride = values->count / count;
    if (stride < 4) return false;
    uint16_t seen[4 * SAMPLE] = {0};
    size_t repeats = 0;
    uint64_t jitter = 0;
    for (size_t i = 0; i < count && repeats < LEAST_REPEATS; i++) {
        jitter = jitter * 6364136223846793005ULL + GOLDEN;
        size_t index = i * stride + (size_t)((jitter >> 32) * stride >> 32);
        uint64_t hash = hash_of(key_of(nl_pq_value_at(values, width, index)));
        uint16_t mark = (uint16_t)(hash >> 32) | 1;
        size_t slot = hash >> (62 - SAMPLE_BITS);
        repeats += seen[slot] == mark;
        seen[slot] = mark;
    }
    return repeats < LEAST_REPEATS;
}

static bool looks_distinct(const nl_pq_values *values)
{
    return values->width == 8 ? sample_is_distinct(values, 8) : sample_is_distinct(values, values->width);
}

typedef struct table {
    uint16_t *slots; /* An entry's index and 1, or 0. */
    unsigned bits;
    unsigned max_bits;
    key *keys;
    size_t max_entries;
} table;

static bool add_entry(nl_pq_values *distinct, nl_view value)
{
    if (distinct->width) {
        nl_buf_put_view(&distinct->slots, value);
    } else {
        nl_buf_put_u32(&distinct->slots, (uint32_t)value.len);
        nl_buf_put(&distinct->starts, (const void *)&value.data, sizeof value.data);
    }
    distinct->count++;
    distinct->bytes += value.len;
    return !distinct->slots.failed && !distinct->starts.failed && distinct->bytes <= MAX_BYTES;
}

static void enlarge(table *map, size_t entry_count)
{
    map->bits = map->max_bits;
    size_t mask = ((size_t)1 << map->bits) - 1;
    memset(map->slots, 0, sizeof *map->slots << map->bits);
    for (size_t entry = 0; entry < entry_count; entry++) {
        size_t slot = hash_of(map->keys[entry]) >> (64 - map->bits);
        while (map->slots[slot]) slot = (slot + 1) & mask;
        map->slots[slot] = (uint16_t)(entry + 1);
    }
}

INLINE bool index_values(const nl_pq_values *from, size_t width, table map, nl_pq_values *distinct,
                         uint32_t *indices)
{
    const nl_pq_values values = *from;
    size_t mask = ((size_t)1 << map.bits) - 1;
    for (size_t i = 0; i < values.count; i++) {
        nl_view value = nl_pq_value_at(&values, width, i);
        key wanted = key_of(value);
        size_t slot = hash_of(wanted) >> (64 - map.bits);
        for (; map.slots[slot]; slot = (slot + 1) & mask) {
            size_t entry = map.slots[slot] - 1U;
            const key *held = &map.keys[entry];
            if (held->low == wanted.low && held->high == wanted.high && held->len == wanted.len &&
                (value.len <= SHORT_BYTES || nl_view_equal(value, nl_pq_value_at(distinct, width, entry))))
                break;
        }
        indices[i] = map.slots[slot] - 1U;
        if (map.slots[slot]) continue;
        if (distinct->count == map.max_entries || !add_entry(distinct, value)) return false;
        indices[i] = (uint32_t)distinct->count - 1;
        map.keys[indices[i]] = wanted;
        map.slots[slot] = (uint16_t)distinct->count;
        if (map.bits == map.max_bits || distinct->count <= mask / 8) continue;
        enlarge(&map, distinct->count);
        mask = ((size_t)1 << map.bits) - 1;
    }
    return true;
}

INLINE uint64_t integer_at(const uint8_t *bytes, size_t width)
{
    return width == 4 ? (uint64_t)(int32_t)nl_load_u32(bytes) : nl_load_u64(bytes);
}

/* The same for integers that lie close together, as dates and counts do: each has a slot of its own. */
INLINE bool index_close(const nl_pq_values *values, size_t width, uint64_t least, table map,
                        nl_pq_values *distinct, uint32_t *indices)
{
    const uint8_t *at = values->slots.data;
    for (size_t i = 0, count = values->count; i < count; i++, at += width) {
        uint16_t *slot = &map.slots[integer_at(at, width) - least];
        if (!*slot) {
            if (distinct->count == map.max_entries || !add_entry(distinct, nl_view_of(at, width)))
                return false;
            *slot = (uint16_t)distinct->count;
        }
        indices[i] = *slot - 1U;
    }
    return true;
}

/* The same for flags such as Y and N. */
static bool index_letters(const nl_pq_values *values, table map, nl_pq_values *distinct, uint32_t *indices)
{
    uint16_t slots[256] = {0};
    for (size_t i = 0, count = values->count; i < count; i++) {
        nl_view value = nl_view_of(nl_pq_value_at(values, 0, i).data, 1);
        uint16_t *slot = &slots[*value.data];
        if (!*slot) {
            if (distinct->count == map.max_entries || !add_entry(distinct, value)) return false;
            *slot = (uint16_t)distinct->count;
        }
        indices[i] = *slot - 1U;
    }
    return true;
}

/* The same for words of fewer than 32 bytes with slack after them, of which there are few. Their lengths come
 * in no order that a CPU could predict, so each is read as 32 bytes and masked. Returns how many it did. */
#if NL_HAVE_AVX2
NL_TARGET_AVX2 static size_t index_words(const nl_pq_values *values, size_t max_entries,
                                         nl_pq_values *distinct, uint32_t *indices)
{
    enum { WORD_BYTES = 32, MOST_WORDS = 128, BITS = 12 };
    static const uint64_t masks[] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, 0, 0, 0, 0};
    uint8_t slots[1 << BITS] = {0};
    __m256i words[MOST_WORDS + 1];
    size_t lengths[MOST_WORDS + 1];
    const nl_pq_values all = *values;
    for (size_t i = 0; i < all.count; i++) {
        nl_view value = nl_pq_value_at(&all, 0, i);
        if (value.len >= WORD_BYTES) return i;
        __m256i word = _mm256_and_si256(
            _mm256_loadu_si256((const void *)value.data),
            _mm256_loadu_si256((const void *)((const uint8_t *)masks + WORD_BYTES - value.len)));
        __m128i folded = _mm_add_epi64(_mm256_castsi256_si128(word), _mm256_extracti128_si256(word, 1));
        uint64_t hash =
            ((uint64_t)_mm_cvtsi128_si64(folded) + (uint64_t)_mm_extract_epi64(folded, 1) * 31) * GOLDEN;
        size_t slot = hash >> (64 - BITS);
        for (; slots[slot]; slot = (slot + 1) % NL_COUNT(slots)) {
            __m256i differences = _mm256_xor_si256(word, words[slots[slot]]);
            if (_mm256_testz_si256(differences, differences) && lengths[slots[slot]] == value.len) break;
        }
        if (!slots[slot]) {
            if (distinct->count == NL_MIN(max_entries, (size_t)MOST_WORDS) || !add_entry(distinct, value))
                return i;
            slots[slot] = (uint8_t)distinct->count;
            words[distinct->count] = word;
            lengths[distinct->count] = value.len;
        }
        indices[i] = slots[slot] - 1U;
    }
    return all.count;
}
#endif

static bool are_letters(const nl_pq_values *values)
{
    const uint32_t *lengths = nl_pq_lengths(values);
    return !values->width && values->bytes == values->count &&
           memcmp(lengths, lengths + 1, (values->count - 1) * sizeof *lengths) == 0;
}

static bool index_any(const nl_pq_values *values, const nl_pq_bounds *integers, table map,
                      nl_pq_values *distinct, uint32_t *indices)
{
    if (are_letters(values)) return index_letters(values, map, distinct, indices);
#if NL_HAVE_AVX2
    if (!values->width && !values->cramped && nl_cpu_has_avx2()) {
        if (index_words(values, map.max_entries, distinct, indices) == values->count) return true;
        nl_pq_values_free(distinct);
        *distinct = (nl_pq_values){0};
    }
#endif
    uint64_t least = integers ? integer_at(integers->lower.data, values->width) : 0;
    uint64_t span = integers ? integer_at(integers->upper.data, values->width) - least : UINT64_MAX;
    if (span < (uint64_t)1 << map.max_bits) {
        memset(map.slots, 0, (span + 1) * sizeof *map.slots);
        return values->width == 4 ? index_close(values, 4, least, map, distinct, indices)
                                  : index_close(values, 8, least, map, distinct, indices);
    }
    memset(map.slots, 0, sizeof *map.slots << map.bits);
    switch (values->width) {
    case 0: return index_values(values, 0, map, distinct, indices);
    case 4: return index_values(values, 4, map, distinct, indices);
    case 8: return index_values(values, 8, map, distinct, indices);
    default: return index_values(values, values->width, map, distinct, indices);
    }
}

bool nl_pq_dictionary_build(const nl_pq_values *values, const nl_pq_bounds *integers,
                            nl_pq_dictionary *dictionary)
{
    table map = {.max_entries = NL_MIN(values->count / 2, MAX_ENTRIES)};
    if (!map.max_entries || looks_distinct(values)) return true;
    map.max_bits = nl_pq_bit_width(map.max_entries) + 1;
    map.bits = NL_MIN(map.max_bits, FIRST_TABLE_BITS);
    nl_buf slots = {0};
    nl_buf keys = {0};
    map.slots = nl_buf_extend(&slots, sizeof *map.slots << map.max_bits);
    map.keys = nl_buf_extend(&keys, map.max_entries * sizeof *map.keys);
    uint32_t *indices = nl_buf_extend(&dictionary->indices, values->count * sizeof *indices);
    nl_pq_values *distinct = &dictionary->distinct;
    distinct->width = values->width;
    bool allocated = map.slots && map.keys && indices;
    /* Running out of memory for the entries only costs the dictionary. */
    if (!allocated || !index_any(values, integers, map, distinct, indices)) nl_pq_dictionary_free(dictionary);
    nl_buf_free(&slots);
    nl_buf_free(&keys);
    return allocated;
}

void nl_pq_dictionary_free(nl_pq_dictionary *dictionary)
{
    nl_pq_values_free(&dictionary->distinct);
    nl_buf_free(&dictionary->indices);
    *dictionary = (nl_pq_dictionary){0};
}
