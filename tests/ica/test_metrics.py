import itertools

import numpy as np
import pytest

from instfast.ica import amari_index, md_index, reconstruction_error


def test_order_and_scale_do_not_count(rng):
    A = rng.normal(size=(7, 5))
    estimate = A[:, rng.permutation(5)] * [1, -2, 1e3, 1e-3, 5]
    assert reconstruction_error(estimate, A) < 1e-14
    assert md_index(np.linalg.pinv(estimate), A) < 1e-9
    assert amari_index(np.linalg.pinv(estimate), A) < 1e-9


@pytest.mark.parametrize("seed", range(10))
def test_assignments_match_a_search_over_permutations(seed):
    A, estimate = np.random.default_rng(seed).normal(size=(2, 5, 5))
    orders = [list(order) for order in itertools.permutations(range(5))]

    def residuals(columns, targets):
        return np.linalg.norm(
            targets - columns * np.sum(columns * targets, 0) / np.sum(columns**2, 0), axis=0
        )

    assert reconstruction_error(estimate, A) == pytest.approx(
        min(residuals(estimate[:, o], A).max() for o in orders)
    )
    distance = min(np.linalg.norm(residuals((estimate @ A)[o].T, np.eye(5))) for o in orders)
    assert md_index(estimate, A) == pytest.approx(distance / 2)


def test_known_values():
    assert amari_index([[1, 0.5], [0.25, -2]], np.eye(2)) == pytest.approx((0.5 + 0.125 + 0.25 + 0.25) / 4)
    assert amari_index(np.ones((3, 3)), np.eye(3)) == md_index(np.ones((3, 3)), np.eye(3)) == pytest.approx(1)


@pytest.mark.parametrize("metric", [amari_index, md_index, reconstruction_error])
def test_bad_matrices_are_refused(metric):
    with pytest.raises(ValueError, match=r"\(2, 2\) and \(3, 3\)"):
        metric(np.eye(2), np.eye(3))
    with pytest.raises(ValueError, match="NaN"):
        metric([[np.nan]], [[1]])
