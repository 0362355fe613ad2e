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


class Fading:
    """Only neighbours merge, the earlier taking the later."""

    first_version = 3

    def merge_order(self, rng, n_parts):
        left = rng.integers(n_parts - 1)
        return left, left + 1

    def read(self, state):
        return {**super().read(state), "weight": state.total_weight}


class TestFadingGramian(Fading, TestGramian):
    name = "gramian-halflife"

    def make(self, n_threads=None):
        return Gramian(halflife=150, n_threads=n_threads)


class TestFadingPreciseGramian(Fading, TestGramian):
    name = "gramian-precise-halflife"

    def make(self, n_threads=None):
        return Gramian(precise=True, halflife=150, n_threads=n_threads)


class TestFadingTensor(Fading, TestWholeTensor):
    name = "cumulants-halflife"

    def make(self, n_threads=None):
        return Cumulants(halflife=150, n_threads=n_threads)


class TestFadingDirections(Fading, TestDirections):
    name = "cumulants-directions-halflife"

    def make(self, n_threads=None):
        return Cumulants(DIRECTIONS, halflife=150, n_threads=n_threads)
