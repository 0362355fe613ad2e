#!/bin/sh
# Install the last commit from its git URL, with a compiler that has no OpenMP and with the lowest versions of
# the build's requirements, and test that build.
set -eu
. tools/common.sh
make_outside

cat > "$OUTSIDE/cc" <<COMPILER
#!/bin/sh
case " \$* " in *" -fopenmp "*) echo "unsupported option -fopenmp" >&2; exit 1 ;; esac
exec $LAUNCHER ${CC:-cc} "\$@" -Og
COMPILER
chmod +x "$OUTSIDE/cc"

"$PYTHON" -m venv "$OUTSIDE/serial"
SERIAL=$OUTSIDE/serial/bin/python
"$PYTHON" tools/requirements.py --lowest --build > "$OUTSIDE/lowest.txt"
"$SERIAL" -m pip install --quiet "pip>=25.3" # for --build-constraint
INSTFAST_EMULATE_AVX512=0 CC="$OUTSIDE/cc" LDSHARED="$OUTSIDE/cc -shared" "$SERIAL" -m pip install --quiet \
    --no-compile --no-cache-dir --build-constraint "$OUTSIDE/lowest.txt" "git+file://$PWD@$(git rev-parse HEAD)" \
    pytest hypothesis

cp -R tests pyproject.toml "$OUTSIDE"
cd "$OUTSIDE"
"$SERIAL" -c '
import instfast
info = instfast.build_info()
print(info)
assert info["openmp"] is False and info["n_threads"] == 1'
"$SERIAL" -m instfast
"$SERIAL" -m pytest --quiet tests/test_instruction_sets.py tests/stream/test_plans.py
