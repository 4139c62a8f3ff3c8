#!/bin/sh
# Filters that between them use every keyword and kind of literal.
set -eu
number=0
while read -r filter; do
    number=$((number + 1))
    printf '%s' "$filter" >"$1/$number"
done <<'FILTERS'
i > 1.5 AND NOT (l <= -9e18 OR n BETWEEN 0.005 AND 1e40)
s NOT LIKE 'a!%_%' ESCAPE '!' OR y = X'0001' OR "r".m IS NOT NULL
a >= DATE '1969-12-31' AND z < TIMESTAMP '2024-05-01 12:00:00+02:00' AND t = TIME '12:00'
f IS NAN OR d IN (0, 'Infinity', NULL) OR b IS TRUE OR v IS NULL
u = UUID 'f79c3e09-677c-4bbd-a479-3f349cb785e7' AND o <> z AND n >= l AND 1 = 1 AND FALSE
FILTERS
