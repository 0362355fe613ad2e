"""What a formula's variables stand for: columns, real or derived, and factors of them."""

from collections.abc import Collection
from typing import Any, NamedTuple

from ..terms._public import Factor
from ._expressions import Expression
from ._functions import FACTORS
from ._literals import literal
from ._syntax import Node, branch, spelt


class Use(NamedTuple):
    """An expression as a term reads it: as it comes, or as a factor whatever it holds."""

    node: Node
    is_factor: bool = False
    baseline: Any = None

    @property
    def key(self) -> str:
        return spelt(self.node)


def use_of(node: Node, *, is_factor: bool = False) -> Use:
    if node.kind == "constant":  # alone, it can only be meant as a column
        return Use(node._replace(kind="column"), is_factor)
    if node.is_call("I") and [arg.kind for arg in node.args] == ["column"]:
        return Use(node.args[0], is_factor)
    if not node.is_call(*FACTORS, "i", "relevel"):
        return Use(node, is_factor)
    if len(plain := [arg for arg in node.args if arg.kind != "keyword"]) > 1 and node.value != "relevel":
        first, second = map(spelt, plain[:2])
        crossed = f", and for its interaction i({first}, ref=...):{second}" if node.value == "i" else ""
        raise plain[1].refuse(
            f"{node.value}() takes one column. For a baseline write {node.value}({first}, ref=...){crossed}."
        )
    args = node.bind("x", "ref")
    inner = use_of(args["x"], is_factor=True)
    if "ref" not in args:
        return inner
    if isinstance(baseline := literal(args["ref"]), tuple):
        raise args["ref"].refuse("ref must be one level")
    return inner._replace(baseline=baseline)


class Variables:
    """Gives out the names of columns, and collects those that are derived.

    `taken` are the names of the real columns that the formula mentions.
    """

    def __init__(self, taken: Collection[str]) -> None:
        self.derived: dict[str, Expression] = {}
        self._taken = taken
        self._plain: set[str] = set()
        self._baselines: dict[str, Any] = {}

    def note(self, use: Use) -> None:
        """Every use must be noted before a factor is asked for."""
        if not use.is_factor:
            self._plain.add(use.key)
        elif use.baseline is not None and self._baselines.setdefault(use.key, use.baseline) != use.baseline:
            raise use.node.refuse(
                f"{use.key} has the two baselines {self._baselines[use.key]!r} and {use.baseline!r}; keep one"
            )

    def derive(self, name: str, node: Node) -> str:
        while name in self._taken:
            name = f"I({name})"
        if name not in self.derived:
            self.derived[name] = Expression.of(name, node)
        return name

    def name(self, use: Use) -> str:
        """A column is read in one way, so a factor of one that is also read as it comes is a copy."""
        node = use.node
        if use.is_factor and use.key in self._plain:
            node = branch("call", "factor", [node], node.position)
        return str(node.value) if node.kind == "column" else self.derive(spelt(node), node)

    def term(self, use: Use) -> str | Factor:
        name = self.name(use)
        return Factor(name, baseline=self._baselines.get(use.key)) if use.is_factor else name

    def number(self, use: Use, role: str) -> str:
        name = self.name(use)
        if use.is_factor or (name in self.derived and self.derived[name].is_categorical):
            raise use.node.refuse(f"{role} must be a number, but {use.key} is made a factor")
        return name
