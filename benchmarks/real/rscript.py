"""A side that runs in R, and times itself there."""

import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

DRIVER = Path(__file__).with_name("rscript.R")


@functools.cache
def _version(package):
    if not shutil.which("Rscript"):
        raise LookupError("Rscript is not on PATH")
    code = f"cat(packageDescription('{package}')$Version, 'on R', format(getRversion()))"
    done = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True)
    if done.returncode:
        raise LookupError(f"R has no package {package}")
    return f"{package} {done.stdout}"


def _write_frame(frame, path):
    """Doubles, column after column, beside a line for each column with its name and any levels."""
    lines = []
    with path.with_suffix(".values").open("wb") as file:
        for name, column in frame.items():
            is_factor = column.dtype == "category"
            lines.append("\t".join(map(str, [name, *(column.cat.categories if is_factor else ())])) + "\n")
            (column.cat.codes + 1.0 if is_factor else column).to_numpy(float).tofile(file)
    path.with_suffix(".columns").write_text("".join(lines))


@dataclass(frozen=True)
class R:
    """`frames`, `fit` and `answer` each map a problem to what R needs. Only `fit` is timed."""

    name: str
    frames: Callable  # {name in R: data frame of numbers and categoricals}
    fit: Callable  # code, whose value becomes `fitted`
    answer: Callable  # code that gives a numeric vector
    package: str
    note: str = ""
    setup: str = ""  # code that runs before the clock starts
    environment: Mapping[str, str] = field(default_factory=dict)

    def version(self):
        """Raises LookupError, with the reason, if this side cannot run."""
        return _version(self.package)

    def run(self, problems, rounds, stopwatch):
        """The answer to each problem, and the best time for the last."""
        with tempfile.TemporaryDirectory() as root:
            folders = [Path(root, str(index)) for index in range(len(problems))]
            for folder, problem in zip(folders, problems, strict=True):
                folder.mkdir()
                for name, frame in self.frames(problem).items():
                    _write_frame(frame, folder / name)
                steps = {"setup": self.setup, "fit": self.fit(problem), "answer": self.answer(problem)}
                for step, code in steps.items():
                    (folder / f"{step}.R").write_text(code + "\n")
            command = ["Rscript", DRIVER, self.package, str(rounds), *folders]
            subprocess.run(command, env={**os.environ, **self.environment}, check=True)
            answers = [np.fromfile(folder / "answer") for folder in folders]
            return answers, np.fromfile(folders[-1] / "seconds").min()
