"""How figures 2.4 and 2.5 draw and print a study."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from instfast._core import FloatArray

from ._ica_study import Study

_TITLES = {"A1": "A₁ = P", "A2": "A₂ = v1ᵀ + 0.3 P", "A3": "A₃ = v1ᵀ + 0.05 P", "A4": "A₄ = v1ᵀ + 0.005 P"}


class Curve(NamedTuple):
    method: str
    label: str
    colour: str
    style: str


def spectral_curves(suffix: str = "") -> list[Curve]:
    """The six algorithms. A recursive version has the colour of its parent."""
    return [
        Curve(f"{name}{ending}{suffix}", name.upper() + label, colour, style)
        for name, colour in (("hkica", "#0072b2"), ("dica", "#d55e00"), ("mdica", "#009e73"))
        for ending, label, style in (("", "", "o-"), ("-r", ".R", "s--"))
    ]


def standard_error(samples: FloatArray) -> FloatArray:
    """Of the mean over the first axis. One repetition has none."""
    if len(samples) == 1:
        return np.full(samples.shape[1:], np.nan)
    return np.asarray(samples.std(axis=0, ddof=1) / np.sqrt(len(samples)))


def draw_study(study: Study, rows: Mapping[str, Sequence[Curve]]) -> Figure:
    """Error against noise, with a column of panels for each coherence and a row for each group of curves."""
    figure = Figure(figsize=(11, 3.3 * len(rows) + 0.4), layout="constrained")
    panels = figure.subplots(len(rows), len(study.kinds), sharex=True, sharey="row", squeeze=False)
    places = np.arange(len(study.noises))
    for row, (title, curves) in zip(panels, rows.items(), strict=True):
        for column, axes in enumerate(row):
            for shift, curve in zip(np.linspace(-0.1, 0.1, len(curves)), curves, strict=True):
                errors = study.errors[curve.method][:, column]
                axes.errorbar(
                    places + shift,
                    errors.mean(axis=0),
                    standard_error(errors),
                    fmt=curve.style,
                    color=curve.colour,
                    label=curve.label,
                    markersize=3,
                    linewidth=1.1,
                )
            axes.set_yscale("symlog", linthresh=1e-3, linscale=0.4, subs=range(2, 10))
            axes.set_ylim(-1e-4, 1.2)
            axes.set_xticks(places, [f"{noise:g}" for noise in study.noises])
            axes.grid(axis="y", color="0.9")
        row[0].set_ylabel("error (linear below 10⁻³)")
        row[-1].legend(title=title, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    for top, bottom, kind in zip(panels[0], panels[-1], study.kinds, strict=True):
        top.set_title(_TITLES[kind], fontsize=11)
        bottom.set_xlabel("noise ratio c")
    repetitions = len(next(iter(study.errors.values())))
    figure.suptitle(f"Mean ± one standard error over {repetitions} repetitions", fontsize=11)
    return figure


def print_table(study: Study, title: str, samples: Mapping[str, FloatArray]) -> None:
    """Mean ± standard error of arrays that are shaped like the study's errors."""
    for index, kind in enumerate(study.kinds):
        print(f"\n{title}, {kind}\n{'c':26}" + "".join(f"{noise:>21g}" for noise in study.noises))
        for name, values in samples.items():
            cells = zip(values[:, index].mean(axis=0), standard_error(values[:, index]), strict=True)
            print(f"{name:26}" + "".join(f"{mean:.3g} ± {error:.2g}".rjust(21) for mean, error in cells))
