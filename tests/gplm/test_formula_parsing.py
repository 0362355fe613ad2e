"""Formulas as term objects, and their expressions as numbers."""

import dataclasses
import json
import pickle
import random
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from instfast._data import Encoding, Levels, RowSource
from instfast.gplm.formula import needs_names, parse_formula
from instfast.gplm.terms._public import Factor, Interaction, Random, Spline, TensorSpline
from tests.support import data_path


def shown(term):
    if isinstance(term, Interaction):
        return ":".join(map(shown, term.columns))
    if isinstance(term, Factor):
        return f"F[{term.column}]" + ("" if term.baseline is None else f"={term.baseline!r}")
    return term


def linear(text, names=None):
    return " ".join(map(shown, parse_formula(text, names).linear))


def derived(text, names=None):
    return [column.name for column in parse_formula(text, names).derived]


def test_the_whole_notation():
    parsed = parse_formula(
        "log(y) ~ a*b + log(c) + I(x**2) + s(x, by=g) + te(u, v) + offset(e) | firm + year^g"
    )
    assert (parsed.response, parsed.trials, parsed.offset, parsed.fit_intercept) == (
        "log(y)",
        None,
        "e",
        True,
    )
    assert [*map(shown, parsed.linear)] == ["a", "b", "log(c)", "I(x^2)", "a:b"]
    assert [type(term) for term in parsed.smooth] == [Spline, TensorSpline]
    assert parsed.absorb == ["firm", "year^g"]
    assert [(d.name, d.inputs, d.is_categorical) for d in pickle.loads(pickle.dumps(parsed.derived))] == [
        ("log(y)", ("y",), False),
        ("log(c)", ("c",), False),
        ("I(x^2)", ("x",), False),
        ("year^g", ("year", "g"), True),
    ]


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("1", ""),
        ("a:b + c", "c a:b"),
        ("b + a + a:b + b:a + a:a", "b a b:a"),
        ("a*b*c", "a b c a:b a:c b:c a:b:c"),
        ("(a + b + c)^2", "a b c a:b a:c b:c"),
        ("(a + b + c)**9 - a:b:c - b", "a c a:b a:c b:c"),
        ("a/b/c", "a a:b a:b:c"),
        ("(a + b)/c", "a b a:b:c"),
        ("a:(b + c) + d*e:f", "d a:b a:c e:f d:e:f"),
        ("-a + b + -c - -d", "b d"),
        ("a + log( b ) - log(b)", "a"),
        ("factor(a) + C(a):b + as.factor(c)", "F[a] F[c] F[a]:b"),
        ("i(a, ref=-1)*b + relevel(factor(c), ref='z')", "F[a]=-1 b F[c]='z' F[a]=-1:b"),
        ("a + factor(a)", "a F[factor(a)]"),
        ("factor(a) + log(a) + factor(a > 1)", "F[a] log(a) F[a > 1]"),
        ("factor(a) + s(a)", "F[factor(a)]"),
        ("Sepal.Length + class + if + log + pi + s + .x + größe", "Sepal.Length class if log pi s .x größe"),
        (r"`a + b` + `~|` + `1` + `.` + `q\`` + Q('x y')", "a + b ~| 1 . q` x y"),
        ("log(`a b`) + log(log) + I(`pi`*pi) + log(`c`)", "log(`a b`) log(log) I(`pi` * pi) log(c)"),
        ("`log(a)` + log(a)", "log(a) I(log(a))"),
    ],
)
def test_terms(right, terms):
    assert linear(f"y ~ {right}") == terms


@pytest.mark.parametrize(
    "right", ["a - 1", "0 + a", "-1 + a", "a + 0", "a + -1", "1 + a - 1", "0", "a - 1 | g"]
)
def test_no_intercept(right):
    assert not parse_formula(f"y ~ {right}").fit_intercept
    assert parse_formula(f"y ~ {right.split('|')[0]} + 1").fit_intercept


def test_the_dot_is_every_column_that_has_no_other_part():
    names = ["y", "a", "b c", "e", "g", 7]
    assert linear("log(y) ~ .", names) == "a b c e g 7"
    assert linear("y ~ . - `7` + s(a) + offset(log(e)) | g", names) == "b c"
    assert linear("y ~ .^2", names[:4]) == "a b c e a:b c a:e b c:e"
    assert linear("y ~ log(a) + . + factor(e)", names[:4]) == "log(a) a b c F[e]"
    assert linear("~ .", ["y", "a"]) == "y a"
    text = "y ~ log(a):. + factor(g)"
    assert derived(text, ()) == derived(text, names) == ["log(a)"]
    assert needs_names(text)
    assert not needs_names("y ~ a.b + `.` + I(a * .5 == '.')")
    with pytest.raises(ValueError, match="needs the names"):
        parse_formula(text)


def test_responses_offsets_and_absorbed_factors():
    assert parse_formula("~ a").response is None
    assert parse_formula("factor(`a b`) ~ c").response == "a b"
    assert parse_formula("arr_delay>15 ~ a").response == "arr_delay > 15"
    assert parse_formula("y ~ offset(a) + offset(log(b))").offset == "a + log(b)"
    assert parse_formula("y ~ a | 0").absorb == []
    assert parse_formula("y ~ g:t | t + factor(f) + a^b^c + c^a^b + f").absorb == ["factor(t)", "f", "a^b^c"]
    parsed = parse_formula("cbind(s, n - s) ~ 1")
    frame = pd.DataFrame({"s": [1, 0, 3], "n": [4, 0, 3], "x": 0})
    roles = ("y", "sample_weight")
    (batch,) = RowSource(frame, parsed.response, parsed.trials, derived=parsed.derived, roles=roles)
    assert (batch.y.tolist(), batch.weight.tolist()) == ([0.25, 0, 1], [4, 0, 3])
    with pytest.raises(ValueError, match="at row 1, where s is 5 and n is 0"):
        list(RowSource(frame.assign(s=[1, 5, 3]), parsed.response, derived=parsed.derived, roles=roles))


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("s(x)", Spline("x", knots="quantile")),
        ("s(log(x), k=8, bs='ps', by=g, sp=2)", Spline("log(x)", n_basis=8, by="g", penalty=2)),
        ("s(x, bs='cc', bounds=(0, 2*pi), k=-1, sp=-1)", Spline("x", cyclic=True, bounds=(0, 2 * np.pi))),
        ("s(x, knots=[-1, 0, 2], by=factor(c))", Spline("x", knots=(-1, 0, 2), by=Factor("c"))),
        ("s(g, bs='re', penalty=1)", Random("g", penalty=1)),
        ("s(x, g, bs='re')", Random("g", slope="x")),
        ("s(factor(g), x, bs='re')", Random("g", slope="x")),
        ("ti(x, bs='ps')", Spline("x", n_basis=5)),
        ("te(u, v, k=(5, 8))", TensorSpline(["u", "v"], n_basis=(5, 8), knots="quantile")),
        (
            "ti(u, v, k=c(7,6), bs=c('cp','ps'), np=F, bounds=list(c(0, 24), NULL), sp=c(1, -1))",
            TensorSpline(
                ["u", "v"],
                n_basis=(7, 6),
                main_effects=False,
                cyclic=(True, False),
                bounds=((0, 24), None),
                penalty=(1, None),
            ),
        ),
    ],
)
def test_smooths(text, term):
    (found,) = parse_formula(f"y ~ {text}").smooth
    assert (type(found), dataclasses.asdict(found)) == (type(term), dataclasses.asdict(term))


def test_the_cache_is_not_shared_with_the_caller():
    first = parse_formula("y ~ a + s(x)")
    first.linear.clear()
    first.smooth[0].set_params(n_basis=7)
    second = parse_formula("y ~ a + s(x)")
    assert (second.linear, second.smooth[0].n_basis) == (["a"], 20)


def test_the_formulas_of_the_reference_models_parse():
    found = []
    text = data_path("models/reference.json").read_text()
    json.loads(text, object_hook=lambda entry: found.extend(np.ravel(entry.get("r_formula", [])).tolist()))
    assert len(found) > 20
    for formula in found:
        assert len(parse_formula(formula).smooth) == len(re.findall(r"\b(?:s|te|ti)\(", formula))


FRAME = pd.DataFrame(
    {
        "x": [-2.0, 0.5, 3.0, np.nan],
        "n": np.array([100, -7, 5, 1], np.int8),
        "g": ["a", "b", None, "__import__('os')"],
        "h": pd.Categorical(["a", "c", "c", "b"]),
        "code": pd.Categorical([1, 2, 1, 3]),
        "day": pd.to_datetime(["2024-01-01", "2024-03-01", "2024-06-01", None]),
    }
)
x, n, nan = FRAME.x.to_numpy(), FRAME.n.to_numpy(float), np.nan
LIBRARIES = [FRAME, pl.from_pandas(FRAME), pa.Table.from_pandas(FRAME)]


def evaluate(text, frame=FRAME, labels=None):
    parsed = parse_formula(f"{text} ~ 1")
    options = {
        "roles": ("y",),
        "labels": labels,
        "encoding": None,
        "choose_encoding": lambda _: Encoding([], {}),
    }
    (batch,) = RowSource(frame, parsed.response, derived=parsed.derived, **options)
    return batch.y


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2 + 2^-1", 0.5 - x**2),
        ("2^3^2 + (x - (n - 1))/2/4", 512 + (x - n + 1) / 8),
        ("n * n * n", n**3),
        ("2 * n %% 3", 2 * (n % 3)),
        ("2 * n % 3 + n // 2", (2 * n) % 3 + n // 2),
        ("-n %/% 2L", -n // 2),
        ("x > 0 & n > 0 | n == 100", [1, 0, 1, nan]),
        ("!x > 0", [1, 0, 0, nan]),
        ("ifelse(x > 0, log(x), 0)", [0, np.log(0.5), np.log(3), nan]),
        ("np.where(n > 0, 1, x)", [1, 0.5, 1, nan]),
        ("pmin(x, n, 1) + np.maximum(n, 0)", [98, -7, 6, nan]),
        (
            "round(x) + round(n, -1) + round(digits=1, x/7)",
            np.round(x) + np.round(n, -1) + np.round(x / 7, 1),
        ),
        ("ceiling(x) + floor(x) + as.integer(-x) + as.numeric(n > 1)", [-1, 1, 4, nan]),
        (
            "log(abs(n), 2) + np.sin(pi * x) + sqrt(exp(x))",
            np.log2(abs(n)) + np.sin(np.pi * x) + np.exp(x / 2),
        ),
        ("n %in% c(-7, 4:6)", [0, 1, 1, 0]),
        ("g == 'a'", [1, 0, nan, 0]),
        ("'a' != g", [0, 1, nan, 1]),
        ("g == h", [1, 0, nan, 0]),
        ("h %in% c('a', 'b')", [1, 0, 0, 1]),
        ("code == 1", [1, 0, 1, 0]),
        ("day >= '2024-03-01'", [0, 1, 1, nan]),
        ("day == '2024-03-01'", [0, 1, 0, nan]),
    ],
)
def test_expressions(text, expected):
    for frame in LIBRARIES[:: 2 if "code" in text else 1]:
        assert_allclose(evaluate(f"I({text})", frame), expected, atol=1e-12)
    (name,) = derived(f"y ~ I({text})")
    assert derived(f"y ~ {name}") == [name]
    assert_allclose(evaluate(name), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x > 0", [False, True, True, None]),
        ("floor(x)", [-2, 0, 3, None]),
        ("ifelse(n > 1, 'high', g)", ["high", "b", None, "__import__('os')"]),
        ("cut(x, c(-Inf, 0.5, 3))", ["(-Inf,0.5]", "(-Inf,0.5]", "(0.5,3]", None]),
        ("cut(x, c(-2, 0.5, 3), right=FALSE, include.lowest=TRUE)", ["[-2,0.5)", "[0.5,3]", "[0.5,3]", None]),
    ],
)
def test_labels(text, expected):
    codes = evaluate(text, labels=(levels := Levels("y")))
    found = [None if np.isnan(code) else list(levels.codes)[int(code)] for code in codes]
    assert repr(found) == repr(expected)


def test_combinations_are_those_that_occur():
    parsed = parse_formula("~ 1 | g^h^n")
    for frame in LIBRARIES:
        levels = Levels("g^h^n")
        options = {"encoding": None, "choose_encoding": lambda _, levels=levels: Encoding([6], {6: levels})}
        (batch,) = RowSource(frame, derived=parsed.derived, **options)
        found = [None if np.isnan(code) else list(levels.codes)[int(code)] for code in batch.X[:, 6]]
        assert found == [("a", "a", 100), ("b", "c", -7), None, ("__import__('os')", "b", 1)]
        assert len(levels.codes) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(x) > 0", "is not a number at row 0, where x is -2.0"),
        ("1/(n - 5)", "is infinite at row 2"),
        ("g == 1", "put the value in quotes"),
        ("n == 'a'", "without quotes"),
        ("n > '2024-01-01'", "holds no dates"),
        ("day == 'March'", "holds dates"),
        ("g > h", "must hold real numbers"),
        ("cut(n, c(0, 200))", "has no level at row 1"),
    ],
)
def test_what_only_the_data_can_show(text, message):
    with pytest.raises(ValueError, match=message):
        evaluate(text, labels=Levels("y"))


LETTERS = " + ".join("abcdefghijklmnopqrstuvwxz")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + b", "needs a ~"),
        ("y ~", "expected a term"),
        ("y ~ a +* b", "expected a term"),
        ("y ~ (a + b", "never closed"),
        ("y ~ `a", "never closed"),
        ("y ~ unit price", "back quotes"),
        ("y ~ 2nd", "back quotes"),
        ("y ~ df$a", "back quotes"),
        ("y ~ 2*a", "inside I()"),
        ("y ~ x^2", "I(x^2)"),
        ("y ~ x > 2", "inside an expression"),
        ("y ~ (a + b)^c", "whole number"),
        ("y + z ~ a", "one response"),
        ("y ~ a + s(y)", "is the response"),
        ("y ~ a + (1 | g)", 's(g, bs="re")'),
        ("y ~ a + (0 + x || g)", 's(x, g, bs="re")'),
        ("y ~ a | g | x ~ z", "Instrumental"),
        ("y ~ a | g[x]", "varying slopes"),
        ("y ~ a | g*h", "a^b"),
        ("y ~ s(x):g", "by=g"),
        ("y ~ offset(e)*g", "an offset cannot"),
        ("y ~ offset(factor(e))", "must be a number"),
        ("y ~ s(x, bs='tp')", "Leave bs out"),
        ("y ~ te(x, z, bs=c('ps', 'cr'))", "bs='cr'"),
        ("y ~ s(x, g, bs='fs')", "by=g"),
        ("y ~ s(x, z)", "te(x, z)"),
        ("y ~ s(x, k=2)", "k must be"),
        ("y ~ s(x, k=K)", "program's variables"),
        ("y ~ s(x, k=5, k=6)", "given twice"),
        ("y ~ s(x, fx=TRUE)", "sp=0"),
        ("y ~ s(factor(x))", "must be a number"),
        ("y ~ te(x, z, np=TRUE)", "np=FALSE"),
        ("y ~ te(x, z, k=c(4, 5, 6))", "one for each"),
        ("y ~ i(g, x)", "i(g, ref=...):x"),
        ("y ~ i(g, ref=1) + i(g, ref=2):x", "two baselines"),
        ("y ~ log(s(x))", "term of its own"),
        ("y ~ lg(x)", "Is it log()?"),
        ("y ~ sqrt(x, 2)", "wrong arguments"),
        ("y ~ log(2)", "reads no column"),
        ("y ~ I(x * ('g' == 'a'))", "reads no column"),
        ("y ~ log('a')", "is not a number"),
        ("y ~ I(0 < x < 1)", "chained"),
        ("y ~ I(x %in% z)", "expected a number"),
        ("y ~ __import__('os')", "not a function"),
        ("y ~ x.sum()", "not a function"),
        *(
            (f"y ~ {call}", "other rows")
            for call in ("scale(x)", "poly(x, 2)", "I(x - np.mean(x))", "cut(x, 3)")
        ),
        *((f"y ~ {name}(x)", "other rows") for name in ("center", "lag", "cumsum", "rank", "bs")),
        pytest.param(f"y ~ ({LETTERS})^10", "too many terms", id="power"),
        pytest.param(f"y ~ {LETTERS.replace('+', '*')}", "too many terms", id="product"),
        pytest.param("y ~ " + "(" * 2000 + "a" + ")" * 2000, "nested", id="brackets"),
        pytest.param("y ~ " + "log(" * 2000 + "a" + ")" * 2000, "deep", id="calls"),
        pytest.param("y ~ I(" + "-" * 2000 + "a)", "deep", id="signs"),
        pytest.param("y ~ I(" + "a + " * 2000 + "a)", "deep", id="sum"),
    ],
)
def test_refusals_name_the_place_and_the_remedy(text, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        parse_formula(text)
    assert "At character" in str(caught.value)


def test_the_place_is_pointed_at():
    with pytest.raises(ValueError, match=r"character 9 of the formula:\n    y ~ a \+ scale\(b\)\n {12}\^$"):
        parse_formula("y ~ a + scale(b)")


def test_a_long_formula_is_no_deep_one():
    names = [f"x{index}" for index in range(1100)]
    assert parse_formula("y ~ " + " + ".join(names)).linear == names


def test_any_text_parses_or_is_a_value_error():
    words = "a b . 0 1 2 + + - * : / ^ ( ) ) ) , | ~ > %in% "
    words += "s( te( I( log( factor( offset( cut( c( k= by= bs= 're'"
    rng = random.Random(0)
    for _ in range(3000):
        text = "y ~ " + " ".join(rng.choices(words.split(), k=rng.randint(1, 7)))
        try:
            parse_formula(text, ["a", "c"])
        except ValueError as error:
            assert "At character" in str(error), text  # noqa: PT017
