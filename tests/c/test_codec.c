#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "formats/codec.h"

static const nl_codec codecs[] = {NL_CODEC_NONE,    NL_CODEC_ZSTD,   NL_CODEC_SNAPPY,  NL_CODEC_GZIP,
                                  NL_CODEC_DEFLATE, NL_CODEC_BROTLI, NL_CODEC_LZ4_RAW, NL_CODEC_LZ4_FRAME};

/* It shrinks so much that no first guess at its size is enough. */
static nl_buf sample(size_t len)
{
    nl_buf text = {0};
    while (text.len < len) nl_buf_printf(&text, "line %zu\n", text.len / 50000);
    text.len = len;
    return text;
}

static void blocks_come_back_after_what_the_buffer_held(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 300000};
    for (size_t i = 0; i < NL_COUNT(codecs) * NL_COUNT(sizes); i++) {
        nl_codec codec = codecs[i / NL_COUNT(sizes)];
        nl_buf text = sample(sizes[i % NL_COUNT(sizes)]);
        nl_buf packed = {0};
        nl_buf out = {0};
        assert_int_equal(nl_codec_compress(codec, 0, nl_buf_view(&text), &packed, NULL), NILAS_OK);
        assert_int_equal(nl_codec_decompress(codec, nl_buf_view(&packed), SIZE_MAX, &out, NULL), NILAS_OK);
        assert_int_equal(nl_codec_decompress_exact(codec, nl_buf_view(&packed), text.len, &out, NULL),
                         NILAS_OK);
        assert_int_equal(out.len, 2 * text.len);
        assert_true(nl_view_equal(nl_view_of(out.data, text.len), nl_buf_view(&text)));
        assert_true(nl_view_equal(nl_view_of(out.data + text.len, text.len), nl_buf_view(&text)));
        nl_buf_free(&text);
        nl_buf_free(&packed);
        nl_buf_free(&out);
    }
}

static void wrong_sizes_and_cut_blocks_are_refused_in_little_memory(void **state)
{
    (void)state;
    nl_buf text = sample(100000);
    for (size_t i = 0; i < NL_COUNT(codecs); i++) {
        nl_buf packed = {0};
        nl_buf out = {0};
        assert_int_equal(nl_codec_compress(codecs[i], 1, nl_buf_view(&text), &packed, NULL), NILAS_OK);
        nl_view whole = nl_buf_view(&packed);
        nl_view cut = nl_view_of(packed.data, packed.len - 1);
        assert_int_equal(nl_codec_decompress(codecs[i], whole, text.len - 1, &out, NULL), NILAS_CORRUPT);
        assert_int_equal(nl_codec_decompress_exact(codecs[i], whole, text.len - 1, &out, NULL),
                         NILAS_CORRUPT);
        assert_int_equal(nl_codec_decompress_exact(codecs[i], whole, (size_t)1 << 40, &out, NULL),
                         NILAS_CORRUPT);
        assert_int_equal(nl_codec_decompress_exact(codecs[i], cut, text.len, &out, NULL), NILAS_CORRUPT);
        assert_int_equal(out.len, 0);
        assert_true(out.cap < (size_t)32 << 20);
        nl_buf_free(&packed);
        nl_buf_free(&out);
    }
    nl_buf_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_come_back_after_what_the_buffer_held),
        cmocka_unit_test(wrong_sizes_and_cut_blocks_are_refused_in_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
