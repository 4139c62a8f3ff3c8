/* Dates and times as ISO 8601 text. */
#include "arrow/moment.h"

#include "arrow/digits.h"
#include "base/clock.h"
#include "base/str.h"

bool nl_moment_set_date(nl_moment *out, int64_t year, int64_t month, int64_t day)
{
    if (month < 1 || month > 12 || day < 1) return false;
    if (day > 28 && day > nl_days_in_month(year, (int)month)) return false;
    out->days = nl_days_from_civil(year, (int)month, (int)day);
    out->has_date = true;
    return true;
}

static bool read_date(nl_cursor *cursor, nl_moment *out)
{
    int64_t year;
    int64_t month;
    int64_t day;
    bool negative = nl_cursor_eat(cursor, '-');
    bool has_sign = negative || nl_cursor_eat(cursor, '+');
    if (nl_cursor_digits(cursor, has_sign ? 9 : 4, &year) < 4 || !nl_cursor_eat(cursor, '-')) return false;
    if (nl_cursor_digits(cursor, 2, &month) != 2 || !nl_cursor_eat(cursor, '-')) return false;
    if (nl_cursor_digits(cursor, 2, &day) != 2) return false;
    return nl_moment_set_date(out, negative ? -year : year, month, day);
}

bool nl_moment_read_fraction(nl_cursor *cursor, int64_t *out_nanos)
{
    static const int32_t units[] = {0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    int count = nl_cursor_digits(cursor, 9, out_nanos);
    *out_nanos *= units[count];
    while (nl_cursor_eat(cursor, '0')) continue;
    return count > 0;
}

bool nl_moment_read_time(nl_cursor *cursor, nl_moment *out)
{
    int64_t hour;
    int64_t minute;
    int64_t second = 0;
    int64_t nanos = 0;
    if (!nl_cursor_digits(cursor, 2, &hour) || !nl_cursor_eat(cursor, ':')) return false;
    if (nl_cursor_digits(cursor, 2, &minute) != 2) return false;
    if (nl_cursor_eat(cursor, ':')) {
        if (nl_cursor_digits(cursor, 2, &second) != 2) return false;
        bool has_fraction = nl_cursor_eat(cursor, '.') || nl_cursor_eat(cursor, ',');
        if (has_fraction && !nl_moment_read_fraction(cursor, &nanos)) return false;
    }
    out->nanos = ((hour * 60 + minute) * 60 + second) * NL_NANOS_PER_SECOND + nanos;
    out->has_time = true;
    return hour < 24 && minute < 60 && second < 60;
}

bool nl_moment_read_offset(nl_cursor *cursor, nl_moment *out)
{
    out->has_offset = true;
    out->offset_s = 0;
    if (nl_cursor_eat(cursor, 'Z') || nl_cursor_eat(cursor, 'z')) return true;
    bool named = nl_cursor_left(cursor) >= 3 &&
                 (memcmp(cursor->at, "UTC", 3) == 0 || memcmp(cursor->at, "GMT", 3) == 0);
    if (named) cursor->at += 3;
    bool west = nl_cursor_eat(cursor, '-');
    if (!west && !nl_cursor_eat(cursor, '+')) return named;
    int64_t hours;
    int64_t minutes = 0;
    int64_t seconds = 0;
    if (nl_cursor_digits(cursor, 2, &hours) < (named ? 1 : 2)) return false;
    bool has_minutes = nl_cursor_eat(cursor, ':') || nl_cursor_at_digit(cursor);
    if (has_minutes && nl_cursor_digits(cursor, 2, &minutes) != 2) return false;
    if (nl_cursor_eat(cursor, ':') && nl_cursor_digits(cursor, 2, &seconds) != 2) return false;
    out->offset_s = (int32_t)((hours * 60 + minutes) * 60 + seconds) * (west ? -1 : 1);
    return hours <= 18 && minutes < 60 && seconds < 60;
}

bool nl_parse_moment(nl_view text, nl_moment *out)
{
    nl_cursor cursor = nl_cursor_of(text);
    *out = (nl_moment){0};
    if (text.len < 4) return false;
    if (text.data[1] != ':' && text.data[2] != ':') {
        if (!read_date(&cursor, out)) return false;
        if (!nl_cursor_left(&cursor)) return true;
        uint8_t separator = *cursor.at++;
        if (separator != 'T' && separator != ' ' && separator != 't') return false;
    }
    if (!nl_moment_read_time(&cursor, out)) return false;
    if (!nl_cursor_left(&cursor)) return true;
    nl_cursor_eat(&cursor, ' ');
    return nl_moment_read_offset(&cursor, out) && !nl_cursor_left(&cursor);
}

static bool counts_nanos(nl_kind kind)
{
    return kind == NL_TIMESTAMP_NS || kind == NL_TIMESTAMPTZ_NS;
}

bool nl_moment_value(const nl_moment *moment, nl_kind kind, int64_t *out)
{
    if (moment->has_date == (kind == NL_TIME)) return false;
    if (kind == NL_DATE) {
        *out = moment->days;
        return !moment->nanos && !moment->offset_s && moment->days >= INT32_MIN && moment->days <= INT32_MAX;
    }
    if (kind == NL_TIME && moment->offset_s) return false;
    bool nanos = counts_nanos(kind);
    if (!nanos && moment->nanos % 1000) return false;
    int64_t seconds = moment->days * NL_SECONDS_PER_DAY - moment->offset_s;
    nl_i128 value = nanos ? (nl_i128)seconds * NL_NANOS_PER_SECOND + moment->nanos
                          : (nl_i128)seconds * 1000000 + moment->nanos / 1000;
    *out = (int64_t)value;
    return value == *out;
}

nl_moment nl_moment_of(nl_kind kind, int64_t value)
{
    nl_moment moment = {
        .has_date = kind != NL_TIME, .has_time = kind != NL_DATE, .has_offset = nl_kind_has_zone(kind)};
    if (kind == NL_DATE) {
        moment.days = value;
        return moment;
    }
    const int64_t day_us = NL_SECONDS_PER_DAY * 1000000;
    const int64_t day_ns = day_us * 1000;
    bool nanos = counts_nanos(kind);
    moment.days = nanos ? nl_floor_div(value, day_ns) : nl_floor_div(value, day_us);
    moment.nanos = nanos ? value % day_ns : value % day_us * 1000;
    if (moment.nanos < 0) moment.nanos += day_ns;
    return moment;
}

static char *print_date(char *out, int64_t days)
{
    int64_t year;
    int month;
    int day;
    nl_civil_from_days(days, &year, &month, &day);
    if (year < 0 || year > 9999) *out++ = year < 0 ? '-' : '+';
    if (year < 0) year = -year;
    out = year > 9999 ? nl_print_i64(out, year) : nl_print_digits(out, (uint64_t)year, 4);
    *out++ = '-';
    out = nl_print_digits(out, (uint64_t)month, 2);
    *out++ = '-';
    return nl_print_digits(out, (uint64_t)day, 2);
}

static char *print_time(char *out, uint64_t nanos, bool all_digits)
{
    uint64_t seconds = nanos / NL_NANOS_PER_SECOND;
    uint64_t fraction = nanos % NL_NANOS_PER_SECOND;
    out = nl_print_digits(out, seconds / 3600, 2);
    *out++ = ':';
    out = nl_print_digits(out, seconds / 60 % 60, 2);
    *out++ = ':';
    out = nl_print_digits(out, seconds % 60, 2);
    if (!fraction) return out;
    *out++ = '.';
    return all_digits ? nl_print_digits(out, fraction, 9) : nl_print_digits(out, fraction / 1000, 6);
}

char *nl_print_moment(char *out, nl_kind kind, int64_t value)
{
    nl_moment moment = nl_moment_of(kind, value);
    /* A time outside the day is bad data, which must not pass for a good time. */
    if (kind == NL_TIME && moment.days) return mempcpy(nl_print_i64(out, value), "us", 2);
    if (moment.has_date) out = print_date(out, moment.days);
    if (moment.has_date && moment.has_time) *out++ = 'T';
    if (moment.has_time) out = print_time(out, (uint64_t)moment.nanos, counts_nanos(kind));
    return moment.has_offset ? mempcpy(out, "+00:00", 6) : out;
}

nilas_status nl_time_parse_ms(const char *text, int64_t *out_ms, nilas_error *err)
{
    nl_moment moment;
    int64_t micros;
    if (nl_parse_moment(nl_view_trim(nl_view_str(text)), &moment)) {
        moment.nanos -= moment.nanos % 1000000;
        if (nl_moment_value(&moment, NL_TIMESTAMPTZ, &micros)) {
            *out_ms = micros / 1000;
            return NILAS_OK;
        }
    }
    return nl_fail(err, NILAS_INVALID,
                   "'%.100s' is not a time; write one like 2024-05-01 or 2024-05-01T12:30:00Z", text);
}
