"""The combiner and ICA refuse data that is tiny throughout, and nothing else."""

import pickle

import numpy as np
import pytest

from instfast import ICA
from instfast.online import ForecastCombiner
from tests.support import assert_close

ROWS = np.random.default_rng(0).exponential(size=(500, 4))
X, Y = ROWS[:, :3], ROWS[:, 3]
RULES = pytest.mark.parametrize("rule", ["mlpoly", "boa", "adahedge", "flipflop", "ftl"])


@RULES
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_tiny_errors_are_refused_and_leave_the_combiner_as_it_was(rule, loss):
    combiner = ForecastCombiner(rule, loss=loss).update(np.ones(3), 1.0)
    before, x, y = pickle.dumps(combiner), 1e-300 * X, 1e-300 * Y
    for call in (
        lambda: combiner.update(x[0], y[0]),
        lambda: combiner.update(x[0], 0.0),
        lambda: combiner.run(x, y),
        lambda: combiner.run(x, y, delay=1000),
    ):
        with pytest.raises(ValueError, match=r"row 0 .* underflow"):
            call()
        assert pickle.dumps(combiner) == before


@RULES
@pytest.mark.parametrize("linearize", [True, False])
def test_the_combiner_is_right_at_every_scale_that_it_accepts(rule, linearize):
    def weights(exponent):
        rows = np.ldexp(ROWS, exponent)
        return ForecastCombiner(rule, linearize=linearize).update(rows[:, :3], rows[:, 3]).weights

    def accepted(exponent):
        try:
            return weights(exponent)
        except ValueError:
            return None

    results = [result for exponent in range(-200, -560, -4) if (result := accepted(exponent)) is not None]
    assert len(results) >= 10
    for result in results:
        assert_close(result, weights(0), 1e-9)


@RULES
def test_exact_rows_and_tiny_values_among_others_are_accepted(rule):
    combiner = ForecastCombiner(rule).update(np.zeros((5, 3)), np.zeros(5))
    for row, y in [([0, 0, 0], 0), ([2, 2, 2], 2), ([1e-200] * 3, 1e-200), ([-1, 1, np.nan], 0)]:
        combiner.update(np.array(row, dtype=float), float(y))
    combiner.update(np.array([1e-200, 1, 2]), 0.0).update(1e-200 * X[0], 0.0)
    assert combiner.n_rounds == 11
    chunks = [{"X": 1e-200 * X[:9], "y": 1e-200 * Y[:9]}, {"X": X, "y": Y}]
    assert_close(ForecastCombiner(rule).update(chunks).weights, ForecastCombiner(rule).update(X, Y).weights)


def test_ica_refuses_tiny_rows_and_a_channel_that_stays_tiny():
    ica = ICA()
    with pytest.raises(ValueError, match="underflow"):
        ica.partial_fit(np.ldexp(ROWS, -530))
    assert not hasattr(ica, "n_features_in_")
    uneven = np.ldexp(ROWS, [0, -530, 0, 0])
    for call in (lambda: ICA().fit(uneven), lambda: ica.partial_fit(uneven).transform(ROWS)):
        with pytest.raises(ValueError, match=r"column 1 .* underflow"):
            call()
    whole = ICA(method="jade").fit(np.vstack([uneven, ROWS]))
    assert_close(ica.partial_fit(ROWS).kurtosis_, whole.kurtosis_, 1e-5)
