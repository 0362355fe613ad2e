"""The parameters of the terms in a list, so that a search can reach them."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from .terms._parameters import Parameters
from .terms._public import Spline, as_list

_LISTS = ("smooth", "linear")


def _as_term(name: str, value: Any) -> Any:
    """A bare column among the smooths is a spline."""
    return Spline(value) if name == "smooth" and not isinstance(value, Parameters) else value


def _prefixes(name: str, value: Any) -> Iterator[tuple[str, int]]:
    """A term goes by its place, and by its column if that is a name which no other term has."""
    if not isinstance(value, list | tuple):
        if name == "smooth" and isinstance(value, str | int | Parameters):
            yield name, 0
        return
    columns = [getattr(term, "column", term) for term in value]
    for place, column in enumerate(columns):
        yield f"{name}__{place}", place
        if isinstance(column, str) and not column.isdigit() and columns.count(column) == 1:
            yield f"{name}__{column}", place


def nested_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in _LISTS:
        for prefix, place in _prefixes(name, parameters[name]):
            written = as_list(parameters[name])[place]
            if isinstance(written, str | int | Parameters) and isinstance(
                term := _as_term(name, written), Parameters
            ):
                found |= {f"{prefix}__{key}": value for key, value in term.get_params().items()}
    return found


def with_changed_terms(parameters: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The changes, with those to single terms turned into new lists of changed copies."""
    changes = dict(changes)
    for name in _LISTS:
        value = changes.get(name, parameters[name])
        places, wanted = dict(_prefixes(name, value)), dict[int, dict[str, Any]]()
        for key in [key for key in changes if key.rpartition("__")[0] in places]:
            prefix, _, option = key.rpartition("__")
            wanted.setdefault(places[prefix], {})[option] = changes.pop(key)
        if isinstance(value, list | tuple) and (
            lost := [key for key in changes if key.startswith(f"{name}__")]
        ):
            raise ValueError(
                f"{lost[0]!r} names no parameter of a term; those start with one of {list(places)}"
            )
        if wanted:
            terms = as_list(value)
            for place, options in wanted.items():
                if not isinstance(term := _as_term(name, terms[place]), Parameters):
                    raise ValueError(f"the column {term!r} in {name} has no parameters; wrap it in a Factor")
                terms[place] = copy(term).set_params(**options)
            changes[name] = terms if isinstance(value, list | tuple) else terms[0]
    return changes
