#!/bin/sh
# Builds the sample packages in this folder again, each with its ecosystem's own tool: cargo, pip, mvn and npm.
set -eu
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p crate/src wheel jar npm

echo 'pub fn floe() {}' >crate/src/lib.rs
cat >crate/Cargo.toml <<'END'
[package]
name = "ice-floe"
version = "0.3.1-beta.2+build5"
edition = "2021"
description = """
[lib]
name = "not this one"
"""
[lib]
name = "floe"
END
(cd crate && cargo package --quiet --offline --no-verify && cp target/package/*.crate "$out")

touch wheel/floe.py
printf '[project]\nname = "Ice_Floe.Tools"\nversion = "2.0.0rc1"\n' >wheel/pyproject.toml
python3 -m pip wheel --quiet --no-deps --wheel-dir "$out" ./wheel

cat >jar/pom.xml <<'END'
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.example.ice</groupId>
  <artifactId>ice-floe</artifactId>
  <version>1.4-SNAPSHOT</version>
</project>
END
(cd jar && mvn --quiet --batch-mode jar:jar -Djar.forceCreation && cp target/*.jar "$out")

echo '{"name": "@ice/floe", "version": "5.0.0-next.1", "dependencies": {"version": "1"}}' >npm/package.json
mkdir npm/lib
echo '{"name": "not this one", "version": "0.0.0"}' >npm/lib/package.json
(cd npm && npm pack --silent --pack-destination "$out")
