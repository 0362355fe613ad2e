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


@pytest.fixture(params=instfast.build_info()["available_isas"])
def isa(request):
    """Run the test once on each instruction set."""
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
    from distributed import Client, LocalCluster

    # Two BLAS threads, in place of Dask's one, show whether tasks limit themselves.
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    with mock.patch.dict(os.environ, threads):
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
