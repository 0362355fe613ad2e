import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from instfast.online import Ball, Simplex
from tests.reference import online as reference
from tests.support import LAYOUTS, assert_close

ON_EACH_SET = pytest.mark.parametrize("W", [Ball(3, radius=2), Simplex(3)], ids=repr)


@pytest.mark.parametrize("d", range(1, 34))
@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_against_the_reference(rng, d, dtype, order):
    points = (rng.normal(size=(60, d)) * np.logspace(-2, 1, 60)[:, None]).astype(dtype, order=order)
    points[0] = 0
    exact, ball, simplex = points.astype(float), Ball(d, radius=2), Simplex(d)
    norms = reference.norms(exact)
    assert_close(ball.support(points), 2 * norms)
    assert_close(ball.argmax(points), reference.ball_argmax(exact, 2))
    assert_close(ball.project(points), exact / np.maximum(norms / 2, 1)[:, None])
    assert_array_equal(simplex.support(points), exact.max(axis=1))
    assert_array_equal(simplex.argmax(points), reference.simplex_argmax(exact))
    assert_close(simplex.project(points), reference.simplex_project(exact))


@ON_EACH_SET
@pytest.mark.parametrize("method", ["support", "argmax", "project"])
def test_one_vector_chunks_and_threads_agree(rng, W, method):
    points, apply = rng.normal(size=(50_000, 3)), getattr(W, method)
    expected = apply(points, n_threads=1)
    assert_array_equal(apply(points, n_threads=3), expected)
    assert_array_equal(apply(iter(np.array_split(points, 3))), expected)
    assert_array_equal(apply(points[7].tolist()), expected[7], strict=True)
    assert apply(points[:0]).shape == expected[:0].shape


@pytest.mark.parametrize("scale", [2.0**-1070, 1e-200, 1e200, 1e307])
def test_extreme_scales(scale):
    theta = scale * np.array([3.0, -4.0])
    assert_close(Ball(2).argmax(theta), [0.6, -0.8])
    assert_close(Ball(2).support(theta), 5 * scale)
    assert_close(Ball(2).project(theta), theta if scale < 1 else [0.6, -0.8])
    assert_close(Simplex(2).project(theta), [0.5, 0.5] if scale < 1 else [1, 0])
    assert_close(Simplex(2).project([scale, scale]), [0.5, 0.5])


def test_geometry():
    assert [(W.dim, W.diameter, W.curvature) for W in (Ball(3, radius=4), Simplex(5), Simplex(1))] == [
        (3, 8, 0.25),
        (5, np.sqrt(2), 0),
        (1, 0, 0),
    ]


@ON_EACH_SET
def test_sets_are_values(W):
    assert len({W, pickle.loads(pickle.dumps(W)), Ball(3), Simplex(4)}) == 3


@ON_EACH_SET
def test_bad_points_are_refused(W):
    with pytest.raises(ValueError, match=r"theta has NaN at index \[1\]"):
        W.argmax([0, np.nan, 0])
    with pytest.raises(ValueError, match="infinity at row 1, column 2"):
        W.project([[0, 0, 0], [0, 0, np.inf]])
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        W.support([1, 2])
    with pytest.raises(ValueError, match="transposed"):
        W.support(np.ones((3, 5)))


def test_bad_sets_are_refused():
    for radius in (0, -1, np.nan, np.inf, 1e308):
        with pytest.raises(ValueError, match="radius"):
            Ball(2, radius=radius)
    for make_set in (Ball, Simplex):
        with pytest.raises(ValueError, match="dim"):
            make_set(0)
        with pytest.raises(TypeError, match="dim"):
            make_set(2.5)
    with pytest.raises(ValueError, match="overflow"):
        Ball(2).support([1.5e308, 1.5e308])
