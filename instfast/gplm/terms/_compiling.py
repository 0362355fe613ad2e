"""Margins in the form that the native passes take."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core import FloatArray, isa_code
from ..._native import design as native
from ._knots import bernstein_table, knot_grid
from ._layout import Layout
from ._margins import BSplines, Indicators, KernelFeatures, Margin, Number, Product

_Input = tuple[int, float, float]  # (X[:, column] − shift) × scale


def _input(margin: BSplines | Indicators | Number, layout: Layout) -> tuple[str, _Input]:
    """With the kind of margin."""
    if isinstance(margin, Indicators):
        return "indicators", (margin.column, 0.0, 1.0)
    if isinstance(margin, Number):
        return "number", (margin.column, layout.origins[margin.column] if margin.centred else 0.0, 1.0)
    if not isinstance(margin.knots, str):
        return "uneven", (margin.column, 0.0, 1.0)
    start, step = knot_grid(margin)
    return "even", (margin.column, start, 1 / step)


def compiled(
    layout: Layout,
    linear: Sequence[int],
    shift: FloatArray,
    offset: int | None,
    bins: Mapping[int, FloatArray],
) -> native.Design:
    inputs: list[_Input] = [(column, origin, 1.0) for column, origin in zip(linear, shift, strict=True)]
    kernels, scaled, tables, products = [], [np.empty(0)], [np.empty(0)], []
    for product in layout.products:
        margins = []
        for margin, size in zip(product, layout.shape(product), strict=True):
            if isinstance(margin, KernelFeatures):
                assert margin.length_scale is not None
                centres, scale = np.asarray(margin.centres), 1 / margin.length_scale
                inputs += zip(margin.columns, centres[0], scale, strict=True)
                kernels.append((margin.kind, len(margin.columns), size))
                scaled.append(((centres - centres[0]) * scale).ravel())
                continue
            kind, own = _input(margin, layout)
            inputs.append(own)
            margins.append((native.MARGINS[kind], size, getattr(margin, "cyclic", False)))
            if kind == "uneven":
                tables.append(bernstein_table(margin))
        products += [margins] * bool(margins)
    inputs += [(column, 0.0, 1.0) for column in (*bins, *([] if offset is None else [offset]))]
    columns, shifts, scales = zip(*inputs, strict=True) if inputs else ((), (), ())
    return native.Design(
        columns,
        shifts,
        scales,
        len(linear),
        kernels,
        np.concatenate(scaled),
        products,
        np.concatenate(tables),
        list(bins.values()),
        offset is not None,
    )


def product_rows(product: Product, points: FloatArray) -> FloatArray:
    """The raw columns of kernel features or of splines, at points that hold only their own columns."""
    alone: list[Margin] = [
        replace(margin, columns=tuple(range(points.shape[1])))
        if isinstance(margin, KernelFeatures)
        else replace(margin, column=place)
        for place, margin in enumerate(product)
    ]
    design = compiled(Layout(0, [tuple(alone)], {}, {}), [], np.empty(0), None, {})
    return design.rows(points, isa_code(), 1)[:, 1:]


def margin_rows(margin: BSplines | Number, layout: Layout, values: FloatArray) -> tuple[Any, FloatArray]:
    """At each value, the first column that is not zero and the four entries from there."""
    origins = {0: layout.origins[margin.column]} if isinstance(margin, Number) and margin.centred else {}
    alone = Layout(0, [(replace(margin, column=0),)], {}, origins)
    return compiled(alone, [], np.empty(0), None, {}).margin(values[:, None], isa_code())


def kernel_matrix(features: KernelFeatures) -> FloatArray:
    return product_rows((features,), np.asarray(features.centres))
