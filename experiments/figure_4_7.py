"""Figure 4.7: FTL, FTRL and their (A,B)-prod on an ellipsoid, with the worst losses for FTL."""

from collections.abc import Sequence

from ._command import parse, save
from ._regret import ELLIPSOID, HORIZON, Paths, worst_case_experiment


def main(argv: Sequence[str] | None = None) -> Paths:
    options = parse(__doc__, argv)
    figure, results = worst_case_experiment("Ellipsoid, worst case", ELLIPSOID, HORIZON, options)
    save(figure, "figure_4_7", options)
    return results


if __name__ == "__main__":
    main()
