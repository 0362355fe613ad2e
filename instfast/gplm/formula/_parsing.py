"""From a formula's parts to the arguments of a model."""

import copy
from collections.abc import Hashable, Iterable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from ..._data import Derived
from ..terms._public import Interaction
from ._algebra import Term
from ._expressions import COMBINATION, SHARE
from ._parts import Parts, split
from ._smooths import SMOOTHS, Smooth
from ._syntax import Node, branch, spelt
from ._tokens import Misplaced, tokenize
from ._variables import Use, Variables, use_of


class ParsedFormula(NamedTuple):
    """Every name is that of a real column, or of one in `derived`."""

    response: str | None
    trials: str | None  # for cbind(successes, failures), whose response is their share
    linear: list[Any]  # names, Factor and Interaction, by degree
    smooth: list[Any]
    offset: str | None
    fit_intercept: bool
    absorb: list[str]
    derived: tuple[Derived, ...]


class _Offset(NamedTuple):
    use: Use


_Variable = Use | Smooth | _Offset


def _variable(node: Node) -> _Variable:
    if node.is_call("offset"):
        return _Offset(use_of(node.bind("x")["x"]))
    return Smooth(node) if node.is_call(*SMOOTHS) else use_of(node)


def _uses(variable: _Variable) -> list[Use]:
    if isinstance(variable, Smooth):
        return variable.uses
    return [variable.use if isinstance(variable, _Offset) else variable]


def _sum(nodes: Iterable[Node]) -> Node:
    return reduce(lambda a, b: branch("operator", "+", [a, b], a.position), nodes)


def _response(node: Node | None, variables: Variables) -> tuple[str | None, str | None]:
    if node is None:
        return None, None
    if not node.is_call("cbind"):
        return variables.name(use_of(node)._replace(is_factor=False)), None
    args = node.bind("successes", "failures", required=2)
    counts = [args["successes"], args["failures"]]
    total = _sum(counts)
    trials = variables.derive(spelt(total), total)
    return variables.derive(spelt(node), branch(SHARE, "", counts, node.position)), trials


def _crossed(node: Node) -> list[Node]:
    """The factors of fixest's a^b."""
    if node.is_operator("^", ":"):
        return [part for arg in node.args for part in _crossed(arg)]
    if node.kind == "operator":
        raise node.refuse(
            f"absorbed factors are joined by + and combined as a^b; for an expression, write I({spelt(node)})"
        )
    if node.kind in ("number", "text"):
        raise node.refuse(f"{spelt(node)} cannot be absorbed; a column's name goes in back quotes")
    return [use_of(node).node]


def _absorb(nodes: list[Node], variables: Variables) -> list[str]:
    names: dict[frozenset[str], str] = {}
    for parts in map(_crossed, nodes):
        if (key := frozenset(map(spelt, parts))) in names:
            continue
        if len(key) == 1:
            names[key] = variables.name(Use(parts[0], is_factor=True))
        else:
            combination = branch(COMBINATION, "", parts, parts[0].position)
            names[key] = variables.derive("^".join(map(spelt, parts)), combination)
    return list(names.values())


class _Model:
    """The terms of a formula. Its variables are numbered as they first appear."""

    def __init__(self, parts: Parts, names: tuple[str, ...]) -> None:
        self._parts, self._variables = parts, Variables(parts.mentioned())
        self._known: list[_Variable] = []
        self._nodes: list[Node] = []
        self._numbers: dict[Hashable, int] = {}
        written = [(node, _variable(node)) for node in parts.terms.variables]
        sure = [use for _, v in written if not getattr(v, "slope", None) for use in _uses(v) if use.is_factor]
        for smooth in (variable for _, variable in written if isinstance(variable, Smooth)):
            smooth.orient({use.key for use in (*sure, *map(use_of, parts.absorbed))})
        self._every_use = [use for _, variable in written for use in _uses(variable)]
        spoken_for = self._spoken_for([variable for _, variable in written])
        free = [Node("column", name) for name in names if name not in spoken_for]
        before = sum(node.position < parts.terms.dot_position for node, _ in written)
        numbers = [self._number(*pair) for pair in written[:before]]
        dot = [self._number(node, Use(node)) for node in free]
        numbers += [self._number(*pair) for pair in written[before:]]
        # `.` always has one more column, so that which columns are derived does not depend on `names`.
        self._phantom = len(self._known)
        self._terms = parts.terms.expand(numbers, [*dot, self._phantom])
        self._written = list(dict.fromkeys(numbers))

    def _number(self, node: Node, variable: _Variable) -> int:
        key = (variable.key, variable.is_factor) if isinstance(variable, Use) else spelt(node)
        if key not in self._numbers:
            self._numbers[key] = len(self._known)
            self._known.append(variable)
            self._nodes.append(node)
        return self._numbers[key]

    def _spoken_for(self, variables: list[_Variable]) -> set[str]:
        """The columns that `.` leaves out."""
        parts = self._parts
        nodes = [use.node for use in self._every_use if use.is_factor and use.node.kind == "column"]
        nodes += [use.node for v in variables if isinstance(v, Smooth) for use in v.columns]
        nodes += [v.use.node for v in variables if isinstance(v, _Offset)]
        nodes += [use_of(node).node for node in (*parts.absorbed, parts.response) if node is not None]
        return {name for node in nodes for name in node.inputs()}

    def _check(self, term: Term) -> None:
        for number in term:
            if number == self._phantom:
                continue
            variable, node = self._known[number], self._nodes[number]
            if len(term) > 1 and isinstance(variable, Smooth):
                raise node.refuse(
                    "a smooth cannot be part of an interaction. For a curve in each group or a varying "
                    "coefficient write s(x, by=g), and for a surface te(x, z)."
                )
            if len(term) > 1 and isinstance(variable, _Offset):
                raise node.refuse("an offset cannot be part of an interaction; add it as a term of its own")
            left = self._parts.response
            if left is not None and use_of(left).key in (use.key for use in _uses(variable)):
                raise node.refuse(f"{spelt(left)} is the response, so it cannot be a term too")

    def _offset(self, uses: list[Use]) -> str | None:
        for use in uses:
            if use.is_factor:
                raise use.node.refuse(f"an offset must be a number, but {use.key} is made a factor")
        return self._variables.number(Use(_sum(use.node for use in uses)), "an offset") if uses else None

    def parsed(self) -> ParsedFormula:
        variables, parts = self._variables, self._parts
        for term in self._terms:
            self._check(term)
        present = {number for term in self._terms for number in term}
        kept = [self._known[number] for number in self._written if number in present]
        for use in (*(u for u in self._every_use if u.is_factor), *(u for v in kept for u in _uses(v))):
            variables.note(use)
        response, trials = _response(parts.response, variables)
        for variable in kept:
            if isinstance(variable, Use):
                variables.name(variable)
        smooth = [variable.term(variables) for variable in kept if isinstance(variable, Smooth)]
        offset = self._offset([variable.use for variable in kept if isinstance(variable, _Offset)])
        absorb = _absorb(parts.absorbed, variables)
        linear = []
        for term in (term for term in self._terms if self._phantom not in term):
            uses = [own for number in term if isinstance(own := self._known[number], Use)]
            if members := [variables.term(use) for use in uses]:
                linear.append(members[0] if len(members) == 1 else Interaction(*members))
        derived = tuple(variables.derived.values())
        return ParsedFormula(
            response, trials, linear, smooth, offset, parts.terms.has_intercept, absorb, derived
        )


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(f'formula must be a string such as "y ~ a + s(b)", got {type(text).__name__}')


def needs_names(text: str) -> bool:
    """Whether the formula has a `.`, which stands for the other columns."""
    _check_text(text)
    try:
        return any(token.symbol == "." for token in tokenize(text))
    except Misplaced as error:
        raise error.shown_in(text) from None


@lru_cache(maxsize=128)
def _parse(text: str, names: tuple[str, ...]) -> ParsedFormula:
    try:
        return _Model(split(text), names).parsed()
    except Misplaced as error:
        raise error.shown_in(text) from None


def parse_formula(text: str, names: Iterable[Hashable] | None = None) -> ParsedFormula:
    """The terms of a formula. `names` are the real columns, which only `.` needs.

    Nothing but `linear` depends on them, so `names=()` tells what must be known before the data are opened.
    """
    has_dot = needs_names(text)
    if has_dot and names is None:
        raise ValueError("a formula with . needs the names of the columns; list the terms instead")
    parsed = _parse(text, tuple(map(str, names)) if has_dot and names is not None else ())
    # The caller may change the terms, and the cache keeps its own.
    linear, smooth, absorb = copy.deepcopy((parsed.linear, parsed.smooth, parsed.absorb))
    return parsed._replace(linear=linear, smooth=smooth, absorb=absorb)
