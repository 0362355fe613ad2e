"""The smallest eigenvalue, its sample size, and the remedies of the thesis."""

import numpy as np
import pytest

from instfast.datasets import make_heavy_tailed_regression
from instfast.gplm import GPLMRegressor, gramian_sample_size

pytestmark = pytest.mark.filterwarnings("ignore::instfast.gplm.DesignWarning")

RISK = np.array([[1 / 2, 1 / 8, 0], [1 / 8, 1 / 24, 0], [0, 0, 1 / 2]])


def test_the_risk_of_example_3_3_1_has_a_heavy_tail_unless_remedied(rng):
    samples = [make_heavy_tailed_regression(6, random_state=rng) for _ in range(1000)]

    def risks(chosen, **options):
        thetas = [GPLMRegressor(fit_intercept=False, **options).fit(*samples[i]).coef_ for i in chosen]
        return np.array([theta @ RISK @ theta for theta in thetas])

    plain = risks(range(1000))
    # P(risk > t) falls only as 1/√t, so the mean is infinite.
    assert np.mean(plain > 100) > 0.004
    assert plain.max() > 500 * np.median(plain)
    chosen = [*np.argsort(plain)[-50:], *range(100)]
    for safeguard in ("clip", "ridge"):
        assert risks(chosen, safeguard=safeguard).max() < 1.5
    population = make_heavy_tailed_regression(2000, random_state=rng)[0]
    for index in chosen[:50]:
        model = GPLMRegressor(fit_intercept=False, prediction_range=(-1, 1)).fit(*samples[index])
        assert np.mean(model.predict(population) ** 2) <= 1


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("safeguard", ["clip", "ridge"])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_safeguards_follow_their_formulas(rng, safeguard, intercept):
    X, weight = rng.normal(size=(50, 3)) * [1, 0.05, 0.01] + 2, rng.uniform(1, 9, 50)
    X = np.column_stack([X, X[:, 0]])
    y = rng.normal(100 + X.sum(axis=1))
    share = weight / weight.sum()
    centred = X - intercept * share @ X
    values, vectors = np.linalg.eigh(centred.T * share @ centred)
    raised = np.maximum(values, 1 / 50) if safeguard == "clip" else values + 1 / 50
    theta = vectors / raised @ vectors.T @ (share * y @ centred)
    model = GPLMRegressor(safeguard=safeguard, fit_intercept=intercept).fit(X, y, weight)
    np.testing.assert_allclose(model.coef_, theta, rtol=1e-8)
    assert model.intercept_ == pytest.approx(intercept * share @ (y - X @ theta))


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("aliased", [False, True])
def test_the_smallest_positive_eigenvalue(rng, intercept, aliased):
    X, weight = rng.normal(size=(200, 4)) * [1, 1, 0.1, 10] + 3, rng.uniform(1, 9, 200)
    if aliased:
        X = np.column_stack([X, X[:, 1] + X[:, 2]])
    Phi = np.column_stack([np.ones(200), X[:, 1:]])[:, 1 - intercept :]
    model = GPLMRegressor(0, fit_intercept=intercept).fit(X, rng.normal(size=200), weight)
    expected = np.linalg.eigvalsh(Phi.T * weight @ Phi / weight.sum())[int(aliased)]
    assert model.min_eigenvalue_ == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("delta", [0.2, 0.01])
def test_the_sample_size_suffices_and_a_tenth_of_it_does_not(rng, delta):
    """Rows are 3 times one of ten unit vectors, so the eigenvalues are 9 times their frequencies."""
    n = gramian_sample_size(0.9, delta, rank=10, radius=3)

    def failures(n):
        return np.mean(9 * rng.multinomial(n, [0.1] * 10, 20_000).min(axis=1) / n < 0.45)

    assert failures(n) <= delta < failures(n // 10)


@pytest.mark.parametrize(
    ("eigenvalue", "delta", "message"), [(0, 0.1, "min_eigenvalue"), (0.1, 1, "delta"), (0.6, 0.1, "no rows")]
)
def test_the_sample_size_refuses_the_impossible(eigenvalue, delta, message):
    with pytest.raises(ValueError, match=message):
        gramian_sample_size(eigenvalue, delta, rank=2)
