"""Each smooth loss against direct optimisation, its covariances against dense formulas, and hard cases."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF

from instfast.gplm import GPLMClassifier, GPLMRegressor, Kernel, Spline

pytestmark = pytest.mark.usefixtures("engine")

# A draw of y given η; then half the deviance of a row, and its first two derivatives in η.
FAMILIES = {
    "squared": (
        lambda rng, eta: rng.normal(eta),
        lambda y, eta: ((y - eta) ** 2 / 2, eta - y, np.ones_like(eta)),
    ),
    "poisson": (
        lambda rng, eta: rng.poisson(np.exp(eta)),
        lambda y, eta: (np.exp(eta) - y * eta, np.exp(eta) - y, np.exp(eta)),
    ),
    "gamma": (  # with the expected curvature
        lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
        lambda y, eta: (y * np.exp(-eta) + eta, 1 - y * np.exp(-eta), np.ones_like(eta)),
    ),
    "logistic": (
        lambda rng, eta: np.where(rng.random(len(eta)) < expit(eta), 1, -1),
        lambda y, eta: (np.logaddexp(0, -y * eta), -y * expit(-y * eta), expit(eta) * expit(-eta)),
    ),
    "exponential": (
        lambda rng, eta: np.where(rng.random(len(eta)) < expit(2 * eta), 1, -1),
        lambda y, eta: (np.exp(-y * eta), -y * np.exp(-y * eta), np.exp(-y * eta)),
    ),
}


def estimator(loss, *smooth, **options):
    kind = GPLMClassifier if loss in ("logistic", "exponential", "hinge") else GPLMRegressor
    return kind(list(smooth), loss=loss, **options)


def estimates(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.qemu
@pytest.mark.sanitize
@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("n_centres", [0, 6])
@pytest.mark.filterwarnings("ignore:the counts are overdispersed")  # without the kernel they are
def test_estimates_and_covariances_against_dense_formulas(isa, rng, loss, n_centres):
    n, (draw, derivatives) = 400, FAMILIES[loss]
    X, weight, groups = rng.uniform(-1, 1, (n, 4)), rng.uniform(0.5, 2, n), rng.integers(30, size=n)
    y = draw(rng, 0.3 + X[:, :2] @ [0.5, -0.7] + np.sin(3 * X[:, 2]) + X[:, 3])
    weight[groups == 7] = 0
    design, smooth = np.column_stack([np.ones(n), X[:, :2]]), []
    if n_centres:
        centres, kernel = np.linspace(-1, 1, n_centres)[:, None], RBF(0.4)
        features = kernel(X[:, 2:3], centres) @ np.linalg.inv(np.linalg.cholesky(kernel(centres))).T
        design, smooth = (
            np.hstack([design, features]),
            [Kernel(2, length_scale=0.4, centers=centres, penalty=2)],
        )
    S = np.diag([0.0] * 3 + [2.0] * n_centres)

    def objective(beta):
        value, slope, _ = derivatives(y, design @ beta + X[:, 3])
        return weight @ value + beta @ S @ beta / 2, weight * slope @ design + S @ beta

    beta = optimize.minimize(objective, np.zeros(len(S)), jac=True, tol=1e-10).x
    model = estimator(loss, *smooth, linear=[0, 1], offset=3).fit(X, y, weight, groups)
    np.testing.assert_allclose(estimates(model), beta[:3], atol=1e-6)

    _, slope, curvature = derivatives(y, design @ beta + X[:, 3])
    G = design.T * (weight * curvature) @ design
    bread, kept = np.linalg.inv(G + S), np.count_nonzero(weight)
    dof = kept - np.trace(bread @ G)
    scale = weight @ slope**2 / dof if loss in ("squared", "gamma") else 1
    scores = (weight * slope)[:, None] * design @ bread
    totals = np.array([scores[groups == group].sum(axis=0) for group in range(30)])
    bias = scale * bread @ S @ bread
    expected = {
        "sandwich": kept / dof * scores.T @ scores + bias,
        "clustered": 29 / 28 * (kept - 1) / dof * totals.T @ totals + bias,
    }
    if loss != "exponential":
        expected |= {"bayesian": scale * bread, "frequentist": scale * bread @ G @ bread}
    for kind, matrix in expected.items():
        np.testing.assert_allclose(
            model.covariance(kind, with_intercept=True), matrix[:3, :3], rtol=1e-5, atol=1e-8
        )
    widths = stats.t.ppf(0.95, 28) * model.stderr("clustered")
    np.testing.assert_allclose(model.interval(0.9, kind="clustered")[:, 1], model.coef_ + widths)
    np.testing.assert_allclose(
        model.fit(X, y, weight).covariance("sandwich"), expected["sandwich"][1:3, 1:3], rtol=1e-4
    )


@pytest.mark.sanitize
@pytest.mark.parametrize("outlier", [0, 1e2, 1e6, 1e12])
def test_huber_solves_his_equations_for_location_and_scale(isa, rng, outlier):
    X, weight = rng.normal(size=(300, 2)), rng.uniform(0.5, 2, 300)
    y = 1 + X @ [2, -1] + rng.normal(size=300) / np.sqrt(weight)
    y[:30] += outlier
    design = np.column_stack([np.ones(300), X]) * np.sqrt(weight)[:, None]
    expected_square = stats.norm.expect(lambda z: min(z**2, 1.345**2))

    def equations(point):
        psi = np.clip((np.sqrt(weight) * y - design @ point[:3]) / np.exp(point[3]), -1.345, 1.345)
        return np.append(psi @ design, psi @ psi - 297 * expected_square)

    peer = optimize.root(equations, [1, 2, -1, 0], tol=1e-12).x
    model = GPLMRegressor(loss="huber").fit(X, y, weight)
    np.testing.assert_allclose(estimates(model), peer[:3], atol=1e-5)


@pytest.mark.parametrize("outlier", [50, 1e6, 1e12])
@pytest.mark.parametrize("criterion", ["reml", "gcv"])
def test_outliers_do_not_bend_a_huber_smooth(rng, outlier, criterion):
    X = rng.uniform(-1, 1, (600, 2))
    truth = X[:, 0] + np.sin(4 * X[:, 1])
    y = truth + 0.1 * rng.normal(size=600) + outlier * (np.arange(600) < 30)
    model = GPLMRegressor(Spline(1), loss="huber", criterion=criterion).fit(X, y)
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.03
    assert model.edf_ < 18


@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize("n_outliers", [0, 10])
@pytest.mark.parametrize("smooth", [(), Spline(2)])
def test_huber_finds_an_exact_fit(rng, n_outliers, smooth, size):
    X = rng.normal(size=(200, 3))
    y = size * (1 + X[:, :2] @ [2, -1]) + 100 * (np.arange(200) < n_outliers)
    model = GPLMRegressor(smooth, linear=[0, 1], loss="huber").fit(X, y)
    np.testing.assert_allclose(estimates(model), size * np.array([1, 2, -1]), atol=1e-8)


@pytest.mark.parametrize("smooth", [[], [Spline(1)]], ids=["linear", "spline"])
@pytest.mark.parametrize(
    ("loss", "intercept", "slope"),
    [
        ("poisson", 0, 12),
        ("poisson", 25, 1),
        ("poisson", 15, 15),
        ("poisson", -5, 1),
        ("gamma", 0, 30),
        ("gamma", -200, 1),
        ("logistic", 0, 40),
        ("logistic", -5.5, 1),
        ("exponential", 0, 15),
        ("exponential", -2.5, 0.5),
    ],
)
def test_large_effects_huge_counts_and_rare_events_converge(rng, loss, intercept, slope, smooth):
    X = rng.uniform(-1, 1, (3000, 2))
    y = FAMILIES[loss][0](
        rng, intercept + slope * X[:, 0] + (np.sin(2 * X[:, 1]) if smooth else 0) / 2 * (intercept < 10)
    )
    model = estimator(loss, *smooth).fit(X, y)
    assert abs(model.coef_[0] - slope) < 4 * model.stderr("sandwich")[0]


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_too_few_iterations_draw_a_warning(rng, loss):
    X = rng.normal(size=(200, 2))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        estimator(loss, max_iter=1).fit(X, rng.normal(X[:, 0]) > 0)


def test_what_each_loss_and_a_stream_refuse(rng):
    X = rng.normal(size=(100, 2))
    y = rng.normal(X[:, 0])
    hinge, exponential = (estimator(loss).fit(X, y > 0) for loss in ("hinge", "exponential"))
    stream = GPLMRegressor().partial_fit(X, y)
    for model, kind, message in [
        (hinge, "sandwich", '"hinge" loss has no sandwich covariance; it has none'),
        (exponential, "bayesian", "it has sandwich and clustered"),
        (exponential, "clustered", "needs fit.*groups"),
        (stream, "sandwich", "second pass"),
        (stream, "clustered", "second pass"),
        (stream, "robust", "kind must be one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.stderr(kind)
    assert not hasattr(hinge, "predict_proba")
    assert not hasattr(GPLMRegressor(loss="huber"), "partial_fit")
    for groups, message in [
        (np.zeros(100), "at least two clusters"),
        (np.arange(99), "one label per row"),
        (np.where(np.arange(100) == 5, np.nan, 1), "missing value at row 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            GPLMRegressor().fit(X, y, groups=groups)
