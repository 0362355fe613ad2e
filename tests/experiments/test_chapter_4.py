"""The quick runs of figures 4.5 to 4.9 show what the docs say."""

import numpy as np
import pytest

from experiments import figure_4_5, figure_4_6, figure_4_7, figure_4_8, figure_4_9
from experiments._command import ROOT, parse
from experiments._regret import growth


@pytest.fixture
def quick(tmp_path):
    def run(module):
        results = module.main(["--quick", "--out", str(tmp_path)])
        assert [path.name for path in tmp_path.iterdir()] == [f"{module.__name__.split('.')[1]}_quick.png"]
        return results

    return run


def final(paths):
    return {name: path[:, -1].mean() for name, path in paths.items()}


def test_a_quick_run_keeps_away_from_the_manuals_figures():
    assert parse("", [], repetitions=(9, 2)) == (False, 9, ROOT / "docs" / "figures")
    assert parse("", ["--quick"], repetitions=(9, 2)) == (True, 2, ROOT / "build" / "figures")
    assert parse("", ["--quick", "--repetitions", "5"], repetitions=(9, 2)).repetitions == 5
    with pytest.raises(SystemExit):
        parse("", ["--repetitions", "0"], repetitions=(9, 2))


def test_growth_tells_the_three_rates_apart():
    t = np.arange(1.0, 2501)[None]
    assert [growth(5 + 3 * path) for path in (np.log(t), np.sqrt(t), t)] == pytest.approx([1, 2, 4], rel=0.01)


@pytest.mark.parametrize("figure", [figure_4_5, figure_4_6], ids=["4.5", "4.6"])
def test_on_the_ellipsoid_a_drift_favours_the_leader(quick, figure):
    results = quick(figure)
    easy, hard = final(results[0.1]), final(results[0])
    assert growth(results[0.1]["FTL"]) < 1.5
    assert easy["FTL"] < easy["AB"] < easy["FTL"] + 1 < 0.75 * easy["FTRL"]
    assert hard["FTL"] > 1.5 * easy["FTL"]
    assert hard["FTRL"] == pytest.approx(hard["FTL"], rel=0.3)
    assert hard["AB"] == pytest.approx(hard["FTL"], abs=1)


def test_on_the_ball_regularising_costs_only_at_first(quick):
    paths = quick(figure_4_8)[0.1]
    gap = paths["FTRL"] - paths["FTL"]
    assert gap[:, -1].mean() > 0.5
    np.testing.assert_allclose(gap[:, 2000], gap[:, -1], atol=1e-6)
    assert all(growth(path) < 1.2 for path in paths.values())
    assert final(paths)["FTSL"] > 3 * final(paths)["FTL"]


@pytest.mark.parametrize("figure", [figure_4_7, figure_4_9], ids=["4.7", "4.9"])
def test_in_the_worst_case_only_the_leader_is_linear(quick, figure):
    paths = quick(figure)
    regret = final(paths)
    assert growth(paths["FTL"]) == pytest.approx(4, rel=0.01)
    assert 5 * regret["FTRL"] < regret["AB"] < regret["FTL"] / 5
    for name in paths.keys() - {"FTL", "AB"}:
        assert growth(paths[name]) == pytest.approx(2, rel=0.01)
        assert regret[name] == pytest.approx(regret["FTRL"], rel=0.1)
