"""Fitting MNE-Python's recordings, with the result as MNE's own ICA object."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, resolve_threads, warn
from .._data import Chunks, DataWarning, RowSource, check_cache_size
from ..stream import Gramian
from ._estimator import ICA
from ._methods import METHOD_TABLE, Statistic
from ._mne_samples import Samples, Selection, import_mne, warn_as_mne_does
from ._settings import check_settings
from ._spans import comoments_without
from ._whitening import LOST_RANK

# Two unmixing matrices count as one if their sources, of variance 1, differ by less than this variance.
_SAME_SOURCES = 1e-8
_DEAD = 1e-20  # of the variance of a channel's type
_NEGLIGIBLE, _WIDE_GAP = 1e-6, 30  # the first is the share of the variance that MNE's own fit drops


def _survey(blocks: Samples, names: list[str], n_threads: int | None) -> Gramian:
    moments = Gramian(n_threads=n_threads)
    for block in blocks:
        if not (finite := np.isfinite(block).all(axis=1)).all():
            name = names[np.argmin(finite)]
            raise ValueError(f"channel {name!r} has NaN or infinity; mark the channel or the span as bad")
        moments.update(block.T)
    if not moments.n_samples and blocks.dropped:
        raise ValueError(f"all {len(blocks.dropped)} segments are beyond the limits of reject or flat")
    if not moments.n_samples:
        raise ValueError("no samples are left to fit from start to stop, without the bad spans and epochs")
    return moments


def _type_scales(types: list[str], mean: FloatArray, variance: FloatArray) -> FloatArray:
    """For each channel, the standard deviation of all values of its type, or 1 if they are all equal."""
    scales = np.ones(len(types))
    for kind in set(types):
        members = np.array(types) == kind
        scales[members] = np.sqrt(max(variance[members].mean() + mean[members].var(), 0)) or 1
    return scales


def _rank_after_filtering(covariance: FloatArray) -> int | None:
    """The directions above a wide gap, below which lies next to no variance. None if `ICA` will see it too.

    A filter hides the grid that the values were rounded to, but here the channels share a unit.
    """
    variances = np.linalg.eigvalsh(covariance)[::-1]
    beyond = np.cumsum(variances[::-1])[::-1][1:]
    is_gap = (beyond < _NEGLIGIBLE * variances.sum()) & (variances[:-1] > _WIDE_GAP * variances[1:])
    if not is_gap.any() or beyond[np.argmax(is_gap)] < LOST_RANK * variances.sum():
        return None
    return int(np.argmax(is_gap)) + 1


def _straightening(
    mixing: FloatArray, unmixing: FloatArray, covariance: FloatArray, rank: int
) -> FloatArray | None:
    """A matrix Z with Z A = A and A⁺ Z = W, or None if A⁺ itself gives the sources of W on these data.

    MNE keeps one orthonormal basis for A and W, so it can only unmix with A⁺. If W projects on the span
    of A at a slant, Z = I + A (W − A⁺) takes the slant out, and has to be part of the pre-whitener.
    """
    slant = unmixing - np.linalg.pinv(mixing)
    variances, axes = np.linalg.eigh(covariance)  # beyond the rank there is only rounding
    if ((slant @ axes[:, -rank:]) ** 2 @ variances[-rank:]).max() < _SAME_SOURCES:
        return None
    return np.eye(len(mixing)) + mixing @ slant


def _basis(mixing: FloatArray, covariance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Orthonormal rows and the variance along each: the principal axes in the span of A, then the rest's."""
    axes, variances = [], []
    for part in np.hsplit(np.linalg.qr(mixing, mode="complete")[0], [mixing.shape[1]]):
        values, vectors = np.linalg.eigh(part.T @ covariance @ part)
        axes.append((part @ vectors).T[::-1])
        variances.append(np.maximum(values[::-1], 0))
    return np.concatenate(axes), np.concatenate(variances)


def _unfitted(inst: Any, picks: Any) -> tuple[Any, NDArray[np.intp]]:
    """MNE's ICA object with its channels chosen, by the helpers that its own `fit` calls."""
    mne = import_mne()
    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"inst must be MNE's Raw or Epochs, got {type(inst).__name__}")
    result = mne.preprocessing.ICA()
    # Sorted, since `apply` takes the channels in the recording's order.
    chosen = np.unique(mne._fiff.pick._picks_to_idx(inst.info, picks, allow_empty=False, with_ref_meg=False))
    mne.preprocessing.ica._check_for_unsupported_ica_channels(chosen, inst.info)
    result.info = mne.pick_info(inst.info, chosen, verbose=False)
    with result.info._unlock():
        result.info["comps"] = []
    result.ch_names = result.info["ch_names"]
    return result, chosen


def _store_matrices(
    result: Any, ica: ICA, projector: FloatArray, scales: FloatArray, covariance: FloatArray
) -> None:
    """`ica` was fitted to projector @ x / scales, which has this covariance."""
    mixing, mean = ica.mixing_, ica.mean_
    straighten = _straightening(mixing, ica.components_, covariance, ica.diagnostics_.rank)
    if straighten is None:
        result.pre_whitener_ = scales[:, None]
    else:
        warn(
            "this fit does not unmix by the pseudo-inverse of its mixing matrix, so part of it is stored in "
            "pre_whitener_. MNE's own methods apply that part, but ICLabel does not, and would label other "
            "signals than these sources. For ICLabel, fit with the default method.",
            DataWarning,
        )
        # MNE takes a whole matrix as pre-whitener only beside a covariance that it whitens, and then
        # leaves projection to that matrix. Projecting inside the slant keeps it invertible.
        straighten += mixing @ ica.components_ @ (projector * scales / scales[:, None] - np.eye(len(mean)))
        result.pre_whitener_ = straighten / scales
        root = scales[:, None] * np.linalg.inv(straighten)
        result.noise_cov = import_mne().Covariance(root @ root.T, result.ch_names, [], [], result.n_samples_)
        mean, covariance = straighten @ mean, straighten @ covariance @ straighten.T
    result.pca_mean_ = mean
    result.pca_components_, result.pca_explained_variance_ = _basis(mixing, covariance)
    result.mixing_matrix_ = result.pca_components_[: ica.n_components_] @ mixing
    result.unmixing_matrix_ = np.linalg.inv(result.mixing_matrix_)


def _store_description(result: Any, ica: ICA) -> None:
    result.n_components_ = ica.n_components_
    result.n_components = ica.n_components_ if ica.n_components_ > 1 else None  # read_ica refuses 1
    result.method = f"instfast-{ica.method_}"
    result.n_iter_ = int(ica.n_iter_)
    result.max_iter = int(ica.max_iter)
    # These are saved as JSON.
    plain = {name: np.asarray(value).tolist() for name, value in ica.get_params().items()}
    result.fit_params = {name: value for name, value in plain.items() if isinstance(value, int | float | str)}
    result._update_ica_names()


def _held(blocks: Iterator[FloatArray], n_rows: int, n_columns: int) -> FloatArray:
    rows, first = np.empty((n_rows, n_columns), order="F"), 0
    for block in blocks:
        rows[first : first + len(block)] = block
        first += len(block)
    return rows


def fit_mne(
    inst: Any,
    *,
    picks: Any = None,
    start: float | None = None,
    stop: float | None = None,
    decim: int | None = None,
    reject: Mapping[str, float] | str | None = "auto",
    flat: Mapping[str, float] | None = None,
    tstep: float = 2.0,
    reject_by_annotation: bool = True,
    verbose: Any = None,
    reliability: bool = False,
    **params: Any,
) -> Any:
    """Fit `ICA` to an MNE-Python recording, which does not change.

    As in MNE's own fit, the active projectors are applied and each channel type is divided by its
    standard deviation. The components are those of `ICA(**params)` on these data, in its order. The
    likelihood holds a copy of the samples if that fits in `cache_size`, and else reads them for each pass.

    Parameters
    ----------
    inst : mne.io.Raw or mne.Epochs
        Preloaded or not.
    picks : str, list, slice or None
        Channels, as MNE selects them. None is the good data channels. Channels given by name or index
        are used even if they are marked bad.
    start, stop : int or float, optional
        The part of a Raw to fit: an int is a sample's number, and a float is seconds.
    decim : int, optional
        Fit every decim-th sample.
    reject : dict, "auto" or None
        A dict gives the largest peak-to-peak amplitude for each channel type, and segments of a Raw beyond
        it are left out. Unless it is None, `ICA` also leaves out dropouts and gross outliers.
    flat : dict, optional
        The least peak-to-peak amplitude for each channel type.
    tstep : float
        The seconds in one such segment.
    reject_by_annotation : bool
        Leave out the spans of a Raw whose annotation starts with "bad". Epochs follow the rules that
        they were made with.
    verbose : bool, str, int or None
        MNE's level of logging during the call.
    reliability : bool
        Also store `ICA.reliability` of the fitted samples, in blocks of two seconds, as the result's
        `reliability_`. MNE does not save it.
    **params
        Passed to `ICA`.

    Returns
    -------
    mne.preprocessing.ICA
    """
    mne = import_mne()
    limits, outliers = (reject, "auto") if isinstance(reject, Mapping) else (None, reject)
    if (
        isinstance(max_iter := params.get("max_iter"), str) and max_iter == "auto"
    ):  # MNE's word for the default
        del params["max_iter"]
    ica = ICA(reject=outliers, **params)
    check_settings({**ica.get_params(), "random_state": None})  # before the first pass, and with no draw
    selection = Selection(start, stop, decim, limits, flat, tstep, reject_by_annotation)
    with mne.use_log_level(verbose) if verbose is not None else nullcontext():
        return _fit(ica, inst, picks, selection, reliability)


def _fit(ica: ICA, inst: Any, picks: Any, selection: Selection, reliability: bool) -> Any:
    mne, cache_bytes = import_mne(), check_cache_size(ica.cache_size)
    result, chosen = _unfitted(inst, picks)
    blocks = Samples(inst, chosen, result.info, selection)
    warn_as_mne_does(inst, selection)
    moments = _survey(blocks, result.ch_names, ica.n_threads)

    with mne.use_log_level("warning"):
        projector = result._do_proj(np.eye(len(chosen)))
    projects = not np.array_equal(projector, np.eye(len(chosen)))
    covariance = projector @ moments.covariance @ projector.T
    scales = _type_scales(result.info.get_channel_types(), projector @ moments.mean, covariance.diagonal())
    covariance = covariance / scales / scales[:, None]
    # A filter leaves a dead channel with its own rounding, which only the others of its type show to be that.
    gains = np.where(covariance.diagonal() > _DEAD, 1 / scales, 0)
    pre_whitener = projector * gains[:, None]
    method = METHOD_TABLE["likelihood" if ica.method == "auto" else ica.method]
    if ica.n_components is None and method.drops_rounding:
        ica.n_components = _rank_after_filtering(covariance)

    def rows() -> Iterator[FloatArray]:
        for block in blocks:
            yield (pre_whitener @ block if projects else block * gains[:, None]).T

    shape = moments.n_samples, len(chosen)
    holds = method.statistic is Statistic.ROWS and 8 * shape[0] * shape[1] <= cache_bytes
    X = _held(rows(), *shape) if holds else Chunks(rows)
    ica.fit(X)
    result.rejected_spans_ = ica.rejected_spans_
    if ica.n_rejected_:
        kept = comoments_without(ica.rejected_spans_, RowSource(X), resolve_threads(ica.n_threads))
        assert kept is not None
        covariance = kept.covariance
    if reliability:
        two_seconds = math.ceil(2 * inst.info["sfreq"] / (selection.decim or 1))
        result.reliability_ = ica.reliability(X, block_size=two_seconds)

    result.current_fit = "raw" if blocks.is_raw else "epochs"
    result.reject_ = copy.deepcopy(selection.reject if blocks.is_raw else inst.reject)
    if blocks.has_limits:
        result.drop_inds_ = blocks.dropped
    result.n_samples_ = moments.n_samples - ica.n_rejected_
    mne.utils.logger.info(
        f"Fitted {ica.n_components_} components to {result.n_samples_} samples, without "
        f"{len(blocks.dropped)} segments beyond the limits and {ica.n_rejected_} faulty samples."
    )
    _store_matrices(result, ica, projector, scales, covariance)
    _store_description(result, ica)
    return result
