# Every target sets up what it needs: a virtual environment, its packages and the extensions.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# Development builds also hold the 512-bit kernels in a form that any CPU can test.
export INSTFAST_EMULATE_AVX512 = 1

# Between them they run every driver, and every micro-kernel on every instruction set.
KERNEL_TESTS = $(addprefix tests/, \
	stream/test_gramian.py stream/test_cumulants.py stream/test_monitor.py gplm/test_design.py \
	ica/test_likelihood_pass.py ica/test_jade.py lasso/test_lasso.py online/test_ftl.py online/test_sets.py \
	online/test_set_leaders.py online/test_regularised.py online/test_experts.py online/test_combiner.py \
	online/test_prod.py stream/test_float32.py ica/test_float32.py)
# Of those, the sweeps over sizes and layouts. `make sanitize KERNEL_CASES=` runs the files whole.
KERNEL_CASES = every_width or lengths_around or every_mix or every_number or looking_ahead or many_waves \
	or match_the_reference or against_the_reference or matches_the_formulas or jade or descent
# The sweeps are too slow under emulation, so NEON is compared with plain C on short inputs.
NEON_TESTS = tests/test_instruction_sets.py tests/ica/test_likelihood_pass.py
NEON_CASES = neon and (plain_c or strided_and_wide)

.PHONY: build demo test sanitize check-clang check-neon bench lint clean

demo: build
	$(BIN)/python -m instfast

test: build $(VENV)/.extra-test
	$(BIN)/python -m pytest $(ARGS)

# A copy of the package and its tests, so that the in-place build stays as it is. Python is not built with
# the sanitizer, whose runtime must therefore be loaded first, and it frees little at exit.
SANITIZED = build/sanitize/tree
sanitize: $(VENV)/.extra-test
	rm -rf $(SANITIZED)/tests
	INSTFAST_SANITIZE=1 $(BIN)/python setup.py --quiet build --build-base build/sanitize --build-lib $(SANITIZED)
	cp -R tests pyproject.toml $(SANITIZED)
	cd $(SANITIZED) && LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
		OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 \
		$(abspath $(BIN))/python -m pytest -n 2 --capture=sys --max-worker-restart=0 \
		$(KERNEL_TESTS) -k "$(KERNEL_CASES)" $(ARGS)

check-clang: $(VENV)/.extra-test
	PYTHON=$(abspath $(BIN))/python tools/check-clang.sh $(KERNEL_TESTS) -k "$(KERNEL_CASES)" $(ARGS)

check-neon: $(VENV)/.extra-test
	PYTHON=$(abspath $(BIN))/python tools/check-neon.sh --assert=plain $(NEON_TESTS) -k "$(NEON_CASES)" $(ARGS)

bench: build $(VENV)/.extra-bench
	$(BIN)/python -m pytest benchmarks --benchmark-quiet $(ARGS)

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint src_c/*.pyx src_c/*.pxd
	$(BIN)/mypy

build: $(VENV)/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "setuptools>=77" "Cython>=3.1"
	$(call install,.)
	touch $@

$(VENV)/.extra-%: $(VENV)/.installed
	$(call install,".[$*]")
	touch $@

# An editable install that leaves compiling to `build`, which is incremental.
install = INSTFAST_SKIP_EXTENSIONS=1 $(BIN)/python -m pip install --quiet --editable $(1)

clean:
	rm -rf build dist *.egg-info instfast/_native/*.so
