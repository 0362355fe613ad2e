"""Rolling statistics of a million rows, with a result at each, beside the fastest libraries for each."""

import functools

import numpy as np
import pytest

from instfast import rolling
from instfast.stream import monitor

N, WINDOW, HALFLIFE = 10**6, 250, 100
ALPHA = 1 - 0.5 ** (1 / HALFLIFE)
WIDTHS = pytest.mark.parametrize("d", [4, 16])
SIDES = pytest.mark.parametrize("contender", ["instfast", "peer"])


@functools.lru_cache(1)
def rows(d, n=N):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + rng.normal(size=n)


def frame_of(d):
    import polars as pl

    X, y = rows(d)
    return pl.DataFrame({**{f"x{c}": X[:, c] for c in range(d)}, "y": y}), [f"x{c}" for c in range(d)]


def coefficients(frame, expression):
    return frame.select(expression.alias("fit")).unnest("fit")


@pytest.mark.parametrize("contender", ["instfast", "polars-ols", "polars-ds"])
@WIDTHS
def test_regression(race, d, contender):
    (frame, names), case = frame_of(d), f"rolling regression, d = {d}"
    if contender == "instfast":
        race(case, contender, lambda: rolling.regression(frame, "y", window=WINDOW))
        return
    if contender == "polars-ols":
        from polars_ols import RollingKwargs, compute_rolling_least_squares

        options = RollingKwargs(window_size=WINDOW)
        fit = compute_rolling_least_squares(
            "y", *names, add_intercept=True, mode="coefficients", rolling_kwargs=options
        )
    else:
        import polars_ds

        fit = polars_ds.rolling_lin_reg(*names, target="y", window_size=WINDOW, add_bias=True)
    result = race(case, contender, lambda: coefficients(frame, fit), target=25 if d == 4 else 10, rounds=1)
    last = result.row(-1) if contender == "polars-ols" else result["coeffs"][-1].to_list()
    np.testing.assert_allclose(last[:d], rolling.regression(frame, "y", window=WINDOW).coef[-1], atol=1e-6)


@SIDES
@WIDTHS
def test_fading_regression(race, d, contender):
    (frame, names), case = frame_of(d), f"fading regression, d = {d}"
    if contender == "instfast":
        race(case, contender, lambda: rolling.regression(frame, "y", halflife=HALFLIFE))
        return
    from polars_ols import RLSKwargs, compute_recursive_least_squares

    fit = compute_recursive_least_squares(
        "y", *names, add_intercept=True, mode="coefficients", rls_kwargs=RLSKwargs(half_life=HALFLIFE)
    )
    race(case, "polars-ols", lambda: coefficients(frame, fit), target=15 if d == 4 else 6, rounds=1)


def peer_covariances(X):
    import numbagg

    return numbagg.move_covmatrix(X, window=WINDOW, min_count=2)


@pytest.mark.parametrize("fades", [False, True])
@SIDES
@WIDTHS
def test_covariance(race, d, contender, fades):
    X, case = rows(d)[0], f"{'fading' if fades else 'rolling'} covariance, d = {d}"
    if contender == "instfast":
        options = {"halflife": HALFLIFE} if fades else {"window": WINDOW}
        race(case, contender, lambda: rolling.covariance(X, **options).covariance.shape)
        return
    import numbagg

    peer = functools.partial(numbagg.move_exp_nancovmatrix, alpha=ALPHA) if fades else peer_covariances
    peer(X[:1000])  # compiles it
    race(case, "numbagg", lambda: peer(X).shape, target=4, rounds=2)


@SIDES
@WIDTHS
def test_eigenvalues(race, d, contender):
    X, case = rows(d)[0], f"rolling eigenvalues, d = {d}"
    if contender == "instfast":
        race(case, contender, lambda: monitor(X, window=WINDOW, center=True))
        return
    peer_covariances(X[:1000])
    race(case, "numbagg + eigvalsh", lambda: np.linalg.eigvalsh(peer_covariances(X)[1:]), target=25, rounds=1)


@SIDES
@WIDTHS
def test_distance(race, d, contender):
    X, case = rows(d)[0], f"rolling distance, d = {d}"
    if contender == "instfast":
        race(case, contender, lambda: rolling.mahalanobis(X, window=WINDOW))
        return
    import numbagg

    def peer(X):
        gaps = X[WINDOW:] - numbagg.move_mean(X, window=WINDOW, axis=0)[WINDOW - 1 : -1]
        return np.einsum(
            "ti,ti->t", gaps, np.linalg.solve(peer_covariances(X)[WINDOW - 1 : -1], gaps[..., None])[..., 0]
        )

    peer(X[:1000])
    race(case, "numbagg + solve", lambda: peer(X), target=10 if d == 4 else 20, rounds=1)


@pytest.mark.parametrize("window", [WINDOW, 20, 5000, 10**5, 10**6])
def test_time_does_not_grow_with_the_window(race, window):
    X, y = rows(4, 4 * N)
    name, limit = ("instfast", None) if window == WINDOW else (f"window {window}", 1.5)
    race(
        "rolling regression, d = 4, T = 4e6",
        name,
        lambda: rolling.regression(X, y, window=window),
        limit=limit,
    )


@pytest.mark.parametrize("n_series", [1, 10, 5000])
def test_interleaved_series(race, n_series):
    X, y = rows(4)
    by, name = (None, "instfast") if n_series == 1 else (np.arange(N) % n_series, f"{n_series} series")
    race("rolling regression, d = 4, window 60", name, lambda: rolling.regression(X, y, window=60, by=by))
