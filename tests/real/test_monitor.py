"""monitor on the 1988 Current Population Survey, whose file is sorted by region."""

import numpy as np
import pandas as pd
import pytest

from instfast.stream import monitor
from tests.support import data_path


@pytest.mark.parametrize("drop_first", [False, True])
def test_the_rank_rises_where_each_region_first_appears(drop_first):
    survey = pd.read_csv(data_path("regression/cps1988.csv"))
    dummies = pd.get_dummies(survey["region"], drop_first=drop_first)
    X = pd.concat([survey[["education", "experience"]].assign(intercept=1), dummies], axis=1)
    result = monitor(X)

    arrivals = survey["region"].drop_duplicates().index.tolist()
    assert len(arrivals) == 4
    assert arrivals[1] > 5000
    rises = np.flatnonzero(np.diff(result.rank, prepend=0))
    assert rises[3:].tolist() == arrivals[1:]
    np.testing.assert_array_equal(result.rank[rises], np.arange(1, 7))
    assert result.rank[-1] == 6

    for row in [*arrivals, *(row - 1 for row in arrivals[1:]), len(X) - 1]:
        values = np.linalg.svd(X[: row + 1].to_numpy(float), compute_uv=False) ** 2 / (row + 1)
        np.testing.assert_allclose(result.max_eigenvalue[row], values[0], rtol=1e-12)
        np.testing.assert_allclose(result.min_eigenvalue[row], values[result.rank[row] - 1], rtol=1e-10)
