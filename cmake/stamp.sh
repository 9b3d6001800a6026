#!/bin/sh
# Usage: stamp.sh OUTPUT VERSION SOURCE...
# Defines runtime_stamp (src/model/model.h).
set -eu
output=$1
version=$2
shift 2
hash=$(cat "$@" | sha256sum | cut -c -12)
echo "const char runtime_stamp[] = \"$version-$hash\";" >"$output"
