/* Columns, keys, the spool and the C data interface, on seeded random rows of a type that nests every way. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include "arrow/cdata.h"
#include "formats/batch_spool.h"

#include <cmocka.h>

#define SCHEMA                                                                         \
    "b:boolean,i:int,d:decimal(30,2),f:float,s:string,u:uuid,n:unknown,t:timestamptz," \
    "l:list<struct<x:long,y:list<string>>>,m:map<string,boolean>"

static unsigned seed;

static void add_random(nl_column *column, const nl_field *field)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    int draw = rand_r(&seed);
    if (field->kind == NL_UNKNOWN || (!field->required && draw % 5 == 0)) {
        assert_true(nl_column_append_nulls(column, 1));
        return;
    }
    if (nl_kind_is_nested(field->kind)) {
        for (int count = field->kind == NL_STRUCT ? 1 : draw % 4; count > 0; count--)
            for (size_t i = 0; i < field->child_count; i++)
                add_random(column->children[i], field->children[i]);
        assert_true(nl_column_end_row(column));
        return;
    }
    nl_value value = {.kind = field->kind, .integer = field->kind == NL_BOOL ? draw % 2 : draw};
    if (field->kind == NL_FLOAT) value.real = draw % 1000;
    if (field->kind == NL_DECIMAL) value.decimal = -(nl_i128)draw * draw * draw;
    if (nl_value_has_bytes(&value))
        value.bytes = nl_view_of(letters + draw % 16, column->width ? column->width : (size_t)draw % 19);
    assert_true(nl_column_append(column, &value));
}

static nl_column *random_batch(nl_field **schema, size_t rows)
{
    assert_int_equal(nl_schema_parse(SCHEMA, schema, NULL), NILAS_OK);
    (*schema)->required = true;
    nl_column *batch = nl_column_new(*schema);
    for (size_t i = 0; i < rows; i++) add_random(batch, *schema);
    return batch;
}

static void assert_same_row(const nl_column *a, size_t a_row, const nl_column *b, size_t b_row)
{
    nl_buf keys[2] = {{0}};
    nl_buf_put_row_key(&keys[0], a, a_row);
    nl_buf_put_row_key(&keys[1], b, b_row);
    assert_true(nl_view_equal(nl_buf_view(&keys[0]), nl_buf_view(&keys[1])));
    nl_buf_free(&keys[0]);
    nl_buf_free(&keys[1]);
}

static void assert_counts_nulls(const nl_column *column)
{
    size_t nulls = 0;
    for (size_t row = 0; row < column->length; row++) nulls += nl_column_is_null(column, row);
    assert_int_equal(nulls, column->null_count);
    for (size_t i = 0; i < column->child_count; i++) assert_counts_nulls(column->children[i]);
}

static void copies_hold_the_chosen_rows(void **state)
{
    for (unsigned round = 0; round < 200; round++) {
        seed = round;
        nl_field *schema = NULL;
        nl_column *batch = random_batch(&schema, 1 + round % 90);
        nl_column *copy = nl_column_new_like(batch);
        NL_VEC(uint32_t) expected = {0};
        for (int step = 0; step < 6; step++) {
            size_t start = (size_t)rand_r(&seed) % batch->length / (step % 3 ? 1 : 8) * (step % 3 ? 1 : 8);
            size_t count = (size_t)rand_r(&seed) % (batch->length - start + 1);
            size_t first = expected.len;
            assert_true(NL_VEC_RESERVE(&expected, count + 1));
            for (size_t i = 0; i < count; i++)
                expected.items[expected.len++] =
                    (uint32_t)(step % 2 ? (size_t)rand_r(&seed) % batch->length : start + i);
            assert_true(step % 2 ? nl_column_append_rows(copy, batch, expected.items + first, count)
                                 : nl_column_append_range(copy, batch, start, count));
        }
        assert_int_equal(copy->length, expected.len);
        assert_counts_nulls(copy);
        for (size_t i = 0; i < expected.len; i++) assert_same_row(copy, i, batch, expected.items[i]);
        free(expected.items);
        nl_column_release(copy);
        nl_column_release(batch);
        nl_field_free(schema);
    }
}

static void keys_sort_as_values_do(void **state)
{
    const nl_value groups[][7] = {
        {{0},
         {NL_DOUBLE, .real = -INFINITY},
         {NL_FLOAT, .real = -1},
         {NL_DOUBLE, .real = -0.0},
         {NL_DOUBLE, .real = 0},
         {NL_DOUBLE, .real = INFINITY},
         {NL_DOUBLE, .real = -NAN}},
        {{0},
         {NL_LONG, .integer = INT64_MIN},
         {NL_INT, .integer = -1},
         {NL_LONG, .integer = 0},
         {NL_INT, .integer = 255},
         {NL_INT, .integer = 256},
         {NL_LONG, .integer = INT64_MAX}},
        {{0},
         {NL_BINARY, .bytes = nl_view_of("", 0)},
         {NL_BINARY, .bytes = nl_view_of("\0", 1)},
         {NL_BINARY, .bytes = nl_view_of("\0\0", 2)},
         {NL_BINARY, .bytes = nl_view_of("\0\1", 2)},
         {NL_BINARY, .bytes = nl_view_of("a", 1)},
         {NL_BINARY, .bytes = nl_view_of("\xff", 1)}},
    };
    for (size_t group = 0; group < NL_COUNT(groups); group++) {
        for (size_t i = 1; i < NL_COUNT(groups[0]); i++) {
            nl_buf keys[2] = {{0}};
            nl_buf_put_key(&keys[0], &groups[group][i - 1]);
            nl_buf_put_u8(&keys[0], 0xff); /* As the next column of a key might. */
            nl_buf_put_key(&keys[1], &groups[group][i]);
            assert_true(nl_value_compare(&groups[group][i - 1], &groups[group][i]) < 0);
            assert_true(nl_view_compare(nl_buf_view(&keys[0]), nl_buf_view(&keys[1])) < 0);
            nl_buf_free(&keys[0]);
            nl_buf_free(&keys[1]);
        }
    }
    assert_true(nl_decimal_size(2) == 1 && nl_decimal_size(9) == 4 && nl_decimal_size(19) == 9 &&
                nl_decimal_size(38) == 16);
}

static void rows_survive_the_spool_and_the_c_data_interface(void **state)
{
    seed = 1;
    nl_field *schema = NULL;
    nl_column *batch = random_batch(&schema, 500);
    nl_batch_spool *spool = nl_batch_spool_new(schema, 0);
    nl_column *stored = NULL;
    assert_int_equal(nl_batch_spool_add(spool, batch, NULL), NILAS_OK);
    assert_int_equal(nl_batch_spool_read(spool, 0, &stored, NULL), NILAS_OK);
    assert_ptr_not_equal(stored, batch);

    nl_stream *stream = NULL;
    struct ArrowArrayStream exported;
    nl_column *back = NULL;
    assert_int_equal(nl_stream_of_batches(schema, (nl_column *[]){stored, batch}, 2, &stream, NULL),
                     NILAS_OK);
    assert_int_equal(nl_stream_export_take(stream, &exported, NULL), NILAS_OK);
    assert_int_equal(nl_stream_import_take(&exported, &stream, NULL), NILAS_OK);
    assert_true(nl_field_same_type(stream->schema, schema));
    assert_int_equal(nl_stream_collect(stream, &back, NULL), NILAS_OK);
    assert_int_equal(back->length, 1000);
    for (size_t i = 0; i < back->length; i++) assert_same_row(back, i, batch, i % 500);
    nl_stream_close(stream);
    nl_column_release(back);
    nl_column_release(stored);
    nl_column_release(batch);
    nl_batch_spool_free(spool);
    nl_field_free(schema);
}

static void malformed_batches_are_refused(void **state)
{
    static const char *const faults[] = {"go backwards", "not UTF-8", "shorter than its parent"};
    for (size_t fault = 0; fault < NL_COUNT(faults); fault++) {
        nl_field *schema = NULL;
        assert_int_equal(nl_schema_parse("s:string", &schema, NULL), NILAS_OK);
        nl_column *batch = nl_batch_new(1, fault == 2 ? 4 : 3);
        nl_column *text =
            nl_column_repeat(schema->children[0], &(nl_value){NL_STRING, .bytes = nl_view_str("ab")}, 3);
        batch->children[0] = text;
        if (fault == 0) ((int32_t *)text->offsets.data)[2] = 1;
        if (fault == 1) text->data.data[3] = 0xff;
        nl_stream *stream = NULL;
        struct ArrowArrayStream exported;
        nl_column *back = NULL;
        nilas_error err;
        assert_int_equal(nl_stream_of_batches(schema, &batch, 1, &stream, NULL), NILAS_OK);
        assert_int_equal(nl_stream_export_take(stream, &exported, NULL), NILAS_OK);
        assert_int_equal(nl_stream_import_take(&exported, &stream, NULL), NILAS_OK);
        assert_int_equal(nl_stream_next(stream, &back, &err), NILAS_INVALID);
        assert_non_null(strstr(err.message, faults[fault]));
        nl_stream_close(stream);
        nl_column_release(batch);
        nl_field_free(schema);
    }
}

static void types_print_as_they_parse(void **state)
{
    const char *text =
        "struct<\"a \"\"b\": decimal(9, 2), c: map<string, list<fixed[3]>>, g: geometry(srid:4326)>";
    nl_field *field = NULL;
    char printed[NL_TYPE_TEXT_SIZE];
    assert_int_equal(nl_type_parse(nl_view_str(text), "x", &field, NULL), NILAS_OK);
    assert_string_equal(nl_type_text(field, printed), text);
    nl_field_free(field);
    const char *bad[] = {"",         "a",         "a:lnog", "a:long,a:int", "a:decimal(39,0)", "a:list<long",
                         "\"a:long", "a:long not"};
    for (size_t i = 0; i < NL_COUNT(bad); i++)
        assert_int_equal(nl_schema_parse(bad[i], &field, NULL), NILAS_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_hold_the_chosen_rows),
        cmocka_unit_test(keys_sort_as_values_do),
        cmocka_unit_test(rows_survive_the_spool_and_the_c_data_interface),
        cmocka_unit_test(malformed_batches_are_refused),
        cmocka_unit_test(types_print_as_they_parse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
