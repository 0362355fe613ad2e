#!/bin/sh
# Cross-compile a copy of the package for aarch64, and run pytest on it under qemu with the given arguments.
set -eu
. tools/common.sh

FOLDER=$PWD/build/neon
ROOT=$FOLDER/root
PACKAGES="qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
require "$PACKAGES" qemu-aarch64 --version
require "$PACKAGES" links_openmp aarch64-linux-gnu-gcc

# This apt has its own lists and believes that nothing is installed, so the system's state is untouched.
private_apt() {
    apt-get -qq -o Dir::State="$FOLDER/apt" -o Dir::State::status="$FOLDER/apt/status" \
        -o Dir::Cache="$FOLDER/apt" -o APT::Architecture=arm64 -o APT::Architectures=arm64 "$@"
}

fetch_python() {
    mkdir -p "$FOLDER/apt/lists/partial" "$FOLDER/apt/archives/partial" "$ROOT"
    touch "$FOLDER/apt/status"
    private_apt update || echo "some of apt's sources failed; Debian's own is enough" >&2
    private_apt install --download-only --no-install-recommends python3 libpython3-dev libgomp1 libstdc++6
    for archive in "$FOLDER"/apt/archives/*.deb; do
        dpkg-deb --extract "$archive" "$ROOT"
    done
    [ -e "$ROOT/lib" ] || ln -s usr/lib "$ROOT/lib"
}

fetch_wheels() {
    $LAUNCHER "$PYTHON" -m pip install --quiet --upgrade --target "$FOLDER/wheels" --only-binary :all: \
        --python-version "$VERSION" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy scipy scikit-learn threadpoolctl narwhals tqdm pytest hypothesis pandas polars
}

[ -e "$FOLDER/.python" ] || { fetch_python; touch "$FOLDER/.python"; }
VERSION=$(readlink "$ROOT/usr/bin/python3" | sed s/python//)
[ -e "$FOLDER/.wheels" ] || { fetch_wheels; touch "$FOLDER/.wheels"; }

(
    export _PYTHON_HOST_PLATFORM=linux-aarch64 INSTFAST_EMULATE_AVX512=0
    export CPPFLAGS="-I$ROOT/usr/include/python$VERSION -idirafter $ROOT/usr/include"
    build_copy "$FOLDER" aarch64-linux-gnu-gcc
)

# A core with NEON and no SVE, which is slow to emulate. INSTFAST_ISA makes a build without NEON fail.
cd "$FOLDER/tree"
INSTFAST_ISA=neon PYTHONPATH="$FOLDER/wheels" OPENBLAS_NUM_THREADS=1 \
    $LAUNCHER qemu-aarch64 -cpu neoverse-n1 -L "$ROOT" "$ROOT/usr/bin/python3" -m pytest "$@"
