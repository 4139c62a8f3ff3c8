#!/bin/sh
# usage: fuzz.sh SECONDS [NAME...]
# Runs each tests/fuzz/fuzz_NAME.c for that long. Its corpus grows in build/fuzz/corpus/NAME, from the files in
# tests/fuzz/seeds/NAME and those that `tests/fuzz/seed_NAME.sh FOLDER` makes. A failing input lands in build/fuzz.
set -eu
cd "$(dirname "$0")/.."
seconds=$1
shift
names=${*:-$(find tests/fuzz -name 'fuzz_*.c' | sed 's/.*fuzz_//; s/\.c$//' | sort)}

for name in $names; do
    name=${name#fuzz_}
    corpus=$PWD/build/fuzz/corpus/$name
    ninja -C build/fuzz "fuzz_$name"
    if [ ! -d "$corpus" ]; then
        mkdir -p "$corpus"
        [ ! -d "tests/fuzz/seeds/$name" ] || cp "tests/fuzz/seeds/$name"/* "$corpus"
        [ ! -f "tests/fuzz/seed_$name.sh" ] || PATH=$PWD/build:$PATH sh "tests/fuzz/seed_$name.sh" "$corpus"
    fi
    echo "Fuzzing $name for $seconds s"
    "build/fuzz/fuzz_$name" -max_total_time="$seconds" -timeout=10 -max_len=65536 -verbosity=0 \
        -print_final_stats=1 -artifact_prefix="build/fuzz/$name-" "$corpus"
done
