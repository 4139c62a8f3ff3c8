#!/bin/sh
# A footer, and bitmaps, which the target frames itself.
set -eu
printf '{"blobs":[{"type":"deletion-vector-v1","offset":4,"length":12}]}' >"$1/footer"
sh "$(dirname "$0")/seed_roaring.sh" "$1"
