"""What an estimator's parameters say of its terms, as objects or as a formula."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._data import Columns
from .formula import needs_names, parse_formula
from .terms._public import as_list
from .terms._structure import Structure, Terms


def derived_columns(formula: str | None) -> Any:
    return None if formula is None else parse_formula(formula, ()).derived


class Specification(NamedTuple):
    terms: Terms
    formula: str | None = None
    has_intercept: bool = True

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Specification":
        terms = Terms(parameters["smooth"], parameters["linear"], parameters["offset"], parameters["absorb"])
        if not isinstance(terms.offset, Hashable):
            raise TypeError(
                f"offset must be the name or position of a column of X, got a {type(terms.offset).__name__}. "
                "Add the values to X as a column, so that predictions can read them too."
            )
        if (formula := parameters["formula"]) is None:
            return cls(terms)
        if not isinstance(formula, str):
            raise TypeError(f'formula must be text such as "y ~ a + s(x)", got a {type(formula).__name__}')
        for name, value in terms._asdict().items():
            if value is not None and (name == "linear" or as_list(value)):
                raise ValueError(f"a formula gives all the terms, so leave {name} out")
        parsed = parse_formula(formula, ())
        return cls(
            Terms(parsed.smooth, parsed.linear, parsed.offset, parsed.absorb), formula, parsed.fit_intercept
        )

    def resolve(
        self, columns: Columns, holds_levels: Callable[[int], bool], describe: Callable[[int], str]
    ) -> Structure:
        if self.formula is None:
            return self.terms.resolve(columns, holds_levels, describe)
        terms = self.terms
        if needs_names(self.formula):
            terms = terms._replace(linear=parse_formula(self.formula, columns.keys[: columns.n_real]).linear)
        return replace(terms.resolve(columns, holds_levels, describe), formula=self.formula)


def response_and_weights(formula: str | None, loss: str, y: Any, sample_weight: Any) -> tuple[Any, Any]:
    """A y in the call stands for a response that is one column, as scikit-learn's searches need."""
    if formula is None or (parsed := parse_formula(formula, ())).response is None:
        return y, sample_weight
    is_named = isinstance(y, str) and y != parsed.response
    is_computed = not isinstance(y, str) and any(column.name == parsed.response for column in parsed.derived)
    if y is not None and (is_named or is_computed):
        raise ValueError(
            f"the formula's response is {parsed.response}, so leave y out, or start the formula with ~"
        )
    if parsed.trials is not None and loss != "binomial":
        raise ValueError('cbind(successes, failures) needs GPLMRegressor(loss="binomial")')
    if parsed.trials is not None and sample_weight is not None:
        raise ValueError(
            "the trials of cbind(successes, failures) are the weights, so leave sample_weight out"
        )
    return parsed.response if y is None else y, parsed.trials or sample_weight
