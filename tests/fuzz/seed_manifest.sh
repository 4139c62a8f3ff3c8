#!/bin/sh
# Manifests and lists of a partitioned table with deletes, which are small and so not compressed.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export NILAS_WAREHOUSE="$scratch/warehouse"
nilas init --quiet "$NILAS_WAREHOUSE" >/dev/null
printf 'a,b,c,n\n1,2.5,f79c3e09-677c-4bbd-a479-3f349cb785e7,1\n1,2.5,f79c3e09-677c-4bbd-a479-3f349cb785e7,2\n' >"$scratch/rows.csv"
for version in 2 3; do
    nilas load "db.t$version" "$scratch/rows.csv" --types 'b:decimal(9,2),c:uuid' --partition-by a,b,c --format-version "$version"
    nilas delete "db.t$version" --where 'n = 1'
done >/dev/null
find "$scratch" -name '*.avro' -exec cp {} "$1" \;
[ ! -d ../shared/data/iceberg ] || find ../shared/data/iceberg -name '*.avro' -size -9k -exec cp -f {} "$1" \;
