#!/bin/sh
# Installs the distribution's packages that each GROUP needs, on Debian and Ubuntu. Elsewhere it names them.
# `--list GROUP` only prints them.
set -eu

# Each word is PACKAGE or PACKAGE=COMMAND. With a COMMAND, having it on the PATH is enough.
packages_of() {
    case $1 in
    build)
        echo gcc=cc g++=c++ cmake=cmake ninja-build=ninja
        packages_of libraries
        [ -n "$(find /usr/include -name curl.h -print -quit 2>/dev/null)" ] || echo libcurl4-openssl-dev
        ;;
    libraries)
        echo libc6-dev liblmdb-dev libjansson-dev libyaml-dev \
            libhiredis-dev libssl-dev libzstd-dev libdeflate-dev libminizip-dev zlib1g-dev libsnappy-dev \
            liblz4-dev libbrotli-dev libdouble-conversion-dev libfast-float-dev libxxhash-dev libmicrohttpd-dev \
            libcjose-dev libpq-dev libfuse3-dev liblzma-dev libbz2-dev
        ;;
    falkordb) echo npm=npm libgomp1 ca-certificates ;;
    python)
        python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv
        echo python3=python3
        ;;
    test)
        echo libcmocka-dev git=git curl=curl jq=jq openssl=openssl zstd=zstd pkg-config=pkg-config \
            patchelf=patchelf dpkg-dev=dpkg-shlibdeps file=file man-db=man zsh=zsh fish=fish fuse3=fusermount3
        # Ubuntu's browsers are snaps, which an unattended install cannot count on.
        grep -qs '^ID=ubuntu' /etc/os-release || echo chromium=chromium firefox-esr=firefox-esr
        ;;
    lint) echo libcmocka-dev clang-format=clang-format clang-tidy=clang-tidy shellcheck=shellcheck ;;
    fuzz) echo clang=clang libclang-rt-dev ;;
    arm) echo g++-aarch64-linux-gnu=aarch64-linux-gnu-g++ ;;
    jvm) echo default-jdk-headless=javac maven=mvn ;;
    team) echo npm=npm ;;
    postgres) echo postgresql pgbouncer openssl=openssl ;;
    feeds) echo postgresql kcat=kcat ;;
    bench) echo zip=zip unzip=unzip zstd=zstd squashfs-tools=mksquashfs openssl=openssl time=/usr/bin/time restic=restic ;;
    *)
        echo "usage: $0 build|falkordb|python|test|lint|fuzz|arm|jvm|team|postgres|feeds|bench..." >&2
        exit 2
        ;;
    esac
}

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

is_present() {
    case $1 in
    *=*) command -v "${1#*=}" >/dev/null ;;
    *) has_apt && dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed' ;;
    esac
}

if [ "${1:-}" = --list ]; then
    packages_of "$2"
    exit
fi

missing=
for group; do
    words=$(packages_of "$group")
    for word in $words; do
        is_present "$word" || missing="$missing ${word%%=*}"
    done
done
[ -n "$missing" ] || exit 0

if ! has_apt; then
    echo "If the next step fails, install your system's equivalents of these Debian packages:$missing" >&2
    exit 0
fi

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing:$missing" >&2
$sudo apt-get update -qq || true # One unreachable source need not stop the install.
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null || {
    echo "Could not install the packages. As root, run: apt-get install$missing" >&2
    exit 1
}
