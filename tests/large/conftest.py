import cloudpickle
import pytest


@pytest.fixture
def received(cluster, monkeypatch):
    """The size in bytes of each thing that the client fetches from the cluster."""
    sizes, gather = [], cluster._gather

    async def measured(*arguments, **options):
        result = await gather(*arguments, **options)
        sizes.append(len(cloudpickle.dumps(result)))
        return result

    monkeypatch.setattr(cluster, "_gather", measured)
    return sizes
