"""Formulas in the notation of mgcv and fixest, as term objects and derived columns."""

from ._parsing import ParsedFormula, needs_names, parse_formula

__all__ = ["ParsedFormula", "needs_names", "parse_formula"]
