import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest

from instfast._data._source import holds_chunks
from instfast.gplm import GPLMClassifier, GPLMRegressor, Kernel, Spline
from instfast.stream import Chunks
from tests.stateful.suite import FORMS, NAMES, SAVED, MergeableSuite, SavedSuite, StatefulSuite, with_response
from tests.support import assert_close

TERMS = [
    Spline("a", n_basis=6, bounds=(-25, 5), penalty=2.0),
    Kernel(["b", "c"], centers=[[0, 0], [-5, 5], [-10, 10]], length_scale=6.0, penalty=0.5),
]


def fixed_table():
    """A frame with a factor, and a response, that depend on no random generator."""
    t = np.arange(400)
    X = pd.DataFrame(StatefulSuite().saved_rows(), columns=NAMES)
    X["g"] = np.where(t >= 300, "late", np.where(t % 3, "u", "v")).astype(object)
    return X, np.sin(X["a"] / 4).to_numpy() + (t % 3 == 0) + 2 * np.sin(t * t)


def assert_no_private_module(model):
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(model)) if isinstance(word, str)]
    assert {word for word in words if word.startswith("instfast")} == {"instfast.gplm"}


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")  # six functions cannot follow these rows
class TestPartialFit(MergeableSuite):
    name = "gplm-regressor"
    tolerance = 1e-9

    def make(self, n_threads=None):
        return GPLMRegressor(Spline(0, n_basis=6, bounds=(-20, 20), penalty=1.0), n_threads=n_threads)

    def feed(self, state, X):
        state.partial_fit(map(with_response, X) if holds_chunks(X) else with_response(X))

    def read(self, state):
        names = ("coef_", "intercept_", "edf_", "deviance_", "n_samples_")
        return {name: getattr(state, name) for name in names} | {"covariance": state.covariance()}

    @pytest.mark.parametrize(
        "form", ["fortran", "strided rows", "float32", "int16", "pandas", "polars mixed"]
    )
    def test_nothing_the_size_of_the_input_is_allocated(self, form, monkeypatch):
        """The response is an input too, so it is made before the measurement."""
        y = np.sin(np.arange(2_000_000))
        monkeypatch.setattr(self, "feed", lambda state, X: state.partial_fit(X, y[: len(X)]))
        super().test_nothing_the_size_of_the_input_is_allocated(form)

    @pytest.mark.parametrize("library", ["pandas", "polars"])
    def test_frame_columns_are_matched_by_name(self, library):
        """A model ignores the columns it does not use, so only the missing one is an error."""
        X = self.rows(600)
        head, tail = FORMS[library](X[:300]), FORMS[library](X[300:])
        self.assert_same(self.fed(head, tail[["c", "a", "d", "b"]]), self.fed(X))
        with pytest.raises(ValueError, match=r"missing \['d'\]"):
            self.fed(head, pd.DataFrame(X, columns=["a", "b", "c", "e"]))

    def assert_refused(self, bad, error, match):
        """The first call fixes the terms, so a model begun on an array knows its columns by position."""
        super().assert_refused(bad, error, match.replace("row 17, column 'b'", "row 17, column 1"))

    def state_to_save(self):
        X, y = fixed_table()
        model = GPLMRegressor(TERMS).partial_fit(X[:250], y[:250])
        assert model.coef_names_ == ["d", "g[v]"]  # so that the solution is saved beside the moments
        return model

    def test_every_saved_version_opens_and_resumes(self):
        """What is saved has a spline, a kernel and a factor, which the suite's rows cannot feed."""
        X, y = fixed_table()
        for version in range(1, self.make()._format_version + 1):
            model = pickle.loads((SAVED / f"{self.name}-{version}.pickle").read_bytes())
            assert model._state._solution is not None
            assert_close(model.predict(X[:250]), self.state_to_save().predict(X[:250]), 1e-9)
            self.assert_same(model.partial_fit(X[250:], y[250:]), GPLMRegressor(TERMS).fit(X, y))
            assert_no_private_module(model)


class TestClassifier(SavedSuite):
    name = "gplm-classifier"

    def make(self):
        return GPLMClassifier(TERMS)

    def state_to_save(self):
        X, y = fixed_table()
        return self.make().fit(X, np.where(y > 0, "yes", "no"), groups=np.arange(400) // 10)

    def test_every_saved_version_opens_and_predicts(self):
        X, expected = fixed_table()[0], self.state_to_save()
        for version in range(1, expected._format_version + 1):
            model = pickle.loads((SAVED / f"{self.name}-{version}.pickle").read_bytes())
            np.testing.assert_array_equal(model.predict(X), expected.predict(X))
            assert_close(model.predict_proba(X), expected.predict_proba(X), 1e-6)
            assert_close(model.stderr("clustered"), expected.stderr("clustered"), 1e-6)
            assert_close(
                model.effect("a", kind="bayesian").upper, expected.effect("a", kind="bayesian").upper, 1e-6
            )

    def test_a_pickle_names_no_private_module(self):
        assert_no_private_module(self.state_to_save())

    def test_a_failed_fit_keeps_the_last_one(self):
        (X, y), model = fixed_table(), self.state_to_save()
        before, passes = pickle.dumps(model.set_params(cache_size=0)), iter(range(9))

        def interrupted():
            if next(passes):
                raise KeyboardInterrupt("stopped")
            yield {"X": X.assign(g="other"), "y": y > 0}

        with pytest.raises(KeyboardInterrupt):
            model.fit(Chunks(interrupted))
        with pytest.raises(ValueError, match="more than 128 classes"):
            model.fit(X, np.arange(400))
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X.assign(d=np.nan), y > 0)
        assert pickle.dumps(model) == before
