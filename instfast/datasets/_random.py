"""From a `random_state` to a generator."""

from typing import Any

import numpy as np

from .._core import check_count


def generator(random_state: Any, stream: str) -> np.random.Generator:
    """An integer is combined with the stream's name: else one seed would give the noise the mixing's values.

    Renaming a stream changes the data that a seed gives.
    """
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    seed = check_count(random_state, "random_state", minimum=0)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(stream.encode())))
