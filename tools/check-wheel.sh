#!/bin/sh
# Install the wheel in dist/ outside the checkout, and run the demo: on the newest Python here with the newest
# dependencies, and with the lowest that pyproject.toml allows. With those, run pytest with the given arguments.
set -eu
. tools/common.sh
make_outside
CHECKOUT=$PWD
WHEEL=$(echo "$CHECKOUT"/dist/*.whl)

# The newest working Python above $PYTHON's version, from PATH or pyenv.
newer_python() {
    own=$("$PYTHON" -c 'import sys; print(sys.version_info.minor)')
    versions=$(pyenv root 2>/dev/null || true)/versions
    for minor in $(seq $((own + 9)) -1 $((own + 1))); do
        for candidate in "python3.$minor" "$versions/3.$minor".*[0-9]/bin/python; do
            "$candidate" -c 'import venv' 2>/dev/null && { echo "$candidate"; return; }
        done
    done
}

# demo ENVIRONMENT
demo() {
    "$1/bin/python" --version
    (cd "$1" && bin/python -W error -m instfast)
}

"$PYTHON" tools/check_archives.py dist/*.tar.gz "$WHEEL"

NEWER=$(newer_python)
[ -n "$NEWER" ] || echo "there is no newer Python here to try the wheel on"
clean_environment "${NEWER:-$PYTHON}" "$OUTSIDE/newest" "$WHEEL"
demo "$OUTSIDE/newest"
"$OUTSIDE/newest/bin/python" -W "ignore:This process" tools/check_bundled_openmp.py

"$PYTHON" tools/requirements.py --lowest dask mne parquet plot test > "$OUTSIDE/lowest.txt"
clean_environment "$PYTHON" "$OUTSIDE/lowest" "$WHEEL" --requirement "$OUTSIDE/lowest.txt"
demo "$OUTSIDE/lowest"
"$OUTSIDE/lowest/bin/python" tools/check_bundled_openmp.py

# Some tests read the package's files and the manual, so the installed package takes the source's place.
mkdir "$OUTSIDE/tree"
for entry in *; do
    case $entry in
        instfast | build | dist | *.egg-info) ;;
        *) cp -R "$entry" "$OUTSIDE/tree" ;;
    esac
done
cd "$OUTSIDE/tree"
ln -s "$OUTSIDE"/lowest/lib/python*/site-packages/instfast .
INSTFAST_DATA=${INSTFAST_DATA:-$CHECKOUT/../shared/data} "$OUTSIDE/lowest/bin/python" -m pytest "$@"
