"""`cached_property` without the lock that it has in Python 3.11.

That lock is one for all instances, so separate fits would take turns, and a child forked while
another thread held it would hang.
"""

import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, compute):
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.compute.__name__, self.compute(instance))
