import numpy as np
import pandas as pd
import pytest

from instfast.online import FTL, Simplex
from tests.reference.online import follow_the_leader, simplex_argmax
from tests.support import assert_close, data_path


def test_following_the_best_stock_on_nyse():
    losses = -np.log(pd.read_csv(data_path("online/nyse_o.csv")))
    W = Simplex(36)
    learner = FTL(W)
    result = learner.run(losses, record=("weights", "regret_path"))
    assert learner.n_rounds == 5651
    assert learner.best_loss == pytest.approx(-3.991580, abs=5e-7)
    assert np.exp(-learner.best_loss) == pytest.approx(54.14, abs=0.005)
    expected = follow_the_leader(losses, simplex_argmax, W.diameter, W.curvature)
    np.testing.assert_array_equal(result.weights, expected["weights"])
    assert_close(result.regret_path, expected["regret_path"])
