import dask
import pytest


@pytest.fixture(autouse=True)
def _quick_scheduler(request):
    with dask.config.set({} if "cluster" in request.fixturenames else {"scheduler": "synchronous"}):
        yield
