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
        "instfast.gplm._moments._ALWAYS_PRECISE", np.inf if request.param == "householder" else 0
    )
    return request.param
