import numpy as np
import pytest

from instfast import ICA
from tests.stateful.suite import D, MergeableSuite


# The shared suite feeds a few hundred rows at a time, which rightly draws a warning.
@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
class TestPartialFit(MergeableSuite):
    name = "ica"
    tolerance = 1e-9

    def make(self, n_threads=None):
        return ICA(method="jade", tol=1e-13, random_state=0, n_threads=n_threads)

    def feed(self, state, X):
        state.partial_fit(X)

    def read(self, state):
        names = ("mixing_", "components_", "mean_", "kurtosis_", "n_components_")
        return {name: getattr(state, name) for name in names}

    def state_to_save(self):
        state = super().state_to_save()
        assert np.shape(state.mixing_) == (D, D)  # so that the solution is saved beside the moments
        return state
