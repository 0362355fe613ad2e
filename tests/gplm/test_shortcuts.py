"""Each shortcut of the dense algebra and of the solver gives what the long way does."""

import numpy as np
import pytest

from instfast._moments import root_and_solution, triangular, updated
from instfast.gplm import DesignWarning, Factor, GPLMRegressor, Spline
from instfast.gplm.solve import _moments, _start
from instfast.gplm.solve._basis import _independent
from instfast.gplm.solve._products import sparse_times, times_sparse
from instfast.gplm.terms import _tabulation
from tests.gplm.test_diagnostics import draw
from tests.gplm.test_losses import estimator
from tests.support import assert_close


@pytest.mark.parametrize(("gap", "rank"), [(0, 29), (1e-9, 29), (1e-5, 30), (1, 30)])
def test_the_root_of_a_gramian_keeps_all_but_its_rounding(rng, gap, rank):
    X = rng.normal(size=(200, 32))
    X[:, 3], X[:, 7], X[:, 20] = 0, X[:, 0] - X[:, 9], X[:, 5] + gap * X[:, 20]
    gramian = (X := X * np.logspace(-40, 40, 32)).T @ X
    root, u = root_and_solution(gramian, right := gramian @ np.logspace(40, -40, 32))
    unit = np.logspace(40, -40, 32)
    assert len(root) == rank
    assert_close((root * unit).T @ (root * unit), gramian * unit * unit[:, None])
    assert_close(u @ root * unit, right * unit, 1e-9)


@pytest.mark.parametrize("is_upper", [False, True])
def test_a_triangular_update_adds_the_rows(rng, is_upper):
    first, rows = rng.normal(size=(50, 40)), rng.normal(size=(39, 40))
    R = updated(triangular(first), rows := np.triu(rows) if is_upper else rows, is_upper=is_upper)
    assert not np.tril(R, -1).any()
    assert_close(R.T @ R, first.T @ first + rows.T @ rows)


def test_columns_are_kept_in_order_while_they_raise_the_rank(rng):
    X = rng.normal(size=(9, 16))
    X[:, 0], X[:, 3], X[:, 4], X[:, 8] = 0, X[:, 1] + X[:, 2], X[:, 1], X[:, 5] - X[:, 2]
    ranks = [np.linalg.matrix_rank(X[:, : stop + 1]) for stop in range(16)]
    assert _independent(triangular(X), np.full(16, 1e-10)) == np.flatnonzero(np.diff([0, *ranks])).tolist()


def test_sparse_products(rng):
    dense, sparse = rng.normal(size=(310, 320)), rng.normal(size=(320, 330)) * (rng.random((320, 330)) < 0.01)
    assert_close(times_sparse(dense, sparse), dense @ sparse)
    assert_close(sparse_times(sparse.T, dense.T), sparse.T @ dense.T)


@pytest.mark.parametrize("weighted", [False, True])
def test_only_an_exact_alias_keeps_the_gramians_pass(rng, monkeypatch, weighted):
    monkeypatch.setattr(_moments, "_ALWAYS_PRECISE", 0)
    x, male, level = rng.normal(size=3000), rng.integers(2, size=3000), rng.integers(9, size=3000)
    y, w = x + male + rng.normal(size=3000), rng.random(3000) if weighted else None
    plain = GPLMRegressor(linear=[0, 1, Factor(2)]).fit(np.c_[x, male, level], y, w)
    for gap in 0, 1e-9:
        with pytest.warns(DesignWarning, match="nearly dependent" if gap else "depend on those before"):
            model = GPLMRegressor(linear=[0, 1, Factor(2), 3]).fit(
                np.c_[x, male, level, 1 - male + gap * x**2], y, w
            )
        assert model._solution().min_eigenvalue.precise == bool(gap)
        assert gap or np.allclose(model.coef_, [*plain.coef_, 0], rtol=0, atol=1e-11)


@pytest.mark.parametrize("loss", ["logistic", "poisson", "gamma"])
def test_a_start_from_a_subsample_saves_steps_and_changes_nothing_else(rng, monkeypatch, loss):
    X = np.c_[rng.integers(40, size=60_000) / 20 - 1, rng.normal(size=60_000), rng.integers(9, size=60_000)]
    y = draw(rng, loss, np.sin(3 * X[:, 0]) + X[:, 1] + X[:, 2] / 9 - 2)
    model = estimator(loss, Spline(0)).set_params(linear=[1, Factor(2)])
    coefficients, errors, n_iter = model.fit(X, y).coef_, model.stderr(), model.n_iter_
    np.testing.assert_array_equal(model.set_params(n_threads=3).fit(X, y).coef_, coefficients)
    monkeypatch.setattr(_start, "_MANY_ROWS", np.inf)
    assert np.abs((model.fit(X, y).coef_ - coefficients) / errors).max() < 1e-4
    assert n_iter <= model.n_iter_ - (loss != "gamma")


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_tables_change_no_fit(rng, monkeypatch, loss):
    X = np.c_[
        rng.integers(300, size=(40_000, 2)) / 100, rng.normal(size=40_000), rng.integers(4, size=40_000)
    ]
    y, w = draw(rng, loss, np.sin(X[:, 0] * X[:, 3]) + X[:, 2] / 3), rng.uniform(0.8, 1, 40_000)
    terms = Spline(0, n_basis=12, by=3), Spline(1, knots="quantile")
    model, fits = estimator(loss, *terms).set_params(linear=[2, Factor(3)]), []
    for fewest in 0, np.inf:
        monkeypatch.setattr(_tabulation, "_FEWEST_ROWS", fewest)
        fits.append([model.fit(X, y, w).predict(X), model.stderr("sandwich"), model.edf_])
    for tabled, direct in zip(*fits, strict=True):
        assert_close(tabled, direct, 1e-5)
