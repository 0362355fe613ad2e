"""The state of a fit, from each released format to the next."""

from typing import Any

import numpy as np

from .._data import Levels
from .terms._coefficients import INTERCEPT
from .terms._saving import from_format_3, load_structure


def _from_1(state: dict[str, Any]) -> dict[str, Any]:
    """It kept no bins and no warnings."""
    solution = state["solution"] and {**state["solution"], "doubts": {}, "notes": {}}
    return {**state, "moments": {**state["moments"], "bins": None}, "solution": solution, "standing": []}


def _from_3(state: dict[str, Any]) -> dict[str, Any]:
    """The raw columns keep their order. The logarithms of the weights, and the posterior, were not kept."""
    saved, moments, old = from_format_3(state["formula"]), state["moments"], state["solution"]
    structure = load_structure(saved)
    layout, bins = (
        structure.layout(dict(zip(structure.baselines, moments["n_levels"], strict=True)), {}),
        None,
    )
    if moments["bins"] is not None:
        own = layout.with_levels(dict(zip(structure.baselines, moments["bins"]["n_levels"], strict=True)))
        bins = moments["bins"]["sums"] @ own.carrier(layout)
    moments = {**moments, "n_levels": layout.n_levels, "origins": {}, "by_level": None}
    moments["tallies"] = moments["counts"], bins, np.nan
    new = None
    if old is not None:
        new = {name: old[name] for name in old.keys() - {"n_levels", "bands", "term_edf", "penalties"}}
        labels = [INTERCEPT, *sorted((term.label for term in structure.parametric), key=len, reverse=True)]
        names = [INTERCEPT, *old["names"]]
        new["terms"] = [next(t for t in labels if name == t or name.startswith(f"{t}[")) for name in names]
        new["curves"] = {
            term.label: {
                "term": place,
                "span": layout.spans[term.margins],
                "coordinates": np.empty(0, np.intp),
                "edf": old["term_edf"][term.label],
                "penalties": (old["penalties"][term.label],),
                "band": old["bands"].get(term.label),
            }
            for place, term in enumerate(structure.smooths)
        }
        new["levels"] = {
            column: {level: codes[level] for level in Levels(**state["levels"][column]).ordered(list(codes))}
            for column, codes in old["levels"].items()
        }
        family = {} if state["classes"] is None else {"codes": (0, 1)}
        new |= {
            "names": names,
            "empty_cells": {},
            "owners": [],
            "posterior": None,
            "absorbed": None,
            "family": family,
        }
    return {
        **state,
        "structure": saved,
        "given": from_format_3(state["given"]),
        "moments": moments,
        "solution": new,
    }


def migrated(version: int, state: dict[str, Any]) -> dict[str, Any]:
    """What format 3 added has defaults."""
    return {1: _from_1, 2: dict, 3: _from_3}[version](state)  # type: ignore[no-any-return, operator]
