#!/bin/sh
# Writes seeds for fuzz_catalog into the folder $1.
set -eu
printf '%s' 'air."a ""b"".c".routes' > "$1/name"
printf '%s' 'main@2024-05-01T12:00~2' > "$1/time"
printf '%s' 'meta:git-sha=4f2a9c1~1' > "$1/meta"
printf '\001\000\003\001a\000\011\001\001\000\001\000\001\000\001\000' > "$1/node"
printf 'nilasdb\001\005\000\000\000r\001a\001b\000\000\000\000' > "$1/dump"
