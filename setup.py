"""Build each src_c/*.pyx as an extension, linked to its micro-kernels for every instruction set.

An extension that declares "simd/NAME.h" gets simd/NAME.c, so a new kernel needs no entry here.

INSTFAST_WERROR=1          turn compiler warnings into errors
INSTFAST_EMULATE_AVX512=1  add the 512-bit bodies without their flags, so any CPU can test them
INSTFAST_THIS_CPU=1        leave out the AVX-512 kernels if this CPU lacks them
INSTFAST_SANITIZE=1        build with AddressSanitizer and UBSan, for `make sanitize`
INSTFAST_SKIP_EXTENSIONS=1 install the Python part alone; the Makefile then compiles in place
"""

import os
import re
import shutil
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError
from setuptools.modified import newer_group

SOURCES = Path("src_c")
# Cython's memoryviews and other support code, compiled once. They would be most of each extension.
SUPPORT = "instfast._native._cython"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
}
LIMITED_API = ("Py_LIMITED_API", "0x030B0000")
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def enabled(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


def instruction_sets(msvc: bool) -> dict[str, list[str]]:
    """Flags for each instruction set that this platform can be given."""
    sets = {"generic": ["-DLANES=1"]}
    if msvc:
        return sets
    # A universal macOS build has plain C alone, unless ARCHFLAGS picks one architecture.
    architectures = os.environ.get("ARCHFLAGS", "").split()[1::2] if sys.platform == "darwin" else []
    platform = architectures[0] if len(architectures) == 1 else sysconfig.get_platform()
    if platform.endswith("x86_64"):
        sets["avx2"] = ["-DLANES=4", "-mavx2", "-mfma"]
        sets["avx512"] = ["-DLANES=8", "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx2", "-mfma"]
    elif platform.endswith(("aarch64", "arm64")):
        sets["neon"] = ["-DLANES=2"]
    if enabled("INSTFAST_EMULATE_AVX512"):
        sets["emulated"] = ["-DLANES=8", "-O1", "-Wno-psabi"]
    cpu = Path("/proc/cpuinfo")
    if enabled("INSTFAST_THIS_CPU") and cpu.exists() and "avx512f" not in cpu.read_text():
        sets.pop("avx512", None)  # slow to compile, and it could not run
    return sets


def with_includes(source: Path) -> set[str]:
    """A C file, and every file of ours that it includes at any depth."""
    names = re.findall(r'^#include "(.+)"', source.read_text(encoding="utf-8"), re.MULTILINE)
    return {str(source)}.union(*(with_includes(source.parent / name) for name in names))


class BuildWithKernels(build_ext):
    def build_extensions(self) -> None:
        self.translate_to_c()
        msvc = self.compiler.compiler_type == "msvc"
        if msvc:
            if not self.compiler.initialized:
                self.compiler.initialize()  # or the threads below would race to do it
            common = ["/O2", "/std:c11", "/utf-8"]
        else:
            common = ["-O3", "-g0", "-std=c11", "-Wall", "-Wextra", "-fno-math-errno", "-fvisibility=hidden"]
            common += ["-Werror"] if enabled("INSTFAST_WERROR") else []
        sanitizers = SANITIZERS if enabled("INSTFAST_SANITIZE") else []
        if sanitizers:  # Python's own flags make signed overflow wrap, which would hide it
            common += [*sanitizers, "-O1", "-g1", "-fno-omit-frame-pointer", "-fno-wrapv"]
        # Only the micro-kernels fuse multiplies and adds; the drivers' sums must round as written.
        fused, unfused = ([], []) if msvc else (["-ffp-contract=fast"], ["-ffp-contract=off"])
        sets = instruction_sets(msvc)
        objects = self.compile_kernels({isa: common + fused + flags for isa, flags in sets.items()})
        openmp, openmp_link = (["/openmp"], []) if msvc else self.openmp_flags()

        for extension in self.extensions:
            kernels = {Path(header).stem for header in extension.depends if header.endswith(".h")}
            extension.extra_objects = [path for name, path in objects if name in kernels]
            extension.depends = [*extension.depends, *extension.extra_objects, *self.shared_inputs()]
            extension.define_macros = [LIMITED_API, *((f"HAVE_{isa.upper()}", "1") for isa in sets)]
            extension.extra_compile_args = common + unfused + openmp + (["-O0"] if sanitizers else [])
            extension.extra_link_args = [] if msvc else [*openmp_link, *sanitizers, "-lm"]
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def translate_to_c(self) -> None:
        """Done here, so that making an sdist or reading the metadata does not wait for Cython."""
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            include_path=[str(SOURCES)],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SUPPORT,
            nthreads=min(os.cpu_count() or 1, len(self.extensions)),
        )
        # Cython copies the headers that it knows of, and a stale copy would hide the real one.
        shutil.rmtree(Path("build/cython", SOURCES, "simd"), ignore_errors=True)
        by_name = {extension.name: extension for extension in translated}
        for extension in self.extensions:
            extension.sources = by_name[extension.name].sources
            extension.depends = by_name[extension.name].depends

    @staticmethod
    def shared_inputs() -> list[str]:
        return ["setup.py", *(str(SOURCES / "simd" / name) for name in ("isa.h", "rows.h", "vec.h"))]

    def compile_kernels(self, flags: dict[str, list[str]]) -> list[tuple[str, str]]:
        """Compile every micro-kernel once per instruction set; return (kernel, object file) pairs."""

        def compile_one(source: Path, isa: str) -> tuple[str, str]:
            folder = os.path.join(self.build_temp, isa)
            (target,) = self.compiler.object_filenames([str(source)], output_dir=folder)
            if self.force or newer_group(["setup.py", *with_includes(source)], target):
                self.compiler.compile([str(source)], folder, [("ISA", isa)], extra_postargs=flags[isa])
            return source.stem, target

        jobs = [(source, isa) for source in sorted(SOURCES.glob("simd/*.c")) for isa in flags]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(lambda job: compile_one(*job), jobs))

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        """The flags that compile and link OpenMP, or none."""
        choices = [(["-fopenmp"], ["-fopenmp"])]
        if sys.platform == "darwin":  # Apple's clang has the pragmas, but neither the option nor the library
            choices.append((["-Xpreprocessor", "-fopenmp"], ["-lomp"]))
        for compiling, linking in choices:
            with tempfile.TemporaryDirectory() as folder, suppress(CompileError, LinkError):
                probe = Path(folder, "probe.c")
                probe.write_text(OPENMP_PROBE)
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=compiling)
                # Linked as the extensions are: only that command takes CFLAGS and LDFLAGS.
                self.compiler.link_shared_object(objects, "probe.so", folder, extra_postargs=linking)
                return compiling, linking
        self.warn("the compiler has no OpenMP: instfast will run on one thread")
        return [], []


def extensions() -> list[Extension]:
    sources = {f"instfast._native.{path.stem}": [path.as_posix()] for path in sorted(SOURCES.glob("*.pyx"))}
    return [
        Extension(name, files, include_dirs=[str(SOURCES)], py_limited_api=True)
        for name, files in {SUPPORT: [], **sources}.items()
    ]


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=[] if enabled("INSTFAST_SKIP_EXTENSIONS") else extensions(),
        cmdclass={"build_ext": BuildWithKernels},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
