"""Independent component analysis of long recordings."""

from ._diagnostics import Diagnostics, IdentifiabilityWarning
from ._estimator import ICA
from ._metrics import amari_index, md_index, reconstruction_error
from ._mne import fit_mne

__all__ = [
    "ICA",
    "Diagnostics",
    "IdentifiabilityWarning",
    "amari_index",
    "fit_mne",
    "md_index",
    "reconstruction_error",
]
