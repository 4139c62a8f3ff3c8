/* What the command line cannot show of Parquet: metrics, projections, and the bounds on batches. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "formats/parquet/bits.h"
#include "formats/parquet/reader.h"
#include "formats/parquet/writer.h"

#define OK(call) assert_int_equal((call), NILAS_OK)

/* A file in memory, first written and then read. */
typedef struct scratch {
    nl_ctx ctx;
    nl_field *schema;
    nl_column *batch;
    nl_buf bytes;
    nl_sink *sink;
    nl_parquet_writer *writer;
    nl_parquet_summary summary;
    nl_parquet_reader *reader;
} scratch;

static void begin(scratch *s, const char *schema, nl_parquet_options options)
{
    *s = (scratch){0};
    nl_ctx_init(&s->ctx);
    OK(nl_schema_parse(schema, &s->schema, NULL));
    s->batch = nl_column_new(s->schema);
    OK(nl_sink_of_buf(&s->bytes, &s->sink, NULL));
    OK(nl_parquet_writer_open(&s->ctx, s->schema, &options, s->sink, &s->writer, NULL));
}

static void finish(scratch *s, int batch_copies)
{
    nl_file *file = NULL;
    s->batch->length = s->batch->children[0]->length;
    for (int i = 0; i < batch_copies; i++) OK(nl_parquet_write(s->writer, s->batch, NULL));
    OK(nl_parquet_writer_finish(s->writer, &s->summary, NULL));
    OK(nl_file_of_memory(nl_buf_view(&s->bytes), "memory", &file, NULL));
    OK(nl_parquet_open_take(file, &s->reader, NULL));
}

static void end(scratch *s)
{
    nl_parquet_close(s->reader);
    nl_parquet_writer_free(s->writer);
    nl_sink_close(s->sink);
    nl_buf_free(&s->bytes);
    nl_column_release(s->batch);
    nl_field_free(s->schema);
}

static void add(nl_column *column, nl_value value)
{
    value.kind = column->kind;
    assert_true(nl_column_append(column, &value));
}

static void packing_is_bit_for_bit_at_every_width(void **state)
{
    (void)state;
    enum { COUNT = 72 };
    for (unsigned width = 0; width <= 64; width++) {
        uint64_t longs[COUNT], longs_again[COUNT];
        uint32_t ints[COUNT], ints_again[COUNT];
        uint8_t expected[COUNT * 8 + NL_BUF_SLACK] = {0}, packed[sizeof expected];
        for (size_t i = 0; i < COUNT; i++) {
            ints[i] = (uint32_t)(longs[i] = width ? (i + 1) * 0x9e3779b97f4a7c15ULL >> (64 - width) : 0);
            for (unsigned bit = 0; bit < width; bit++)
                nl_bit_set(expected, i * width + bit, longs[i] >> bit & 1);
        }
        nl_pq_pack64(longs, width, packed, COUNT);
        assert_memory_equal(packed, expected, (size_t)COUNT / 8 * width);
        nl_pq_unpack64(expected, width, longs_again, COUNT);
        assert_memory_equal(longs_again, longs, sizeof longs);
        if (width > 32) continue;
        nl_pq_pack32(ints, width, packed, COUNT);
        assert_memory_equal(packed, expected, (size_t)COUNT / 8 * width);
        nl_pq_unpack32(expected, width, ints_again, COUNT);
        assert_memory_equal(ints_again, ints, sizeof ints);
    }
}

static void metrics_span_groups_and_leave_nan_out(void **state)
{
    (void)state;
    scratch s;
    nl_parquet_options options = nl_parquet_defaults();
    options.group_rows = 2;
    begin(&s, "x:float, d:decimal(30, 2)", options);
    static const double reals[] = {NAN, NAN, 0.0, 7, -0.0};
    for (size_t i = 0; i < NL_COUNT(reals); i++) {
        add(s.batch->children[0], (nl_value){.real = reals[i]});
        add(s.batch->children[1], (nl_value){.decimal = nl_pow10(25) * (3 - (int)i)});
    }
    assert_true(nl_column_append_nulls(s.batch->children[0], 1) &&
                nl_column_append_nulls(s.batch->children[1], 1));
    finish(&s, 1);

    const nl_parquet_metrics *x = &s.summary.leaves[0], *d = &s.summary.leaves[1];
    assert_true(x->value_count == 6 && x->null_count == 1 && x->nan_count == 2 && d->nan_count == -1);
    assert_true(x->lower.real == 0 && signbit(x->lower.real) && x->upper.real == 7);
    assert_true(d->lower.decimal == -nl_pow10(25) && d->upper.decimal == 3 * nl_pow10(25));
    assert_int_equal(s.summary.file_bytes, s.bytes.len);
    assert_int_equal(s.summary.group_count, 3);
    assert_int_equal(s.summary.split_offsets[2], nl_parquet_group_at(s.reader, 2).offset);
    assert_int_equal(nl_parquet_group_at(s.reader, 2).first_row, 4);

    const nl_field *leaf = nl_parquet_schema(s.reader)->children[0];
    assert_int_equal(nl_parquet_stats_of(s.reader, 0, leaf).upper.kind, NL_UNKNOWN);
    assert_true(nl_parquet_stats_of(s.reader, 1, leaf).upper.real == 7);
    assert_int_equal(nl_parquet_stats_of(s.reader, 2, leaf).null_count, 1);
    end(&s);
}

static void shortened_bounds_stay_bounds(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"s:string", "abcd", "abcd", "abcd"},
        {"s:string", "abcde", "abcd", "abce"},
        {"s:string", "abc\xc3\xa9", "abc", "abd"},
        {"s:string", "abc\x7fz", "abc\x7f", "abc\xc2\x80"},
        {"s:string", "\xed\x9f\xbfzz", "\xed\x9f\xbfz", "\xed\x9f\xbf{"},
        {"s:string", "a\xed\x9f\xbfz", "a\xed\x9f\xbf", "a\xee\x80\x80"},
        {"s:string", "\xf4\x8f\xbf\xbfz", "\xf4\x8f\xbf\xbf", "\xf4\x8f\xbf\xbfz"},
        {"s:binary", "a\xff\xff\xff\xff", "a\xff\xff\xff", "b"},
        {"s:binary", "\xff\xff\xff\xff\x01", "\xff\xff\xff\xff", "\xff\xff\xff\xff\x01"},
    };
    nl_parquet_options options = nl_parquet_defaults();
    options.bound_bytes = 4;
    for (size_t i = 0; i < NL_COUNT(cases); i++) {
        scratch s;
        begin(&s, cases[i][0], options);
        add(s.batch->children[0], (nl_value){.bytes = nl_view_str(cases[i][1])});
        finish(&s, 1);
        assert_true(nl_view_equal(s.summary.leaves->lower.bytes, nl_view_str(cases[i][2])));
        assert_true(nl_view_equal(s.summary.leaves->upper.bytes, nl_view_str(cases[i][3])));
        end(&s);
    }
}

static void a_null_in_a_required_column_is_refused(void **state)
{
    (void)state;
    scratch s;
    nilas_error err;
    begin(&s, "id:long not null", nl_parquet_defaults());
    assert_true(nl_column_append_nulls(s.batch->children[0], s.batch->length = 1));
    OK(nl_parquet_write(s.writer, s.batch, NULL));
    assert_int_equal(nl_parquet_writer_finish(s.writer, NULL, &err), NILAS_INVALID);
    assert_non_null(strstr(err.message, "'id' is required"));
    end(&s);
}

static nl_column *read_all(scratch *s, const char *projection, const size_t *groups, size_t count,
                           bool no_members)
{
    nl_field *wanted = NULL;
    nl_stream *stream = NULL;
    nl_column *rows = NULL;
    OK(nl_schema_parse(projection, &wanted, NULL));
    if (no_members) nl_field_remove(wanted->children[0], 0);
    OK(nl_parquet_read(&s->ctx, s->reader, wanted, groups, count, &stream, NULL));
    OK(nl_stream_collect(stream, &rows, NULL));
    nl_stream_close(stream);
    nl_field_free(wanted);
    return rows;
}

static void projections_choose_members_and_groups(void **state)
{
    (void)state;
    scratch s;
    nl_parquet_options options = nl_parquet_defaults();
    options.group_rows = 2;
    begin(&s, "id:long, p:struct<a: long, b: long>", options);
    nl_column *p = s.batch->children[1];
    for (int64_t i = 0; i < 5; i++) {
        add(s.batch->children[0], (nl_value){.integer = i});
        if (i != 1) add(p->children[0], (nl_value){.integer = 10 + i});
        if (i != 1) add(p->children[1], (nl_value){.integer = 20 + i});
        assert_true(i == 1 ? nl_column_append_nulls(p, 1) : nl_column_end_row(p));
    }
    finish(&s, 1);

    nl_column *rows = read_all(&s, "p:struct<b: long>, id:long", (size_t[]){2, 0}, 2, false);
    assert_int_equal(rows->length, 3);
    assert_memory_equal(rows->children[1]->data.data, ((int64_t[]){4, 0, 1}), 3 * sizeof(int64_t));
    assert_memory_equal(rows->children[0]->children[0]->data.data, ((int64_t[]){24, 20}),
                        2 * sizeof(int64_t));
    assert_true(nl_column_is_null(rows->children[0], 2));
    nl_column_release(rows);

    rows = read_all(&s, "p:struct<b: long>", NULL, 0, true);
    assert_true(rows->length == 5 && rows->children[0]->null_count == 1 &&
                nl_column_is_null(rows->children[0], 1));
    nl_column_release(rows);
    end(&s);
}

/* A dictionary makes the file tiny, so nothing in the footer warns of the size. */
static void a_chunk_of_over_2_gib_comes_in_small_batches(void **state)
{
    (void)state;
    enum { VALUE_BYTES = 512 << 10, ROWS = 4200 };
    scratch s;
    nl_buf value = {0};
    nl_parquet_options options = nl_parquet_defaults();
    options.group_bytes = SIZE_MAX / 2;
    begin(&s, "text:binary, n:int", options);
    nl_buf_fill(&value, 'x', VALUE_BYTES);
    add(s.batch->children[0], (nl_value){.bytes = nl_buf_view(&value)});
    add(s.batch->children[1], (nl_value){.integer = 7});
    finish(&s, ROWS);
    assert_int_equal(s.summary.group_count, 1);

    nl_stream *stream = NULL;
    OK(nl_parquet_read(&s.ctx, s.reader, NULL, NULL, 0, &stream, NULL));
    size_t rows = 0;
    for (nl_column *batch; nl_stream_next(stream, &batch, NULL) == NILAS_OK && batch;
         nl_column_release(batch)) {
        assert_in_range(nl_column_size(batch), VALUE_BYTES, 48 << 20);
        assert_int_equal(batch->children[1]->length, batch->length);
        assert_true(
            nl_view_equal(nl_column_bytes(batch->children[0], batch->length - 1), nl_buf_view(&value)));
        rows += batch->length;
    }
    assert_int_equal(rows, ROWS);
    nl_stream_close(stream);
    nl_buf_free(&value);
    end(&s);
}

static void batches_outlive_a_stream_that_is_closed_early(void **state)
{
    (void)state;
    scratch s;
    begin(&s, "text:string", nl_parquet_defaults());
    nl_buf text = {0};
    for (int i = 0; i < 100000; i++) {
        text.len = 0;
        nl_buf_printf(&text, "row %d", i);
        add(s.batch->children[0], (nl_value){.bytes = nl_buf_view(&text)});
    }
    finish(&s, 4);
    nl_stream *stream = NULL;
    nl_column *batch = NULL;
    OK(nl_parquet_read(&s.ctx, s.reader, NULL, NULL, 0, &stream, NULL));
    OK(nl_stream_next(stream, &batch, NULL));
    nl_stream_close(stream);
    end(&s);
    assert_int_equal(batch->length, NL_BATCH_ROWS);
    assert_true(nl_view_equal(nl_column_bytes(batch->children[0], 65535), nl_view_str("row 65535")));
    nl_column_release(batch);
    nl_buf_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packing_is_bit_for_bit_at_every_width),
        cmocka_unit_test(metrics_span_groups_and_leave_nan_out),
        cmocka_unit_test(shortened_bounds_stay_bounds),
        cmocka_unit_test(a_null_in_a_required_column_is_refused),
        cmocka_unit_test(projections_choose_members_and_groups),
        cmocka_unit_test(a_chunk_of_over_2_gib_comes_in_small_batches),
        cmocka_unit_test(batches_outlive_a_stream_that_is_closed_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
