"""Synthetic data from Ruitong Huang's *Instance-dependent analysis of learning algorithms*.

Rows are samples. `random_state` is None, an integer, or a NumPy Generator or RandomState. One integer
may be given to several generators: each derives a stream of its own from it.
"""

from ._gplm import make_heavy_tailed_regression
from ._ica import (
    make_bpsk_sources,
    make_markov_sources,
    make_mixing,
    make_observations,
    make_periodic_sources,
    make_uniform_laplace_sources,
    make_waveform_sources,
)
from ._online import (
    make_clipped_normal_losses,
    make_ellipsoid_matrix,
    make_half_adversarial_losses,
    make_lower_bound_losses,
    make_stochastic_losses,
    make_worst_case_losses,
)

__all__ = [
    "make_bpsk_sources",
    "make_clipped_normal_losses",
    "make_ellipsoid_matrix",
    "make_half_adversarial_losses",
    "make_heavy_tailed_regression",
    "make_lower_bound_losses",
    "make_markov_sources",
    "make_mixing",
    "make_observations",
    "make_periodic_sources",
    "make_stochastic_losses",
    "make_uniform_laplace_sources",
    "make_waveform_sources",
    "make_worst_case_losses",
]
