"""A structure as built-in values and arrays."""

from typing import Any

from ..._data import Columns
from ._absorbed import Absorbed
from ._finder import column_name
from ._margins import BSplines, Indicators, KernelFeatures, Number
from ._parametric import Parametric
from ._structure import KINDS, Structure

_CLASSES: dict[str, type] = {
    **KINDS,
    "indicators": Indicators,
    "number": Number,
    "b-splines": BSplines,
    "kernel features": KernelFeatures,
}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def _saved(value: Any) -> Any:
    if type(value) in _NAMES:
        return {"class": _NAMES[type(value)], **{name: _saved(field) for name, field in vars(value).items()}}
    return tuple(map(_saved, value)) if isinstance(value, tuple) else value


def _loaded(value: Any) -> Any:
    if isinstance(value, dict):
        return _CLASSES[value["class"]](**{name: _loaded(v) for name, v in value.items() if name != "class"})
    return tuple(map(_loaded, value)) if isinstance(value, tuple) else value


def save_structure(structure: Structure) -> dict[str, Any]:
    return {
        "columns": tuple(structure.columns),
        "parametric": [tuple(term) for term in structure.parametric],
        "smooths": _saved(structure.smooths),
        "baselines": structure.baselines,
        "offset": structure.offset,
        "formula": structure.formula,
        "absorbed": [tuple(term) for term in structure.absorbed],
    }


def load_structure(saved: dict[str, Any]) -> Structure:
    parametric = tuple(Parametric(*term) for term in saved["parametric"])
    return Structure(
        Columns(*saved["columns"]),
        parametric,
        _loaded(saved["smooths"]),
        saved["baselines"],
        saved["offset"],
        saved["formula"],
        tuple(Absorbed(*term) for term in saved["absorbed"]),
    )


def from_format_3(saved: dict[str, Any]) -> dict[str, Any]:
    """It had only kernels, plain splines, columns and factors. Format 1 had only even knots."""

    def smooth(kind: str, term: dict[str, Any], margin: dict[str, Any], **more: Any) -> dict[str, Any]:
        label = {"label": term["label"]}
        return {"class": kind, **label, "margins": (margin | label,), "penalties": (term["penalty"],), **more}

    smooths = []
    for term in saved["kernels"]:
        margin = {name: term[name] for name in ("columns", "kind", "length_scale", "centres")}
        smooths.append(smooth("kernel", term, {"class": "kernel features", **margin}, radius=term["radius"]))
    for term in saved["splines"]:
        knots = term.get("knots", "even")
        margin = {"column": term["columns"][0], "n_basis": term["n_basis"], "bounds": term["bounds"]}
        margin["knots"] = knots if isinstance(knots, str) else tuple(knots.tolist())
        smooths.append(smooth("spline", term, {"class": "b-splines", **margin}))
    columns, baselines = Columns(*saved["columns"]), saved["baselines"]
    parametric = [(column_name(columns, c), (c,), (c,) * (c in baselines)) for c in saved["parametric"]]
    return {**saved, "parametric": parametric, "smooths": tuple(smooths), "formula": None, "absorbed": []}
