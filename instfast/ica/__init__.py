"""Independent component analysis of long recordings."""

from ._diagnostics import Diagnostics, IdentifiabilityWarning
from ._estimator import ICA
from ._metrics import amari_index, md_index, reconstruction_error

__all__ = ["ICA", "Diagnostics", "IdentifiabilityWarning", "amari_index", "md_index", "reconstruction_error"]
