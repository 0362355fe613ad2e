"""Figure 4.6: FTL, FTRL and their (A,B)-prod on an ellipsoid, with half-adversarial losses."""

from collections.abc import Sequence

from instfast.datasets import make_half_adversarial_losses

from ._command import parse, save
from ._regret import ELLIPSOID, HORIZON, REPETITIONS, Paths, random_experiment, report_long_runs


def main(argv: Sequence[str] | None = None) -> dict[float, Paths]:
    options = parse(__doc__, argv, repetitions=REPETITIONS)
    title = "Ellipsoid, half-adversarial losses"
    figure, results = random_experiment(title, ELLIPSOID, make_half_adversarial_losses, HORIZON, options)
    report_long_runs(make_half_adversarial_losses, options)
    save(figure, "figure_4_6", options)
    return results


if __name__ == "__main__":
    main()
