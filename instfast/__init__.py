"""Statistics on very long data: read the rows once, keep a small state, do the statistics on that."""

import importlib
from typing import TYPE_CHECKING, Any

from ._core import build_info
from ._version import __version__

if TYPE_CHECKING:
    from . import bounds, datasets, gplm, ica, lasso, online, plot, rolling, stream
    from .gplm import GPLMClassifier, GPLMRegressor
    from .ica import ICA
    from .lasso import Lasso, LassoCV
    from .stream import Cumulants, Gramian

__all__ = [
    "ICA",
    "Cumulants",
    "GPLMClassifier",
    "GPLMRegressor",
    "Gramian",
    "Lasso",
    "LassoCV",
    "__version__",
    "bounds",
    "build_info",
    "datasets",
    "gplm",
    "ica",
    "lasso",
    "online",
    "plot",
    "rolling",
    "stream",
]

# Names load on first use, so that only the estimators pay for importing scikit-learn.
_HOMES = {
    "ICA": "ica",
    "GPLMClassifier": "gplm",
    "GPLMRegressor": "gplm",
    "Lasso": "lasso",
    "LassoCV": "lasso",
    "Cumulants": "stream",
    "Gramian": "stream",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    if name in __all__:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*(name for name in globals() if name.startswith("__")), *__all__})
