"""The compiled extensions. Their sources are in src_c/."""

import importlib.util
from pathlib import Path

if importlib.util.find_spec("instfast._native.machine") is None:
    raise ImportError(
        f"the instfast in {Path(__file__).parents[1]} has no compiled extensions. Run `make build` in the "
        "source folder, or leave that folder to import an installed instfast."
    )
