"""Figure 4.8: FTL, FTRL, FTSL and (A,B)-prod on the unit ball, with stochastic losses."""

from collections.abc import Sequence

from instfast.datasets import make_clipped_normal_losses

from ._command import parse, save
from ._regret import BALL, REPETITIONS, Paths, random_experiment


def main(argv: Sequence[str] | None = None) -> dict[float, Paths]:
    options = parse(__doc__, argv, repetitions=REPETITIONS)
    title = "Unit ball, stochastic losses"
    figure, results = random_experiment(title, BALL, make_clipped_normal_losses, 20_000, options)
    gap = (results[0.1]["FTRL"] - results[0.1]["FTL"]).mean(axis=0)
    print("L = 0.1, FTRL above FTL:", ", ".join(f"{gap[t - 1]:.2f} at {t}" for t in (20, 200, 2000, 20_000)))
    save(figure, "figure_4_8", options)
    return results


if __name__ == "__main__":
    main()
