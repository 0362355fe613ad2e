# Every target sets up what it needs: a virtual environment, its packages and the extensions.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# Development builds also hold the 512-bit kernels in a form that any CPU can test.
export INSTFAST_EMULATE_AVX512 = 1

marked = $(sort $(shell grep -rlF --include='test_*.py' pytest.mark.$(1) tests))

# Between them they run every driver, and every micro-kernel on every instruction set. The last two are
# sweeps of kernels that test_plans.py already takes through the sanitizers.
KERNEL_TESTS = $(call marked,sanitize) tests/stream/test_gramian.py tests/stream/test_cumulants.py
# The cases that `pytest.mark.sanitize` chooses still reach every micro-kernel. `KERNEL_CASES=` runs the files whole.
KERNEL_CASES = under_sanitizers

# A little of each family, for the wheel. `make check-wheel WHEEL_TESTS=tests` runs the whole suite.
WHEEL_TESTS = tests/test_instruction_sets.py tests/test_package.py tests/test_checkpoints.py tests/core tests/data \
	"tests/stateful/test_guest.py::test_a_failed_allocation_loses_no_state[gramian-precise]"

# The kernels in brief, the threads and piped output. cibuildwheel runs the same: see pyproject.toml.
PORT_TESTS = $(addprefix tests/, test_instruction_sets.py stream/test_plans.py ica/test_likelihood_pass.py \
	core/test_machine.py core/test_threads.py test_piped_output.py)

# With two workers, an idle thread of BLAS would take the other's core.
SHARE_CORES = OPENBLAS_NUM_THREADS=1
WORKERS = -n 2 --dist worksteal
# glibc would give each freed array back to the system, and fault its pages in again for the next test.
KEEP_PAGES = MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456

.PHONY: build tools extensions requirements demo test sanitize wheel check-wheel check-no-openmp check-clang \
	check-free-threaded check-windows check-neon check-reml check-coverage bench bench-real lint docs clean

demo: build
	$(BIN)/python -m instfast

test: build $(VENV)/.extra-test
	$(SHARE_CORES) $(KEEP_PAGES) $(BIN)/python -m pytest $(WORKERS) $(ARGS)

# A copy of the package and its tests, so that the in-place build stays as it is. Python is not built with
# the sanitizer, whose runtime must therefore be loaded first, and it frees little at exit.
SANITIZED = build/sanitize/tree
sanitize: $(VENV)/.extra-test
	rm -rf $(SANITIZED)/tests
	INSTFAST_THIS_CPU=1 INSTFAST_SANITIZE=1 $(BIN)/python setup.py --quiet build \
		--build-base build/sanitize --build-lib $(SANITIZED)
	cp -R tests pyproject.toml $(SANITIZED)
	cd $(SANITIZED) && LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
		$(SHARE_CORES) $(abspath $(BIN))/python -m pytest $(WORKERS) --capture=sys --max-worker-restart=0 \
		$(KERNEL_TESTS) -m "$(KERNEL_CASES)" $(ARGS)

# `build` makes the sdist, and the wheel from that. Python's own link command may add a path of this machine.
wheel: $(VENV)/.extra-wheel
	rm -rf dist build/unrepaired
	INSTFAST_EMULATE_AVX512=0 LDSHARED="$(CC) -shared" $(BIN)/python -m build --quiet --outdir build/unrepaired
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/unrepaired/*.whl
	mv build/unrepaired/*.tar.gz dist

check-wheel: wheel
	$(SHARE_CORES) PYTHON=$(abspath $(BIN))/python tools/check-wheel.sh $(WORKERS) $(WHEEL_TESTS) $(ARGS)

check-no-openmp: $(VENV)/.tools
	PYTHON=$(abspath $(BIN))/python tools/check-no-openmp.sh $(PORT_TESTS) $(ARGS)

FREE_THREADED ?= python3.14t
check-free-threaded:
	FREE_THREADED=$(FREE_THREADED) tools/check-free-threaded.sh $(PORT_TESTS) $(ARGS)

check-windows: $(VENV)/.tools
	PYTHON=$(abspath $(BIN))/python tools/check-windows.sh $(sort $(PORT_TESTS) $(KERNEL_TESTS)) $(ARGS)

check-clang: $(VENV)/.extra-test
	PYTHON=$(abspath $(BIN))/python tools/check-clang.sh $(WORKERS) $(KERNEL_TESTS) tests/core/test_machine.py $(ARGS)

check-reml: build $(VENV)/.extra-test
	$(BIN)/python -m tools.compare_reml $(ARGS)

check-coverage: build $(VENV)/.extra-test
	$(BIN)/python -m tools.check_coverage $(ARGS)

check-neon: $(VENV)/.extra-test
	PYTHON=$(abspath $(BIN))/python tools/check-neon.sh --assert=plain $(call marked,qemu) -m qemu -k neon $(ARGS)

bench: build $(VENV)/.extra-bench
	$(BIN)/python -m pytest benchmarks --ignore benchmarks/real --benchmark-quiet $(ARGS)

# These peers get an environment of their own: they bring numexpr, which would change how pandas
# and Picard run in the tests and in `bench`. It imports the in-place build from the working directory.
REAL = $(VENV)/real
bench-real: build $(REAL)/.installed
	$(REAL)/bin/python -m pytest benchmarks/real --laps 1 --benchmark-quiet $(ARGS)

$(REAL)/.installed: $(VENV)/.tools
	test -x $(REAL)/bin/python || $(PYTHON) -m venv $(REAL)
	$(BIN)/python tools/requirements.py bench-real > $(REAL)/requirements.txt
	$(REAL)/bin/python -m pip install --quiet --no-compile --requirement $(REAL)/requirements.txt
	touch $@

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $$(find src_c -name '*.p[xy][dix]')
	$(BIN)/mypy

# The API reference, from the docstrings. A warning fails the build.
docs: build $(VENV)/.extra-docs
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning docs/api build/docs

build: $(VENV)/.installed extensions

tools: $(VENV)/.tools

# These two need nothing of each other, so CI downloads while it compiles.
extensions: $(VENV)/.tools
	INSTFAST_THIS_CPU=1 $(BIN)/python setup.py --quiet build_ext --inplace

requirements: $(VENV)/.tools
	$(INSTALL) ".[test,lint,wheel]"
	touch $(addprefix $(VENV)/,.installed .extra-test .extra-lint .extra-wheel)

$(VENV)/.tools: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python tools/requirements.py --build > $(VENV)/build-requirements.txt
	$(BIN)/python -m pip install --quiet --requirement $(VENV)/build-requirements.txt
	touch $@

$(VENV)/.installed: $(VENV)/.tools
	$(INSTALL) .
	touch $@

$(VENV)/.extra-%: $(VENV)/.installed
	$(INSTALL) ".[$*]"
	touch $@

# An editable install that leaves compiling to `build`, which is incremental.
INSTALL = INSTFAST_SKIP_EXTENSIONS=1 $(BIN)/python -m pip install --quiet --editable

clean:
	rm -rf build dist *.egg-info instfast/_native/*.so
