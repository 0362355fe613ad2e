"""Figure 4.9: FTL, FTRL, FTSL and (A,B)-prod on the unit ball, with the worst losses for FTL."""

from collections.abc import Sequence

from ._command import parse, save
from ._regret import BALL, HORIZON, Paths, worst_case_experiment


def main(argv: Sequence[str] | None = None) -> Paths:
    options = parse(__doc__, argv)
    figure, results = worst_case_experiment("Unit ball, worst case", BALL, HORIZON, options)
    save(figure, "figure_4_9", options)
    return results


if __name__ == "__main__":
    main()
