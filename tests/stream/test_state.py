import numpy as np

from instfast.stream import Cumulants, Gramian
from tests.stateful.suite import MergeableSuite

DIRECTIONS = np.array([[1.0, -2.0, 0.5, 3.0], [0.0, 1.0, 1.0, -1.0]])


def moments(state):
    return {"n": state.n_samples, "mean": state.mean, "covariance": state.covariance}


class TestGramian(MergeableSuite):
    name = "gramian"

    def make(self, n_threads=None):
        return Gramian(n_threads=n_threads)

    def read(self, state):
        return {
            **moments(state),
            "matrix": state.matrix,
            "eigenvalues": state.eigenvalues,
            "rank": state.rank,
        }


class TestPreciseGramian(TestGramian):
    name = "gramian-precise"

    def make(self, n_threads=None):
        return Gramian(precise=True, n_threads=n_threads)


class TestWholeTensor(MergeableSuite):
    name = "cumulants"

    def make(self, n_threads=None):
        return Cumulants(n_threads=n_threads)

    def read(self, state):
        return {**moments(state), "tensor": state.tensor(), "contractions": state.contract(DIRECTIONS)}


class TestDirections(MergeableSuite):
    name = "cumulants-directions"

    def make(self, n_threads=None):
        return Cumulants(DIRECTIONS, n_threads=n_threads)

    def read(self, state):
        return {**moments(state), "contractions": state.contract()}
