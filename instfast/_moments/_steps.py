"""The table of a plan: steps as src_c/panel/steps.h describes them, and where each leaves its sums."""

from collections.abc import Sequence

from .._native.products import N_HELD, STEP_DOTS, STEP_MULTIPLY, STEP_TRIANGLE, Plan

# Long enough to hide the end of a tile, and short enough that the held columns stay in L1.
_BLOCK_ROWS = 192
_WIDE_BLOCK_ROWS = 288  # where a block's sums, or its panel, come from beyond L2
_MIN_WIDE_SUMS = 1 << 14
# Streamed columns that stay in L2 while the held ones pass over them. Whole tiles, of every width.
_SPAN = 96
# The sums of one pass over the rows. More would leave the cache, and keep signals waiting.
PART_SUMS = 1 << 20

ONES = 0  # the constant column

Step = tuple[int, ...]
Run = tuple[int, int]  # the first sum of a held column, and how many it has


def _step(
    kind: int, streamed: range, target: int, held: Sequence[int], factor: int, products: Sequence[int]
) -> Step:
    unused = [ONES] * (N_HELD - len(held))
    place = (streamed.start, len(streamed), target)
    return (kind, *place, len(held), factor, *held, *unused, *products[: len(held)], *unused)


class StepTable:
    """A panel has the packed columns, then the projected ones, then those asked of `new_columns`."""

    def __init__(self, n_packed: int, n_projected: int = 0) -> None:
        self._n_packed, self._n_projected = n_packed, n_projected
        self._n_columns, self._n_sums = n_packed + n_projected, 0
        self._products: list[Step] = []
        self._parts: list[tuple[int, dict[int, list[Step]]]] = [(0, {})]  # first sum, and steps by span
        self._divisible = True

    def new_columns(self, count: int) -> range:
        self._n_columns += count
        return range(self._n_columns - count, self._n_columns)

    def multiply(self, factor: int, columns: range, first_target: int) -> None:
        """Form products before any dots are taken."""
        self._products.append(_step(STEP_MULTIPLY, columns, first_target, [ONES], factor, [ONES]))

    def _place_group(self, n_streamed: int) -> tuple[int, dict[int, list[Step]]]:
        """The first sum of a new group of held columns, and where its steps go."""
        target = self._n_sums
        if self._divisible and target - self._parts[-1][0] >= PART_SUMS:
            self._parts.append((target, {}))
        self._n_sums += N_HELD * n_streamed
        return target, self._parts[-1][1]

    def dots(
        self, held: Sequence[int], streamed: range, factor: int = ONES, products: Sequence[int] = ()
    ) -> list[Run]:
        """Dot each of `held` with `streamed`.

        With a factor, their `products` take their place. Later dots may use those, so the plan is one part.
        """
        self._divisible &= factor == ONES
        runs, products = [], products or held
        n_groups = -(-len(held) // N_HELD)
        for group in range(n_groups):
            part = slice(group * len(held) // n_groups, (group + 1) * len(held) // n_groups)
            target, spans = self._place_group(len(streamed))
            for first in range(0, len(streamed), _SPAN):
                source = (products[part], ONES) if first else (held[part], factor)
                place = (streamed[first : first + _SPAN], target + N_HELD * first)
                spans.setdefault(first, []).append(_step(STEP_DOTS, *place, *source, products[part]))
            runs += [(target + lane, len(streamed)) for lane in range(part.stop - part.start)]
        return runs

    def triangle(self, columns: range, factor: int, spare: Sequence[int]) -> list[Run]:
        """Dot factor ∘ each of `columns` with those up to it. A factor needs N_HELD `spare` columns."""
        runs = []
        for stop in reversed(range(len(columns), 0, -N_HELD)):
            start = max(stop - N_HELD, 0)
            held, (target, spans) = columns[start:stop], self._place_group(stop)
            for first in range(0, start + 1, _SPAN):
                kind, end = (STEP_TRIANGLE, stop) if first + _SPAN > start else (STEP_DOTS, first + _SPAN)
                place = (columns[first:end], target + N_HELD * first)
                spans.setdefault(first, []).append(_step(kind, *place, held, factor, spare or held))
            runs += [(target + lane, start + lane + 1) for lane in range(len(held))]
        return runs

    def plan(self, runs: Sequence[Run], block_rows: int | None = None) -> Plan:
        """The plan that returns `runs`."""
        steps, starts = list(self._products), []
        for first_sum, spans in self._parts:
            starts.append((len(steps), first_sum))
            steps += [step for first in sorted(spans) for step in spans[first]]
        starts.append((len(steps), self._n_sums))
        block_rows = block_rows or (_BLOCK_ROWS if self._n_sums < _MIN_WIDE_SUMS else _WIDE_BLOCK_ROWS)
        return Plan(steps, starts, runs, self._n_packed, self._n_projected, self._n_columns, block_rows)
