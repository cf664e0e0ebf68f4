#!/bin/sh
# Generates ./configure. A release tarball does not need this.
set -eu
cd "$(dirname "$0")"
for need in autoreconf:autoconf automake:automake libtoolize:libtool pkg-config:pkgconf; do
    if ! command -v "${need%:*}" >/dev/null; then
        echo "autogen.sh: ${need%:*} is missing; install the package ${need#*:}" >&2
        exit 1
    fi
done
mkdir -p build-aux/m4
exec autoreconf --install --warnings=all
