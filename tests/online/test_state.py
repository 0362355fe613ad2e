import pickle

from instfast.online import FTL, FTRL, FTSL, Ball, Simplex
from tests.stateful.suite import SAVED, D, StatefulSuite


class TestBall(StatefulSuite):
    name = "ftl-ball"
    tolerance = 0
    W = Ball(D, radius=2)

    def make(self, n_threads=None):
        return FTL(self.W, n_threads=n_threads)

    def feed(self, state, X):
        state.run(X)

    def read(self, state):
        return {
            "n_rounds": state.n_rounds,
            "decision": state.predict(),
            "loss": state.loss,
            "best_loss": state.best_loss,
            "regret": state.regret,
            **state._state[1].tally,
        }

    def saved_rows(self):
        """Long enough that the saved state holds a finished block and an open one."""
        return super().saved_rows().repeat(3, axis=0)

    def state_to_save(self):
        return self.fed(self.saved_rows()[:700])

    def test_every_saved_version_opens_and_resumes(self):
        rows = self.saved_rows()
        for version in range(1, FTL._format_version + 1):
            state = pickle.loads((SAVED / f"{self.name}-{version}.pickle").read_bytes())
            state.run(rows[700:])
            # The pickle may come from an instruction set that rounds the loss otherwise.
            self.assert_same(state, self.fed(rows), tolerance=1e-11)
            assert state.predict().tobytes() == self.fed(rows).predict().tobytes()


class TestSimplex(TestBall):
    name = "ftl-simplex"
    W = Simplex(D)


class TestRegularised(TestBall):
    name = "ftrl"
    W = Simplex(D)

    def make(self, n_threads=None):
        return FTRL(self.W, max_norm=1e4, n_threads=n_threads)


class TestShrunken(TestBall):
    name = "ftsl"

    def make(self, n_threads=None):
        return FTSL(self.W, horizon=10**7, max_norm=1e4, n_threads=n_threads)
