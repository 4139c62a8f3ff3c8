#!/bin/sh
# Updates that make a table and a view, and the metadata of real tables.
set -eu
schema='{"action":"set-location","location":"/t"},{"action":"add-schema","schema":{"fields":[{"id":1,"name":"a","type":"int"}]}}'
cat >"$1/table" <<END
[$schema,{"action":"set-current-schema","schema-id":-1},{"action":"upgrade-format-version","format-version":3},
{"action":"add-spec","spec":{"fields":[{"name":"p","transform":"bucket[2]","source-id":1}]}},
{"action":"set-default-spec","spec-id":-1},
{"action":"add-sort-order","sort-order":{"fields":[{"transform":"identity","source-id":1,"direction":"asc","null-order":"nulls-last"}]}},
{"action":"add-snapshot","snapshot":{"snapshot-id":1,"timestamp-ms":1,"first-row-id":0,"manifest-list":"/t/l",
 "summary":{"operation":"overwrite","nilas.changes-v1":"5a,6u1+2"}}},
{"action":"add-snapshot","snapshot":{"snapshot-id":2,"parent-snapshot-id":1,"sequence-number":1,"timestamp-ms":1,"first-row-id":0,"manifest-list":"/t/l"}},
{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":2,"min-snapshots-to-keep":1},
{"action":"set-statistics","statistics":{"snapshot-id":1}},{"action":"remove-snapshots","snapshot-ids":[1]}]
END
cat >"$1/view" <<END
[$schema,{"action":"add-view-version","view-version":{"timestamp-ms":1,"schema-id":-1,"representations":[{"dialect":"spark"}]}},
{"action":"set-current-view-version","view-version-id":-1},{"action":"set-properties","updates":{"version.history.num-entries":"1"}}]
END
[ -d ../shared/data/iceberg ] || exit 0
find ../shared/data/iceberg -name '*.metadata.json' -size -6k | while read -r file; do
    cp "$file" "$1/$(cksum <"$file" | cut -d' ' -f1)"
done
