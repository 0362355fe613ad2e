"""The empirical Rademacher complexity of a class, by Monte Carlo."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._core import FloatArray, check_count, check_number, public
from ._domain import flag
from ._rows import Sample

_MAX_SUMS = 1 << 27
_SIGNS_AT_ONCE = 1 << 17
_SIGNS_OF_BYTE = 1.0 - 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)


@public("instfast.bounds")
@dataclass(frozen=True, eq=False, kw_only=True)
class RademacherEstimate:
    """What `rademacher_complexity` returns.

    Attributes
    ----------
    estimate : float
        The mean of the supremum over the draws of signs.
    stderr : float
        Its Monte Carlo standard error, for this sample. It is infinite after a single draw.
    n_samples, n_draws : int
        The numbers of rows and of draws.
    """

    estimate: float
    stderr: float
    n_samples: int
    n_draws: int


def _sign_bits(random_state: Any) -> np.random.PCG64:
    """A stream of its own, so that signs are independent of data that was made from the same seed."""
    entropy: Any = None
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        entropy = int.from_bytes(random_state.bytes(16), "little")
    elif random_state is not None:
        entropy = check_count(random_state, "random_state", minimum=0)
    return np.random.PCG64(np.random.SeedSequence(entropy, spawn_key=tuple(b"rademacher")))


def _signs(bits: np.random.PCG64, n_rows: int, n_draws: int) -> FloatArray:
    """Each row takes whole words of the stream, so its signs do not depend on where a block ends."""
    words = bits.random_raw((n_rows, -(-n_draws // 64))).astype("<u8", copy=False)
    signs: FloatArray = _SIGNS_OF_BYTE.take(words.view(np.uint8)[:, : -(-n_draws // 8)], axis=0)
    return signs.reshape(n_rows, -1)[:, :n_draws]


def _signed_means(sample: Sample, bits: np.random.PCG64, n_draws: int, centre: bool) -> FloatArray:
    """Σ σᵢ xᵢ / n, with a row per draw. `centre` first takes from each row its mean."""
    sums = np.zeros((n_draws, sample.columns.size))
    step = max(_SIGNS_AT_ONCE // n_draws, min(sample.columns.size, 256))
    for block in sample.blocks():
        for first in range(0, len(block.X), step):
            rows = np.asarray(block.X[first : first + step], dtype=np.float64)
            if centre:
                rows = rows - rows.mean(axis=1, keepdims=True)
            sums += _signs(bits, len(rows), n_draws).T @ rows
        if not np.isfinite(sums).all():
            block.explain_nonfinite_sums("signed sums")
    sums /= sample.n_rows
    return sums


@np.errstate(all="ignore")
def rademacher_complexity(
    X: Any,
    *,
    kind: Literal["finite", "l1", "l2"] = "finite",
    radius: float = 1,
    absolute: bool = True,
    n_draws: int = 256,
    random_state: Any = None,
    progress: bool = False,
) -> RademacherEstimate:
    """Estimate E sup_f |Σ σᵢ f(xᵢ)| / n over random signs σ, for the rows given. There is no factor 2.

    Reads the rows once. A row's signs depend on the seed, `n_draws` and its position, not on the chunking.

    Parameters
    ----------
    X : array_like, data frame, Chunks or iterator of chunks
        Shape (n, d).
    kind : {"finite", "l1", "l2"}
        "finite": column j holds the values of function j. "l1" and "l2": the columns are features, and
        the functions are x ↦ ⟨w, x⟩ for every w whose L₁ or L₂ norm is at most `radius`.
    radius : float
        The bound on the norm of w, for a linear class.
    absolute : bool
        If false, the supremum is taken without the absolute value. For a finite class that is never
        larger, ignores a shift common to all functions, and is enough for `rademacher_radius`.
        For a linear class it is the same.
    n_draws : int
        How many vectors of signs to draw. Time grows as n · d · n_draws, and memory as d · n_draws.
    random_state : int, Generator or RandomState, optional
        The source of the signs.
    progress : bool
        Show a progress bar while the rows are read.
    """
    if kind not in ("finite", "l1", "l2"):
        raise ValueError(f"kind must be 'finite', 'l1' or 'l2', got {kind!r}")
    radius, n_draws = check_number(radius, "radius", above=0), check_count(n_draws, "n_draws")
    if kind == "finite" and radius != 1:
        raise ValueError("radius belongs to a linear class; pass kind='l1' or kind='l2'")
    sample = Sample(X, "X", vectors=False)
    if (n_sums := n_draws * sample.columns.size) > _MAX_SUMS:
        raise ValueError(
            f"{n_draws} draws for {sample.columns.size} columns would take {8 * n_sums / 1e9:,.2f} GB. "
            "Lower n_draws. Rows are samples: the array may be transposed."
        )
    # Without the absolute value, a function common to the class adds noise to each draw and nothing to
    # their expectation, so the class's mean is removed.
    signed = not flag(absolute, "absolute") and kind == "finite"
    with sample.showing(progress):
        means = _signed_means(sample, _sign_bits(random_state), n_draws, centre=signed)
    scale = float(np.abs(means).max()) or 1.0  # keeps the squares within float64's range
    means /= scale
    if kind == "l2":
        suprema = np.linalg.norm(means, axis=1)
    else:
        suprema = np.maximum(means if signed else np.abs(means), 0.0).max(axis=1)
    spread = float(suprema.std(ddof=1)) if n_draws > 1 else math.inf
    return RademacherEstimate(
        estimate=float(suprema.mean()) * scale * radius,
        stderr=spread / math.sqrt(n_draws) * scale * radius,
        n_samples=sample.n_rows,
        n_draws=n_draws,
    )
