#!/bin/sh
# One value of each spelling.
set -eu
number=0
for value in true -9223372036854775808 1.5e-300 '(1,234.50)' '1.234.567,8' 123456789012345678.25 -Infinity \
    2024-02-29 '2024-05-01 12:30:00.123456+00:00' +10000-01-01T00:00:00.000000001Z '1/31/24 9:05 PM' \
    'Wed, January 31st, 2024 at 10:00 GMT+1' 31-Jan-24 20240131T103000Z AAE= f79c3e09-677c-4bbd-a479-3f349cb785e7 \
    '31 01 2024 07h05\n%d %m %Y %Hh%M' '31.01.24\nDD.MM.YY' '45306.5\nserial'; do
    number=$((number + 1))
    printf '%b' "$value" >"$1/$number"
done
