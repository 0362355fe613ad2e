"""Random intercepts and slopes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ._absorbed import Absorbed
from ._finder import Finder
from ._margins import Indicators, Number, Product
from ._public import Random
from ._smooth import Part, Seen, Smooth


@dataclass(frozen=True)
class RandomTerm(Smooth):
    written_as = (Random,)

    @classmethod
    def of(cls, written: Random, finder: Finder) -> Self:
        margins: Product = (Indicators(column := finder.find(written.column)),)
        names = [finder.name(column)]
        if written.slope is not None:
            if finder.is_factor(slope := finder.find(written.slope)) and not finder.is_factor(column):
                raise ValueError(
                    f"column {finder.columns.label(slope)} is categorical, so it cannot be a slope. Is it "
                    'the factor? Write Random(factor, slope=x), or s(x, factor, bs="re") in a formula.'
                )
            margins += (Number(slope := finder.numeric(written.slope, "a slope")),)
            names.insert(0, finder.name(slope))
        return cls(f"s({', '.join(names)})", margins, (written.penalty,))

    @classmethod
    def like(cls, term: Absorbed) -> Self:
        slope = () if term.slope is None else (Number(term.slope),)
        return cls(term.label, (Indicators(term.column), *slope), (term.penalty,))

    def as_absorbed(self) -> Absorbed:
        column, slope = (*self.columns, None)[:2]
        assert column is not None
        return Absorbed(self.label, column, True, slope, self.penalties[0])

    @property
    def follows_its_columns(self) -> bool:
        return False

    def parts(self, seen: Seen, *, select: bool) -> list[Part]:
        span, codes = seen.layout.spans[self.margins], list(seen.levels[self.columns[0]].values())
        curved = np.eye(span.stop - span.start)[:, codes]
        return [Part(self.label, span, curved[:, :0], curved, np.ones((1, len(codes))), self.penalties)]
