"""The compiled extensions. Their sources are in src_c/."""

import importlib.util
from pathlib import Path

if importlib.util.find_spec("instfast._native.machine") is None:
    raise ImportError(
        f"the instfast in {Path(__file__).parents[1]} has no compiled extensions. Run `make build` in the "
        "source folder, or leave that folder to import an installed instfast."
    )


def _forked_with_openmp() -> bool:
    """Whether Linux forked this process with no exec since, and an OpenMP runtime is loaded already."""
    forked_without_exec = 0x40  # PF_FORKNOEXEC, among the flags of proc_pid_stat(5)
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        maps = Path("/proc/self/maps").read_bytes() if flags & forked_without_exec else b""
        return any(name in maps for name in (b"libgomp", b"/libomp", b"/libiomp"))
    except (OSError, ValueError, IndexError):
        return False


# Asked here, before any extension loads OpenMP itself.
MAY_HAVE_INHERITED_OPENMP = _forked_with_openmp()
