from ._leader_bounds import expected_regret_bound, regret_lower_rate
from ._regularised import FTRL, FTSL

__all__ = ["FTRL", "FTSL", "expected_regret_bound", "regret_lower_rate"]
