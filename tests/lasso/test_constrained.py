import numpy as np
import pytest

from instfast.lasso import ConstrainedLasso, Lasso, persistence_bound
from tests.lasso.support import correlated, regression
from tests.reference import lasso as reference
from tests.support import assert_close


@pytest.mark.parametrize("alpha", [1, 0.1, 1e-4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_radius_of_a_lasso_gives_that_lasso(rng, alpha, fit_intercept):
    X, y = regression(rng)
    lasso = Lasso(alpha, tol=1e-12, fit_intercept=fit_intercept).fit(X, y)
    model = ConstrainedLasso(np.abs(lasso.coef_).sum(), tol=1e-12, fit_intercept=fit_intercept).fit(X, y)
    assert_close(model.predict(X), lasso.predict(X), 1e-8)
    assert_close(model.alpha_, alpha, 1e-5)


@pytest.mark.parametrize(("make", "n", "p"), [(correlated, 300, 20), (regression, 20, 60)])
@pytest.mark.parametrize("radius", [0, 1e-6, 1, 4, 6, 8, 30, 1e3])
def test_no_point_of_the_ball_is_better(rng, make, n, p, radius):
    X, y = reference.centred(*make(rng, n, p))
    coef = ConstrainedLasso(radius).fit(X, y).coef_
    slope = X.T @ (y - X @ coef) / n
    assert np.abs(coef).sum() <= radius * (1 + 1e-14)
    assert radius * np.abs(slope).max() - slope @ coef <= 1.01e-8 * y.var()


def test_the_constants_of_the_bound():
    bounds = {"x_bound": 1, "y_bound": 1, "fit_intercept": False}
    nemirovski = np.e * (2 * np.log(100) - 1)
    assert_close(persistence_bound(400, 9, 2, **bounds), 2 * 3**2 * np.sqrt(nemirovski * 4 / 400))
    hoeffding = 2 * np.sqrt(np.log(2 * 55 / 0.1) / 800)
    assert_close(persistence_bound(400, 9, 2, delta=0.1, **bounds), 2 * 3**2 * hoeffding)
    deviation = np.sqrt(np.log(2 * 65 / 0.1) / 2e6)
    with_intercept = persistence_bound(1e6, 9, 2, x_bound=1, y_bound=1, delta=0.1)
    assert_close(with_intercept, 8 * 3**2 * (deviation + deviation**2))
    assert persistence_bound(357, 9, 2, **bounds) == np.inf  # 16 times Nemirovski's constant is 357.08
    assert persistence_bound(358, 9, 2, **bounds) < 3**2
    with pytest.raises(ValueError, match="delta"):
        persistence_bound(400, 9, 2, delta=1, **bounds)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "p", "radius"), [(1000, 30, 0.2), (5000, 30, 0.05), (2000, 1, 0.05)])
def test_the_bound_holds_in_simulation(rng, fit_intercept, n, p, radius):
    """For independent signs the moments are the identity, and the best risk is 1."""
    excess, worst_case = [], []
    for _ in range(60):
        Z = rng.choice([-1.0, 1.0], size=(n, p + 1))
        model = ConstrainedLasso(radius, fit_intercept=fit_intercept).fit(Z[:, 1:], Z[:, 0])
        excess.append(model.coef_ @ model.coef_ + model.intercept_**2)
        worst_case.append(2 * (1 + radius) ** 2 * np.abs(Z.T @ Z / n - np.eye(p + 1)).max())
    expected, likely = (model.excess_risk_bound(x_bound=1, y_bound=1, delta=delta) for delta in (None, 0.1))
    assert np.mean(excess) <= np.mean(worst_case) <= expected < np.inf
    assert np.mean(np.maximum(excess, worst_case) > likely) <= 0.1
    # Without its constant, the lecture's last step is false.
    assert np.mean(worst_case) > 2 * (1 + radius) ** 2 * np.sqrt(np.log(p) / n)


def test_a_bound_that_the_rows_refute_is_refused_and_so_are_weights(rng):
    X, y = regression(rng)
    model = ConstrainedLasso().fit(X, y)
    with pytest.raises(ValueError, match="x_bound=1 cannot hold"):
        model.excess_risk_bound(x_bound=1, y_bound=100)
    with pytest.raises(ValueError, match="y_bound=1 cannot hold"):
        model.excess_risk_bound(x_bound=100, y_bound=1)
    with pytest.raises(ValueError, match="sample_weight"):
        model.partial_fit(X, y, y**2).excess_risk_bound(x_bound=100, y_bound=100)
