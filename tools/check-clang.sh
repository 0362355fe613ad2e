#!/bin/sh
# Build a copy of the package with clang, and run pytest on it with the given arguments.
set -eu
. tools/common.sh

require "clang libomp-dev" links_openmp clang
build_copy build/clang clang
cd build/clang/tree
OPENBLAS_NUM_THREADS=1 $LAUNCHER "$PYTHON" -m pytest "$@"
