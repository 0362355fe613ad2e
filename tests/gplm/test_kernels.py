"""Kernel terms, the choice of penalties and the hinge, against dense solvers."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, linprog, minimize, minimize_scalar
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.svm import SVC

from instfast.gplm import GPLMClassifier, GPLMRegressor, Kernel

pytestmark = pytest.mark.usefixtures("engine")

SCALES = [0.7, 1.3]
KERNELS = {
    "rbf": ({}, RBF(SCALES)),
    **{f"matern{nu}": ({"kernel": "matern", "nu": nu}, Matern(SCALES, nu=nu)) for nu in (0.5, 1.5, 2.5)},
}


def surface(X):
    return np.sin(2 * X[:, 0]) * np.cos(X[:, 1])


def sample(rng, n, noise=0.3):
    X = rng.uniform(-2, 2, (n, 4))
    return X, 1 + surface(X) + X[:, 2:] @ [0.5, -1] + noise * rng.normal(size=n)


def parametric(X):
    return np.column_stack([np.ones(len(X)), X[:, 2:]])


def estimates(model):
    return np.append(model.intercept_, model.coef_)


def dense_solve(K, Phi, y, weight, penalty):
    """θ and α, where h = Σ αᵢ k(xᵢ, ·)."""
    system = np.block([[K + np.diag(penalty / weight), Phi], [Phi.T, np.zeros((Phi.shape[1],) * 2)]])
    solution = np.linalg.solve(system, np.pad(y, (0, Phi.shape[1])))
    return solution[len(y) :], solution[: len(y)]


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("constrained", [False, True])
def test_against_a_dense_solve(rng, name, constrained):
    (X, y), weight, new = sample(rng, 90), rng.uniform(0.5, 2, 90), sample(rng, 20)[0]
    options, kernel = KERNELS[name]
    K = kernel(X[:, :2])
    theta, alpha = dense_solve(K, parametric(X), y, weight, 0.7)
    size = {"radius": np.sqrt(alpha @ K @ alpha)} if constrained else {"penalty": 0.7}
    model = GPLMRegressor(Kernel([0, 1], length_scale=SCALES, **options, **size)).fit(X, y, weight)
    h = kernel(new[:, :2], X[:, :2]) @ alpha
    np.testing.assert_allclose(list(model.penalties_.values()), 0.7, rtol=1e-5)
    np.testing.assert_allclose(estimates(model), theta, atol=1e-6)
    np.testing.assert_allclose(model.effect([0, 1], new[:, :2]).value, h, atol=1e-5)
    np.testing.assert_allclose(model.predict(new), parametric(new) @ theta + h, atol=1e-5)
    precision = np.linalg.inv(K / 0.7 + np.diag(1 / weight))
    expected = model.scale_ * np.linalg.inv(parametric(X).T @ precision @ parametric(X))
    np.testing.assert_allclose(model.covariance(with_intercept=True), expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")  # eight centres are too few
def test_a_radius_that_does_not_bind_leaves_least_squares(rng, name):
    X, y = sample(rng, 200)
    options, kernel = KERNELS[name]
    term = Kernel([0, 1], length_scale=SCALES, centers=X[:8, :2], radius=1e4, **options)
    design = np.column_stack([parametric(X), kernel(X[:, :2], X[:8, :2])])
    expected = design @ np.linalg.lstsq(design, y, rcond=None)[0]
    np.testing.assert_allclose(GPLMRegressor(term).fit(X, y).predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "poisson", "huber"])
@pytest.mark.filterwarnings(
    "ignore::instfast.gplm.InferenceWarning"
)  # the radii leave the counts overdispersed
def test_two_radii_bind_together(rng, loss):
    X, y = sample(rng, 200)
    y = rng.poisson(np.exp(y / 2 + np.sin(3 * X[:, 0]) + np.cos(3 * X[:, 1])))
    centres, radii = np.linspace(-2, 2, 7)[:, None], [0.3, 0.2]
    terms = [Kernel(j, length_scale=0.5, centers=centres, radius=radius) for j, radius in enumerate(radii)]
    model = GPLMRegressor(terms, loss=loss).fit(X, y)
    for j, radius in enumerate(radii):
        h = model.effect(j, centres).value
        assert np.sqrt(h @ np.linalg.solve(RBF(0.5)(centres), h)) == pytest.approx(radius, rel=1e-5)


def test_nystrom_comes_close_to_the_truth(rng):
    (X, y), (new, truth) = sample(rng, 3000), sample(rng, 500, noise=0)
    model = GPLMRegressor(Kernel([0, 1])).fit(X, y)
    # Estimating edf parameters from n rows costs σ √(edf / n).
    assert np.sqrt(np.mean((model.predict(new) - truth) ** 2)) < 1.5 * 0.3 * np.sqrt(model.edf_ / 3000) < 0.06
    assert model.scale_ == pytest.approx(0.09, rel=0.1)


@pytest.mark.parametrize("criterion", ["reml", "gcv"])
@pytest.mark.parametrize("n_columns", [1, 2])
def test_centres_far_from_most_rows_do_not_fit_rounding(rng, n_columns, criterion):
    X = rng.normal(size=(1500, n_columns))
    y = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=1500)
    term = Kernel(range(n_columns), centers=rng.uniform(-6, 6, (100, n_columns)), length_scale=1.5)
    model = GPLMRegressor(term, criterion=criterion).fit(X, y)
    assert model.deviance_ == pytest.approx(np.sum((y - model.predict(X)) ** 2), rel=0.01)
    assert model.scale_ == pytest.approx(0.09, rel=0.15)


@pytest.mark.parametrize("criterion", ["reml", "gcv"])
@pytest.mark.parametrize("name", ["rbf", "matern1.5"])
def test_the_penalty_minimises_the_dense_criterion(rng, name, criterion):
    (X, y), weight = sample(rng, 120), rng.uniform(0.5, 2, 120)
    options, kernel = KERNELS[name]
    K, Phi = kernel(X[:, :2]), parametric(X)

    def score(log_penalty):
        V = K / np.exp(log_penalty) + np.diag(1 / weight)
        whitened = np.linalg.solve(V, Phi)
        P = np.linalg.inv(V) - whitened @ np.linalg.solve(Phi.T @ whitened, whitened.T)
        if criterion == "gcv":  # the residuals are P y / w
            return np.sum((P @ y) ** 2 / weight) / np.sum(P.diagonal() / weight) ** 2
        return 117 * np.log(y @ P @ y) + np.linalg.slogdet(V)[1] + np.linalg.slogdet(Phi.T @ whitened)[1]

    start = min(np.arange(-10.0, 8), key=score)
    best = minimize_scalar(score, bounds=(start - 1, start + 1), options={"xatol": 1e-7}).x
    model = GPLMRegressor(Kernel([0, 1], length_scale=SCALES, **options), criterion=criterion)
    np.testing.assert_allclose(list(model.fit(X, y, weight).penalties_.values()), np.exp(best), rtol=1e-3)


def labelled(rng, n):
    X, y = sample(rng, n, noise=1)
    return X, np.where(y > 1, 1, -1), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("C", [0.1, 1, 100])
def test_the_hinge_is_the_support_vector_machine(rng, C):
    X, y, weight = labelled(rng, 150)
    model = GPLMClassifier(Kernel([0, 1, 2, 3], length_scale=1.0, penalty=1 / C), loss="hinge")
    peer = SVC(C=C, gamma=0.5, tol=1e-9).fit(X, y, weight)
    new = labelled(rng, 50)[0]
    np.testing.assert_allclose(
        model.fit(X, y, weight).decision_function(new), peer.decision_function(new), atol=1e-4
    )


def test_the_linear_hinge_solves_its_linear_programme(rng):
    X, y, weight = labelled(rng, 300)
    weight[:20] = 0
    model = GPLMClassifier(loss="hinge", offset=0).fit(X, y, weight)
    signed = y[:, None] * np.column_stack([np.ones(300), X[:, 1:]])
    peer = linprog(
        np.append(np.zeros(4), weight),
        -np.hstack([signed, np.eye(300)]),
        y * X[:, 0] - 1,
        bounds=[(None, None)] * 4 + [(0, None)] * 300,
    )
    np.testing.assert_allclose(estimates(model), peer.x[:4], atol=1e-6)
    assert model.deviance_ == pytest.approx(2 * peer.fun, rel=1e-8)


def test_the_hinge_in_a_ball_with_linear_terms_weights_and_an_offset(rng):
    X, y, weight = labelled(rng, 50)
    centres, kernel = X[:6, :2], RBF(SCALES)
    features = kernel(X[:, :2], centres) @ np.linalg.inv(np.linalg.cholesky(kernel(centres))).T
    design = np.column_stack([np.ones(50), X[:, 2], features])
    cost, ball = np.append(np.zeros(8), weight), np.isin(np.arange(58), range(2, 8))
    peer = minimize(
        lambda v: cost @ v,
        np.append(np.zeros(8), np.full(50, 4)),
        jac=lambda v: cost,
        method="SLSQP",
        bounds=[(None, None)] * 8 + [(0, None)] * 50,
        constraints=[
            LinearConstraint(np.hstack([y[:, None] * design, np.eye(50)]), 1 - y * X[:, 3]),
            {"type": "ineq", "fun": lambda v: 0.64 - v**2 @ ball, "jac": lambda v: -2 * v * ball},
        ],
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert np.linalg.norm(peer.x[ball]) == pytest.approx(0.8)
    term = Kernel([0, 1], length_scale=SCALES, centers=centres, radius=0.8)
    model = GPLMClassifier(term, loss="hinge", offset=3).fit(X, y, weight)
    np.testing.assert_allclose(model.decision_function(X), design @ peer.x[:8] + X[:, 3], atol=1e-4)


def test_the_hinge_chooses_a_useful_penalty(rng):
    X = rng.uniform(-2, 2, (2300, 2))
    y = surface(X) + 0.2 * rng.normal(size=2300) > 0
    model = GPLMClassifier(Kernel([0, 1], centers=60), loss="hinge").fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > np.mean((surface(X) > 0) == y) - 0.05
