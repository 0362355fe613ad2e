"""Check what an sdist and a repaired Linux wheel hold: `check_archives.py SDIST WHEEL`."""

import sys
import tarfile
import zipfile
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[1]


def files(*patterns: str) -> set[str]:
    return {path.relative_to(ROOT).as_posix() for pattern in patterns for path in ROOT.glob(pattern)}


def assert_same(found: set[str], expected: set[str]) -> None:
    assert found == expected, f"missing: {sorted(expected - found)}; unwanted: {sorted(found - expected)}"


PACKAGE = files("instfast/**/*.py", "instfast/**/*.pyi", "instfast/py.typed")


def check_sdist(path: str) -> None:
    with tarfile.open(path) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert_same(
        {name for name in names if not name.startswith("instfast.egg-info/")} - {"PKG-INFO", "setup.cfg"},
        PACKAGE
        | files("src_c/**/*.p[xy][dix]", "src_c/**/*.[ch]")
        | {"LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py"},
    )


def check_wheel(path: str) -> None:
    assert fnmatch(path, "*-cp311-abi3-manylinux*.whl"), path
    drivers = ["_cython", *(Path(name).stem for name in files("src_c/**/*.pyx"))]
    extensions = {f"instfast/_native/{name}.abi3.so" for name in drivers}
    with zipfile.ZipFile(path) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/") and ".dist-info/" not in name}
        bundled = {name for name in names if fnmatch(name, "instfast.libs/libgomp-*")}
        assert len(bundled) == 1, f"the wheel should bundle one libgomp, and has {bundled}"
        assert_same(names - bundled, PACKAGE | extensions)
        for name in extensions:  # a kernel's table is named for its instruction set: see isa.h
            assert b"_emulated\0" not in archive.read(name), f"{name} has emulated kernels"


if __name__ == "__main__":
    sdist, wheel = sys.argv[1:]
    check_sdist(sdist)
    check_wheel(wheel)
    print("the sdist and the wheel hold what they should")
