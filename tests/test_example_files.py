"""The examples on files as people have them: the right values, or a message that names the cause."""

import importlib
import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from tests.support import ROOT

DAYS = pd.date_range("2021-01-05", periods=20)
TABLE = pd.DataFrame({"day": DAYS, "load": 1500.25 + 7 * (np.arange(20) % 6), "région": ["yes", "no"] * 10})
PLAIN = TABLE.to_csv(index=False, lineterminator="\n")


def saved(table=TABLE, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    modules = map(importlib.import_module, ["_columns", "_command", "_files"])
    return SimpleNamespace(**{name: value for module in modules for name, value in vars(module).items()})


@pytest.fixture
def read(files, tmp_path):
    def read(content, *options):
        path = tmp_path / "year=2020" / "load[1].csv"
        path.parent.mkdir(exist_ok=True)
        path.with_name("load1.csv").write_text("another,file\n1,2\n")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = files.read_table(path, map(files.option, options), ["load"], date="day")
        return table.assign(**files.numbers(table, ["load"])).to_dict("list")

    return read


FOUND = {
    "plain": PLAIN,
    "Excel": "\ufeffsep=;\r\n" + saved(sep=";").replace("\n", "\r\n") + ";;\r\n",
    "details above": "Exported on Monday\n\n" + saved(sep="\t"),
    "separator at the end": PLAIN.replace("\n", ",\n"),
    "day first": saved(date_format="%d.%m.%Y"),
    "month first": saved(date_format="%m/%d/%Y"),
}


@pytest.mark.parametrize("name", FOUND)
def test_the_dialect_is_found(read, name):
    assert read(FOUND[name]) == TABLE.to_dict("list")


ADVISED = {
    "title": ("Report,,\n,,\n" + PLAIN, "skip=2", ["skip=2"]),
    "short row": (PLAIN.replace("no\n", "no\n,\n", 1), "null_padding=true", ["null_padding=true"]),
    "mixed line ends": (PLAIN.replace("\n", "\r\n", 5), "strict_mode=false", ["strict_mode=false"]),
    "decimal comma": (saved(sep=";", decimal=","), "'1500,25' in data row 1", ["decimal_separator=,"]),
    "thousands": (saved(float_format="{:,}".format), "thousands=,", ["thousands=,"]),
    "thousands points": (
        saved(sep=";", decimal=",").replace(";15", ";1.5"),
        "thousands=. decimal_separator=,",
        ["thousands=.", "decimal_separator=,"],
    ),
    "latin-1": (PLAIN.encode("latin-1"), "encoding=latin-1", ["encoding=latin-1"]),
    "utf-16": (PLAIN.encode("utf-16"), "encoding=utf-16", ["encoding=utf-16"]),
    "month names": (saved(date_format="%d %b %Y"), "dateformat=%d %b %Y", ["dateformat=%d %b %Y"]),
    "short year": (saved(date_format="%d/%m/%y"), "ambiguous", ["dateformat=%d/%m/%y"]),
    "short year and time": (
        saved(date_format="%d/%m/%y %T"),
        "ambiguous",
        ["timestampformat=%d/%m/%y %H:%M:%S"],
    ),
}


@pytest.mark.parametrize("name", ADVISED)
def test_the_advice_of_a_refusal_works(read, name):
    content, message, options = ADVISED[name]
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, *options) == TABLE.to_dict("list")


@pytest.mark.parametrize(("form", "step"), [("%Y%m%d", "D"), ("%Y-%m", "MS"), ("%Y%m", "MS"), ("%Y", "YS")])
def test_the_dates_of_files_of_returns_are_given_a_format_that_works(read, form, step):
    table = TABLE.assign(day=pd.date_range("2001", periods=20, freq=step), load=TABLE.load.astype(int))
    content = saved(table, date_format=form)
    for options in [], ["dateformat=%d/%m/%Y"]:
        with pytest.raises(ValueError, match=f"dateformat={form} for"):
            read(content, *options)
    assert read(content, f"dateformat={form}") == table.to_dict("list")


def test_days_that_could_be_months_are_not_guessed(read):
    early = TABLE[:6]
    assert read(saved(early)) == early.to_dict("list")
    with pytest.raises(ValueError, match="ambiguous"):
        read(saved(early, date_format="%m/%d/%Y"))
    assert read(saved(early, date_format="%m/%d/%Y"), "dateformat=%m/%d/%Y") == early.to_dict("list")


def with_loads(cells, **others):
    return saved(TABLE[: len(cells)].assign(load=cells, **others))


def test_a_point_that_may_mark_thousands_is_not_guessed(read):
    content = with_loads(["987", "NA", "1.250", "-12.000", "0"])
    with pytest.raises(ValueError, match=r"'1\.250' in data row 3") as refusal:
        read(content)
    for options, scale in [("thousands=. decimal_separator=,", 1000), ("decimal_separator=.", 1)]:
        assert f"--csv {options} for" in str(refusal.value)
        loads = read(content, *options.split())["load"]
        np.testing.assert_array_equal(loads, [987, np.nan, 1.25 * scale, -12 * scale, 0])


def test_an_unclear_point_in_a_column_that_is_not_used_does_no_harm(read):
    assert read(with_loads([1.5, 2.5], weight=["0", "2.079"]))["load"] == [1.5, 2.5]


@pytest.mark.parametrize("other", ["0.987", "1.25", "1234.567", "1234"])
def test_one_cell_shows_that_points_mark_decimals(read, capsys, other):
    assert read(with_loads(["987", "1.234", other]))["load"] == [987, 1.234, float(other)]
    assert not capsys.readouterr().err


def test_three_decimals_throughout_are_read_with_a_warning_unless_another_column_settles_it(read, capsys):
    assert read(with_loads(["987.000", "1.234"], share=["0.500", "0.125"]))["load"] == [987, 1.234]
    assert not capsys.readouterr().err
    assert read(with_loads(["987.000", "1.234"]))["load"] == [987, 1.234]
    assert "'987.000' in data row 1, whose point may mark thousands" in capsys.readouterr().err


def test_times_keep_their_order_through_a_change_of_the_clocks(read):
    hours = pd.date_range("2021-10-30 20:00", periods=20, freq="h", tz="Europe/Paris")
    assert read(saved(TABLE.assign(day=hours)))["day"] == list(hours)


def test_an_error_cell_at_the_start_of_a_row_is_no_comment(read):
    content = saved(TABLE[["load", "day"]]).replace("1507.25", "#VALUE!", 1)
    with pytest.raises(ValueError, match="'load' has '#VALUE!' in data row 2"):
        read(content)
    np.testing.assert_array_equal(read(content, "nullstr=#VALUE!")["load"], TABLE.load.mask(TABLE.index == 1))


def test_the_bad_cell_is_named_among_decimal_commas(read):
    with pytest.raises(ValueError, match="'#VALUE!' in data row 2"):
        read(saved(sep=";", decimal=",").replace("1507,25", "#VALUE!", 1), "decimal_separator=,")


@pytest.fixture
def run(monkeypatch):
    def run(script, table, options):
        table.to_csv("in.csv", index=False)
        monkeypatch.setattr("sys.argv", [script, "in.csv", "--output", "out.csv", *options.split()])
        runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")
        return pd.read_csv("out.csv", dtype=str, keep_default_na=False)

    return run


FIGURES = pd.DataFrame(np.random.default_rng(0).normal(100, size=(60, 3)), columns=list("yab")).round(2)
COMBINE, BLINKS = ("combine_forecasts", "--target y"), ("clean_blinks", "--rate 25 --eye y")
WAGES = "wage_regression", "--wage y --linear a --smooth b"
PRICES = "price_policies", "--exposure y --claims n --amount b --terms a"


@pytest.mark.parametrize(
    ("command", "table", "message"),
    [
        (COMBINE, FIGURES.assign(a=["#VALUE!", *FIGURES.a[1:]]), "'a' has '#VALUE!' in data row 1"),
        (COMBINE, FIGURES.assign(**{"": FIGURES.a}), "'column3' looks like an index"),
        (COMBINE, FIGURES.assign(week=np.arange(60) // 7), "'week' looks like an index"),
        (COMBINE, FIGURES.assign(t=pd.date_range("2020", periods=60)[::-1]), "not in the order of 't'"),
        (COMBINE, pd.concat([FIGURES, FIGURES.sum().to_frame().T]), "last row holds the totals"),
        (BLINKS, FIGURES.assign(time=np.arange(60) / 25), "'time' looks like a time"),
        (WAGES, FIGURES.assign(a=None), "{'a': 60}"),
        (WAGES, FIGURES.assign(a=[*FIGURES.a[1:], "#VALUE!"]), "'a' has '#VALUE!' in data row 60"),
        (WAGES, FIGURES.assign(a=["1,5", "2,5"] * 30), "'a' has '1,5' in data row 1"),
        (PRICES, FIGURES.assign(n=1, a=[*FIGURES.a[1:], "#VALUE!"]), "'a' has '#VALUE!' in data row 60"),
        (("rolling_betas", "--target y --factors a --date b"), FIGURES, "recognised as dates"),
        (("price_policies", "--exposure y --claims a --amount c --terms b"), FIGURES, "no column ['c']"),
    ],
)
def test_a_script_names_what_it_would_misread(run, capsys, command, table, message):
    with pytest.raises(SystemExit, match="2"):
        run(command[0], table, command[1])
    assert message in capsys.readouterr().err


def test_a_bad_cell_marked_as_missing_leaves_one_slope(run):
    table = FIGURES.assign(y=np.exp(0.1 * FIGURES.a + FIGURES.y / 1000), a=["#VALUE!", *FIGURES.a[1:]])
    estimates = run(WAGES[0], table, f"{WAGES[1]} --csv nullstr=#VALUE!").set_index("term").estimate
    assert float(estimates["a"]) == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize(
    ("levels", "option"), [(["1", "2", "3+"], "--factors a"), (["<25", "25-64", "65+"], "")]
)
def test_labels_with_digits_can_be_levels(run, levels, option):
    table = FIGURES.assign(y=np.exp([0, 0.5, 0.2] * 20 + FIGURES.y / 1000), a=levels * 20)
    estimates = run(WAGES[0], table, f"{WAGES[1]} {option}").set_index("term").estimate.astype(float)
    effects = [estimates.get(f"a[{level}]", 0) for level in levels]
    assert np.diff(effects) == pytest.approx([0.5, -0.3], abs=2e-3)


@pytest.mark.parametrize(
    ("terms", "tolerance"),
    [("factor(a)", 1e-4), ("i(a,ref='2')", 1e-4), ("1|a", 1e-4), ("s(a,bs='re')", 0.03)],
)
def test_a_rating_factor_of_numbers_can_be_declared(run, rng, terms, tolerance):
    claims = rng.poisson([1, 1, 3] * 200)
    table = pd.DataFrame(
        {"e": 1, "n": claims, "cost": rng.gamma(5 * claims, 20), "a": ["1", "2", "3+"] * 200}
    )
    prices = run("price_policies", table, f"--exposure e --claims n --amount cost --terms {terms}")
    np.testing.assert_allclose(
        prices.Tweedie.astype(float), table.groupby("a").cost.transform("mean"), tolerance
    )


@pytest.mark.filterwarnings("ignore:Glyph 27")
def test_ignored_columns_and_odd_names_stay_text(run, rng, capsys):
    eye = "=$x_$\x1b"
    notes = ["007", "NA", "-1.50", "1e3", "true", "=1+1"] * 100
    eeg = pd.DataFrame({eye: rng.laplace(size=600), "b": rng.laplace(size=600), "note": notes, "n": "1.50"})
    cleaned = run("clean_blinks", eeg, f"--rate 25 --eye {eye} --ignore note n --plot out.svg")
    assert list(cleaned) == [f"'{eye}", "b", "note", "n"]
    assert cleaned.note.tolist() == [note.replace("=", "'=") for note in notes]
    assert set(cleaned.n) == {"1.50"}
    assert "channel =$x_$\\x1b" in capsys.readouterr().out


def test_a_level_of_one_row_is_pointed_out(files, capsys):
    files.warn_of_lone_levels(TABLE)
    assert not capsys.readouterr().err
    files.warn_of_lone_levels(TABLE.assign(région=[*TABLE.région[:-1], "no."]))
    assert "'région' has 'no.' in data row 20" in capsys.readouterr().err
