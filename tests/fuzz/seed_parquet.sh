#!/bin/sh
# Small files in every encoding, with no compression or checksums to hide a mutation behind.
set -eu
PYTHONPATH=tests "${NILAS_TOOLS:-build/tools}/venv/bin/python" -m support.parquet_samples "$1"
[ ! -d ../shared/data/parquet ] || find ../shared/data/parquet -name '*.parquet' -size -6k -exec cp {} "$1" \;
