"""What every inequality shares: its three forms invert one another, broadcast and check their arguments."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from instfast import bounds
from tests.support import run_python

LINE = (-np.inf, np.inf)
GAMMA = {"mgf": lambda t: (1 - t) ** -2, "domain": (-np.inf, 1), "mean": 2}
MATRIX = {"min_eigenvalue": 0.5, "rank": 3, "bound": 2}
CASES = [
    ("markov", {"mean": 0.001}),
    ("chebyshev", {"variance": 2}),
    ("hoeffding", {"width": 3}),
    ("subgaussian", {"sigma": 3}),
    ("mcdiarmid", {"scaled_difference": 3}),
    ("dkw", {}),
    ("bernstein", {"variance": 0.1, "bound": 2}),
    ("bernstein_moment", {"variance": 0.1, "scale": 2}),
    *[("chernoff", {**GAMMA, "side": side}) for side in ("both", "upper", "lower")],
    *[("matrix_chernoff", {**MATRIX, "side": side}) for side in ("both", "upper", "lower")],
]
FORMS = {
    "tail": {"n": 100, "epsilon": 0.3},
    "radius": {"n": 100, "delta": 0.05},
    "sample_size": {"epsilon": 0.3, "delta": 0.05},
}
CALLS = [
    *[(f"{name}_{form}", first | options) for name, options in CASES for form, first in FORMS.items()],
    ("union_bound", {"tail": 0.01, "n_events": 5}),
    ("expected_maximum_bound", {"n_variables": 5, "sigma": 2}),
    ("nemirovski_bound", {"n": 10, "dimension": 5, "second_moment": 2}),
]
every_call = pytest.mark.parametrize(("name", "arguments"), CALLS, ids=[name for name, _ in CALLS])


@pytest.fixture(params=CASES, ids=lambda case: case[0] + case[1].get("side", ""))
def forms(request):
    name, options = request.param
    return [partial(getattr(bounds, f"{name}_{form}"), **options) for form in FORMS]


def test_the_tail_at_the_radius_is_delta(forms):
    tail, radius, _ = forms
    n, delta = np.array([[1000], [12345], [10**7]]), np.array([0.9, 0.05, 1e-9, 1e-100])
    assert_allclose(tail(n, radius(n, delta)), np.broadcast_to(delta, (3, 4)), rtol=1e-7)


def test_a_sample_size_is_the_smallest_even_when_delta_is_a_tail_to_the_last_bit(forms):
    tail, radius, size = forms
    n = np.random.default_rng(0).integers(100, 10**6, 200)
    epsilon = radius(n, 0.01)
    delta = tail(n, epsilon)
    if tail.func is bounds.markov_tail:
        assert_array_equal(size(epsilon, delta), 1)
        assert_array_equal(size(epsilon, np.nextafter(delta, 0)), math.inf)
    else:
        assert_array_equal(size(epsilon, delta), n)
        assert_array_equal(size(epsilon, np.nextafter(delta, 0)), n + 1)


def test_extremes_neither_overflow_nor_warn(forms):
    tail, radius, size = forms
    n, epsilon = np.array([[1], [2**63], [1e308]]), [0, -0.0, 5e-324, 1e-200, 1e-3, 1, 1e200, 1e308]
    with np.errstate(all="raise"):
        tails, radii = tail(n, epsilon), radius(n, [1 - 1e-16, 1e-300, 5e-324])
        sizes = size(epsilon[2:], 5e-324)
    assert (tails[:, :2] == 1).all()
    assert (np.diff(tails) <= 0).all()
    assert (tails >= 0).all()
    assert (radii > 0).all()
    assert np.isfinite(radii[1:, :2]).all()
    assert sizes.tolist() == sorted(sizes, reverse=True)
    assert sizes[0] == math.inf


@pytest.mark.parametrize("epsilon", [1e-7, 1e-8, 1e-9, 1e-10, 1e-100])
def test_a_huge_sample_size_is_still_the_smallest_integer(epsilon):
    n = bounds.hoeffding_sample_size(epsilon, 1e-3)
    assert n == pytest.approx(math.log(2000) / 2 / epsilon**2, rel=1e-14)
    assert bounds.hoeffding_tail(n, epsilon) <= 1e-3 < bounds.hoeffding_tail(n - 1, epsilon)
    assert bounds.hoeffding_sample_size([epsilon, 10], 1e-3).tolist() == [n, 1]


def numeric(name, arguments):
    fixed = {"mgf", "domain", "side"} | ({"mean"} if name.startswith("chernoff") else set())
    return [key for key in arguments if key not in fixed]


@every_call
def test_scalars_give_scalars_and_every_argument_broadcasts(name, arguments):
    function = getattr(bounds, name)
    scalar = function(**arguments)
    assert type(scalar) is (int if name.endswith("sample_size") else float)
    for key in numeric(name, arguments):
        other = 2 * arguments[key]
        both = function(**arguments | {key: [[arguments[key]], [other]]})
        assert_allclose(both, [[scalar], [function(**arguments | {key: other})]], rtol=1e-12)
        assert both.shape == (2, 1)
        assert function(**arguments | {key: []}).shape == (0,)


@every_call
def test_an_argument_out_of_its_domain_is_named(name, arguments):
    masked = np.ma.array([0.5, 1], mask=[True, False])
    never = [
        np.nan,
        np.inf,
        -1,
        1j,
        "1",
        b"1",
        True,
        [1, True],
        np.array([True]),
        masked,
        [[1], [1, 1]],
        10**400,
    ]
    whole = [0, 1.5]
    special = {"delta": [0, 1, 2], "tail": [1.5], "epsilon": [0] if name.endswith("size") else []}
    special |= dict.fromkeys(["n", "rank", "dimension", "n_events", "n_variables"], whole)
    for key in numeric(name, arguments):
        for value in [*never, None, *special.get(key, [])]:
            with pytest.raises(ValueError, match=rf"\b{key}\b"):
                getattr(bounds, name)(**arguments | {key: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.hoeffding_tail([1, 2], [1, 2, 3]), r"n \(2,\), epsilon \(3,\)"),
        (lambda: bounds.hoeffding_tail(1, [1, -2]), r"-2.0 at index \[1\]"),
        (lambda: bounds.effective_width(1), "widths must have an entry per variable"),
        (lambda: bounds.effective_width([0, 0]), "widths must be above 0"),
        (lambda: bounds.mcdiarmid_tail(3, 1, differences=[1, 1]), "n must be the number of differences, 2"),
        (lambda: bounds.mcdiarmid_tail(1, 1, differences=[1], scaled_difference=1), "exactly one"),
        (lambda: bounds.expected_maximum_bound(2, sigma=1, absolute="no"), "absolute"),
        (lambda: bounds.matrix_chernoff_tail(1, 1, min_eigenvalue=2, rank=1, bound=1), "at most bound"),
        (lambda: bounds.matrix_chernoff_tail(1, 1, **MATRIX, side="left"), "side"),
        (lambda: bounds.chernoff_tail(1, 1, domain=LINE), "exactly one"),
        (lambda: bounds.chernoff_tail(1, 1, domain=LINE, mgf=2), "mgf must be a function"),
        (lambda: bounds.chernoff_tail(1, 1, domain=LINE, mgf=np.square), "mgf must be 1 at t = 0"),
        (lambda: bounds.chernoff_tail(1, 1, domain=LINE, log_mgf=np.cosh), "log_mgf must be 0 at t = 0"),
        (lambda: bounds.chernoff_tail(1, 1, domain=LINE, mgf=lambda t: t + 1j), "mgf must hold real"),
        (lambda: bounds.chernoff_tail(1, 1, domain=LINE, mgf=lambda t: [1, 1, 1]), "one number for each t"),
        (lambda: bounds.chernoff_tail(1, 1, domain=(1, 2), mgf=np.cosh), "domain"),
        (lambda: bounds.chernoff_tail(1, 1, domain=(np.nan, 2), mgf=np.cosh), "domain"),
        (lambda: bounds.chernoff_tail(1, 1, domain=LINE, mgf=np.cosh, mean=[0, 0]), "mean"),
    ],
)
def test_other_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_any_kind_of_real_number_will_do():
    expected = pytest.approx(2 * math.exp(-12.5))
    assert bounds.hoeffding_tail(np.int8(100), Fraction(1, 2), width=2) == expected
    assert bounds.hoeffding_tail(1e2, np.float32(0.5), width=np.array(2)) == expected
    assert bounds.hoeffding_tail(10**30, 5e-15, width=2) == expected


def test_the_package_imports_no_family_and_no_scikit_learn():
    heavy = {"sklearn", "scipy.stats", "instfast.stream"}
    assert run_python(f"import sys, instfast.bounds; print({heavy} & set(sys.modules))").stdout == "set()\n"


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ("hoeffding", {"width": 3}, 3),
        ("mcdiarmid", {"scaled_difference": 3}, 3),
        ("dkw", {}, 1),
        ("bernstein", {"variance": 0.1, "bound": 2}, 2),
        ("matrix_chernoff", {**MATRIX, "side": "lower"}, 1),
        ("matrix_chernoff", {**MATRIX, "side": "upper"}, 4),
        ("vc", {"dimension": 3, "width": 3}, 3),
    ],
)
def test_a_radius_is_infinite_until_it_is_within_the_stated_range(name, options, limit):
    n = getattr(bounds, f"{name}_sample_size")(limit, 1e-9, **options)
    before, after = getattr(bounds, f"{name}_radius")([n - 1, n], 1e-9, **options)
    assert before == math.inf
    assert 0.8 * limit < after < limit
