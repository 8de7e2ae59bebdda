#!/usr/bin/env bash
# Packs a library as a wheel, with no Python.
#   usage: pack.sh WHEEL LIBRARY REQUIREMENTS
set -euo pipefail
wheel=$PWD/$1 info=remote-1.dist-info
mkdir -p "$wheel.files"/{remote,$info}
cp "$2" "$wheel.files/remote"
{
  printf 'Metadata-Version: 2.1\nName: remote\nVersion: 1\n'
  sed 's/^/Requires-Dist: /' "$3"
} >"$wheel.files/$info/METADATA"
cd "$wheel.files"
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n' >$info/WHEEL
zip -qrD "$wheel" .
