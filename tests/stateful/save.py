"""Save a pickle for each stateful class whose present format version has none. Old ones are never touched."""

import importlib
import pickle

from tests.stateful.suite import SAVED, SavedSuite
from tests.support import ROOT


def suites():
    """Every subclass of SavedSuite that names its pickles."""
    for path in (ROOT / "tests").rglob("test_*.py"):
        importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    pending = [SavedSuite]
    while pending:
        suite = pending.pop()
        pending += suite.__subclasses__()
        if suite.name:
            yield suite()


if __name__ == "__main__":
    for suite in suites():
        state = suite.state_to_save()
        path = SAVED / f"{suite.name}-{state._format_version}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(state, protocol=4))
            print("saved", path.name)
