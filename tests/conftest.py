import gc
import logging
import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import instfast
from instfast._core import use_isa

pytest.register_assert_rewrite("tests.support", "tests.stateful.suite")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.differing_executors],
)
settings.load_profile("seeded")

ISAS = instfast.build_info()["available_isas"]


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "sanitize(**values): `make sanitize` runs the test, or the cases with parameters among these",
    )
    config.addinivalue_line("markers", "under_sanitizers: a case that `sanitize` chose")
    config.addinivalue_line("markers", "qemu: short enough for `make check-neon` to run under emulation")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for mark in list(item.iter_markers("sanitize")):
            if all(item.callspec.params[name] in values for name, values in mark.kwargs.items()):
                item.add_marker("under_sanitizers")


def pytest_collection_finish():
    """The modules and the tests are a million objects that last, which each full collection would visit."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(params=[name for name in ISAS if name != "avx512-emulated" or "avx512" not in ISAS])
def isa(request):
    """Run the test once on each instruction set. The emulation stands in where the CPU lacks AVX-512."""
    with use_isa(request.param):
        yield request.param


@pytest.fixture(params=[name for name in ISAS if name != "generic"])
def vector_isa(request):
    """Each instruction set but plain C, which would only be compared with itself."""
    with use_isa(request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["householder", "gramian"])
def engine(request, monkeypatch):
    """Make a partially linear model of small data take each engine."""
    monkeypatch.setattr(
        "instfast.gplm.solve._moments._ALWAYS_PRECISE", np.inf if request.param == "householder" else 0
    )
    return request.param


@pytest.fixture(scope="session")
def _client(tmp_path_factory):
    import dask
    from distributed import Client, LocalCluster

    # Two BLAS threads, in place of Dask's one, show whether tasks limit themselves.
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    # The cluster lasts for the rest of the run, and by default it watches itself a hundred times a second.
    quiet = {
        "distributed.worker.profile.enabled": False,
        "distributed.worker.memory.monitor-interval": "5 s",
        "distributed.admin.tick.interval": "1 s",
        "distributed.admin.system-monitor.interval": "1 minute",
    }
    with mock.patch.dict(os.environ, threads), dask.config.set(quiet):
        workers = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
            silence_logs=logging.CRITICAL,
            env=threads,
        )
    with workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture
def cluster(_client):
    """The client of two worker processes, which compute this test's Dask arrays."""
    import dask

    # A restarted worker inherits these settings, so they must not hold the client itself. By default, one
    # that takes 15 s to restart is given up.
    settings = {"scheduler": "distributed", "distributed.deploy.lost-worker-timeout": "5 minutes"}
    with dask.config.set(settings), _client.as_current(), mock.patch.dict(os.environ):
        yield _client
