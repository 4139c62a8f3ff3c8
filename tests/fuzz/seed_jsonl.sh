#!/bin/sh
# Small files of each form. The first byte of each picks the flags.
set -eu
cat >"$1/lines" <<'ROWS'
 {"id":1,"s":"a\"\u00e9\ud83d\ude00","at":"2024-01-31T10:00:00Z","o":{"l":[1,null,2.5e3],"m":{}}}
// a comment
{"s":null,"id":NaN,"o":{"m":{"k":true},"l":[]},"day":"31/01/2024",}
ROWS
cat >"$1/array" <<'ROWS'
![
  {"a": 1, "b": "2.50", "c": "2024-01-31", "d": [{"x": 1.5, "y": "2024-01-01"}], "e": {"1": "z"}},
  {"f": "AAE=", "g": "f79c3e09-677c-4bbd-a479-3f349cb785e7", "h": true, "j": {"metadata": "AQAA", "value": "AA=="}}
]
ROWS
