import numpy as np
import pytest

from instfast._data._source import holds_chunks
from instfast.lasso import ConstrainedLasso, Lasso, LassoCV
from tests.stateful.suite import MergeableSuite, with_response


class LassoSuite(MergeableSuite):
    tolerance = 1e-9

    def feed(self, state, X):
        state.partial_fit(map(with_response, X) if holds_chunks(X) else with_response(X))

    @pytest.mark.parametrize("form", ["fortran", "float32", "int16", "pandas", "polars mixed"])
    def test_nothing_the_size_of_the_input_is_allocated(self, form, monkeypatch):
        """The response is an input too, so it is made before the measurement."""
        y = np.sin(np.arange(2_000_000))
        monkeypatch.setattr(self, "feed", lambda state, X: state.partial_fit(X, y[: len(X)]))
        super().test_nothing_the_size_of_the_input_is_allocated(form)

    def read(self, state):
        return {"coef": state.coef_, "intercept": state.intercept_}

    def state_to_save(self):
        state = super().state_to_save()
        assert state.coef_.any()  # so that the solution is saved beside the moments
        return state


class TestLasso(LassoSuite):
    name = "lasso"

    def make(self, n_threads=None):
        return Lasso(0.01, tol=1e-12, n_threads=n_threads)


class TestLassoCV(LassoSuite):
    name = "lasso-cv"

    def make(self, n_threads=None):
        return LassoCV(3, alphas=5, tol=1e-12, n_threads=n_threads)

    def read(self, state):
        return {**super().read(state), "alpha": state.alpha_, "errors": state.mse_path_}

    def merge_order(self, rng, n_parts):
        """Rows are dealt to the folds in turn, so only neighbours merge."""
        first = rng.integers(n_parts - 1)
        return first, first + 1


class TestConstrainedLasso(LassoSuite):
    name = "lasso-constrained"

    def make(self, n_threads=None):
        return ConstrainedLasso(0.01, tol=1e-12, n_threads=n_threads)
