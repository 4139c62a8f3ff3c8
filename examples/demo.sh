#!/bin/sh
# This machine's installed packages and their dependencies: into Iceberg tables, and from there into a graph.
# `make demo` runs it. It starts a private FalkorDB, unless FALKORDB_URL names one; there it uses the graph
# nilas_demo, and drops it at the end.
set -eu

tools=${NILAS_TOOLS:-$(cd "$(dirname "$0")/.." && pwd)/build/tools}
work=$(mktemp -d "${TMPDIR:-/tmp}/nilas-demo.XXXXXX")
server=
synced=

finish() {
    if [ -n "$server" ]; then
        kill "$server" && wait "$server"
    elif [ -n "$synced" ]; then
        nilas graph drop mapping.yml >/dev/null
    fi || true
    cd / && rm -rf "$work"
}
trap finish EXIT
trap 'exit 130' INT TERM HUP

say() {
    printf '\n# %s\n' "$*"
}

run() {
    printf '$'
    for word; do
        case $word in
        *' '*) printf ' "%s"' "$word" ;;
        *) printf ' %s' "$word" ;;
        esac
    done
    printf '\n'
    "$@"
}

start_falkordb() {
    "$tools/bin/valkey-server" --port 0 --unixsocket "$work/socket" --dir "$work" --save '' \
        --loadmodule "$tools/falkordb/falkordb.so" >"$work/server.log" 2>&1 &
    server=$!
    until grep -q -i 'ready to accept' "$work/server.log" 2>/dev/null; do
        if ! kill -0 "$server" 2>/dev/null; then
            server=
            cat "$work/server.log" >&2
            echo "FalkorDB did not start. To use your own: make demo FALKORDB_URL=redis://HOST:6379" >&2
            exit 1
        fi
        sleep 0.1
    done
    export FALKORDB_URL="unix://$work/socket"
}

# Prints a line for each package: its name, version and size in KiB, and what it needs, with commas between.
list_packages() {
    if command -v dpkg-query >/dev/null; then
        # shellcheck disable=SC2016
        dpkg-query -W -f '${db:Status-Status}\t${Package}\t${Version}\t${Installed-Size}\t${Pre-Depends},${Depends}\n' |
            sed -n 's/^installed\t//p'
    elif command -v rpm >/dev/null; then
        rpm -qa --qf '%{NAME}\t%{VERSION}\t%{SIZE}\t[%{REQUIRENAME},]\n' |
            awk -F '\t' -v OFS='\t' '{ $3 = int($3 / 1024); print }'
    else
        echo "The demo reads the installed packages with dpkg-query or rpm, and found neither." >&2
        exit 1
    fi
}

# Every tenth package is held back, in the folder `rest`. Of alternatives, the first is taken.
write_inputs() {
    mkdir -p input/most input/rest
    list_packages >packages.txt
    awk -F '\t' '
        BEGIN {
            split("most rest", parts, " ")
            for (i in parts) {
                print "name\tversion\tsize_kib" >("input/" parts[i] "/packages.tsv")
                print "package\tneeds" >("input/" parts[i] "/depends.tsv")
            }
        }
        {
            folder = "input/" (NR % 10 ? "most" : "rest")
            print $1 "\t" $2 "\t" $3 >(folder "/packages.tsv")
            count = split($4, needs, ",")
            for (i = 1; i <= count; i++) {
                sub(/^ +/, "", needs[i])
                sub(/[ :|(].*/, "", needs[i])
                if (needs[i] != "") print $1 "\t" needs[i] >(folder "/depends.tsv")
            }
        }' packages.txt
    cat >mapping.yml <<'MAPPING'
graph: nilas_demo
vertices:
  - table: os.packages
    label: Package
    key: name
edges:
  - table: os.depends
    type: DEPENDS_ON
    from: {label: Package, column: package}
    to: {label: Package, column: needs}
    properties: []
MAPPING
}

cd "$work"
unset NILAS_REF
export NILAS_WAREHOUSE="$work/warehouse"
write_inputs
[ -n "${FALKORDB_URL:-}" ] || start_falkordb

say "Load nine in ten of this machine's packages into Iceberg tables."
run nilas init warehouse
run nilas load os.packages input/most/packages.tsv --types version:string
run nilas load os.depends input/most/depends.tsv

say "The first sync is a bulk load. A package that is needed but not yet known becomes a stub."
run cat mapping.yml
run nilas graph sync mapping.yml
synced=yes

say "Load the rest on a branch, and publish both tables in one step."
run nilas branch rest
run nilas load os.packages input/rest/packages.tsv --ref rest
run nilas load os.depends input/rest/depends.tsv --ref rest
run nilas diff main rest
run nilas merge rest

say "This sync reads only the two new files."
run nilas graph sync mapping.yml
run nilas graph verify mapping.yml

say "What do most packages depend on?"
run nilas graph query mapping.yml \
    'MATCH (p:Package)<-[:DEPENDS_ON]-(d) RETURN p.name AS package, count(d) AS dependents ORDER BY dependents DESC LIMIT 5'

say "Archive the inputs. While the archive grows, its index is a table; sealed, it is one signed file."
run nilas archive compress -i input -o input.blobs --meta-format iceberg
run nilas scan archive.files --columns path,size --format table
run nilas archive seal -i input.blobs -o input.nar
run nilas archive keygen demo
run nilas archive sign input.nar --key demo.key
run nilas archive verify input.nar --key demo.pub
run nilas archive cat input.nar rest/packages.tsv --range 0-99
echo
