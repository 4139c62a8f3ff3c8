#!/bin/sh
# An array, a run and a bitset container, in the forms of 32 and 64 bits.
set -eu
printf ':0\0\0\1\0\0\0\0\0\1\0\20\0\0\0\3\0\5\0' >"$1/array"
printf ';0\0\0\1\0\0\377\377\1\0\0\0\377\377' >"$1/run"
{ printf ':0\0\0\1\0\0\0\0\0\377\177\20\0\0\0'; head -c 8192 /dev/zero | tr '\0' U; } >"$1/bitset"
for form in array run bitset; do
    { printf '\1\0\0\0\0\0\0\0\7\0\0\0'; cat "$1/$form"; } >"$1/$form-64"
done
