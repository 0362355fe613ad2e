"""mgcv's s(), te() and ti() as term objects."""

from collections.abc import Collection
from typing import Any

from ..terms._public import Random, Spline, TensorSpline
from ._literals import literal
from ._syntax import Node, spelt
from ._tokens import Misplaced
from ._variables import Use, Variables, use_of

SMOOTHS = ("s", "te", "ti")
_BASES = {None: ("quantile", False), "ps": ("even", False), "cp": ("even", True), "cc": ("even", True)}
_OPTIONS = ("k", "bs", "by", "bounds", "knots", "sp", "penalty")
_OTHER_OPTIONS = {
    "fx": "For a spline with no penalty, write sp=0",
    "m": "Splines are cubic, with a penalty on the second derivative; leave m out",
    "d": "Each margin has one column; leave d out",
}
_BY_GROUP = 'For a curve in each group, write g + s(x, by=g), or s(g, bs="re") + s(x, by=g)'
_OTHER_BASES = {"fs": _BY_GROUP, "sz": _BY_GROUP, "re": 'A random effect is a term of its own: s(g, bs="re")'}


class Smooth:
    """One call. Its `uses` are known before its term object can be made."""

    def __init__(self, call: Node) -> None:
        self._call = call
        self._options = {arg.value: arg for arg in call.args if arg.kind == "keyword"}
        nodes = [arg for arg in call.args if arg.kind != "keyword"]
        if not nodes:
            raise call.refuse(f"{call.value}() needs a column")
        self._is_random = call.value == "s" and self._value("bs") == "re"
        self._check_options()
        self.columns = [use_of(node) for node in nodes]
        if self._is_random:
            if len(nodes) > 2:
                raise call.refuse('a random effect is s(g, bs="re"), or s(x, g, bs="re") for the slope of x')
            if self.columns[0].is_factor and not self.columns[-1].is_factor:
                self.columns.reverse()
            self.columns[-1] = self.columns[-1]._replace(is_factor=True)
        elif call.value == "s" and len(nodes) > 1:
            if isinstance(basis := self._value("bs"), str) and basis in _OTHER_BASES:
                raise self._unknown_basis(basis)
            raise call.refuse(
                f"s() smooths one column. For a surface write te({', '.join(map(spelt, nodes))}), and give "
                "options by name, as in k=10."
            )
        self._by = use_of(self._options["by"].args[0]) if "by" in self._options else None

    @property
    def uses(self) -> list[Use]:
        return self.columns if self._by is None else [*self.columns, self._by]

    @property
    def slope(self) -> Use | None:
        return self.columns[0] if self._is_random and len(self.columns) == 2 else None

    def orient(self, factors: Collection[Any]) -> None:
        """mgcv takes a slope and its factor in either order. Other terms may show which is the factor."""
        if self.slope is not None and self.slope.key in factors and self.columns[1].key not in factors:
            self.columns = [self.columns[1]._replace(is_factor=False), self.slope._replace(is_factor=True)]

    def _value(self, option: str) -> Any:
        return literal(self._options[option].args[0]) if option in self._options else None

    def _check_options(self) -> None:
        known = ("bs", "sp", "penalty") if self._is_random else _OPTIONS
        for name, node in self._options.items():
            if name == "np" and self._call.value != "s":
                if self._value(name) is not False:
                    raise node.refuse("margins are never reparameterised; write np=FALSE, or leave it out")
            elif name not in known and not (name == "fx" and self._value(name) is False):
                remedy = _OTHER_OPTIONS.get(name, f"It has {', '.join(known)}")
                if self._is_random and name == "by":
                    remedy = 'For a random slope, write s(x, g, bs="re")'
                raise node.refuse(f"{spelt(self._call)} has no option {name}. {remedy}.")
        if "sp" in self._options and "penalty" in self._options:
            raise self._options["penalty"].refuse("sp and penalty are one option; give one of them")

    def _unknown_basis(self, basis: Any) -> Misplaced:
        remedy = _OTHER_BASES.get(
            basis, 'Leave bs out for knots at quantiles, or write "ps" for even knots or "cp" for a cycle'
        )
        return self._options["bs"].refuse(f"bs={basis!r} is not available here. {remedy}.")

    def _each(self, option: str) -> list[Any]:
        """Its value for each margin."""
        value, count = self._value(option), len(self.columns)
        is_list = isinstance(value, tuple)
        if is_list and option in ("bounds", "knots"):  # whose single value is a list too
            is_list = any(v is None or isinstance(v, tuple) or v in ("even", "quantile") for v in value)
        if is_list and len(value) not in (1, count):
            raise self._options[option].refuse(
                f"{option} needs one value, or one for each of the {count} column(s)"
            )
        return list(value) * (count // len(value)) if is_list else [value] * count

    def _penalties(self) -> list[Any]:
        """To mgcv, a negative one is to be estimated."""
        if "sp" not in self._options:
            return self._each("penalty")
        return [None if isinstance(sp, int | float) and sp < 0 else sp for sp in self._each("sp")]

    def _margins(self) -> dict[str, list[Any]]:
        bases = self._each("bs")
        for basis in bases:
            if basis not in _BASES:
                raise self._unknown_basis(basis)
        knots = zip(self._each("knots"), bases, strict=True)
        margins: dict[str, list[Any]] = {
            "knots": [_BASES[basis][0] if own is None else own for own, basis in knots],
            "cyclic": [_BASES[basis][1] for basis in bases],
            "bounds": self._each("bounds"),
            "penalty": self._penalties(),
        }
        sizes = [None if k == -1 else k for k in self._each("k")]
        if self._call.value != "s":
            sizes = [TensorSpline.n_basis if k is None else k for k in sizes]
        return margins if sizes == [None] else {**margins, "n_basis": sizes}

    def _term(self, variables: Variables) -> Spline | TensorSpline | Random:
        if self._is_random:
            slope = variables.number(self.columns[0], "a random slope") if len(self.columns) == 2 else None
            if isinstance(penalty := self._penalties()[0], tuple):
                raise self._call.refuse("a random effect has one penalty")
            return Random(variables.name(self.columns[-1]), slope=slope, penalty=penalty)
        names = [variables.number(use, "what is smoothed") for use in self.columns]
        if len(set(names)) < len(names):
            raise self._call.refuse(f"{spelt(self._call)} names a column twice")
        by = None if self._by is None else variables.term(self._by)
        options: dict[str, Any] = {
            name: values[0] if len(set(values)) == 1 else tuple(values)
            for name, values in self._margins().items()
        }
        if len(names) == 1:
            return Spline(names[0], by=by, **options)
        return TensorSpline(names, main_effects=self._call.value == "te", by=by, **options)

    def term(self, variables: Variables) -> Spline | TensorSpline | Random:
        try:
            return self._term(variables)
        except Misplaced:
            raise
        except (TypeError, ValueError) as error:
            message = str(error).replace("n_basis", "k")
            raise self._call.refuse(f"in {spelt(self._call)}, {message}") from None
