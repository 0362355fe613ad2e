"""Figure 4.5: FTL, FTRL and their (A,B)-prod on an ellipsoid, with stochastic losses."""

from collections.abc import Sequence

import numpy as np

from instfast.datasets import make_stochastic_losses

from ._command import parse, save
from ._regret import ELLIPSOID, HORIZON, REPETITIONS, Paths, random_experiment, report_long_runs


def main(argv: Sequence[str] | None = None) -> dict[float, Paths]:
    options = parse(__doc__, argv, repetitions=REPETITIONS)
    semi_axes = np.linalg.eigvalsh(ELLIPSOID.Q) ** -0.5
    print(f"semi-axes {semi_axes.round(2)}, volume {semi_axes.prod():.3f} unit balls")
    title = "Ellipsoid, stochastic losses"
    figure, results = random_experiment(title, ELLIPSOID, make_stochastic_losses, HORIZON, options)
    report_long_runs(make_stochastic_losses, options)
    save(figure, "figure_4_5", options)
    return results


if __name__ == "__main__":
    main()
