"""Uniform bounds against classes whose deviation has a known law, and against the misprinted versions."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from instfast import bounds


def log_thresholds(u):
    """Indicators of x ≤ t on [0, 1]: ⌈1/u⌉ brackets of size u hold them all."""
    return np.log(np.ceil(1 / u))


FAMILIES = {
    "cover": ("covering", {"log_covering": lambda u: 3 * np.log1p(1 / u)}),
    "sup-cover": ("covering", {"log_covering": 1e4, "norm": np.inf}),  # the count itself overflows
    "vc": ("vc", {"dimension": 500}),
    "vc-binary": ("vc", {"dimension": 500, "binary": True}),
    "brackets": ("bracketing", {"log_bracketing": lambda u: 3 * np.log1p(1 / u)}),
}
families = pytest.mark.parametrize("family", FAMILIES)


def functions(family, **options):
    name, arguments = FAMILIES[family]
    parts = ("tail", "radius", "sample_size", "excess_risk")
    return [partial(getattr(bounds, f"{name}_{part}"), **arguments, **options) for part in parts]


@families
def test_tail_radius_and_sample_size_invert_one_another(family):
    tail, radius, sample_size, excess_risk = functions(family, width=np.array([1, 2.5]))
    epsilon, delta = np.array([0.3, 0.01])[:, None, None], np.array([0.5, 0.01, 1e-200])[:, None]
    n = sample_size(epsilon, delta)
    assert n.shape == (2, 3, 2)
    assert np.all((tail(n, epsilon) <= delta) & (delta < tail(n - 1, epsilon)))
    assert np.all((radius(n, delta) <= epsilon) & (epsilon < radius(n - 1, delta)))
    assert_allclose(tail(n, radius(n, delta)) / delta, 1, rtol=1e-9)
    assert_array_equal(excess_risk(n, delta), 2 * radius(n, delta))


@families
def test_what_says_nothing_looks_that_way(family):
    tail, radius, sample_size, excess_risk = functions(family)
    assert_array_equal(tail([1, 10**9, 10**9], [0.5, 0, 1e-320]), 1)
    assert radius(3, 0.05) == excess_risk(sample_size(0.7, 0.05), 0.05) == np.inf
    assert sample_size(1e-200, 0.05) == np.inf
    assert sample_size(1e-12, 0.05) > 2**63
    assert tail(1e308, 0.5) == 0


@pytest.mark.parametrize("empirical", [True, False])
def test_rademacher_bounds_invert_one_another(empirical):
    options = {"width": 2, "lipschitz": np.array([1, 3]), "empirical": empirical}
    epsilon, delta = 0.05, np.array([[0.2], [1e-9]])
    n = bounds.rademacher_sample_size(epsilon, delta, coefficient=4, **options)
    radius = bounds.rademacher_radius(n, delta, complexity=4 / np.sqrt(n), **options)
    assert np.all(radius <= epsilon)
    assert np.all(bounds.rademacher_radius(n - 1, delta, complexity=4 / np.sqrt(n - 1), **options) > epsilon)
    assert_allclose(
        bounds.rademacher_tail(n, radius, complexity=4 / np.sqrt(n), **options) / delta, 1, rtol=1e-9
    )
    assert_array_equal(
        bounds.rademacher_excess_risk(n, delta, complexity=4 / np.sqrt(n), **options), 2 * radius
    )
    assert bounds.rademacher_tail(10**6, 0.1, complexity=0.2, empirical=empirical) == 1
    assert bounds.rademacher_radius(10**6, 0.1, complexity=0.5, empirical=empirical) == np.inf


def test_constants():
    n, epsilon, width = 400_000, 0.2, 2
    exponent = n * (epsilon / width) ** 2
    for found, expected in [
        (
            bounds.covering_tail(n, epsilon, log_covering=lambda u: -np.log(u), width=2),
            8 * 40 * math.exp(-exponent / 128),
        ),
        (
            bounds.covering_tail(n / 10, epsilon, log_covering=lambda u: -np.log(u), width=2, norm=np.inf),
            30 / math.e ** (800 / 9),
        ),
        (
            bounds.vc_tail(n, epsilon, dimension=3, width=2, binary=True),
            4 * (2 * math.e * n / 3) ** 3 * math.exp(-500),
        ),
        (
            bounds.vc_tail(n, epsilon, dimension=3, width=2),
            24 * (160 * math.e * math.log(240 * math.e)) ** 3 * math.exp(-exponent / 128),
        ),
        (
            bounds.bracketing_tail(1000, epsilon, log_bracketing=1, width=2),
            2 * math.e * math.exp(-20 * (255 / 256) ** 2),
        ),
        (
            bounds.rademacher_radius(n, 0.1, complexity=0.01, lipschitz=3),
            0.06 + 3 * math.sqrt(math.log(20) / (2 * n)),
        ),
    ]:
        assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("n", [20, 300, 5000])
@pytest.mark.parametrize("size", [1, 1000, 10**12])
def test_independent_coins_the_hardest_finite_class(n, size):
    """Each function is a fair coin of its own, so the law of the largest deviation is exact."""
    heads = np.arange(n // 2 + 1, n + 1)
    epsilon = heads / n - 0.5 - 1e-12
    exact = -np.expm1(size * np.log1p(-2 * stats.binom.sf(heads - 1, n, 0.5)))
    # Taken as ±1/2, the functions' signed means have the law of their deviations.
    complexity = exact.sum() / n
    for tail in [
        bounds.covering_tail(n, epsilon, log_covering=math.log(size)),
        bounds.covering_tail(n, epsilon, log_covering=math.log(size), norm=np.inf),
        bounds.bracketing_tail(n, epsilon, log_bracketing=math.log(size)),
        bounds.vc_tail(n, epsilon, dimension=int(math.log2(size)), binary=True),
        bounds.vc_tail(n, epsilon, dimension=int(math.log2(size))),
        bounds.rademacher_tail(n, epsilon, complexity=complexity, empirical=False),
    ]:
        assert np.all(exact <= tail)


@pytest.mark.parametrize("n", [100, 2000, 100_000])
def test_thresholds_against_kolmogorovs_law(n):
    for delta in (0.5, 0.01):
        for radius in [
            bounds.bracketing_radius(n, delta, log_bracketing=log_thresholds),
            bounds.vc_radius(n, delta, dimension=1, binary=True),
            bounds.vc_radius(n, delta, dimension=1),
        ]:
            assert stats.kstwo.isf(delta, n) <= radius
    assert bounds.bracketing_radius(n, 0.01, log_bracketing=log_thresholds) < 2 * stats.kstwo.isf(0.01, n)


def test_the_lectures_bracketing_bound_fails_for_one_sign():
    n, epsilon = 1000, 0.1
    exact = 2 * stats.binom.sf(550, n, 0.5)
    assert (
        4 * math.exp(-96 * n * epsilon**2 / 76)
        < exact
        <= bounds.bracketing_tail(n, epsilon, log_bracketing=0, width=2)
    )


def test_the_factor_two_of_symmetrisation_is_needed():
    """All subsets of a continuum: the deviation is 1, and the complexity without absolute value 1/2."""
    assert bounds.rademacher_tail(10**6, 0.999, complexity=0.5, empirical=False) == 1


def test_contraction_bounds_the_excess_risk_of_a_minimiser():
    """The loss 3 |w x − y| with x = ±1, y = ±1 and |w| ≤ 1 is 3 (1 − w x y): its risk is 3 (1 − w bias)."""
    rng, n, delta = np.random.default_rng(0), 2000, 0.1
    found = bounds.rademacher_complexity(rng.choice([-1, 1], (n, 1)), kind="l2", random_state=0)
    arguments = {"complexity": found.estimate + 3 * found.stderr, "width": 6, "lipschitz": 3}
    for bias in (0.01, 0.03, 0.1):
        means = 2 * rng.binomial(n, (1 + bias) / 2, 20_000) / n - 1
        deviation, excess = 3 * np.abs(means - bias), 3 * bias * (1 - np.sign(means))
        assert np.quantile(deviation, 1 - delta) <= bounds.rademacher_radius(n, delta, **arguments) < 1
        assert np.quantile(excess, 1 - delta) <= bounds.rademacher_excess_risk(n, delta, **arguments) < 2


@pytest.mark.parametrize(("slope", "epsilon"), [(0.01, 0.001), (1, 100)])
def test_the_lectures_lipschitz_count_is_too_small(slope, epsilon):
    """Constants slope · θ for θ in [0, 1] need exactly ⌈slope / ε⌉ brackets, in L₂ as in any norm."""
    exact = math.ceil(slope / epsilon)
    assert 4 * slope**2 / epsilon < exact
    found = bounds.lipschitz_log_bracketing_number(epsilon, 1, diameter=1, lipschitz=slope)
    assert found == pytest.approx(math.log(exact))


def test_counts_stay_finite_as_logarithms():
    count = bounds.lipschitz_log_bracketing_number
    assert count(0.7, 4, diameter=2, lipschitz=3) == pytest.approx(4 * math.log(18))
    assert count(1e-300, 10**4, diameter=1e100, lipschitz=1) == pytest.approx(402e4 * math.log(10))
    assert count(1, 3, diameter=0, lipschitz=1) == 0
    assert math.isfinite(bounds.vc_log_packing_number(1e-300, 10**6, norm=9))


def test_the_vc_packing_bound_holds_for_intervals():
    x = np.arange(40)
    X = np.column_stack([(a <= x) & (x < b) for a, b in itertools.combinations(range(41), 2)])
    epsilon = np.array([0.01, 0.1, 0.24, 0.9])
    for norm in (1, 2):
        packing = bounds.greedy_packing_number(X, epsilon, norm=norm)
        assert np.all(np.log(packing) <= bounds.vc_log_packing_number(epsilon, 2, norm=norm))


def test_counts_broadcast():
    each = [bounds.bracketing_radius(10**4, 0.1, log_bracketing=count) for count in (0, 5, np.inf)]
    assert_array_equal(bounds.bracketing_radius(10**4, 0.1, log_bracketing=[0, 5, np.inf]), each)
    assert each[-1] == bounds.covering_sample_size(0.1, 0.1, log_covering=[0, np.inf])[1] == np.inf
    sizes = [bounds.vc_sample_size(0.1, 0.1, dimension=dimension, binary=True) for dimension in (0, 7)]
    assert_array_equal(bounds.vc_sample_size(0.1, 0.1, dimension=[0, 7], binary=True), sizes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.vc_tail(0, 0.1, dimension=2), "n must"),
        (lambda: bounds.vc_tail(9, -0.1, dimension=2), "epsilon"),
        (lambda: bounds.vc_radius(9, 1, dimension=2), "delta"),
        (lambda: bounds.vc_radius(9, 0.1, dimension=2.5), "dimension"),
        (lambda: bounds.vc_radius([9, 10], 0.1, dimension=[1, 2, 3]), "broadcast"),
        (lambda: bounds.covering_tail(9, 0.1, log_covering=1, norm=2), "norm"),
        (lambda: bounds.covering_radius(9, 0.1, log_covering=-1), "logarithm of a count"),
        (lambda: bounds.bracketing_tail(9, 0.1, log_bracketing=lambda u: u * np.nan), "log_bracketing"),
        (lambda: bounds.bracketing_sample_size(0.1, 0.1, log_bracketing=1, width=0), "width"),
        (lambda: bounds.rademacher_radius(9, 0.1, complexity=-1), "complexity"),
        (lambda: bounds.vc_radius(9, 0.1, dimension=2, binary="no"), "binary"),
        (lambda: bounds.rademacher_radius(9, 0.1, complexity=0, empirical=None), "empirical"),
        (lambda: bounds.vc_log_packing_number(0.1, 2, norm=0.5), "norm"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
