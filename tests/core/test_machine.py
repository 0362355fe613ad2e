import ctypes.util
import importlib
import os
import shutil
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import instfast
from instfast._core import resolve_threads
from instfast._core._machine import cpu_quota
from instfast._core._thread_limit import initial_limit
from tests.support import run_python

PRINT_INFO = "import instfast; print(instfast.build_info()[{!r}])"


def test_build_info():
    info = instfast.build_info()
    assert info.keys() == {"version", "isa", "available_isas", "openmp", "n_threads"}
    assert info["version"] == instfast.__version__
    assert {info["isa"], "generic"} <= set(info["available_isas"])


def test_the_instruction_sets_are_those_that_numpy_finds():
    name = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    found = importlib.import_module(f"{name}._multiarray_umath").__cpu_features__
    needs = {"avx2": ["AVX2", "FMA3"], "avx512": ["AVX512F", "AVX512DQ", "AVX512VL"], "neon": ["ASIMD"]}
    expected = {isa for isa, features in needs.items() if all(map(found.get, features))}
    assert set(instfast.build_info()["available_isas"]) & needs.keys() == expected


def test_the_environment_chooses_the_instruction_set():
    assert run_python(PRINT_INFO.format("isa"), INSTFAST_ISA="generic").stdout == "generic\n"
    assert (
        "'sse9' (INSTFAST_ISA) is not available" in run_python("import instfast", INSTFAST_ISA="sse9").stderr
    )


def test_thread_limits_are_read_on_every_call():
    assert run_python(PRINT_INFO.format("n_threads"), OMP_NUM_THREADS="1").stdout == "1\n"
    with threadpool_limits(1, user_api="openmp"):
        assert resolve_threads(None) == 1
    with threadpool_limits(3, user_api="openmp"):
        assert resolve_threads(None) == min(3, cpu_quota())


def test_a_thread_limit_is_the_calling_threads_and_is_given_back():
    before = resolve_threads(None)
    with ThreadPoolExecutor(1) as pool:
        others = pool.submit(resolve_threads, None).result()
        with threadpool_limits(before + 1, user_api="openmp"):
            assert pool.submit(resolve_threads, None).result() == others
    assert resolve_threads(None) == before


@pytest.mark.parametrize(("setting", "count"), [("3", 3), (" 5,2", 5), ("0", 7), ("many", 7), ("", 7)])
def test_without_openmp_its_variable_still_sets_the_limit(monkeypatch, setting, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(7), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert initial_limit() == count


def test_every_build_has_threads():
    assert resolve_threads(2) == 2


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
def test_no_extension_brings_back_the_gil():
    code = """
import importlib, pkgutil, sys, instfast._native as native
for module in pkgutil.iter_modules(native.__path__):
    importlib.import_module(f"instfast._native.{module.name}")
print(sys._is_gil_enabled())
"""
    assert run_python(code).stdout == "False\n"


@pytest.mark.parametrize(
    ("value", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError), (True, TypeError)]
)
def test_bad_thread_counts_are_refused(value, error):
    with pytest.raises(error, match="n_threads"):
        instfast.Gramian(n_threads=value)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 1024),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1024),
    ],
)
def test_cgroup_quotas(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


@pytest.mark.skipif(not hasattr(os, "fork"), reason="uses fork")
def test_a_forked_child_does_not_hang():
    result = run_python(
        """
import multiprocessing, numpy as np, instfast
X = np.ones((200_000, 3))
def count(_):
    return instfast.Gramian(n_threads=2).update(X).n_samples
count(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(count, [0]).get(60))
"""
    )
    assert result.stdout == "[200000]\n"


@pytest.mark.skipif(sys.platform != "linux", reason="uses fork and ELF's symbol lookup")
@pytest.mark.parametrize(
    "in_parent", ["play(1)", "play(2)", "omp.omp_init_lock(lock); omp.omp_destroy_lock(lock)"]
)
@pytest.mark.parametrize("library", ["omp", "iomp5"])
def test_a_forked_child_plays_rounds_under_llvms_or_intels_openmp(library, in_parent):
    """Their locks crash in a child once the parent has used one. Loaded first, they serve a GCC build too."""
    if not (runtime := ctypes.util.find_library(library)):
        pytest.skip(f"needs lib{library}")
    if library not in runtime:
        pytest.skip(f"lib{library} is only a link to {runtime}")
    result = run_python(
        f"""
import ctypes, os, numpy as np
omp, lock = ctypes.CDLL({runtime!r}, ctypes.RTLD_GLOBAL), ctypes.pointer(ctypes.c_void_p())
def play(n_threads):
    from instfast.online import FTL, Simplex
    return FTL(Simplex(2), n_threads=n_threads).run(np.tile([0.0, 1.0], (200_000, 1))).regret
{in_parent}
if not os.fork():
    print(play(2), flush=True)
    os._exit(0)
print(os.wait()[1])
"""
    )
    assert result.stdout == "0.5\n0\n"


def test_a_signal_stops_a_kernel_and_other_threads_run_meanwhile():
    # The rows would take days, and the timer needs the GIL to send its signal.
    result = run_python(
        """
import _thread, signal, threading, numpy as np, instfast
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits SIG_IGN
state = instfast.Cumulants().update(np.eye(8))
try:
    threading.Timer(0.2, _thread.interrupt_main).start()
    state.update(np.broadcast_to(np.arange(8.0), (10**13, 8)))
except KeyboardInterrupt:
    print(state.n_samples)
"""
    )
    assert result.stdout == "8\n"


def test_an_unbuilt_clone_says_what_to_do(tmp_path):
    package = os.path.dirname(instfast.__file__)
    shutil.copytree(package, tmp_path / "instfast", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    # Only the standard finders: an editable install would supply its own extensions.
    code = f"""
import sys
sys.meta_path = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
sys.path.insert(0, {str(tmp_path)!r})
import instfast
"""
    assert "Run `make build`" in run_python(code).stderr
