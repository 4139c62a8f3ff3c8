/* The readers of four fields at once against those of one, on fields that are right or nearly so. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/cpu.h"
#include "formats/csv/quads.h"
#include "formats/text/numeral.h"
#include "formats/text/quick.h"

#define FIELD_SIZE 24

typedef struct outcome {
    bool taken;
    uint8_t shapes;
    uint8_t values[NL_CSV_QUAD * sizeof(int64_t)];
} outcome;

static bool read_one(nl_kind kind, uint8_t mark, nl_view text, size_t row, outcome *out)
{
    int64_t bits = 0;
    double real = 0;
    size_t places = 0;
    bool taken = kind == NL_DATE   ? nl_quick_date(text, &bits)
                 : kind == NL_LONG ? nl_quick_long(text, &bits)
                                   : nl_quick_double_places(text, mark, &real, &places);
    if (!taken || (kind != NL_DATE && text.len > 8)) return false;
    if (kind == NL_DOUBLE) memcpy(&bits, &real, sizeof bits);
    out->shapes |= nl_fraction_shape(places, text.data[text.len - 1]);
    size_t width = kind == NL_DATE ? sizeof(int32_t) : sizeof bits;
    memcpy(out->values + row * width, &bits, width);
    return true;
}

/* Whether the four were taken. */
static bool compare(nl_kind kind, uint8_t mark, char fields[NL_CSV_QUAD][FIELD_SIZE])
{
    static const uint32_t rows[] = {0, 1, 2, 3};
    uint8_t text[NL_CSV_QUAD * FIELD_SIZE + NL_BUF_SLACK] = {0};
    uint32_t starts[NL_CSV_QUAD + 1] = {0};
    outcome plain = {.taken = nl_cpu_has_avx2()}, fast = {0};
    for (size_t i = 0; i < NL_CSV_QUAD; i++) {
        /* The worst that can follow a field is more digits. */
        int len = snprintf((char *)text + starts[i], FIELD_SIZE + 1, "%s7", fields[i]);
        starts[i + 1] = starts[i] + (uint32_t)len;
    }
    for (size_t i = 0; i < NL_CSV_QUAD; i++)
        plain.taken &= read_one(kind, mark, nl_view_of(text + starts[i], strlen(fields[i])), i, &plain);
    fast.taken = nl_csv_read_quads(kind, mark, (nl_csv_cells){text, starts, rows, NL_CSV_QUAD}, fast.values,
                                   &fast.shapes) == NL_CSV_QUAD;
    if (!plain.taken) plain = (outcome){0};
    if (memcmp(&plain, &fast, sizeof fast) != 0)
        fail_msg("'%s' '%s' '%s' '%s' as %s", fields[0], fields[1], fields[2], fields[3], nl_kind_name(kind));
    return fast.taken;
}

static void test_all_short_numbers(void **state)
{
    static const char alphabet[] = "019-.,:";
    size_t taken = 0;
    (void)state;
    for (size_t len = 0, count = 1; len <= 6; len++, count *= sizeof alphabet - 1) {
        for (size_t n = 0; n < count; n++) {
            char fields[NL_CSV_QUAD][FIELD_SIZE] = {"1", "-20", "345", "12345678"};
            char *field = memset(fields[n % NL_CSV_QUAD], 0, FIELD_SIZE);
            for (size_t i = 0, rest = n; i < len; i++, rest /= sizeof alphabet - 1)
                field[i] = alphabet[rest % (sizeof alphabet - 1)];
            taken += compare(NL_LONG, 0, fields) + compare(NL_DOUBLE, '.', fields) +
                     compare(NL_DOUBLE, ',', fields);
        }
    }
    assert_int_equal(taken > 3000, nl_cpu_has_avx2());
}

static void test_random_fields_with_a_wrong_byte(void **state)
{
    static const nl_kind kinds[] = {NL_LONG, NL_DOUBLE, NL_DATE};
    unsigned seed = 5;
    size_t taken[NL_COUNT(kinds)] = {0};
    (void)state;
    for (size_t round = 0; round < 90000; round++) {
        nl_kind kind = kinds[round % NL_COUNT(kinds)];
        char fields[NL_CSV_QUAD][FIELD_SIZE];
        for (size_t i = 0; i < NL_CSV_QUAD; i++) {
            int a = rand_r(&seed), b = rand_r(&seed), c = rand_r(&seed);
            int whole = (a >> (4 + b % 24)) * (c % 3 ? 1 : -1);
            if (kind == NL_DATE)
                snprintf(fields[i], FIELD_SIZE, "%04d-%02d-%02d", a % 10000, b % 14, c % 33);
            else if (kind == NL_LONG)
                snprintf(fields[i], FIELD_SIZE, "%d", whole);
            else
                snprintf(fields[i], FIELD_SIZE, "%.*f", c % 7, whole / 1e6);
        }
        char *victim = fields[rand_r(&seed) % NL_CSV_QUAD];
        if (round % 2) victim[(size_t)rand_r(&seed) % strlen(victim)] = (char)rand_r(&seed);
        taken[round % NL_COUNT(kinds)] += compare(kind, '.', fields);
    }
    for (size_t i = 0; i < NL_COUNT(kinds); i++) assert_int_equal(taken[i] > 3000, nl_cpu_has_avx2());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_all_short_numbers),
        cmocka_unit_test(test_random_fields_with_a_wrong_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
