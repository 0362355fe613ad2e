"""Figure 2.4 of the thesis: the error of ICA methods against noise and the coherence of the mixing."""

from collections.abc import Sequence

from ._command import parse, save
from ._ica_report import Curve, draw_study, print_table, spectral_curves
from ._ica_study import REPETITIONS, Study, run_study

_FASTICA = Curve("FastICA", "FastICA", "black", "^-")
_ROWS = {
    "The thesis's nine": [
        *spectral_curves(" unwhitened"),
        _FASTICA,
        Curve("Fourier PCA", "Fourier PCA", "#cc79a7", "v-"),
        Curve("random", "random guess", "0.55", ":"),
    ],
    "Ours, one run each": [
        Curve("likelihood", '"likelihood"', "#e69f00", "o-"),
        Curve("jade", '"jade"', "#56b4e9", "s-"),
        Curve("noisy", '"noisy"', "#b2182b", "D-"),
        _FASTICA._replace(label="FastICA, best of 3"),
        Curve("random rotation", "whitening and a\nrandom rotation,\nbest of 3", "0.55", "--"),
    ],
}


def main(argv: Sequence[str] | None = None) -> Study:
    options = parse(__doc__, argv, repetitions=REPETITIONS)
    methods = list(dict.fromkeys(curve.method for curves in _ROWS.values() for curve in curves))
    study = run_study(methods, options)
    print_table(study, "Error", study.errors)
    guesses = study.at("random", "A1", 0)
    print(f"\nRandom guessing on A1: mean {guesses.mean():.3f}, standard deviation {guesses.std():.3f}")
    save(draw_study(study, _ROWS), "figure_2_4", options)
    return study


if __name__ == "__main__":
    main()
