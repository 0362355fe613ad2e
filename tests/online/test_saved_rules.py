"""Half-played pickles of every expert rule, in every format. Run this module to save the present format."""

import pickle

import numpy as np
import pytest

from instfast.online import AdaHedge, FlipFlop, ForecastCombiner, Hedge
from tests.stateful.suite import SAVED
from tests.support import assert_close

VERSIONS = range(1, ForecastCombiner._format_version + 1)
ROUNDS = np.arange(1200.0)
LOSSES = np.sin(np.outer(ROUNDS**2, np.arange(1, 6))) + 0.3 * np.sin(ROUNDS[:, None] / 90 + np.arange(5))
FORECASTS = np.where(LOSSES > 1.1, np.nan, LOSSES)
HALF = 700  # Hedge then holds a finished block and an open one
RULES = ["mlpoly", "boa", "adahedge", "flipflop", "ftl"]
PLAYERS = {
    "Hedge": lambda: Hedge(5, 0.1),
    "AdaHedge": lambda: AdaHedge(5),
    "FlipFlop": lambda: FlipFlop(5),
    **{
        f"{rule}{timing}": lambda rule=rule: ForecastCombiner(rule, linearize=False, prior=[1, 2, 3, 2, 1])
        for rule in RULES
        for timing in ("", " late")
    },
}


def play(name, player, rows):
    if not isinstance(player, ForecastCombiner):
        weights = player.run(LOSSES[rows], record="weights").weights
        return weights, player.regret, player.certificate.bounds["mixability"]
    weights = player.run(FORECASTS[rows], np.cos(ROUNDS[rows]), delay=3 * name.endswith("late")).weights
    return weights, player.mean_loss, player.weights


def half_played(name):
    play(name, player := PLAYERS[name](), slice(HALF))
    return player


def path(version):
    return SAVED / "experts" / f"format-{version}.pickle"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", PLAYERS)
def test_a_half_played_rule_resumes(name, version):
    saved, rest = pickle.loads(path(version).read_bytes())[name], slice(HALF, None)
    for found, expected in zip(play(name, saved, rest), play(name, half_played(name), rest), strict=True):
        assert_close(found, expected, 1e-9)


if __name__ == "__main__" and not path(VERSIONS[-1]).exists():
    path(VERSIONS[-1]).parent.mkdir(exist_ok=True)
    path(VERSIONS[-1]).write_bytes(pickle.dumps({name: half_played(name) for name in PLAYERS}, protocol=4))
