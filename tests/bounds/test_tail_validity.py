"""Each bound against exact probabilities on its hardest distributions, and each misprint's counterexample."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from instfast import bounds
from instfast.gplm import gramian_sample_size

LINE = (-np.inf, np.inf)


def binomial(n, p):
    """Every deviation of a mean of n coins, and the exact probability of one at least as large."""
    k = np.arange(n + 1)
    deviation = np.abs(k / n - p)
    return deviation, (deviation >= deviation[:, None] - 1e-12) @ stats.binom.pmf(k, n, p)


def holds(exact, bound):
    return np.all(exact <= bound * (1 + 1e-9) + 1e-300)


def test_markov_and_chebyshev_are_attained():
    # Z is 5 with probability 0.1, else 0, and its copies are all equal.
    assert bounds.markov_tail([1, 50], 5, mean=0.5) == pytest.approx([0.1, 0.1])
    # Z is ±5 with probability 0.05 each, else 0.
    assert bounds.chebyshev_tail(1, 5, variance=2.5) == pytest.approx(0.1)
    # With n such variables, rare enough, a single one makes the deviation.
    n, p = 20, 1e-6
    assert bounds.chebyshev_tail(n, 1 / n, variance=p) == pytest.approx(stats.binom.pmf(1, n, p), rel=1e-4)


def test_a_constant_never_deviates():
    assert bounds.chebyshev_tail(1, [0, 1e-9], variance=0).tolist() == [1, 0]
    assert bounds.markov_tail(1, [0, 1e-9], mean=0).tolist() == [1, 0]
    assert bounds.bernstein_tail(9, [0, 1], variance=0, bound=1) == pytest.approx([1, 2 * math.exp(-13.5)])


@pytest.mark.parametrize("p", [0.5, 0.1, 0.002])
@pytest.mark.parametrize("n", [1, 2, 10, 500])
def test_every_bound_holds_for_coins(n, p):
    epsilon, exact = binomial(n, p)
    variance = p * (1 - p)
    chernoff = bounds.chernoff_tail(n, epsilon, mgf=lambda t: 1 + p * np.expm1(t), mean=p, domain=LINE)
    assert holds(exact, chernoff)
    for looser in (
        bounds.hoeffding_tail(n, epsilon),
        bounds.subgaussian_tail(n, epsilon, sigma=0.5),
        bounds.bernstein_tail(n, epsilon, variance=variance, bound=1 - p),
        bounds.bernstein_moment_tail(n, epsilon, variance=variance, scale=(1 - p) / 3),
    ):
        assert holds(chernoff, looser)
    assert holds(exact, bounds.chebyshev_tail(n, epsilon, variance=variance))
    assert holds(exact, bounds.markov_tail(n, epsilon, mean=2 * variance))


def test_the_gaussian_exponents_cannot_be_raised():
    epsilon, exact = binomial(1000, 0.5)
    assert holds(exact, bounds.hoeffding_tail(1000, epsilon))
    assert not holds(exact, bounds.hoeffding_tail(1100, epsilon))
    epsilon = np.linspace(0, 5, 50)
    exact = 2 * stats.norm.sf(epsilon, scale=3 / 10)
    assert holds(exact, bounds.subgaussian_tail(100, epsilon, sigma=3))
    assert not holds(exact, bounds.subgaussian_tail(105, epsilon, sigma=3))


def test_ranges_that_differ_between_variables():
    widths = np.array([8.0, 8, 8, 8, *[0.5] * 11, 0])
    signs = (np.arange(2**16)[:, None] >> np.arange(16) & 1) - 0.5
    deviation = np.abs(signs @ widths / 16)
    epsilon = np.unique(deviation)
    exact = (deviation >= epsilon[:, None]).mean(axis=1)
    bound = bounds.hoeffding_tail(16, epsilon, width=bounds.effective_width(widths))
    assert holds(exact, bound)
    assert not holds(exact, bounds.hoeffding_tail(16, epsilon, width=widths.mean()))
    assert_allclose(bound, np.minimum(1, 2 * np.exp(-2 * (16 * epsilon) ** 2 / (widths @ widths))))
    assert_allclose(bounds.mcdiarmid_tail(16, epsilon, differences=widths / 16), bound)
    assert_allclose(bounds.effective_width([[1e300, 7e300], [1e-300, 7e-300]]), [5e300, 5e-300])


def test_mcdiarmid_squares_the_differences():
    # f is the sum of 100 variables that are ±2.
    deviation, exact = binomial(100, 0.5)
    epsilon, differences = 400 * deviation, np.full(100, 4)
    assert holds(exact, bounds.mcdiarmid_tail(100, epsilon, differences=differences))
    assert not holds(exact, 2 * np.exp(-2 * epsilon**2 / differences.sum()))
    radius = bounds.mcdiarmid_radius(100, 0.05, differences=differences)
    assert radius == pytest.approx(math.sqrt(1600 * math.log(40) / 2))


def test_bernstein_needs_the_distance_from_the_mean():
    # Z is −1, or rarely 1: |Z| ≤ 1, but |Z − E Z| is nearly 2.
    n, p = 2000, 0.02
    deviation, exact = binomial(n, p)
    epsilon, variance = 2 * deviation, 4 * p * (1 - p)
    assert holds(exact, bounds.bernstein_tail(n, epsilon, variance=variance, bound=2 * (1 - p)))
    assert not holds(exact, bounds.bernstein_tail(n, epsilon, variance=variance, bound=1))


def test_the_bernstein_radius_pays_for_both_sides():
    # One fair sign is always 1 from its mean.
    delta = 0.8
    printed = math.sqrt(2 * math.log(1 / delta)) + 2 * math.log(1 / delta) / 3
    assert printed < 1 < bounds.bernstein_radius(1, delta, variance=1, bound=1)
    ell = math.log(2 / delta)
    a = 3 * ell / 300
    radius = bounds.bernstein_radius(100, delta, variance=2, bound=3)
    assert radius == pytest.approx(a + math.sqrt(a * a + 4 * ell / 100))


@pytest.mark.parametrize("n", [1, 5, 200])
def test_unbounded_variables(n):
    # Exponential variables have E |Z − 1|ᵐ ≤ m!/2, and their sum is a gamma variable.
    epsilon = np.geomspace(0.01, 100, 60)
    above, below = stats.gamma.sf(n * (1 + epsilon), n), stats.gamma.cdf(n * (1 - epsilon), n)
    bound = bounds.bernstein_moment_tail(n, epsilon, variance=1, scale=1)
    assert holds(above + below, bound)
    assert_allclose(bound, np.minimum(1, 2 * np.exp(-n * epsilon**2 / (2 + 2 * epsilon))), atol=1e-300)
    assert not holds(above + below, bounds.bernstein_tail(n, epsilon, variance=1, bound=1))
    exponential = {"mgf": lambda t: 1 / (1 - t), "domain": (-np.inf, 1), "mean": 1}
    assert holds(above, bounds.chernoff_tail(n, epsilon, **exponential, side="upper"))
    assert holds(below, bounds.chernoff_tail(n, epsilon, **exponential, side="lower"))


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_chernoff_finds_the_known_rates_in_any_unit(unit):
    x = np.geomspace(0.01, 30, 1500)
    normal = bounds.chernoff_tail(1, x * unit, log_mgf=lambda t: (t * unit) ** 2 / 2, domain=LINE)
    assert_allclose(normal, bounds.subgaussian_tail(1, x, sigma=1), rtol=1e-9)
    # This formula is finite again past its pole, and the best t is close to that.
    gamma = {"mgf": lambda t: (1 - t * unit) ** -2, "domain": (-np.inf, 1 / unit), "mean": 2 * unit}
    upper = bounds.chernoff_tail(3, x * unit, **gamma, side="upper")
    assert_allclose(upper, np.exp(-3 * (x - 2 * np.log1p(x / 2))), rtol=1e-9)


def test_chernoff_is_exact_at_the_edge_of_the_support():
    for given in (
        {"mgf": np.cosh},
        {"mgf": math.cosh},
        {"log_mgf": lambda t: np.logaddexp(t, -t) - np.log(2)},
    ):
        assert bounds.chernoff_tail(10, 1, domain=LINE, **given) == pytest.approx(2 / 2**10)


def test_chernoff_survives_formulas_that_cancel_or_underflow():
    epsilon = np.array([0.01, 0.1, 0.4])
    careful = bounds.chernoff_tail(50, epsilon, mgf=special.exprel, mean=0.5, domain=LINE)
    for shift in (0, 10):
        uniform = {"mgf": lambda t, a=shift: (np.exp((a + 1) * t) - np.exp(a * t)) / t, "mean": shift + 0.5}
        assert_allclose(bounds.chernoff_tail(50, epsilon, **uniform, domain=LINE), careful, rtol=1e-7)
    assert bounds.chernoff_tail(1e20, 1e-11, mgf=np.cosh, domain=LINE) == 1


def test_chernoff_says_nothing_without_a_generating_function_or_with_a_wrong_mean():
    heavy = {"mgf": lambda t: np.where(t == 0, 1, np.inf), "domain": LINE}
    assert bounds.chernoff_tail(100, 1e300, **heavy) == 1
    assert (
        bounds.chernoff_radius(100, 0.1, **heavy) == bounds.chernoff_sample_size(1, 0.1, **heavy) == math.inf
    )
    assert bounds.chernoff_tail(100, 1, log_mgf=lambda t: 2 * t + t * t / 2, domain=LINE) == 1


@pytest.mark.parametrize("n", [1, 10, 100])
def test_dkw_against_the_exact_kolmogorov_distribution(n):
    epsilon = np.linspace(0, 1, 41)
    assert holds(stats.kstwo.sf(epsilon, n), bounds.dkw_tail(n, epsilon))


def test_dkw_is_nearly_attained():
    assert 0.0495 < stats.kstwo.sf(bounds.dkw_radius(10**5, 0.05), 10**5) <= 0.05


@pytest.mark.parametrize("n", [60, 150, 400])
def test_matrix_chernoff_for_rows_that_pick_one_coordinate(n):
    # The Gramian is diagonal and holds the counts: collecting coupons is what makes the factor ρ necessary.
    rank, epsilon = 20, np.linspace(0.05, 1, 20)
    ratio = np.random.default_rng(0).multinomial(n, [1 / rank] * rank, 20_000) * rank / n
    low, high = 1 - ratio.min(axis=1), ratio.max(axis=1) - 1
    for side, deviation in {"lower": low, "upper": high, "both": np.maximum(low, high)}.items():
        seen = (deviation >= epsilon[:, None]).mean(axis=1)
        options = {"min_eigenvalue": 9 / rank, "bound": 9, "side": side}
        assert holds(seen, bounds.matrix_chernoff_tail(n, epsilon, rank=rank, **options))
        assert not holds(seen, bounds.matrix_chernoff_tail(n, epsilon, rank=1, **options))


def test_matrix_chernoff_has_the_textbook_form():
    e = np.array([0.02, 0.0999, 0.1, 0.5, 0.9])
    lower, upper = np.exp(-e) / (1 - e) ** (1 - e), np.exp(e) / (1 + e) ** (1 + e)
    options, power = {"min_eigenvalue": 1, "rank": 3, "bound": 4}, np.round(10 / e**2)
    assert_allclose(bounds.matrix_chernoff_tail(4 * power, e, **options), 3 * (lower**power + upper**power))
    assert bounds.matrix_chernoff_tail(4e25, 1e-12, **options) == pytest.approx(6 * math.exp(-5))
    assert bounds.matrix_chernoff_radius(2, 0.01, **options, side="lower") >= 1


def test_the_gramian_sample_size_is_the_lower_side_at_one_half():
    rng = np.random.default_rng(0)
    for eigenvalue, delta in 10 ** rng.uniform(-7, -1, (100, 2)):
        expected = math.ceil(2 * 9 * math.log(5 / delta) / (eigenvalue * math.log(math.e / 2)))
        assert gramian_sample_size(eigenvalue, delta, rank=5, radius=3) == expected


def test_the_union_bound_is_nearly_attained_by_rare_independent_events():
    exact = 1 - (1 - 1e-4) ** 50
    assert exact <= bounds.union_bound(1e-4, 50) <= 1.01 * exact
    assert bounds.union_bound([0, 0.5], 1e308).tolist() == [0, 1]


@pytest.mark.parametrize("size", [1, 2, 100, 10**6])
def test_the_expected_maximum_of_normal_variables(size):
    x, step = np.linspace(0, 12, 12001, retstep=True)
    x += step / 2
    signed = 3 * step * np.sum(1 - special.ndtr(x) ** size - special.ndtr(-x) ** size)
    absolute = 3 * step * np.sum(1 - special.erf(x / math.sqrt(2)) ** size)
    assert signed - 1e-12 <= bounds.expected_maximum_bound(size, sigma=3) <= signed + 2
    assert absolute <= bounds.expected_maximum_bound(size, sigma=3, absolute=True) <= absolute + 2


def test_the_expected_maximum_needs_more_than_tails():
    # Z = ±√(2 ln 2 + 2E), with E exponential, has mean 0 and P(|Z| > x) ≤ 2 exp(−x²/2), but σ > 1.
    squares = 2 * math.log(2) + 2 * np.random.default_rng(0).exponential(size=(100_000, 2))
    assert np.sqrt(squares).max(axis=1).mean() > bounds.expected_maximum_bound(2, sigma=1, absolute=True)


@pytest.mark.parametrize("dim", [1, 2, 3, 50, 10**6])
@pytest.mark.parametrize("n", [2, 200])
def test_nemirovski_for_vectors_of_signs_in_the_maximum_norm(n, dim):
    k = np.arange(n // 2, n + 1)
    within = (1 - 2 * stats.binom.sf(k, n, 0.5)) ** dim
    exact = np.diff(within, prepend=0) @ (2 * k / n - 1) ** 2
    bound = bounds.nemirovski_bound(n, dim, second_moment=1)
    assert holds(exact, bound)
    assert dim == 1 or exact > 1 / n  # so the constant cannot be dropped
    assert n == 2 or bound < 4 * exact


def test_nemirovski_constant():
    assert_allclose(
        bounds.nemirovski_bound(1, [1, 2, 100], second_moment=1), [1, 2, math.e * (2 * math.log(100) - 1)]
    )
