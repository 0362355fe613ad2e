"""Fitting MNE-Python's recordings, with the result as MNE's own ICA object."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from .._data import Chunks
from ..stream import Gramian
from ._estimator import ICA
from ._settings import check_settings

_CHUNK_VALUES = 1 << 19
_MIN_CHUNK_SAMPLES = 4096

# Two unmixing matrices count as one if their sources, of variance 1, differ by less than this variance.
_SAME_SOURCES = 1e-12


def _import_mne() -> Any:
    try:
        import mne
    except ImportError as error:
        raise ImportError('fit_mne needs MNE-Python: pip install "instfast[mne]"') from error
    return mne


def _raw_blocks(raw: Any, picks: NDArray[np.intp], step: int, omit_bad_spans: bool) -> Iterator[FloatArray]:
    for start in range(0, raw.n_times, step):
        yield raw.get_data(
            picks,
            start=start,
            stop=min(start + step, raw.n_times),
            reject_by_annotation="omit" if omit_bad_spans else None,
            verbose=False,
        )


def _epoch_blocks(epochs: Any, picks: NDArray[np.intp], step: int) -> Iterator[FloatArray]:
    count = max(step // len(epochs.times), 1)
    for first in range(0, len(epochs), count):
        yield np.hstack(epochs.get_data(picks, item=slice(first, first + count), verbose=False))


def _good_blocks(inst: Any, picks: NDArray[np.intp], omit_bad_spans: bool) -> Chunks:
    """The samples to fit, as new arrays of shape (n_channels, n)."""
    step = max(_CHUNK_VALUES // len(picks), _MIN_CHUNK_SAMPLES)
    if isinstance(inst, _import_mne().io.BaseRaw):
        return Chunks(lambda: _raw_blocks(inst, picks, step, omit_bad_spans))
    if not inst.preload:
        # Reading lazy epochs drops the bad ones in place. Their copy shares the recording.
        inst = inst.copy()
        inst.drop_bad(verbose=False)
    return Chunks(lambda: _epoch_blocks(inst, picks, step))


def _survey(blocks: Chunks, names: list[str], n_threads: int | None) -> Gramian:
    moments = Gramian(n_threads=n_threads)
    for block in blocks:
        if not (finite := np.isfinite(block).all(axis=1)).all():
            name = names[np.argmin(finite)]
            raise ValueError(f"channel {name!r} has NaN or infinity; mark the channel or the span as bad")
        moments.update(block.T)
    if not moments.n_samples:
        raise ValueError("no samples are left to fit once the bad spans or epochs are dropped")
    return moments


def _type_scales(types: list[str], mean: FloatArray, variance: FloatArray) -> FloatArray:
    """For each channel, the standard deviation of all values of its type, or 1 if they are all equal."""
    scales = np.ones(len(types))
    for kind in set(types):
        members = np.array(types) == kind
        scales[members] = np.sqrt(max(variance[members].mean() + mean[members].var(), 0)) or 1
    return scales


def _straightening(mixing: FloatArray, unmixing: FloatArray, covariance: FloatArray) -> FloatArray | None:
    """A matrix Z with Z A = A and A⁺ Z = W, or None if A⁺ itself gives the sources of W on these data.

    MNE keeps one orthonormal basis for A and W, so it can only unmix with A⁺. If W projects on the span
    of A at a slant, Z = I + A (W − A⁺) takes the slant out, and has to be part of the pre-whitener.
    """
    slant = unmixing - np.linalg.pinv(mixing)
    if np.sum(slant @ covariance * slant, axis=1).max() < _SAME_SOURCES:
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
    mne = _import_mne()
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
    straighten = _straightening(mixing, ica.components_, covariance)
    if straighten is None:
        result.pre_whitener_ = scales[:, None]
    else:
        # MNE takes a whole matrix as pre-whitener only beside a covariance that it whitens, and then
        # leaves projection to that matrix. Projecting inside the slant keeps it invertible.
        straighten += mixing @ ica.components_ @ (projector * scales / scales[:, None] - np.eye(len(mean)))
        result.pre_whitener_ = straighten / scales
        root = scales[:, None] * np.linalg.inv(straighten)
        result.noise_cov = _import_mne().Covariance(root @ root.T, result.ch_names, [], [], result.n_samples_)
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


def fit_mne(inst: Any, *, picks: Any = None, reject_by_annotation: bool = True, **params: Any) -> Any:
    """Fit `ICA` to an MNE-Python recording, which is read a few megabytes at a time and does not change.

    As in MNE's own fit, the active projectors are applied and each channel type is divided by its
    standard deviation. The components are those of `ICA(**params)` on these data, in its order.

    Parameters
    ----------
    inst : mne.io.Raw or mne.Epochs
        Preloaded or not.
    picks : str, list, slice or None
        Channels, as MNE selects them. None is the good data channels. Channels given by name or index
        are used even if they are marked bad.
    reject_by_annotation : bool
        Leave out the spans of a Raw whose annotation starts with "bad". Epochs follow the rules that
        they were made with.
    **params
        Passed to `ICA`.

    Returns
    -------
    mne.preprocessing.ICA
    """
    result, chosen = _unfitted(inst, picks)
    mne, ica = _import_mne(), ICA(**params)
    check_settings({**ica.get_params(), "random_state": None})  # before the first pass, and with no draw
    blocks = _good_blocks(inst, chosen, reject_by_annotation)
    moments = _survey(blocks, result.ch_names, ica.n_threads)

    with mne.use_log_level("warning"):
        projector = result._do_proj(np.eye(len(chosen)))
    projects = not np.array_equal(projector, np.eye(len(chosen)))
    covariance = projector @ moments.covariance @ projector.T
    scales = _type_scales(result.info.get_channel_types(), projector @ moments.mean, covariance.diagonal())
    pre_whitener = projector / scales[:, None]

    def rows() -> Iterator[FloatArray]:
        for block in blocks:
            yield (pre_whitener @ block if projects else block * (1 / scales[:, None])).T

    ica.fit(Chunks(rows))

    is_raw = isinstance(inst, mne.io.BaseRaw)
    result.current_fit = "raw" if is_raw else "epochs"
    result.reject_ = None if is_raw else copy.deepcopy(inst.reject)
    result.n_samples_ = moments.n_samples
    _store_matrices(result, ica, projector, scales, covariance / scales / scales[:, None])
    _store_description(result, ica)
    return result
