import pytest

from instfast._core import Stateful


class Counter(Stateful):
    """Version 1 saved tens, version 2 units, and version 3 renamed the field."""

    _format_version = 3

    def __init__(self):
        self._state = 0

    def _save(self):
        return {"count": self._state}

    def _load(self, saved):
        self._state = saved["count"]

    @classmethod
    def _migrate(cls, version, saved):
        return {"n": 10 * saved["n"]} if version == 1 else {"count": saved["n"]}


def test_migrations_run_in_order():
    counter = Counter()
    counter.__setstate__({"format_version": 1, "n": 4})
    assert counter.__getstate__() == {"format_version": 3, "count": 40}


def test_a_state_without_a_version_is_refused():
    with pytest.raises(ValueError, match="no format version"):
        Counter().__setstate__({"count": 1})


def test_a_step_that_changes_its_own_object_is_caught():
    counter = Counter()
    with pytest.raises(RuntimeError, match="changed by the source"):
        counter._advance(lambda _: counter._advance(lambda count: count + 1))
    assert counter._state == 1
