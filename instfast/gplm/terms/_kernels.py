"""Functions in a reproducing kernel Hilbert space."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from ..._core import times_in_days
from ._compiling import kernel_matrix
from ._finder import Finder
from ._margins import KernelFeatures
from ._public import Kernel, as_list
from ._smooth import Part, Seen, Smooth


@dataclass(frozen=True)
class KernelTerm(Smooth):
    radius: float | None

    written_as = (Kernel,)

    @classmethod
    def of(cls, written: Kernel, finder: Finder) -> Self:
        columns = tuple(finder.numeric(key, "smoothed") for key in as_list(written.columns))
        centres, scale = written.centers, written.length_scale
        if isinstance(centres, Integral):
            centres = int(centres)
        elif centres is not None:
            centres = np.array(times_in_days(centres), dtype=np.float64).reshape(-1, len(columns))
        if scale is not None:
            scale = np.ones(len(columns)) * np.asarray(times_in_days(scale), float)
        label = f"k({', '.join(map(finder.name, columns))})"
        kind = 0 if written.kernel == "rbf" else int(written.nu + 0.5)
        features = KernelFeatures(columns, kind, scale, centres, label)
        return cls(label, (features,), (written.penalty,), written.radius)

    @property
    def constraint(self) -> float | None:
        return self.radius

    def parts(self, seen: Seen, *, select: bool) -> list[Part]:
        """The functions are orthonormal in the RKHS. A Gramian of kernel features holds the squares of these
        eigenvalues, so it resolves only half of their range."""
        (features,) = self.margins
        assert isinstance(features, KernelFeatures)
        values, vectors = np.linalg.eigh(kernel_matrix(features))
        kept = values > (1e-13 if seen.precise else 1e-6) * values[-1]
        curved = vectors[:, kept] / np.sqrt(values[kept])
        span, ones = seen.layout.spans[self.margins], np.ones((1, curved.shape[1]))
        return [Part(self.label, span, curved[:, :0], curved, ones, self.penalties)]
