"""Helpers that several test modules share."""

import functools
import hashlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]

# Both precisions in both memory orders.
LAYOUTS = [(dtype, order) for dtype in (np.float64, np.float32) for order in "CF"]


def data_path(name):
    """A file of the outside data. Without it the test is skipped, except in CI, where it fails."""
    path = Path(os.environ.get("INSTFAST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        message = f"{path} is missing; set INSTFAST_DATA to the data folder"
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            pytest.fail(message)
        pytest.skip(message)
    return path


def skewed_rows(rng, n, d):
    """Correlated, skewed rows with a nonzero mean, so that no moment vanishes by symmetry."""
    return rng.exponential(size=(n, d)) @ (
        np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d))
    ) + rng.normal(size=d)


def assert_close(actual, expected, tolerance=1e-12):
    """Equal in shape, and in value to `tolerance` times the largest expected entry."""
    expected = np.asarray(expected, dtype=float)
    assert np.shape(actual) == expected.shape
    scale = np.abs(expected).max(initial=0)
    # NumPy's assertion costs more than most calls under test, so it gets only what might fail.
    is_plain = type(actual) in (np.ndarray, np.float64, float) and np.asarray(actual).dtype == float
    if not (is_plain and scale < 1e290 and np.abs(actual - expected).max(initial=0) <= tolerance * scale):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def remembered(reference):
    """Compute a slow reference once for equal arguments, such as each instruction set's test gives it."""
    results = {}

    @functools.wraps(reference)
    def recall(*arguments, **options):
        key = hashlib.sha1(pickle.dumps((arguments, options), protocol=5)).digest()
        if key not in results:
            results[key] = pickle.dumps(reference(*arguments, **options), protocol=5)
        return pickle.loads(results[key])  # a copy, which the caller may change

    return recall


def run_python(code, **environment):
    """Run `code` in a new interpreter."""
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


# Around a vector, a block of the panel (48 or 192 rows), and the shortest and longest segments.
EDGE_LENGTHS = [
    1,
    2,
    3,
    7,
    8,
    9,
    47,
    48,
    49,
    191,
    192,
    193,
    385,
    1919,
    1920,
    1921,
    16319,
    16320,
    16321,
    32641,
]
