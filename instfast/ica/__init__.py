"""Independent component analysis of long recordings."""

from ._diagnostics import Diagnostics, IdentifiabilityWarning
from ._estimator import ICA
from ._gaps import eigenvalue_gap, eigenvalue_gap_bound
from ._metrics import amari_index, md_index, reconstruction_error
from ._mne import fit_mne
from ._niceness import Niceness, niceness

__all__ = [
    "ICA",
    "Diagnostics",
    "IdentifiabilityWarning",
    "Niceness",
    "amari_index",
    "eigenvalue_gap",
    "eigenvalue_gap_bound",
    "fit_mne",
    "md_index",
    "niceness",
    "reconstruction_error",
]
