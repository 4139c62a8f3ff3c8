#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/str.h"

#include <cmocka.h>

static void buffers_grow_through_every_size_of_block(void **state)
{
    nl_buf buf = {0};
    for (uint32_t i = 0; i < 1500000; i++) nl_buf_put_u32(&buf, i);
    for (uint32_t i = 0; i < 1500000; i += 997) assert_int_equal(nl_load_u32(buf.data + 4 * (size_t)i), i);
    assert_null(nl_buf_extend(&buf, SIZE_MAX - 8));
    assert_true(buf.failed);
    assert_null(nl_buf_take_str(&buf));

    nl_buf borrowed = {.data = (uint8_t *)"abc", .len = 3};
    nl_buf_printf(&borrowed, "%300d", 7);
    assert_int_equal(borrowed.len, 303);
    assert_memory_equal(nl_buf_cstr(&borrowed), "abc ", 4);
    nl_buf_free(&borrowed);
}

static void cursors_stop_at_the_end(void **state)
{
    nl_buf buf = {0};
    nl_buf_put_varint(&buf, nl_zigzag(INT64_MIN));
    nl_cursor whole = nl_cursor_of(nl_buf_view(&buf));
    assert_true(nl_unzigzag(nl_cursor_varint(&whole)) == INT64_MIN && !whole.failed);
    assert_int_equal(nl_cursor_u32(&whole), 0);
    assert_true(whole.failed);
    nl_cursor cut = nl_cursor_of(nl_view_of(buf.data, buf.len - 1));
    nl_cursor_varint(&cut);
    assert_true(cut.failed);
    nl_buf_free(&buf);
}

static void maps_keep_keys_in_order(void **state)
{
    nl_map map = {0};
    for (int round = 0; round < 2; round++) {
        for (int64_t i = 0; i < 50000; i++) {
            bool added = false;
            nl_map_put(&map, nl_view_of(&i, i % 2 ? 8 : 4), &added)->number += i;
            assert_int_equal(added, round == 0);
        }
    }
    for (int64_t i = 0; i < 50000; i++) {
        assert_ptr_equal(nl_map_find(&map, nl_view_of(&i, i % 2 ? 8 : 4)), &map.entries[i]);
        assert_int_equal(map.entries[i].number, 2 * i);
        assert_null(nl_map_find(&map, nl_view_of(&i, i % 2 ? 4 : 8)));
    }
    nl_map_free(&map);
}

static void the_calendar_agrees_with_the_c_library(void **state)
{
    for (int64_t days = -800000; days < 800000; days += 13) {
        struct tm expected;
        gmtime_r(&(time_t){days * 86400}, &expected);
        int64_t year;
        int month;
        int day;
        nl_civil_from_days(days, &year, &month, &day);
        assert_true(year == expected.tm_year + 1900 && month == expected.tm_mon + 1 &&
                    day == expected.tm_mday);
        assert_int_equal(nl_days_from_civil(year, month, day), days);
        assert_true(day <= nl_days_in_month(year, month));
    }
    char text[NL_TIME_TEXT_SIZE];
    nl_time_format_ms(-1, text);
    assert_string_equal(text, "1969-12-31T23:59:59.999Z");
}

static void ages_need_a_unit(void **state)
{
    int64_t ms = -1;
    assert_true(nl_age_parse("1.5h", &ms, NULL) == NILAS_OK && ms == 5400000);
    assert_true(nl_age_parse("0", &ms, NULL) == NILAS_OK && ms == 0);
    const char *bad[] = {"", "7", "d", "-1d", "1y", "1.2.3s", "99999999999999999999w"};
    for (size_t i = 0; i < NL_COUNT(bad); i++)
        assert_int_equal(nl_age_parse(bad[i], &ms, NULL), NILAS_INVALID);
}

static void text_is_checked_and_encoded(void **state)
{
    int64_t number = 0;
    assert_true(nl_parse_i64(nl_view_str("-9223372036854775808"), &number) && number == INT64_MIN);
    assert_false(nl_parse_i64(nl_view_str("9223372036854775808"), &number));
    assert_true(
        nl_utf8_valid(nl_view_str("plain text that is longer than thirty-two bytes \xf0\x9f\xa6\x8a")));
    const char *bad[] = {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\x80"};
    for (size_t i = 0; i < NL_COUNT(bad); i++) assert_int_equal(nl_utf8_valid_len(nl_view_str(bad[i])), 0);

    nl_buf out = {0};
    nl_buf_put_base64(&out, nl_view_str("foob"));
    nl_buf_put_percent(&out, nl_view_str("a b/\xc3\xa9"), "/");
    nl_buf_put_json_string(&out, nl_view_str("\"\n\x01\xff"));
    assert_true(nl_base64_decode(nl_view_str("Zm9vYmE="), &out));
    assert_true(nl_percent_decode(nl_view_str("%2F+"), true, &out));
    assert_string_equal(nl_buf_cstr(&out), "Zm9vYg==a%20b/%C3%A9\"\\\"\\n\\u0001\xef\xbf\xbd\"fooba/ ");
    assert_false(nl_base64_decode(nl_view_str("Z"), &out) ||
                 nl_percent_decode(nl_view_str("%2"), false, &out));
    nl_buf_free(&out);

    uint8_t digest[NL_SHA256_SIZE];
    char hex[2 * NL_SHA256_SIZE + 1];
    nl_sha256("abc", 3, digest);
    nl_hex_encode(digest, sizeof digest, hex);
    assert_string_equal(hex, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void deep_json_is_refused(void **state)
{
    nl_buf text = {0};
    json_t *value = NULL;
    nilas_error err;
    nl_buf_fill(&text, '[', 300);
    nl_buf_fill(&text, ']', 300);
    assert_int_equal(nl_json_parse(nl_buf_view(&text), "deep.json", &value, &err), NILAS_CORRUPT);
    assert_non_null(strstr(err.message, "deep.json: JSON nests deeper"));
    nl_buf_free(&text);
}

typedef struct tally {
    nl_ctx ctx;
    atomic_size_t sum;
} tally;

static nilas_status add_index(void *arg, size_t index, nilas_error *err)
{
    atomic_fetch_add(&((tally *)arg)->sum, index);
    return index < 100 ? NILAS_OK : nl_fail(err, NILAS_INVALID, "index %zu", index);
}

static nilas_status add_many(void *arg, size_t index, nilas_error *err)
{
    return nl_parallel_for(&((tally *)arg)->ctx, 100, add_index, arg, err);
}

static void loops_nest_fail_and_cancel(void **state)
{
    for (int threads = 1; threads <= 5; threads += 2) {
        tally work = {.ctx.threads = threads};
        nilas_error err;
        assert_int_equal(nl_parallel_for(&work.ctx, 50, add_many, &work, &err), NILAS_OK);
        assert_int_equal(work.sum, 50 * 4950);
        assert_int_equal(nl_parallel_for(&work.ctx, 100000, add_index, &work, &err), NILAS_INVALID);
        assert_string_equal(err.message, "index 100");
        work.ctx.cancelled = true;
        assert_int_equal(nl_parallel_for(&work.ctx, 10, add_index, &work, &err), NILAS_CANCELLED);
    }
}

static nilas_status square(void *arg, nilas_error *err)
{
    int *number = arg;
    *number *= *number;
    return *number == 49 ? nl_fail(err, NILAS_IO, "seven") : NILAS_OK;
}

static void only_hex_digits_decode(void **state)
{
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    for (int c = 0; c < 256; c++) {
        const char *known = c ? strchr(digits, c) : NULL;
        uint8_t text[] = {(uint8_t)c, '7'};
        uint8_t byte = 0;
        assert_int_equal(nl_hex_decode(nl_view_of(text, 2), &byte), known != NULL);
        if (known) assert_int_equal(byte, (known - digits) % 16 * 16 + 7);
    }
}

static void pipelines_give_results_in_order(void **state)
{
    nl_ctx ctx = {.threads = 3};
    nl_pipeline *pipeline = nl_pipeline_new(&ctx);
    for (int i = 0; i < 40; i++) {
        int *number = malloc(sizeof *number);
        *number = i;
        assert_int_equal(nl_pipeline_push(pipeline, square, number, NULL), NILAS_OK);
    }
    for (int i = 0; i < 20; i++) {
        void *number = NULL;
        assert_int_equal(nl_pipeline_pop(pipeline, &number, NULL), i == 7 ? NILAS_IO : NILAS_OK);
        assert_int_equal(*(int *)number, i * i);
        free(number);
    }
    assert_int_equal(nl_pipeline_len(pipeline), 20);
    nl_pipeline_free(pipeline, free);
}

typedef struct crowd {
    atomic_int inside;
    atomic_int most;
    atomic_int done;
} crowd;

static nilas_status linger(void *arg, nilas_error *err)
{
    crowd *all = arg;
    int now = ++all->inside;
    for (int most = all->most; now > most && !atomic_compare_exchange_weak(&all->most, &most, now);) {
    }
    nilas_status status = nl_ctx_sleep(&(nl_ctx){.threads = 1}, 1, err);
    all->inside--;
    all->done++;
    return status;
}

static void an_owner_that_joins_in_counts_as_a_thread(void **state)
{
    nl_ctx ctx = {.threads = 2};
    crowd all = {0};
    nl_pipeline *pipeline = nl_pipeline_new(&ctx);
    nl_pipeline_join_in(pipeline);
    for (int i = 0; i < 40; i++) assert_int_equal(nl_pipeline_push(pipeline, linger, &all, NULL), NILAS_OK);
    while (all.done < 10) nl_ctx_sleep(&ctx, 1, NULL);
    assert_int_equal(all.most, 1);
    for (void *arg = NULL; nl_pipeline_len(pipeline);)
        assert_int_equal(nl_pipeline_pop(pipeline, &arg, NULL), NILAS_OK);
    assert_int_equal(all.done, 40);
    assert_in_range(all.most, 1, 2);
    nl_pipeline_free(pipeline, NULL);
}

static void the_pool_works_after_a_fork(void **state)
{
    tally work = {.ctx.threads = 2};
    assert_int_equal(add_many(&work, 0, NULL), NILAS_OK);
    /* Lets new workers finish starting, because a sanitizer's own locks do not survive a fork. */
    nl_ctx_sleep(&work.ctx, 100, NULL);
    pid_t child = fork();
    if (!child) _exit(add_many(&work, 0, NULL) == NILAS_OK && work.sum == 2 * 4950 ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_grow_through_every_size_of_block),
        cmocka_unit_test(cursors_stop_at_the_end),
        cmocka_unit_test(maps_keep_keys_in_order),
        cmocka_unit_test(the_calendar_agrees_with_the_c_library),
        cmocka_unit_test(ages_need_a_unit),
        cmocka_unit_test(text_is_checked_and_encoded),
        cmocka_unit_test(deep_json_is_refused),
        cmocka_unit_test(loops_nest_fail_and_cancel),
        cmocka_unit_test(only_hex_digits_decode),
        cmocka_unit_test(pipelines_give_results_in_order),
        cmocka_unit_test(an_owner_that_joins_in_counts_as_a_thread),
        cmocka_unit_test(the_pool_works_after_a_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
