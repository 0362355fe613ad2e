#!/bin/sh
# Build the wheel for Windows with the clang that builds it there, install it in a Windows Python under wine, and
# run the demo. Then run pytest with the given arguments.
set -eu
. tools/common.sh
make_outside

FOLDER=$PWD/build/windows
VERSION=3.11
require "wine wine64" wine --version
command -v micromamba >/dev/null || { echo "$0 needs micromamba, to fetch a Windows Python" >&2; exit 1; }
# Wine's folder links to /, which setuptools would search for packages if it were in the checkout.
export WINEPREFIX="$OUTSIDE/wine" WINEDEBUG=-all
export WINEDLLOVERRIDES="ucrtbase=n,b" # Microsoft's C library, from conda-forge: wine's lacks what NumPy calls
export ZIG_GLOBAL_CACHE_DIR="$FOLDER/zig" ZIG_LOCAL_CACHE_DIR="$FOLDER/zig"
unset PYTHONPATH PYTHONUTF8 PYTHONIOENCODING

# Under wine, Python can write to a pipe but not to every file. A pipe also has the encoding cp1252.
windows_python() {
    : | { $LAUNCHER wine "$FOLDER/python/python.exe" "$@" 2>&1 && echo 0 >"$FOLDER/status" ||
        echo $? >"$FOLDER/status"; } | cat
    return "$(cat "$FOLDER/status")"
}

fetch_python() {
    rm -rf "$FOLDER/python"
    micromamba create --yes --quiet --prefix "$FOLDER/python" --platform win-64 \
        --override-channels --channel conda-forge "python=$VERSION"
    rm -rf "$FOLDER/python/lib" # micromamba puts pip there, and Windows would take it for Lib
}

# pip reads markers as on Linux, so what only Windows requires is named: colorama and tzdata.
fetch_wheels() {
    "$PYTHON" tools/requirements.py >"$FOLDER/requirements.txt"
    $LAUNCHER "$PYTHON" -m pip install --quiet --no-compile --upgrade --target "$FOLDER/python/Lib/site-packages" \
        --only-binary :all: --python-version $VERSION --platform win_amd64 \
        --requirement "$FOLDER/requirements.txt" pip pytest hypothesis pandas polars pyarrow \
        "dask[array,dataframe]" duckdb xarray h5py zarr colorama tzdata
}

# Debian 12's wine cannot run zig, so Linux's zig compiles, with the headers and libraries of the Windows Python.
build_wheel() {
    "$PYTHON" tools/requirements.py --build | sed 's/;.*//' >"$FOLDER/build-requirements.txt"
    [ -e "$FOLDER/builder" ] || clean_environment "$PYTHON" "$FOLDER/builder" -r "$FOLDER/build-requirements.txt"
    rm -rf "$FOLDER/dist" "$FOLDER"/lib.*
    _PYTHON_HOST_PLATFORM=win-amd64 INSTFAST_WERROR=1 INSTFAST_EMULATE_AVX512=0 INSTFAST_THIS_CPU=0 \
        $LAUNCHER "$FOLDER/builder/bin/python" setup.py --quiet build --build-base "$FOLDER" \
        build_ext ${JOBS:+--parallel "$JOBS"} --include-dirs "$FOLDER/python/include" \
        --library-dirs "$FOLDER/python/libs" bdist_wheel --skip-build --dist-dir "$FOLDER/dist"
}

# The tests import Polars, which needs one function that wine 8 lacks.
supply_random_bytes() {
    cat >"$OUTSIDE/random.c" <<SOURCE
unsigned char SystemFunction036(void *, unsigned); /* RtlGenRandom */
__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long n) { return SystemFunction036(bytes, n); }
SOURCE
    "$FOLDER/builder/bin/python" -m ziglang cc -target x86_64-windows-gnu -shared -O2 -s "$OUTSIDE/random.c" \
        -ladvapi32 -o "$FOLDER/python/bcryptprimitives.dll"
}

mkdir -p "$FOLDER"
[ -e "$FOLDER/.python" ] || { fetch_python; touch "$FOLDER/.python"; }
[ -e "$FOLDER/.wheels" ] || { fetch_wheels; touch "$FOLDER/.wheels"; }
build_wheel
supply_random_bytes

rm -rf "$FOLDER/tree"
mkdir "$FOLDER/tree"
cp -R tests pyproject.toml "$FOLDER/tree"
cd "$FOLDER/tree"
export OPENBLAS_NUM_THREADS=1
wine winecfg -v win10
windows_python -m pip install --quiet --no-index --no-deps --no-compile --force-reinstall ../dist/*.whl
windows_python -W error -m instfast
windows_python -m pytest "$@"
