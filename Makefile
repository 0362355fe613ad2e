# Every target sets up what it needs: a virtual environment, its packages and the extensions.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# Development builds also hold the 512-bit kernels in a form that any CPU can test.
export INSTFAST_EMULATE_AVX512 = 1

.PHONY: build demo test bench lint clean

demo: build
	$(BIN)/python -m instfast

test: build $(VENV)/.extra-test
	$(BIN)/python -m pytest $(ARGS)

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
