#!/bin/sh
# The length of the metadata, the names a and b, and the object {"b": true}.
set -eu
printf '\7\1\2\0\1\2ab\2\1\1\0\1\4' >"$1/object"
