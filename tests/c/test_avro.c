#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "formats/avro.h"
#include "formats/codec.h"

#define SYNC "0123456789abcdef"
#define PAIR                                                                                            \
    "{\"type\":\"record\",\"name\":\"r\",\"fields\":[{\"name\":\"skipped\",\"type\":{\"type\":\"map\"," \
    "\"values\":\"long\"}},{\"name\":\"n\",\"field-id\":7,\"type\":[\"null\",\"long\"]}]}"

/* {"a": 1} in a block that states its size, then -3; and an empty map, then 300. */
static const uint8_t pairs[] = {1, 6, 2, 'a', 2, 0, 2, 5, 0, 2, 0xd8, 4};

static nl_buf container(const char *schema, const char *codec, int64_t count, nl_view block)
{
    const char *header[] = {"avro.schema", schema, "avro.codec", codec};
    nl_buf file = {0};
    nl_buf_put_str(&file, "Obj\x01\x04");
    for (size_t i = 0; i < NL_COUNT(header); i++) nl_avro_put_bytes(&file, nl_view_str(header[i]));
    nl_buf_put(&file, "\0" SYNC, 17);
    nl_avro_put_long(&file, count);
    nl_avro_put_bytes(&file, block);
    nl_buf_put_str(&file, SYNC);
    return file;
}

typedef struct tally {
    nl_avro_reader reader;
    int64_t sum;
} tally;

static nilas_status add_up(void *arg, nl_cursor *in, nilas_error *err)
{
    (void)err;
    tally *total = arg;
    for (size_t i = 0; i < total->reader.schema.child_count; i++) {
        const nl_avro_type *field = &total->reader.schema.children[i];
        if (field->field_id == 7)
            total->sum += nl_avro_integer(field, in, 0);
        else
            nl_avro_skip(field, in);
    }
    return NILAS_OK;
}

/* Frees `file`. The sum of field 7, or minus the status. */
static int64_t sum_of(nl_buf file)
{
    tally total = {0};
    nilas_status status = nl_avro_open(nl_buf_view(&file), &total.reader, NULL);
    if (status == NILAS_OK) status = nl_avro_each(&total.reader, add_up, &total, NULL);
    nl_avro_close(&total.reader);
    nl_buf_free(&file);
    return status == NILAS_OK ? total.sum : -(int64_t)status;
}

static void reads_every_codec(void **state)
{
    (void)state;
    static const char *const names[] = {"null", "deflate", "zstandard", "snappy"};
    static const nl_codec codecs[] = {NL_CODEC_NONE, NL_CODEC_DEFLATE, NL_CODEC_ZSTD, NL_CODEC_SNAPPY};
    for (size_t i = 0; i < NL_COUNT(names); i++) {
        nl_buf block = {0};
        assert_int_equal(nl_codec_compress(codecs[i], 0, nl_view_of(pairs, sizeof pairs), &block, NULL),
                         NILAS_OK);
        if (codecs[i] == NL_CODEC_SNAPPY)
            nl_buf_put_u32(&block, __builtin_bswap32(nl_crc32(0, pairs, sizeof pairs)));
        assert_int_equal(sum_of(container(PAIR, names[i], 2, nl_buf_view(&block))), 297);
        assert_int_equal(sum_of(container(PAIR, "xz", 2, nl_buf_view(&block))), -NILAS_UNSUPPORTED);
        block.data[block.len - 1] ^= 0x80;
        if (codecs[i] == NL_CODEC_SNAPPY)
            assert_int_equal(sum_of(container(PAIR, names[i], 2, nl_buf_view(&block))), -NILAS_CORRUPT);
        nl_buf_free(&block);
    }
}

static void refuses_a_wrong_count(void **state)
{
    (void)state;
    static const int64_t counts[] = {-1, 0, 1, 3, INT64_MAX};
    for (size_t i = 0; i < NL_COUNT(counts); i++)
        assert_int_equal(sum_of(container(PAIR, "null", counts[i], nl_view_of(pairs, sizeof pairs))),
                         -NILAS_CORRUPT);
}

static void refuses_schemas_that_would_never_end(void **state)
{
    (void)state;
    const char *recursive =
        "{\"type\":\"record\",\"name\":\"r\",\"fields\":[{\"name\":\"a\",\"type\":\"r\"}]}";
    assert_int_equal(sum_of(container(recursive, "null", 0, (nl_view){0})), -NILAS_CORRUPT);
    nl_buf doubling = {0};
    nl_buf_put_str(&doubling, "[{\"type\":\"record\",\"name\":\"r0\",\"fields\":[]}");
    for (int i = 0; i < 50; i++)
        nl_buf_printf(
            &doubling,
            ",{\"type\":\"record\",\"name\":\"r%d\",\"fields\":[{\"type\":\"r%d\"},{\"type\":\"r%d\"}]}",
            i + 1, i, i);
    nl_buf_put_u8(&doubling, ']');
    assert_int_equal(sum_of(container(nl_buf_cstr(&doubling), "null", 0, (nl_view){0})), -NILAS_CORRUPT);
    nl_buf_free(&doubling);
}

static void reads_what_it_writes(void **state)
{
    (void)state;
    for (size_t copies = 0; copies <= 2000; copies += 1000) {
        nl_buf records = {0};
        nl_buf file = {0};
        for (size_t i = 0; i < copies; i++) nl_buf_put(&records, pairs, sizeof pairs);
        const char *header[] = {"avro.schema", PAIR, NULL};
        assert_int_equal(nl_avro_write(header, nl_buf_view(&records), 2 * copies, &file, NULL), NILAS_OK);
        assert_int_equal(sum_of(file), 297 * copies);
        nl_buf_free(&records);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_codec),
        cmocka_unit_test(refuses_a_wrong_count),
        cmocka_unit_test(refuses_schemas_that_would_never_end),
        cmocka_unit_test(reads_what_it_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
