"""Interactions, smooths by a column, tensor products, cyclic splines and random effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from scipy.linalg import block_diag, null_space
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from instfast.gplm import DesignWarning, Factor, GPLMRegressor, Interaction, Random, Spline, TensorSpline
from instfast.stream import Chunks
from tests.reference.gplm import cyclic_rows, row_products, spline_rows
from tests.support import assert_close

UNIT = (0.0, 1.0)


def table(n=900, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((n, 4)), columns=["u", "v", "a", "b"])
    data["g"], data["h"], data["id"] = (
        rng.choice(list("pqr"), n),
        rng.choice(list("st"), n),
        rng.integers(25, size=n),
    )
    mean = np.sin(2 * np.pi * data.u) + data.u * data.v + data.a * (data.g == "q") + np.cos(data.id)
    return data, (mean + 0.5 * rng.normal(size=n)).to_numpy()


DATA, Y = table()


def margin(x, size, cyclic=False):
    """The B-splines, and their second differences."""
    if not cyclic:
        return spline_rows(x.to_numpy(), size, UNIT), np.diff(np.eye(size), 2, axis=0)
    eye = np.eye(size)
    rows = cyclic_rows(x.to_numpy(), np.linspace(0, 1, size + 1)) @ eye[np.arange(size + 3) % size]
    return rows, np.roll(eye, 1, 0) - 2 * eye + np.roll(eye, -1, 0)


def centred(rows, root):
    basis = null_space(rows.sum(axis=0)[None])
    return rows @ basis, root @ basis


def tensor(first, second, lambdas):
    (A, D), (B, E) = first, second
    roots = np.kron(D, np.eye(B.shape[1])), np.kron(np.eye(A.shape[1]), E)
    return row_products(A, B), np.vstack(
        [np.sqrt(value) * root for value, root in zip(lambdas, roots, strict=True)]
    )


def by(column, *terms):
    columns = pd.get_dummies(column).to_numpy(float).T if column.name != "a" else [column.to_numpy()]
    return [(rows * own[:, None], root) for rows, root in terms for own in columns]


def random(rows):
    return rows, np.sqrt(3) * np.eye(rows.shape[1])


U, V, CYCLE, LEVELS = margin(DATA.u, 6), margin(DATA.v, 5), margin(DATA.u, 6, True), np.eye(25)[DATA.id]
ONE, TWO = (
    {"n_basis": 6, "bounds": UNIT, "penalty": 1},
    {"n_basis": (6, 5), "bounds": UNIT, "penalty": (2, 0.1)},
)
CASES = {
    "by a factor": (Spline("u", by="g", **ONE), by(DATA.g, centred(*U))),
    "by a number": (Spline("u", by="a", **ONE), by(DATA.a, U)),
    "cyclic": (Spline("u", cyclic=True, **ONE), [centred(*CYCLE)]),
    "cyclic by a number": (Spline("u", cyclic=True, by="a", **ONE), by(DATA.a, CYCLE)),
    "cyclic on knots": (Spline("u", cyclic=True, knots=np.linspace(0, 1, 7), penalty=1), [centred(*CYCLE)]),
    "te": (TensorSpline(["u", "v"], **TWO), [centred(*tensor(U, V, (2, 0.1)))]),
    "te by a factor": (
        TensorSpline(["u", "v"], by="h", cyclic=(True, False), **TWO),
        by(DATA.h, centred(*tensor(CYCLE, V, (2, 0.1)))),
    ),
    "ti": (TensorSpline(["u", "v"], main_effects=False, **TWO), [tensor(centred(*U), centred(*V), (2, 0.1))]),
    "ti by a number": (
        TensorSpline(["u", "v"], main_effects=False, by="a", **TWO),
        by(DATA.a, tensor(centred(*U), centred(*V), (2, 0.1))),
    ),
    "intercepts": (Random("id", penalty=3), [random(LEVELS)]),
    "slopes": (Random("id", slope="a", penalty=3), [random(LEVELS * DATA[["a"]].to_numpy())]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_term_is_its_dense_columns_and_penalty(engine, case):
    term, blocks = CASES[case]
    rows = np.column_stack([np.ones(900), DATA.b, *(block for block, _ in blocks)])
    root = block_diag(np.empty((0, 2)), *(root for _, root in blocks))
    inverse = np.linalg.inv(rows.T @ rows + root.T @ root)
    model = GPLMRegressor(term, linear=["b"]).fit(DATA, Y, groups=np.arange(900) % 60)

    mean, errors = model.predict(DATA, return_std=True, kind="bayesian")
    assert_close(mean, rows @ inverse @ rows.T @ Y, 1e-8)
    assert_close(model.edf_, np.trace(inverse @ rows.T @ rows), 1e-8)
    assert_close(errors**2, model.scale_ * np.sum(rows @ inverse * rows, axis=1), 1e-8)
    scores, dof = rows * (Y - mean)[:, None], 900 - model.edf_
    totals = np.eye(60)[np.arange(900) % 60].T @ scores
    middles = {
        "sandwich": 900 / dof * scores.T @ scores,
        "clustered": 60 / 59 * 899 / dof * totals.T @ totals,
    }
    for kind, middle in middles.items():
        covariance = inverse @ (middle + model.scale_ * root.T @ root) @ inverse
        assert_close(
            model.predict(DATA, return_std=True, kind=kind)[1] ** 2, np.sum(rows @ covariance * rows, 1), 1e-7
        )
    if case in ("cyclic", "te"):
        effect = model.effect(term, DATA[["u", "v"]], kind="clustered")
        assert_close(effect.stderr**2, np.sum(rows[:, 2:] @ covariance[2:, 2:] * rows[:, 2:], axis=1), 1e-7)


@pytest.mark.parametrize(
    "terms",
    [
        "a*b",
        "g*h",
        "a*g",
        "g + g:a",
        "a + a:g",
        "g:h",
        "a*b*g",
        "a*g*h",
        "g:h - 1",
        "a:b + h",
        "g + h + g:h:a - 1",
    ],
)
def test_interactions_span_what_they_should_under_the_names_that_they_have(engine, terms):
    model = GPLMRegressor(formula=f"~ {terms}").fit(DATA, Y)
    full = model_matrix(terms, DATA).to_numpy(float)
    assert_close(model.predict(DATA), full @ np.linalg.lstsq(full, Y, rcond=None)[0], 1e-9)

    def column(piece):
        return DATA[piece[0]] == piece[2] if "[" in piece else DATA[piece]

    named = [np.prod([column(piece) for piece in name.split(":")], axis=0) for name in model.coef_names_]
    rows = np.column_stack([*[np.ones(900)] * ("- 1" not in terms), *named])
    table = model.coef_table()
    assert_close(table.estimate, np.linalg.lstsq(rows, Y, rcond=None)[0], 1e-8)
    assert_close(table.stderr**2, model.scale_ * np.linalg.inv(rows.T @ rows).diagonal(), 1e-8)


@pytest.mark.parametrize("terms", ["a*b*g", "g + g:a", "a*g*h"])
def test_a_shift_changes_no_fit_that_ignores_it(engine, terms):
    data = DATA.assign(a=np.round(DATA.a * 1024), b=np.round(DATA.b * 1024))
    far = data.assign(a=data.a + 1e9, b=data.b - 1e9)
    near, moved = (GPLMRegressor(formula=f"~ {terms}").fit(rows, Y) for rows in (data, far))
    assert_close(moved.predict(far), near.predict(data), 1e-8)
    assert_close(moved.coef_table().iloc[-1], near.coef_table().iloc[-1], 1e-7)
    assert_close(moved.feature_importances_, near.feature_importances_, 1e-7)


def test_an_aliased_main_effect_stays_zero_beside_its_interaction(engine):
    data = DATA.assign(twin=DATA.h, a=DATA.a + 5)
    with pytest.warns(DesignWarning, match=r"\['twin\[t\]'\]"):
        model = GPLMRegressor(formula="~ h + a*twin").fit(data, Y)
    assert_close(model.coef_, np.insert(GPLMRegressor(formula="~ h*a").fit(data, Y).coef_, 2, 0), 1e-8)


def test_an_empty_cell_is_not_predicted():
    empty = ((DATA.g == "p") & (DATA.h == "t")).to_numpy()
    with pytest.warns(DesignWarning):
        model = GPLMRegressor(formula="~ g*h").fit(DATA[~empty], Y[~empty])
    with pytest.raises(ValueError, match=f"row {empty.argmax()} has a combination of the levels of g:h"):
        model.predict(DATA)
    np.testing.assert_array_equal(np.isnan(model.set_params(unseen="nan").predict(DATA)), empty)


def streamable():
    smooth = [
        Spline("u", by="g", cyclic=True, n_basis=7, bounds=UNIT),
        Spline("v", by="b", n_basis=5, bounds=UNIT),
        TensorSpline(["u", "v"], main_effects=False, n_basis=4, bounds=UNIT),
        Random("id"),
        Random("id", slope="a"),
    ]
    return GPLMRegressor(smooth, linear=["a", "g", "h", Interaction("a", "g"), Interaction("g", "h")])


def test_streams_and_merges_are_exact_with_every_term(engine):
    data, y = table(3000)
    order = np.lexsort([data.a, data.h, data.g])[::-1]  # levels appear late, and the origins differ
    data, y, whole = data.iloc[order], y[order], streamable().fit(data, y)
    parts = [(data.iloc[rows], y[rows]) for rows in np.split(np.arange(3000), [3, 700, 1900])]
    stream, merged = streamable(), streamable()
    for rows, response in parts:
        stream = pickle.loads(pickle.dumps(stream.partial_fit(rows, response)))
        merged.merge(streamable().partial_fit(rows, response))
    chunked = streamable().fit(Chunks(lambda: ({"X": rows, "y": response} for rows, response in parts)))
    for model in stream, merged, chunked:
        assert_close(model.predict(data, return_std=True), whole.predict(data, return_std=True), 1e-5)
        assert_close(model.coef_table(), whole.coef_table(), 1e-5)


def test_a_new_level_of_a_random_effect_is_a_draw_from_its_law():
    model = GPLMRegressor([Random("id"), Random("id", slope="a")], linear=[]).fit(DATA, Y + DATA.a * DATA.id)
    mean, errors = model.predict(pd.DataFrame({"id": [99, 3], "a": 2.0}), return_std=True)
    spread = model.scale_ * (1 / model.penalties_["s(id)"] + 4 / model.penalties_["s(a, id)"])
    assert_close(mean[0], model.intercept_)
    assert_close(errors[0] ** 2, model.stderr(with_intercept=True)[0] ** 2 + spread, 1e-9)
    assert_close(
        mean[1] - mean[0], model.effect("s(id)", [3]).value[0] + 2 * model.effect("s(a,id)", [3]).value[0]
    )


def test_a_cyclic_curve_repeats():
    model = GPLMRegressor(Spline("u", cyclic=True, bounds=UNIT, knots="quantile"), linear=[]).fit(DATA, Y)
    assert_close(*(model.effect("u", np.linspace(0, 1, 9) + shift).value for shift in (-3, 0)))
    assert_close(model.effect("u", [0.25, 0.75]).value, [1, -1], 0.25)


def test_select_removes_a_spline_that_does_nothing():
    data = pd.concat([DATA.assign(b=DATA.b - 0.5), DATA.assign(b=0.5 - DATA.b)])  # so b has no trend at all
    models = [
        GPLMRegressor(["u", Spline("b", n_basis=4)], linear=[], select=select) for select in (False, True)
    ]
    plain, selected = (model.fit(data, np.tile(np.sin(6 * DATA.u) + DATA.v, 2)) for model in models)
    assert plain.term_edf_["s(b)"] - selected.term_edf_["s(b)"] == pytest.approx(1, abs=0.02)
    assert selected.term_edf_["s(u)"] == pytest.approx(plain.term_edf_["s(u)"], abs=0.2)


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")
@pytest.mark.parametrize(
    "model", [{"formula": "~ a*g"}, {"smooth": Spline("a", by="g", penalty=1), "linear": ["g"]}], ids=str
)
def test_the_warning_and_the_safeguards_cover_a_slope_that_two_close_rows_decide(model):
    data = DATA.assign(g=np.where(np.arange(900) < 2, "z", DATA.g), a=np.r_[0.9, 0.9001, DATA.a[2:]])
    y, new = np.r_[1.0, -1.0, Y[2:]], pd.DataFrame({"g": ["z"], "a": [0.0]})
    with pytest.warns(DesignWarning, match=r"g\[z\].*too nearly dependent"):
        assert abs(GPLMRegressor(**model).fit(data, y).predict(new)[0]) > 1000
    for safeguard in "clip", "ridge":
        assert abs(GPLMRegressor(**model, safeguard=safeguard).fit(data, y).predict(new)[0]) < 3


def test_a_search_reaches_the_terms_and_leaves_the_given_ones_alone():
    terms = [Spline("u", penalty=1e-3), "v", Random("id")]
    model = GPLMRegressor(terms, linear=["a", Factor("g"), Interaction("a", "g")])
    assert model.get_params()["smooth__u__n_basis"] == model.get_params()["smooth__1__n_basis"] == 20
    grid = {"smooth__u__penalty": [1e9, 1.0], "smooth__1__n_basis": [5], "linear__g__baseline": ["r"]}
    best = GridSearchCV(model, grid, cv=2).fit(DATA, Y).best_estimator_
    assert (best.penalties_["s(u)"], best.smooth[1].n_basis, best.coef_names_[1]) == (1, 5, "g[p]")
    assert clone(best).set_params(**best.get_params()).smooth[0].penalty == 1
    assert terms[0].penalty == 1e-3
    with pytest.raises(ValueError, match="at least 4"):
        terms[0].set_params(penalty=5, n_basis=2)
    with pytest.raises(ValueError, match="names no parameter of a term"):
        model.set_params(smooth__w__penalty=1)
    assert terms[0].get_params()["penalty"] == 1e-3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GPLMRegressor(TensorSpline("u")), "two to four columns"),
        (lambda: GPLMRegressor(TensorSpline(["u", "v"], n_basis=(4, 5, 6))), "one for each"),
        (lambda: GPLMRegressor(TensorSpline(["u", "u"])), "names a column twice"),
        (lambda: GPLMRegressor(TensorSpline(["u", "g"])), "categorical, so it cannot be smoothed"),
        (lambda: GPLMRegressor(TensorSpline(["u", "v", "a"], n_basis=20)), "the limit is 4096"),
        (lambda: GPLMRegressor(Interaction("a", "b")), "an Interaction belongs in linear"),
        (lambda: GPLMRegressor(linear=[Random("id")]), "belongs in smooth"),
        (lambda: GPLMRegressor(linear=[Interaction("a", "a")]), "for a square"),
        (lambda: GPLMRegressor(Random("id"), linear=["id"]), "both a Factor and a number"),
        (lambda: GPLMRegressor(Random("id", slope="g")), "cannot be a slope"),
        (lambda: GPLMRegressor(Spline("u", cyclic=True, knots=[0, 0.5, 1])), "at least 5 knots"),
        (lambda: GPLMRegressor("u", formula="~ a"), "leave smooth out"),
        (lambda: GPLMRegressor(formula="log(b) ~ a"), r"response is log\(b\), so leave y out"),
    ],
)
def test_a_bad_term_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make().fit(DATA, Y)
